"""Layers that engines fuse share one tensor scale."""

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_same_weights
from mxq_testing.checkpoints import write_directory, write_gguf
from mxq_testing.cli import run_mxq
from mxq_testing.formats import bf16, f16, f32
from mxq_testing.inputs import sample_normal

QKV = [f"model.layers.0.self_attn.{kind}_proj.weight" for kind in "qkv"]


def make_weights(names, *batch_shape, dtype=f32):
    """Returns weights of increasing range, so that the last has the amax."""
    return {
        name: (sample_normal(*batch_shape, 8 + index, 64) * 4**index).astype(dtype)
        for index, name in enumerate(names)
    }


def quantize_together(weights, format="nvfp4", rule=None):
    joined = np.concatenate(list(weights.values()), -2)
    scale = mxq.quantize(joined, format, rule, scale_dims=joined.ndim - 2).tensor_scale
    return {name: mxq.quantize(w, format, rule, tensor_scale=scale) for name, w in weights.items()}


@pytest.fixture
def source(tmp_path):
    return write_directory(tmp_path / "source", make_weights(QKV))


@pytest.mark.parametrize(
    "layers",
    [
        ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        ("mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj"),
        ("self_attn.q_a_proj", "self_attn.kv_a_proj_with_mqa"),
        ("block_sparse_moe.experts.3.w1", "block_sparse_moe.experts.3.w3"),
        ("attention.self.query", "attention.self.key", "attention.self.value"),
        ("linear_attn.in_proj_qkv", "linear_attn.in_proj_z"),
    ],
)
def test_each_group_is_quantized_as_one_matrix(tmp_path, layers):
    groups = [make_weights(f"layers.{i}.{layer}.weight" for layer in layers) for i in range(2)]
    groups[1] = {name: -3 * weight for name, weight in groups[1].items()}
    groups.append({f"layers.0.{layers[0].rpartition('.')[0]}.o_proj.weight": sample_normal(8, 64)})
    source = write_directory(tmp_path / "source", groups[0] | groups[1] | groups[2])
    run_mxq("quantize", source, tmp_path / "output", "--format", "nvfp4")
    expected = {name: w for group in groups for name, w in quantize_together(group).items()}
    assert_same_weights(mxq.load(tmp_path / "output"), expected)


@pytest.mark.parametrize(
    ("format", "rule", "dtype", "convention"),
    [
        ("nvfp4", "four_over_six", bf16, "modelopt"),
        ("nvfp4", "nearest", f16, "compressed-tensors"),
        ("fp4se4", "nearest", f32, "mxq"),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_shared_scale_follows_format_and_rule(tmp_path, format, rule, dtype, convention, sign):
    weights = {name: sign * np.abs(w) for name, w in make_weights(QKV, dtype=dtype).items()}
    weights = {name: w.astype(dtype) * (name != QKV[0]) for name, w in weights.items()}
    flags = "--format", format, "--rule", rule, "--convention", convention
    run_mxq("quantize", write_directory(tmp_path / "source", weights), tmp_path / "output", *flags)
    actual = mxq.load(tmp_path / "output")
    for name, expected in quantize_together(weights, format, rule).items():
        np.testing.assert_array_equal(actual[name].codes, expected.codes)
        np.testing.assert_array_max_ulp(actual[name].tensor_scale, expected.tensor_scale, 1)


def test_stacked_experts_share_a_scale_for_each_expert(tmp_path):
    weights = make_weights(["blk.0.ffn_gate_exps.weight", "blk.0.ffn_up_exps.weight"], 3)
    source = write_gguf(tmp_path / "source.gguf", weights)
    run_mxq("quantize", source, tmp_path / "output.gguf", "--format", "nvfp4")
    assert_same_weights(mxq.load(tmp_path / "output.gguf"), quantize_together(weights))


@pytest.mark.parametrize("deferred", QKV)
def test_two_quantize_runs_match_one(source, tmp_path, deferred):
    run_mxq("quantize", source, tmp_path / "first", "--format=nvfp4", "--exclude", deferred)
    flags = "--format=nvfp4", "--include", deferred, "--convention=modelopt"
    run_mxq("quantize", tmp_path / "first", tmp_path / "second", *flags)
    assert_same_weights(mxq.load(tmp_path / "second"), quantize_together(make_weights(QKV)))


def test_second_run_rejects_a_scale_that_would_clip(tmp_path):
    weights = make_weights(QKV)
    mxq.save(weights | {QKV[0]: mxq.quantize(weights[QKV[0]], "nvfp4")}, tmp_path / "first")
    arguments = tmp_path / "first", tmp_path / "second", "--format=nvfp4", "--include=*"
    assert "without clipping" in run_mxq("quantize", *arguments, status=1)


def test_nan_is_reported_for_the_member_that_has_it(tmp_path):
    weights = make_weights(QKV)
    weights[QKV[2]][0, 0] = np.nan
    arguments = write_directory(tmp_path / "source", weights), tmp_path / "output", "--format=nvfp4"
    assert f"{QKV[2]}': it holds a value that is not" in run_mxq("quantize", *arguments, status=1)
    run_mxq("quantize", *arguments, "--exclude", QKV[2])


@pytest.mark.parametrize("convention", ["compressed-tensors", "modelopt"])
def test_different_scales_load_but_are_not_converted(tmp_path, convention):
    tensors = {name: mxq.quantize(w, "nvfp4") for name, w in make_weights(QKV).items()}
    source, output = tmp_path / "source", tmp_path / "output"
    mxq.save(tensors, source)
    assert_same_weights(mxq.load(source), tensors)
    message = run_mxq("convert", source, output, "--convention", convention, status=1)
    assert "tensor scale differs" in message
    assert "Requantize the float model with `mxq quantize`" in message
    with pytest.raises(ValueError, match="tensor scale differs"):
        mxq.save(tensors, output, convention)
    assert not output.exists()


def test_different_input_scales_are_rejected(tmp_path):
    scales = {name.replace("weight", "input_scale"): f32(i + 1) for i, name in enumerate(QKV)}
    with pytest.raises(ValueError, match="input scale differs"):
        mxq.save(quantize_together(make_weights(QKV)) | scales, tmp_path, "compressed-tensors")


@pytest.mark.parametrize("convention", ["compressed-tensors", "quark"])
@pytest.mark.parametrize("names", [QKV, [f"mlp.experts.{i}.down_proj.weight" for i in range(2)]])
def test_partly_quantized_group_is_rejected(tmp_path, convention, names):
    source = write_directory(tmp_path / "source", make_weights(names))
    flags = "--convention", convention, "--exclude", names[1]
    assert "all of them alike" in run_mxq("quantize", source, tmp_path / "output", *flags, status=1)
