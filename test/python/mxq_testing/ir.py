"""Formats MLIR types, attributes and functions as text."""

import mxq
from mxq_testing.formats import ELEMENT_TYPES

_FLOAT_TYPES = ("f32", "bf16", "f16")


def format_dimensions(shape, static):
    return [str(size) if static else "?" for size in shape]


def format_tensor_type(shape, dtype, static):
    return f"tensor<{'x'.join([*format_dimensions(shape, static), ELEMENT_TYPES[dtype]])}>"


def format_scaled_type(shape, format, scale_dims, static):
    sizes = "x".join(format_dimensions(shape, static))
    return f"!mxq.tensor<{sizes}, {format}, scale_dims = {scale_dims}>"


def format_value_type(value, static):
    if not isinstance(value, mxq.Tensor):
        return format_tensor_type(value.shape, value.dtype.type, static)
    scale_dims = 0 if value.tensor_scale is None else value.tensor_scale.ndim
    return format_scaled_type(value.shape, value.format, scale_dims, static)


def format_gpu_schedule(*fields):
    names = "panels", "row_warps", "warp_rows", "stages", "stream_rows", "split_k"
    listed = ", ".join(f"{name} = {value}" for name, value in zip(names, fields, strict=True))
    return f"schedule = #mxq.gpu_schedule<{listed}>"


def format_generic(maps, reductions, inputs, output, body):
    """`maps` is an einsum, such as "mk,nk->mn", or a list of map results.

    `inputs` and `output` are (value, type) pairs.
    """
    if isinstance(maps, str):
        maps = [", ".join(each) for each in maps.replace("->", ",").split(",")]
    letters = {word for each in maps for word in each.replace(",", " ").split() if len(word) == 1}
    loops = sorted(filter(str.isalpha, letters))
    indexing = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps)
    kinds = ", ".join('"reduction"' if loop in reductions else '"parallel"' for loop in loops)
    values, types = zip(*inputs, strict=True)
    elements = (
        each.removeprefix("tensor<").rstrip(">").split("x")[-1] for each in (*types, output[1])
    )
    arguments = ", ".join(f"%in{i}: {element}" for i, element in enumerate(elements))
    return f"""linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}
        ins({", ".join(values)} : {", ".join(types)}) outs({output[0]} : {output[1]}) {{
      ^bb0({arguments}):
        {body}
      }} -> {output[1]}"""


def format_function(types, body, *results):
    """Returns @main, with the arguments %a0, %a1, ... and the results %r0, %r1, ..."""
    arguments = ", ".join(f"%a{i}: {each}" for i, each in enumerate(types))
    names = ", ".join(f"%r{i}" for i in range(len(results)))
    return f"""func.func @main({arguments}) -> ({", ".join(results)}) {{
      {body}
      return {names} : {", ".join(results)}
    }}"""


def format_matmul(lhs: str, rhs: str, sizes: tuple[object, ...] = ("?", "?", "?")) -> str:
    m, n, k = sizes
    lhs_type, rhs_type = (
        f"tensor<{rows}x{k}x{kind}>" if kind in _FLOAT_TYPES else f"!mxq.tensor<{rows}x{k}, {kind}>"
        for rows, kind in ((m, lhs), (n, rhs))
    )
    result = f"tensor<{m}x{n}xbf16>"
    return f"""func.func @main(%x: {lhs_type}, %w: {rhs_type}) -> {result} {{
      %y = mxq.scaled_matmul %x, %w : {lhs_type}, {rhs_type} -> {result}
      return %y : {result}
    }}"""
