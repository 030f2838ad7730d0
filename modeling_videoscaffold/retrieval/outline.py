"""Writes a summary up the tree: a line for each part, and above them a sentence that those lines bear out."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from videoscaffold.processing.messages import said
from videoscaffold.processing.times import clock

from ..events.timed import Crop, Event, Moment, starting_in
from ..memory.matching import CROP, PICTURE, Search, View
from ..memory.track import Clue
from ..memory.tracks.screen import ScreenTrack
from ..memory.video import VideoMemory
from ..memory.words import coverage
from ..reader import Reader
from .evidence import Evidence
from .overview import is_one_scene, typical_of

PARTS = 8  # at most; each takes about a second on a CPU
LEVEL_WEIGHT = 2  # a boundary one level up is chosen over one that splits a stretch this many times as long
WHOLE_REQUEST, WHOLE_TOKENS = "In one sentence, what is this video about?", 48
BORNE_OUT = 0.75  # of the sentence's words must stand in the lines


def titles(memory: VideoMemory, search: Search, start_seconds: float, end_seconds: float) -> list[Clue]:
    """A slide's title, and the most typical thing that is said."""
    search = replace(search, view=View((), start_seconds, end_seconds))
    tracks = sorted(memory.worded, key=lambda track: not isinstance(track, ScreenTrack))
    return [Clue(start_seconds, end_seconds, t.source, text=text) for t in tracks if (text := t.title(search))]


def parts(tree: Sequence[Sequence[Event]], view: View) -> list[tuple[float, float]]:
    """Whole events, joined along the tree until there are few enough."""
    levels = {e.start_seconds: level for level, events in enumerate(tree) for e in starting_in(events, *view[1:])}
    edges = [view.start_seconds, view.end_seconds]
    levels.pop(view.start_seconds, None)

    def merit(seconds: float) -> float:
        place = bisect(edges, seconds)
        return LEVEL_WEIGHT ** levels[seconds] * min(seconds - edges[place - 1], edges[place] - seconds)

    while levels and len(edges) <= PARTS:
        del levels[best := max(levels, key=merit)]
        edges.insert(bisect(edges, best), best)
    return list(pairwise(edges))


def _picture(search: Search, start: float, end: float, crops: Sequence[tuple[Crop, float]]) -> Moment | None:
    """The most prominent thing that passes, or else the most typical frame."""
    passing = [(weight, crop) for crop, weight in crops if start <= crop.start_seconds < end]
    if passing:
        return max(passing, key=lambda pair: pair[0])[1]
    return typical_of(members) if (members := starting_in(search.moments, start, end)) else None


def outlined(reader: Reader, evidence: Evidence, search: Search) -> Evidence:
    """Each line is quoted, or is the caption of one picture."""
    memory, clues, pictures = evidence.memory, list[Clue](), dict[Clue, Moment]()
    is_still = len(search.crops) > 1 and is_one_scene(search.moments)
    crops = list(zip(search.crops, search.prominence.tolist(), strict=True)) if is_still else []
    for start, end in parts(search.tree, search.view):
        clues += (worded := titles(memory, search, start, end))
        if not (worded or memory.pictures.is_blank) and (
            shown := _picture(search, start, end, crops if start > search.view[1] else ())
        ):
            clues.append(Clue(start, end, CROP if isinstance(shown, Crop) else PICTURE, 0, shown.start_seconds))
            pictures[clues[-1]] = shown
    captions = dict(zip(pictures, reader.captions(memory, [*pictures.values()]), strict=True))
    spans = groupby(clues, lambda clue: clue[:2])
    told = [(span, " ".join(captions.get(clue) or f'"{clue.text}"' for clue in own)) for span, own in spans]
    lines = []
    for text, same in groupby(told, lambda pair: pair[1]):
        times = [seconds for span, _ in same for seconds in span]
        lines.append(f"{clock(round(times[0]))}-{clock(round(times[-1]))} {text}")
    if not lines:
        return evidence
    if len(lines) > 1:
        asked = "\n".join([*dict.fromkeys(text for _, text in told), WHOLE_REQUEST])
        (whole,) = reader.write([[said("user", asked)]], max_new_tokens=WHOLE_TOKENS, do_sample=False)
        is_new = whole.endswith(".") and not any(whole in line for line in lines)
        lines[:0] = [whole] * bool(is_new and coverage([asked], [whole]) >= BORNE_OUT)
    return replace(evidence, clues=clues, captions=[*captions.values()], answer="\n".join(lines))
