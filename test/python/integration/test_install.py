"""The installed package. Only `make test-wheel` runs these, since they build it twice."""

import os
import re
import subprocess

import pytest

from mxq_testing.paths import REPOSITORY_ROOT, find_llvm_tool
from mxq_testing.processes import run_command

pytestmark = pytest.mark.skipif("MXQ_TEST_INSTALL" not in os.environ, reason="builds a wheel")

USAGE_SCRIPT = """
import mxq, numpy as np
x = np.ones((2, 64), "f4")
assert mxq.scaled_matmul(x, mxq.quantize(x, "mxfp4"))[0, 0] == 64
"""
OTHER_LLVM_USERS = {
    "torch": "import torch; assert torch.compile(torch.sin)(torch.ones(3)).all()",
    "triton": "from triton._C.libtriton import llvm; llvm.init_targets()",
    "jax": "import jax; assert jax.jit(jax.numpy.sin)(1.0) > 0",
    "llvm": "import ctypes; ctypes.CDLL({library!r}, ctypes.RTLD_GLOBAL).LLVMContextCreate()",
}


class VirtualEnvironment:
    def __init__(self, directory, *requirements):
        self.directory = directory
        run_command(REPOSITORY_ROOT / "build-wheel/env/bin/python", "-m", "venv", directory)
        self.run_shell('pip install --quiet "$@"', *requirements)

    def run_shell(self, script, *arguments):
        variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        variables["PATH"] = f"{self.directory / 'bin'}:/usr/bin:/bin"
        command = ["sh", "-ec", script, "sh", *arguments]
        return subprocess.check_output(command, cwd=self.directory, env=variables, text=True)

    def assert_works(self):
        self.run_shell("python -c \"$1; np.save('w', x)\"", USAGE_SCRIPT.strip())
        assert "nvfp4" in self.run_shell("mxq analyze w.npy")
        output = self.run_shell(
            """mxq-opt "$1" --mxq-lower
            mxq-run "$1" --input=random --check
            mxq-compile "$1" --target=sm_90a --emit=asm
            mxq-compile "$1" -o libmlp.so
            cat mlp.h""",
            REPOSITORY_ROOT / "examples/embedding/mlp.mlir",
        )
        for expected in "llvm.func @forward", "every op agrees", ".entry", "mlp_release":
            assert expected in output


@pytest.fixture(scope="module")
def wheel():
    (file,) = (REPOSITORY_ROOT / "dist").glob("mxq-*.whl")
    return file


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    return VirtualEnvironment(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture(scope="module")
def environment_with_frameworks(environment):
    environment.run_shell("pip install --quiet torch triton jax")
    return environment


def test_installed_wheel_works(wheel, environment):
    environment.assert_works()
    assert wheel.stat().st_size < 50e6
    (package,) = environment.directory.glob("lib/*/site-packages/mxq")
    assert (package / "py.typed").exists()
    (library,) = package.glob("*.so")
    assert re.findall(r"\S+$", run_command("nm", "-D", "--defined-only", library).stdout, re.M) == [
        "PyInit__native"
    ]


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("name", OTHER_LLVM_USERS)
def test_mxq_coexists_with_another_llvm(environment_with_frameworks, name, is_first):
    other = OTHER_LLVM_USERS[name].format(library=str(find_llvm_tool("../lib/libLLVM.so")))
    steps = ["import mxq", other, USAGE_SCRIPT] if is_first else [other, USAGE_SCRIPT, other]
    assert (
        environment_with_frameworks.run_shell(
            'MXQ_CACHE_DIR= python -c "$1"; echo ok', "\n".join(steps)
        )
        == "ok\n"
    )


def test_install_from_git_works(tmp_path):
    VirtualEnvironment(tmp_path, f"git+{REPOSITORY_ROOT.as_uri()}").assert_works()
