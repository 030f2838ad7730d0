"""Narrows the pictures to the stretch that a question is about."""

import math
from collections.abc import Sequence

from videoscaffold.processing.times import Window, clock

from ..batching import evenly
from ..events.timed import Event, Moment, index_at
from ..memory.matching import Search, View
from ..memory.video import VideoMemory

INSTANT_SECONDS = 3.0  # read this much around a named moment, to show what moves
INSTANT_FRAMES = 4  # and no more frames, however high the sampling rate
SLACK_SECONDS = 1.0  # people round up the length of a video


class ForgottenError(ValueError):
    """No frame is remembered of the time that a question is about."""

    def __init__(self, start_seconds: float, end_seconds: float | None = None) -> None:
        times = [f"{clock(seconds)} ({seconds:g} s)" for seconds in (start_seconds, end_seconds) if seconds is not None]
        named = f"from {times[0]} to {times[1]}" if len(times) > 1 else f"at {times[0]}"
        super().__init__(
            f"What was shown {named} is forgotten: no frame is left. A larger memory_budget_mb keeps more."
        )


def forgotten_in(gaps: Sequence[tuple[float, float]]) -> str:
    lost = sum(end - start for start, end in gaps)
    return f"Between {clock(gaps[0][0])} and {clock(gaps[-1][1])}, {lost:.0f} s are forgotten."


def unremembered(search: Search, memory: VideoMemory) -> list[tuple[float, float]]:
    """Where frames are forgotten, or crops."""
    start, end = search.view.start_seconds, min(search.view.end_seconds, memory.crops.forgotten_seconds)
    return [(start, end)] * (end > start) + [(max(a, end), b) for a, b in search.view.forgotten if b > end]


def not_seen(what: str, search: Search, memory: VideoMemory) -> str:
    """A denial that speaks only of what was searched."""
    (start, end), events = search.view[1:], search.tree[0]
    if gaps := unremembered(search, memory):
        return f"I did not find {what} in what I remember. {forgotten_in(gaps)}"
    if (start, end) != (events[0].start_seconds, events[-1].end_seconds):
        return f"I did not find {what} between {clock(start)} and {clock(end)}."
    return f"I did not find {what} in the video{' so far' * memory.pictures.is_live}."


def problem_with(window: Window, events: Sequence[Event]) -> str | None:
    """Why the window lies outside the video, if it does."""
    first, end = events[0].start_seconds, events[-1].end_seconds
    if end + SLACK_SECONDS < window.start_seconds < math.inf:
        return f"The question is about {window.start_seconds:g} s, but the video so far ends at {end:g} s."
    if window.end_seconds + end * (window.end_seconds < 0) <= first or (
        window.is_instant and 0 < window.start_seconds < first - SLACK_SECONDS
    ):
        return f"The question is about {window.start_seconds:g} s, but the picture begins at {first:g} s."
    return None


def within(moments: Sequence[Moment], events: Sequence[Event], window: Window) -> View:
    """The moments on show in the window."""
    if problem := problem_with(window, events):
        raise ValueError(problem)
    first, end = events[0].start_seconds, events[-1].end_seconds
    start = max(first, window.start_seconds + end * (window.start_seconds < 0))
    start = min(start, math.nextafter(end, 0))
    whole = View(moments, first, end)
    return (
        around(whole, events, start)
        if window.is_instant
        else _between(whole, start, min(end, window.end_seconds + end * (window.end_seconds < 0)))
    )


def around(view: View, events: Sequence[Event], seconds: float) -> View:
    """A few moments at one time, all from the event that was going on."""
    instant = min(max(seconds, view.start_seconds), math.nextafter(view.end_seconds, 0))
    event = events[index_at(events, instant)]
    first, last = max(event.start_seconds, view.start_seconds), min(event.end_seconds, view.end_seconds)
    end = min(max(instant + INSTANT_SECONDS / 2, first + INSTANT_SECONDS), last)
    try:
        near = _between(view, max(min(instant, end - INSTANT_SECONDS), first), end)
    except ForgottenError:
        raise ForgottenError(round(instant, 3)) from None
    return near._replace(moments=evenly(near.moments, INSTANT_FRAMES))


def _between(view: View, start: float, end: float) -> View:
    near = view.moments[index_at(view.moments, start) : index_at(view.moments, end) + 1]
    if not (shown := [moment for moment in near if moment.end_seconds > start and moment.start_seconds < end]):
        raise ForgottenError(start, end)
    return View(shown, start, end)
