"""Import of linalg and arith programs, against the semantics of those dialects."""

import re

import ml_dtypes
import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_close, assert_same_floats
from mxq_testing.formats import f32
from mxq_testing.inputs import make_edge_case_blocks, sample_normal
from mxq_testing.ir import format_function, format_generic
from mxq_testing.narrow_floats import (
    E4M3,
    E8M0,
    FP4,
    MLIR_DTYPES,
    MLIR_TYPE_NAMES,
    NARROW_ELEMENTS,
    apply_scales,
    format_array_type,
    pack_argument,
    sample_elements,
)
from mxq_testing.processes import run_importers, run_opt


def compile_with_remark(source, pattern):
    assert re.search(pattern, run_opt(source, "--mxq-import").stderr)
    return mxq.compile(source)


def format_extension(name, position, array):
    element = MLIR_TYPE_NAMES[array.dtype]
    op = "sitofp" if element == "i8" else "extf"
    return f"%{name} = arith.{op} %in{position} : {element} to f32"


def format_contraction(maps, arrays, init, dynamic=()):
    """Returns a function that adds the product of the elements of `arrays` to `init`."""
    steps, product = [], None
    for i, array in enumerate(arrays):
        factor = f"%in{i}" if array.dtype == f32 else f"%f{i}"
        steps += [] if array.dtype == f32 else [format_extension(f"f{i}", i, array)]
        steps += [f"%p{i} = arith.mulf {product}, {factor} : f32"] if product else []
        product = f"%p{i}" if product else factor
    steps += [f"%sum = arith.addf %in{len(arrays)}, {product} : f32", "linalg.yield %sum : f32"]
    types = [format_array_type(each, dynamic if each.ndim > 1 else ()) for each in (*arrays, init)]
    *inputs, output = ((f"%a{i}", each) for i, each in enumerate(types))
    result_loops = maps.split("->")[1] if isinstance(maps, str) else maps[-1]
    reductions = set("".join(maps)) - set(result_loops)
    return format_function(
        types,
        "%r0 = " + format_generic(maps, reductions, inputs, output, "\n".join(steps)),
        types[-1],
    )


SIZES = dict(b=2, c=3, m=5, n=7, g=3, h=2, e=32, f=16, u=1)
EINSUMS = {
    "plain": ("mge,nge,mg,ng->mn", FP4, FP4, E8M0, E8M0),
    "operands in another order": ("ng,mge,mg,nge->mn", E8M0, E4M3, E8M0, FP4),
    "a transposed result": ("mge,nge,mg,ng->nm", FP4, "f6E3M2FN", E8M0, E8M0),
    "transposed weights": ("mge,gen,gn->mn", "f32", "f6E2M3FN", E8M0),
    "interleaved blocks": ("meg,neg,mg,gn->mn", FP4, FP4, E8M0, E8M0),
    "a batch": ("bmge,bnge,bmg,bng->bmn", FP4, FP4, E8M0, E8M0),
    "a batch in the middle": ("mcbge,nbge,nbg->mbcn", "bf16", FP4, E8M0),
    "several rows and columns": ("bmge,cnge,cng->bmcn", "f16", "f8E5M2", E8M0),
    "a vector": ("nge,ge,ng->n", FP4, "f32", E8M0),
    "one row": ("uge,nge,ug,ng->un", FP4, FP4, E8M0, E8M0),
    "one block": ("me,ne,m,n->mn", FP4, FP4, E8M0, E8M0),
    "signed scales": ("mgf,ngf,mg,ng->mn", FP4, "f6E2M3FN", E4M3, E4M3),
    "two block sizes": ("mghf,nghf,mg,ngh->mn", "i8", FP4, "f32", E4M3),
    "half scales": ("mge,nge,ng->mn", "f32", "i8", "f16"),
    "factors for rows and for all": ("mge,nge,ng,n,->mn", "f32", FP4, E8M0, "f32", "f32"),
    "no scales": ("mge,nge->mn", E4M3, E4M3),
}


def sample_operands(einsum, *elements):
    subscripts = einsum.replace("->", ",").split(",")
    return [
        sample_elements(element, *(SIZES[loop] for loop in loops), seed=seed)
        for seed, (loops, element) in enumerate(zip(subscripts, (*elements, "f32"), strict=True))
    ]


