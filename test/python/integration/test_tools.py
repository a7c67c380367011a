"""The command-line tools, with .npy files that NumPy writes and reads."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mxq
from mxq_testing.assertions import assert_same_floats
from mxq_testing.formats import bf16, f32
from mxq_testing.inputs import sample_normal
from mxq_testing.ir import format_matmul
from mxq_testing.processes import run_command, run_opt

MODULE = """
func.func @linear(%x: tensor<?x40xf32>, %w: !mxq.tensor<9x40, nvfp4>) -> tensor<?x9xf32> {
  %y = mxq.scaled_matmul %x, %w : tensor<?x40xf32>, !mxq.tensor<9x40, nvfp4> -> tensor<?x9xf32>
  return %y : tensor<?x9xf32>
}
func.func @narrow(%x: tensor<?xbf16>) -> (!mxq.tensor<?, mxfp4>, tensor<?xbf16>) {
  %a = mxq.quantize %x : tensor<?xbf16> to !mxq.tensor<?, mxfp4>
  return %a, %x : !mxq.tensor<?, mxfp4>, tensor<?xbf16>
}
"""
X, W = sample_normal(3, 40), sample_normal(9, 40)
LINEAR_FLAGS = ["--function=linear", "--input=x.npy", "--input=w é.npy", "--output=y.npy"]


@pytest.fixture
def run_tool(build_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "module.mlir").write_text(MODULE, newline="\r\n")
    np.save("x.npy", X)
    np.save("w é.npy", W)
    return lambda *flags: subprocess.run(
        [build_directory / "bin" / "mxq-run", "module.mlir", *flags], capture_output=True, text=True
    )


@pytest.mark.parametrize("saved", [X, np.asfortranarray(X), X.astype(">f4")])
def test_mxq_run_checks_and_writes_result(run_tool, saved):
    np.save("x.npy", saved)
    result = run_tool(*LINEAR_FLAGS, "--check")
    assert (result.returncode, result.stderr) == (0, "")
    assert "every op agrees" in result.stdout
    assert_same_floats(np.load("y.npy"), mxq.scaled_matmul(X, mxq.quantize(W, "nvfp4")))


def test_mxq_run_writes_bf16_and_quantized_results(run_tool):
    x = X[0].astype(bf16)
    np.save("x.npy", x)
    assert not run_tool(
        "--function=narrow", "--input=x.npy", "--output=a.npy", "--output=b.npy"
    ).stderr
    assert_same_floats(np.load("a.npy"), mxq.dequantize(mxq.quantize(x, "mxfp4")))
    assert_same_floats(np.load("b.npy").view(bf16), x)


def test_mxq_run_benchmarks_random_inputs(run_tool):
    result = run_tool("--function=linear", "--input=random", "--dynamic-size=5", "--benchmark")
    assert "result 0: [5, 9]" in result.stdout
    assert "benchmark: median" in result.stdout


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: np.save(path, X.astype("f8")), "the array must hold f32, got f64"),
        (lambda path: np.save(path, X.T), "the array must have shape [?, 40], got [40, 3]"),
        (lambda path: np.save(path, X.astype("c8")), "unsupported dtype '<c8'"),
        (lambda path: np.save(path, np.zeros(2, [("a", f32)])), "does not describe a plain array"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "needs 480 bytes of data"),
        (lambda path: path.write_bytes(path.read_bytes()[:30]), "ends within its header"),
        (lambda path: path.write_text("1,2"), "not a .npy file"),
        (lambda path: path.unlink(), "No such file"),
    ],
)
def test_invalid_input_error_names_the_file(run_tool, tmp_path, corrupt, message):
    corrupt(tmp_path / "x.npy")
    result = run_tool(*LINEAR_FLAGS)
    assert result.returncode == 1
    assert result.stderr.startswith("error: --input=x.npy: ")
    assert message in result.stderr
    assert not (tmp_path / "y.npy").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input=random"], "one of the public functions: [linear, narrow]"),
        (LINEAR_FLAGS[:2], "@linear takes 2 arguments, but got 1 --input"),
        ([*LINEAR_FLAGS, "--output=z.npy"], "@linear has 1 results, but got 2 --output"),
    ],
)
def test_invalid_flags_are_reported(run_tool, flags, message):
    result = run_tool(*flags)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("flags", [[], ["--target=sm_100a", "--simulate"]], ids=["cpu", "gpu"])
def test_tuner_writes_fastest_measured_schedule(build_directory, tmp_path, flags):
    command, tuned = (
        [build_directory / "bin" / "mxq-run", "--input=random", *flags],
        tmp_path / "tuned.mlir",
    )
    source = format_matmul("mxfp4", "mxfp4", (24, 64, 256))
    log = run_command(*command, "-", f"--tune={tuned}", source=source).stderr
    costs = {name: float(cost) for name, cost in re.findall(r"(#mxq.*>): ([\d.]+)", log)}
    assert len(costs) > 8
    assert "rejected" not in log
    (chosen,) = re.findall(r"#mxq.\w+_schedule<.*?>", tuned.read_text())
    assert costs[chosen] <= 1.02 * min(costs.values()) + 0.1
    assert "every op agrees" in run_command(*command, tuned, "--check").stdout


@pytest.mark.parametrize("alias", ["name", "symbolic link", "hard link"])
@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        ("mxq-opt module.mlir -o {}", "module.mlir"),
        ("mxq-compile module.mlir --emit=asm -o {}", "module.mlir"),
        ("mxq-run module.mlir --function=narrow --input=random --output={}", "module.mlir"),
        ("mxq-run module.mlir --function=linear --input=random --tune={}", "module.mlir"),
        ("mxq-run module.mlir --function=narrow --input=x.npy --output={}", "x.npy"),
    ],
)
@pytest.mark.usefixtures("run_tool")
def test_output_does_not_replace_an_input(build_directory, command, input_name, alias):
    path, output = Path(input_name), Path(f"./{input_name}" if alias == "name" else "alias")
    if alias != "name":
        (output.symlink_to if alias == "symbolic link" else output.hardlink_to)(path)
    contents = path.read_bytes()
    tool, *flags = command.format(output).split()
    result = subprocess.run(
        [build_directory / "bin" / tool, *flags], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert f"the output '{output}' would replace the input '{input_name}'" in result.stderr
    assert path.read_bytes() == contents


def test_failed_mxq_opt_keeps_previous_output(tmp_path):
    (output := tmp_path / "output.mlir").write_text("previous")
    assert run_opt("invalid", "-o", output).returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]
