"""Every op of the math dialect, by type and target, against float64."""

import math

import ml_dtypes
import numpy as np
import pytest

import mxq
from mxq_testing.backends import HARDWARE_TARGET, Backend
from mxq_testing.formats import ELEMENT_TYPES, bf16, f16, f32

MAX_ULPS = 4
f64 = np.float64
UNARY = {
    "absf": np.abs,
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "cbrt": np.cbrt,
    "ceil": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "round": lambda x: np.where(abs(x) % 1 == 0.5, np.trunc(x) + np.sign(x), np.rint(x)),
    "roundeven": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
    "trunc": np.trunc,
}
EXACT = {"absf", "ceil", "floor", "round", "roundeven", "trunc", "copysign", "remf", "clampf"}
# The f32 nearest to multiples of pi / 2, and the thresholds of overflow and underflow.
HARD_CASES = [7.729179e28, 2.1999385e10, 252.89821, 4.712389, 88.72283, 89.41598, 103.97, 10.05]
BACKENDS = {
    "cpu": Backend(check=False),
    "sse2": Backend("x86-64", check=False),
    "sm_90a": Backend("sm_90a", simulate=True, check=False),
    "gfx950": Backend("gfx950", simulate=True, check=False),
}
if HARDWARE_TARGET:
    BACKENDS = {"hardware": Backend(HARDWARE_TARGET, check=False)}
for_each_backend = pytest.mark.parametrize("target", BACKENDS.values(), ids=BACKENDS)
for_each_dtype = pytest.mark.parametrize("dtype", [f32, bf16, f16])


def make_special_values(dtype):
    limits = ml_dtypes.finfo(dtype)
    values = [0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 10, 1 - limits.epsneg, 1 + limits.eps, np.inf, np.nan]
    values += [limits.smallest_subnormal, limits.smallest_normal, limits.max]
    return np.concatenate([np.array(values, f64), -np.array(values, f64)]).astype(dtype)


def make_samples(dtype, count, seed=0):
    """Returns random bit patterns, and magnitudes at which most functions do not saturate."""
    rng, size = np.random.default_rng(seed), np.dtype(dtype).itemsize
    moderate = rng.choice([-1, 1], count) * np.exp2(rng.uniform(-8, 7, count))
    patterns = np.frombuffer(rng.bytes(size * count), dtype)
    with np.errstate(all="ignore"):
        parts = [moderate, patterns, HARD_CASES, make_special_values(dtype)]
        samples = np.concatenate([np.asarray(part).astype(dtype) for part in parts])
        # IEEE 754 leaves the results for a signaling NaN open.
        return np.where(np.isnan(samples), dtype(np.nan), samples)


def format_type(dtype):
    return f"tensor<?x{({f64: 'f64', np.bool_: 'i1'} | ELEMENT_TYPES)[dtype]}>"


def run_ops(target, ops, operands, result_dtype=None):
    """Each of `ops` is the right-hand side of a statement on %0, %1 and so on."""
    result_type = format_type(result_dtype or operands[0].dtype.type)
    arguments = ", ".join(f"%{i}: {format_type(x.dtype.type)}" for i, x in enumerate(operands))
    statements = "\n".join(f"%r{i} = {op}" for i, op in enumerate(ops))
    names, types = ", ".join(f"%r{i}" for i in range(len(ops))), ", ".join([result_type] * len(ops))
    source = (
        f"func.func @main({arguments}) -> ({types}) {{ {statements} return {names} : {types} }}"
    )
    results = target.compile(source).main(*operands)
    return results if len(ops) > 1 else [results]


def assert_accurate(name, actual, function, *operands):
    limits = ml_dtypes.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exact = function(*(x.astype(f64) for x in operands))
        values, rounded = actual.astype(f64), exact.astype(actual.dtype).astype(f64)
        spacing = np.ldexp(1.0, np.frexp(exact)[1] - 1 - limits.nmant)
        spacing = np.maximum(spacing, f64(limits.smallest_subnormal))
        is_special = ~np.isfinite(rounded) | (exact == 0) | (name in EXACT)
        is_valid = np.where(
            is_special, values == rounded, abs(values - exact) <= MAX_ULPS * spacing
        )
    is_valid &= np.signbit(values) == np.signbit(exact)
    mismatches = np.flatnonzero(~np.where(np.isnan(exact), np.isnan(values), is_valid))[:3]
    inputs = [x[mismatches] for x in operands]
    assert not len(mismatches), (
        f"{name} of {inputs} is {values[mismatches]}, expected {exact[mismatches]}"
    )


def assert_unary_ops_accurate(target, x, names=UNARY):
    ops = [f"math.{name} %0 : {format_type(x.dtype.type)}" for name in names]
    for name, actual in zip(names, run_ops(target, ops, [x]), strict=True):
        assert_accurate(name, actual, UNARY[name], x)


@for_each_dtype
@for_each_backend
def test_unary_ops_are_within_4_ulps(target, dtype):
    assert_unary_ops_accurate(target, make_samples(dtype, 300 if target.simulate else 30_000))


def test_unary_ops_of_f64_are_within_4_ulps():
    assert_unary_ops_accurate(BACKENDS.get("cpu", Backend()), make_samples(f64, 3000))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", [bf16, f16])