def compute_einsum(einsum, arrays, init):
    return init + np.einsum(einsum, *(each.astype("f8") for each in arrays))


@pytest.mark.parametrize("case", EINSUMS)
def test_contraction_is_imported_as_matmul(case):
    einsum = EINSUMS[case][0]
    *arrays, init = sample_operands(*EINSUMS[case])
    source = format_contraction(einsum, arrays, init)
    assert "mxq.scaled_matmul" in run_importers(source)
    actual = mxq.compile(source).main(*map(pack_argument, arrays), init)
    assert_close(actual, compute_einsum(einsum, arrays, init))


@pytest.mark.parametrize("case", ["plain", "a batch", "signed scales"])
def test_contraction_with_dynamic_sizes_is_imported(lowering, case):
    einsum = EINSUMS[case][0]
    *arrays, init = sample_operands(*EINSUMS[case])
    source = format_contraction(einsum, arrays, init, dynamic=(0, 1))
    assert "mxq.scaled_matmul" in run_importers(source)
    assert_close(
        lowering.compile(source).main(*map(pack_argument, arrays), init),
        compute_einsum(einsum, arrays, init),
    )


@pytest.mark.parametrize("size_k", [96, 75])
def test_scales_indexed_by_floordiv_are_imported(size_k):
    x, xs = sample_elements(FP4, 5, size_k), sample_elements(E8M0, 5, 3)
    w, ws = sample_elements(E4M3, 7, size_k), sample_elements(E8M0, 7, -(-size_k // 16))
    maps = ["m, k", "m, k floordiv 32", "n, k", "n, k floordiv 16", "m, n"]
    init = np.zeros((5, 7), f32)
    source = format_contraction(maps, (x, xs, w, ws), init)
    assert "mxq.scaled_matmul" in run_importers(source)
    actual = mxq.compile(source).main(*map(pack_argument, (x, xs, w, ws)), init)
    assert_close(actual, apply_scales(x, xs) @ apply_scales(w, ws).T)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (("mge,nge,g->mn", "f32", FP4, E8M0), "matches no unscaled operand"),
        (("mgc,ngc,ng->mn", "f32", FP4, E8M0), "block size must be a power of two"),
        (("mge,nge,ng->mn", "f32", FP4, "f8E5M2"), "no format has scales of f8E5M2"),
        (("mge,nge,nge->mn", "f32", FP4, E8M0), "3 factors depend on every reduction loop"),
        (("mfe,nfe,mf,ne->mn", FP4, FP4, E8M0, E8M0), "group different elements into blocks"),
    ],
)
def test_unmatched_contraction_emits_remark_and_is_correct(case, reason):
    *arrays, init = sample_operands(*case)
    program = compile_with_remark(
        format_contraction(case[0], arrays, init), f"remark: not imported as a matmul: .*{reason}"
    )
    assert_close(
        program.main(*map(pack_argument, arrays), init), compute_einsum(case[0], arrays, init)
    )
    with pytest.raises(ValueError, match=f"require-native forbids decoding .*{reason}"):
        mxq.compile(format_contraction(case[0], arrays, init), require_native=True)


def test_prepared_weights_give_same_result():
    case = EINSUMS["plain"]
    *arrays, init = sample_operands(*case)
    program = mxq.compile(format_contraction(case[0], arrays, init))
    x, w, xs, ws = map(pack_argument, arrays)
    expected = program.main(x, w, xs, ws, init)
    for weights in (
        program.main_prepare_1(w, ws),
        mxq.Tensor.from_parts(w.reshape(7, -1), ws, "mxfp4"),
    ):
        assert_same_floats(program.main(x, weights, xs, init), expected)
    with pytest.raises(TypeError, match="main takes 5 arguments, got 4"):
        program.main(x, w, xs, init)


def format_constant(array):
    return f'arith.constant dense<"0x{array.tobytes().hex()}"> : {format_array_type(array)}'


