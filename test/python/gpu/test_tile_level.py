"""Kernels over tile ops: another compiler's own, and mxq's once they are printed and parsed."""

import re

import numpy as np
import pytest

import mxq
from mxq_testing.formats import bf16, f32
from mxq_testing.gpu import assert_exact_matmul, get_gpu_backend
from mxq_testing.ir import format_gpu_schedule, format_matmul
from mxq_testing.operands import compute_product, make_exact_operand
from mxq_testing.paths import REPOSITORY_ROOT, TOOLS_DIRECTORY
from mxq_testing.processes import run_command


def generate_tile_level(source, target, *later_passes):
    passes = (
        f"--mxq-plan=target={target}",
        f"--convert-mxq-to-linalg=unless-kernel-for={target}",
        "--mxq-bufferize",
        f"--mxq-generate-gpu-kernels=target={target}",
    )
    return run_command(TOOLS_DIRECTORY / "mxq-opt", *passes, *later_passes, source=source).stdout


@pytest.mark.parametrize(
    ("vendor", "target", "rows"), [("nvidia", "sm_80", 8), ("amd", "gfx950", 16)]
)
def test_foreign_kernel_multiplies_mxfp4(vendor, target, rows):
    source = (REPOSITORY_ROOT / f"examples/embedding/kernel-{vendor}.mlir").read_text()
    x, w = make_exact_operand(bf16, rows, 256), make_exact_operand("mxfp4", 16, 256, seed=1)
    y = np.zeros((rows, 16), f32)
    program = mxq.compile(source, target, simulate=True)
    program.main(w.codes.view("i4").copy(), w.scales.copy(), x, y)
    np.testing.assert_array_equal(y, compute_product(x, w))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a", "sm_120a", "gfx942", "gfx950"])
def test_optimized_tile_level_gives_the_product(target):
    source = """
      !x = !mxq.tensor<70x300, mxfp4>
      !w = !mxq.tensor<40x300, mxfp4>
      !y = tensor<70x40xf32>
      func.func @main(%x: !x, %w: !w, %out: memref<70x40xf32>) {
        %y = mxq.scaled_matmul %x, %w : !x, !w -> !y
        bufferization.materialize_in_destination %y in restrict writable %out
            : (!y, memref<70x40xf32>) -> ()
        return
      }"""
    passes = "--canonicalize", "--loop-invariant-code-motion", "--cse", "--canonicalize"
    program = mxq.compile(generate_tile_level(source, target, *passes), target, simulate=True)
    x, w = make_exact_operand("mxfp4", 70, 300), make_exact_operand("mxfp4", 40, 300, seed=1)
    y = np.zeros((70, 40), f32)
    program.main(*(part.copy() for part in (x.codes, x.scales, w.codes, w.scales)), y)
    np.testing.assert_array_equal(y, compute_product(x, w))


@pytest.mark.parametrize(
    ("target", "lhs", "rhs"),
    [("sm_90a", "bf16", "mxfp4"), ("sm_100a", "nvfp4", "nvfp4"), ("gfx950", "mxfp4", "mxfp4")],
)
def test_matmul_kernel_prints_in_under_400_lines(target, lhs, rhs):
    text = generate_tile_level(format_matmul(lhs, rhs, (4096,) * 3), target)
    (kernel,) = re.findall(r"gpu\.func @matmul.*?gpu\.return", text, re.DOTALL)
    assert len(kernel.splitlines()) < 400


@pytest.mark.parametrize(
    ("target", "lhs_type", "fields"),
    [
        ("sm_90a", bf16, "mainloop = multistage"),
        ("sm_90a", bf16, "mainloop = tma_mma_sync"),
        ("sm_90a", "mxfp4", "instruction = wgmma"),
        ("sm_100a", "mxfp4", "instruction = mma_sync"),
        ("sm_120a", "mxfp4", "mainloop = multistage"),
        ("gfx950", "mxfp4", "instruction = mfma_k32"),
    ],
)
def test_recorded_configuration_is_exact(target, lhs_type, fields):
    schedule = format_gpu_schedule(4, 1, 32, 2, 16, 2).removesuffix(">") + f", {fields}>"
    assert_exact_matmul(
        get_gpu_backend(target), lhs_type, "mxfp4", [(70, 140, 300)], attributes=schedule
    )
