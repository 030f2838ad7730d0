"""Scores the pictures against a question, and finds the runs of moments that match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from videoscaffold.processing.motion.passages import bulk
from videoscaffold.processing.questions import Question

from ..events.timed import Crop, Event, Moment, index_at, starting_in
from .track import Clue

PICTURE, CROP = "picture", "crop"
EVENT_WEIGHT = 0.25  # the share of a moment's score that comes from its event's summary, which steadies it
REGION_HANDICAP = 0.015  # the best of five regions scores this much higher by chance
POSSIBLE_SCORE = 0.04  # an unrelated picture scores less, as a rule
CLEAR_SCORE = 0.085  # and one that shows the thing plainly scores more
SCORE_BATCH = 256  # moments whose regions are in float32 at once
SPAN_LEVEL = 0.6  # a match lasts while scores stay this far up from an ordinary one to its peak
RIVAL_LEVEL = 0.8  # and this far up to go on across a cut, or to be read beside the best match
SAME_PICTURE = 0.93  # a cosine above which a second frame shows nothing new
PROMINENCE = 0.015  # what a thing gains for being e times as large, or in view for e times as long
SMALL = 0.2  # of the largest; all below count alike, so that a walker among cars is still found
CANDIDATES = 16  # matches among which unlike ones are sought


class FrameCounts(NamedTuple):
    """How many frames are read for a pointed question, a short clip and a whole video.

    Attributes:
        least: Of an overview, where frames are dear and these leave no scene out.
    """

    pointed: int
    clip: int
    overview: int
    least: int


class View(NamedTuple):
    """A stretch of a video, with those of its moments that are remembered."""

    moments: Sequence[Moment]
    start_seconds: float
    end_seconds: float

    @property
    def forgotten(self) -> list[tuple[float, float]]:
        edges = [
            self.start_seconds,
            *(t for m in self.moments for t in (m.start_seconds, m.end_seconds)),
            self.end_seconds,
        ]
        return [(start, end) for start, end in list(pairwise(edges))[::2] if start < end]

    def lost_scenes(self, events: Sequence[Event]) -> list[tuple[float, float]]:
        """The forgotten stretches that hold a whole event, so that nothing like them may be left."""
        return [(a, b) for a, b in self.forgotten if any(event.end_seconds <= b for event in starting_in(events, a, b))]


class Match(NamedTuple):
    """A run of moments that score well, as indices."""

    peak: int
    members: range


@dataclass(frozen=True)
class Search:
    """One question, put to one stretch of the memory. Its texts are embedded only if they are needed.

    Attributes:
        tree: Every level's events.
        embed: Gives a row for each text, and further rows for one that is too long.
        margin: How far a score must exceed the ordinary ones to stand out.
        understand: Gives a row for each text, in the space of meanings.
        now_seconds: No word from after this time may be seen.
        crops: The things that moved in the stretch, in the order of their coming.
        is_exact: Only what fits the text well is wanted, and all of that.
    """

    question: Question
    view: View
    tree: Sequence[Sequence[Event]]
    embed: Callable[[Sequence[str]], Tensor]
    counts: FrameCounts
    margin: float
    understand: Callable[[Sequence[str]], Tensor]
    now_seconds: float
    crops: Sequence[Crop] = ()
    is_exact: bool = False

    @property
    def moments(self) -> Sequence[Moment]:
        return self.view.moments

    @property
    def is_clip(self) -> bool:
        """So short that evenly spaced frames leave out at most every other one."""
        return len(self.moments) <= 2 * self.counts.clip + 1

    def frame_during(self, start_seconds: float, end_seconds: float) -> float | None:
        """The time of the frame in view that is nearest to the span's middle, if it was shown during the span."""
        moment = self.moments[index_at(self.moments, (start_seconds + end_seconds) / 2)]
        return (
            moment.start_seconds if moment.start_seconds < end_seconds and moment.end_seconds > start_seconds else None
        )

    def score(self, texts: Sequence[str]) -> Tensor:
        """The better of a moment's picture, tempered by its event's summary, and its regions: (moments, rows)."""
        moments, events, queries = self.moments, self.tree[0], self.embed(texts).T
        wholes = torch.cat([moment.embedding for moment in moments]) @ queries
        summaries = torch.cat([event.summary for event in events]).detach() @ queries
        owners = [index_at(events, moment.start_seconds) for moment in moments]
        batches = batched(moments, SCORE_BATCH)
        regions = torch.cat(
            [(torch.stack([m.look.regions for m in batch]).float() @ queries).amax(1) for batch in batches]
        )
        return torch.maximum(wholes.lerp(summaries[owners], EVENT_WEIGHT), regions - REGION_HANDICAP)

    def crop_scores(self, texts: Sequence[str]) -> Tensor:
        """(crops, rows)"""
        return (
            torch.cat([crop.embedding for crop in self.crops]) @ self.embed(texts).T
            if self.crops
            else torch.empty(0, 1)
        )

    @cached_property
    def prominence(self) -> Tensor:
        """To add to crops' scores, at most zero. People ask about what is large and stays, and a blur fits any text."""
        sizes = [bulk(crop.path) for crop in self.crops]
        return PROMINENCE * (torch.tensor(sizes) / max(sizes, default=1)).clamp(min=SMALL).log()

    def crop_clue(self, index: int, score: float = 0.0) -> Clue:
        (start, end), seconds = self.crops[index].span, self.crops[index].start_seconds
        return Clue(max(start, self.view.start_seconds), min(end, self.view.end_seconds), CROP, score, seconds)

    @cached_property
    def by_query(self) -> Tensor:
        return self.score(self.question.queries)

    @property
    def scores(self) -> Tensor:
        return self.by_query.amax(-1)

    @property
    def stands_out(self) -> bool:
        """Whether the question names something that most frames lack."""
        return bool(self.scores.max() - self.scores.median() >= self.margin)

    def matches(self, scores: Tensor, floor: float, base: float, limit: int) -> list[Match]:
        """Runs around peaks of at least `floor`, best first. `base` is the score of an ordinary moment."""
        moments, values, taken = self.moments, scores.round(decimals=4).tolist(), [False] * len(scores)
        cuts = {event.start_seconds for event in self.tree[0]}

        def continues(index: int, seam: int, height: float) -> bool:
            before, after = moments[seam : seam + 2]
            level = base + height * (RIVAL_LEVEL if after.start_seconds in cuts else SPAN_LEVEL)
            is_joined = before.end_seconds == after.start_seconds  # nothing between them is forgotten
            return is_joined and values[index] >= level and not taken[index]

        matches: list[Match] = []
        for peak in sorted(range(len(moments)), key=lambda i: (-values[i], not moments[i].is_keyframe)):
            if scores[peak] < floor or len(matches) == limit:
                break
            if taken[peak]:
                continue
            height, first, last = values[peak] - base, peak, peak
            while first > 0 and continues(first - 1, first - 1, height):
                first -= 1
            while last + 1 < len(moments) and continues(last + 1, last, height):
                last += 1
            taken[first : last + 1] = [True] * (last + 1 - first)
            matches.append(Match(peak, range(first, last + 1)))
        return matches

    def clue(self, match: Match, index: int | None = None, score: float = 0.0) -> Clue:
        """The match's span, shown by its peak or by the moment at `index`."""
        first, last, shown = (
            self.moments[i] for i in (match.members[0], match.members[-1], match.peak if index is None else index)
        )
        return Clue(first.start_seconds, last.end_seconds, PICTURE, score, shown.start_seconds)


