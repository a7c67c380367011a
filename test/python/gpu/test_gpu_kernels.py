"""GPU kernels on every target. They run in the simulator, which fails on any report."""

import dataclasses
import itertools

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_close, assert_same_floats
from mxq_testing.backends import HARDWARE_TARGET
from mxq_testing.formats import MX_FLOAT_FORMATS, NAMED_FORMATS, bf16, f16, f32
from mxq_testing.fusion_programs import GPU_EPILOGUE_SOURCE
from mxq_testing.gpu import (
    AMD_TARGETS,
    GPU_MATMUL_SIZES,
    NVIDIA_TARGETS,
    assert_exact_matmul,
    get_gpu_backend,
)
from mxq_testing.inputs import make_edge_case_blocks, sample_normal
from mxq_testing.ir import format_gpu_schedule
from mxq_testing.operands import compute_product, make_exact_operand, make_operand, to_float64
from mxq_testing.packing import make_tensor_from_codes

NATIVE_PAIRS = [
    *itertools.product(MX_FLOAT_FORMATS, MX_FLOAT_FORMATS),
    ("nvfp4", "nvfp4"),
    ("nvfp4_b32", "nvfp4"),
    ("nvfp4", "nvfp4_b32"),
    ("<e2m1, e8m0, 128>", "<e2m1, e8m0, 64>"),
]


@pytest.fixture(params=[HARDWARE_TARGET] if HARDWARE_TARGET else NVIDIA_TARGETS + AMD_TARGETS)
def gpu_backend(request):
    return get_gpu_backend(request.param)


@pytest.mark.sweep
@pytest.mark.parametrize(("lhs_type", "rhs_type"), [(bf16, "mxfp4"), ("nvfp4", "nvfp4")])
def test_each_matmul_kernel_is_exact_on_each_target(gpu_backend, lhs_type, rhs_type):
    assert_exact_matmul(gpu_backend, lhs_type, rhs_type)


@pytest.mark.sweep
@pytest.mark.parametrize("format", NAMED_FORMATS)
def test_conversions_match_cpu_on_each_target(gpu_backend, format):
    x = make_edge_case_blocks(32)[:, :29]
    expected = mxq.dequantize(mxq.quantize(x, format))
    assert_same_floats(gpu_backend.dequantize(gpu_backend.quantize(x, format)), expected)


@pytest.mark.parametrize("format", ["mxfp4", "mxfp6_e3m2", "nvfp4", "q8"])
def test_conversions_over_several_thread_blocks_match_cpu(format):
    x, gpu = sample_normal(67, 288).astype(bf16), get_gpu_backend("sm_90a")
    x[-1, -1] = 100
    expected = mxq.dequantize(mxq.quantize(x, format))
    assert_same_floats(gpu.dequantize(gpu.quantize(x, format)), expected)


@pytest.mark.sweep
@pytest.mark.parametrize("scale", ["e8m0", "ue4m3", "ue2m0", "ue7m1", "ue3m5"])
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_matmul_decodes_every_weight_scale(target, scale):
    bits = sum(map(int, scale.lstrip("ue").split("m")))
    suffix, tensor_scale = ("", None) if scale == "e8m0" else (", f32", f32(1))
    format = f"<e2m1, {scale}, 32{suffix}>"
    scales = np.arange(2**bits)[:, None]
    ones = make_tensor_from_codes(np.full((len(scales), 1), 2), scales, format, tensor_scale)
    np.testing.assert_array_equal(
        get_gpu_backend(target).matmul(np.ones((1, 1), bf16), ones), mxq.dequantize(ones).T
    )


@pytest.mark.sweep
@pytest.mark.parametrize(("lhs_type", "rhs_type"), NATIVE_PAIRS)
@pytest.mark.parametrize("target", ["sm_100a", "sm_120a", "gfx950", "gfx1250"])
def test_block_scaled_mma_is_exact(target, lhs_type, rhs_type):
    assert_exact_matmul(get_gpu_backend(target), lhs_type, rhs_type, [(5, 33, 300), (40, 70, 600)])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "rhs_type", [*NAMED_FORMATS, "<e2m2, e8m0, 16>", "<e5m1, e8m0, 64>", f32, bf16, f16]
)
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_120a", "gfx942", "gfx1201"])
def test_tiled_kernel_decodes_every_format(target, rhs_type):
    lhs = sample_normal(70, 264).astype(bf16)
    rhs = make_operand(rhs_type, sample_normal(140, 264, seed=1))
    assert_close(get_gpu_backend(target).matmul(lhs, rhs), compute_product(lhs, rhs))


@pytest.mark.parametrize("exponent", [-126, -115, 0, 127])
@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_f32_operands_are_not_narrowed(target, exponent):
    x = np.ldexp(np.random.default_rng(0).uniform(1, 2, (20, 1)).astype(f32), exponent)
    weights = mxq.quantize(np.full((1, 1), 2.0 ** -max(exponent, -100), f32), "mxfp4")
    np.testing.assert_allclose(
        get_gpu_backend(target).matmul(x, weights), compute_product(x, weights), rtol=2**-21
    )


