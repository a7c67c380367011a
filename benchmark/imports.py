"""Times imported programs beside other compilers, and the compiling of large modules."""

import argparse
import itertools
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from import_peers import Candidate, compile_with_iree, compile_with_jax, compile_with_upstream
from report import Goal, Report, format_times
from timing import measure_interleaved
from workloads import check_relative_error, dequantize_with_numpy, make_weights

import mxq
from mxq_testing.paths import TOOLS_DIRECTORY

# M, N and K, and the goal against upstream.
CASES = {(1, 4096, 4096): 100, (128, 1024, 1024): 500}
FP4, E8M0 = "f4E2M1FN", "f8E8M0FNU"


def format_function(types: list[str], result: str, body: str) -> str:
    arguments = ", ".join(f"%a{i}: {each}" for i, each in enumerate(types))
    return f"func.func @matmul({arguments}) -> {result} {{ {body}\n return %y : {result} }}"


def format_linalg_matmul(m: int, n: int, k: int) -> tuple[str, list[str]]:
    codes = [f"tensor<{rows}x{k // 32}x32x{FP4}>" for rows in (m, n)]
    scales = [f"tensor<{rows}x{k // 32}x{E8M0}>" for rows in (m, n)]
    result = f"tensor<{m}x{n}xf32>"
    indices = "m, g, e", "n, g, e", "m, g", "n, g", "m, n"
    body = f"""%y = linalg.generic {{
        indexing_maps = [{", ".join(f"affine_map<(m, n, g, e) -> ({i})>" for i in indices)}],
        iterator_types = ["parallel", "parallel", "reduction", "reduction"]}}
        ins(%a0, %a1, %a2, %a3 : {", ".join(codes + scales)}) outs(%a4 : {result}) {{
      ^bb0(%p: {FP4}, %q: {FP4}, %s: {E8M0}, %t: {E8M0}, %sum: f32):
        %lhs = arith.scaling_extf %p, %s : {FP4}, {E8M0} to f32
        %rhs = arith.scaling_extf %q, %t : {FP4}, {E8M0} to f32
        %term = arith.mulf %lhs, %rhs : f32
        %next = arith.addf %sum, %term : f32
        linalg.yield %next : f32
      }} -> {result}"""
    types = [*codes, *scales, result]
    return format_function(types, result, body), types


def format_mxq_matmul(m: int, n: int, k: int) -> str:
    operand_types = [f"!mxq.tensor<{rows}x{k}, mxfp4>" for rows in (m, n)]
    result = f"tensor<{m}x{n}xf32>"
    types = ", ".join(operand_types)
    body = f"%y = mxq.scaled_matmul %a0, %a1 acc(%a2 : {result}) : {types} -> {result}"
    return format_function([*operand_types, result], result, body)


def time_import(report: Report, sizes: tuple[int, int, int], directory: Path) -> None:
    m, n, k = sizes
    x, w = (mxq.quantize(make_weights("gaussian", rows, k), "mxfp4") for rows in (m, n))
    source, types = format_linalg_matmul(m, n, k)
    zeros = np.zeros((m, n), np.float32)
    # Imported weights are one argument, as they are packed once.
    arguments = x.codes.reshape(m, -1, 16), w, x.scales, zeros
    peers = {"IREE": compile_with_iree(source, types, x, w), "JAX": compile_with_jax(x, w)}
    candidates: dict[str, Candidate] = {
        "upstream": compile_with_upstream(source, x, w, directory),
        **peers,
        "imported": partial(mxq.compile(source).matmul, *arguments),
        "native": partial(mxq.compile(format_mxq_matmul(m, n, k)).matmul, x, w, zeros),
    }
    for name, call in candidates.items():
        check_relative_error(
            f"{name}'s matmul",
            call(),
            dequantize_with_numpy(x).astype(np.float64) @ dequantize_with_numpy(w).T,
            1e-5,
        )
    seconds = measure_interleaved({name: [call] for name, call in candidates.items()})

    imported_seconds = seconds["imported"]
    for goal, figure in (
        (
            Goal(f"M = {m}, over native", 1.05, "x the time", True),
            imported_seconds / seconds["native"],
        ),
        (Goal(f"M = {m}, upstream", CASES[sizes], "x"), seconds["upstream"] / imported_seconds),
        (
            Goal(f"M = {m}, IREE or JAX", 2, "x"),
            min(map(seconds.__getitem__, peers)) / imported_seconds,
        ),
    ):
        report.add(goal, figure, format_times(seconds))


