"""Scores the memory against a question and chooses the frames that the backbone reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .configuration import VideoScaffoldConfig
from .memory import Event, Moment, index_at
from .overview import evenly, overview

EVENT_WEIGHT = 0.25  # the share of a moment's score that comes from its event's summary
SPAN_LEVEL = 0.6  # a match lasts while scores stay this far up from the median to its peak
RIVAL_LEVEL = 0.8  # another match is read too if its peak is this far up from the median to the best


class Span(NamedTuple):
    start_seconds: float
    end_seconds: float


class Match(NamedTuple):
    """A run of moments that score well, as indices."""

    peak: int
    members: range


@dataclass(frozen=True)
class Recollection:
    """What a question brought back.

    Attributes:
        moments: The frames to read, in order of time.
        evidence: The spans that they stand for, the best match first.
        features: The memory's cache of the backbone's tokens.
    """

    moments: list[Moment]
    evidence: list[Span]
    duration_seconds: float
    features: dict[float, Tensor]


def score_moments(moments: Sequence[Moment], events: Sequence[Event], queries: Tensor) -> Tensor:
    """Each moment's best score over the queries, from its own embedding and its event's summary: (moments,)."""
    own = torch.cat([moment.embedding for moment in moments]) @ queries.T
    summaries = torch.cat([event.summary for event in events]).detach() @ queries.T
    owners = [index_at(events, moment.start_seconds) for moment in moments]
    return own.lerp(summaries[owners], EVENT_WEIGHT).amax(-1)


def find_matches(moments: Sequence[Moment], scores: Tensor, floor: float, base: float, limit: int) -> list[Match]:
    """Runs around peaks of at least `floor`, best first. `base` is the score of an ordinary moment."""
    values, taken = scores.round(decimals=4).tolist(), [False] * len(moments)
    matches: list[Match] = []
    for peak in sorted(range(len(moments)), key=lambda i: (-values[i], not moments[i].is_keyframe)):
        if scores[peak] < floor or len(matches) == limit:
            break
        if taken[peak]:
            continue
        level, first, last = base + SPAN_LEVEL * (values[peak] - base), peak, peak
        while first > 0 and values[first - 1] >= level and not taken[first - 1]:
            first -= 1
        while last + 1 < len(moments) and values[last + 1] >= level and not taken[last + 1]:
            last += 1
        taken[first : last + 1] = [True] * (last + 1 - first)
        matches.append(Match(peak, range(first, last + 1)))
    return matches


def span_of(moments: Sequence[Moment], match: Match) -> Span:
    return Span(moments[match.members[0]].start_seconds, moments[match.members[-1]].end_seconds)


def pointed(config: VideoScaffoldConfig, moments: Sequence[Moment], scores: Tensor) -> dict[Moment, Span]:
    """The few frames that stand out from the rest of the video, best first, or none if nothing does."""
    best, base = float(scores.max()), float(scores.median())
    if best - base < config.pointed_margin:
        return {}
    matches = find_matches(moments, scores, base + RIVAL_LEVEL * (best - base), base, config.recall_frames)
    chosen = {match.peak: match for match in matches}
    while len(chosen) < config.recall_frames:  # spare frames show more of the same matches
        spare = [(min(abs(i - j) for j in chosen), i, m) for m in matches for i in m.members if i not in chosen]
        if not spare:
            break
        _, index, match = max(spare, key=lambda option: option[:2])
        chosen[index] = match
    return {moments[index]: span_of(moments, match) for index, match in chosen.items()}


def whole(config: VideoScaffoldConfig, moments: Sequence[Moment], tree: Sequence[Sequence[Event]]) -> list[Moment]:
    """Evenly spaced frames of a short clip, and an overview of anything longer."""
    if _is_clip(config, moments):
        return [moments[i] for i in evenly(len(moments), config.clip_frames)]
    return overview(moments, tree, min(config.overview_frames, len(moments) // 2))


def _is_clip(config: VideoScaffoldConfig, moments: Sequence[Moment]) -> bool:
    return len(moments) <= 2 * config.clip_frames + 1


def recall(
    config: VideoScaffoldConfig, moments: Sequence[Moment], tree: Sequence[Sequence[Event]], turns: Sequence[Tensor]
) -> dict[Moment, Span]:
    """The frames for the last of a conversation's questions, then those that earlier questions pointed at.

    Args:
        turns: Each question's query embeddings, oldest first.
    """
    found = [pointed(config, moments, score_moments(moments, tree[0], queries)) for queries in turns]
    chosen = found.pop() if found else {}
    if not chosen or _is_clip(config, moments):
        for moment in sorted(whole(config, moments, tree), key=lambda moment: moment.start_seconds):
            chosen.setdefault(moment, Span(moment.start_seconds, moment.end_seconds))
    for earlier in reversed(found):
        chosen = {**chosen, **earlier, **chosen}
    return chosen
