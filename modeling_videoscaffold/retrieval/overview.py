"""Chooses frames that cover a whole video."""

from collections.abc import Sequence
from statistics import median

import torch
from torch import Tensor
from torch.nn import functional as F

from ..batching import evenly
from ..events.elasticity import SAME_SCENE
from ..events.timed import Event, Moment, index_at, starting_in

MAX_CANDIDATES = 512  # each is compared with every other
TIME_WEIGHT = 0.1  # the whole video's length counts for this much cosine distance
STILL_ERROR = 0.18  # a camera in the hand makes most frames harder to predict than this
TIE = 1e-4  # frames that share a keyframe often tie, and rounding noise must not choose among them


def typical_of(members: Sequence[Moment], summary: Tensor | None = None) -> Moment:
    """The one nearest to the summary or their mean; of several alike, the middle one, which is in no transition."""
    embeddings = torch.cat([member.embedding for member in members])
    similarity = embeddings @ (embeddings.mean(0) if summary is None else summary)
    alike = (similarity >= similarity.max() - TIE).nonzero()[:, 0]
    return members[int(alike[len(alike) // 2])]


def typical_moment(moments: Sequence[Moment], event: Event) -> Moment | None:
    members = starting_in(moments, event.start_seconds, event.end_seconds)
    return typical_of(members, (event.summary + event.coarse)[0].detach()) if members else None


def overview(moments: Sequence[Moment], tree: Sequence[Sequence[Event]], count: int, least: int) -> list[Moment]:
    """Top-level events first, for up to half of the frames; then whatever those leave worst covered.

    From `least` frames on, it stops once no scene is left out.
    """
    top, fine = (_representatives(moments, events) for events in (tree[-1], tree[0]))
    spread = evenly(moments, MAX_CANDIDATES // 2)
    candidates = list(dict.fromkeys([*top, *fine, *spread]))
    embeddings = torch.cat([moment.embedding for moment in candidates])
    times = torch.tensor([moment.start_seconds for moment in candidates], dtype=torch.float64)
    times = ((times - times.min()) / (moments[-1].end_seconds - moments[0].start_seconds)).float()
    distances = 1 - embeddings @ embeddings.T + TIME_WEIGHT * (times[:, None] - times).abs()
    weights = F.normalize(_weights(candidates, tree[0]), p=1, dim=0)

    chosen: list[int] = []
    uncovered = torch.full((len(candidates),), 2.0)
    while len(chosen) < min(count, len(candidates)):
        if len(chosen) >= least and (embeddings @ embeddings[chosen].T).amax(1).min() > SAME_SCENE:
            break
        cost = torch.minimum(distances, uncovered) @ weights
        cost[chosen] = torch.inf
        cost = cost[: len(top)] if len(chosen) < min(len(top), count // 2) else cost
        chosen.append(int((cost <= cost.min() + TIE).nonzero()[0]))
        uncovered = torch.minimum(uncovered, distances[chosen[-1]])
    return [candidates[index] for index in chosen]


def count_scenes(moments: Sequence[Moment]) -> int:
    """How many of the frames are of another scene than all before them."""
    if not moments:
        return 0
    embeddings = torch.cat([moment.embedding for moment in moments])
    return int(((embeddings @ embeddings.T).tril(-1).amax(1) <= SAME_SCENE).sum())


def is_one_scene(moments: Sequence[Moment]) -> bool:
    return count_scenes(evenly(moments, MAX_CANDIDATES)) <= 1


def is_still(moments: Sequence[Moment]) -> bool:
    """Whether a camera that stands still shows one scene."""
    return median(moment.errors[0] for moment in moments) < STILL_ERROR and is_one_scene(moments)


def _representatives(moments: Sequence[Moment], events: Sequence[Event]) -> list[Moment]:
    events = events[index_at(events, moments[0].start_seconds) : index_at(events, moments[-1].start_seconds) + 1]
    typical = (typical_moment(moments, event) for event in evenly(events, MAX_CANDIDATES // 4))
    return [moment for moment in typical if moment]


def _weights(candidates: Sequence[Moment], events: Sequence[Event]) -> Tensor:
    """An event weighs the root of its length, shared among its candidates, so long scenes do not crowd out others."""
    owners = torch.tensor([index_at(events, moment.start_seconds) for moment in candidates])
    lengths = torch.tensor([events[owner].length_seconds for owner in owners.tolist()])
    return lengths.sqrt() / owners.bincount()[owners]
