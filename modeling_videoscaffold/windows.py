"""Narrows a memory to the part that a question is about."""

import math
import warnings
from collections.abc import Sequence

from .inputs import Window
from .memory import Event, Moment, index_at
from .overview import evenly

INSTANT_SECONDS = 3.0  # read this much around a named moment, to show what moves
INSTANT_FRAMES = 4
SLACK_SECONDS = 1.0  # people round up the length of a video


class ForgottenError(ValueError):
    """No frame is remembered of the time that a question is about."""


def within(moments: Sequence[Moment], events: Sequence[Event], window: Window) -> Sequence[Moment]:
    """The moments on show in the window."""
    duration = moments[-1].end_seconds
    start = max(0, duration + window.start_seconds) if window.start_seconds < 0 else window.start_seconds
    if duration + SLACK_SECONDS < start < math.inf:
        message = f"The question is about {start:g} s, but the video so far ends at {duration:g} s."
        if not window.is_tentative:
            raise ValueError(message)
        warnings.warn(f"{message} Taking it for no time in the video, and looking at all of it.", stacklevel=1)
        return moments
    if window.is_instant:
        return _around(moments, events, start)
    shown = _between(moments, start, window.end_seconds)
    if window.relation == "second":
        edge = events[index_at(events, shown[0 if window.direction > 0 else -1].start_seconds)]
        return _around(
            shown, events, edge.end_seconds if window.direction > 0 else math.nextafter(edge.start_seconds, 0)
        )
    return _around(shown, events, math.inf if window.direction > 0 else start) if window.relation == "edge" else shown


def _around(moments: Sequence[Moment], events: Sequence[Event], seconds: float) -> Sequence[Moment]:
    instant = min(seconds, moments[-1].start_seconds)
    event = events[index_at(events, instant)]
    first, last = max(event.start_seconds, moments[0].start_seconds), min(event.end_seconds, moments[-1].end_seconds)
    end = min(max(instant + INSTANT_SECONDS / 2, first + INSTANT_SECONDS), last)
    shown = _between(moments, max(min(instant, end - INSTANT_SECONDS), first), end)
    return [shown[index] for index in evenly(len(shown), INSTANT_FRAMES)]


def _between(moments: Sequence[Moment], start: float, end: float) -> Sequence[Moment]:
    first, last = index_at(moments, start), index_at(moments, math.nextafter(end, 0))
    if moments[last].end_seconds + SLACK_SECONDS < start or moments[last].start_seconds >= end:
        raise ForgottenError(
            f"No frame from {start:g} s to {end:g} s is remembered. A larger memory_budget_mb keeps more."
        )
    is_over = moments[first].end_seconds <= start and first < last
    return moments[first + is_over : last + 1]
