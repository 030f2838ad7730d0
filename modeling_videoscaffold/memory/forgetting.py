"""Keeps the pictures within their budget by folding away what would be missed least."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..batching import evenly
from ..events.timed import Event, Moment, index_at, starting_in

if TYPE_CHECKING:
    from .tracks.pictures import PictureTrack

NEWEST_KEPT = 4  # so that a question about now can always be answered
FOLD_TO = 0.96  # of the limit, so that the work of ranking is shared among many frames
DROPPED_PART = 4  # of a ranking, only the lowest quarter is dropped before it is made anew
NEIGHBOURS = 4  # a moment is common if this many others resemble it
REFERENCES = 512  # moments against which rarity is judged, which keeps the work linear
OWN_SECONDS = 15.0  # frames this close in time do not make each other common
ALIKE = 0.15  # within this cosine distance, a moment stands in for the next one
COVERAGE_VALUE = 1e-3  # what each second of an unchanging picture adds to its worth
COMMON_VALUE = 0.02  # what even the commonest picture is worth, beside a rarity of up to 1
AGE_SECONDS = 3600.0  # at this age a moment is worth a sixth less


def fold(track: PictureTrack, limit_bytes: float) -> None:
    """Drops moments until the track fits. Their events keep their summaries, and events left empty are merged."""
    while track.stored_bytes > FOLD_TO * limit_bytes and len(track.moments) > NEWEST_KEPT:
        embeddings = torch.cat([moment.embedding for moment in track.moments])
        change = torch.cat([torch.ones(1), 1 - (embeddings[1:] * embeddings[:-1]).sum(-1)]).clamp(min=0)
        excess, dropped = track.stored_bytes - FOLD_TO * limit_bytes, set[int]()
        ranking = _worth(track.moments, embeddings, change)[:-NEWEST_KEPT].argsort(stable=True).tolist()
        for index in ranking[: max(1, len(ranking) // DROPPED_PART)]:
            if excess > 0 and not {index - 1, index + 1} & dropped:  # a neighbour's loss changes its worth
                dropped.add(index)
                excess -= track.moments[index].size_bytes
        track.moments = _without(track, dropped, change.tolist())
        _merge_empty_events(track)
        track.recount()


def _worth(moments: Sequence[Moment], embeddings: Tensor, change: Tensor) -> Tensor:
    """How much a moment adds to the one before, times how rare its like is, and a little less as it ages."""
    starts = torch.tensor([moment.start_seconds for moment in moments], dtype=torch.float64)
    lengths = torch.tensor([moment.length_seconds for moment in moments])
    references = evenly(range(len(moments)), REFERENCES)
    similarity = (embeddings @ embeddings[references].T).masked_fill_(
        (starts[:, None] - starts[references]).abs() < OWN_SECONDS, 0
    )
    rarity = 1 - similarity.topk(min(NEIGHBOURS, len(references))).values.mean(-1)
    return (
        (change + COVERAGE_VALUE * lengths)
        * (rarity + COMMON_VALUE)
        / (1 + (starts[-1] - starts) / AGE_SECONDS) ** 0.25
    )


def _without(track: PictureTrack, dropped: set[int], change: list[float]) -> list[Moment]:
    starts = {event.start_seconds for event in [*track.events[0], track.openings[0]]}
    kept: list[Moment] = []
    for index, moment in enumerate(track.moments):
        if index not in dropped:
            kept.append(moment)
        elif kept and kept[-1].end_seconds == moment.start_seconds not in starts and change[index] < ALIKE:
            kept[-1] = replace(kept[-1], end_seconds=moment.end_seconds)
    return kept


def _merge_empty_events(track: PictureTrack) -> None:
    """Joins neighbouring events that have no moment left and share a parent, from the top level down."""
    parents: Sequence[Event] = []
    for level in reversed(range(len(track.events))):
        above = [*parents, *track.openings[level + 1 : level + 2]]

        def group(event: Event, above: Sequence = above) -> object:
            is_empty = not starting_in(track.moments, event.start_seconds, event.end_seconds)
            return index_at(above, event.start_seconds) if is_empty else event

        parents = track.events[level] = [_merge(list(run)) for _, run in groupby(track.events[level], group)]


def _merge(events: list[Event]) -> Event:
    if len(events) == 1:
        return events[0]
    weights = torch.tensor([event.length_seconds for event in events])
    summary, coarse = (
        torch.tensordot(weights / weights.sum(), torch.stack([getattr(event, name) for event in events]), 1)
        for name in ("summary", "coarse")
    )
    return replace(events[0], end_seconds=events[-1].end_seconds, summary=summary, coarse=coarse)