@pytest.mark.parametrize("case", ["plain", "transposed weights"])
def test_constant_weights_are_packed_by_the_compiler(case):
    einsum = EINSUMS[case][0]
    *arrays, init = sample_operands(*EINSUMS[case])
    constant = {i for i, loops in enumerate(einsum.split("->")[0].split(",")) if "n" in loops}
    source = format_contraction(einsum, arrays, init)
    for i in constant:
        source = source.replace(f"%a{i}: {format_array_type(arrays[i])}, ", "")
        source = source.replace("%r0 =", f"%a{i} = {format_constant(arrays[i])} %r0 =")
    planned = run_importers(source, "--mxq-import", "--mxq-plan", "--mxq-hoist-packing")
    assert "mxq.scaled_matmul" in planned
    assert "mxq.relayout" not in planned
    arguments = (pack_argument(each) for i, each in enumerate(arrays) if i not in constant)
    assert_close(mxq.compile(source).main(*arguments, init), compute_einsum(einsum, arrays, init))


def format_dequantize_and_matmul(element):
    """As from ONNX: the scales are broadcast and reshaped, and the ops are on whole tensors."""
    return format_function(
        [
            f"tensor<5x96x{element}>",
            f"tensor<7x96x{FP4}>",
            f"tensor<7x3x{E8M0}>",
            "tensor<5x7xf32>",
        ],
        f"""%buffer = tensor.empty() : tensor<7x3x32x{E8M0}>
        %broadcast = linalg.broadcast ins(%a2 : tensor<7x3x{E8M0}>)
            outs(%buffer : tensor<7x3x32x{E8M0}>) dimensions = [2]
        %scales = tensor.collapse_shape %broadcast [[0], [1, 2]]
            : tensor<7x3x32x{E8M0}> into tensor<7x96x{E8M0}>
        %w = arith.scaling_extf %a1, %scales
            : tensor<7x96x{FP4}>, tensor<7x96x{E8M0}> to tensor<7x96x{element}>
        %other = tensor.empty() : tensor<96x7x{element}>
        %t = linalg.transpose ins(%w : tensor<7x96x{element}>)
            outs(%other : tensor<96x7x{element}>) permutation = [1, 0]
        %r0 = linalg.matmul ins(%a0, %t : tensor<5x96x{element}>, tensor<96x7x{element}>)
            outs(%a3 : tensor<5x7xf32>) -> tensor<5x7xf32>""",
        "tensor<5x7xf32>",
    )


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_dequantize_fuses_into_matmul_only_with_option(element):
    source = format_dequantize_and_matmul(element)
    arrays = x, w, scales, init = (
        sample_elements(element, 5, 96),
        sample_elements(FP4, 7, 96),
        sample_elements(E8M0, 7, 3),
        sample_normal(5, 7),
    )
    assert "mxq.dequantize" in run_importers(source)
    assert "mxq.dequantize" not in run_importers(source, "--mxq-import=fuse-dequantize")
    unfused = compile_with_remark(source, "needs fastmath<reassoc> or the option fuse-dequantize")
    for program in unfused, mxq.compile(source, fuse_dequantize=True):
        assert_close(
            program.main(*map(pack_argument, arrays)),
            init + x.astype("f8") @ apply_scales(w, scales).T,
        )


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("%v = arith.mulf %s, %q : f32", lambda q, s, t: q * s),
        (
            "%u = arith.mulf %s, %in2 : f32 %v = arith.mulf %q, %u : f32",
            lambda q, s, t: q * (s * t),
        ),
        ("%u = arith.mulf %q, %s : f32 %v = arith.mulf %u, %in2 : f32", lambda q, s, t: q * s * t),
    ],
)
@pytest.mark.parametrize("maps", ["ngf,ng,->ngf", "gfn,gn,->fgn"])
def test_imported_dequantize_keeps_rounding_order(lowering, maps, steps, expected):
    codes, scales, t, out = sample_operands(maps, FP4, E4M3, "f32")
    scales.flat[0], t = np.nan, -np.abs(t)
    extensions = f"{format_extension('q', 0, codes)} {format_extension('s', 1, scales)}"
    body = f"{extensions} {steps} linalg.yield %v : f32"
    types = [
        format_array_type(codes),
        format_array_type(scales),
        "tensor<f32>",
        format_array_type(out),
    ]
    *inputs, output = ((f"%a{i}", each) for i, each in enumerate(types))
    source = format_function(
        types, "%r0 = " + format_generic(maps, "", inputs, output, body), types[-1]
    )
    assert "mxq.dequantize" in run_importers(source)
    values = expected(codes.astype(f32), np.expand_dims(scales.astype(f32), maps.index("f")), t)
    actual = lowering.compile(source).main(pack_argument(codes), pack_argument(scales), t, out)
    assert_same_floats(actual, np.einsum(maps[:3] + maps[-5:], values))


