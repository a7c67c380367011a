"""CPU kernels, with a guard page on one side of every buffer, including scratch memory."""

import os
import signal
import subprocess
import sys

import pytest

import mxq
from mxq_testing.assertions import assert_close, assert_same_floats
from mxq_testing.backends import BACKENDS, Backend, can_run_on_host
from mxq_testing.formats import bf16, f16, f32
from mxq_testing.fusion_programs import EPILOGUES, NORM_SOURCE, format_layer
from mxq_testing.inputs import sample_normal
from mxq_testing.operands import compute_product, make_exact_operand, make_operand

PAIRS = [("q8", "mxfp4"), ("nvfp4", "mxfp6_e2m3"), (bf16, "mxfp8_e4m3"), ("<e2m2, e8m0, 16>", f16)]
SIZES = [(1, 1, 1), (3, 33, 37), (7, 64, 128), (4, 17, 1025)]


def run_kernels(target):
    backend = Backend(target, check=False)
    # The other CPU targets differ from the host mostly in their dot product instructions.
    for lhs_type, rhs_type in PAIRS if target == "cpu" else PAIRS[:1]:
        for m, n, k in SIZES:
            x = make_operand(lhs_type, sample_normal(m, k))
            w = make_operand(rhs_type, sample_normal(n, k))
            acc = sample_normal(m, n)
            assert_close(backend.matmul(x, w, acc=acc), compute_product(x, w) + acc)
            if isinstance(rhs_type, str):
                assert_same_floats(backend.dequantize(w), mxq.dequantize(w))
                assert (backend.quantize(sample_normal(n, k), rhs_type).codes == w.codes).all()


def run_other_ops():
    for m, n, k in SIZES:
        x = sample_normal(m, k)
        w = mxq.quantize(sample_normal(2, n, k).astype(bf16), "nvfp4", "mse", scale_dims=2)
        assert_close(mxq.grouped_matmul(x, w, [0, 0, m]), compute_product(x, w)[1])
        # The rows before, within and after the groups are each an M block.
        assert not mxq.grouped_matmul(sample_normal(4, k), w, [1, 2, 3])[[0, 3]].any()
        table = mxq.prepare(mxq.quantize(sample_normal(n, k), "mxfp6_e3m2"))
        assert_same_floats(mxq.gather(table, [n - 1, 0]), mxq.dequantize(table)[[-1, 0]])
        assert table.codes.any()
    x = make_exact_operand(f32, 37, 100)
    w = make_exact_operand("mxfp4", 70, 100)
    other = sample_normal(37, 70)
    fused = format_layer(
        EPILOGUES["residual"][0], "mxq.quantize %z : !y to", "!mxq.tensor<?x70, q8>"
    )
    expected = mxq.quantize(compute_product(x, w).astype(f32) + other, "q8")
    assert (mxq.compile(fused).main(x, w, sample_normal(70), other).codes == expected.codes).all()
    assert_same_floats(*mxq.compile(NORM_SOURCE).main(x, sample_normal(100), w, w))


def run_guarded(side, code):
    environment = os.environ | {"MXQ_GUARD_PAGES": side, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run([sys.executable, "-c", code], env=environment, check=False).returncode


def test_kernels_do_not_access_guard_pages():
    cpus = {each.target for each in BACKENDS.values() if not each.is_gpu}
    targets = sorted(filter(can_run_on_host, cpus))
    code = f"from test_guard_pages import *; run_other_ops(); [*map(run_kernels, {targets})]"
    assert [run_guarded(side, code) for side in ("before", "after")] == [0, 0]


@pytest.mark.parametrize(("side", "index"), [("before", -1), ("after", 5)])
def test_guard_page_detects_one_byte_overrun(side, index):
    # A raw address, which has no run-time check.
    source = """func.func @main(%t: tensor<?xi8>, %i: index) -> i8 {
      %x = bufferization.to_buffer %t read_only : tensor<?xi8> to memref<?xi8>
      %byte = memref.reinterpret_cast %x to offset: [%i], sizes: [], strides: []
          : memref<?xi8> to memref<i8, strided<[], offset: ?>>
      %y = memref.load %byte[] : memref<i8, strided<[], offset: ?>>
      return %y : i8 }"""
    code = f"import mxq, numpy; mxq.compile({source!r}).main(numpy.ones(5, 'u1'), {{}})"
    assert run_guarded(side, code.replace("{})", f"{index})")) == -signal.SIGSEGV
    assert run_guarded(side, code.replace("{})", "4)")) == 0
