"""`mxq analyze`: compares formats on a checkpoint's weights."""

import argparse
import csv
import importlib.util
import io
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mxq._analysis import ERROR_COLUMNS, FormatAnalysis, plan_analyses
from mxq._arrays import Array, find_dtype
from mxq._checkpoints.errors import make_checkpoint_error
from mxq._checkpoints.overwriting import require_inputs_kept, require_source_kept
from mxq._checkpoints.reading import read_checkpoint
from mxq._checkpoints.sources import WEIGHT_SUFFIXES
from mxq._checkpoints.staging import stage_output
from mxq._cli.selection import SelectedWeights, add_selection_flags
from mxq._cli.terminal import (
    SOURCE_HELP,
    Commands,
    escape_text,
    make_progress_bar,
    print_table,
)

Rows = list[dict[str, Any]]
# Each weight, after its file and name.
NamedWeights = Iterator[tuple[Path, str, Array]]

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("analyze", help="compare the errors of formats")
    parser.add_argument("source", help=f"a .npy file, {SOURCE_HELP}")
    list_options: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--format", **list_options, help="default: MXFP6, and six of four bits")
    parser.add_argument("--rule", **list_options, help="default: each format's")
    add_selection_flags(parser)
    parser.add_argument("--worst", type=int, default=3, metavar="N", help="layers to list")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf")
    for flag in "--json", "--csv":
        parser.add_argument(
            flag, nargs="?", const="-", metavar="FILE", help="default: standard output"
        )
    parser.set_defaults(run=run_analyze)


def _read_npy(file: Path) -> Array:
    try:
        array = np.lib.format.open_memmap(file, "r")
    except (EOFError, ValueError) as error:
        raise ValueError(f"{file} is truncated, or not an array of numbers: {error}") from error
    # NumPy saves bf16 as two bytes of no type.
    floats: Array = array.view(find_dtype("bfloat16")) if array.dtype == "V2" else array
    return np.atleast_1d(np.asarray(floats))


def _open_source(options: argparse.Namespace, outputs: list[Path]) -> tuple[int, NamedWeights]:
    """Returns the number of values to measure, and the weights."""
    file = Path(options.source)
    if file.suffix == ".npy":
        array = _read_npy(file)
        for output in outputs:
            require_inputs_kept(output, [file])
        return array.size, iter([(file, file.stem, array)])
    checkpoint = read_checkpoint(options.source, is_mapped=True)
    for output in outputs:
        require_source_kept(output, checkpoint.source)
    template = checkpoint.make_template()
    architecture = template.make_architecture(template.infos)
    weights = SelectedWeights(checkpoint, architecture, options, architecture.is_linear)

    def iterate_weights() -> NamedWeights:
        for name in weights.shapes:
            yield checkpoint.origins[name], name, weights.read_weight(name)
        checkpoint.require_unmodified()

    return sum(map(math.prod, weights.shapes.values())), iterate_weights()


def _measure_errors(
    analyses: list[FormatAnalysis], value_count: int, weights: NamedWeights
) -> None:
    with make_progress_bar() as progress:
        task = progress.add_task("Analyzing", total=value_count * len(analyses))
        for file, name, weight in weights:
            # Rounding twice is far below what is measured here.
            native = "f4" if weight.dtype.name == "float64" else weight.dtype.newbyteorder("=")
            with np.errstate(over="ignore"):
                weight = np.ascontiguousarray(weight, native)
            for analysis in analyses:
                try:
                    analysis.add_weight(name, weight)
                except (TypeError, ValueError) as error:
                    raise make_checkpoint_error(file, name, error) from error
                progress.advance(task, weight.size)


def _print_rows(rows: Rows) -> None:
    def format_cells(row: dict[str, Any]) -> list[str]:
        shares = (100 * row[key] / row["blocks"] for key in ("clipped", "underflowed"))
        numbers = row["bits"], *(row[key] for key in ERROR_COLUMNS), *shares
        return [row["format"], row["rule"], *(f"{number:.2f}" for number in numbers)]

    print("Relative L2 error, in percent: of windows of 32 values, and of the whole model.")
    print("Clipped and underflowed are in percent of the blocks.\n")
    header = "format", "rule", "bits", *ERROR_COLUMNS, "clipped", "underflowed"
    print_table(header, map(format_cells, rows), text_column_count=2)
    worst = [
        (row["format"], row["rule"], layer["name"], f"{layer['whole']:.2f}")
        for row in rows
        for layer in row["worst_layers"]
    ]
    if worst:
        print()
        print_table(["format", "rule", "worst layers", "whole"], worst, text_column_count=3)


def _to_csv(rows: Rows) -> str:
    def escape_formula(name: str) -> str:
        """A spreadsheet would run some names as formulas."""
        return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + escape_text(name)

    text = io.StringIO()
    keys = [key for key in rows[0] if key != "worst_layers"]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*keys, "worst_layer", "worst_layer_whole"])
    for row in rows:
        worst = [(escape_formula(each["name"]), each["whole"]) for each in row["worst_layers"]]
        writer.writerow([*map(row.get, keys), *(worst[0] if worst else ("", ""))])
    return text.getvalue()


def _list_outputs(options: argparse.Namespace) -> list[Path]:
    """Checks them before the analysis, which may take long."""
    if options.plot and options.plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}")
    if options.plot and not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib: pip install 'mxq[plot]'")
    names = options.plot, options.json, options.csv
    outputs = [Path(name) for name in names if name not in (None, "-")]
    if names.count("-") > 1 or len({file.resolve() for file in outputs}) < len(outputs):
        raise ValueError("--json, --csv and --plot need different files")
    for file in outputs:
        if not file.parent.is_dir():
            raise FileNotFoundError(f"the directory of {file} does not exist")
        if {file.suffix, file.resolve().suffix} & {".npy", *WEIGHT_SUFFIXES}:
            raise ValueError(f"a report would overwrite the weights in {file}")
    return outputs


def run_analyze(options: argparse.Namespace) -> None:
    outputs = _list_outputs(options)
    analyses = plan_analyses(options.format, options.rule)
    value_count, weights = _open_source(options, outputs)
    if value_count == 0:
        raise ValueError(f"{options.source} has no linear layer of floats: try --include")
    _measure_errors(analyses, value_count, weights)
    rows = [analysis.summarize(max(options.worst, 0)) for analysis in analyses]

    reports = {options.json: json.dumps(rows, indent=2) + "\n", options.csv: _to_csv(rows)}
    if "-" not in reports:
        _print_rows(rows)
    for file, text in reports.items():
        if file == "-":
            sys.stdout.write(text)
        elif file is not None:
            with stage_output(Path(file)) as staged:
                staged.write_text(text, encoding="utf-8")
    if options.plot:
        from mxq._cli.plot import draw_error_plot

        with stage_output(options.plot) as staged:
            draw_error_plot({escape_text(options.source): rows}, staged)
