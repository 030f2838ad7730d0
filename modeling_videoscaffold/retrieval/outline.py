"""Writes a summary up the tree: a line for each part, and above them the one that fits the whole best."""

import re
from bisect import bisect, insort
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import torch
from torch import Tensor

from videoscaffold.processing import english
from videoscaffold.processing.times import clock

from ..events.timed import Crop, Event, Moment, starting_in
from ..memory.matching import CROP, PICTURE, Search, View
from ..memory.track import Clue
from ..memory.tracks.screen import ScreenTrack
from ..memory.video import VideoMemory
from ..reader import Reader
from .evidence import Evidence
from .overview import is_one_scene, is_still, typical_of

PARTS = 8  # at most; each takes about a second on a CPU
LEVEL_WEIGHT = 2  # a boundary one level up is chosen over one that splits a stretch this many times as long
MIN_PART_SECONDS, MIN_PART_SHARE = 2.5, 1 / 24


def titles(memory: VideoMemory, search: Search, start_seconds: float, end_seconds: float) -> list[Clue]:
    """A slide's title, and the most typical thing that is said."""
    search = replace(search, view=View((), start_seconds, end_seconds))
    tracks = sorted(memory.worded, key=lambda track: not isinstance(track, ScreenTrack))
    return [Clue(start_seconds, end_seconds, t.source, text=text) for t in tracks if (text := t.title(search))]


def parts(tree: Sequence[Sequence[Event]], view: View) -> list[tuple[float, float]]:
    """Whole events, joined along the tree until there are few enough."""
    levels = {e.start_seconds: level for level, events in enumerate(tree) for e in starting_in(events, *view[1:])}
    edges = [view.start_seconds, view.end_seconds]
    least = max(MIN_PART_SECONDS, MIN_PART_SHARE * (view.end_seconds - view.start_seconds))

    def room(seconds: float) -> float:
        place = bisect(edges, seconds)
        return min(seconds - edges[place - 1], edges[place] - seconds)

    while len(edges) <= PARTS and (levels := {t: level for t, level in levels.items() if room(t) >= least}):
        insort(edges, max(levels, key=lambda seconds: LEVEL_WEIGHT ** levels[seconds] * room(seconds)))
    return list(pairwise(edges))


def _picture(search: Search, start: float, end: float, crops: Sequence[tuple[Crop, float]]) -> Moment | None:
    """The most prominent thing that passes, or else the most typical frame."""
    passing = [(weight, crop) for crop, weight in crops if start <= crop.start_seconds < end]
    if passing:
        return max(passing, key=lambda pair: pair[0])[1]
    return typical_of(members) if (members := starting_in(search.moments, start, end)) else None


def _borne_out(search: Search, captions: Sequence[str], looks: Tensor) -> list[str]:
    """For each look, the caption or the first clauses of one that fits it best. What was made up fits less well."""
    cut = (caption[: end.start()] + "." for caption in captions for end in re.finditer(english.CLAUSE_END, caption))
    texts = list(dict.fromkeys([*captions, *cut]))
    queries = torch.cat([search.embed([text])[:1] for text in texts])
    return [texts[index] for index in (looks @ queries.T).argmax(1).tolist()]


def outlined(reader: Reader, evidence: Evidence, search: Search) -> Evidence:
    """Each line quotes the video, or is a caption of it."""
    memory, clues, pictures = evidence.memory, list[Clue](), dict[Clue, Moment]()
    crops = list(zip(search.crops, search.prominence.tolist(), strict=True)) if is_still(search.moments) else []
    for start, end in parts(search.tree, search.view):
        worded = titles(memory, search, start, end)
        if not memory.pictures.is_blank and (shown := _picture(search, start, end, crops)):
            clues.append(Clue(start, end, CROP if isinstance(shown, Crop) else PICTURE, 0, shown.start_seconds))
            pictures[clues[-1]] = shown
        clues += worded
    whole, captions = "", dict[Clue, str]()
    if pictures:
        looks = torch.cat([shown.embedding for shown in (*pictures.values(), typical_of(search.moments))])
        *own, whole = _borne_out(search, reader.captions(memory, [*pictures.values()]), looks)
        captions = dict(zip(pictures, own, strict=True))

    lines, last = list[tuple[float, float, str]](), dict[str, str]()
    for (start, end), clues_of_part in groupby(clues, lambda clue: clue[:2]):
        last = last if lines and lines[-1][1] == start else {}  # a part between them may be forgotten
        told = {clue.source: captions.get(clue) or f'"{clue.text}"' for clue in clues_of_part}
        if news := " ".join(text for source, text in told.items() if text != last.get(source)):
            lines.append((start, end, news))
        else:
            lines[-1] = (lines[-1][0], end, lines[-1][2])
        last = told
    timed = [f"{clock(round(start))}-{clock(round(end))} {text}" for start, end, text in lines]
    head = [whole] * (len(lines) > 2 and bool(whole) and is_one_scene(search.moments))
    return (
        replace(evidence, clues=clues, captions=[*captions.values()], answer="\n".join([*head, *timed]))
        if lines
        else evidence
    )
