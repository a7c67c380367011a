"""NVIDIA's persistent kernels. The simulator has four SMs, so each block runs many tiles."""

import itertools

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_close
from mxq_testing.backends import HARDWARE_TARGET
from mxq_testing.formats import MX_FLOAT_FORMATS, bf16, f16, f32
from mxq_testing.gpu import assert_exact_matmul, get_gpu_backend
from mxq_testing.inputs import sample_normal
from mxq_testing.ir import format_gpu_schedule
from mxq_testing.operands import compute_product, make_exact_operand, make_operand, to_float64
from mxq_testing.packing import make_tensor_from_codes

KERNELS = [
    ("sm_90a", bf16, "mxfp4"),
    ("sm_90a", f16, "nvfp4"),
    ("sm_90a", "mxfp4", "mxfp4"),
    ("sm_100a", "nvfp4", "nvfp4"),
    ("sm_103a", "mxfp6_e2m3", "mxfp4"),
    ("sm_120a", "mxfp4", "mxfp4"),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("target", "lhs_type", "rhs_type"), KERNELS)
def test_matmul_is_exact_for_each_tile_m(target, lhs_type, rhs_type):
    assert_exact_matmul(
        get_gpu_backend(target), lhs_type, rhs_type, [(m, 260, 300) for m in (16, 17, 33, 65, 129)]
    )


@pytest.mark.sweep
@pytest.mark.parametrize(("target", "lhs_type", "rhs_type"), KERNELS)
@pytest.mark.parametrize("fields", [(8, 2, 48, 2, 0, 1), (4, 1, 80, 3, 0, 3)])
def test_matmul_is_exact_when_tiles_exceed_blocks_and_stages_wrap(
    target, lhs_type, rhs_type, fields
):
    assert_exact_matmul(
        get_gpu_backend(target),
        lhs_type,
        rhs_type,
        [(200, 520, 1600)],
        attributes=format_gpu_schedule(*fields),
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("lhs_type", "rhs_type"),
    [*itertools.product(MX_FLOAT_FORMATS, MX_FLOAT_FORMATS), ("nvfp4", "nvfp4")],
)
def test_two_cta_mma_is_exact_for_each_format_pair(lhs_type, rhs_type):
    size_k = 700 if lhs_type == rhs_type else 768
    gpu, attributes = get_gpu_backend("sm_100a"), format_gpu_schedule(8, 2, 128, 2, 0, 1)
    assert_exact_matmul(gpu, lhs_type, rhs_type, [(300, 520, size_k)], attributes=attributes)


@pytest.mark.sweep
@pytest.mark.parametrize(("target", "lhs_type", "rhs_type"), KERNELS)
def test_grouped_and_empty_matmuls_are_exact(target, lhs_type, rhs_type):
    lhs = make_exact_operand(lhs_type, 700, 300)
    rhs = make_exact_operand(rhs_type, 3, 140, 300, seed=1)
    offsets, acc = [3, 300, 300, 650], make_exact_operand(f32, 700, 140)
    expected = acc.astype("f8")
    for expert, (begin, end) in enumerate(itertools.pairwise(offsets)):
        expected[begin:end] += to_float64(lhs)[begin:end] @ to_float64(rhs)[expert].T
    np.testing.assert_array_equal(get_gpu_backend(target).matmul(lhs, rhs, offsets, acc), expected)
    lhs = make_operand(lhs_type, sample_normal(200, 0))
    rhs = make_operand(rhs_type, sample_normal(40, 0))
    np.testing.assert_array_equal(get_gpu_backend(target).matmul(lhs, rhs), np.zeros((200, 40)))


def test_epilogue_runs_after_split_k_reduction():
    program = get_gpu_backend("sm_100a", check=False).compile("""
      !t = !mxq.tensor<40x4096, nvfp4>
      !y = tensor<40x40xf32>
      func.func @main(%x: !t) -> !y {
        %y = mxq.scaled_matmul %x, %x : !t, !t -> !y
        %square = arith.mulf %y, %y : !y
        return %square : !y
      }""")
    x = mxq.quantize(sample_normal(40, 4096), "nvfp4")
    assert_close(program.main(x), compute_product(x, x) ** 2)


def make_tensor_with_scale_range(rows, min_scale, scale_range, seed):
    rng = np.random.default_rng(seed)
    scales = min_scale + rng.integers(scale_range + 1, size=(rows, 9))
    scales[:, :2] = min_scale, min_scale + scale_range
    return make_tensor_from_codes(rng.integers(16, size=(rows, 280)), scales, "mxfp4")


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("precision", "scale_range"), [("exact", 3), ("exact", 4), ("fast", 11), ("fast", 12)]
)
@pytest.mark.parametrize("min_scale", [(120, 120), (0, 235), (60, 70)])
def test_matmul_is_accurate_on_both_sides_of_rescale_limit(precision, scale_range, min_scale):
    if HARDWARE_TARGET and precision == "fast":
        pytest.skip("the hardware's FP8 accumulator is coarser than the contract requires")
    narrow = make_tensor_with_scale_range(70, min_scale[0], 1, seed=0)
    wide = make_tensor_with_scale_range(70, min_scale[1], scale_range, seed=1)
    attributes = f"precision = #mxq.precision<{precision}>"
    for lhs, rhs in (narrow, wide), (wide, narrow):
        assert_close(
            get_gpu_backend("sm_90a").matmul(lhs, rhs, attributes=attributes),
            compute_product(lhs, rhs),
        )


def test_nan_scale_is_not_rescaled():
    lhs = make_tensor_with_scale_range(70, 252, 3, seed=0)
    rhs = make_tensor_with_scale_range(8, 1, 0, seed=1)
    assert np.isnan(get_gpu_backend("sm_90a").matmul(lhs, rhs)).all()
