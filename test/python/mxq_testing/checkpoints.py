"""Writes and reads small checkpoints."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

import mxq
from mxq_testing.formats import bf16
from mxq_testing.inputs import sample_normal

LINEAR_WEIGHTS = [
    "lm_head.weight",
    "model.layers.0.mlp.down_proj.weight",
    "model.layers.0.q_proj.weight",
]


def make_float_weights():
    return {
        "lm_head.weight": sample_normal(40, 64, seed=1).astype(bf16),
        "model.embed_tokens.weight": sample_normal(40, 64).astype(bf16),
        "model.layers.0.mlp.down_proj.weight": sample_normal(64, 128).astype("f2"),
        "model.layers.0.mlp.gate.weight": sample_normal(4, 64),
        "model.layers.0.q_proj.bias": sample_normal(64),
        "model.layers.0.q_proj.weight": sample_normal(64, 64),
        "model.norm.weight": sample_normal(64),
    }


def write_directory(directory, arrays, config=None, metadata=None):
    """Writes a checkpoint as another library would, without mxq's manifest."""
    directory.mkdir(exist_ok=True)
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    save_file(dense, directory / "model.safetensors", metadata)
    config = {"model_type": "llama"} if config is None else config
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def read_config(directory):
    return json.loads((directory / "config.json").read_text())


def update_config(directory, **fields):
    (directory / "config.json").write_text(json.dumps(read_config(directory) | fields))


def write_and_close_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(file, arrays, types=None):
    """`types` has the ggml type of each array that holds quantized blocks."""
    writer = gguf.GGUFWriter(file, "llama")
    for name, array in arrays.items():
        writer.add_tensor(name, array, raw_dtype=(types or {}).get(name))
    write_and_close_gguf(writer)
    return file


def list_quantized(checkpoint):
    tensors = mxq.load(checkpoint)
    return sorted(name for name in tensors if isinstance(tensors[name], mxq.Tensor))
