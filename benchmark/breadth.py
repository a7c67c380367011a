"""Times each feature through each interface, at sizes that nothing was tuned for."""

import argparse
import copy
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from timing import ROUNDS, Call, measure_interleaved
from workloads import Array

import mxq

TOOLS_DIRECTORY = Path("build/bin")
# M, N and K.
SIZES = {"tiny": (3, 10, 40), "huge": (7, 50257, 1600), "narrow": (5, 1000003, 48)}


def sample_normal(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def measure_seconds(call: Call) -> float:
    call()
    return measure_interleaved({"own": [call]})["own"]


def run_pinned(*command: object) -> str:
    """Pins the command to one core, since a compiled library has no thread count setting."""
    set_affinity = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    return subprocess.check_output([*map(str, command)], text=True, preexec_fn=set_affinity)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def format_operators(m: int, n: int, k: int) -> str:
    return f"""!x = tensor<{m}x{k}xf32>  !q = !mxq.tensor<{m}x{k}, q8>  !y = tensor<{m}x{n}xf32>
      !f = tensor<{n}x{k}xf32>  !w = !mxq.tensor<{n}x{k}, mxfp4>  !i = tensor<{m}xi64>
      func.func @quantize(%f: !f) -> !w {{ %w = mxq.quantize %f : !f to !w  return %w : !w }}
      func.func @dequantize(%w: !w) -> !f {{ %f = mxq.dequantize %w : !w to !f  return %f : !f }}
      func.func @gather(%w: !w, %i: !i) -> !x {{
        %x = mxq.gather %w, %i : !w, !i -> !x  return %x : !x }}
      func.func @matmul_q8(%x: !x, %w: !w) -> !y {{
        %q = mxq.quantize %x : !x to !q
        %y = mxq.scaled_matmul %q, %w : !q, !w -> !y  return %y : !y }}
      func.func @matmul_f32(%x: !x, %w: !w) -> !y {{
        %y = mxq.scaled_matmul %x, %w : !x, !w -> !y  return %y : !y }}"""


def time_interfaces(directory: Path, m: int, n: int, k: int) -> dict[str, list[float]]:
    (source := directory / "ops.mlir").write_text(format_operators(m, n, k))
    run_pinned(TOOLS_DIRECTORY / "mxq-compile", source, "-o", directory / "libops.so")
    c_times = run_pinned(
        TOOLS_DIRECTORY / "mxq-interfaces", directory / "libops.so", m, n, k
    ).split()
    program, x, floats = mxq.compile(source.read_text()), sample_normal(m, k), sample_normal(n, k)
    w = mxq.quantize(floats, "mxfp4")
    cases: dict[str, tuple[Callable[..., object], tuple[object, ...]]] = {
        "quantize": (partial(mxq.quantize, format="mxfp4"), (floats,)),
        "dequantize": (mxq.dequantize, (w,)),
        "gather": (mxq.gather, (w, np.arange(m))),
        "matmul_q8": (partial(mxq.scaled_matmul, quantize_lhs="q8"), (x, w)),
        "matmul_f32": (mxq.scaled_matmul, (x, w)),
    }
    times = {}
    for index, (name, (operator, arguments)) in enumerate(cases.items()):
        flags = f"--function={name}", "--input=random", "--benchmark"
        (median,) = re.findall(
            r"median ([\d.]+)", run_pinned(TOOLS_DIRECTORY / "mxq-run", source, *flags)
        )
        times[name] = [
            measure_seconds(partial(each, *arguments)) for each in (operator, program[name])
        ]
        times[name] += [float(median) / 1e6, *map(float, c_times[index :: len(cases)])]
    return times


def report_interfaces(directory: Path) -> None:
    print_header("us a call", "size", "Python", "`mxq.compile`", "`mxq-run`", "C", "library")
    for size, shape in SIZES.items():
        # Separate processes cannot be interleaved finely, so host load may slow just one.
        rounds = [time_interfaces(directory, *shape) for _ in range(ROUNDS)]
        for name in rounds[0]:
            times = np.min([each[name] for each in rounds], axis=0)
            print_row(name, size, *(f"{1e6 * each:,.{int(each < 1e-4)}f}" for each in times))


def make_relayout_call(tensor: mxq.Tensor, layout: str) -> Call:
    plain = f"!mxq.tensor<?x?, {tensor.format}>"
    other = f"!mxq.tensor<?x?, {tensor.format}, layout = #mxq.{layout}>"
    main = mxq.compile(f"""func.func @main(%w: {plain}) -> {other} {{
      %p = mxq.relayout %w : {plain} to {other}  return %p : {other} }}""").main
    return partial(main, tensor)


def make_constant_module(floats: Array) -> bytes:
    (n, k), blob = floats.shape, floats.tobytes().hex()
    text = f"""!x = tensor<1x{k}xf32>  !f = tensor<{n}x{k}xf32>  !w = !mxq.tensor<{n}x{k}, mxfp4>
      func.func @main(%x: !x) -> tensor<1x{n}xf32> {{
        %f = arith.constant dense_resource<floats> : !f
        %w = mxq.quantize %f : !f to !w
        %y = mxq.scaled_matmul %x, %w : !x, !w -> tensor<1x{n}xf32>
        return %y : tensor<1x{n}xf32> }}
      {{-# dialect_resources: {{ builtin: {{ floats: "0x40000000{blob}" }} }} #-}}"""
    return subprocess.check_output(
        [TOOLS_DIRECTORY / "mxq-opt", "--emit-bytecode"], input=text.encode()
    )


def list_features(directory: Path, n: int, k: int) -> dict[str, Call]:
    """Returns the other features whose time is proportional to the number of values."""
    floats, saved = sample_normal(n, k), directory / "w.safetensors"
    w, columns = mxq.quantize(floats, "mxfp4"), np.asfortranarray(floats)
    packed, narrow = mxq.prepare(copy.copy(w)), w.to_narrow()
    np.save(directory / "f.npy", floats)
    (directory / "ops.mlir").write_text(format_operators(1, n, k))
    mxq.save({"w": w}, saved)
    tool = partial(
        run_pinned, TOOLS_DIRECTORY / "mxq-run", directory / "ops.mlir", "--function=quantize"
    )
    return {
        "`quantize`": partial(mxq.quantize, floats, "mxfp4"),
        "the same, transposed": partial(mxq.quantize, columns, "mxfp4"),
        "`prepare`, of a copy": lambda: mxq.prepare(copy.copy(w)),
        "`codes`, once packed": lambda: packed.codes,
        "`dequantize`, once packed": partial(mxq.dequantize, packed),
        "`to_narrow`": w.to_narrow,
        "`from_parts`, from that": partial(mxq.Tensor.from_parts, *narrow[:2], "mxfp4"),
        "`concatenate`": partial(mxq.concatenate, [w, w]),
        "`save`": partial(mxq.save, {"w": w}, directory / "new.safetensors"),
        "`load`, and a first use": lambda: mxq.gather(
            cast("mxq.Tensor", mxq.load(saved)["w"]), np.arange(1)
        ),
        "`relayout` to `scales_128x4`": make_relayout_call(w, "scales_128x4"),
        "`relayout` to `shuffled_16x16`": make_relayout_call(w, "shuffled_16x16"),
        "a matmul by floats, one row": partial(mxq.scaled_matmul, floats[:1], floats),
        "`compile`, with constant weights": partial(mxq.compile, make_constant_module(floats)),
        "`mxq-run`, from and to `.npy`": partial(
            tool, f"--input={directory / 'f.npy'}", f"--output={directory / 'out.npy'}"
        ),
        "`mxq-run --input=random`": partial(tool, "--input=random"),
    }


def measure_best_of_two(call: Call) -> float:
    def measure_once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(measure_once(), measure_once())


def report_features(directory: Path) -> None:
    (_, n, k), times = SIZES["huge"], []
    for rows in n // 10, n:
        times.append(
            {name: measure_best_of_two(f) for name, f in list_features(directory, rows, k).items()}
        )
    print_header("ms", f"{n // 10} x {k}", f"{n} x {k}")
    for name in times[0]:
        print_row(name, *(f"{1e3 * each[name]:,.1f}" for each in times))


def main() -> None:
    sections = {"interfaces": report_interfaces, "features": report_features}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=sections, choices=sections)
    mxq.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        for name in parser.parse_args().only:
            sections[name](Path(directory))


if __name__ == "__main__":
    main()