def on_their_own(moments: Sequence[Moment]) -> list[Clue]:
    return [Clue(m.start_seconds, m.end_seconds, PICTURE, frame_seconds=m.start_seconds) for m in moments]


def are_alike(a: Moment, b: Moment) -> bool:
    return float(a.embedding @ b.embedding.T) > SAME_PICTURE


def pointed(search: Search) -> list[Clue]:
    """The few frames that stand out from the rest of the video, best first, or none if nothing does."""
    moments, count = search.moments, search.counts.pointed
    if len({id(moment.look) for moment in moments}) == 1:  # all would score alike
        return []
    if not search.stands_out:
        return []
    best, base = float(search.scores.max()), float(search.scores.median())
    strong = search.matches(search.scores, base + RIVAL_LEVEL * (best - base), base, CANDIDATES)
    # An option that resembles the background scores well everywhere, and would hide one that is rare but there.
    contrast = (search.by_query - search.by_query.median(0).values).amax(-1)
    striking = search.matches(contrast, search.margin, float(contrast.median()), 1)
    matches: list[Match] = []
    for match in [*strong[:1], *striking, *strong[1:]]:
        repeats = (
            match.peak in other.members or are_alike(moments[match.peak], moments[other.peak]) for other in matches
        )
        if len(matches) < count and not any(repeats):
            matches.append(match)
    chosen = {match.peak: match for match in matches}
    while len(chosen) < count:  # spare frames show more of the same matches
        spare = [(min(abs(i - j) for j in chosen), i, m) for m in matches for i in m.members if i not in chosen]
        if not spare:
            break
        _, index, match = max(spare, key=lambda option: option[:2])
        chosen[index] = match
    return [search.clue(match, index, float(search.scores[match.peak])) for index, match in chosen.items()]
