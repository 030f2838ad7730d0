"""Scores the memory against a question and chooses the frames that the backbone reads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .batching import batched
from .configuration import VideoScaffoldConfig
from .memory import Event, Moment, Span, index_at
from .overview import evenly, overview

EVENT_WEIGHT = 0.25  # the share of a moment's score that comes from its event's summary
REGION_HANDICAP = 0.015  # the best of five regions scores this much higher by chance
NEIGHBOUR_FRAMES = 6
MIN_NEIGHBOUR_FRAMES = 3  # even across a cut, since a moving camera can make an event of one frame
CLEAR_SCORE = 0.09  # a frame that scores this well joins an overview, though it does not stand out
SAME_PICTURE = 0.93  # cosine
CANDIDATES = 16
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


def _repeats(moments: Sequence[Moment], match: Match, other: Match) -> bool:
    similarity = float(moments[match.peak].embedding @ moments[other.peak].embedding.T)
    return match.peak in other.members or similarity > SAME_PICTURE


def pointed(
    config: VideoScaffoldConfig, moments: Sequence[Moment], events: Sequence[Event], queries: Tensor
) -> dict[Moment, Span]:
    """The few frames that stand out from the rest of the video, best first, or none if nothing does."""
    by_query = score_moments(moments, events, queries)
    scores = by_query.amax(-1)
    best, base = float(scores.max()), float(scores.median())
    if best - base < config.pointed_margin:
        return {}
    strong = find_matches(moments, events, scores, base + RIVAL_LEVEL * (best - base), base, CANDIDATES)
    # An option that resembles the background scores well everywhere, and would hide one that is rare but there.
    contrast = (by_query - by_query.median(0).values).amax(-1)
    striking = find_matches(moments, events, contrast, config.pointed_margin, float(contrast.median()), 1)
    matches: list[Match] = []
    for match in [*strong[:1], *striking, *strong[1:]]:
        if len(matches) < config.recall_frames and not any(_repeats(moments, match, other) for other in matches):
            matches.append(match)
    chosen = {match.peak: match for match in matches}
    while len(chosen) < config.recall_frames:  # spare frames show more of the same matches
        spare = [(min(abs(i - j) for j in chosen), i, m) for m in matches for i in m.members if i not in chosen]
        if not spare:
            break
        _, index, match = max(spare, key=lambda option: option[:2])
        chosen[index] = match
    return {moments[index]: span_of(moments, match) for index, match in chosen.items()}


def beside(
    config: VideoScaffoldConfig, moments: Sequence[Moment], events: Sequence[Event], anchor: Tensor, direction: int
) -> Sequence[Moment]:
    """For a question about what comes after (1) or before (-1) something: its edge, and the moments beyond that edge.

    If the anchor does not stand out, or nothing lies beyond it, all moments are returned.
    """
    span = next(iter(pointed(config, moments, events, anchor).values()), None)
    if span is None:
        return moments
    edge = index_at(moments, span.start_seconds if direction < 0 else math.nextafter(span.end_seconds, 0))
    beyond = (moments[:edge][::-1] if direction < 0 else moments[edge + 1 :])[:NEIGHBOUR_FRAMES]
    owners = [index_at(events, moment.start_seconds) for moment in beyond]
    same = beyond[: max(MIN_NEIGHBOUR_FRAMES, owners.count(owners[0]))] if beyond else ()
    chosen = (
        [moments[edge], *(same[index] for index in evenly(len(same), max(1, config.clip_frames - 1)))]
        if same
        else moments
    )
    return sorted(chosen, key=lambda moment: moment.start_seconds)


def whole(config: VideoScaffoldConfig, moments: Sequence[Moment], tree: Sequence[Sequence[Event]]) -> list[Moment]:
    """Evenly spaced frames of a short clip, and an overview of anything longer."""
    if _is_clip(config, moments):
        return [moments[i] for i in evenly(len(moments), config.clip_frames)]
    return overview(moments, tree, min(config.overview_frames, len(moments) // 2))


def _is_clip(config: VideoScaffoldConfig, moments: Sequence[Moment]) -> bool:
    return len(moments) <= 2 * config.clip_frames + 1


def recall(
    config: VideoScaffoldConfig,
    tree: Sequence[Sequence[Event]],
    turns: Sequence[tuple[Sequence[Moment], Tensor]],
    cued: Sequence[Moment] = (),
    is_live: bool = False,
) -> tuple[dict[Moment, Span], bool]:
    """The frames for the last of a conversation's questions, then those that earlier questions were about.

    Also says whether the last question got an overview.

    Args:
        turns: For each question, oldest first, the moments in its window and its query embeddings.
        cued: Moments that something other than the picture, such as a subtitle, ties to the last question.
        is_live: The video goes on, so an overview ends with the newest frame.
    """
    *earlier, (moments, queries) = turns
    chosen = pointed(config, moments, tree[0], queries)
    plain, is_clip = list(cued), _is_clip(config, moments)
    is_overview = not (is_clip or chosen or cued)
    if is_overview and (scores := score_moments(moments, tree[0], queries).amax(-1)).max() >= CLEAR_SCORE:
        plain.append(moments[int(scores.argmax())])
    if is_clip or is_overview:
        plain += sorted(
            [*whole(config, moments, tree), *(moments[-1:] if is_live else ())], key=lambda m: m.start_seconds
        )
    chosen |= _on_their_own([moment for moment in plain if moment not in chosen])
    for moments, queries in reversed(earlier):
        before = pointed(config, moments, tree[0], queries)
        before = before or _on_their_own(whole(config, moments, tree) if _is_clip(config, moments) else [])
        chosen, is_overview = {**before, **chosen} if is_overview else {**chosen, **before}, is_overview and not before
    return chosen, is_overview


def _on_their_own(moments: Sequence[Moment]) -> dict[Moment, Span]:
    return {moment: Span(moment.start_seconds, moment.end_seconds) for moment in moments}
