"""Results as Markdown tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from .records import Record

HEADLINES = ("accuracy", "bleu_4", "rouge_l", "cider", "r1_iou_0.5", "mean_iou", "boundary_f1", "step_f1")
COUNTS = ("items", "missing", "failed", "unparsed")
SHOWN_FAULTS = 5  # results.json has them all
SHOWN_GROUPS = 6  # each is a column, and more would not fit a screen


def table(rows: Mapping[str, Mapping[str, Any]]) -> str:
    """A line for each named row. A column that a row lacks stays empty."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines: list[Sequence[Any]] = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(row.get(column) for column in columns)] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    return " ".join(text.split()).replace("|", r"\|")


def _estimate(result: Record, name: str) -> Record:
    return {"value": result[name], "95% interval": "{:.3f} to {:.3f}".format(*result[f"{name}_interval"])}


def _caveats(result: Record) -> list[str]:
    lines = [*result.get("caveats", ()), *result.get("bad_rows", ())[:SHOWN_FAULTS]]
    if videos := result["missing_videos"]:
        lines.append(f"{len(videos)} videos are missing, such as: {', '.join(videos[:SHOWN_FAULTS])}")
    return lines


def describe(result: Record) -> str:
    rows = {name: _estimate(result, name) for name in result if f"{name}_interval" in result}
    groups = {f"accuracy: {name}": part for name, part in result.get("by_group", {}).items()}
    for name, part in {"accuracy": result, **groups}.items():
        if "right" in part:
            rows[name] = {**_estimate(part, "accuracy"), "right": f"{part['right']}/{part['count']}"}
    counts = ", ".join(f"{result[name]} {name}" for name in COUNTS) + ". All count in the scores."
    notes = [*_caveats(result), *result["errors"], result["protocol"], f"Predictions: {result['output_dir']}"]
    return "\n".join([table(rows), "", counts, *notes])


def compare(results: Mapping[str, Record]) -> str:
    """The runs of a sweep, side by side."""
    rows = {}
    for name, result in results.items():
        row = {metric: result[metric] for metric in HEADLINES if metric in result}
        if "accuracy" in result:
            row = {"accuracy": None, "95% interval": _estimate(result, "accuracy")["95% interval"], **row}
        if len(groups := result.get("by_group", {})) <= SHOWN_GROUPS:
            row |= {group: f"{part['right']}/{part['count']}" for group, part in groups.items()}
        rows[name] = row | {count: result[count] for count in COUNTS[1:] if any(r[count] for r in results.values())}
    caveats = dict.fromkeys(line for result in results.values() for line in _caveats(result))
    return "\n".join([table(rows), "", *caveats]).rstrip()
