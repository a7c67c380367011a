"""The weights that are timed, and the values that results are checked against."""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

import mxq

Array = NDArray[Any]

KINDS = ("gaussian", "student-t", "gpt2")


@functools.cache
def _load_gpt2_values() -> Array:
    tensors = load_file(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    linear = (w for name, w in tensors.items() if ".c_" in name and name.endswith(".weight"))
    return np.concatenate([w.T.ravel() for w in linear])


def make_weights(kind: str, n: int, k: int) -> Array:
    rng = np.random.default_rng([n, k])
    if kind == "gpt2":
        # The layers are concatenated. Their rows are whole blocks, so every block is preserved.
        return _load_gpt2_values()[: n * k].reshape(n, k)
    values = rng.standard_t(4, (n, k)) if kind == "student-t" else rng.standard_normal((n, k))
    return (0.02 * values).astype(np.float32)


def allocate_aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Aligned to a cache line, like the results that mxq and the peers allocate."""
    memory = np.zeros(math.prod(shape) + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def unpack_fp4_codes(tensor: mxq.Tensor) -> Array:
    """Returns one byte for each FP4 code."""
    codes = tensor.codes
    return np.stack([codes & 15, codes >> 4], axis=-1).reshape(tensor.shape)


def dequantize_with_numpy(tensor: mxq.Tensor) -> Array:
    """Dequantizes an mxfp4, nvfp4 or q8 matrix without mxq."""
    scales = tensor.scales
    if tensor.format == "q8":
        elements = tensor.codes.view(np.int8).astype(np.float32)
    else:
        elements = unpack_fp4_codes(tensor).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    if tensor.format == "mxfp4":
        scales = scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    elif tensor.tensor_scale is not None:
        scales = scales.view(ml_dtypes.float8_e4m3fn).astype(np.float32) * tensor.tensor_scale
    values: Array = elements.reshape(*scales.shape, -1) * scales[..., None]
    return values.reshape(tensor.shape)


def check_relative_error(label: str, actual: Array, expected: Array, tolerance: float) -> None:
    """Requires a relative L2 error of at most `tolerance`."""
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        raise AssertionError(f"{label} is wrong: its relative error is {error:.3g}")
