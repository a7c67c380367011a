"""Locations of the repository, the build and external tools."""

import os
import re
import sysconfig
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[3]
EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
# Third-party test data, which is not part of the repository.
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
BUILD_DIRECTORY = Path(os.environ.get("MXQ_BUILD", REPOSITORY_ROOT / "build"))
TOOLS_DIRECTORY = BUILD_DIRECTORY / "bin"
CUDA_DIRECTORY = Path(sysconfig.get_path("purelib")) / "nvidia" / "cu13"


def find_llvm_tool(name: str) -> Path:
    cache = (BUILD_DIRECTORY / "CMakeCache.txt").read_text()
    return Path(re.findall(r"^MLIR_DIR:\w+=(.*)", cache, re.MULTILINE)[0]).parents[2] / "bin" / name
