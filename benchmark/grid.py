"""Times every kind of operand, rule and shape on a CPU. docs/performance.md has the method."""

import argparse
import copy
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import dense
import ml_dtypes
import numpy as np
from peers import Engine, Ggml, IkLlama
from report import Goal, Report, format_times
from timing import DRAM_BYTES, Call, Roofline, measure_interleaved
from workloads import KINDS, Array, allocate_aligned_zeros, check_relative_error, make_weights

import mxq
from mxq._checkpoints.gguf_file import to_structs

FLOATS: dict[str, Any] = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}
FORMATS = ("mxfp4", "nvfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxint8", "q8")
INTEGER_PAIRS = (("mxfp4", "mxfp4"), ("q8", "mxfp6_e2m3"), ("q8", "mxint8"), ("nvfp4", "nvfp4"))
FP8 = "mxfp8_e4m3"
# The smallest scale byte that is outside the range of any fast path.
EXTREME_SCALE = 148


def make_operand(values: Array, kind: str) -> Any:
    return values.astype(FLOATS[kind]) if kind in FLOATS else mxq.quantize(values, kind)


def to_float64(operand: Any) -> Array:
    values: Array = mxq.dequantize(operand) if isinstance(operand, mxq.Tensor) else operand
    return values.astype(np.float64)


def sample_rows(rows: int, size_k: int) -> Array:
    return np.random.default_rng(1).standard_normal((rows, size_k), np.float32)