@for_each_backend
def test_unary_ops_are_within_4_ulps_for_every_16_bit_value(target, dtype):
    assert_unary_ops_accurate(target, np.arange(2**16, dtype="u2").view(dtype))


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(4))
def test_unary_ops_are_within_4_ulps_on_dense_f32_sweep(first):
    x = np.arange(first, 2**32, 1021, dtype="u8").astype("u4").view(f32)
    assert_unary_ops_accurate(Backend(check=False), x)


def make_operand_pairs(dtype, count):
    special = make_special_values(dtype)
    grids = [grid.ravel() for grid in np.meshgrid(special, special)]
    return [np.append(grid, make_samples(dtype, count, seed)) for seed, grid in enumerate(grids)]


@for_each_dtype
@for_each_backend
def test_binary_ops_are_within_4_ulps(target, dtype):
    x, y = make_operand_pairs(dtype, 300 if target.simulate else 30_000)
    functions = {
        "math.atan2": np.arctan2,
        "math.copysign": np.copysign,
        "math.powf": np.power,
        "arith.remf": np.fmod,
    }
    ops = [f"{op} %0, %1 : {format_type(dtype)}" for op in functions]
    for (op, function), actual in zip(functions.items(), run_ops(target, ops, [x, y]), strict=True):
        assert_accurate(op.partition(".")[2], actual, function, x, y)


@for_each_dtype
@for_each_backend
def test_other_float_ops_are_within_4_ulps(target, dtype):
    x, type = make_samples(dtype, 300), format_type(dtype)
    y = np.roll(x, 1)
    n = np.resize(np.int32([0, 1, -1, 2, 3, -3, 100, 2**31 - 1, -(2**31)]), len(x))
    low, high = (np.full_like(x, bound) for bound in (-2, 3))
    ops = [
        f"math.fma %0, %1, %4 : {type}",
        f"math.fpowi %0, %2 : {type}, tensor<?xi32>",
        f"math.clampf %0 to [%3, %4] : {type}",
    ]
    fma, power, clamped = run_ops(target, ops, [x, y, n, low, high])
    assert_accurate("fma", fma, lambda a, b: a * b + 3, x, y)
    assert_accurate("fpowi", power, np.power, x, n)
    assert_accurate("clampf", clamped, lambda a: np.clip(a, -2, 3), x)

    ops = [f"math.{name} %0 : {type}" for name in ("isnan", "isinf", "isfinite", "isnormal")]
    x_f64 = x.astype(f64)
    is_normal = np.isfinite(x_f64) & (abs(x_f64) >= ml_dtypes.finfo(dtype).smallest_normal)
    expected = [np.isnan(x_f64), np.isinf(x_f64), np.isfinite(x_f64), is_normal]
    np.testing.assert_array_equal(run_ops(target, ops, [x], np.bool_), expected)


@pytest.mark.parametrize("dtype", [f32, f64])
def test_sincos_gives_both_results(dtype):
    x, type = make_samples(dtype, 100), format_type(dtype)
    sine, cosine = mxq.compile(f"""func.func @main(%x: {type}) -> ({type}, {type}) {{
      %sine, %cosine = math.sincos %x : {type}
      return %sine, %cosine : {type}, {type} }}""").main(x)
    assert_accurate("sin", sine, np.sin, x)
    assert_accurate("cos", cosine, np.cos, x)


@for_each_backend
def test_integer_ops_are_exact(target):
    x = np.int32([0, 1, -1, -1, 2, -3, 3, 7, -(2**31)])
    n = np.int32([0, -5, -3, -4, -1, 5, 40, 0, 1])
    ops = [f"math.{name} %0 : tensor<?xi32>" for name in ("absi", "ctpop", "ctlz", "cttz")]
    results = run_ops(target, [*ops, "math.ipowi %0, %1 : tensor<?xi32>"], [x, n])
    bits = [f"{value:032b}" for value in x.view("u4")]
    assert [result.tolist() for result in results] == [
        abs(x).tolist(),
        [word.count("1") for word in bits],
        [32 - len(word.lstrip("0")) for word in bits],
        [32 - len(word.rstrip("0")) for word in bits],
        [1, 1, -1, 1, 0, -243, 3**40 % 2**32, 1, -(2**31)],
    ]


@pytest.mark.parametrize(("source", "dtype"), [(f32, f16), (f32, bf16), (f64, f32)])
@for_each_backend
def test_truncf_follows_its_rounding_mode(target, source, dtype):
    codes = make_samples(dtype, 100)
    with np.errstate(all="ignore"):
        low = abs(codes[np.isfinite(codes.astype(f64))])
        low = np.append(low, -low)
        high = (low.view(f"u{low.itemsize}") + 1).view(dtype).astype(f64)
        low, high = low.astype(f64)[np.isfinite(high)], high[np.isfinite(high)]
    modes = "toward_zero", "upward", "downward", "to_nearest_away"
    ops = [
        f"arith.truncf %0 {mode} : {format_type(source)} to {format_type(dtype)}" for mode in modes
    ]
    for fraction in 0, 0.25, 0.5, 0.75:
        x, far = (low + fraction * (high - low)).astype(source), high if fraction else low
        expected = [low, np.maximum(low, far), np.minimum(low, far), far if fraction > 0.3 else low]
        np.testing.assert_array_equal(np.array(run_ops(target, ops, [x], dtype), f64), expected)


def test_f64_function_is_rejected_on_a_gpu():
    with pytest.raises(ValueError, match=r"'math.exp' op takes f64, for which a GPU has no math"):
        run_ops(Backend("sm_80", simulate=True), ["math.exp %0 : tensor<?xf64>"], [np.ones(1)])
