"""Codes and scales in the narrow dtypes of ml_dtypes and PyTorch."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from mxq._arrays import Array, find_dtype, is_torch

_DTYPES = {
    "e2m1": "float4_e2m1fn",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "ue4m3": "float8_e4m3fn",
    "i8": "int8",
    "int8": "int8",
    "f32": "float32",
}


def _get_dtype_name(part: object) -> str:
    return str(getattr(part, "dtype", "")).removeprefix("torch.").removesuffix("_x2")


def is_unpacked(part: object) -> bool:
    """Whether `part` has a 4-bit or 6-bit dtype of ml_dtypes, which uses a byte per element."""
    return isinstance(part, np.ndarray) and _get_dtype_name(part).startswith(("float4", "float6"))


def to_bytes(name: str, part: Any, encoding: str, bits: int) -> Any:
    """Packs a part that has a narrow dtype, and returns any other as it is."""
    dtype = _get_dtype_name(part)
    if not dtype.startswith(("float4", "float6", "float8")):
        return part
    if dtype != _DTYPES.get(encoding):
        raise TypeError(f"{name} has the dtype {dtype}, but the format's is {encoding}")
    if is_torch(part):
        return part.view(sys.modules["torch"].uint8)
    codes = np.asarray(part).view(np.uint8)
    if bits >= 7 or codes.ndim == 0:
        return codes
    row_length = codes.shape[-1]
    packed = np.zeros((*codes.shape[:-1], -(-row_length * bits // 8)), np.uint8)
    for code_slice, byte_slice, shift in _iterate_bit_overlaps(bits):
        source = codes[..., code_slice] & (2**bits - 1)
        target = packed[..., byte_slice][..., : source.shape[-1]]
        target |= source << shift if shift >= 0 else source >> -shift
    return packed


def from_bytes(part: Any, encoding: str, bits: int, row_length: int) -> Any:
    """The inverse of `to_bytes`, for rows of `row_length` elements."""
    dtype = _DTYPES.get(encoding, "")
    if is_torch(part):
        torch_dtype = getattr(sys.modules["torch"], dtype + "_x2" * (bits == 4), None)
        if torch_dtype is None:
            raise TypeError(f"PyTorch has no dtype for {encoding}")
        return part.view(torch_dtype)
    if not dtype:
        raise TypeError(f"ml_dtypes has no dtype for {encoding}")
    return (part if bits >= 7 else _unpack_codes(part, bits, row_length)).view(find_dtype(dtype))


def _unpack_codes(codes: Array, bits: int, row_length: int) -> Array:
    unpacked = np.zeros((*codes.shape[:-1], row_length), np.uint8)
    for code_slice, byte_slice, shift in _iterate_bit_overlaps(bits):
        target = unpacked[..., code_slice]
        source = codes[..., byte_slice][..., : target.shape[-1]]
        target |= (source >> shift if shift >= 0 else source << -shift) & (2**bits - 1)
    return unpacked


def _iterate_bit_overlaps(bits: int) -> Iterator[tuple[slice, slice, int]]:
    """Yields slices of codes and of bytes that share bits, and the code's bit offset there."""
    group = 8 // math.gcd(bits, 8)
    for code in range(group):
        for byte in range(code * bits // 8, ((code + 1) * bits - 1) // 8 + 1):
            byte_slice = slice(byte, None, group * bits // 8)
            yield slice(code, None, group), byte_slice, code * bits - 8 * byte
