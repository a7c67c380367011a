"""Code for other CPUs than the host: Arm under QEMU, and AVX-VNNI if the host has it."""

import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mxq_testing.assertions import assert_close
from mxq_testing.formats import f32
from mxq_testing.inputs import sample_normal
from mxq_testing.operands import compute_product, make_operand
from mxq_testing.paths import TOOLS_DIRECTORY, find_llvm_tool
from mxq_testing.processes import run_command

PAIRS = [
    ("q8", "mxfp4"),
    ("q8", "nvfp4"),
    ("mxfp4", "mxfp6_e2m3"),
    ("mxint8", "mxint8"),
    ("mxfp8_e4m3", "mxfp4"),
]
SIZE_N, SIZE_K = 19, 150


def format_program(x, w, lhs_type, rhs_type):
    def format_constant(name, values, format):
        floats = f"tensor<{len(values)}x{SIZE_K}xf32>"
        return (
            f"""
          !{name} = !mxq.tensor<{len(values)}x{SIZE_K}, {format}>""",
            f"""
          %{name}_floats = arith.constant dense<"0x{values.tobytes().hex()}"> : {floats}
          %{name} = mxq.quantize %{name}_floats : {floats} to !{name}""",
        )

    aliases, operands = zip(
        format_constant("x", x, lhs_type), format_constant("w", w, rhs_type), strict=True
    )
    matrix, flat = f"tensor<{len(x)}x{SIZE_N}xf32>", f"tensor<{len(x) * SIZE_N}xf32>"
    return f"""{"".join(aliases)}
      func.func @run(%out: {flat.replace("tensor", "memref")}) {{ {"".join(operands)}
        %y = mxq.scaled_matmul %x, %w : !x, !w -> {matrix}
        %flat = tensor.collapse_shape %y [[0, 1]] : {matrix} into {flat}
        bufferization.materialize_in_destination %flat in restrict writable %out
            : ({flat}, {flat.replace("tensor", "memref")}) -> ()
        return
      }}"""


@pytest.mark.sweep
@pytest.mark.parametrize(("lhs_type", "rhs_type"), PAIRS)
@pytest.mark.parametrize(
    ("target", "rows", "instruction"),
    [
        ("neoverse-v2", 11, "smmla"),
        ("neoverse-v2", 1, "sdot"),
        ("neoverse-n1", 11, "sdot"),
        ("cortex-a72", 11, "fmla"),
        ("alderlake", 11, "vpdpbusd"),
    ],
)
def test_matmul_uses_expected_instruction_and_matches_numpy(
    tmp_path, target, rows, instruction, lhs_type, rhs_type
):
    is_arm = target != "alderlake"
    if is_arm and not shutil.which("qemu-aarch64"):
        pytest.skip("needs qemu-user")
    x, w = sample_normal(rows, SIZE_K), sample_normal(SIZE_N, SIZE_K, seed=1)
    flags = f"--target={target}", "--emit=asm"
    assembly = run_command(
        TOOLS_DIRECTORY / "mxq-compile",
        "-",
        *flags,
        source=format_program(x, w, lhs_type, rhs_type),
    ).stdout
    assert instruction in assembly or lhs_type == "mxfp8_e4m3"

    program = tmp_path / "program"
    flags = ["--target=aarch64-linux-gnu", f"-mcpu={target}", "-static"] * is_arm
    sources = Path(__file__).with_name("Standalone.c"), "-x", "assembler", "-"
    run_command(
        find_llvm_tool("clang"), *flags, "-fuse-ld=lld", *sources, "-o", program, source=assembly
    )
    emulator = ["qemu-aarch64", "-cpu", "max"] * is_arm
    result = subprocess.run([*emulator, program, str(rows * SIZE_N)], stdout=subprocess.PIPE)
    if not is_arm and result.returncode == -signal.SIGILL:
        pytest.skip("this machine lacks AVX-VNNI")
    assert_close(
        np.frombuffer(result.stdout, f32).reshape(rows, -1),
        compute_product(make_operand(lhs_type, x), make_operand(rhs_type, w)),
    )
