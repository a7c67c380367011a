"""Prints each measurement beside its goal, and a summary."""

import statistics
from collections import defaultdict
from dataclasses import dataclass


@dataclass(frozen=True)
class Goal:
    """A bound on a measurement. The summary has one row for each goal."""

    case: str
    bound: float
    unit: str
    is_upper: bool = False

    def is_met(self, figure: float) -> bool:
        return self.compute_attainment(figure) >= 1

    def compute_attainment(self, figure: float) -> float:
        """Returns 1 at the bound, and less than 1 if the goal is missed."""
        return self.bound / figure if self.is_upper else figure / self.bound


def format_times(seconds: dict[str, float]) -> str:
    return ", ".join(f"{name} {1e6 * each:.0f} us" for name, each in seconds.items())


class Report:
    def __init__(self) -> None:
        self._figures: dict[Goal, list[float]] = defaultdict(list)

    def add(self, goal: Goal, figure: float, detail: str) -> None:
        self._figures[goal].append(figure)
        suffix = "" if goal.is_met(figure) else "  MISSED"
        print(f"{goal.case:<46}{figure:7.2f} {goal.unit:<14}{detail}{suffix}", flush=True)

    def print_summary(self) -> None:
        """The goal that is furthest from being met comes first."""
        print("\n| case | goal | least | median | most | met |\n|---|---|---|---|---|---|")
        for goal, figures in sorted(
            self._figures.items(),
            key=lambda item: item[0].compute_attainment(statistics.median(item[1])),
        ):
            statistics_row = min(figures), statistics.median(figures), max(figures)
            print(
                f"| {goal.case} | {goal.bound:g} {goal.unit} |",
                *(f"{figure:.2f} |" for figure in statistics_row),
                f"{sum(map(goal.is_met, figures))} of {len(figures)} |",
            )
