"""Tensors of narrow floats, with the values that ml_dtypes gives them."""

import ml_dtypes
import numpy as np

from mxq_testing.formats import bf16, f16, f32
from mxq_testing.packing import pack_codes

MLIR_DTYPES = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "i8": np.int8,
    "f32": f32,
    "bf16": bf16,
    "f16": f16,
}
NARROW_ELEMENTS = list(MLIR_DTYPES)[:5]
FP4, E4M3, E8M0 = "f4E2M1FN", "f8E4M3FN", "f8E8M0FNU"
MLIR_TYPE_NAMES = {np.dtype(dtype): name for name, dtype in MLIR_DTYPES.items()}


def sample_elements(element, *shape, seed=0):
    rng = np.random.default_rng([seed, *shape])
    if element == E8M0:
        return rng.integers(124, 131, shape, "u1").view(MLIR_DTYPES[element])
    max_magnitude = 127 if element == "i8" else 6
    return rng.uniform(-max_magnitude, max_magnitude, shape).astype(MLIR_DTYPES[element])


def pack_argument(array):
    """Returns `array` in the packed form that a compiled function takes."""
    if not MLIR_TYPE_NAMES.get(array.dtype, "").startswith(("f4", "f6", "f8")):
        return array
    return pack_codes(np.ascontiguousarray(array), int(MLIR_TYPE_NAMES[array.dtype][1]))


def format_array_type(array, dynamic=()):
    sizes = ("?" if dim in dynamic else str(size) for dim, size in enumerate(array.shape))
    return f"tensor<{'x'.join([*sizes, MLIR_TYPE_NAMES[array.dtype]])}>"


def apply_scales(codes, scales, axis=-1):
    """Returns float64. The scales repeat along `axis`, whose last block may be partial."""
    size = codes.shape[axis]
    block = 1 << (-(-size // scales.shape[axis]) - 1).bit_length()
    return codes.astype("f8") * np.repeat(scales.astype("f8"), block, axis).take(range(size), axis)
