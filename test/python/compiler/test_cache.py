"""The cache of machine code on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxq
from mxq_testing.ir import format_function
from mxq_testing.processes import run_python

X = np.arange(4, dtype="f4")


def compile_scaling(factor, target="cpu"):
    body = f"""%c = arith.constant dense<{factor}.0> : tensor<4xf32>
      %r0 = arith.mulf %a0, %c : tensor<4xf32>"""
    return mxq.compile(format_function(["tensor<4xf32>"], body, "tensor<4xf32>"), target)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MXQ_CACHE_DIR", str(tmp_path / "a cache"))
    return tmp_path / "a cache"


def list_entries(directory):
    return {file: file.stat().st_ino for file in directory.glob("llvmcache-*")}


def test_each_program_and_target_has_an_entry(cache):
    for _ in range(2):
        for factor, target in (2, "cpu"), (3, "cpu"), (2, "x86-64"):
            assert compile_scaling(factor, target).main(X)[1] == factor
    assert len(list_entries(cache)) == 3
    # One entry for the host code, and one for the kernel.
    compile_scaling(2, "sm_80")
    assert len(list_entries(cache)) == 5
    assert cache.stat().st_mode & 0o077 == 0


def test_concurrent_processes_share_the_cache(cache):
    code = """import mxq, numpy as np; x = np.ones((2, 64), "f4")
print(mxq.scaled_matmul(x, mxq.quantize(x, "mxfp4"))[0, 0])"""
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run_python, [code] * 4)) == {"64.0\n"}
    before = list_entries(cache)
    assert run_python(code) == "64.0\n"
    assert list_entries(cache) == before
    assert len(before) == 3


@pytest.mark.parametrize("corruption", ["empty", "truncated", "flipped", "swapped"])
def test_corrupt_entry_is_rebuilt(cache, corruption):
    compile_scaling(3)
    (other,) = list_entries(cache)
    compile_scaling(2)
    (file,) = list_entries(cache).keys() - {other}
    original = file.read_bytes()
    flipped = original[:200] + bytes([original[200] ^ 1]) + original[201:]
    kinds = {
        "empty": b"",
        "truncated": original[:-9],
        "flipped": flipped,
        "swapped": other.read_bytes(),
    }
    file.write_bytes(kinds[corruption])
    assert compile_scaling(2).main(X)[1] == 2
    assert file.read_bytes() == original


@pytest.mark.parametrize("kind", ["off", "a file", "open to all", "open to the group"])
def test_unusable_cache_directory_is_ignored(cache, monkeypatch, kind):
    if kind == "off":
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
        os.environ["MXQ_CACHE_DIR"] = ""
    elif kind == "a file":
        cache.touch()
    else:
        cache.mkdir()
        cache.chmod(0o777 if kind == "open to all" else 0o775)
    assert compile_scaling(2).main(X)[1] == 2
    assert not list(cache.parent.rglob("llvmcache*"))


def test_entries_are_private_under_any_umask(cache):
    previous = os.umask(0)
    try:
        compile_scaling(2)
    finally:
        os.umask(previous)
    assert [path.stat().st_mode & 0o777 for path in (cache, *list_entries(cache))] == [0o700, 0o600]


def test_group_writable_entry_is_replaced(cache):
    compile_scaling(2)
    ((file, inode),) = list_entries(cache).items()
    file.chmod(0o620)
    assert compile_scaling(2).main(X)[1] == 2
    assert file.stat().st_ino != inode
    assert file.stat().st_mode & 0o777 == 0o600
