"""The matmuls, against float64. Each back end also checks the contract's error bound."""

import dataclasses
import itertools

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_close
from mxq_testing.formats import FORMATS, bf16, f16, f32
from mxq_testing.inputs import sample_normal
from mxq_testing.operands import compute_product, make_exact_operand, make_operand, to_float64

# Zero, one, primes, and both sides of each tile, M block, panel, K step and block size.
M_SIZES = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 31, 32, 33, 79, 80, 81, 163]
N_SIZES = [0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 67]
K_SIZES = [
    0,
    1,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    63,
    64,
    65,
    96,
    127,
    128,
    129,
    1023,
    1025,
]
SIZES = [
    *((m, 33, 70) for m in M_SIZES),
    *((5, n, 70) for n in N_SIZES),
    *((5, 33, k) for k in K_SIZES),
    (1, 1, 1),
    (0, 0, 0),
]


SAMPLE_PAIRS = [("q8", "mxfp4"), ("q8", "nvfp4"), ("mxfp4", "mxfp6_e2m3"), (f32, "mxfp4")]


@pytest.mark.sweep
@pytest.mark.parametrize(("lhs_type", "rhs_type"), [*SAMPLE_PAIRS, (bf16, f16)])
def test_matmul_is_exact_for_every_size(backend, lhs_type, rhs_type):
    for m, n, k in SIZES:
        lhs, rhs = make_exact_operand(lhs_type, m, k), make_exact_operand(rhs_type, n, k, seed=1)
        np.testing.assert_array_equal(
            backend.matmul(lhs, rhs), compute_product(lhs, rhs), str((m, n, k))
        )


@pytest.mark.sweep
@pytest.mark.parametrize(("m", "n", "k"), SIZES)
def test_matmul_is_exact_with_static_sizes(lowering, m, n, k):
    lhs_type, rhs_type = SAMPLE_PAIRS[(m + n + k) % len(SAMPLE_PAIRS)]
    lhs, rhs = make_exact_operand(lhs_type, m, k), make_exact_operand(rhs_type, n, k, seed=1)
    static = dataclasses.replace(lowering, static=True)
    np.testing.assert_array_equal(static.matmul(lhs, rhs), compute_product(lhs, rhs))


OPERAND_TYPES = [*FORMATS, f32, bf16, f16]
PAIRS = [
    *itertools.product(["q8", f32], OPERAND_TYPES),
    *itertools.product(OPERAND_TYPES, ["mxfp4"]),
    *zip(OPERAND_TYPES, OPERAND_TYPES, strict=True),
    *zip(OPERAND_TYPES, OPERAND_TYPES[7:] + OPERAND_TYPES[:7], strict=True),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("lhs_type", "rhs_type"), list(dict.fromkeys(PAIRS)))
def test_matmul_is_accurate_for_every_format_pair(lowering, lhs_type, rhs_type):
    for m, n, k in [(1, 33, 129), (11, 40, 300)]:
        lhs = make_operand(lhs_type, sample_normal(m, k))
        rhs = make_operand(rhs_type, sample_normal(n, k, seed=1))
        assert_close(lowering.matmul(lhs, rhs), compute_product(lhs, rhs))
    lhs, rhs = make_exact_operand(lhs_type, 7, 131), make_exact_operand(rhs_type, 35, 131, seed=1)
    np.testing.assert_array_equal(lowering.matmul(lhs, rhs), compute_product(lhs, rhs))


@pytest.mark.sweep
@pytest.mark.parametrize("format", FORMATS)
def test_matmul_is_accurate_for_every_format_on_every_backend(backend, format):
    lhs = make_operand(format, sample_normal(5, 150))
    rhs = make_operand(format, sample_normal(19, 150, seed=1))
    assert_close(backend.matmul(lhs, rhs), compute_product(lhs, rhs))


def test_min_int8_code_does_not_overflow(backend):
    codes = np.full((9, 64), 0x80, "u1")
    lhs = mxq.Tensor.from_parts(codes, np.ones((9, 2), f32), "q8")
    rhs = mxq.Tensor.from_parts(codes, np.full((9, 2), 127, "u1"), "mxint8")
    assert (backend.matmul(lhs, rhs) == 64 * 128 * 2).all()


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("lhs_shape", "rhs_shape", "scale_dims"),
    [
        ((2, 3, 5), (2, 3, 35), 0),
        ((2, 3, 5), (2, 3, 35), 1),
        ((2, 3, 5), (2, 3, 35), 3),
        ((4, 20), (35,), 1),
        ((0, 5), (0, 35), 1),
        ((), (35,), 0),
    ],
)
def test_batched_matmul_applies_each_tensor_scale(lowering, lhs_shape, rhs_shape, scale_dims):
    lhs, rhs = (
        make_operand(
            "nvfp4", sample_normal(*rows, 50) * np.exp2(sample_normal(*rows, 1)), scale_dims
        )
        for rows in (lhs_shape, rhs_shape)
    )
    assert_close(lowering.matmul(lhs, rhs), compute_product(lhs, rhs))
    assert_close(lowering.matmul(mxq.dequantize(lhs), rhs), compute_product(lhs, rhs))