def test_swizzled_tile_order_is_exact():
    attributes = format_gpu_schedule(1, 1, 8, 2, 0, 1)
    assert_exact_matmul(
        get_gpu_backend("sm_80"), bf16, "mxfp4", [(150, 100, 40)], attributes=attributes
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    "fields", [(3, 2, 24, 4, 8, 3), (4, 1, 128, 2, 16, 16), (2, 1, 16, 8, 0, 1)]
)
@pytest.mark.parametrize("lhs_type", [bf16, "mxfp4"])
def test_any_schedule_is_exact(lhs_type, fields):
    assert_exact_matmul(
        get_gpu_backend("sm_120a"), lhs_type, "mxfp4", attributes=format_gpu_schedule(*fields)
    )
    assert_exact_matmul(
        get_gpu_backend("sm_80"),
        bf16,
        "mxfp4",
        GPU_MATMUL_SIZES[-1:],
        attributes=format_gpu_schedule(*fields),
    )


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["sm_100a", "sm_120a", "gfx950", "gfx1250"])
@pytest.mark.parametrize(
    ("lhs_type", "rhs_type"), [("mxfp4", "mxfp4"), ("mxfp8_e4m3", "mxfp6_e3m2")]
)
def test_block_scaled_mma_is_exact_over_many_stages(target, lhs_type, rhs_type):
    assert_exact_matmul(get_gpu_backend(target), lhs_type, rhs_type, [(300, 130, 1400)])


@pytest.mark.parametrize("rows", [7, 40, 200])
@pytest.mark.parametrize("target", ["sm_90a", "gfx950", "gfx1201"])
def test_grouped_matmul_is_exact_in_each_kernel(target, rows):
    lhs, rhs = make_exact_operand(bf16, rows, 72), make_exact_operand("nvfp4", 4, 35, 72, seed=1)
    offsets = [1, 2, 2, rows - 3, rows - 1]
    expected = np.zeros((rows, 35))
    for expert, (begin, end) in enumerate(itertools.pairwise(offsets)):
        expected[begin:end] = to_float64(lhs)[begin:end] @ to_float64(rhs)[expert].T
    np.testing.assert_array_equal(get_gpu_backend(target).matmul(lhs, rhs, offsets), expected)


@pytest.mark.parametrize("rows", [3, 70])
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx950", "gfx1201"])
def test_epilogue_matches_numpy(target, rows):
    x = sample_normal(2, rows, 40)
    w = mxq.quantize(sample_normal(40, 40), "nvfp4")
    bias = sample_normal(40)
    narrow, z, negated = (
        get_gpu_backend(target, check=False).compile(GPU_EPILOGUE_SOURCE).main(x, w, bias)
    )
    expected = np.tanh(compute_product(x, w) + bias) + x
    np.testing.assert_allclose(narrow.astype(f32), expected, rtol=2**-8, atol=1e-3)
    assert_close(z, compute_product(x, w) + x)
    assert_same_floats(negated, -z)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_reduction_with_scalars_and_constants_is_repeatable(target):
    program = get_gpu_backend(target).compile("""
      func.func @main(%x: tensor<?x3xf32>, %i: index) -> (tensor<3xf32>, f32) {
        %start = arith.constant dense<[10.0, 20.0, 30.0]> : tensor<3xf32>
        %sums = linalg.reduce { arith.addf }
            ins(%x : tensor<?x3xf32>) outs(%start : tensor<3xf32>) dimensions = [0]
        %one = tensor.extract %sums[%i] : tensor<3xf32>
        %c0 = arith.constant 0 : index
        %moved = tensor.insert %one into %sums[%c0] : tensor<3xf32>
        return %moved, %one : tensor<3xf32>, f32
      }""")
    for _ in range(2):
        moved, one = program.main(np.ones((300, 3), f32), 2)
        assert (moved.tolist(), one) == ([330, 320, 330], 330)


@pytest.mark.skipif(not HARDWARE_TARGET, reason="needs a GPU")
@pytest.mark.parametrize(
    ("lhs_type", "rhs_type"), [(bf16, "mxfp4"), (f32, "nvfp4"), ("mxfp4", "mxfp4")]
)
def test_hardware_matches_simulator(gpu_backend, lhs_type, rhs_type):
    for m, n, k in GPU_MATMUL_SIZES:
        lhs = make_operand(lhs_type, sample_normal(m, k))
        rhs = make_operand(rhs_type, sample_normal(n, k, seed=1))
        simulated = dataclasses.replace(gpu_backend, simulate=True).matmul(lhs, rhs)
        assert_close(gpu_backend.matmul(lhs, rhs), simulated)
