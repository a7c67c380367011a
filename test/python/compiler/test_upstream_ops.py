"""Ordinary upstream ops compile on every kind of target, and give NumPy's results."""

import numpy as np
import pytest

import mxq
from mxq_testing.backends import UNCHECKED_BACKENDS
from mxq_testing.formats import bf16, f32
from mxq_testing.inputs import sample_normal

SOURCE = """
  !t = tensor<4x8xf32>
  !n = tensor<4x8xi32>
  !v = vector<4x8xf32>
  func.func @main(%x: !t, %n: !n) -> !t {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0.0 : f32
    %e = tensor.empty() : !t
    {}
    return %y : !t
  }}"""
READ = "%v = vector.transfer_read %x[%c0, %c0], %zero : !t, !v"
WRITE = "%y = vector.transfer_write %w, %e[%c0, %c0] : !v, !t"
X, N = sample_normal(4, 8), np.arange(32, dtype="i4").reshape(4, 8) % 5 + 1


def compute_softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def format_transpose_round_trip(element):
    return f"""%narrow = arith.trunci %n : !n to tensor<4x8x{element}>
      %t = tensor.empty() : tensor<8x4x{element}>
      %u = linalg.transpose ins(%narrow : tensor<4x8x{element}>)
          outs(%t : tensor<8x4x{element}>) permutation = [1, 0]
      %f = arith.sitofp %u : tensor<8x4x{element}> to tensor<8x4xf32>
      %y = linalg.transpose ins(%f : tensor<8x4xf32>) outs(%e : !t) permutation = [1, 0]"""


def format_division(op):
    return f"""%c = arith.constant dense<17> : !n
      %q = {op} %c, %n : !n
      %y = arith.sitofp %q : !n to !t"""