@pytest.mark.parametrize(("acc_type", "dtype"), [(f32, f32), (f32, bf16), (bf16, f16), (f16, f32)])
def test_acc_is_added_before_rounding(lowering, acc_type, dtype):
    lhs, rhs = make_exact_operand("q8", 9, 33), make_exact_operand("mxfp4", 35, 33, seed=1)
    acc = make_exact_operand(acc_type, 9, 35)
    expected = (compute_product(lhs, rhs) + to_float64(acc)).astype(f32).astype(dtype)
    np.testing.assert_array_equal(lowering.matmul(lhs, rhs, acc=acc, dtype=dtype), expected)


@pytest.mark.parametrize(("lhs_type", "rhs_type"), SAMPLE_PAIRS)
def test_nan_propagates_only_to_dependent_outputs(backend, lhs_type, rhs_type):
    x, w = sample_normal(9, 70), sample_normal(40, 70, seed=1)
    x[2, 69] = w[33, 0] = np.nan
    expected = np.zeros((9, 40), bool)
    expected[2, :] = expected[:, 33] = True
    np.testing.assert_array_equal(
        np.isnan(backend.matmul(make_operand(lhs_type, x), make_operand(rhs_type, w))), expected
    )


@pytest.mark.sweep
@pytest.mark.parametrize(
    "offsets", [[0, 1, 70, 80], [0, 0, 80, 80], [3, 5, 5, 9], [0, 0, 0, 0], [80, 80, 80, 80]]
)
@pytest.mark.parametrize(("lhs_type", "rhs_type"), [*SAMPLE_PAIRS[:2], (f32, bf16)])
def test_grouped_matmul_matches_numpy(lowering, lhs_type, rhs_type, offsets):
    lhs, acc = make_operand(lhs_type, sample_normal(80, 50)), sample_normal(80, 35)
    rhs = make_operand(
        rhs_type, sample_normal(3, 35, 50) * np.exp2(sample_normal(3, 1, 1)), scale_dims=1
    )
    expected = np.zeros((80, 35))
    for expert, (begin, end) in enumerate(itertools.pairwise(offsets)):
        expected[begin:end] = to_float64(lhs)[begin:end] @ to_float64(rhs)[expert].T
    assert_close(lowering.matmul(lhs, rhs, offsets), expected)
    assert_close(lowering.matmul(lhs, rhs, offsets, acc), expected + acc)


def test_grouped_matmul_without_experts_gives_zeros(lowering):
    actual = lowering.matmul(
        sample_normal(4, 50), make_operand("mxfp4", sample_normal(0, 35, 50)), [2]
    )
    np.testing.assert_array_equal(actual, np.zeros((4, 35)))


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 3, 2], r"must not decrease, got offsets\[2\] = 2 after 3"),
        ([0, 2, 5], r"from 0 to .* offsets\[2\] = 5 for 4 rows"),
        ([-1, 2, 4], r"from 0 to .* offsets\[0\] = -1"),
    ],
)
def test_invalid_offsets_are_an_error(lowering, offsets, message):
    lhs, rhs = sample_normal(4, 32), make_operand("mxfp4", sample_normal(2, 3, 32))
    with pytest.raises(ValueError, match=f"mxq.grouped_matmul at source:3:25: offsets .*{message}"):
        lowering.matmul(lhs, rhs, offsets)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("tile_rows", "chunk_rows", "prefetch"), [(1, 1, 0), (8, 3, 65536), (3, 256, 100)]
)
@pytest.mark.parametrize("lhs_type", ["q8", f32])
def test_any_schedule_is_exact(lowering, lhs_type, tile_rows, chunk_rows, prefetch):
    schedule = f"tile_rows = {tile_rows}, chunk_rows = {chunk_rows}, prefetch = {prefetch}"
    lhs, rhs = make_exact_operand(lhs_type, 259, 70), make_exact_operand("mxfp4", 35, 70, seed=1)
    actual = lowering.matmul(lhs, rhs, attributes=f"schedule = #mxq.cpu_schedule<{schedule}>")
    np.testing.assert_array_equal(actual, compute_product(lhs, rhs))


def test_results_do_not_depend_on_the_number_of_threads(set_num_threads):
    x, w = sample_normal(150, 3000), sample_normal(500, 3000, seed=1)
    results = []
    for count in (1, 2, 7):
        set_num_threads(count)
        weights = mxq.quantize(w, "nvfp4")
        results.append(mxq.scaled_matmul(x, weights, quantize_lhs="q8"))
        np.testing.assert_array_equal(results[-1], results[0])
    assert_close(results[0], compute_product(mxq.quantize(x, "q8"), weights))
