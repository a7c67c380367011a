"""Libraries that are compiled ahead of time, called through their C ABI."""

import ctypes
import os
import re
import shutil
import subprocess
from ctypes import c_float

import numpy as np
import pytest

import mxq
from mxq_testing.aot import (
    BAD_VALUE,
    OK,
    OUT_OF_MEMORY,
    WRONG_CPU,
    WRONG_LAYOUT,
    CallContext,
    ParallelFor,
    PreparedWeights,
    call_c_function,
    compile_library,
    run_library_script,
)
from mxq_testing.assertions import assert_same_floats
from mxq_testing.formats import f32
from mxq_testing.inputs import sample_normal
from mxq_testing.mocks.drivers import for_each_vendor
from mxq_testing.paths import EXAMPLES_DIRECTORY, TOOLS_DIRECTORY
from mxq_testing.processes import run_command

X, W = sample_normal(40, 96), mxq.quantize(sample_normal(700, 96), "nvfp4")


def prepare_weights(library):
    weights = PreparedWeights()
    parts = W.codes, W.scales, W.tensor_scale
    assert call_c_function(library.model_linear_prepare_1, None, *parts, 700, weights) == OK
    return weights


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("a library"))


@pytest.fixture(scope="module")
def library(path):
    return ctypes.CDLL(path)


def call_linear(library, context, weights, rows=40, columns=700):
    out = np.full((40, 700), 7, f32)
    return call_c_function(library.model_linear, context, X, 40, weights, out, rows, columns), out


def test_library_result_matches_python(library):
    weights = prepare_weights(library)
    status, out = call_linear(library, None, weights)
    assert status == OK
    assert_same_floats(out, mxq.scaled_matmul(X, W, quantize_lhs="q8"))
    call_c_function(library.model_release, weights)
    assert call_linear(library, None, weights)[0] == WRONG_LAYOUT


def test_library_needs_no_llvm_and_exports_only_its_functions(path):
    assert not re.search("LLVM|MLIR", run_command("readelf", "-d", path).stdout)
    exported = re.findall(r" T (\w+)", run_command("nm", "-D", path).stdout)
    assert exported == ["model_linear", "model_linear_prepare_1", "model_memcpy", "model_release"]
    for language in "c", "c++":
        run_command(
            "cc", "-Wall", "-Werror", "-fsyntax-only", "-x", language, path.with_name("model.h")
        )


def test_library_returns_quantized_tensor_and_scalar_results(tmp_path):
    library, x = ctypes.CDLL(compile_library(tmp_path, target="x86-64")), sample_normal(45)
    codes, scales, copy, narrow = (
        np.zeros(*each) for each in ((23, "u1"), (2, "u1"), (45, f32), (1, "u2"))
    )
    arguments = x, 45, c_float(1 + 3 / 256), codes, scales, 45, copy, 45, narrow
    assert call_c_function(library.model_memcpy, None, *arguments) == OK
    expected = mxq.quantize(x, "mxfp4")
    for actual, expected_array in (
        (codes, expected.codes),
        (scales, expected.scales),
        (copy, x),
        (narrow, 0x3F82),
    ):
        np.testing.assert_array_equal(actual, expected_array)


@pytest.mark.parametrize(("rows", "columns"), [(39, 700), (40, 701), (-1, 700), (2**40, 2**40)])
def test_wrong_result_size_is_rejected_before_any_write(library, rows, columns):
    context = CallContext()
    status, out = call_linear(library, context, prepare_weights(library), rows, columns)
    assert (status, context.error[:9]) == (BAD_VALUE, b"result 0 ")
    assert (out == 7).all()


def test_result_may_adjoin_but_not_overlap_an_argument(library):
    memory, context, weights = np.ones(96 + 700, f32), CallContext(), prepare_weights(library)
    assert (
        call_c_function(library.model_linear, context, memory, 1, weights, memory[96:], 1, 700)
        == OK
    )
    assert (
        call_c_function(library.model_linear, context, memory, 1, weights, memory[95:], 1, 700)
        == BAD_VALUE
    )
    assert context.error == b"result 0 overlaps an argument or another result"
    assert (memory[:96] == 1).all()


def test_mismatched_prepared_weights_are_rejected(library, tmp_path):
    weights = prepare_weights(library)
    weights.sizes[0] += 64
    assert call_linear(library, None, weights, 40, 764)[0] == BAD_VALUE
    assert call_linear(library, None, None)[0] == BAD_VALUE
    other = prepare_weights(ctypes.CDLL(compile_library(tmp_path, target="x86-64")))
    assert call_linear(library, None, other)[0] == WRONG_LAYOUT


