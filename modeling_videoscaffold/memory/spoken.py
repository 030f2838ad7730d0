"""What the tracks of spoken lines share, whether those were heard or came as subtitles."""

import math
import random
from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from videoscaffold.processing.english import SPEECH_CUE
from videoscaffold.processing.media.subtitles import Line

from ..events.timed import OBJECT_BYTES
from .matching import Search
from .track import Clue, Track, newest_within
from .words import ON_PICTURE_SCALE, bars, relevance, typical

if TYPE_CHECKING:
    from .watching import Watcher

NEAR_SECONDS = 3.0  # about one line of speech on either side of a frame
PAIR_HANDICAP = 0.04  # two lines must fit this much better than one
BEST_PASSAGES = 4
TALK_SHARE = 0.5  # of the time; where less is said, the picture tells more
GIST_LINES = 12  # about as many as are quoted


def size_of(lines: Sequence[Any]) -> int:
    """A word's time takes about as much as twenty letters."""
    return sum(len(line.text.encode()) + OBJECT_BYTES // 4 + 20 * len(getattr(line, "word_ends", ())) for line in lines)


def asides(lines: Sequence[Line], seconds: Sequence[float], source: str = "subtitles") -> list[Clue]:
    """The lines near any of `seconds`, nearest first."""

    def distance(line: Line) -> float:
        return min((max(line.start_seconds - time, time - line.end_seconds, 0) for time in seconds), default=math.inf)

    near = [line for line in lines if distance(line) <= NEAR_SECONDS]
    random.Random(0).shuffle(near)  # so that lines equally near are kept from all over the video
    return [Clue(*line[:2], source, text=line.text, is_aside=True) for line in sorted(near, key=distance)]


def _is_talk(lines: Sequence[Line], search: Search) -> bool:
    return sum(line[1] - line[0] for line in lines) > TALK_SHARE * (search.view.end_seconds - search.view.start_seconds)


class SpokenTrack(Track):
    """When it is full, the oldest lines go."""

    lines: Sequence[Any] = ()
    size_bytes = 0

    def add(self, watcher: Watcher, items: Sequence[Any], limit_bytes: float) -> None:
        self.lines = sorted([*self.lines, *items], key=lambda line: line[:3])
        self.size_bytes += size_of(items)
        self.forget(limit_bytes)

    def forget(self, limit_bytes: float) -> None:
        self.lines, self.size_bytes = newest_within(self.lines, self.size_bytes, limit_bytes, size_of)

    @abstractmethod
    def known_by(self, seconds: float) -> Sequence[Line]:
        """The lines that a question at that time may see."""

    def transcript(self, seconds: float) -> list[Clue]:
        return [Clue(*line[:2], self.source, text=line.text) for line in self.known_by(seconds)]

    def _during(self, search: Search) -> list[Line]:
        start, end = search.view[1:]
        return [line for line in self.known_by(search.now_seconds) if line[1] > start and line[0] < end]

    def search(self, search: Search) -> list[Clue]:
        """Single lines, and pairs of them, since a line is often half of a remark."""
        if not (lines := self._during(search)):
            return []
        runs = [range(index, index + 1) for index in range(len(lines))]
        runs += [range(i, i + 2) for i, (a, b) in enumerate(pairwise(lines)) if b[0] - a[1] <= NEAR_SECONDS]
        texts = [" ".join(lines[index].text for index in run) for run in runs]
        scores, gains = relevance(search, texts)
        scores[len(lines) :] -= PAIR_HANDICAP
        read, cited, lead = bars(search, is_talk := _is_talk(lines, search), SPEECH_CUE)
        clues, around, taken = list[Clue](), list[Clue](), set[int]()
        for best in (scores + gains).argsort(descending=True, stable=True).tolist():
            run, score = runs[best], float(scores[best] + gains[best])
            if len(clues) == BEST_PASSAGES or score < read:
                break
            if taken.isdisjoint(run):
                taken.update(run)
                start, end = lines[run[0]].start_seconds, lines[run[-1]].end_seconds
                is_cited = search.is_exact or (not clues and score >= cited)
                frame = search.frame_during(start, end) if is_cited else None
                clues.append(
                    Clue(start, end, self.source, ON_PICTURE_SCALE * (score + lead), frame, texts[best], not is_cited)
                )
                around += asides(lines[max(0, run[0] - 1) : run[-1] + 2], [start, end], self.source)
        return (
            clues
            if search.is_exact
            else [*clues, *around, *(c._replace(is_aside=True) for c in self.gist(search) if is_talk)]
        )

    def beside(self, search: Search, seconds: Sequence[float]) -> list[Clue]:
        return asides(self._during(search), seconds, self.source)

    def gist(self, search: Search) -> list[Clue]:
        """The most typical line of each stretch. The opening one comes first, since it often names the subject."""
        lines = self._during(search)
        count = min(len(lines), GIST_LINES)
        stretches = [lines[len(lines) * part // count : len(lines) * (part + 1) // count] for part in range(count)]
        chosen = [*lines[:1], *(part[typical(search, [line.text for line in part])] for part in stretches)]
        return [Clue(*line[:2], self.source, text=line.text) for line in dict.fromkeys(chosen)]

    def title(self, search: Search) -> str:
        start, end = search.view[1:]
        lines = [line for line in self._during(search) if start <= (line[0] + line[1]) / 2 < end]
        return lines[typical(search, [line.text for line in lines])].text if _is_talk(lines, search) else ""
