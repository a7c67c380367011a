"""The arrays in one safetensors file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mxq._arrays import Array, find_dtype
from mxq._checkpoints.errors import PARSE_ERRORS, make_checkpoint_error
from mxq._checkpoints.stored_array import StoredArray, StoredFile

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
PACKED_TYPE_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}


def read_header(file: StoredFile) -> tuple[dict[str, StoredArray], dict[str, str]]:
    """Returns the arrays, unread, and the metadata."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file.path, "numpy") as opened:
            slices = {name: opened.get_slice(name) for name in opened.offset_keys()}
            types = {name: (each.get_dtype(), each.get_shape()) for name, each in slices.items()}
            metadata = opened.metadata() or {}
    except SafetensorError as error:
        raise _make_header_error(file, error) from error

    # The library hides the offsets, but has checked that the data has no gaps.
    offset, arrays = _read_data_offset(file), {}
    for name, (type_name, shape) in types.items():
        bits = PACKED_TYPE_BITS.get(type_name)
        if bits and shape and shape[-1] * bits % 8 == 0:
            shape[-1], dtype = shape[-1] * bits // 8, np.dtype(np.uint8)
        elif type_name in _DTYPES:
            dtype = find_dtype(_DTYPES[type_name])
        else:
            problem = f"mxq cannot read {type_name} of the shape {shape}"
            raise make_checkpoint_error(file.path, name, problem)
        arrays[name] = StoredArray(file, offset, tuple(shape), dtype, type_name)
        offset += arrays[name].nbytes
    return arrays, metadata


def _read_data_offset(file: StoredFile) -> int:
    return 8 + int(file.read_bytes(0, 8).view("<u8")[0])


def _make_header_error(file: StoredFile, error: Exception) -> ValueError:
    """Names the first tensor that a truncated file lacks."""
    from huggingface_hub import parse_local_safetensors_file_metadata
    from huggingface_hub.errors import SafetensorsParsingError

    try:
        tensors = parse_local_safetensors_file_metadata(file.path).tensors
        data_bytes = file.size - _read_data_offset(file)
        ends = sorted((info.data_offsets[1], name) for name, info in tensors.items())
        truncated = [name for end, name in ends if end > data_bytes]
    except (SafetensorsParsingError, *PARSE_ERRORS):
        return ValueError(f"{file.path} is truncated, or not a safetensors file: {error}")
    if truncated:
        return make_checkpoint_error(
            file.path, truncated[0], "the file is truncated before its end"
        )
    return ValueError(f"{file.path} is malformed: {error}")


def can_store(array: Array) -> bool:
    return array.dtype.name in _DTYPES.values()


def write_file(file: Path, arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # The library ignores strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    file.touch()
    mode = file.stat().st_mode
    try:
        # Transformers rejects a file that does not claim a format.
        save_file(dense, file, {"format": "pt", **metadata})
    except SafetensorError as error:
        if match := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(match[1]), os.strerror(int(match[1]))) from error
        raise OSError(str(error)) from error
    # The library renames a temporary file, which only its owner may read.
    file.chmod(mode)
