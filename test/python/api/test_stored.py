"""The files in test/stored, which an earlier release wrote, still open with the same values."""

import pickle

import numpy as np
import pytest
import torch

import mxq
from mxq.torch import Embedding, Linear
from mxq_testing.backends import can_run_on_host
from mxq_testing.inputs import sample_normal
from mxq_testing.paths import REPOSITORY_ROOT

STORED_DIRECTORY = REPOSITORY_ROOT / "test" / "stored"


def parametrize_paths(subdirectory):
    paths = sorted((STORED_DIRECTORY / subdirectory).iterdir())
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def load_expected(name):
    return dict(np.load(STORED_DIRECTORY / "expected" / f"{name}.npz"))


def to_floats(tensors):
    return {
        name: mxq.dequantize(value) if isinstance(value, mxq.Tensor) else value.astype(np.float32)
        for name, value in tensors.items()
    }


def assert_matches(actual, expected):
    """Exact, except for matmul results, which depend on the order of summation."""
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        tolerance = 1e-3 if name.startswith(("multiply_matrices", "output")) else 0
        np.testing.assert_allclose(actual[name], value, 0, tolerance, err_msg=name, strict=True)


def assert_matches_stored_module(model):
    expected = load_expected("torch")
    actual = to_floats({f"weight{index}": layer.weight.tensor for index, layer in enumerate(model)})
    actual["output"] = model(torch.from_numpy(expected.pop("indices"))).numpy()
    assert_matches(actual, expected)


@parametrize_paths("checkpoints")
def test_stored_checkpoint_loads(path):
    assert_matches(to_floats(mxq.load(path)), load_expected(path.stem))


def test_stored_tensors_unpickle():
    tensors = pickle.loads((STORED_DIRECTORY / "python" / "tensors.pickle").read_bytes())
    assert_matches(to_floats(tensors), load_expected("mxq"))


def test_stored_module_unpickles():
    file = STORED_DIRECTORY / "python" / "module.pt"
    assert_matches_stored_module(torch.load(file, weights_only=False))


def test_stored_state_dict_loads():
    model = torch.nn.Sequential(
        Embedding(mxq.quantize(sample_normal(8, 32), "mxfp6_e2m3")),
        Linear(mxq.quantize(sample_normal(32, 32), "nvfp4"), torch.zeros(32), input_scale=9),
        Linear(mxq.quantize(sample_normal(4, 32), "mxfp4"), activations="q8"),
    )
    model.load_state_dict(torch.load(STORED_DIRECTORY / "python" / "state_dict.pt"))
    assert_matches_stored_module(model)


@parametrize_paths("ir")
def test_stored_ir_compiles_and_runs(path):
    """A file that is named STAGE_TARGET was planned for that target."""
    target = path.stem.partition("_")[2] or "cpu"
    if not can_run_on_host(target):
        pytest.skip(f"this CPU lacks the instructions of {target}")
    program = mxq.compile(path.read_bytes(), target, simulate=target.startswith(("sm_", "gfx")))
    expected = load_expected("ir")
    x, actual = expected.pop("x"), {}
    for name in dir(program):
        results = program[name](x)
        for index, result in enumerate(results if isinstance(results, tuple) else [results]):
            actual[f"{name}.{index}"] = np.asarray(result)
    assert_matches(actual, expected)
