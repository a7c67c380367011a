"""Errors that name a checkpoint's file."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

# What code raises if it parses JSON, or a pattern in it, that lacks the expected structure.
PARSE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError, re.error)


class MissingShardError(ValueError, FileNotFoundError):
    """The checkpoint is malformed, because one of its files does not exist."""


def make_checkpoint_error(file: Path, name: str, problem: object) -> ValueError:
    return ValueError(f"{file}: tensor {name!r}: {problem}")


@contextlib.contextmanager
def add_tensor_context(file: Path, name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise make_checkpoint_error(file, name, error) from error


@contextlib.contextmanager
def report_malformed(file: Path, subject: str) -> Iterator[None]:
    try:
        yield
    except PARSE_ERRORS as error:
        raise ValueError(f"{file}: {subject} is malformed: {error!r}") from error
