"""Compares seven formats by rule `cover`, on synthetic weights and on real models."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from mxq._cli.plot import draw_error_plot

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]


def write_synthetic(file: Path) -> None:
    """A row each of normal, uniform and skewed values, and one of small ones with outliers."""
    rng, size = np.random.default_rng(20260707), 2**15
    rows = [rng.normal(size=size), rng.uniform(-2, 2, size), rng.exponential(size=size) - 1]
    outliers = rng.uniform(3, 6, size) * rng.choice([-1, 1], size)
    rows.append(0.3 * np.where(rng.random(size) < 0.02, outliers, rng.normal(size=size)))
    np.save(file, np.array(rows, np.float32))


def analyze(source: str | Path) -> Any:
    command = [sys.executable, "-m", "mxq", "analyze", str(source), "--rule", "cover", "--json"]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", type=Path, help="the picture to write")
    parser.add_argument("--models", nargs="*", default=MODELS, metavar="MODEL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        write_synthetic(synthetic := Path(directory, "synthetic.npy"))
        results = {"synthetic": analyze(synthetic)}
    results |= {Path(model).name: analyze(model) for model in options.models}
    draw_error_plot(results, options.plot)

    print("| format | bits |", *(f"{name} |" for name in results))
    print("|---" * (2 + len(results)) + "|")
    for rows in zip(*results.values(), strict=True):
        print(
            f"| `{rows[0]['format']}` | {rows[0]['bits']:.2f} |",
            *(f"{row['whole']:.2f} |" for row in rows),
        )


if __name__ == "__main__":
    main()
