"""Scores the memory against queries, and finds the runs of moments that match."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .batching import batched
from .memory import Event, Moment, Span, index_at

EVENT_WEIGHT = 0.25  # the share of a moment's score that comes from its event's summary
REGION_HANDICAP = 0.015  # the best of five regions scores this much higher by chance
POSSIBLE_SCORE = 0.04  # an unrelated picture scores less, as a rule
CLEAR_SCORE = 0.085  # and one that shows the thing plainly scores more
SCORE_BATCH = 256
SPAN_LEVEL = 0.6  # a match lasts while scores stay this far up from the median to its peak
RIVAL_LEVEL = 0.8  # and this far up to go on across a cut, or to be read beside the best match


class Match(NamedTuple):
    """A run of moments that score well, as indices."""

    peak: int
    members: range


def score_moments(moments: Sequence[Moment], events: Sequence[Event], queries: Tensor) -> Tensor:
    """The better of a moment's picture, tempered by its event's summary, and its regions: (moments, queries)."""
    wholes = torch.cat([moment.embedding for moment in moments]) @ queries.T
    summaries = torch.cat([event.summary for event in events]).detach() @ queries.T
    owners = [index_at(events, moment.start_seconds) for moment in moments]
    batches = batched(moments, SCORE_BATCH)
    regions = torch.cat(
        [(torch.stack([m.look.regions for m in batch]).float() @ queries.T).amax(1) for batch in batches]
    )
    return torch.maximum(wholes.lerp(summaries[owners], EVENT_WEIGHT), regions - REGION_HANDICAP)


def find_matches(
    moments: Sequence[Moment], events: Sequence[Event], scores: Tensor, floor: float, base: float, limit: int
) -> list[Match]:
    """Runs around peaks of at least `floor`, best first. `base` is the score of an ordinary moment."""
    values, taken = scores.round(decimals=4).tolist(), [False] * len(moments)

    cuts = {event.start_seconds for event in events}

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


def span_of(moments: Sequence[Moment], match: Match) -> Span:
    return Span(moments[match.members[0]].start_seconds, moments[match.members[-1]].end_seconds)


def on_their_own(moments: Sequence[Moment]) -> dict[Moment, Span]:
    return {moment: Span(moment.start_seconds, moment.end_seconds) for moment in moments}
