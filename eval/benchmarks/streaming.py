"""Reads the annotations of benchmarks that ask while the video plays."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from videoscaffold.processing.times import to_seconds

from ..items import YES_NO, Item
from .offline import Parts, choice, rows_of

ALERT_TOLERANCE_SECONDS = 2
OVO_MODES = {
    "backward": ("EPM", "ASI", "HLD"),
    "real-time": ("OCR", "ACR", "ATR", "STU", "FPD", "OJR"),
    "forward": ("REC", "SSR", "CRR"),
}
OVO_GROUPS = {task: (mode, task) for mode, tasks in OVO_MODES.items() for task in tasks}


def _at(item: Item, seconds: float, context_seconds: float = math.inf) -> Item:
    return replace(item, start_seconds=max(0.0, seconds - context_seconds), end_seconds=seconds, is_live=True)


def _polls(video: str, row: dict[str, Any]) -> Iterator[tuple[Item, float]]:
    asked, due = to_seconds(row["time_stamp"]), to_seconds(row["ground_truth_time_stamp"])
    text = f'{row["question"]} Is it time to output "{row["ground_truth_output"]}" right now?'
    for seconds in range(int(min(asked, due)), int(due) + ALERT_TOLERANCE_SECONDS + 1):
        answer = "yes" if seconds >= due - ALERT_TOLERANCE_SECONDS else "no"
        yield Item("choice", video, text, (answer,), YES_NO, alert=f"{video} {asked} {text}"), seconds


def streamingbench(parts: Parts, context_seconds: float = math.inf) -> Iterator[Item]:
    for part in parts:
        for entry in part.data:
            is_sequence, history = isinstance(entry, list), list[tuple[str, str]]()
            for video, row in (
                (e["video_path"], q) for e in (entry if is_sequence else [entry]) for q in e["questions"]
            ):
                tags = (part.stem.removeprefix("questions_"), row["task_type"])
                if "ground_truth_time_stamp" in row:
                    timed = list(_polls(video, row))
                else:
                    item = choice(video, row["question"], row["options"], row["answer"], history=tuple(history))
                    timed = [(item, to_seconds(row["time_stamp"]))]
                    history += [(item.question, item.answers[0])] if is_sequence else []
                yield from (_at(replace(item, tags=tags), seconds, context_seconds) for item, seconds in timed)


def _forward(row: dict[str, Any], test: dict[str, Any]) -> Item:
    if row["task"] == "REC":
        text = f"How many times so far has someone been {row['activity']}?"
        return Item("count", row["video"], text, (str(test["count"]),))
    if row["task"] == "SSR":
        text = f'Is this step being done right now: "{test["step"]}"?'
    else:
        text = f'Someone asks: "{row["question"]}" Does what is shown right now answer that?'
    return Item("choice", row["video"], text, ("yes" if test["type"] else "no",), YES_NO)


def ovo_bench(parts: Parts) -> Iterator[Item]:
    for row in rows_of(parts):
        if tests := row.get("test_info"):
            timed = [(_forward(row, test), test["realtime"]) for test in tests]
        else:
            timed = [
                (choice(row["video"], row["question"], row["options"], row["options"][row["gt"]]), row["realtime"])
            ]
        yield from (_at(replace(item, groups=OVO_GROUPS[row["task"]]), float(seconds)) for item, seconds in timed)
