"""Times mxq, through Python, beside ggml and ik_llama.cpp. docs/performance.md has the method."""

import argparse
import copy
import itertools
import os
import time
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from peers import Engine, Ggml, IkLlama
from report import Goal, Report, format_times
from timing import DRAM_BYTES, Call, Roofline, measure_interleaved
from workloads import (
    KINDS,
    Array,
    allocate_aligned_zeros,
    check_relative_error,
    dequantize_with_numpy,
    make_weights,
)

import mxq
from mxq._checkpoints.gguf_file import to_structs

SHAPES = ("4096x4096", "2880x2880", "11008x4096", "4096x14336")
FORMATS = ("mxfp4", "nvfp4")
ROWS = (1, 4, 16, 64, 512)
CACHED_BYTES = 10**7
NVFP4_SPEEDUPS = {16: 8, 64: 10, 512: 10}


@dataclass
class Bench:
    engines: Sequence[Engine]
    roofline: Roofline
    report: Report
    thread_counts: Sequence[int]

    def set_threads(self, count: int) -> str:
        mxq.set_num_threads(count)
        for engine in self.engines:
            engine.set_threads(count)
        return f"{count} thread{'s' * (count > 1)}"


class Layer:
    """One weight matrix, loaded into every engine in enough copies to exceed the caches."""

    def __init__(self, bench: Bench, label: str, weights: Array, format: str) -> None:
        self.bench, self.label, self.format = bench, label, format
        self.tensor = mxq.quantize(weights, format)
        count = -(-DRAM_BYTES // self.tensor.nbytes)
        self.copies = [mxq.prepare(copy.copy(self.tensor)) for _ in range(count)]
        blocks, size_k = to_structs(self.tensor)[0], weights.shape[1]
        self.peer_copies: dict[Engine, list[c_void_p]] = {
            engine: engine.load(blocks, format, size_k, count)
            for engine in bench.engines
            if format in engine.formats
        }
        self.x = np.random.default_rng(1).standard_normal((max(ROWS), size_k), np.float32)
        self.expected = (
            dequantize_with_numpy(mxq.quantize(self.x, "q8")).astype(np.float64)
            @ dequantize_with_numpy(self.tensor).T
        )

    def measure_interleaved(
        self, rows: int, copies: int, others: dict[str, list[Call]]
    ) -> dict[str, float]:
        x, expected = self.x[:rows], self.expected[:rows]
        out = allocate_aligned_zeros(expected.shape)
        candidates: dict[str, list[Call]] = {
            "mxq": [
                partial(mxq.scaled_matmul, x, weights, quantize_lhs="q8", out=out)
                for weights in self.copies[:copies]
            ]
        }
        readers: dict[Engine, Callable[[Array], Array]] = {}
        for engine, loaded in self.peer_copies.items():
            candidates[engine.name], readers[engine] = engine.make_matmul_calls(loaded[:copies], x)
        seconds = measure_interleaved(candidates | others)

        check_relative_error("mxq's matmul", out, expected, 1e-5)
        for engine, read in readers.items():
            # The peers round their activations' scales to 16 bits, and have no tensor scale.
            actual = read(out) * (self.tensor.tensor_scale or 1)
            check_relative_error(f"{engine.name}'s matmul", actual, expected, 2e-2)
            engine.release(keep=1)
        return seconds

    def time_stream(self, threads: int, suffix: str) -> None:
        size = self.copies[0].nbytes
        readers = self.bench.roofline.make_read_calls(size, threads)
        seconds = self.measure_interleaved(1, len(self.copies), readers)
        read = min(seconds.pop(name) for name in readers)
        goal_percent = 85 if self.format == "mxfp4" else 80
        self.bench.report.add(
            Goal(f"q8 x {self.format}, M =   1, DRAM, {suffix}", goal_percent, "% bandwidth"),
            100 * read / seconds["mxq"],
            f"{self.label}: {format_times(seconds)}; reads {size / read / 1e9:.1f} GB/s",
        )

    def time_against_peers(self, rows: int, cached: bool, threads: int, suffix: str) -> None:
        dots, peak_operations = self.bench.roofline.make_int8_dot_call(threads)
        # At large M, cache residency matters little, and a peer needs an output for each copy.
        copies = 1 if cached else len(self.copies) if rows < max(ROWS) else 4
        seconds = self.measure_interleaved(rows, copies, {"peak": [dots]})
        peak = peak_operations / seconds.pop("peak")
        detail = f"{self.label}: {format_times(seconds)}"
        own = seconds.pop("mxq")
        if peak:
            operations = 2 * rows * np.prod(self.tensor.shape)
            detail += f"; {operations / own / peak:.0%} of {peak / 1e9:.0f} GOP/s"
        case = f"q8 x {self.format}, M = {rows:3}, {'cache' if cached else 'DRAM'}, {suffix}"
        goal = (
            Goal(case, 2, "x faster peer")
            if self.format == "mxfp4"
            else Goal(case, NVFP4_SPEEDUPS[rows], "x ggml")
        )
        self.bench.report.add(goal, min(seconds.values()) / own, detail)


def time_matmuls(bench: Bench, label: str, weights: Array, format: str) -> None:
    layer = Layer(bench, label, weights, format)
    for threads in bench.thread_counts:
        suffix = bench.set_threads(threads)
        layer.time_stream(threads, suffix)
        if format == "mxfp4" and layer.tensor.nbytes < CACHED_BYTES:
            for rows in ROWS[:3]:
                layer.time_against_peers(rows, True, threads, suffix)
        for rows in ROWS[1:] if format == "mxfp4" else NVFP4_SPEEDUPS:
            layer.time_against_peers(rows, False, threads, suffix)
    goal = Goal(f"size of packed {format}", 1.1, "x the format", is_upper=True)
    bench.report.add(goal, layer.copies[0].nbytes / layer.tensor.nbytes, label)
    for engine in bench.engines:
        engine.release()


def quantize_by_reference(x: Array, format: str) -> mxq.Tensor:
    types = "tensor<?x?xf32>", f"!mxq.tensor<?x?, {format}>"
    source = f"""func.func @main(%x: {types[0]}) -> {types[1]} {{
      %q = mxq.quantize %x : {types[0]} to {types[1]}
      return %q : {types[1]}
    }}"""
    tensor: mxq.Tensor = mxq.compile(source, check=True).main(x)
    return tensor


def time_conversions(bench: Bench, label: str, x: Array, format: str) -> None:
    tensor = quantize_by_reference(x, format)
    values, blocks = dequantize_with_numpy(tensor), to_structs(tensor)[0]
    engines = [engine for engine in bench.engines if format in engine.formats]
    peer_blocks = {engine: np.zeros_like(blocks) for engine in engines}
    peer_outs = {engine: np.zeros_like(x) for engine in engines}
    out, last = np.zeros_like(x), [tensor]

    def quantize() -> None:
        last[0] = mxq.quantize(x, format)

    def add(case: str, speedup: float, own: Call, peers: dict[str, list[Call]]) -> None:
        seconds = measure_interleaved({"mxq": [own]} | peers)
        detail = (
            f"{label}: {format_times(seconds)}; {x.size / seconds['mxq'] / 1e9:.1f} G elements/s"
        )
        own_seconds = seconds.pop("mxq")
        goal = Goal(case, speedup, "x faster peer")
        bench.report.add(goal, min(seconds.values()) / own_seconds, detail)

    for threads in bench.thread_counts:
        suffix = bench.set_threads(threads)
        add(
            f"quantize {format}, {suffix}",
            20 if format == "mxfp4" else 15,
            quantize,
            {e.name: [partial(e.quantize, format, x, peer_blocks[e])] for e in engines},
        )
        add(
            f"dequantize {format}, {suffix}",
            2,
            partial(mxq.dequantize, tensor, out=out),
            {e.name: [partial(e.dequantize, format, blocks, peer_outs[e])] for e in engines},
        )
        check_relative_error("mxq's quantize", dequantize_with_numpy(last[0]), values, 0)
        check_relative_error("mxq's dequantize", out, values, 0)
        for engine, peer_out in peer_outs.items():
            check_relative_error(
                f"{engine.name}'s dequantize", peer_out * (tensor.tensor_scale or 1), values, 1e-6
            )
            engine.dequantize(format, peer_blocks[engine], peer_out)
            check_relative_error(f"{engine.name}'s quantize", peer_out, x, 0.2)


def time_overheads(report: Report, format: str) -> None:
    """Runs before anything else has compiled a kernel for `format`."""
    x, weights = np.ones((1, 32), np.float32), np.full((8, 32), 6, np.float32)
    compiling = Goal("first call, which compiles", 0.5, "s", is_upper=True)
    calling = Goal("call on a tiny tensor", 5, "us", is_upper=True)

    def measure(name: str, call: Call) -> None:
        start = time.perf_counter()
        call()
        report.add(compiling, time.perf_counter() - start, f"{name}, {format}")
        report.add(calling, 1e6 * measure_interleaved({name: [call]})[name], f"{name}, {format}")

    measure("quantize", partial(mxq.quantize, weights, format))
    tensor = mxq.quantize(weights, format)
    dequantize = partial(mxq.dequantize, tensor)
    measure("dequantize", dequantize)
    check_relative_error("a tiny dequantize", dequantize(), weights, 1e-6)
    multiply = partial(mxq.scaled_matmul, x, tensor, quantize_lhs="q8")
    measure("scaled_matmul", multiply)
    check_relative_error("a tiny matmul", multiply(), x @ weights.T, 1e-6)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roofline", type=Path, default=Path("build/lib/libMxqRoofline.so"))
    parser.add_argument("--ik-llama", type=Path, help="libggml.so of a native ik_llama.cpp")
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="NxK")
    parser.add_argument("--weights", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=FORMATS)
    parser.add_argument("--threads", nargs="+", default=(1, 2), type=int)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # First calls are timed as they compile.
    os.environ["MXQ_CACHE_DIR"] = ""
    ggml = Ggml()
    print(f"ggml {ggml.version}")
    if arguments.ik_llama is None:
        print("ik_llama.cpp, the faster MXFP4 peer, is MISSING: pass --ik-llama to time it")
    engines = [ggml, IkLlama(arguments.ik_llama)] if arguments.ik_llama else [ggml]
    bench = Bench(engines, Roofline(arguments.roofline), Report(), arguments.threads)

    for format in arguments.formats:
        time_overheads(bench.report, format)
    for shape, kind in itertools.product(arguments.shapes, arguments.weights):
        weights = make_weights(kind, *map(int, shape.split("x")))
        for format in arguments.formats:
            time_conversions(bench, f"{shape} {kind}", weights, format)
            time_matmuls(bench, f"{shape} {kind}", weights, format)
    bench.report.print_summary()


if __name__ == "__main__":
    main()
