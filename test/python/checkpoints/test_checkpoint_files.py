"""Reading and writing checkpoints neither loses files nor leaves temporary ones."""

import contextlib
import copy
import errno
import json
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import mxq
from mxq._checkpoints.stored_array import StoredArray
from mxq_testing.assertions import assert_same_weights
from mxq_testing.checkpoints import LINEAR_WEIGHTS, make_float_weights, read_config, write_directory
from mxq_testing.cli import run_mxq
from mxq_testing.formats import f32
from mxq_testing.inputs import sample_normal


@pytest.fixture
def source(tmp_path):
    return write_directory(tmp_path / "source", make_float_weights())


@pytest.fixture
def output(source, tmp_path):
    run_mxq("quantize", source, tmp_path / "output")
    return tmp_path / "output"


def read_tree(directory):
    files = filter(Path.is_file, directory.rglob("*"))
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).write_text(text)


def write_shards(directory, count):
    for number in range(1, count + 1):
        file = directory / f"model-{number:05}-of-{count:05}.safetensors"
        mxq.save({f"layer{number}.weight": np.full((2, 32), number, f32)}, file)


@contextlib.contextmanager
def set_limit(kind, value):
    limits = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, limits)


def test_only_the_models_files_are_copied(source, tmp_path):
    copied = ["1_Pooling/config.json", "2_Dense/model.safetensors", "head/config.json", "LICENSE"]
    copied += ["additional_chat_templates/tools.jinja", "merges.txt", "tokenizer_config.json"]
    others = ["credentials.json", "notes.txt", "trainer_state.json", "modeling.py", ".env"]
    others += ["1_Pooling/run.py", "checkpoint-9/config.json", "adapter_config.json"]
    contents = {name: name for name in copied} | {
        "modules.json": '[{"path": ""}, {"path": "head"}]'
    }
    write_files(source, contents | dict.fromkeys(others, "private"))
    for flags in [], ["--overwrite"]:
        run_mxq("quantize", source, tmp_path / "output", *flags)
        tree = read_tree(tmp_path / "output")
        assert tree.keys() == {*contents, "config.json", "model.safetensors"}
        assert all(tree[name].decode() == text for name, text in contents.items())


def test_module_outside_the_model_is_rejected(source, tmp_path):
    write_files(source, {"modules.json": '[{"path": "../other"}]'})
    assert "outside the model" in run_mxq("quantize", source, tmp_path / "output", status=1)


def test_existing_output_requires_overwrite(source, output):
    assert "--overwrite replaces it" in run_mxq("quantize", source, output, status=1)
    run_mxq("quantize", source, output, "--overwrite", "--format", "q8")
    assert mxq.load(output)[LINEAR_WEIGHTS[0]].format == "q8"
    assert sorted(output.parent.iterdir()) == [output, source]


@pytest.mark.parametrize(
    "name",
    [
        *("notes.md", "model.fp16.safetensors", "model_backup.safetensors", "1_Pooling/notes.md"),
        *("model-00001-of-00001.safetensors", "model.safetensors.index.json", "tokenizer.json"),
    ],
)
def test_overwrite_keeps_other_files(source, output, name):
    write_files(source, {"1_Pooling/config.json": "{}"})
    write_files(output, {name: "{}"})
    before = read_tree(output)
    assert f"'{name}' would be lost" in run_mxq("quantize", source, output, "--overwrite", status=1)
    assert read_tree(output) == before


@pytest.mark.parametrize("has_index", [False, True])
def test_overwrite_removes_old_shards(source, tmp_path, has_index):
    (output := tmp_path / "output").mkdir()
    write_shards(output, 2)
    if has_index:
        weight_map = {file.name: file.name for file in output.iterdir()}
        write_files(
            output, {"model.safetensors.index.json": json.dumps({"weight_map": weight_map})}
        )
    run_mxq("quantize", source, output, "--overwrite")
    assert read_tree(output).keys() == {"config.json", "model.safetensors"}


def test_config_is_not_replaced_by_a_stub(output):
    before = read_config(output)
    with pytest.raises(FileExistsError, match=r"config\.json would be lost"):
        mxq.save(mxq.load(output), output, overwrite=True)
    mxq.save(mxq.load(output), output, like=output, overwrite=True)
    assert read_config(output) == before


