"""Compiles linear.mlir, and compares that layer with a dense f32 one."""

import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import mxq

SIZE = 4096


def measure_milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(call, number=1, repeat=10))


def main() -> None:
    rng = np.random.default_rng(0)
    dense = 0.02 * rng.standard_normal((SIZE, SIZE), np.float32)
    weights = mxq.quantize(dense, "mxfp4")
    linear = mxq.compile(Path(__file__).with_name("linear.mlir").read_text()).linear

    print(f"A {SIZE} x {SIZE} layer in {weights.format}, on {mxq.get_num_threads()} threads")
    print(f"size: {weights.nbytes / 1e6:.1f} MB, against {dense.nbytes / 1e6:.1f} MB in f32\n")
    inputs = [rng.standard_normal((rows, SIZE), np.float32) for rows in (1, 16, 256)]
    # mxq goes first, since the threads of a BLAS spin for a while after each call.
    mxq_times = [measure_milliseconds(partial(linear, x, weights)) for x in inputs]
    print("rows   error    mxq ms  NumPy f32 ms  speed-up")
    for x, mxq_time in zip(inputs, mxq_times, strict=True):
        expected = x @ dense.T
        error = np.linalg.norm(linear(x, weights) - expected) / np.linalg.norm(expected)
        numpy_time = measure_milliseconds(partial(np.matmul, x, dense.T))
        speedup = numpy_time / mxq_time
        print(f"{len(x):4} {error:7.1%} {mxq_time:9.2f} {numpy_time:13.2f} {speedup:8.1f}x")


if __name__ == "__main__":
    main()
