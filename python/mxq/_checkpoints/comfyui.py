"""ComfyUI's NVFP4 and MXFP8, which have ModelOpt's names, but other code and scale orders."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mxq._arrays import Array
from mxq._checkpoints.conventions import INPUT_SCALE, pop_part, read_tensor_scale
from mxq._checkpoints.errors import make_checkpoint_error, report_malformed
from mxq._checkpoints.manifest import Entry
from mxq._checkpoints.stored_array import StoredArray, StoredFile, make_read_only
from mxq._checkpoints.stored_tensor import StoredTensor
from mxq._formats import describe_format

_MARKER = "comfy_quant"
# Older files list their layers in the header instead.
_METADATA_KEY = "_quantization_metadata"
# That list may lack this prefix, which the names have in a file that holds several models.
_MODEL_PREFIX = "model.diffusion_model."
# The format, and the types that its codes and scales may have.
_FORMATS = {
    "nvfp4": ("nvfp4", ("U8", "F4"), ("U8", "F8_E4M3")),
    "mxfp8": ("mxfp8_e4m3", ("F8_E4M3",), ("U8", "F8_E8M0")),
}
_TILE_ROWS, _TILE_COLUMNS = 128, 4


def _pop_markers(
    arrays: dict[str, StoredArray], metadata: Mapping[StoredFile, Mapping[str, str]]
) -> dict[str, tuple[Path, dict[str, Any]]]:
    """Returns the file and the options of each marked layer, by the prefix of its names."""
    layers = {}
    for name in [name for name in arrays if name.rpartition(".")[2] == _MARKER]:
        marker = arrays.pop(name)
        with report_malformed(marker.file.path, f"tensor {name!r}"):
            options = dict(json.loads(marker.read().tobytes()))
        layers[name.removesuffix(_MARKER)] = marker.file.path, options
    for file, fields in metadata.items():
        if _METADATA_KEY in fields and "quantization_config" in fields:
            raise ValueError(
                f"{file.path} was exported by ModelOpt for ComfyUI, and does not record which of "
                "their code and scale orders it has"
            )
        with report_malformed(file.path, _METADATA_KEY):
            listed = json.loads(fields[_METADATA_KEY])["layers"] if _METADATA_KEY in fields else {}
            for layer, options in listed.items():
                prefix = _MODEL_PREFIX if f"{_MODEL_PREFIX}{layer}.weight" in arrays else ""
                layers[f"{prefix}{layer}."] = file.path, dict(options)
    return layers


def _untile_scales(tiles: Array, shape: tuple[int, ...]) -> Array:
    """In cuBLAS's tiles, row 32 * i + j and column k are at the index [j, i, k]."""
    row_count, column_count = tiles.shape[-2:]
    split = tiles.reshape(-1, column_count // _TILE_COLUMNS, 32, 4, _TILE_COLUMNS)
    padded = split.transpose(0, 3, 2, 1, 4).reshape(*shape[:-2], row_count, column_count)
    return make_read_only(np.ascontiguousarray(padded[..., : shape[-2], : shape[-1]]))


def _swap_nibbles(codes: Array) -> Array:
    return make_read_only(codes << 4 | codes >> 4)


def _pop_tensor(
    file: Path, prefix: str, options: Mapping[str, Any], arrays: dict[str, StoredArray]
) -> StoredTensor:
    """Removes the parts of the layer's weight from `arrays`, and an input scale that is unused."""
    origin = file, prefix + "weight"
    if str(options.get("format")) not in _FORMATS:
        problem = f"it has ComfyUI's format {options.get('format')!r}, expected nvfp4 or mxfp8"
        raise make_checkpoint_error(*origin, problem)
    format_name, code_types, scale_types = _FORMATS[options["format"]]
    format = describe_format(format_name)
    codes, tiles = (pop_part(origin, suffix, arrays) for suffix in ("", "_scale"))
    if codes.type_name not in code_types or tiles.type_name not in scale_types:
        problem = f"{codes.type_name} codes with {tiles.type_name} scales are not {format_name}"
        raise make_checkpoint_error(*origin, problem)
    if codes.ndim < 2 or not codes.size:
        raise make_checkpoint_error(*origin, f"its shape is {codes.shape}, expected a matrix")

    shape = (*codes.shape[:-1], codes.shape[-1] * 8 // format.element_bits)
    *batch_shape, row_count, column_count = scales_shape = format.get_part_shapes(shape)[1]
    padded_shape = (
        *batch_shape,
        row_count + -row_count % _TILE_ROWS,
        column_count + -column_count % _TILE_COLUMNS,
    )
    if tiles.shape != padded_shape:
        problem = f"its scales have the shape {tiles.shape}, expected tiles of {padded_shape}"
        raise make_checkpoint_error(*origin, problem)
    codes, tiles = codes.reinterpret(codes.shape, "u1"), tiles.reinterpret(tiles.shape, "u1")

    is_nvfp4 = format.has_tensor_scale
    if not is_nvfp4 or options.get("full_precision_matrix_mult"):
        arrays.pop(prefix + INPUT_SCALE.removeprefix("."), None)
    return StoredTensor(
        origin,
        Entry(format, shape, None),
        (lambda: _swap_nibbles(codes.read())) if is_nvfp4 else codes.read,
        lambda: _untile_scales(tiles.read(), scales_shape),
        read_tensor_scale(pop_part(origin, "_scale_2", arrays)) if is_nvfp4 else None,
    )


def pop_tensors(
    arrays: dict[str, StoredArray], metadata: Mapping[StoredFile, Mapping[str, str]]
) -> list[tuple[Path, str, StoredTensor]]:
    """Removes the marked layers' parts from `arrays`. Returns each file, name and tensor."""
    return [
        (file, prefix + "weight", _pop_tensor(file, prefix, options, arrays))
        for prefix, (file, options) in _pop_markers(arrays, metadata).items()
    ]
