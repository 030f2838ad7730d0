"""Times as people write and read them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
NUMBER_WORDS = {
    word: number
    for number, word in enumerate("zero one two three four five six seven eight nine ten eleven twelve".split())  # noqa: SIM905
} | {"a": 1, "an": 1, "half a": 0.5, "half an": 0.5, "a few": 3, "few": 5, "fifteen": 15, "twenty": 20, "thirty": 30}

_NUMBER = rf"(?:(?<!\d)\d{{1,6}}(?:\.\d{{1,6}})?|(?:{'|'.join(sorted(NUMBER_WORDS, key=len, reverse=True))})(?=[ -]))"
UNIT = r"(?:hours?|hrs?|minutes?|mins?|seconds?|secs?|(?<=\d)(?:[hs]|m(?=\d))|(?<=\d )s)(?![a-z])"
_AMOUNT = rf"{_NUMBER}[ -]?{UNIT}"
LENGTH = rf"{_AMOUNT}(?:,? ?(?:and )?{_AMOUNT}){{0,2}}(?:(?:(?<=minute)|(?<=minutes)) [0-5]\d\b(?! \w))?"
CLOCK = r"(?<![\d:])\d{1,3}:[0-5]\d(?::[0-5]\d)?(?:\.\d{1,6})?(?![\d:]| ?[ap]\.?m\b| o'clock)"


class Window(NamedTuple):
    """The part of a video that a question is about. Negative times count back from the end.

    Attributes:
        is_instant: The question names one moment, `start_seconds`. Infinity then means the newest frame.
        marks: The moments that it names, if there are several.
    """

    start_seconds: float = 0.0
    end_seconds: float = math.inf
    is_instant: bool = False
    marks: tuple[float, ...] = ()

    @classmethod
    def over(cls, times: Sequence[float]) -> Window:
        """The one moment, or all from the first to the last."""
        return (
            cls(times[0], is_instant=True)
            if len(set(times)) == 1
            else cls(min(times), max(times) + 1, marks=tuple(times))
        )


def clock(seconds: float) -> str:
    """Such as 2:30 or 1:02:30.4."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    rest = f"{tenths / 10:04.1f}".removesuffix(".0")
    return f"{hours}:{minutes:02d}:{rest}" if hours else f"{minutes}:{rest}"


def to_seconds(text: str | float) -> float:
    """Reads 150, 2:30, 2m30s, "two minutes and 30 seconds" or "minute 2"."""
    if not isinstance(text, str):
        return float(text)
    text = re.sub(r"^(second|minute) (\d+)$", r"\2 \1", text.strip().lower())
    if re.fullmatch(r"\d+(:\d+){0,2}(\.\d+)?(e[+-]?\d\d?)?", text):
        return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))
    if not re.fullmatch(LENGTH, text):
        raise ValueError(f"A time must look like 150, 2:30 or 2m30s, got {text!r}.")
    amounts = re.findall(rf"({_NUMBER})[ -]?({UNIT})", re.sub(r"\d$", r"\g<0>s", text))
    return sum(float(NUMBER_WORDS.get(number, number)) * UNIT_SECONDS[unit[0]] for number, unit in amounts)


def window_between(start: float | str | None, end: float | str | None) -> Window | None:
    """The window that a caller gave as seconds or clock times, or None if neither end is given."""
    if start is None and end is None:
        return None
    first, last = to_seconds(start or 0), math.inf if end is None else to_seconds(end)
    if not 0 <= first < last:
        raise ValueError(f"start must be zero or more and before end, got {start!r} and {end!r}.")
    return Window(first, last)