def compile_library(path: Path) -> tuple[float, int]:
    """Returns the compile time in seconds, and the peak resident bytes."""
    start = time.perf_counter()
    command = TOOLS_DIRECTORY / "mxq-compile", path, "-o", path.with_name("libmodel.so")
    with subprocess.Popen(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{path.name} did not compile")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def write_layers(path: Path, widths: list[int], are_constants: bool) -> int:
    """Writes a chain of layers. Returns the size of its constants in bytes."""
    states = [f"tensor<?x{width}xf32>" for width in widths]
    types, body, blobs = states[:1], "", {}
    for i, (k, n) in enumerate(itertools.pairwise(widths)):
        kind, rows = f"!mxq.tensor<{n}x{k}, mxfp4>", f"!mxq.tensor<?x{k}, q8>"
        if are_constants:
            parts = {f"codes{i}": k // 2, f"scales{i}": k // 32}
            for name, size in parts.items():
                blobs[name] = n * size
                body += f"%{name} = arith.constant dense_resource<{name}> : tensor<{n}x{size}xi8>\n"
            storage_types = ", ".join(f"tensor<{n}x{size}xi8>" for size in parts.values())
            body += f"%a{i + 1} = mxq.assemble %codes{i}, %scales{i} : {storage_types} to {kind}\n"
        else:
            types.append(kind)
        body += f"""%q{i} = mxq.quantize {f"%x{i}" if i else "%a0"} : {states[i]} to {rows}
          %p{i} = mxq.scaled_matmul %q{i}, %a{i + 1} : {rows}, {kind} -> {states[i + 1]}
          {"%y" if i == len(widths) - 2 else f"%x{i + 1}"} = math.tanh %p{i} : {states[i + 1]}\n"""

    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(format_function(types, states[-1], body) + "{-# dialect_resources: { builtin: {")
        for i, (name, size) in enumerate(blobs.items()):
            # A blob starts with its alignment.
            file.write(f'{"," * bool(i)} {name}: "0x40000000{rng.bytes(size).hex()}"')
        file.write("} } #-}")
    return sum(blobs.values())


def time_compilation(report: Report, directory: Path) -> None:
    text, bytecode = directory / "model.mlir", directory / "model.mlirbc"
    widths = [256, 512, 384, 640, 128, 768, 320] * 120
    seconds = []
    for layers in 200, 800:
        write_layers(text, widths[: layers + 1], are_constants=False)
        seconds.append(compile_library(text)[0])
    report.add(Goal("200 layers of 7 shapes", 10, "s", True), seconds[0], "")
    report.add(Goal("800 layers, over 200", 4, "x the time", True), seconds[1] / seconds[0], "")

    size = write_layers(text, [8192] * 61, are_constants=True)
    subprocess.run(
        [TOOLS_DIRECTORY / "mxq-opt", text, "--emit-bytecode", "-o", bytecode], check=True
    )
    duration, peak = compile_library(bytecode)
    goal = Goal(f"{size / 2**30:.1f} GiB of constants", 3, "x in memory", True)
    report.add(goal, peak / size, f"{duration:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    cpus = os.sched_getaffinity(0)
    # Every runtime sizes its pool by the affinity.
    os.sched_setaffinity(0, sorted(cpus)[: parser.parse_args().threads])
    report = Report()
    with tempfile.TemporaryDirectory() as directory:
        for sizes in CASES:
            time_import(report, sizes, Path(directory))
        os.sched_setaffinity(0, cpus)
        time_compilation(report, Path(directory))
    report.print_summary()


if __name__ == "__main__":
    main()
