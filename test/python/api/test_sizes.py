"""Large tensors, memory growth and interruption by signals."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_same_floats
from mxq_testing.formats import bf16
from mxq_testing.inputs import sample_normal
from mxq_testing.processes import run_python

requires_large_memory = pytest.mark.skipif(
    "MXQ_TEST_LARGE" not in os.environ, reason="needs 16 GB of memory"
)
SIZE_K = 2**14
ROW_COUNT = 2**18 + 40


def make_sparse_matrix(rows, size_k, dtype):
    """Returns lazily allocated zeros with a random first and last row, and those two rows."""
    x = np.zeros((rows, size_k), dtype)
    x[[0, -1]] = sample_normal(2, size_k).astype(dtype)
    return x, x[[0, -1]]


@requires_large_memory
@pytest.mark.parametrize("format", ["mxfp8_e4m3", "nvfp4"])
def test_weights_above_2_pow_32_elements_are_indexed_correctly(format):
    x, ends = make_sparse_matrix(ROW_COUNT, SIZE_K, bf16)
    w, small, rows = mxq.quantize(x, format), mxq.quantize(ends, format), sample_normal(5, SIZE_K)
    del x
    for _ in "unpacked", "packed":
        assert_same_floats(mxq.gather(w, [0, ROW_COUNT - 1]), mxq.dequantize(small))
        for lhs in None, "q8":
            y = mxq.scaled_matmul(rows, w, quantize_lhs=lhs)
            assert_same_floats(y[:, [0, -1]], mxq.scaled_matmul(rows, small, quantize_lhs=lhs))
            assert not y[:, 1:-1].any()
    assert_same_floats(mxq.dequantize(w, dtype=bf16)[[0, -1]], mxq.dequantize(small, dtype=bf16))


@requires_large_memory
def test_row_above_2_pow_32_elements_round_trips():
    x, tail = np.zeros(2**32 + 45, bf16), sample_normal(45).astype(bf16)
    x[-45:] = tail
    w, small = mxq.quantize(x, "mxfp6_e2m3"), mxq.quantize(tail, "mxfp6_e2m3")
    del x
    assert_same_floats(mxq.dequantize(w, dtype=bf16)[-45:], mxq.dequantize(small, dtype=bf16))


@requires_large_memory
@pytest.mark.parametrize(("size_k", "columns"), [(SIZE_K, 3), (32, SIZE_K)])
def test_lhs_and_result_above_2_pow_32_elements_are_indexed_correctly(size_k, columns):
    (x, ends), w = (
        make_sparse_matrix(ROW_COUNT, size_k, bf16),
        mxq.quantize(sample_normal(columns, size_k), "mxfp4"),
    )
    y, expected = (mxq.scaled_matmul(each, w, quantize_lhs="q8", dtype=bf16) for each in (x, ends))
    np.testing.assert_allclose(y[[0, -1]].astype("f4"), expected.astype("f4"), rtol=2**-7)


def test_repeated_calls_do_not_leak_memory():
    output = run_python("""if True:
        import mxq, numpy as np
        x = np.ones((100, 100), "f4")
        for size in 10, 100:
            before = get_resident_bytes()
            for rows in range(1, size + 1):
                for size_k in range(1, 101):
                    w = mxq.quantize(x[:rows, :size_k], "nvfp4")
                    mxq.scaled_matmul(x[:2, :size_k], w, quantize_lhs="q8")
            w, row = mxq.quantize(x[:1], "nvfp4"), x[:1]
            for _ in range(size**3):
                mxq.scaled_matmul(row, w)
        print(get_resident_bytes() - before)""")
    assert int(output) < 2**21


@pytest.mark.parametrize("thread_count", [1, 2])
def test_sigint_stops_long_call_and_next_call_succeeds(thread_count):
    output = run_python(f"""if True:
        import mxq, numpy as np, signal
        mxq.set_num_threads({thread_count})
        x = np.ones((2**14, 4096), "f4")
        w, out = mxq.prepare(mxq.quantize(x, "mxfp4")), np.zeros((2**14, 2**14), "f2")
        mxq.scaled_matmul(x[:1], w, dtype="f2")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            mxq.scaled_matmul(x, w, out=out)
        except KeyboardInterrupt:
            print(out[-1, -1], mxq.scaled_matmul(x[:1], w)[0, -1])""")
    assert output == "0.0 4096.0\n"


FILL_SOURCE = """func.func @main(%n: index) -> tensor<?x?xf32> {
  %empty = tensor.empty(%n, %n) : tensor<?x?xf32>  %one = arith.constant 1.0 : f32
  %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %ones : tensor<?x?xf32> }"""


@pytest.mark.parametrize("size", [-1, 2**24 + 1, 2**31, 2**32])
def test_size_above_limit_is_rejected(lowering, size):
    with pytest.raises(ValueError, match="negative size -1" if size < 0 else "above the limit"):
        lowering.compile(FILL_SOURCE).main(size)


def test_splat_constant_is_allocated_only_at_run_time():
    def compile_ones(size):
        return mxq.compile(f"""func.func @main() -> tensor<{size}xf32> {{
          %ones = arith.constant dense<1.0> : tensor<{size}xf32>
          return %ones : tensor<{size}xf32> }}""").main

    assert (compile_ones(2**21)() == 1).all()
    with pytest.raises(MemoryError):
        compile_ones(2**47)()


def test_rank_above_limit_is_rejected():
    with pytest.raises(ValueError, match="@main: rank 9 is above the limit of 8"):
        mxq.compile(f"func.func @main(%x: tensor<{'1x' * 9}f32>) {{ return }}")


def test_interrupted_command_leaves_no_output(tmp_path):
    mxq.save({"a.weight": sample_normal(4, 64)}, tmp_path / "in.safetensors")
    code = """if True:
        import signal, sys, time, mxq._cli, mxq._weights as weights
        # A background job inherits SIG_IGN for SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        weights.quantize_weight = lambda *_: print(flush=True) or time.sleep(99)
        sys.exit(mxq._cli.main("quantize in.safetensors out".split()))"""
    for each in signal.SIGINT, signal.SIGTERM:
        with subprocess.Popen(
            [sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE
        ) as child:
            child.stdout.readline()
            child.send_signal(each)
            assert child.wait(60) == 130
        assert [file.name for file in tmp_path.iterdir()] == ["in.safetensors"]