def test_commands_keep_their_input(source, tmp_path):
    write_files(source, {"tokenizer.json": "{}"})
    for directory, target in (tmp_path / "links", source), (tmp_path / "chain", tmp_path / "links"):
        directory.mkdir()
        for file in target.iterdir():
            (directory / file.name).symlink_to(file)
    (tmp_path / "report.json").symlink_to(source / "tokenizer.json")
    before = read_tree(tmp_path)
    for arguments in (
        ["quantize", source, source, "--overwrite"],
        ["quantize", source, source / "model.safetensors", "--overwrite"],
        ["quantize", tmp_path / "links", source, "--overwrite"],
        ["convert", tmp_path / "chain", tmp_path / "links", "--overwrite"],
        ["analyze", source, "--json", source / "config.json"],
        ["analyze", source, "--csv", tmp_path / "report.json"],
    ):
        assert "holds the source" in run_mxq(*arguments, status=1)
    assert read_tree(tmp_path) == before


def test_output_that_shadows_a_checkpoint_is_rejected(tmp_path):
    write_shards(tmp_path, 2)
    for arguments in (
        ["quantize", tmp_path, tmp_path / "model.safetensors"],
        ["quantize", tmp_path, tmp_path / "other.safetensors"],
        ["analyze", tmp_path, "--json", tmp_path / "model.safetensors.index.json"],
    ):
        assert "would change what" in run_mxq(*arguments, status=1)
    with pytest.raises(ValueError, match="would hide the checkpoint"):
        mxq.save({}, tmp_path / "model.safetensors")
    for _ in range(2):
        run_mxq("analyze", tmp_path, "--format=mxfp4", "--json", tmp_path / "report.json")


def test_save_keeps_file_mode_and_rejects_fifo(tmp_path):
    (file := tmp_path / "m.safetensors").touch(0o600)
    mxq.save({}, file)
    assert (mxq.load(file), file.stat().st_mode & 0o777) == ({}, 0o600)
    os.mkfifo(pipe := tmp_path / "pipe.gguf")
    with pytest.raises(ValueError, match="neither a file nor a directory"):
        mxq.save({}, pipe)


