"""`mxq convert` and `mxq.save` preserve the meaning of a `quantization_config`, or fail."""

import json

import numpy as np
import pytest

import mxq
from mxq_testing.checkpoints import read_config, write_directory
from mxq_testing.cli import run_mxq
from mxq_testing.formats import f32
from mxq_testing.inputs import sample_normal

LAYER = "model.layers.0.self_attn.k_proj"
CODES, E8M0 = np.zeros((8, 32), "u1"), np.full((8, 2), 127, "u1")
E4M3 = np.ones((8, 4), "float8_e4m3fn")
MODELOPT = {"weight": CODES, "weight_scale": E4M3, "weight_scale_2": f32(0.5)}
COMPRESSED_MXFP4 = {"weight_packed": CODES, "weight_scale": E8M0}
QUARK = {"weight": CODES, "weight_scale": E8M0}
FP8_CACHE = {"dynamic": False, "num_bits": 8, "type": "float"}
MXFP4 = {"num_bits": 4, "type": "float", "strategy": "group", "group_size": 32}
ROTATION = {"config_groups": {"R4": {"type": "hadamard", "apply": [{"location": "input"}]}}}


def make_modelopt_config(algorithm="NVFP4", **fields):
    return {"quant_method": "modelopt", "quant_algo": algorithm, **fields}


def make_compressed_config(inputs=None, **fields):
    group = {"targets": ["Linear"], "weights": MXFP4, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"a": group}, **fields}


def make_quark_config(inputs=None, **fields):
    layer = {"weight": {"dtype": "fp4"}, "input_tensors": inputs}
    return {"quant_method": "quark", "global_quant_config": layer, **fields}


@pytest.fixture
def write_source(tmp_path):
    def write(parts, config, **model_config):
        arrays = {f"{LAYER}.{key}": value for key, value in parts.items()}
        model_config = {"model_type": "llama", "quantization_config": config} | model_config
        return write_directory(tmp_path / "source", arrays, model_config)

    return write


def convert_checkpoint(source, *conventions):
    """Converts through each convention in turn. Returns the last output and its config."""
    for convention in conventions:
        source, previous = source.with_name(f"{source.name}-{convention}"), source
        run_mxq("convert", previous, source, "--convention", convention)
    return source, read_config(source)["quantization_config"]


def assert_rejected(source, convention, message):
    output = source.with_name("rejected")
    assert message in run_mxq("convert", source, output, "--convention", convention, status=1)
    assert not output.exists()


@pytest.mark.parametrize(
    ("parts", "config", "message"),
    [
        (COMPRESSED_MXFP4, make_compressed_config(transform_config=ROTATION), "transform_config"),
        (COMPRESSED_MXFP4, make_compressed_config(future_key={"a": 1}), "future_key"),
        (COMPRESSED_MXFP4, make_compressed_config({"num_bits": 8, "type": "int"}), "activation"),
        (
            COMPRESSED_MXFP4,
            make_compressed_config(kv_cache_scheme=FP8_CACHE | {"strategy": "attn_head"}),
            "kv_cache_scheme",
        ),
        (MODELOPT, make_modelopt_config("W4A8_NVFP4_FP8"), "activation scheme"),
        (MODELOPT, make_modelopt_config(kv_cache_scheme="NVFP4"), "kv_cache_scheme"),
        (QUARK, make_quark_config(algo_config=[{"name": "rotation"}]), "algo_config"),
        (QUARK, make_quark_config(export={"kv_cache_group": ["*k_proj"]}), "kv_cache_group"),
        (QUARK, make_quark_config({"dtype": "fp8_e4m3", "is_dynamic": False}), "activation"),
    ],
)
def test_unmodeled_setting_is_copied_or_rejected(write_source, tmp_path, parts, config, message):
    source, convention = write_source(parts, config), config["quant_method"]
    assert convert_checkpoint(source, convention, convention)[1].items() >= config.items()
    mxq.save(mxq.load(source), tmp_path / "saved", convention, like=source)
    assert read_config(tmp_path / "saved") == read_config(source)

    for other in "mxq", "quark" if convention != "quark" else "compressed-tensors":
        if parts is not MODELOPT or other == "mxq":
            assert_rejected(source, other, message)
    with pytest.raises(ValueError, match=message):
        mxq.save(mxq.load(source), tmp_path / "single.safetensors", convention, like=source)


def test_quantize_does_not_drop_a_rotation_of_floats(write_source, tmp_path):
    config = {"quant_method": "compressed-tensors", "transform_config": ROTATION}
    source = write_source({"weight": sample_normal(8, 64)}, config)
    assert "transform_config" in run_mxq("quantize", source, tmp_path / "output", status=1)


def test_awq_scales_keep_their_algorithm(write_source):
    parts = MODELOPT | {"input_scale": f32(1), "pre_quant_scale": sample_normal(64)}
    source = write_source(parts, make_modelopt_config("NVFP4_AWQ"))
    for conventions in ["modelopt"], ["mxq", "modelopt"]:
        output, config = convert_checkpoint(source, *conventions)
        assert config["quant_algo"] == "NVFP4_AWQ"
        assert f"{LAYER}.pre_quant_scale" in mxq.load(output)
    assert_rejected(source, "compressed-tensors", "pre_quant_scale")