def make_cold_copies(tensor: mxq.Tensor) -> list[mxq.Tensor]:
    return [mxq.prepare(copy.copy(tensor)) for _ in range(-(-DRAM_BYTES // tensor.nbytes))]


def make_mxq_calls(x: Any, copies: Iterable[mxq.Tensor], **options: Any) -> list[Call]:
    """Checks a few rows of the result. Returns calls that write to one output array."""
    first, *_ = copies
    out = allocate_aligned_zeros((x.shape[0], first.shape[0]))
    mxq.scaled_matmul(x, first, out=out, **options)
    lhs = make_operand(x, options["quantize_lhs"]) if options else x
    check_relative_error(
        "mxq's matmul", out[:2, :256], to_float64(lhs)[:2] @ to_float64(first)[:256].T, 1e-5
    )
    return [partial(mxq.scaled_matmul, x, each, out=out, **options) for each in copies]


def format_layer(rows: object, n: object, k: object, tail: str = "", result: str = "!y") -> str:
    return f"""!x = tensor<{rows}x{k}xf32>  !q = !mxq.tensor<{rows}x{k}, q8>
      !w = !mxq.tensor<{n}x{k}, mxfp4>  !y = tensor<{rows}x{n}xf32>
      func.func @main(%x: !x, %w: !w, %other: !y) -> {result} {{
        %q = mxq.quantize %x : !x to !q
        %y = mxq.scaled_matmul %q, %w : !q, !w -> !y
        {tail}
        return {"%z" if tail else "%y"} : {result}
      }}"""


class Grid:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.report, self.roofline = Report(), Roofline(arguments.roofline)
        self.ggml = Ggml()
        self.engines = [self.ggml, *map(IkLlama, filter(None, [arguments.ik_llama]))]
        self.avx2_peer = arguments.avx2_peer and IkLlama(arguments.avx2_peer)
        self.set_threads(1)

    def set_threads(self, count: int) -> None:
        mxq.set_num_threads(count)
        dense.set_threads(count)
        for engine in filter(None, [*self.engines, self.avx2_peer]):
            engine.set_threads(count)

    def compare_with_peers(
        self, goal: Goal, label: str, mxq_calls: list[Call], peers: dict[str, list[Call]]
    ) -> None:
        seconds = measure_interleaved({"mxq": mxq_calls} | peers)
        detail = f"{label}: {format_times(seconds)}"
        ratio = min(each for name, each in seconds.items() if name != "mxq") / seconds["mxq"]
        self.report.add(goal, 1 / ratio if goal.is_upper else ratio, detail)

    def make_peer_calls(
        self, engines: Iterable[Engine], x: Array, w: mxq.Tensor
    ) -> dict[str, list[Call]]:
        loaded = {e: e.load(to_structs(w)[0], "mxfp4", w.shape[1], 1) for e in engines}
        return {e.name: e.make_matmul_calls(copies, x)[0] for e, copies in loaded.items()}

    def time_integers(self, label: str, weights: Array) -> None:
        dots, operations = self.roofline.make_int8_dot_call(1)
        for (lhs_type, rhs_type), rows in itertools.product(INTEGER_PAIRS, (64, 512)):
            x = make_operand(sample_rows(rows, weights.shape[1]), lhs_type)
            w = make_operand(weights, rhs_type)
            seconds = measure_interleaved({"mxq": make_mxq_calls(x, [w]), "peak": [dots]})
            fraction = 2 * rows * weights.size / seconds["mxq"] / (operations / seconds["peak"])
            bound = {"mxfp4": 85 if rows == 512 else 75, "nvfp4": 55}.get(rhs_type, 70)
            goal = Goal(f"{lhs_type} x {rhs_type}, M = {rows}", bound, "% int8 peak")
            self.report.add(goal, 100 * fraction, label)
        scales = make_operand(weights, "mxfp4").scales
        panels = np.maximum.reduceat(scales.max(axis=1), range(0, len(scales), 32))
        print(f"{label}: {np.mean(panels < EXTREME_SCALE):.1%} of panels take the shortcut")

    def time_floats(self, label: str, weights: Array) -> None:
        for dtype, rows in itertools.product(dense.DTYPES, (64, 512)):
            x = sample_rows(rows, weights.shape[1])
            pairs = [(dtype, each) for each in ("mxfp4", "nvfp4", "mxfp6_e3m2", FP8, "q8")]
            mxq_calls = {
                f"{lhs_type} x {rhs_type}": make_mxq_calls(
                    make_operand(x, lhs_type), [make_operand(weights, rhs_type)]
                )
                for lhs_type, rhs_type in pairs + [(FP8, FP8)] * (dtype == "bf16")
            }
            peers = dense.make_matmul_calls(x, weights, dtype, is_cold=False)
            seconds = measure_interleaved(mxq_calls | peers)
            for name in mxq_calls:
                goal = Goal(f"{name}, M = {rows}", 0.95, f"x dense {dtype}")
                self.report.add(goal, min(map(seconds.__getitem__, peers)) / seconds[name], label)

    def time_streams(self, label: str, weights: Array) -> None:
        x = sample_rows(1, weights.shape[1])
        for rhs_type in ("mxfp4", "nvfp4", "mxfp6_e2m3", FP8, "mxint8"):
            copies = make_cold_copies(make_operand(weights, rhs_type))
            mxq_calls = {
                lhs_type: make_mxq_calls(make_operand(x, lhs_type), copies)
                for lhs_type in ("q8", "bf16", "f32")
            }
            readers = self.roofline.make_read_calls(copies[0].nbytes, 1)
            seconds = measure_interleaved(mxq_calls | readers)
            for lhs_type in mxq_calls:
                fraction = min(map(seconds.__getitem__, readers)) / seconds[lhs_type]
                self.report.add(
                    Goal(f"{lhs_type} x {rhs_type}, M = 1", 80, "% bandwidth"),
                    100 * fraction,
                    label,
                )

    def time_avx2(self, label: str, weights: Array) -> None:
        if not self.avx2_peer:
            return print("a peer built for AVX2 is MISSING: pass --avx2-peer to time haswell")
        w = make_operand(weights, "mxfp4")
        main = mxq.compile(format_layer("?", *w.shape), "haswell").main
        for rows in (1, 16, 512):
            x = sample_rows(rows, w.shape[1])
            mxq_calls = partial(main, x, w, np.zeros((rows, w.shape[0]), np.float32))
            check_relative_error(
                "mxq's matmul",
                mxq_calls()[:1],
                to_float64(make_operand(x[:1], "q8")) @ to_float64(w).T,
                1e-5,
            )
            goal = Goal(f"haswell, q8 x mxfp4, M = {rows}", 1.5, "x peer")
            self.compare_with_peers(
                goal, label, [mxq_calls], self.make_peer_calls([self.avx2_peer], x, w)
            )
            self.avx2_peer.release()

    def time_quantizers(self, label: str, weights: Array) -> None:
        for dtype, format in itertools.product(FLOATS, FORMATS):
            x = make_operand(weights, dtype)
            readers = self.roofline.make_read_calls(x.nbytes, 1)
            seconds = measure_interleaved({"mxq": [partial(mxq.quantize, x, format)]} | readers)
            fraction = min(map(seconds.__getitem__, readers)) / seconds["mxq"]
            detail = f"{label}, {format}: {fraction:.0%} of bandwidth"
            self.report.add(
                Goal(f"quantize from {dtype}", 3, "G/s"), x.size / seconds["mxq"] / 1e9, detail
            )
        for format, rule in ("nvfp4", "four_over_six"), ("nvfp4", "mse"), ("mxfp4", "mse"):
            seconds = measure_interleaved({"mxq": [partial(mxq.quantize, weights, format, rule)]})
            goal = Goal(f"quantize {format}, {rule}", 0.25 if rule == "mse" else 1, "G/s")
            self.report.add(goal, weights.size / seconds["mxq"] / 1e9, label)
        peers = {"torchao": [dense.make_mxfp4_quantize_call(weights)]}
        self.compare_with_peers(
            Goal("quantize mxfp4", 20, "x torchao"),
            label,
            [partial(mxq.quantize, weights, "mxfp4")],
            peers,
        )

    def time_packing(self, label: str, weights: Array) -> None:
        for format in ("mxfp4", "nvfp4", FP8):
            tensor = make_operand(weights, format)
            plain = f"!mxq.tensor<?x?, {format}>"
            packed = f"!mxq.tensor<?x?, {format}, layout = #mxq.panels<32>>"
            pack = mxq.compile(f"""func.func @main(%w: {plain}) -> {packed} {{
              %p = mxq.relayout %w : {plain} to {packed}
              return %p : {packed} }}""").main
            peers: dict[str, list[Call]] = {"copy": [np.ones(tensor.nbytes, np.uint8).copy]}
            self.compare_with_peers(
                Goal("packing", 4, "x a copy", is_upper=True),
                f"{label}, {format}",
                [partial(pack, tensor)],
                peers,
            )

    def time_programs(self, label: str, weights: Array) -> None:
        (n, k), w = weights.shape, make_operand(weights, "mxfp4")
        swiglu = """%0 = arith.negf %other : !y  %1 = math.exp %0 : !y
          %one = arith.constant dense<1.0> : !y  %2 = arith.addf %1, %one : !y
          %3 = arith.divf %other, %2 : !y  %gated = arith.mulf %3, %y : !y"""
        for rows in (64, 512):
            operands = sample_rows(rows, k), w, sample_rows(rows, n)

            def call(*sizes: Any, operands: tuple[Any, ...] = operands) -> list[Call]:
                return [partial(mxq.compile(format_layer(*sizes)).main, *operands)]

            scaled = f"!mxq.tensor<{rows}x{n}, q8>"
            baseline = {"bare": call(rows, n, k)}
            for name, mxq_calls in {
                "a residual": call(rows, n, k, "%z = arith.addf %y, %other : !y"),
                "SwiGLU and quantize": call(
                    rows, n, k, f"{swiglu} %z = mxq.quantize %gated : !y to {scaled}", scaled
                ),
                "dynamic shapes": call("?", "?", "?"),
            }.items():
                self.compare_with_peers(
                    Goal(f"with {name}", 1.05, "x without", is_upper=True),
                    f"{label}, M = {rows}",
                    mxq_calls,
                    baseline,
                )
            unaligned = make_mxq_calls(
                sample_rows(rows - 1, k - 1),
                [make_operand(weights[1:, 1:], "mxfp4")],
                quantize_lhs="q8",
            )
            aligned = make_mxq_calls(operands[0], [w], quantize_lhs="q8")
            self.compare_with_peers(
                Goal("an odd shape", 1.15, "x aligned", is_upper=True),
                f"{label}, M = {rows}",
                unaligned,
                {"aligned": aligned},
            )

    def time_threads(self, label: str, weights: Array) -> None:
        def with_thread_count(count: int, call: Call) -> Call:
            def run() -> object:
                mxq.set_num_threads(count)
                return call()

            return run

        for lhs_type in ("q8", "bf16"):
            x = make_operand(sample_rows(512, weights.shape[1]), lhs_type)
            (call,) = make_mxq_calls(x, [make_operand(weights, "mxfp4")])
            goal = Goal(f"2 threads, {lhs_type} x mxfp4, M = 512", 1.85, "x one")
            self.compare_with_peers(
                goal, label, [with_thread_count(2, call)], {"one": [with_thread_count(1, call)]}
            )
        mxq.set_num_threads(1)

    def time_experts(self) -> None:
        """Times a layer of gpt-oss-20b, whose weights exceed the cache."""
        rng, (count, active, n, k) = np.random.default_rng(0), (32, 4, 5760, 2880)
        expert = make_operand(make_weights("gaussian", n, k), "mxfp4")
        parts = (np.tile(part, (count, 1, 1)) for part in (expert.codes, expert.scales))
        w = mxq.Tensor.from_parts(next(parts), next(parts), "mxfp4")
        loaded = self.ggml.load(np.tile(to_structs(expert)[0], (count, 1, 1)), "mxfp4", k, 1)
        for tokens in (1, 8, 64, 512):
            x = sample_rows(tokens, k)
            mxq_calls: list[Call] = []
            peer: list[Call] = []
            used = []
            for _ in range(8 if tokens < 64 else 1):
                choices = np.argsort(rng.random((tokens, count)))[:, :active].astype(np.int32)
                order = np.argsort(choices.ravel(), kind="stable")
                offsets = np.searchsorted(choices.ravel()[order], range(count + 1)).astype(np.int32)
                out, rows = allocate_aligned_zeros((tokens * active, n)), x[order // active]
                mxq_calls.append(
                    partial(mxq.grouped_matmul, rows, w, offsets, quantize_lhs="q8", out=out)
                )
                calls, read = self.ggml.make_expert_matmul_calls(loaded, x, choices)
                mxq_calls[-1]()
                check_relative_error("ggml's experts", read(np.zeros_like(out))[order], out, 2e-2)
                peer += calls
                used.append(len(np.unique(choices)))
            readers = self.roofline.make_read_calls(int(np.median(used)) * expert.nbytes, 1)
            seconds = measure_interleaved({"mxq": mxq_calls, "ggml": peer} | readers)
            fraction = min(map(seconds.__getitem__, readers)) / seconds["mxq"]
            goal = Goal(f"experts, {tokens} tokens", 2, "x ggml")
            self.report.add(goal, seconds["ggml"] / seconds["mxq"], f"{fraction:.0%} of bandwidth")
            self.ggml.release(keep=1)
        self.ggml.release()

    def time_random_shape(self, rng: np.random.Generator) -> None:
        """Only the peers get N and K rounded up, since they require it."""
        rows, n, k = np.exp2(rng.uniform([0, 6, 6], [9, 15, 15])).astype(int).tolist()
        weights = make_weights("gaussian", -(-n // 16) * 16, -(-k // 32) * 32)
        x = sample_rows(rows, -(-k // 32) * 32)
        mxq_calls = make_mxq_calls(
            x[:, :k].copy(), [make_operand(weights[:n, :k], "mxfp4")], quantize_lhs="q8"
        )
        peers = self.make_peer_calls(self.engines, x, make_operand(weights, "mxfp4"))
        peers |= dense.make_matmul_calls(x, weights, "bf16", is_cold=False)
        self.compare_with_peers(
            Goal("drawn shapes, q8 x mxfp4", 1, "x every peer"), f"{rows}x{n}x{k}", mxq_calls, peers
        )
        for engine in self.engines:
            engine.release()


SECTIONS = ("integers", "floats", "streams", "avx2", "quantizers", "packing", "programs", "threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roofline", type=Path, default=Path("build/lib/libMxqRoofline.so"))
    parser.add_argument("--ik-llama", type=Path, help="libggml.so of a native ik_llama.cpp")
    parser.add_argument("--avx2-peer", type=Path, help="the same, built for AVX2")
    parser.add_argument("--shapes", nargs="+", default=["4096x4096", "2880x2880"], metavar="NxK")
    parser.add_argument("--weights", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    section_names = (*SECTIONS, "experts", "drawn")
    parser.add_argument("--only", nargs="+", default=section_names, choices=section_names)
    arguments = parser.parse_args()

    grid = Grid(arguments)
    for shape, kind in zip(itertools.cycle(arguments.shapes), arguments.weights):
        weights = make_weights(kind, *map(int, shape.split("x")))
        for name in filter(arguments.only.__contains__, SECTIONS):
            section: Callable[[str, Array], None] = getattr(grid, f"time_{name}")
            section(f"{shape} {kind}", weights)
    if "experts" in arguments.only:
        grid.time_experts()
    rng = np.random.default_rng(arguments.seed)
    for _ in range(12 * ("drawn" in arguments.only)):
        grid.time_random_shape(rng)
    grid.report.print_summary()


if __name__ == "__main__":
    main()
