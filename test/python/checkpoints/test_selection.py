"""Which weights are quantized for each engine, and along which axis."""

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

import mxq
from mxq_testing.assertions import assert_same_weights
from mxq_testing.checkpoints import (
    list_quantized,
    read_config,
    update_config,
    write_directory,
    write_gguf,
)
from mxq_testing.cli import run_mxq
from mxq_testing.formats import bf16, f32
from mxq_testing.inputs import sample_normal

UP, HEAD, EMBEDDING = "model.mlp.up_proj.weight", "lm_head.weight", "model.embed_tokens.weight"
EXPERTS = "model.layers.0.mlp.experts."
ENGINES = [("compressed-tensors", "nvfp4"), ("modelopt", "nvfp4"), ("quark", "mxfp4")]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


def write_matrices(directory, names, config=None):
    return write_directory(
        directory / "source", {name: sample_normal(8, 64) for name in names}, config
    )


def read_float_layers(directory):
    config = read_config(directory)["quantization_config"]
    return config.get("ignore") or config.get("exclude") or config["modules_to_not_convert"]


def test_routers_and_embeddings_stay_in_floats(tmp_path, output):
    skipped = [
        *("a.router.proj", "a.mlp.router.classifier", "a.router", "a.mlp.gate", "a.mlp.gate.wg"),
        *("a.block_sparse_moe.gate", "a.mlp.shared_expert_gate", "a.mixer.gate", "a.ffn.gate"),
        *("text_embed_tokens", "embed_tokens.1", "position_embedding_table", "mask_tokens"),
    ]
    linear = ["a.ffn.experts.0.w2", "a.mixer.experts.0.up_proj", "a.mlp.gate_proj", "b.ffn.gate"]
    run_mxq("quantize", write_matrices(tmp_path, [f"{n}.weight" for n in skipped + linear]), output)
    assert list_quantized(output) == [f"{name}.weight" for name in linear]


@pytest.mark.parametrize(("convention", "format"), ENGINES)
def test_engines_get_floats_for_heads_and_encoders(tmp_path, output, convention, format):
    floats = [HEAD, "embed_out.weight", "multi_modal_projector.linear_1.weight", "score.weight"]
    floats += ["vision_tower.fc1.weight"]
    flags = "--convention", convention, "--format", format
    run_mxq("quantize", write_matrices(tmp_path, [UP, *floats]), output, *flags)
    assert list_quantized(output) == [UP]
    assert sorted(f"{layer}.weight" for layer in read_float_layers(output)) == sorted(floats)


@pytest.mark.parametrize(("convention", "format"), ENGINES)
@pytest.mark.parametrize("config", [{}, {"tie_word_embeddings": True}, {"model_type": "opt"}])
def test_convert_dequantizes_float_only_layers(tmp_path, output, convention, format, config):
    names = [UP, HEAD, EMBEDDING, "model.mlp.shared_expert_gate.weight"]
    source = write_matrices(tmp_path, names, {"model_type": "llama"} | config)
    own = tmp_path / "own"
    run_mxq("quantize", source, own, "--format", format, "--include", "*")
    assert "dequantized" in run_mxq("convert", own, output, "--convention", convention)
    is_head_quantized = not config and convention != "quark"
    assert list_quantized(output) == [HEAD] * is_head_quantized + [UP]
    assert ("lm_head" in read_float_layers(output)) != is_head_quantized
    for name in set(names) - set(list_quantized(output)):
        expected = mxq.dequantize(mxq.load(own)[name])
        np.testing.assert_array_equal(mxq.load(output)[name].astype(f32), expected)
    if convention == "compressed-tensors":
        (group,) = read_config(output)["quantization_config"]["config_groups"].values()
        assert group["targets"] == ["Linear"] + ["lm_head"] * is_head_quantized


def test_including_float_only_layer_is_an_error(tmp_path, output):
    arguments = write_matrices(tmp_path, [UP, EMBEDDING]), output, "--convention=quark"
    message = run_mxq("quantize", *arguments, "--include", "*", status=1)
    assert f"'{EMBEDDING}': the engines of quark load an embedding only in floats" in message


def make_gpt2_layers(is_transposed=True):
    """Returns the weights as [outputs, inputs], and the checkpoint's arrays."""
    shapes = {"attn.c_attn": (192, 64), "attn.c_proj": (64, 64), "mlp.c_fc": (96, 64)}
    weights = {f"h.0.{layer}.weight": sample_normal(*shape) for layer, shape in shapes.items()}
    arrays = {name: w.T if is_transposed else w for name, w in weights.items()}
    return weights, arrays | {
        name[:-6] + "bias": sample_normal(len(w)) for name, w in weights.items()
    }


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("first_name", ["first", "first.safetensors"])
def test_gpt2_layers_are_blocked_along_inputs_in_two_runs(
    tmp_path, output, is_transposed, first_name
):
    weights, arrays = make_gpt2_layers(is_transposed)
    source, first = write_directory(tmp_path / "source", arrays, {}), tmp_path / first_name
    run_mxq("quantize", source, first, "--exclude", "*c_proj*")
    run_mxq("quantize", first, output, "--include", "*c_proj*")
    for name, weight in weights.items():
        assert_same_weights(mxq.load(output)[name], mxq.quantize(weight, "mxfp4"))


def test_square_gpt2_layer_requires_known_axis_order(tmp_path, output):
    weights, arrays = make_gpt2_layers()
    square = "h.0.attn.c_proj.weight"
    quantized = {name: mxq.quantize(w, "mxfp4") for name, w in weights.items() if name != square}
    mxq.save(arrays | quantized, first := tmp_path / "first")
    assert "cannot tell" in run_mxq("quantize", first, output, "--include", square, status=1)
    update_config(first, model_type="gpt2")
    run_mxq("quantize", first, output, "--include", square)
    assert_same_weights(mxq.load(output)[square], mxq.quantize(weights[square], "mxfp4"))


