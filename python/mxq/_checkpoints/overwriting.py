"""Checks that writing an output loses neither an input nor a file of the user's."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from mxq._checkpoints import sources
from mxq._checkpoints.json_files import CONFIG, MODELOPT_CONFIG, Config, read_config
from mxq._checkpoints.settings import CONFIG_KEY


def _iterate_link_chain(file: Path) -> Iterator[Path]:
    """Yields each directory entry through which `file` reaches its contents."""
    while True:
        file = file.parent.resolve() / file.name
        yield file
        if not file.is_symlink():
            return
        file = file.parent / file.readlink()


def require_inputs_kept(output: Path, inputs: Iterable[Path]) -> None:
    target = output.resolve()
    for file in inputs:
        if any(entry.is_relative_to(target) for entry in _iterate_link_chain(file)):
            raise ValueError(f"{output} holds the source's {file.name}, which would be lost")


def require_source_kept(output: Path, source: sources.Source) -> None:
    require_inputs_kept(output, source.list_all_files())
    if source.is_shadowed_by(output) or source.is_shadowed_by(output.resolve()):
        raise ValueError(f"{output} would change what {source.path} loads: write it elsewhere")


def require_no_shards_hidden(file: Path) -> None:
    """Loaders prefer a directory's model.safetensors to its shards."""
    if file.name == sources.WEIGHTS and not file.exists():
        for hidden in (
            *file.parent.glob(sources.INDEX),
            *file.parent.glob("model-*-of-*.safetensors"),
        ):
            raise ValueError(f"{file} would hide the checkpoint of {hidden.name}")


def _list_weight_files(directory: Path) -> list[Path]:
    """Returns the files of the checkpoint in `directory`, under the names that mxq writes."""
    if (directory / sources.WEIGHTS).exists():
        return [directory / sources.WEIGHTS]
    shards = list(directory.glob("model-" + "-of-".join(["[0-9]" * 5] * 2) + ".safetensors"))
    if not (index := directory / sources.INDEX).exists():
        is_one_series = len({shard.name.partition("-of-")[2] for shard in shards}) == 1
        return shards if is_one_series else []
    weight_map = read_config(index).get("weight_map")
    listed = set(map(str, weight_map.values())) if isinstance(weight_map, dict) else ()
    return [index, *(directory / name for name in listed)]


def require_only_checkpoint_lost(
    directory: Path, companions: Collection[Path], config: Config
) -> None:
    """`companions` and `config` are those of the checkpoint that replaces `directory`."""
    replaced = {*_list_weight_files(directory), directory / CONFIG, directory / MODELOPT_CONFIG}
    replaced |= {directory / path for file in companions for path in (file, *file.parents)}
    for path in directory.rglob("*"):
        if path not in replaced:
            name = str(path.relative_to(directory))
            raise FileExistsError(f"{directory} is not replaced, since {name!r} would be lost")
    if config.keys() <= {CONFIG_KEY} and read_config(directory / CONFIG).keys() - {CONFIG_KEY}:
        raise FileExistsError(
            f"{directory} is not replaced, since the model's {CONFIG} would be lost, and the new "
            "checkpoint has none: `like` keeps it"
        )
