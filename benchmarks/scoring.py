"""Scores and tables that the benchmarks share."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any, TypeVar

T = TypeVar("T")


def read_suite(folder: Path, suite: str) -> list[dict[str, Any]]:
    rows = map(json.loads, (folder / f"{suite}.jsonl").read_text(encoding="utf-8").splitlines())
    return [{**row, "video": str(folder / row["video"])} for row in rows]


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def count_matched(found: Sequence[float], true: Sequence[float], tolerance: float) -> int:
    """How many true times have a found one within `tolerance`, each found time counting once."""
    left = list(found)
    for cut in true:
        if near := [time for time in left if abs(time - cut) <= tolerance]:
            left.remove(min(near))
    return len(found) - len(left)


def iou(a: Mapping[str, Any], b: Mapping[str, Any]) -> float:
    overlap = max(0, min(a["end"], b["end"]) - max(a["start"], b["start"]))
    return overlap / (max(a["end"], b["end"]) - min(a["start"], b["start"]))


class Table:
    """Collects results by row and column: booleans print as a count, numbers as their mean."""

    def __init__(self) -> None:
        self.cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, row: str, column: str, value: float) -> None:
        self.cells[row][column].append(value)

    def mean(self, row: str, column: str) -> float:
        return mean(self.cells[row][column])

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for row in self.cells.values() for column in row))
        lines = [["", *columns], ["---"] * (len(columns) + 1)]
        lines += [[name, *(_cell(row.get(c, [])) for c in columns)] for name, row in sorted(self.cells.items())]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(values: list[float]) -> str:
    if not values:
        return ""
    return f"{sum(values)}/{len(values)} ({mean(values):.0%})" if isinstance(values[0], bool) else f"{mean(values):.2f}"