CASES = {
    "softmax": (
        "%y = linalg.softmax dimension(1) ins(%x : !t) outs(%e : !t) -> !t",
        compute_softmax(X, 1),
    ),
    "softmax_of_columns": (
        "%y = linalg.softmax dimension(0) ins(%x : !t) outs(%x : !t) -> !t",
        compute_softmax(X, 0),
    ),
    "write_of_one_row": (
        """%v = arith.constant dense<7.0> : vector<8xf32>
        %y = vector.transfer_write %v, %x[%c0, %c0] : vector<8xf32>, !t""",
        np.where(np.arange(4)[:, None] == 0, 7, X),
    ),
    "masked_write_of_every_row": (
        """%v = arith.constant dense<7.0> : !v
        %mask = vector.constant_mask [4, 3] : vector<4x8xi1>
        %y = vector.transfer_write %v, %x[%c0, %c0], %mask : !v, !t""",
        np.where(np.arange(8) < 3, 7, X),
    ),
    "concat_of_an_empty_tensor": (
        """%none = tensor.extract_slice %x[0, 0] [0, 8] [1, 1] : !t to tensor<0x8xf32>
        %twice = tensor.concat dim(0) %none, %none
            : (tensor<0x8xf32>, tensor<0x8xf32>) -> tensor<0x8xf32>
        %y = tensor.concat dim(0) %x, %twice : (!t, tensor<0x8xf32>) -> !t""",
        X,
    ),
    "pad_of_an_empty_tensor": (
        """%none = tensor.extract_slice %x[0, 0] [0, 8] [1, 1] : !t to tensor<0x8xf32>
        %y = tensor.pad %none low[4, 0] high[0, 0] {
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : f32
        } : tensor<0x8xf32> to !t""",
        np.zeros_like(X),
    ),
    "bitcast": (
        "%i = tensor.bitcast %x : !t to !n\n%j = arith.xori %i, %n : !n\n"
        "%y = tensor.bitcast %j : !n to !t",
        (X.view("i4") ^ N).view(f32),
    ),
    "gather": (
        """%i = arith.constant dense<[[3], [1], [0], [0]]> : tensor<4x1xindex>
        %y = tensor.gather %x[%i] gather_dims([0]) : (!t, tensor<4x1xindex>) -> !t""",
        X[[3, 1, 0, 0]],
    ),
    "scatter": (
        """%i = arith.constant dense<[[3], [0]]> : tensor<2x1xi32>
        %s = arith.constant dense<[[[7.0], [7.0], [7.0], [7.0]], [[9.0], [9.0], [9.0], [9.0]]]>
            : tensor<2x4x1xf32>
        %y = tensor.scatter %s into %x[%i] scatter_dims([1]) unique
            : (tensor<2x4x1xf32>, !t, tensor<2x1xi32>) -> !t""",
        np.select([np.arange(8) == 3, np.arange(8) == 0], [7, 9], X),
    ),
    "pack_and_unpack": (
        """%b = tensor.empty() : tensor<4x3x3xf32>
        %p = linalg.pack %x padding_value(%zero : f32) inner_dims_pos = [1] inner_tiles = [3]
            into %b : !t -> tensor<4x3x3xf32>
        %q = arith.negf %p : tensor<4x3x3xf32>
        %y = linalg.unpack %q inner_dims_pos = [1] inner_tiles = [3]
            into %e : tensor<4x3x3xf32> -> !t""",
        -X,
    ),
    "affine_for": (
        """%y = affine.for %i = 0 to 3 iter_args(%t = %x) -> !t {
          %s = arith.addf %t, %t : !t
          affine.yield %s : !t
        }""",
        8 * X,
    ),
    "forall": (
        """%y = scf.forall (%i) in (4) shared_outs(%out = %e) -> !t {
          %row = tensor.extract_slice %x[%i, 0] [1, 8] [1, 1] : !t to tensor<8xf32>
          %negated = arith.negf %row : tensor<8xf32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %negated into %out[%i, 0] [1, 8] [1, 1]
                : tensor<8xf32> into !t
          }
        }""",
        -X,
    ),
    "generate": (
        """%y = tensor.generate {
        ^bb0(%i: index, %j: index):
          %k = affine.apply affine_map<(j) -> (7 - j)>(%j)
          %element = tensor.extract %x[%i, %k] : !t
          tensor.yield %element : f32
        } : !t""",
        X[:, ::-1],
    ),
    "large_alloca": (
        """%m = memref.alloca() : memref<4000000xf32>
        %i = arith.constant 3999999 : index
        %first = tensor.extract %x[%c0, %c0] : !t
        memref.store %first, %m[%i] : memref<4000000xf32>
        %back = memref.load %m[%i] : memref<4000000xf32>
        %y = tensor.splat %back : !t""",
        np.full_like(X, X[0, 0]),
    ),
    "remsi": (format_division("arith.remsi"), 17 % N),
    "remui": (format_division("arith.remui"), 17 % N),
    "floordivsi": (format_division("arith.floordivsi"), 17 // N),
    "i24": (format_transpose_round_trip("i24"), N),
    "i7": (format_transpose_round_trip("i7"), N),
    "vector_math": (f"{READ}\n%w = math.exp %v : !v\n{WRITE}", np.exp(X)),
    "vector_past_the_end": (
        f"%w = vector.transfer_read %x[%c1, %c1], %zero : !t, !v\n{WRITE}",
        np.pad(X[1:, 1:], [(0, 1), (0, 1)]),
    ),
    "vector_transpose": (
        f"""{READ}
        %t = vector.transpose %v, [1, 0] : !v to vector<8x4xf32>
        %w = vector.shape_cast %t : vector<8x4xf32> to !v
        {WRITE}""",
        X.T.reshape(4, 8),
    ),
    "vector_reduction": (
        f"""{READ}
        %init = arith.constant dense<0.0> : vector<8xf32>
        %s = vector.multi_reduction <add>, %v, %init [0] : !v to vector<8xf32>
        %w = vector.broadcast %s : vector<8xf32> to !v
        {WRITE}""",
        np.tile(X.sum(0), (4, 1)),
    ),
    "vector_contract": (
        f"""{READ}
        %a = vector.extract_strided_slice %v {{offsets = [0, 2], sizes = [4, 4], strides = [1, 1]}}
            : !v to vector<4x4xf32>
        %w = vector.contract {{iterator_types = ["parallel", "parallel", "reduction"],
            indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                             affine_map<(m, n, k) -> (m, n)>]}}
            %a, %v, %v : vector<4x4xf32>, !v into !v
        {WRITE}""",
        X[:, 2:6] @ X + X,
    ),
    "vector_of_narrow_floats": (
        f"""%pad = arith.constant 0 : i32
        %i = vector.transfer_read %n[%c0, %c0], %pad : !n, vector<4x8xi32>
        %f = arith.sitofp %i : vector<4x8xi32> to !v
        %codes = arith.truncf %f : !v to vector<4x8xf4E2M1FN>
        %scales = arith.constant dense<4.0> : vector<4x8xf8E8M0FNU>
        %w = arith.scaling_extf %codes, %scales
            : vector<4x8xf4E2M1FN>, vector<4x8xf8E8M0FNU> to !v
        {WRITE}""",
        4 * np.minimum(N, 4),
    ),
}
for_each_backend = pytest.mark.parametrize(
    "target", UNCHECKED_BACKENDS.values(), ids=UNCHECKED_BACKENDS
)


@pytest.mark.parametrize("case", CASES)
@for_each_backend
def test_op_matches_numpy(target, case):
    body, expected = CASES[case]
    actual = target.compile(SOURCE.format(body)).main(X, N)
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6 * ("contract" in case))


