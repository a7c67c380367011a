"""A short run of the program generator. `make fuzz` runs many more seeds."""

import subprocess

import pytest

from mxq_testing.fuzz import runner
from mxq_testing.fuzz.compare import check_program, sample_backends
from mxq_testing.fuzz.generator import generate_program
from mxq_testing.paths import TOOLS_DIRECTORY


@pytest.mark.parametrize("seed", range(20))
def test_generated_program_matches_reference(seed):
    for backend in sample_backends(seed):
        check_program(generate_program(seed), backend)


def test_failure_shrinks_to_lit_test(tmp_path, monkeypatch):
    def has_matmul(program, _):
        return "a failure" * ("scaled_matmul" in program.to_mlir())

    monkeypatch.setattr(runner, "find_failure", has_matmul)
    seed = next(
        seed for seed in range(99) if generate_program(seed).to_mlir().count("scaled_matmul") > 1
    )
    text = runner.check_seed(tmp_path, seed).read_text()
    assert text.count("scaled_matmul") == 1
    command = text.splitlines()[0].removeprefix("// RUN: ")
    command = command.replace("%s", f"seed{seed}.mlir").replace("%S", ".")
    tool, *arguments = command.split()
    output = subprocess.check_output([TOOLS_DIRECTORY / tool, *arguments], cwd=tmp_path)
    assert b"every op agrees" in output
