"""Times written in English questions, and clock times for people to read."""

import math
import re
from typing import NamedTuple

UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
NUMBER_WORDS = {
    word: number
    for number, word in enumerate("zero one two three four five six seven eight nine ten eleven twelve".split())  # noqa: SIM905
} | {"a": 1, "an": 1, "half a": 0.5, "half an": 0.5, "a few": 3, "fifteen": 15, "twenty": 20, "thirty": 30}

_NUMBER = rf"(?:\d+(?:\.\d+)?|(?:{'|'.join(sorted(NUMBER_WORDS, key=len, reverse=True))})(?=[ -]))"
_UNIT = r"(?:hours?|hrs?|minutes?|mins?|seconds?|secs?|(?<=\d)[hms]|(?<=\d )s)(?![a-z])"
_AMOUNT = rf"{_NUMBER}[ -]?{_UNIT}"
_LENGTH = rf"{_AMOUNT}(?:,? ?(?:and )?{_AMOUNT})*"
_CLOCK = r"\d{1,3}:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?(?![\d:]| ?[ap]\.?m\b| o'clock)"
_TIME = rf"(?!a second\b|(?<=the )\d*0s\b(?! mark))(?:{_CLOCK}|{_LENGTH}|(?:second|minute) \d+)"
_WHEN = (
    r"\b(?:when|(?:at|around) (?:what|which) (?:time|times|point|moment|second|minute|timestamp)|what time(?! is| was)"
    r"|how (?:far|long|many seconds|many minutes) into \w+ \w+)(?: exactly)?(?: (?:in|of|during) \w+ \w+)?"
    r" (?:does|do|did|is|are|was|were|can|could|will)(?: (?:i|we|you|one) (?:first )?(?:see|find))? (?P<what>.+)"
)
_FILLER = (
    r"(?: (?:first |last )?(?:appears?|shown|seen|visible|show up|occur|happen|on screen))?"
    r"(?: in \w+ (?:video|clip))?"
)
_NOW = (
    r"(?<=\w) now\b(?! (?:describe|summari[sz]e|tell))|\b(?:currently|presently|at present|right now"
    r"|at (?:the|this)(?: very| present| current)? (?:moment|instant)(?! (?:when|that|of|the|he|she|they|it)\b)"
    r"|(?:current|latest|newest|most recent) (?:frame|picture|image|scene|view|shot|moment)|just happened)\b"
)


class Window(NamedTuple):
    """The part of a video that a question is about. Negative times count back from the end.

    Attributes:
        is_instant: The question names one moment, `start_seconds`. Infinity then means the newest frame.
        is_tentative: The words may mean time in the story ("after ten minutes"), so they need not fit the video.
    """

    start_seconds: float = 0.0
    end_seconds: float = math.inf
    is_instant: bool = False
    is_tentative: bool = False


def clock(seconds: float) -> str:
    """Such as 2:30 or 1:02:30.4."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    rest = f"{tenths / 10:04.1f}".removesuffix(".0")
    return f"{hours}:{minutes:02d}:{rest}" if hours else f"{minutes}:{rest}"


def to_seconds(text: str) -> float:
    """Reads 150, 2:30, 2m30s, "two minutes and 30 seconds" or "minute 2"."""
    text = re.sub(r"^(second|minute) (\d+)$", r"\2 \1", text.strip().lower())
    if re.fullmatch(r"\d+(:\d+){0,2}(\.\d+)?", text):
        return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))
    if not re.fullmatch(_LENGTH, text):
        raise ValueError(f"A time must look like 150, 2:30 or 2m30s, got {text!r}.")
    amounts = re.findall(rf"({_NUMBER})[ -]?({_UNIT})", text)
    return sum(float(NUMBER_WORDS.get(number, number)) * UNIT_SECONDS[unit[0]] for number, unit in amounts)


def window_between(start: float | str | None, end: float | str | None) -> Window | None:
    """The window that a caller gave as seconds or clock times, or None if neither end is given."""
    if start is None and end is None:
        return None
    first = to_seconds(start) if isinstance(start, str) else float(start or 0)
    last = to_seconds(end) if isinstance(end, str) else math.inf if end is None else float(end)
    if not 0 <= first < last:
        raise ValueError(f"start must be zero or more and before end, got {start!r} and {end!r}.")
    return Window(first, last)


def window_in(question: str) -> Window:
    """The window that a question names, or the whole video."""
    text = " ".join(question.lower().split())
    if span := re.search(rf"\b(?:between|from) ({_TIME}|\d+) ?(?:and|to|until|-|\u2013) ?({_TIME})", text) or re.search(
        rf"\b({_CLOCK}) ?(?:-|\u2013|to) ?({_CLOCK})", text
    ):
        first, last = span.groups()
        if first.isdecimal() and (unit := re.search(_UNIT, last)):  # "from 10 to 20 minutes"
            first += f" {unit[0]}" if len(unit[0]) > 1 else unit[0]
        return Window(*sorted((to_seconds(first), to_seconds(last))))
    if edge := re.search(rf"\b(first|opening|last|past|final) ({_LENGTH}|minute\b(?![ -]\w+ing)|hour\b)", text):
        seconds = UNIT_SECONDS[edge[2][0]] if edge[2].isalpha() else to_seconds(edge[2])
        return Window(0, seconds) if edge[1] in ("first", "opening") else Window(-seconds)
    if ago := re.search(rf"\b({_LENGTH}) ago\b", text):
        return Window(-to_seconds(ago[1]), is_instant=True)
    instants = re.findall(
        rf"(?:\b(?:at|around|near|timestamp|time)|@) (?:about |around |roughly |the )?({_TIME})"
        rf"|\b({_LENGTH}) (?:in\b(?= *[,.?]|$)|into\b)|[\[(]({_CLOCK})[\])]|(?<=\d )and ({_CLOCK})",
        text,
    )
    if times := sorted({to_seconds("".join(groups)) for groups in instants}):
        return Window(times[0], is_instant=True) if len(times) == 1 else Window(times[0], times[-1] + 1)
    if side := re.search(rf"\b(after|since|from|before|until|up to) (?:the )?({_TIME})", text):
        seconds, is_tentative = to_seconds(side[2]), ":" not in side[2]
        bounds = (seconds, math.inf) if side[1] in ("after", "since", "from") else (0, seconds)
        return Window(*bounds, is_tentative=is_tentative)
    if re.search(_NOW, text) and not re.search(r"\b(?:until|till|up to|before|by) now\b", text):
        return Window(math.inf, is_instant=True)
    return Window()


def sought_in(question: str) -> str | None:
    """For a question that asks when something happens, that something."""
    found = re.search(rf"(?:^|[.,?!] ){_WHEN}", " ".join(question.split()), re.IGNORECASE)
    if not found:
        return None
    return re.sub(rf"{_FILLER}[?. ]*$", "", found["what"], flags=re.IGNORECASE)
