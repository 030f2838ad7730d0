"""The evidence that a hint of time, order, a count or "when" leads to."""

import math
import re
from dataclasses import replace

from num2words import num2words

from videoscaffold.processing import english
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.times import Window, clock

from ..batching import evenly
from ..events.timed import index_at
from ..memory.matching import Search, View
from ..memory.track import Clue
from .evidence import Evidence, Turn
from .ordering import Timeline
from .passing import Passers
from .searching import Searcher
from .steps import Steps
from .windows import around, forgotten_in, not_seen

DIRECTIONS = {"before": -1, "first": -1, "start": -1, "after": 1, "last": 1, "end": 1}
SOUGHT_SPANS = 20  # among which the first or the last is sought
UNFOUND = 0.1  # the chance that what `locate` does not find is there
TOLD_SPANS = 3  # more would not read as an answer


def hinted(searcher: Searcher, search: Search, hint: Hint, before: Turn | None) -> Evidence | None:
    """What the wording suggests, or None if it suggests nothing or that is not found."""
    direction, timeline, events = DIRECTIONS.get(hint.intent, 0), Timeline(search, hint.subject), searcher.tree[0]
    if hint.intent in ("when", "happens"):
        return _when(searcher, search, hint, is_known=before is not None)
    if search.crops and hint.intent not in ("start", "middle", "end", "whole") and hint.wanted != "polar":
        empty = searcher.evidence(search, hint, (), "passing")
        if (found := Passers(search, hint).worked_out(empty, direction)) and not _cited_words(searcher, search):
            return found
    if hint.intent in ("start", "middle", "end"):
        edge = around(search.view, events, direction * math.inf if direction else sum(search.view[1:]) / 2)
        return replace(searcher.plain(replace(search, view=edge), hint), basis="timed")
    if hint.intent in ("after", "before") and re.search(english.OUTER_SCENE, search.question.stem.lower()):
        timeline.check_remembered(search.view.start_seconds if direction > 0 else search.view.end_seconds, direction)
        outer = events[index_at(events, search.moments[0 if direction > 0 else -1].start_seconds)]
        seam = outer.end_seconds if direction > 0 else math.nextafter(outer.start_seconds, 0)
        return replace(searcher.plain(replace(search, view=around(search.view, events, seam)), hint), basis="timed")
    config = searcher.watcher.config
    if config.form != "frames" or not config.consolidate or search.is_clip:
        return None  # all of it is read, in order
    if hint.intent in ("count", "repeats"):
        return _counted(searcher, search, hint, timeline.appearances())
    clues, finding = timeline.beside(direction) if hint.intent in ("after", "before") else [], ""
    if not clues and hint.intent in ("after", "before") and (steps := Steps(search)).exist:
        return steps.beside(searcher.evidence(search, hint, (), "ordered"), hint, direction)
    if not clues and (hint.intent in ("first", "last") or (direction and timeline.is_contested)):
        clues = timeline.outermost(direction)
        finding = _forgotten_beyond(search.view, clues[0], direction) if clues else ""
    return replace(searcher.evidence(search, hint, clues, "ordered"), finding=finding) if clues else None


def _counted(searcher: Searcher, search: Search, hint: Hint, clues: list[Clue]) -> Evidence | None:
    if len(clues) < (1 if hint.intent == "count" else 2):  # an action may repeat within one sighting
        return None
    shown, count = evenly(clues, search.counts.clip), len(clues)
    clues = [clue if clue in shown else clue._replace(frame_seconds=None) for clue in clues]
    least = "at least " * bool(search.view.forgotten)
    finding = f"This comes into view {least}{count} ({num2words(count)}) separate time{'s' * (count > 1)}."
    return replace(searcher.evidence(search, hint, clues, "ordered"), finding=finding)


def _when(searcher: Searcher, search: Search, hint: Hint, is_known: bool) -> Evidence | None:
    """The spans of the subject, unless the question is about a time that the video tells of."""
    clues, _ = searcher.locate(hint.subject, Window(*search.view[1:]), SOUGHT_SPANS, hint.things)
    if not (clues or hint.is_sure) or (hint.intent == "happens" and not is_known and _tells_a_time(searcher, search)):
        return None
    doubt = ""
    if clues and (which := re.search(english.FIRST_OR_LAST, search.question.stem.lower())):
        clues = [min(clues) if which[1] == "first" else max(clues)]
        doubt = _forgotten_beyond(search.view, clues[0], DIRECTIONS[which[1]])
    spans = " and ".join(f"from {clock(c.start_seconds)} to {clock(c.end_seconds)}" for c in clues[:TOLD_SPANS])
    answer = f"{spans.capitalize()}. {doubt}".strip() if clues else not_seen("that", search, searcher.memory)
    # With nothing found, a model that writes the reply, or is trained on it, still gets frames to look at.
    shown = clues[:TOLD_SPANS] or [clue._replace(is_aside=True) for clue in searcher.plain(search, hint).clues]
    evidence = searcher.evidence(search, hint, shown, "pointed")
    return replace(
        evidence,
        finding=f"This is shown {spans}." if clues else answer,
        answer=answer,
        support=1.0 if clues else UNFOUND,
    )


def _cited_words(searcher: Searcher, search: Search) -> list[str]:
    return [clue.text or "" for track in searcher.memory.worded for clue in track.search(search) if not clue.is_aside]


def _tells_a_time(searcher: Searcher, search: Search) -> bool:
    """Whether words that are said or written may be the answer, as on a shop's sign."""
    if any(re.search(english.TOLD_TIME, words) for words in _cited_words(searcher, search)):
        return True
    return not searcher.memory.pictures.is_blank and searcher.reader.sees(
        searcher.memory, search.moments[int(search.scores.argmax())], english.WRITTEN_TIME
    )


def _forgotten_beyond(view: View, clue: Clue, direction: int) -> str:
    """Where an earlier (-1) or a later (1) sighting may have been, if anywhere."""
    start, end = (clue.end_seconds, view.end_seconds) if direction > 0 else (view.start_seconds, clue.start_seconds)
    beyond = View([m for m in view.moments if m.end_seconds > start and m.start_seconds < end], start, end)
    return forgotten_in(beyond.forgotten) if beyond.forgotten else ""