def test_library_uses_callers_workspace_and_thread_pool(library):
    weights, context, tasks = prepare_weights(library), CallContext(), []
    expected = call_linear(library, context, weights)[1]

    @ParallelFor
    def run_in_reverse(_, task, captures, count):
        tasks.append(count)
        for index in reversed(range(count)):
            task(captures, index)

    workspace_bytes = context.workspace_needed
    memory = np.zeros(workspace_bytes + 256, "u1")
    start = -(-memory.ctypes.data // 256) * 256
    status, out = call_linear(
        library, CallContext(0, None, start, workspace_bytes, run_in_reverse), weights
    )
    assert (status, memory.any(), bool(tasks)) == (OK, True, True)
    assert_same_floats(out, expected)
    assert (
        call_linear(library, CallContext(0, None, start, workspace_bytes - 1), weights)[0]
        == OUT_OF_MEMORY
    )


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.parametrize(("target", "status"), [("znver4", WRONG_CPU), ("haswell", OK)])
def test_library_checks_cpu_features(tmp_path, target, status):
    run_command(
        TOOLS_DIRECTORY / "mxq-compile",
        EXAMPLES_DIRECTORY / "embedding/mlp.mlir",
        f"--target={target}",
        "-o",
        tmp_path / "libmlp.so",
    )
    run_command(
        "cc",
        EXAMPLES_DIRECTORY / "embedding/run-mlp.c",
        f"-I{tmp_path}",
        tmp_path / "libmlp.so",
        "-o",
        tmp_path / "run",
    )
    result = subprocess.run(
        ["qemu-x86_64", "-cpu", "Haswell", tmp_path / "run"], capture_output=True, text=True
    )
    assert result.returncode == status
    assert "this processor lacks" in result.stderr if status else result.stdout == "1536 3072\n"


@for_each_vendor
def test_gpu_library_launches_on_the_callers_stream(tmp_path, driver):
    script = """
        x, y, unaligned = c_void_p(2**20), c_void_p(2**21), c_void_p(2**20 + 4)
        assert call_c_function(library.model_linear_prepare_1, context, x, x, x, 64, weights) == OK
        assert call_c_function(library.model_linear, context, x, 4, weights, y, 4, 64) == OK
        status = call_c_function(library.model_linear, context, unaligned, 4, weights, y, 4, 64)
        assert status == BAD_VALUE"""
    log = run_library_script(compile_library(tmp_path, target=driver["TARGET"]), driver, script)
    assert re.findall(r"(?:launch|load) \d", log)[:4] == ["load 0", *["launch 9"] * 3]


def test_resources_are_packed_and_embedded(tmp_path):
    w = mxq.quantize(sample_normal(512, 512), "mxfp4")
    blobs = ", ".join(
        f'{name}: "0x40000000{getattr(w, name).tobytes().hex()}"' for name in ("codes", "scales")
    )
    source = f"""!w = !mxq.tensor<512x512, mxfp4>
      func.func @main(%x: tensor<1x512xf32>) -> tensor<1x512xf32> {{
        %codes = arith.constant dense_resource<codes> : tensor<512x256xi8>
        %scales = arith.constant dense_resource<scales> : tensor<512x16xi8>
        %w = mxq.assemble %codes, %scales : tensor<512x256xi8>, tensor<512x16xi8> to !w
        %y = mxq.scaled_matmul %x, %w : tensor<1x512xf32>, !w -> tensor<1x512xf32>
        return %y : tensor<1x512xf32>
      }} {{-# dialect_resources: {{ builtin: {{ {blobs} }} }} #-}}"""
    path, x, out = compile_library(tmp_path, source), sample_normal(1, 512), np.zeros((1, 512), f32)
    assert call_c_function(ctypes.CDLL(path).model_main, None, x, out) == OK
    assert_same_floats(out, mxq.scaled_matmul(x, w))
    assert w.codes.tobytes() not in path.read_bytes()
    bytecode = subprocess.check_output(
        [TOOLS_DIRECTORY / "mxq-opt", "--emit-bytecode"], input=source.encode()
    )
    assert_same_floats(mxq.compile(bytecode).main(x), out)


def test_fifo_output_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "libmodel.so")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        compile_library(tmp_path, "")
    assert "is not an ordinary file" in failure.value.stderr


def test_failed_compile_keeps_existing_library(tmp_path):
    before = compile_library(tmp_path, "").read_bytes()
    with pytest.raises(subprocess.CalledProcessError) as failure:
        compile_library(tmp_path, "func.func @release() { return }")
    assert "would have the C name model_release, which is taken" in failure.value.stderr
    assert sorted(each.name for each in tmp_path.iterdir()) == ["libmodel.so", "model.h"]
    assert (tmp_path / "libmodel.so").read_bytes() == before


def test_only_a_generated_header_is_replaced(tmp_path):
    compile_library(tmp_path, "")
    library = compile_library(tmp_path, "func.func @added() { return }").read_bytes()
    header = tmp_path / "model.h"
    assert "model_added" in header.read_text()
    header.write_text("int own(void);")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        compile_library(tmp_path, "")
    assert "model.h' was not written by mxq-compile" in failure.value.stderr
    assert header.read_text() == "int own(void);"
    assert (tmp_path / "libmodel.so").read_bytes() == library


def test_failed_check_names_the_op_and_the_values(tmp_path):
    source = """func.func @pick(%x: tensor<?xf32>, %i: index) -> f32 {
      %y = tensor.extract %x[%i] : tensor<?xf32>
      return %y : f32 }"""
    pick = ctypes.CDLL(compile_library(tmp_path, source)).model_pick
    x, out, context = f32([1, 2, 3]), np.zeros(1, f32), CallContext()
    assert (call_c_function(pick, context, x, 3, 2, out), out[0]) == (OK, 3)
    assert call_c_function(pick, context, x, 3, 7, out) == BAD_VALUE
    assert re.search(r"tensor.extract at <stdin>:2:12: .*7.*3", context.error.decode())
