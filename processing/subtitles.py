"""Reads subtitles, and finds lines by their words or their times."""

import html
import math
import os
import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pysubs2

from .times import clock

MAX_FILE_BYTES = 8 << 20
MAX_PROMPT_CHARACTERS = 1500
NEAR_SECONDS = 3.0
STEM_LENGTH = 5
STOP_WORDS = frozenset(
    "a about an and are as at be by can clip describe did do does for from had has have he her his how i in is it its"  # noqa: SIM905
    " me mention mentioned mentions of on or s said say says she someone speaker spoken that the their them there they"
    " this to video was we were what when where which who why will with you".split()
)


class Line(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str


class Heard(NamedTuple):
    line: Line
    shared_words: int
    coverage: float  # the share of the text's content words that the line holds


def read_subtitles(path: str | os.PathLike[str]) -> list[Line]:
    """The lines of an SRT or WebVTT file in order of time, without markup."""
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"Cannot read {path}: subtitles may take at most {MAX_FILE_BYTES >> 20} MB.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot read {path}: it is not UTF-8 text ({error}). Save it as UTF-8.") from error
    if is_webvtt := text.lstrip().startswith("WEBVTT"):  # pysubs2 would take notes and cue names for speech
        text = "\n\n".join(re.findall(r"^.*-->.*(?:\n.+)*", text, re.MULTILINE))
    cues = pysubs2.SSAFile.from_string(text, "vtt" if is_webvtt else "srt")
    lines = [
        Line(cue.start / 1000, cue.end / 1000, " ".join(html.unescape(re.sub(r"<[\d:.]+>", "", cue.plaintext)).split()))
        for cue in cues
    ]
    if not any(line.text for line in lines):
        raise ValueError(f"Cannot read {path}: it holds no SRT or WebVTT lines.")
    return sorted(line for line in lines if line.text)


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
