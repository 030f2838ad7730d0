"""Reads SRT and WebVTT files."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 8 << 20  # the file is read whole, and a video may be passed by mistake
MAX_ROLLING_ROWS = 4  # the most that roll-up captions (CEA-608) show
MAX_ROLLING_GAP_SECONDS = 1.0  # after a longer pause, the same words count as said again
FLASH_SECONDS = 0.05  # YouTube shows each finished row once more, for 10 ms
CHAPTERS_NOTE = "NOTE chapters"
MPEG_TICKS = 90_000  # a second of MPEG-TS's clock

_TIME = r"(?:(\d{1,4}):)?(\d{1,4}):(\d\d?)(?:[.,:](\d{1,9}))?"
_TIMING = re.compile(rf"(?=\d+:\d+[:.,]){_TIME}\s*[-\u2013\u2014]+ ?>\s*{_TIME}(?![\d:,]|\.\d)")
_NOT_SPEECH = re.compile(r"\n\n(?:NOTE|STYLE|REGION|WEBVTT|X-TIMESTAMP-MAP=\S*)(?!\S).*(?:\n.+)*")
_MARKUP = (  # only known tags, since people write a bare < or { too
    (r"<rt(?:\.[^\s<>]*)?>([^<]*)", r"(\1)"),
    (r"<br ?/?>|(?<!:)\\N", "\n"),
    (r"<v[ .\t][^<>]*>|\\h(?![a-z])", " "),
    (r"(?i)<rp>[^<]*|</?(?:[bcisuv]|em|strong|ruby|r[bpt]|lang|font|span)(?:\.[^\s<>]*)? ?>", ""),
    (r"(?i)<(?:font|span|lang) [^<>]*>|<\d+:\d\d[\d:.]*>|\{(?:\\[^{}]*|/?[biu])\}", ""),
)


class Line(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return float(f"{int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)}.{fraction or 0}")


def plain(text: str) -> str:
    for pattern, replacement in _MARKUP:
        text = re.sub(pattern, replacement, text)
    text = re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text)
    return "\n".join(" ".join(words) for row in text.split("\n") if (words := row.split()))


def _cues(text: str) -> Iterator[Line]:
    """Each cue, with its rows. Its text runs up to the next one's number or name, even over an empty row."""
    rows, is_webvtt = [row.strip() for row in text.split("\n")], text.lstrip().startswith("WEBVTT")
    timings = {index: found.groups() for index, row in enumerate(rows) if (found := _TIMING.match(row))}
    for index, row in enumerate(rows):
        if "-->" in row and index not in timings and re.match(r"-?\d+[:.]\d", row):
            raise ValueError(f"line {index + 1} must look like 00:01:02,500 --> 00:01:04,000, got {row!r:.80}")
    number, clocks = "", list[float]()
    for first, last in pairwise([-1, *timings, len(rows)]):
        body = "\n".join(["", *rows[first + 1 : last]])
        rest, _, name = body.rstrip().rpartition("\n")
        stands_apart = rest.endswith("\n") and not body.endswith("\n")
        is_next = number.isdecimal() and len(number) < 10 and name.lstrip("0") == str(int(number) + 1)
        is_name = first < 0 or is_next or (stands_apart and (is_webvtt or name.isdecimal()))
        body, number = (rest, name) if is_name and last < len(rows) else (body, "")
        if first >= 0:
            shift = clocks[-1] - clocks[0] if clocks else 0  # joined HLS segments may each have their own clock
            start, end = (max(0.0, _seconds(*time) + shift) for time in (timings[first][:4], timings[first][4:]))
            yield Line(start, max(start, end), plain(_NOT_SPEECH.sub("", body) if is_webvtt else body))
        for row in (row for row in rows[first + 1 : last] if row.startswith("X-TIMESTAMP-MAP")):
            if (ticks := re.search(r"MPEGTS:(\d{1,12})", row)) and (local := re.search(f"LOCAL:{_TIME}", row)):
                clocks.append(int(ticks[1]) / MPEG_TICKS - _seconds(*local.groups()))


def _is_flash(cue: Line) -> bool:
    return cue.end_seconds - cue.start_seconds < FLASH_SECONDS


def _carried(before: Line, cue: Line) -> int:
    """How many of a cue's first characters are the last rows of the one before."""
    rows = before.text.split("\n")[-MAX_ROLLING_ROWS:]
    is_near = cue.start_seconds - before.end_seconds <= MAX_ROLLING_GAP_SECONDS
    for tail in ("\n".join(rows[index:]) for index in range(len(rows) if is_near else 0)):
        is_said_again = cue.text == tail == before.text and not _is_flash(cue)
        splits_word = re.fullmatch(r"[A-Za-z\d]{2}", cue.text[len(tail) - 1 : len(tail) + 1])
        if cue.text.startswith(tail) and not is_said_again and not splits_word:
            return len(tail)
    return 0


def _unrolled(cues: Sequence[Line]) -> list[Line]:
    """Rolling captions carry text over from cue to cue. Where that happens only once, it was said twice."""
    carried = [0, *(_carried(*pair) for pair in pairwise(cues))]
    rolls = {index for index, count in enumerate(carried) if count and cues[index].text != cues[index - 1].text}
    lines: list[Line] = []
    for index, cue in enumerate(cues):
        is_rolling = rolls & {index - 1, index + 1} or _is_flash(cue) or _is_flash(cues[index - 1])
        count = carried[index] if is_rolling else 0
        grown, _, new = cue.text[count:].partition("\n") if count else ("", "", cue.text)
        if grown:  # a row that is written word by word
            lines[-1] = lines[-1]._replace(end_seconds=cue.end_seconds, text=lines[-1].text + grown)
        if new:
            lines.append(cue._replace(text=new.replace("\n", " ")))
    return lines


def is_chapters(file: Path) -> bool:
    """Whether it is our own export of events, which people keep beside the video."""
    with file.open("rb") as opened:
        return CHAPTERS_NOTE.encode() in opened.read(64)


def read_subtitles(path: str | os.PathLike[str]) -> list[Line]:
    """The lines of an SRT or WebVTT file in order of time, without markup, and each as often as it is said."""
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"Cannot read {path}: subtitles may take at most {MAX_FILE_BYTES >> 20} MB.")
    try:
        cues = dict.fromkeys(cue for cue in _cues(file.read_text(encoding="utf-8").replace("\ufeff", "")) if cue.text)
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot read {path}: it is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None
    if not cues:
        raise ValueError(f"Cannot read {path}: it holds no SRT or WebVTT lines in UTF-8.")
    return _unrolled(sorted(cues, key=lambda cue: cue.start_seconds))
