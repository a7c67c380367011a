"""Fusion of elementwise ops into matmuls and quantizers."""

import dataclasses
import re

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_close, assert_same_floats
from mxq_testing.formats import bf16, f32
from mxq_testing.fusion_programs import EPILOGUES, NORM_SOURCE, compute_erf, format_layer
from mxq_testing.inputs import sample_normal
from mxq_testing.operands import compute_product, make_exact_operand
from mxq_testing.paths import TOOLS_DIRECTORY
from mxq_testing.processes import run_command

TARGETS = ["cpu", "x86-64"]


def count_memory_passes(source):
    """Counts passes over memory, by threads or by scalar loops. A matmul has two."""
    lowered = run_command(
        TOOLS_DIRECTORY / "mxq-opt", "--mxq-lower=target=znver5", source=source
    ).stdout

    def count(function):
        body = lowered.split(f" @{function}(%arg0: ")[1].split("\n  llvm.func")[0]
        assert "llvm.fadd" not in body
        shared = re.findall(r"llvm.call @(mxq.kernel\w*)", body)
        return body.count("llvm.call @mxq_parallel_for") + sum(map(count, shared))

    return count("main")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", EPILOGUES)
def test_epilogue_is_fused_and_matches_numpy(target, name):
    body, expected = EPILOGUES[name]
    w = mxq.quantize(sample_normal(70, 100), "mxfp4")
    bias = sample_normal(70)
    main = mxq.compile(format_layer(body), target).main
    for rows in (1, 200):
        x, other = sample_normal(rows, 100) / 8, sample_normal(rows, 70)
        assert_close(main(x, w, bias, other), expected(compute_product(x, w), bias, other))
    assert count_memory_passes(format_layer(body)) == 2


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("format", "pass_count"),
    [("q8", 2), ("mxfp6_e2m3", 2), ("<e2m1, e8m0, 16>", 2), ("nvfp4", 4), (bf16, 2)],
)
def test_truncf_or_quantize_of_result_is_fused(target, format, pass_count):
    tail = ("mxq.quantize %z : !y to", f"!mxq.tensor<?x70, {format}>")
    if format is bf16:
        tail = ("arith.truncf %z : !y to", "tensor<?x70xbf16>")
    source = format_layer(EPILOGUES["residual"][0], *tail)
    x = make_exact_operand(f32, 37, 100)
    w = make_exact_operand("mxfp4", 70, 100)
    other = sample_normal(37, 70)
    actual = mxq.compile(source, target).main(x, w, sample_normal(70), other)
    expected = compute_product(x, w).astype(f32) + other
    if format is bf16:
        assert_same_floats(actual, expected.astype(bf16))
    else:
        np.testing.assert_array_equal(actual.codes, mxq.quantize(expected, format).codes)
        np.testing.assert_array_equal(actual.scales, mxq.quantize(expected, format).scales)
    assert count_memory_passes(source) == pass_count


@pytest.mark.parametrize("target", TARGETS)
def test_norm_fuses_into_one_quantizer_for_two_matmuls(target):
    x, gain = make_exact_operand(f32, 19, 100), sample_normal(100)
    weights = [mxq.quantize(sample_normal(70, 100, seed=seed), "mxfp4") for seed in (0, 1)]
    normed = mxq.quantize(x / np.sqrt((x * x).sum(1, keepdims=True) / f32(100)) * gain, "q8")
    for actual, w in zip(
        mxq.compile(NORM_SOURCE, target).main(x, gain, *weights), weights, strict=True
    ):
        assert_close(actual, compute_product(normed, w))
    # The fill, the reduction, the quantizer, and two for each matmul.
    assert count_memory_passes(NORM_SOURCE) == 7


@pytest.mark.parametrize("name", ["exp", "tanh", "erf"])
def test_activation_is_accurate_over_full_range(name):
    main = mxq.compile(f"""
      func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {{
        %y = math.{name} %x : tensor<?xf32>
        return %y : tensor<?xf32>
      }}""").main
    magnitudes = np.concatenate(
        [np.geomspace(1e-30, 1e30, 4000), np.linspace(0, 110, 4000), [np.inf]]
    )
    x = np.concatenate([magnitudes, -magnitudes, [np.nan]]).astype(f32)
    with np.errstate(over="ignore", invalid="ignore"):
        expected = {"exp": np.exp, "tanh": np.tanh, "erf": compute_erf}[name](
            x.astype("f8")
        ).astype(f32)
    np.testing.assert_allclose(main(x), expected, rtol=1e-6, atol=2.0**-126)


@pytest.mark.parametrize("target", TARGETS)
def test_fused_quantizer_ignores_lanes_past_row_end(target):
    tail = "mxq.quantize %z : !y to", "!mxq.tensor<?x70, q8>"
    main = mxq.compile(format_layer("%out = arith.divf %y, %r : f32", *tail), target).main
    x = make_exact_operand(f32, 3, 100)
    w = make_exact_operand("mxfp4", 70, 100)
    other = sample_normal(3, 70)
    expected = mxq.quantize(compute_product(x, w).astype(f32) / other, "q8")
    np.testing.assert_array_equal(main(x, w, sample_normal(70), other).scales, expected.scales)


def test_epilogue_does_not_overwrite_live_matmul_operand(lowering):
    program = dataclasses.replace(lowering, check=False).compile("""
      !x = tensor<4x128xbf16>  !w = !mxq.tensor<128x128, mxfp4>  #all = affine_map<(m, n) -> (m, n)>
      func.func @main(%input: !x, %w: !w) -> !x {
        %x = mxq.scaled_matmul %input, %w : !x, !w -> !x
        %y = mxq.scaled_matmul %x, %w : !x, !w -> !x
        %z = linalg.generic {indexing_maps = [#all, #all],
            iterator_types = ["parallel", "parallel"]} ins(%y : !x) outs(%x : !x) {
          ^bb0(%a: bf16, %b: bf16):
            %sum = arith.addf %a, %b : bf16
            linalg.yield %sum : bf16
        } -> !x
        return %z : !x }""")
    x = make_exact_operand(bf16, 4, 128)
    assert_same_floats(
        program.main(x, mxq.quantize(2 * np.eye(128, dtype=f32), "mxfp4")), x * bf16(6)
    )


@pytest.mark.parametrize("op", ["arith.negf %x", "arith.mulf %x, %x"])
@pytest.mark.parametrize("columns", [1, 17, 33])
def test_fused_bf16_quantizer_handles_remainder_lane(op, columns):
    main = mxq.compile(f"""!x = tensor<16x{columns}xbf16>  !f = tensor<16x{columns}xf32>
      !q = !mxq.tensor<16x{columns}, mxfp4>
      func.func @main(%x: !x) -> (!q, !q) {{
        %y = {op} : !x
        %a = mxq.quantize %y : !x to !q
        %f = arith.extf %x : !x to !f
        %b = mxq.quantize %f : !f to !q
        return %a, %b : !q, !q }}""").main
    x = make_exact_operand(bf16, 16, columns)
    for actual, floats in zip(main(x), [-x if "neg" in op else x * x, x], strict=True):
        np.testing.assert_array_equal(actual.codes, mxq.quantize(floats, "mxfp4").codes)
