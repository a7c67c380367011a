"""Measures the quantization error of each format on a model's weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mxq import _native
from mxq._arrays import Array, to_native
from mxq._formats import describe_format
from mxq._weights import quantize_weight

DEFAULT_FORMATS = ("mxfp6_e2m3", "fp4se4", "nvfp4", "nvfp4_b32", "fp4se5", "fp4se6", "mxfp4")
# The columns that are relative L2 errors, in percent.
ERROR_COLUMNS = ("p10", "p50", "whole", "p90", "p99", "max")


def _to_percent(ratio: float) -> float:
    return round(100 * ratio, 4)


def _compute_relative_l2(error_squares: float, squares: float) -> float:
    return _to_percent(math.sqrt(error_squares / squares)) if squares else 0.0


@dataclass
class FormatAnalysis:
    """Accumulates the error statistics of one format and rule over several weights."""

    format: str
    rule: str
    _value_count: int = 0
    _byte_count: int = 0
    _max_error: float = 0
    # Squared errors, squared weights, and the counts of all, clipped and underflowed blocks.
    _totals: Array = field(default_factory=lambda: np.zeros(5))
    _histogram: Any = 0
    _layer_errors: dict[str, float] = field(default_factory=dict)

    def add_weight(self, name: str, weight: Array) -> None:
        row_count = math.prod(weight.shape[:-1])
        matrix = weight.reshape(row_count, weight.shape[-1])
        tensor = quantize_weight(matrix, self.format, self.rule)
        errors, squares, max_error, *blocks, histogram = _native.measure_error(
            to_native("weight", matrix), tensor._handle
        )
        self._value_count += matrix.size
        self._byte_count += tensor.nbytes
        self._max_error = max(self._max_error, max_error)
        self._totals += errors, squares, *blocks
        self._histogram += histogram
        self._layer_errors[name] = _compute_relative_l2(errors, squares)

    def _compute_percentile(self, percent: int) -> float:
        counts = np.cumsum(self._histogram)
        index = np.searchsorted(counts, counts[-1] * percent / 100)
        middle = np.uint32((index + 0.5) * 2**_native.ERROR_SHIFT).view(np.float32)
        return _to_percent(min(float(middle), self._max_error))

    def summarize(self, layer_count: int) -> dict[str, Any]:
        errors, squares, blocks, clipped, underflowed = self._totals.tolist()
        worst = sorted(self._layer_errors.items(), key=lambda each: -each[1])[:layer_count]
        return {
            "format": self.format,
            "rule": self.rule,
            "bits": round(8 * self._byte_count / max(self._value_count, 1), 4),
            "p10": self._compute_percentile(10),
            "p50": self._compute_percentile(50),
            "whole": _compute_relative_l2(errors, squares),
            "p90": self._compute_percentile(90),
            "p99": self._compute_percentile(99),
            "max": _to_percent(self._max_error),
            "blocks": int(blocks),
            "clipped": int(clipped),
            "underflowed": int(underflowed),
            "worst_layers": [{"name": name, "whole": error} for name, error in worst],
        }


def plan_analyses(
    formats: Sequence[str] | None, rules: Sequence[str] | None
) -> list[FormatAnalysis]:
    """Pairs each format with each of the rules that it has, or with its default."""
    analyses = []
    for info in map(describe_format, formats or DEFAULT_FORMATS):
        usable = [rule for rule in rules or info.rules[:1] if rule in info.rules]
        if formats and rules and not usable:
            info.require_rule(rules[0])
        analyses += [FormatAnalysis(info.name, rule) for rule in usable]
    for rule in set(rules or ()) - {analysis.rule for analysis in analyses}:
        raise ValueError(f"none of the formats has the rule {rule!r}")
    return analyses
