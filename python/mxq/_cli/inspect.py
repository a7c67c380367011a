"""`mxq inspect`: lists a checkpoint's tensors."""

import argparse
import json
import math
from typing import Any

from mxq._checkpoints.reading import read_checkpoint
from mxq._checkpoints.stored_tensor import StoredValue
from mxq._cli.terminal import SOURCE_HELP, Commands, print_table
from mxq._tensor import Tensor


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("inspect", help="list a checkpoint's tensors")
    parser.add_argument("source", help=SOURCE_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run_inspect)


def _make_row(name: str, value: StoredValue) -> dict[str, Any]:
    kind, rule = (value.format, value.rule) if isinstance(value, Tensor) else (value.dtype, None)
    return {
        "name": name,
        "format": str(kind),
        "rule": rule,
        "shape": value.shape,
        "bytes": value.nbytes,
    }


def run_inspect(options: argparse.Namespace) -> None:
    rows = [_make_row(*each) for each in sorted(read_checkpoint(options.source).values.items())]
    if options.json:
        print(json.dumps(rows, indent=2))
        return
    cells = (
        (r["name"], r["format"], str(r["rule"] or ""), str(list(r["shape"])), f"{r['bytes']:,}")
        for r in rows
    )
    print_table(["name", "format", "rule", "shape", "bytes"], cells, text_column_count=4)
    size, count = sum(r["bytes"] for r in rows), sum(math.prod(r["shape"]) for r in rows)
    bits = 8 * size / max(count, 1)
    print(f"\n{len(rows)} tensors, {count:,} values, {size:,} bytes, {bits:.2f} bits a value")
