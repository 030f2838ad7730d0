"""Reads the rows of benchmarks that ask while the video plays."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from videoscaffold.processing.times import to_seconds

from ..items import YES_NO, Item
from .annotations import Annotation, Portions, rows_of
from .offline import choice

ALERT_TOLERANCE_SECONDS = 2  # StreamingBench's own
OVO_MODES = {
    "backward": ("EPM", "ASI", "HLD"),
    "real-time": ("OCR", "ACR", "ATR", "STU", "FPD", "OJR"),
    "forward": ("REC", "SSR", "CRR"),
}
OVO_GROUPS = {task: (mode, task) for mode, tasks in OVO_MODES.items() for task in tasks}


def _at(item: Item, seconds: float, context_seconds: float = math.inf) -> Item:
    return replace(item, start_seconds=max(0.0, seconds - context_seconds), end_seconds=seconds, is_live=True)


def _polls(video: str, row: Annotation) -> Iterator[tuple[Item, float]]:
    asked, due = to_seconds(row["time_stamp"]), to_seconds(row["ground_truth_time_stamp"])
    text = f'{row["question"]} Is it time to output "{row["ground_truth_output"]}" right now?'
    for seconds in range(int(min(asked, due)), int(due) + ALERT_TOLERANCE_SECONDS + 1):
        answer = "yes" if seconds >= due - ALERT_TOLERANCE_SECONDS else "no"
        yield Item("choice", video, text, (answer,), YES_NO, alert=f"{video} {asked} {text}"), seconds


def streamingbench_rows(parts: Portions) -> Iterator[Annotation]:
    """A row for each question. Those of a sequence share their "history"."""
    for entry in rows_of(parts):
        shared: Annotation = entry | ({"history": []} if "value" in entry else {})
        for clip in entry.get("value", [entry]):
            yield from (shared | clip | row for row in clip.get("questions", [{}]))


def _options(options: list[str]) -> list[str]:
    """Some have their letter twice. Some were split at commas, which puts the later ones under the wrong letter."""
    if len(options) > 4 and len(options := re.split(r", (?=[B-D]\.)", ", ".join(options))) != 4:
        raise ValueError("its options are not one each of A, B, C and D")
    return [re.sub(r"^([A-D])\. (?=\1\.)", "", option) for option in options]


def streamingbench(row: Annotation, context_seconds: float = math.inf) -> Iterator[Item]:
    tags, history = (row["stem"].removeprefix("questions_"), row["task_type"]), row.get("history", [])
    if "ground_truth_time_stamp" in row:
        timed = list(_polls(row["video_path"], row))
    else:
        item = choice(row["video_path"], row["question"], _options(row["options"]), row["answer"])
        timed = [(replace(item, history=tuple(history)), to_seconds(row["time_stamp"]))]
        history.append((item.question, item.answers[0]))
    return (_at(replace(item, tags=tags), seconds, context_seconds) for item, seconds in timed)


def _forward(row: Annotation, test: Annotation) -> Item:
    if row["task"] == "REC":
        text = f"How many times so far has someone been {row['activity']}?"
        return Item("count", row["video"], text, (str(test["count"]),))
    if row["task"] == "SSR":
        text = f'Is this step being done right now: "{test["step"]}"?'
    else:
        text = f'Someone asks: "{row["question"]}" Does what is shown right now answer that?'
    return Item("choice", row["video"], text, ("yes" if test["type"] else "no",), YES_NO)


def ovo_bench(row: Annotation) -> Iterator[Item]:
    if tests := row.get("test_info"):
        timed = [(_forward(row, test), test["realtime"]) for test in tests]
    elif (right := row["options"][row["gt"]]) != row.get("answer") and row.get("answer") in row["options"]:
        raise ValueError(f"its answer is {row['answer']!r}, but its gt means {right!r}")
    else:
        timed = [(choice(row["video"], row["question"], row["options"], right), row["realtime"])]
    return (_at(replace(item, groups=OVO_GROUPS[row["task"]]), float(seconds)) for item, seconds in timed)
