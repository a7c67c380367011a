"""Checks the program of one seed, and shrinks a failure to a lit test."""

import os
import signal
import subprocess
import sys
import tempfile
import traceback

import numpy as np

from mxq_testing.fuzz.compare import check_program, is_unsupported_schedule, sample_backends
from mxq_testing.fuzz.generator import generate_program

TIMEOUT_SECONDS = 120


def find_failure(program, backend):
    """Checks `program` in a child process, which may crash. Returns its log, or 0 on success."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        if (child := os.fork()) == 0:
            os.dup2(log.fileno(), sys.stderr.fileno())
            signal.alarm(TIMEOUT_SECONDS)
            try:
                check_program(program, backend)
            except Exception:
                traceback.print_exc(limit=2)
                sys.stderr.flush()
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        return status and f"{log.read()}status {status}"


def shrink_program(program, backend, failure):
    for smaller in program.iterate_reductions():
        if new_failure := find_failure(smaller, backend):
            return shrink_program(smaller, backend, new_failure)
    return program, failure


def write_lit_test(file, program, backend, failure):
    flags = ["--check", f"--target={backend.target}", *["--portable"] * backend.portable]
    flags += ["--simulate"] * backend.simulate
    for index, step in enumerate(program.arguments):
        np.save(data := file.with_name(f"{file.stem}-{index}.npy"), step.data)
        flags.append(f"--input=%S/{data.name}")
    comments = "".join(f"// {line}\n" for line in failure.splitlines())
    file.write_text(f"// RUN: mxq-run %s {' '.join(flags)}\n{comments}\n{program.to_mlir()}")
    return flags


def check_seed_with_tools(tools, directory, seed):
    """Uses the mxq-run in `tools`, such as a sanitizer build. Returns the failing test or None."""
    program, file = generate_program(seed), directory / f"seed{seed}.mlir"
    for backend in sample_backends(seed):
        flags = [
            flag.replace("%S", str(directory))
            for flag in write_lit_test(file, program, backend, "")
        ]
        result = subprocess.run([tools / "mxq-run", file, *flags], capture_output=True, text=True)
        if result.returncode and not is_unsupported_schedule(backend, result.stderr):
            write_lit_test(file, program, backend, result.stderr)
            return file
    for each in file, *directory.glob(f"{file.stem}-*.npy"):
        each.unlink()
    return None


def check_seed(directory, seed):
    program = generate_program(seed)
    # Forked children then inherit the compiled kernels that quantize the arguments.
    for step in program.arguments:
        step.make_argument()
    for backend in sample_backends(seed):
        if failure := find_failure(program, backend):
            smallest, failure = shrink_program(program, backend, failure)
            write_lit_test(file := directory / f"seed{seed}.mlir", smallest, backend, failure)
            return file
    return None
