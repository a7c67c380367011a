"""Arithmetic on narrow floats that no importer matches, and their packed storage."""

import ml_dtypes
import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_same_floats
from mxq_testing.formats import f32
from mxq_testing.inputs import add_neighbors
from mxq_testing.ir import format_function
from mxq_testing.narrow_floats import (
    E4M3,
    E8M0,
    FP4,
    MLIR_DTYPES,
    NARROW_ELEMENTS,
    format_array_type,
    pack_argument,
    sample_elements,
)


def make_all_codes(element):
    return np.arange(2 ** int(element[1]), dtype="u1").view(MLIR_DTYPES[element])


def run_function(body, result, *arrays):
    source = format_function(map(format_array_type, arrays), body, result)
    return mxq.compile(source).main(*map(pack_argument, arrays))


def truncate_and_extend(x, element, mode=""):
    wide = f"tensor<{len(x)}x{'f64' if x.dtype == 'f8' else 'f32'}>"
    narrow = f"tensor<{len(x)}x{element}>"
    body = f"""%q = arith.truncf %a0 {mode} : {wide} to {narrow}
      %r0 = arith.extf %q : {narrow} to {wide}"""
    return mxq.compile(format_function([wide], body, wide)).main(x)


def list_finite_magnitudes(element):
    values = np.unique(np.abs(make_all_codes(element).astype("f8")))
    return values[np.isfinite(values)]


@pytest.mark.parametrize("element", [*NARROW_ELEMENTS, E8M0])
def test_extf_matches_ml_dtypes_for_every_code(element):
    codes = make_all_codes(element)
    wide = format_array_type(codes.astype(f32))
    actual = run_function(
        f"%r0 = arith.extf %a0 : {format_array_type(codes)} to {wide}", wide, codes
    )
    assert_same_floats(actual, codes.astype(f32))


@pytest.mark.parametrize("element", NARROW_ELEMENTS)
def test_truncf_rounds_to_nearest_even(element):
    grid = list_finite_magnitudes(element)
    grid = np.append(grid, [2 * grid[-1] - grid[-2], 1e30])
    x = np.append(add_neighbors([*grid, *(grid[1:] + grid[:-1]) / 2]), f32(np.inf))
    x = np.concatenate([x, -x, [f32(np.nan)] * (element[1] == "8")], dtype=f32)
    with np.errstate(all="ignore"):
        assert_same_floats(
            truncate_and_extend(x, element), x.astype(MLIR_DTYPES[element]).astype(f32)
        )


@pytest.mark.parametrize("element", [FP4, E4M3, E8M0])
@pytest.mark.parametrize("mode", ["toward_zero", "upward", "downward", "to_nearest_away"])
def test_truncf_follows_its_rounding_mode(element, mode):
    grid = list_finite_magnitudes(element)
    x = add_neighbors([*grid[1:-1], *(grid[1:] + grid[:-1]) / 2])
    x = x if element == E8M0 else np.concatenate([x, -x])
    below = grid[np.searchsorted(grid, np.abs(x), "right") - 1]
    above = grid[np.searchsorted(grid, np.abs(x))]
    away = {"upward": x > 0, "downward": x < 0, "to_nearest_away": np.abs(x) >= (below + above) / 2}
    expected = np.copysign(np.where(away.get(mode, False), above, below), x)
    assert_same_floats(truncate_and_extend(x, element, mode), expected.astype(f32))


def test_truncf_to_e8m0_keeps_the_exponent():
    x = f32([1.99, 3, 0, 2.0**-127, np.inf, np.nan])
    assert_same_floats(
        truncate_and_extend(x, E8M0), f32([1, 2, 2.0**-127, 2.0**-127, np.nan, np.nan])
    )


def test_f64_is_rounded_once():
    x = np.array([2.5 + 1e-12, 2.5, -1.25 - 1e-12, 1e300])
    assert truncate_and_extend(x, FP4).tolist() == [3, 2, -1.5, 6]


def test_only_scaling_extf_truncates_its_scale(caplog):
    one, three = np.ones(2, MLIR_DTYPES[FP4]), np.full(2, 3, f32)
    narrow, wide = format_array_type(one), format_array_type(three)
    plain = f"%e = arith.extf %a0 : {narrow} to {wide} %r0 = arith.mulf %e, %a1 : {wide}"
    caplog.set_level("INFO", "mxq")
    assert run_function(plain, wide, one, three).tolist() == [3, 3]
    assert "remark: not imported" in caplog.text
    with pytest.warns(UserWarning, match="warning: arith.scaling_extf cuts its 'f32' scale"):
        truncated = run_function(
            f"%r0 = arith.scaling_extf %a0, %a1 : {narrow}, {wide} to {wide}", wide, one, three
        )
    assert truncated.tolist() == [2, 2]


@pytest.mark.parametrize("element", NARROW_ELEMENTS)
def test_arithmetic_is_correct_on_rows_that_end_within_a_byte(element):
    x, y = sample_elements(element, 3, 7), sample_elements(element, 3, 7, seed=1)
    kind = format_array_type(x)
    constant = f"arith.constant dense<{y.astype('f8').tolist()}> : {kind}"
    actual = run_function(f"%c = {constant} %r0 = arith.subf %a0, %c : {kind}", kind, x)
    np.testing.assert_array_equal(
        actual, pack_argument((x.astype(f32) - y.astype(f32)).astype(x.dtype))
    )


@pytest.mark.parametrize("is_packed", [True, False])
def test_resource_may_be_packed_or_have_a_byte_per_code(is_packed):
    codes = sample_elements("f6E2M3FN", 2, 8)
    data = (pack_argument(codes) if is_packed else codes).tobytes().hex()
    wide = format_array_type(codes.astype(f32))
    body = f"""%c = arith.constant dense_resource<codes> : {format_array_type(codes)}
      %r0 = arith.extf %c : {format_array_type(codes)} to {wide}"""
    resources = f'{{-# dialect_resources: {{ builtin: {{ codes: "0x01000000{data}" }} }} #-}}'
    assert_same_floats(
        mxq.compile(format_function([], body, wide) + resources).main(), codes.astype(f32)
    )


def test_dynamic_row_must_fill_whole_bytes_only_in_public_functions():
    program = mxq.compile(f"""
      func.func private @narrow(%x: tensor<?xf32>) -> tensor<?x{FP4}> {{
        %q = arith.truncf %x : tensor<?xf32> to tensor<?x{FP4}>
        return %q : tensor<?x{FP4}>
      }}
      func.func @both(%x: tensor<?xf32>) -> tensor<?xf32> {{
        %q = call @narrow(%x) : (tensor<?xf32>) -> tensor<?x{FP4}>
        %y = arith.extf %q : tensor<?x{FP4}> to tensor<?xf32>
        return %y : tensor<?xf32>
      }}
      func.func @codes(%x: tensor<?xf32>) -> tensor<?x{FP4}> {{
        %q = call @narrow(%x) : (tensor<?xf32>) -> tensor<?x{FP4}>
        return %q : tensor<?x{FP4}>
      }}""")
    x = f32([0.5, 1, -6])
    assert program.both(x).tolist() == x.tolist()
    assert (
        program.codes(x[:2]).tolist()
        == pack_argument(x[:2].astype(ml_dtypes.float4_e2m1fn)).tolist()
    )
    with pytest.raises(ValueError, match="must fill whole bytes"):
        program.codes(x)