def test_bf16_softmax_accumulates_in_f32():
    (actual,) = mxq.compile("""func.func @main(%x: tensor<1x?xbf16>) -> tensor<1x?xbf16> {
      %y = linalg.softmax dimension(1) ins(%x : tensor<1x?xbf16>) outs(%x : tensor<1x?xbf16>)
          -> tensor<1x?xbf16>
      return %y : tensor<1x?xbf16> }""").main(np.zeros((1, 4096), bf16))
    assert (actual == 1 / 4096).all()


ALIASES = {
    "if": "scf.if %c -> !x { scf.yield %a : !x } else { scf.yield %q : !x }",
    "select": "arith.select %c, %a, %q : !x",
    "call": "func.call @choose(%c, %a, %q) : (i1, !x, !x) -> !x",
}


@pytest.mark.parametrize("alias", ALIASES)
@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_epilogue_does_not_overwrite_an_aliased_operand(target, alias):
    main = (
        UNCHECKED_BACKENDS[target]
        .compile(f"""
      !x = tensor<4x256xf32>
      !w = !mxq.tensor<256x256, mxfp4>
      func.func private @choose(%c: i1, %a: !x, %q: !x) -> !x {{
        %r = arith.select %c, %a, %q : !x
        return %r : !x
      }}
      func.func @main(%p: !x, %q: !x, %w: !w, %c: i1) -> !x {{
        %a = arith.addf %p, %p : !x
        %m = {ALIASES[alias]}
        %y = mxq.scaled_matmul %m, %w : !x, !w -> !x
        %z = linalg.add ins(%y, %a : !x, !x) outs(%a : !x) -> !x
        return %z : !x
      }}""")
        .main
    )
    p, w = sample_normal(4, 256), mxq.quantize(sample_normal(256, 256), "mxfp4")
    expected = 2 * p + 2 * p @ mxq.dequantize(w).T
    np.testing.assert_allclose(main(p, p, w, np.array(True)), expected, atol=1e-3)


def test_host_atomic_on_gpu_memory_is_rejected():
    source = """func.func @main(%m: memref<f32>, %x: f32) {
      %old = memref.atomic_rmw addf %x, %m[] : (f32, memref<f32>) -> f32
      return }"""
    with pytest.raises(ValueError, match="cannot access a GPU's memory from the host"):
        mxq.compile(source, "sm_80", simulate=True)
