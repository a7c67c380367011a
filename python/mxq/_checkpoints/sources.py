"""Finds the files of a checkpoint: in a directory, by an index, or on the Hugging Face Hub."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from mxq._checkpoints import companions
from mxq._checkpoints.errors import MissingShardError
from mxq._checkpoints.json_files import CONFIG, MODELOPT_CONFIG, read_json

PathLike: TypeAlias = str | os.PathLike[str]

WEIGHTS = "model.safetensors"
INDEX = WEIGHTS + ".index.json"
WEIGHT_SUFFIXES = (".safetensors", ".gguf")

_INDEX_SUFFIX = ".safetensors.index.json"
_PICKLE_SUFFIXES = (".bin", ".ckpt", ".pickle", ".pkl", ".pt", ".pth")
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})(\.\w+)")
_HUB_NAME = re.compile(r"([\w][\w.-]*/[\w][\w.-]*)(?:/(.+\.(?:gguf|safetensors)))?", re.ASCII)


@dataclass(frozen=True)
class Source:
    # The file or directory that was requested.
    path: Path
    files: list[Path]
    index: Path | None = None
    # The shard of each tensor, according to the index.
    weight_map: dict[str, Path] = field(default_factory=dict)

    @property
    def directory(self) -> Path:
        return self.files[0].parent

    @property
    def is_gguf(self) -> bool:
        return self.files[0].suffix == ".gguf"

    def list_all_files(self) -> list[Path]:
        """Returns the weights, their index and their companions."""
        others = (self.directory / each for each in companions.find_companions(self.directory))
        return [*self.files, *filter(None, [self.index]), *others]

    def is_shadowed_by(self, file: Path) -> bool:
        """Whether creating `file` would change what this source loads."""
        if file.parent.resolve() != self.directory.resolve():
            return False
        if file.name in (CONFIG, MODELOPT_CONFIG):
            return True
        selected = (self.index or self.files[0]).name
        if not self.path.is_dir() or selected == WEIGHTS:
            return False
        if selected == INDEX:
            return file.name == WEIGHTS
        return file.name.endswith((*WEIGHT_SUFFIXES, _INDEX_SUFFIX))


def find_source(source: PathLike) -> Source:
    path = Path(source).expanduser()
    if not path.exists():
        path = _download_source(source)
    file = _select_file(path) if path.is_dir() else path
    if not file.is_file():
        raise ValueError(f"{file} is not a regular file")
    if file.name.endswith(_INDEX_SUFFIX):
        weight_map = _read_index(file)
        return Source(path, sorted(set(weight_map.values())), file, weight_map)
    if file.suffix in _PICKLE_SUFFIXES:
        raise ValueError(f"{file} is a pickle, which mxq never loads: convert it to safetensors")
    if file.suffix not in WEIGHT_SUFFIXES:
        raise ValueError(f"{file} is neither a .safetensors nor a .gguf file")
    return Source(path, _find_shards(file))


def _download_source(source: PathLike) -> Path:
    match = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    # A name that starts with an existing directory, or has a file's suffix, is a mistyped path.
    if not match or Path(match[1]).parent.exists() or match[1].endswith(WEIGHT_SUFFIXES):
        raise FileNotFoundError(f"{source} does not exist")
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    repository, file = match.groups()
    if file is None:
        allowed = ["*.safetensors", "*" + _INDEX_SUFFIX, *companions.HUB_PATTERNS]
        # Other subdirectories than numbered modules hold copies of the model in other formats.
        ignored = ["[!0-9]*/*.safetensors*", "consolidated*"]
    else:
        allowed, ignored = [_SHARD.sub(r"\1-*\3", file), CONFIG, MODELOPT_CONFIG], []
    try:
        directory = snapshot_download(repository, allow_patterns=allowed, ignore_patterns=ignored)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise FileNotFoundError(f"{source} is not a path, nor on the Hub: {error}") from error
    if not (path := Path(directory, file or "")).exists():
        raise FileNotFoundError(f"{repository} on the Hub has no {file or 'safetensors file'}")
    return path


def _select_file(directory: Path) -> Path:
    for name in WEIGHTS, INDEX:
        if (directory / name).exists():
            return directory / name
    files = sorted(file for file in directory.iterdir() if not file.name.startswith("."))
    for suffixes in _INDEX_SUFFIX, *WEIGHT_SUFFIXES, _PICKLE_SUFFIXES:
        matches = [file for file in files if file.name.endswith(suffixes)]
        checkpoints = {_SHARD.sub(r"\1-\2", file.name) for file in matches}
        if len(checkpoints) > 1 and suffixes != _PICKLE_SUFFIXES:
            raise ValueError(f"{directory} has {matches[0].name} and {matches[-1].name}: name one")
        if matches:
            return matches[0]
    raise FileNotFoundError(f"{directory} has no .safetensors or .gguf file")


def _read_index(index: Path) -> dict[str, Path]:
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise ValueError(f"{index} has no weight_map")
    shards: dict[str, Path] = {}
    for name, shard in weight_map.items():
        if not isinstance(shard, str) or Path(shard).name != shard:
            raise ValueError(f"{index}: tensor {name!r}: {shard!r} is not a file beside the index")
        if shard not in shards and not shards.setdefault(shard, index.parent / shard).is_file():
            raise MissingShardError(f"{shards[shard]} is missing, with tensor {name!r}")
    series = defaultdict(list)
    for match in filter(None, map(_SHARD.fullmatch, shards)):
        series[match.groups()].append(shards[match[0]])
    for (_, count, _), listed in series.items():
        if len(listed) < int(count):
            omitted = next(file for file in _iterate_shards(listed[0]) if file.name not in shards)
            raise MissingShardError(f"{index} lists no tensor of the shard {omitted.name}")
    return {name: shards[shard] for name, shard in weight_map.items()}


def format_shard_name(stem: str, number: int, count: int, suffix: str) -> str:
    return f"{stem}-{number:05}-of-{count:05}{suffix}"


def _iterate_shards(file: Path) -> Iterator[Path]:
    match = _SHARD.fullmatch(file.name)
    if not match:
        yield file
        return
    for number in range(int(match[2]) + 1):
        shard = file.with_name(format_shard_name(match[1], number, int(match[2]), match[3]))
        # gpt-oss has a shard 0.
        if number or shard.exists():
            yield shard


def _find_shards(file: Path) -> list[Path]:
    """One shard selects them all, since a tensor's scales may be in another."""
    files = list(_iterate_shards(file))
    for shard in files:
        if not shard.is_file():
            raise MissingShardError(f"{shard} is missing")
    if file not in files:
        raise ValueError(f"{file} has a shard number above the shard count")
    return files
