"""Compares arrays and quantized tensors."""

import numpy as np

import mxq
from mxq_testing.backends import HARDWARE_TARGET
from mxq_testing.formats import f32

# The max relative L2 error of a matmul. Tensor cores truncate their accumulators.
MATMUL_TOLERANCE = 1e-4 if HARDWARE_TARGET else 1e-5


def assert_same_floats(actual, expected):
    """Requires identical bits, except for NaN payloads."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.astype(f32), expected.astype(f32)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(x) & ~np.isnan(x) for x in (actual, expected)))


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= MATMUL_TOLERANCE * np.linalg.norm(expected)


def assert_same_weights(actual, expected):
    """Compares checkpoints, or their values."""
    if isinstance(expected, dict):
        assert sorted(actual) == sorted(expected)
        for name in expected:
            assert_same_weights(actual[name], expected[name])
    elif isinstance(expected, mxq.Tensor):
        for field in "format", "shape", "rule", "nbytes":
            assert getattr(actual, field) == getattr(expected, field)
        np.testing.assert_array_equal(actual.codes, expected.codes, strict=True)
        np.testing.assert_array_equal(actual.scales, expected.scales, strict=True)
        assert_same_floats(mxq.dequantize(actual), mxq.dequantize(expected))
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()