def format_quantizer(element, maximum="maximumf", power=None, clamps=False):
    """Returns a function from [?, 32] floats to codes and scales, its max code and its divisor."""
    max_value = float(ml_dtypes.finfo(MLIR_DTYPES[element]).max)
    power = power or 2 ** int(np.log2(max_value))
    x, amax = ("%a0", "tensor<?x32xf32>"), ("%amax", "tensor<?xf32>")
    codes, scales = f"tensor<?x32x{element}>", f"tensor<?x{E8M0}>"
    reduce = f"%a = math.absf %in0 : f32 %m = arith.{maximum} %in1, %a : f32 linalg.yield %m : f32"
    compute_scale = f"""%d = arith.divf %in0, %power : f32 %s = arith.truncf %d : f32 to {E8M0}
      linalg.yield %s : {E8M0}"""
    encode = f"%q = arith.scaling_truncf %in0, %in1 : f32, {E8M0} to {element}"
    if clamps:
        encode = f"""%s = arith.extf %in1 : {E8M0} to f32 %d = arith.divf %in0, %s : f32
          %l = arith.maximumf %bottom, %d : f32 %h = arith.minimumf %l, %top : f32
          %q = arith.truncf %h : f32 to {element}"""
    encode += f" linalg.yield %q : {element}"
    body = f"""%c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32  %power = arith.constant {power}.0 : f32
      %top = arith.constant {max_value} : f32  %bottom = arith.constant -{max_value} : f32
      %rows = tensor.dim %a0, %c0 : {x[1]}
      %e0 = tensor.empty(%rows) : {amax[1]}  %e1 = tensor.empty(%rows) : {scales}
      %e2 = tensor.empty(%rows) : {codes}
      %zeros = linalg.fill ins(%zero : f32) outs(%e0 : {amax[1]}) -> {amax[1]}
      %amax = {format_generic("ge->g", "e", [x], ("%zeros", amax[1]), reduce)}
      %r1 = {format_generic("g->g", "", [amax], ("%e1", scales), compute_scale)}
      %r0 = {format_generic("ge,g->ge", "", [x, ("%r1", scales)], ("%e2", codes), encode)}"""
    return format_function([x[1]], body, codes, scales), max_value, power


def assert_quantizes(program, x, element, max_value, power, clamps=False):
    exponents = (np.abs(x).max(axis=1) / f32(power)).view("u4") >> 23
    quotients = x / np.exp2(exponents - 127.0)[:, None]
    with np.errstate(all="ignore"):
        expected = (np.clip(quotients, -max_value, max_value) if clamps else quotients).astype(
            MLIR_DTYPES[element]
        )
    codes, scales = program.main(x)
    np.testing.assert_array_equal(scales, exponents)
    is_number = ~np.isnan(expected.astype(f32)).any(axis=1)
    np.testing.assert_array_equal(codes[is_number], pack_argument(expected)[is_number])
    return is_number.all()


def make_finite_blocks():
    blocks = make_edge_case_blocks(32)
    return blocks[np.isfinite(blocks).all(axis=1) & (np.abs(blocks).max(axis=1) > 2.0**-105)]


@pytest.mark.parametrize("element", NARROW_ELEMENTS)
def test_quantizer_is_imported_as_quantize(element):
    clamps = element[1] == "8"
    source, *limits = format_quantizer(element, clamps=clamps)
    assert "mxq.quantize" in run_importers(source)
    assert assert_quantizes(mxq.compile(source), make_finite_blocks(), element, *limits, clamps)


@pytest.mark.parametrize(
    ("element", "options", "reason"),
    [
        (E4M3, {}, "overflows where mxq's saturates"),
        (FP4, {"power": 8}, "not amax / 4"),
        (FP4, {"maximum": "maxnumf"}, "not from an arith.maximumf"),
    ],
)
def test_unmatched_quantizer_keeps_its_semantics(element, options, reason):
    source, *limits = format_quantizer(element, **options)
    program = compile_with_remark(source, f"not imported as a quantizer: .*{reason}")
    assert assert_quantizes(program, make_finite_blocks(), element, *limits) == (element == FP4)