@contextlib.contextmanager
def pause_command(method, *arguments):
    """Runs the command in a new process, until it is about to call that method of Path."""
    code = f"""if True:
        import pathlib, signal, sys, mxq._cli
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        pathlib.Path.{method} = lambda *_: (print(flush=True), sys.stdin.read())
        sys.exit(mxq._cli.main(sys.argv[1:]))"""
    command = [sys.executable, "-c", code, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        yield process


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_staging_directory_is_removed_after_a_signal(source, tmp_path, signal_number):
    with pause_command("replace", "convert", source, tmp_path / "output") as process:
        mxq.save({}, tmp_path / "other")
        assert len(list(tmp_path.glob(".mxq*/new/*/model.safetensors"))) == 1
        process.send_signal(signal_number)
        process.wait()
    if signal_number == signal.SIGKILL:
        run_mxq("convert", source, tmp_path / "output")
    assert not list(tmp_path.glob(".*"))


def test_directory_is_restored_after_a_kill_between_renames(source, output):
    before = read_tree(output)
    with pause_command("replace", "convert", source, output, "--overwrite") as process:
        process.kill()
    assert "exists already" in run_mxq("convert", source, output, status=1)
    assert read_tree(output) == before


@pytest.mark.parametrize("name", ["output", "output.safetensors", "output.gguf"])
def test_write_failure_names_the_output(tmp_path, name):
    with (
        pytest.raises(OSError, match=f"cannot write {tmp_path / name}: ") as raised,
        set_limit(resource.RLIMIT_FSIZE, 2**16),
    ):
        mxq.save({"x": np.ones(2**18, f32)}, tmp_path / name)
    assert name.endswith("gguf") or raised.value.errno == errno.EFBIG
    assert not any(tmp_path.iterdir())


def make_tensors(value, row_count=64):
    floats = np.full((row_count, 64), value, f32)
    return {"tensor": mxq.quantize(floats, "mxfp4"), "array": floats, "unread": floats}


@pytest.mark.parametrize("suffix", [".safetensors", ".gguf"])
@pytest.mark.parametrize("row_count", [64, 1])
@pytest.mark.parametrize("next_action", ["nothing", "restore_mtime", "unlink"])
def test_rewritten_file_gives_old_values_or_an_error(tmp_path, suffix, row_count, next_action):
    file, other = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    mxq.save(make_tensors(2, row_count), other)
    mxq.save(make_tensors(1), file)
    loaded, status = mxq.load(file), file.stat()
    array, codes = loaded["array"], loaded["tensor"].codes
    shutil.copyfile(other, file)
    if next_action == "restore_mtime":
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    elif next_action == "unlink":
        file.unlink()

    assert (array == 1).all()
    np.testing.assert_array_equal(codes, make_tensors(1)["tensor"].codes)
    for read in lambda: mxq.dequantize(loaded["tensor"]), lambda: loaded["unread"]:
        with pytest.raises(ValueError, match=f"a{suffix} was modified"):
            read()


@pytest.mark.parametrize(
    "change",
    [
        lambda file: mxq.save({}, file),
        lambda file: file.rename(file.with_name("moved")),
        lambda file: file.chmod(0o400),
        Path.unlink,
    ],
)
def test_replaced_or_moved_file_gives_old_values(tmp_path, change):
    mxq.save(make_tensors(1), file := tmp_path / "m.safetensors")
    loaded = mxq.load(file)
    change(file)
    assert_same_weights(loaded, make_tensors(1))
    with pytest.raises(ValueError, match="read-only"):
        loaded["array"][0] = 1


def test_source_that_changes_during_a_run_is_an_error(tmp_path, monkeypatch):
    source = write_directory(tmp_path / "source", {"x": sample_normal(2**19)})
    read_array = StoredArray.read

    def read_and_modify(self):
        array = read_array(self)
        with self.file.path.open("ab") as stream:
            stream.write(b"more")
        return array

    monkeypatch.setattr(StoredArray, "read", read_and_modify)
    assert "was modified" in run_mxq("convert", source, tmp_path / "output", status=1)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    "to_dict",
    [
        *(dict, copy.copy, copy.deepcopy, lambda d: d.copy(), lambda d: {**d}),
        *(lambda d: d | {}, lambda d: {} | d, lambda d: pickle.loads(pickle.dumps(d))),
        *(lambda d: dict(d.items()), lambda d: dict(zip(d, d.values(), strict=True))),
        *(lambda d: {k: d.get(k) for k in d}, lambda d: {k: d.setdefault(k) for k in d}),
        *(lambda d: {k: d.pop(k) for k in list(d)}, lambda d: dict(d.popitem() for _ in [*d])),
    ],
)
def test_every_dict_operation_gives_arrays(source, to_dict):
    assert_same_weights(to_dict(mxq.load(source)), make_float_weights())


def test_more_shards_than_file_descriptors_load(tmp_path):
    limit = len(os.listdir("/proc/self/fd")) + 20  # noqa: PTH208
    write_shards(tmp_path, 2 * limit)
    with set_limit(resource.RLIMIT_NOFILE, limit):
        loaded = mxq.load(tmp_path)
        last = loaded.pop(f"layer{2 * limit}.weight")
        run_mxq("convert", tmp_path, tmp_path / "output")
    assert (len(loaded), last[0, 0]) == (2 * limit - 1, 2 * limit)
    write_shards(tmp_path, 2 * limit)
    with pytest.raises(ValueError, match="was modified"):
        loaded[f"layer{2 * limit - 1}.weight"]


def test_first_use_does_not_wait_for_another_thread(tmp_path, monkeypatch):
    """A child process that is forked during the read would otherwise deadlock."""
    mxq.save(make_tensors(1), tmp_path)
    read_array = StoredArray.read
    has_started, may_finish = threading.Event(), threading.Event()

    def read_slowly(self):
        if threading.current_thread() is thread:
            has_started.set()
            assert may_finish.wait(60)
        return read_array(self)

    monkeypatch.setattr(StoredArray, "read", read_slowly)
    tensor = mxq.load(tmp_path)["tensor"]
    thread = threading.Thread(target=mxq.dequantize, args=[tensor])
    thread.start()
    assert has_started.wait(60)
    assert (mxq.dequantize(tensor) == 1).all()
    handle = tensor._handle
    may_finish.set()
    thread.join()
    assert tensor._handle is handle
