"""Reads subtitles, and finds lines by their words or their times."""

import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .media.subtitles import Line
from .media.subtitles import read_subtitles as read_subtitles
from .times import clock

MAX_PROMPT_CHARACTERS = 1500
NEAR_SECONDS = 3.0
STEM_LENGTH = 5
STOP_WORDS = frozenset(
    "a about an and are as at be by can clip describe did do does for from had has have he her his how i in is it its"  # noqa: SIM905
    " me mention mentioned mentions of on or s said say says she someone speaker spoken that the their them there they"
    " this to video was we were what when where which who why will with you".split()
)


class Heard(NamedTuple):
    line: Line
    shared_words: int
    coverage: float  # the share of the text's content words that the line holds


def _stems(text: str, length: int | None) -> set[str]:
    """Content words cut to their first letters. Chinese and Japanese count character by character."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    return {word.removesuffix("s")[:length] for word in words if word not in STOP_WORDS}


def search(lines: Sequence[Line], text: str, limit: int, stem_length: int | None = STEM_LENGTH) -> list[Heard]:
    """The lines that share most words with `text`, a rare word counting for more, best first."""
    wanted = _stems(text, stem_length)
    shared = [(line, words) for line in lines if (words := wanted & _stems(line.text, stem_length))]
    counts = Counter(word for _, words in shared for word in words)
    shared.sort(key=lambda pair: -sum(math.log(1 + len(lines) / counts[word]) for word in sorted(pair[1])))
    return [Heard(line, len(words), len(words) / len(wanted)) for line, words in shared[:limit]]


def lines_between(lines: Sequence[Line], start_seconds: float, end_seconds: float) -> list[Line]:
    return [line for line in lines if line.end_seconds > start_seconds and line.start_seconds < end_seconds]


def excerpt(lines: Sequence[Line], seconds: Sequence[float]) -> str:
    """The lines near any of `seconds` as text for a prompt. If they are too many, the nearest are kept."""

    def distance(line: Line) -> float:
        return min(max(line.start_seconds - time, time - line.end_seconds, 0) for time in seconds)

    near, chosen, room = [line for line in lines if distance(line) <= NEAR_SECONDS], [], MAX_PROMPT_CHARACTERS
    random.Random(0).shuffle(near)  # so that lines equally near are kept from all over the video
    for line in sorted(near, key=distance):
        if room > 0:
            chosen.append(line._replace(text=line.text[:room]))
            room -= len(line.text)
    quoted = [f"[{clock(int(line.start_seconds))}] {line.text}\n" for line in sorted(chosen)]
    return f"Subtitles:\n{''.join(quoted)}\n" if quoted else ""
