"""Draws the errors of formats, a row for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_BAR_COLOR, _MARKER_COLOR = "#9ecae1", "#08306b"
_MARKER_STYLES: dict[str, dict[str, Any]] = {
    "p50": {"marker": "|", "markersize": 17, "markeredgewidth": 2, "label": "p50"},
    "whole": {"marker": "D", "markersize": 7, "markerfacecolor": "none", "label": "whole model"},
    "p99": {"marker": "|", "markersize": 9, "label": "p99"},
    "max": {"marker": "x", "markersize": 7, "label": "max"},
}


def _draw_panel(axes: Axes, title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    def get_column(key: str) -> list[float]:
        return [row[key] for row in rows]

    row_indices = range(len(rows))
    widths = [row["p90"] - row["p10"] for row in rows]
    axes.hlines(
        row_indices,
        get_column("p90"),
        get_column("max"),
        _MARKER_COLOR,
        linewidth=0.5,
        linestyles="dotted",
    )
    axes.barh(
        row_indices, widths, 0.6, left=get_column("p10"), color=_BAR_COLOR, label="p10 to p90"
    )
    for key, style in _MARKER_STYLES.items():
        axes.plot(get_column(key), row_indices, linestyle="none", color=_MARKER_COLOR, **style)
    labels = [f"{row['format']}, {row['rule']} ({row['bits']:.2f} bits)" for row in rows]
    axes.set_yticks(row_indices, labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_title(title, loc="left", parse_math=False, usetex=False)
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def draw_error_plot(panels: Mapping[str, Sequence[Mapping[str, Any]]], file: Path) -> None:
    """`panels` maps each title to its rows."""
    heights = [0.6 + 0.36 * len(rows) for rows in panels.values()]
    figure = Figure((9, 0.9 + sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (title, rows) in zip(grid[:, 0], panels.items(), strict=True):
        _draw_panel(axes, title, rows)
    last = grid[-1, 0]
    last.set_xlim(left=0)
    last.set_xlabel("relative L2 error of 32-value windows (%)")
    handles, labels = last.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(file, dpi=110)
