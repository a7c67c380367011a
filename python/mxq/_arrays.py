"""Converts CPU arguments and results between user arrays and the native module's arrays."""

import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mxq import _native

Array: TypeAlias = NDArray[Any]

_F32 = np.dtype(np.float32)
# The values of MxqDType.
_DTYPE_CODES = {"float32": 0, "bfloat16": 1, "float16": 2}
# NumPy cannot export bf16, so it is passed as uint16.
_BF16_STORAGE_DTYPE = np.dtype(np.uint16)
_STORAGE_DTYPES = {"bfloat16": _BF16_STORAGE_DTYPE, "int8": np.dtype(np.uint8)}
_NATIVE_TYPES = frozenset(map(np.dtype, ["f4", "f2", "f8", "?", "u1", "i2", "i4", "i8"]))


@functools.cache
def find_dtype(name: str) -> np.dtype[Any]:
    """Imports ml_dtypes only if `name` needs it, since that import dominates start-up time."""
    if not hasattr(np, name):
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def from_torch(tensor: Any) -> Array:
    """Returns a NumPy view of `tensor`."""
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        tensor = tensor.detach()
    is_bf16 = tensor.dtype is torch.bfloat16
    array: Array = (tensor.view(torch.uint16) if is_bf16 else tensor).numpy()
    return array.view(find_dtype("bfloat16")) if is_bf16 else array


def to_torch(array: Array) -> Any:
    """Returns a view of `array`, or a copy if it is read-only, which PyTorch cannot express."""
    torch = sys.modules["torch"]
    if not array.flags.writeable:
        array = array.copy()
    if array.dtype.type.__name__ == "bfloat16":
        return torch.from_numpy(array.view(_BF16_STORAGE_DTYPE)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(name: str, value: object) -> Array:
    """Views or converts anything that NumPy or DLPack can, keeping its dtype."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array: fill it first")
    try:
        if is_torch(value):
            return from_torch(value)
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error


def copy_dense(array: Array) -> Array:
    """Returns a copy in row-major order."""
    # An axis shorter than 16 stays in the cache without a tiled transpose.
    strides = [
        stride if size >= 16 else 0 for stride, size in zip(array.strides, array.shape, strict=True)
    ]
    if not (array.itemsize in strides[:-1] and strides[-1] and array.flags.aligned and array.size):
        return array.copy()
    dense, axis = np.empty(array.shape, array.dtype), strides.index(array.itemsize)
    _native.copy_transposed(
        *(np.moveaxis(each, axis, -2).view(f"u{array.itemsize}") for each in (array, dense))
    )
    return dense


def to_native(name: str, value: object) -> Array:
    """Returns a contiguous, aligned array of the same values. Copies only if necessary."""
    array = value if type(value) is np.ndarray else to_numpy(name, value)
    if array.ndim > _native.MAX_RANK:
        raise ValueError(f"{name} has rank {array.ndim}, above the limit of {_native.MAX_RANK}")
    dtype = array.dtype
    if dtype not in _NATIVE_TYPES:
        dtype = dtype.newbyteorder("=")
        storage_dtype = (
            dtype if dtype in _NATIVE_TYPES else _STORAGE_DTYPES.get(dtype.type.__name__)
        )
        if storage_dtype is None:
            raise TypeError(f"{name} has the unsupported dtype {dtype}")
        array = array.astype(dtype, copy=False).view(storage_dtype)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else copy_dense(array)


def from_native(array: Array) -> Array:
    return array.view(find_dtype("bfloat16")) if array.dtype == _BF16_STORAGE_DTYPE else array


def to_integers(name: str, value: object, dtype: type[np.signedinteger[Any]]) -> Array:
    """Converts integers of any width. Those out of range saturate, and so stay invalid."""
    array = to_numpy(name, value)
    if array.dtype != dtype:
        if array.dtype.kind not in "iu" and array.size:
            raise TypeError(f"{name} must hold integers, got {array.dtype}")
        limits = np.iinfo(dtype)
        array = np.clip(array, limits.min, limits.max).astype(dtype)
    return to_native(name, array)


def to_tensor_scale(value: object) -> Array:
    """Converts `value`, which is often a Python float, to an f32 array."""
    array = to_numpy("tensor_scale", value)
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise TypeError(f"tensor_scale must hold numbers, got {array.dtype}")
    with np.errstate(over="ignore"):
        return to_native("tensor_scale", array.astype(_F32))


def to_int(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}") from None
    if abs(number) >= 2**63:
        raise ValueError(f"{name} is {number}, expected a magnitude below 2^63")
    return number


def to_string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, got {type(value).__name__}")
    if not value.isprintable():
        raise ValueError(f"{name} holds a character that is not printable: {value!r}")
    return value


def is_writable_in_place(array: object) -> bool:
    if is_torch(array):
        array = from_torch(array)
    return isinstance(array, np.ndarray) and array.flags.carray and array.dtype.isnative


def get_dtype_code(name: str, dtype: DTypeLike) -> int:
    try:
        return _find_dtype_code(dtype)  # type: ignore[arg-type]
    except (KeyError, TypeError):
        raise TypeError(f"{name} must be float32, bfloat16 or float16, got {dtype}") from None


@functools.lru_cache
def _find_dtype_code(dtype: Any) -> int:
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    return _DTYPE_CODES[(find_dtype(dtype) if isinstance(dtype, str) else np.dtype(dtype)).name]


def run_operator(
    operation: Callable[..., Array | None],
    arguments: tuple[object, ...],
    dtype: DTypeLike | None,
    out: Array | None,
) -> Array:
    """Runs a native operator with a float result, which it writes to `out` unless that is None."""
    if out is None:
        result = operation(
            *arguments, 0 if dtype is None else get_dtype_code("dtype", dtype), None, None
        )
        assert result is not None
        return result if dtype is None else from_native(result)

    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or a PyTorch tensor, got {type(out).__name__}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    dtype_code = get_dtype_code("the dtype of out", out.dtype)
    if dtype is not None and (expected := get_dtype_code("dtype", dtype)) != dtype_code:
        raise TypeError(f"out has dtype {out.dtype}, but dtype is {[*_DTYPE_CODES][expected]}")
    dense = to_native("out", out)
    operation(*arguments, dtype_code, dense, None)
    if dense is not out and not is_writable_in_place(out):
        out[...] = from_native(dense)
    return out
