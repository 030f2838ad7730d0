"""Narrows a memory to the part that a question is about."""

import math
from collections.abc import Sequence

from .inputs import Window
from .memory import Event, Moment, index_at

INSTANT_SECONDS = 3.0  # read this much around a named moment, to show what moves
SLACK_SECONDS = 1.0  # people round up the length of a video


def within(moments: Sequence[Moment], events: Sequence[Event], window: Window) -> Sequence[Moment]:
    """The moments on show in the window. Where all of those are forgotten, the last one before it."""
    duration = moments[-1].end_seconds
    start = max(0, duration + window.start_seconds) if window.start_seconds < 0 else window.start_seconds
    end = window.end_seconds
    if duration + SLACK_SECONDS < start < math.inf:
        if window.is_tentative:
            return moments
        raise ValueError(
            f"The question is about {start:g} s, but the video so far ends at {duration:g} s. If that is not a time in"
            " the video, pass start=0."
        )
    if window.is_instant:
        instant = min(start, moments[-1].start_seconds)
        event = events[index_at(events, instant)]
        end = min(instant + INSTANT_SECONDS / 2, event.end_seconds)
        start = max(min(instant, end - INSTANT_SECONDS), event.start_seconds)
    first, last = index_at(moments, start), index_at(moments, math.nextafter(end, 0))
    is_over = moments[first].end_seconds <= start and first < last
    return moments[first + is_over : max(first, last) + 1]
