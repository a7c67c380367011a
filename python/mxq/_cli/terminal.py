"""Tables and progress bars, which never interpret a name as markup or control codes."""

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = object

SOURCE_HELP = "a .safetensors or .gguf file, a directory, or a name on the Hugging Face Hub"


def escape_text(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int
) -> None:
    """The first `text_column_count` columns are text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < text_column_count else "right")
    for row in rows:
        table.add_row(*(Text(escape_text(cell)) for cell in row))
    # In a narrow terminal, rich would truncate names and numbers.
    Console(width=2**14).print(table)


def make_progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)
