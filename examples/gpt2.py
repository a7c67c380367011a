"""Quantizes the linear layers of GPT-2, multiplies by them, and reports error and time."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

import mxq

Matrices = list[NDArray[np.float32]]

ROWS = (1, 64)


def load_layers(checkpoint: Path | None) -> Matrices:
    if checkpoint is None:
        from huggingface_hub import hf_hub_download

        checkpoint = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    # GPT-2 stores [inputs, outputs], and blocks must run along the inputs.
    return [
        np.ascontiguousarray(weights.T)
        for name, weights in load_file(checkpoint).items()
        if ".c_" in name and name.endswith(".weight")
    ]


def compute_relative_error(actual: Matrices, expected: Matrices) -> float:
    """Returns the relative L2 error over all layers."""
    squared_error = sum(np.square(a - e).sum() for a, e in zip(actual, expected, strict=True))
    return float(np.sqrt(squared_error / sum(np.square(e).sum() for e in expected)))


def measure_milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(call, number=1, repeat=8))


def make_inputs(layers: Matrices, rows: int) -> Matrices:
    rng = np.random.default_rng(rows)
    return [rng.standard_normal((rows, w.shape[1]), np.float32) for w in layers]


def time_layers(layers: Matrices, multiply: Callable[[Matrices], Matrices]) -> str:
    inputs = (make_inputs(layers, rows) for rows in ROWS)
    return "".join(f"{measure_milliseconds(partial(multiply, xs)):12.1f}" for xs in inputs)


def report_format(layers: Matrices, format: str) -> None:
    quantize_time = measure_milliseconds(lambda: [mxq.quantize(w, format) for w in layers])
    tensors = [mxq.quantize(w, format) for w in layers]

    def multiply(xs: Matrices) -> Matrices:
        pairs = zip(xs, tensors, strict=True)
        return [mxq.scaled_matmul(x, w, quantize_lhs="q8") for x, w in pairs]

    times = time_layers(layers, multiply)
    xs = make_inputs(layers, max(ROWS))
    print(
        f"{format:6}{sum(w.nbytes for w in tensors) / 1e6:6.0f}{times}{quantize_time:13.1f}"
        f"{compute_relative_error([mxq.dequantize(w) for w in tensors], layers):14.2%}"
        f"{compute_relative_error(multiply(xs), multiply_dense(layers, xs)):14.2%}"
    )


def multiply_dense(layers: Matrices, xs: Matrices) -> Matrices:
    return [x @ w.T for x, w in zip(xs, layers, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "checkpoint", nargs="?", type=Path, help="model.safetensors (default: from Hugging Face)"
    )
    layers = load_layers(parser.parse_args().checkpoint)
    print(f"{len(layers)} layers, on {mxq.get_num_threads()} threads. Times are for all of them.\n")
    columns = "".join(f"{f'M={rows} ms':>12}" for rows in ROWS)
    print(f"format    MB{columns}  quantize ms  weight error  output error")
    for format in ("mxfp4", "nvfp4"):
        report_format(layers, format)
    times = time_layers(layers, partial(multiply_dense, layers))
    print(f"f32   {sum(w.nbytes for w in layers) / 1e6:6.0f}{times}")


if __name__ == "__main__":
    main()
