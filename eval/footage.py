"""Listings of real footage: the questions that the training format has no form for, and how they are marked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from videoscaffold.modeling_videoscaffold.memory.words import coverage
from videoscaffold.processing.data.cells import Row, as_list, as_text
from videoscaffold.processing.data.examples import read_question, video_of
from videoscaffold.processing.questions import LETTERS
from videoscaffold.processing.replies import is_denial, normalise, parse_spans

from .intervals import bootstrapped, proportion
from .items import SUMMARY_QUESTION, YES_NO, Item, item_of
from .metrics import BoundaryF1, Judge, iou

KEYS = {"key_words", "key_facts", "happenings"}
STEP_TOLERANCE_SECONDS = 1.5
OVERLAP_SECONDS = 0.5  # happenings that overlap by more are comings and goings, and not steps
MENTIONED = 0.5  # of a fact's content words


def is_footage(row: Row) -> bool:
    is_moment = row.get("kind") == "moment" and "answer" not in row
    return bool(KEYS & row.keys()) or is_moment or (row.get("kind") == "absent" and "answer" not in row)


def video_in(row: Row, folder: Path) -> Any:
    """Beside the listing, or in the folder `videos` there."""
    if (video := video_of(row, folder)) is None:
        raise ValueError("it has no 'video'")
    inner = folder / "videos" / str(row["video"])
    return str(inner) if isinstance(video, str) and not Path(video).exists() and inner.exists() else video


def questions_in(row: Row, video: Any) -> Iterator[Item]:
    """A question with both options and key words is asked both ways."""
    if not (asked := as_text(row.get("question", ""))):
        raise ValueError("it has no 'question'")
    if (kind := as_text(row.get("kind", "question"))) == "absent":
        yield Item("absent", video, asked, (), tags=(kind,))
    elif kind == "moment":
        if not 0 <= (start := float(row.get("start", -1))) < (end := float(row.get("end", -1))):
            raise ValueError("a moment needs a 'start' and a later 'end', in seconds")
        way: Any = "when" if "text" in row else "moment"
        yield Item(way, video, asked, ((start, end),), tags=(way,))
    elif kind == "yesno":
        if (word := {"true": "yes", "false": "no"}.get(said := str(row.get("answer")).lower(), said)) not in YES_NO:
            raise ValueError(f"its answer must be yes or no, got {row.get('answer')!r}")
        yield Item("choice", video, asked, (word,), YES_NO, tags=(kind,))
    elif "options" in row or "key_words" not in row:
        if "options" in row and type(row.get("answer")) is int:  # in a listing it counts from 0, even among numbers
            row = {**row, "answer": LETTERS[row["answer"] :][:1] or row["answer"]}
        item, way = item_of(video, *read_question(row, video)), "options" if "options" in row else "open"
        yield replace(item, tags=(way, f"{way}: {kind}"))
    if "key_words" in row:
        groups = tuple(tuple(map(as_text, as_list(group))) for group in as_list(row["key_words"]))
        yield Item("keyed", video, asked, groups, tags=("freely",))


def about_whole(row: Row, video: Any) -> Iterator[Item]:
    if facts := tuple(map(as_text, as_list(row.get("key_facts")))):
        yield Item("summary", video, SUMMARY_QUESTION, facts)
    try:
        steps = sorted((float(step["start"]), float(step["end"])) for step in row.get("happenings", ()))
    except KeyError as error:
        raise ValueError(f"each of its happenings needs {error}") from None
    if len(steps) > 1 and all(end <= start + OVERLAP_SECONDS for (_, end), (start, _) in pairwise(steps)):
        yield Item("steps", video, "", tuple(start for start, _ in steps[1:]))


def _holds(reply: str, groups: Sequence[Sequence[str]]) -> bool:
    """A key word may be the start of a word, as "walk" is of "walking"."""
    text = f" {normalise(reply)} "
    return all(any(re.search(rf" {re.escape(normalise(word))}(?!\d)", text) for word in group) for group in groups)


def _mentions(summary: str, facts: Sequence[str], judge: Judge | None) -> list[bool]:
    if judge:
        return [bool(summary and judge("What is one of the things in the video?", [fact], summary)) for fact in facts]
    return (coverage([summary], facts)[0] >= MENTIONED).tolist()


def mark(kind: str, items: Sequence[Item], replies: Sequence[Any], judge: Judge | None) -> dict[str, Any] | None:
    """None for other kinds of item."""
    pairs = list(zip(items, replies, strict=True))
    if kind == "absent":
        return {"verdicts": list(map(is_denial, replies))}
    if kind == "keyed":
        answered = proportion("premises_answered", [reply and not is_denial(reply) for reply in replies])
        return {**answered, "verdicts": [_holds(reply, item.answers) and not is_denial(reply) for item, reply in pairs]}
    if kind in ("moment", "when"):
        found = ((item, parse_spans(reply) if isinstance(reply, str) else reply) for item, reply in pairs)
        return {"verdicts": [bool(spans) and round(iou(spans[0], item.answers[0]), 9) >= 0.5 for item, spans in found]}
    if kind == "summary":
        counts = [(sum(_mentions(reply, item.answers, judge)), len(item.answers)) for item, reply in pairs]
        return bootstrapped("key_facts", counts, lambda rows: rows[:, 0].sum() / rows[:, 1].sum())
    if kind == "steps":
        found, true = zip(*((reply or [], item.answers) for item, reply in pairs), strict=True)
        result = BoundaryF1().compute(predictions=found, references=true, tolerance_seconds=STEP_TOLERANCE_SECONDS)
        return {name.replace("boundary", "step"): value for name, value in result.items()}
    return None
