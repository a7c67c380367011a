"""Creates or replaces a file or a directory atomically."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

# A staging directory has a lock file, which its writer holds, and the directories "new" and
# "old". Those hold the output and, while they are exchanged, the directory that it replaces.
_PREFIX = ".mxq-staging-"


@contextlib.contextmanager
def _lock_stage(stage: Path) -> Iterator[bool]:
    """Yields whether this process now owns `stage`. The kernel unlocks it if the process dies."""
    with (stage / "lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_owned = os.fstat(lock.fileno()).st_nlink > 0
        except BlockingIOError:
            is_owned = False
        yield is_owned


def _remove_stage(stage: Path) -> None:
    """First restores a replaced directory, if the writer stopped between its two renames."""
    for old in (stage / "old").glob("*"):
        if any((stage / "new").glob("*")):
            old.rename(stage.parent / old.name)
    for name in "old", "new", "":
        shutil.rmtree(stage / name, ignore_errors=True)


def _remove_abandoned_stages(parent: Path) -> None:
    for stage in parent.glob(_PREFIX + "*"):
        # Another writer may remove it at the same time.
        with contextlib.suppress(OSError):
            if not stage.is_symlink() and stage.stat().st_uid == os.geteuid():
                with _lock_stage(stage) as is_owned:
                    if is_owned:
                        _remove_stage(stage)


@contextlib.contextmanager
def _create_stage(parent: Path) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        is_owned = False
        # Until it is locked, a new stage looks abandoned to another writer.
        while not is_owned:
            stage = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            try:
                is_owned = stack.enter_context(_lock_stage(stage))
            except FileNotFoundError:
                continue
            except OSError:
                # The file system has no locks, so no other writer can take the stage either.
                is_owned = True
        stack.callback(_remove_stage, stage)
        for name in "new", "old":
            (stage / name).mkdir()
        yield stage


@contextlib.contextmanager
def _name_output_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_about_input = error.filename and _PREFIX not in f"{error.filename}{error.filename2}"
        if is_about_input or isinstance(error, FileExistsError):
            raise
        if error.errno is None:
            raise OSError(f"cannot write {path}: {error}") from error
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error


def _is_occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


@contextlib.contextmanager
def stage_output(
    path: Path, is_directory: bool = False, require_replaceable: Callable[[], None] = lambda: None
) -> Iterator[Path]:
    """Yields the path to write instead of `path`, in a private directory beside it.

    If `path` is occupied, `require_replaceable` is called, both before and after the block.
    """

    def check_target() -> None:
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise ValueError(f"{path} is neither a file nor a directory")
        if target.exists() and target.is_dir() != is_directory:
            raise FileExistsError(f"{path} is {'not a' if is_directory else 'a'} directory")
        if _is_occupied(target):
            require_replaceable()

    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the directory of {path} does not exist")
    _remove_abandoned_stages(target.parent)
    check_target()
    with _name_output_in_errors(path), _create_stage(target.parent) as stage:
        new = stage / "new" / f"output{path.suffix}"
        if is_directory:
            new.mkdir()
        yield new
        for file in filter(Path.is_file, new.parent.rglob("*")):
            with file.open("rb") as stream:
                os.fsync(stream.fileno())
        check_target()
        if target.exists():
            shutil.copymode(target, new)
        if is_directory and _is_occupied(target):
            target.rename(stage / "old" / target.name)
        new.replace(target)
