"""Programs with elementwise ops around a matmul or a quantizer."""

import math

import numpy as np

LAYER_ALIASES = """
  !x = tensor<?x100xf32>
  !w = !mxq.tensor<70x100, mxfp4>
  !y = tensor<?x70xf32>
  #all = affine_map<(m, n) -> (m, n)>
  #row = affine_map<(m, n) -> (m)>
  #column = affine_map<(m, n) -> (n)>
"""
compute_erf = np.vectorize(math.erf)
# A linalg body and its NumPy model. %y is the matmul result, %b a bias and %r a residual.
EPILOGUES = {
    "bias": ("%out = arith.addf %y, %b : f32", lambda y, b, r: y + b),
    "residual": ("%out = arith.addf %y, %r : f32", lambda y, b, r: y + r),
    "relu": ("%out = arith.maximumf %y, %zero : f32", lambda y, b, r: np.maximum(y, 0)),
    "gelu": (
        """%0 = arith.mulf %y, %root : f32  %1 = math.erf %0 : f32  %2 = arith.addf %1, %one : f32
           %3 = arith.mulf %y, %half : f32  %out = arith.mulf %2, %3 : f32""",
        lambda y, b, r: y / 2 * (1 + compute_erf(y / 2**0.5)),
    ),
    "swiglu": (
        """%0 = arith.negf %r : f32  %1 = math.exp %0 : f32  %2 = arith.addf %1, %one : f32
           %3 = arith.divf %r, %2 : f32  %out = arith.mulf %3, %y : f32""",
        lambda y, b, r: r / (1 + np.exp(-r)) * y,
    ),
}
NORM_SOURCE = f"""{LAYER_ALIASES}
  !q = !mxq.tensor<?x100, q8>
  func.func @main(%x: !x, %gain: tensor<100xf32>, %w: !w, %v: !w) -> (!y, !y) {{
    %c0 = arith.constant 0 : index  %zero = arith.constant 0.0 : f32
    %size = arith.constant 100.0 : f32
    %rows = tensor.dim %x, %c0 : !x
    %buffer = tensor.empty(%rows) : tensor<?xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%buffer : tensor<?xf32>) -> tensor<?xf32>
    %sums = linalg.generic {{
          indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}}
        ins(%x : !x) outs(%zeros : tensor<?xf32>) {{
      ^bb0(%a: f32, %sum: f32):
        %0 = arith.mulf %a, %a : f32  %1 = arith.addf %sum, %0 : f32
        linalg.yield %1 : f32
    }} -> tensor<?xf32>
    %empty = tensor.empty(%rows) : !x
    %normed = linalg.generic {{indexing_maps = [#all, #row, #column, #all],
                              iterator_types = ["parallel", "parallel"]}}
        ins(%x, %sums, %gain : !x, tensor<?xf32>, tensor<100xf32>) outs(%empty : !x) {{
      ^bb0(%a: f32, %sum: f32, %g: f32, %unused: f32):
        %0 = arith.divf %sum, %size : f32  %1 = math.sqrt %0 : f32
        %2 = arith.divf %a, %1 : f32  %3 = arith.mulf %2, %g : f32
        linalg.yield %3 : f32
    }} -> !x
    %first = mxq.quantize %normed : !x to !q
    %second = mxq.quantize %normed : !x to !q
    %y = mxq.scaled_matmul %first, %w : !q, !w -> !y
    %z = mxq.scaled_matmul %second, %v : !q, !w -> !y
    return %y, %z : !y, !y
  }}"""
GPU_EPILOGUE_SOURCE = """
  !x = tensor<2x?x40xf32>
  !w = !mxq.tensor<40x40, nvfp4>
  func.func @main(%x: !x, %w: !w, %bias: tensor<40xf32>) -> (tensor<2x?x40xbf16>, !x, !x) {
    %y = mxq.scaled_matmul %x, %w : !x, !w -> !x
    %rows = linalg.broadcast ins(%bias : tensor<40xf32>) outs(%y : !x) dimensions = [0, 1]
    %biased = arith.addf %y, %rows : !x
    %activated = math.tanh %biased : !x
    %residual = arith.addf %activated, %x : !x
    %narrow = arith.truncf %residual : !x to tensor<2x?x40xbf16>
    // This product is also a result, so it must be stored.
    %z = mxq.scaled_matmul %x, %w acc(%x : !x) : !x, !w -> !x
    %negated = arith.negf %z : !x
    return %narrow, %z, %negated : tensor<2x?x40xbf16>, !x, !x
  }"""


def format_layer(body, tail="", result="!y"):
    return f"""{LAYER_ALIASES}
      func.func @main(%x: !x, %w: !w, %bias: tensor<70xf32>, %other: !y) -> {result} {{
        %zero = arith.constant 0.0 : f32  %half = arith.constant 0.5 : f32
        %one = arith.constant 1.0 : f32  %root = arith.constant 0.70710678 : f32
        %product = mxq.scaled_matmul %x, %w : !x, !w -> !y
        %z = linalg.generic {{indexing_maps = [#all, #column, #all, #all],
                             iterator_types = ["parallel", "parallel"]}}
            ins(%product, %bias, %other : !y, tensor<70xf32>, !y) outs(%product : !y) {{
          ^bb0(%y: f32, %b: f32, %r: f32, %unused: f32):
            {body}
            linalg.yield %out : f32
        }} -> !y
        {tail and f"%last = {tail} {result}"}
        return {"%last" if tail else "%z"} : {result}
      }}"""