@pytest.mark.parametrize(("convention", "format"), ENGINES)
def test_conv1d_is_rejected_for_linear_engines(tmp_path, output, convention, format):
    source = write_directory(tmp_path / "source", make_gpt2_layers()[1], {})
    flags = "--format", format, "--convention", convention
    assert "belongs to a Conv1D" in run_mxq("quantize", source, output, *flags, status=1)
    run_mxq("quantize", source, tmp_path / "own", *flags[:2])
    assert "belongs to a Conv1D" in run_mxq(
        "convert", tmp_path / "own", output, *flags[2:], status=1
    )


def write_experts(directory, model_type, is_transposed, intermediate_size):
    weights = {
        EXPERTS + "gate_up_proj": sample_normal(2, 2 * intermediate_size, 64).astype(bf16),
        EXPERTS + "down_proj": sample_normal(2, 64, intermediate_size).astype(bf16),
    }
    arrays = {name: w.swapaxes(1, 2) if is_transposed else w for name, w in weights.items()}
    arrays |= {
        name: sample_normal(8, 64) for name in (HEAD, "model.layers.0.self_attn.o_proj.weight")
    }
    return weights, write_directory(directory / "source", arrays, {"model_type": model_type})


@pytest.mark.parametrize("intermediate_size", [32, 64, 96])
@pytest.mark.parametrize(
    ("model_type", "is_transposed"), [("gpt_oss", True), ("llama4", True), ("qwen3_5_moe", False)]
)
def test_stacked_experts_are_blocked_along_inputs(
    tmp_path, output, model_type, is_transposed, intermediate_size
):
    weights, source = write_experts(tmp_path, model_type, is_transposed, intermediate_size)
    run_mxq("quantize", source, tmp_path / "first", "--include", "*gate_up_proj")
    run_mxq("quantize", tmp_path / "first", output, "--include", "*down_proj")
    for name, weight in weights.items():
        assert_same_weights(mxq.load(output)[name], mxq.quantize(weight, "mxfp4"))


def test_gpt_oss_quantizes_only_experts(tmp_path, output):
    weights, source = write_experts(tmp_path, "gpt_oss", True, 96)
    run_mxq("quantize", source, output, "--convention", "gpt-oss")
    assert list_quantized(output) == sorted(weights)
    assert read_float_layers(output) == ["lm_head", "model.layers.0.self_attn.o_proj"]
    blocks = load_file(output / "model.safetensors")[EXPERTS + "down_proj_blocks"]
    expected = mxq.quantize(weights[EXPERTS + "down_proj"], "mxfp4").codes
    np.testing.assert_array_equal(blocks, expected.reshape(2, 64, 3, 16), strict=True)

    for arguments, message in (
        (["quantize", source, "--convention=gpt-oss", "--include=*_proj*"], "only in floats"),
        (["quantize", source, "--convention=gpt-oss", "--include=*down_proj"], "all of them alike"),
        (["convert", output, "--convention=quark"], "a matrix for each layer or expert"),
    ):
        assert message in run_mxq(*arguments[:2], tmp_path / "bad", *arguments[2:], status=1)


def test_gpt_oss_rejects_another_model(tmp_path, output):
    arguments = write_matrices(tmp_path, [UP]), output, "--convention=gpt-oss"
    assert "needs the model_type gpt_oss" in run_mxq("quantize", *arguments, status=1)


def test_openai_layout_keeps_its_tensor_names(tmp_path):
    mxq.save(
        {"block.0.mlp.mlp1_weight": mxq.quantize(sample_normal(2, 4, 64), "mxfp4")},
        tmp_path,
        "gpt-oss",
    )
    assert "block.0.mlp.mlp1_weight.blocks" in load_file(tmp_path / "model.safetensors")


def test_gguf_quantizes_only_matmul_operands(tmp_path):
    linear = ["blk.0.attn_qkv", "blk.0.ssm_in", "blk.0.time_mix_key", "output"]
    skipped = [
        *("blk.0.time_mix_first", "blk.0.time_mix_w1", "blk.0.ssm_conv1d_q", "blk.0.attn_rel_b"),
        *("blk.0.shortconv.conv", "blk.0.ffn_gate_inp_shexp", "blk.0.engram_gate", "token_embd"),
    ]
    arrays = {f"{name}.weight": sample_normal(8, 64) for name in linear + skipped}
    source, output = write_gguf(tmp_path / "source.gguf", arrays), tmp_path / "output.gguf"
    run_mxq("quantize", source, output)
    assert list_quantized(output) == [f"{name}.weight" for name in linear]

    run_mxq("quantize", source, output, "--overwrite", "--include", "token_embd*")
    for flags, message in (
        (["--include=*first*"], "needs it in floats"),
        (["--include=token_embd*", "--format=nvfp4"], "applies no tensor scale"),
    ):
        assert message in run_mxq("quantize", source, output, "--overwrite", *flags, status=1)


def test_gguf_stores_tensor_scale_of_one(tmp_path):
    weight = mxq.quantize(sample_normal(8, 64), "nvfp4", tensor_scale=1)
    mxq.save({"blk.0.ffn_up.weight": weight}, file := tmp_path / "model.gguf")
    _, scale = gguf.GGUFReader(file).tensors
    assert (scale.name, scale.data.tolist()) == ("blk.0.ffn_up.scale", [1])
