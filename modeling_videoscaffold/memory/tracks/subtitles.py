"""The track of subtitles, searched by their words."""

import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor

from videoscaffold.processing.english import STOP_WORDS
from videoscaffold.processing.media.subtitles import Line

from ...events.timed import OBJECT_BYTES, Moment, index_at
from ..matching import POSSIBLE_SCORE, Search
from ..track import Clue, Packed, Track

if TYPE_CHECKING:
    from ..watching import Watcher

NEAR_SECONDS = 3.0  # about one line of speech on either side of a frame
STEM_LENGTH = 5  # letters; enough to join most forms of a word
HEARD_LINES = 3  # read for a question, beside one for each option
CITED_COVERAGE = 0.5  # the best line is cited if it has this share of the question's words
CUE_WORDS = 2  # and with this many, its frame is read too; one shared word is often chance


def _stems(text: str, length: int | None) -> set[str]:
    """Content words cut to their first letters. Chinese and Japanese count character by character."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    return {word.removesuffix("s")[:length] for word in words if word not in STOP_WORDS}


def size_of(lines: Sequence[Line]) -> int:
    return sum(len(line.text.encode()) + OBJECT_BYTES // 4 for line in lines)


def ranked(lines: Sequence[Line], text: str, stem_length: int | None = STEM_LENGTH) -> list[tuple[Line, int, float]]:
    """Lines with the number and the share of the text's words that they hold, best first. A rare word counts more."""
    wanted = _stems(text, stem_length)
    shared = [(line, words) for line in lines if (words := wanted & _stems(line.text, stem_length))]
    counts = Counter(word for _, words in shared for word in words)
    shared.sort(key=lambda pair: -sum(math.log(1 + len(lines) / counts[word]) for word in sorted(pair[1])))
    return [(line, len(words), len(words) / len(wanted)) for line, words in shared]


def asides(lines: Sequence[Line], seconds: Sequence[float]) -> list[Clue]:
    """The lines near any of `seconds`, nearest first."""

    def distance(line: Line) -> float:
        return min((max(line.start_seconds - time, time - line.end_seconds, 0) for time in seconds), default=math.inf)

    near = [line for line in lines if distance(line) <= NEAR_SECONDS]
    random.Random(0).shuffle(near)  # so that lines equally near are kept from all over the video
    return [_clue(line, is_aside=True) for line in sorted(near, key=distance)]


def _frame_of(line: Line, moments: Sequence[Moment]) -> float | None:
    """The time of the frame in view that is nearest to the line's middle, if it was shown during the line."""
    moment = moments[index_at(moments, (line.start_seconds + line.end_seconds) / 2)]
    return (
        moment.start_seconds
        if moment.start_seconds < line.end_seconds and moment.end_seconds > line.start_seconds
        else None
    )


def _clue(line: Line, **fields: Any) -> Clue:
    return Clue(line.start_seconds, line.end_seconds, SubtitleTrack.source, POSSIBLE_SCORE, text=line.text, **fields)


class SubtitleTrack(Track):
    source, takes, share = "subtitles", Line, 1 / 4
    lines: Sequence[Line] = ()
    size_bytes = 0

    def add(self, watcher: "Watcher", items: Sequence[Line], limit_bytes: float) -> None:
        self.lines = sorted([*self.lines, *items])
        self.forget(limit_bytes)

    def forget(self, limit_bytes: float) -> None:
        self.size_bytes, oldest = size_of(self.lines), 0
        while self.size_bytes > limit_bytes:
            self.size_bytes, oldest = self.size_bytes - size_of([self.lines[oldest]]), oldest + 1
        self.lines = self.lines[oldest:]

    def _during(self, search: Search) -> list[Line]:
        start, end = search.view.start_seconds, search.view.end_seconds
        return [line for line in self.lines if line.end_seconds > start and line.start_seconds < end]

    def search(self, search: Search) -> list[Clue]:
        lines, question = self._during(search), search.question
        if search.is_exact:
            return [_clue(line) for line, _, coverage in ranked(lines, question.stem, None) if coverage == 1]
        heard = ranked(lines, question.stem)[:HEARD_LINES]
        cited = [
            _clue(line, frame_seconds=_frame_of(line, search.moments) if words >= CUE_WORDS else None)
            for line, words, coverage in heard[:1]
            if coverage >= CITED_COVERAGE
        ]
        heard += [found for option in question.options for found in ranked(lines, option)[:1]]
        return cited + [_clue(line, is_aside=True) for line, _, _ in heard[len(cited) :]]

    def beside(self, search: Search, seconds: Sequence[float]) -> list[Clue]:
        return asides(self._during(search), seconds)

    def pack(self) -> Packed:
        return {"lines": self.lines}, {}

    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.lines = [Line(*line) for line in data["lines"]]
        self.size_bytes = size_of(self.lines)
