"""llama.cpp runs what mxq writes. It needs llama-cpp-python, which `make benchmark` installs."""

import json
from pathlib import Path

import gguf
import pytest
from huggingface_hub import hf_hub_download

import mxq
from mxq_testing.checkpoints import write_and_close_gguf
from mxq_testing.cli import run_mxq

llama_cpp = pytest.importorskip("llama_cpp")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def read_json(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


@pytest.fixture(scope="module")
def floats(tmp_path_factory):
    """The model as GGUF, in f32."""
    file = tmp_path_factory.mktemp("gguf") / "floats.gguf"
    config, writer = read_json("config.json"), gguf.GGUFWriter(file, "llama")
    writer.add_context_length(256)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokenizer = read_json("tokenizer.json")["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])
    writer.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, w in mxq.load(MODEL).items():
        # llama.cpp's RoPE rotates adjacent pairs, where that of Transformers rotates halves.
        if "q_proj" in name or "k_proj" in name:
            w = w.reshape(-1, 2, head_size // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), w.astype("f4"))
    write_and_close_gguf(writer)
    return file


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_quantized_model_generates_text(floats, tmp_path, format):
    file = str(tmp_path / "model.gguf")
    run_mxq("quantize", floats, file, "--format", format, "--rule", "mse")
    model = llama_cpp.Llama(file, n_ctx=64, verbose=False)
    output = model("Monday, Tuesday, Wednesday,", max_tokens=8, temperature=0)
    model.close()
    assert "Friday" in output["choices"][0]["text"]