@pytest.mark.parametrize("is_legacy", [False, True])
def test_fp8_cache_is_converted(write_source, is_legacy):
    parts = MODELOPT | {"input_scale": f32(2), "k_scale": f32(0.25)}
    source = write_source(
        parts, None if is_legacy else make_modelopt_config(kv_cache_scheme=FP8_CACHE)
    )
    if is_legacy:
        legacy = {"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}}
        (source / "hf_quant_config.json").write_text(json.dumps(legacy))
    for conventions in ["modelopt"], ["mxq", "compressed-tensors", "modelopt"]:
        assert (
            convert_checkpoint(source, *conventions)[1]["kv_cache_scheme"].items()
            >= FP8_CACHE.items()
        )

    output, config = convert_checkpoint(source, "compressed-tensors")
    assert config["kv_cache_scheme"] == FP8_CACHE | {"strategy": "tensor", "symmetric": True}
    assert config["config_groups"]["group_0"]["input_activations"]["dynamic"] == "local"
    assert mxq.load(output)["model.layers.0.self_attn.k_scale"].tolist() == [0.25]
    assert not (output / "hf_quant_config.json").exists()


def test_fp8_cache_is_rejected_for_quark(write_source):
    source = write_source(COMPRESSED_MXFP4, make_compressed_config(kv_cache_scheme=FP8_CACHE))
    assert_rejected(source, "quark", "kv_cache_scheme")


def test_cache_scales_without_a_config_state_an_fp8_cache(tmp_path):
    weight = mxq.quantize(sample_normal(8, 64), "nvfp4")
    mxq.save({f"{LAYER}.weight": weight, f"{LAYER}.k_scale": f32(1)}, tmp_path, "modelopt")
    assert read_config(tmp_path)["quantization_config"]["kv_cache_scheme"]["num_bits"] == 8


def test_dynamic_activations_are_converted(write_source, tmp_path):
    source = write_source(COMPRESSED_MXFP4, make_compressed_config(MXFP4 | {"dynamic": True}))
    inputs = convert_checkpoint(source, "quark")[1]["global_quant_config"]["input_tensors"]
    assert (inputs["dtype"], inputs["is_dynamic"]) == ("fp4", True)

    run_mxq("convert", source, single := tmp_path / "single.safetensors")
    run_mxq("convert", single, tmp_path / "own")
    config = convert_checkpoint(tmp_path / "own", "quark", "compressed-tensors")[1]
    inputs = config["config_groups"]["group_0"]["input_activations"]
    assert inputs.items() >= (MXFP4 | {"dynamic": True}).items()


def test_activations_are_resolved_for_each_layer(tmp_path):
    arrays = {f"{layer}.{key}": part for layer in "abc" for key, part in COMPRESSED_MXFP4.items()}
    inputs = MXFP4 | {"dynamic": True}
    groups = {
        "rest": {"targets": ["Linear"], "weights": MXFP4},
        "named": {"targets": ["a", "re:^c$"], "weights": MXFP4, "input_activations": inputs},
    }
    config = {"quant_method": "compressed-tensors", "config_groups": groups}
    source = write_directory(tmp_path / "source", arrays, {"quantization_config": config})
    assert convert_checkpoint(source, "quark", "mxq")[1]["activations"] == {"mxfp4": ["a", "c"]}


@pytest.mark.parametrize(
    "config",
    [
        make_modelopt_config("W4A16_NVFP4"),
        make_modelopt_config(config_groups={"group_0": {"targets": ["Linear"]}}),
        make_modelopt_config(
            "MIXED_PRECISION", quantized_layers={"model.layers.0": {"quant_algo": "W4A16_NVFP4"}}
        ),
    ],
)
def test_weight_only_config_discards_input_scales(write_source, config):
    source = write_source(MODELOPT | {"input_scale": f32(2)}, config)
    assert list(mxq.load(source)) == [f"{LAYER}.weight"]
    group = convert_checkpoint(source, "compressed-tensors")[1]["config_groups"]["group_0"]
    assert group["input_activations"] is None


def test_nested_config_is_replaced(write_source):
    nested = {"quantization_config": make_compressed_config(MXFP4 | {"dynamic": True})}
    output, config = convert_checkpoint(
        write_source(COMPRESSED_MXFP4, None, text_config=nested), "quark"
    )
    assert read_config(output)["text_config"] == {"quantization_config": config}
    assert config["global_quant_config"]["input_tensors"]["dtype"] == "fp4"


def test_nested_unknown_method_is_rejected(write_source):
    source = write_source(QUARK, None, text_config={"quantization_config": {"quant_method": "x"}})
    with pytest.raises(ValueError, match="unknown convention 'x'"):
        mxq.load(source)


def test_different_nested_configs_are_only_copied(write_source):
    nested = {"quantization_config": make_compressed_config(MXFP4 | {"dynamic": True})}
    source = write_source(COMPRESSED_MXFP4, make_compressed_config(), text_config=nested)
    assert read_config(convert_checkpoint(source, "compressed-tensors")[0]) == read_config(source)
    assert_rejected(source, "quark", "submodels")


@pytest.mark.parametrize(
    "config", ["text", [1], make_compressed_config() | {"config_groups": [1]}, make_quark_config(7)]
)
def test_malformed_config_names_its_file(write_source, config):
    assert_rejected(
        write_source(QUARK, config), "mxq", "config.json: quantization_config is malformed"
    )
