"""Chooses the frames that the backbone reads for a question."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from .configuration import VideoScaffoldConfig
from .inputs import Window
from .matching import CLEAR_SCORE, RIVAL_LEVEL, Match, find_matches, on_their_own, score_moments, span_of
from .memory import Basis, Event, Moment, Span
from .ordering import Timeline
from .overview import evenly, overview

SAME_PICTURE = 0.93  # cosine
CANDIDATES = 16
COUNTS = ("count", "repeats")


class Turn(NamedTuple):
    """One question. Its texts are embedded only if they are needed."""

    moments: Sequence[Moment]  # those in its window
    window: Window | None
    queries: Callable[[], Tensor]
    parts: Callable[[], Tensor]  # its subject, and each option on its own
    has_options: bool = False


class Choice(NamedTuple):
    frames: dict[Moment, Span]  # each with the span that it stands for, the best match first
    basis: Basis


def _repeats(moments: Sequence[Moment], match: Match, other: Match) -> bool:
    similarity = float(moments[match.peak].embedding @ moments[other.peak].embedding.T)
    return match.peak in other.members or similarity > SAME_PICTURE


def pointed(
    config: VideoScaffoldConfig, moments: Sequence[Moment], events: Sequence[Event], by_query: Tensor
) -> dict[Moment, Span]:
    """The few frames that stand out from the rest of the video, best first, or none if nothing does."""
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


def whole(config: VideoScaffoldConfig, moments: Sequence[Moment], tree: Sequence[Sequence[Event]]) -> list[Moment]:
    """Evenly spaced frames of a short clip, and an overview of anything longer."""
    if _is_clip(config, moments):
        return [moments[i] for i in evenly(len(moments), config.clip_frames)]
    return overview(moments, tree, min(config.overview_frames, len(moments) // 2))


def _is_clip(config: VideoScaffoldConfig, moments: Sequence[Moment]) -> bool:
    return len(moments) <= 2 * config.clip_frames + 1


def _in_order(timeline: Timeline, window: Window, scores: Tensor) -> dict[Moment, Span]:
    if window.relation in COUNTS:  # an action may repeat any number of times within one sighting
        return frames if len(frames := timeline.appearances()) > 1 or window.relation == "count" else {}
    if window.relation == "beside" and ((frames := timeline.beside(window.direction)) or not timeline.is_contested):
        return frames
    return timeline.outermost(window.direction, scores)


def _choose(config: VideoScaffoldConfig, tree: Sequence[Sequence[Event]], turn: Turn, is_live: bool) -> Choice:
    moments, is_clip = turn.moments, _is_clip(config, turn.moments)
    frames, newest = dict[Moment, Span](), moments[-1:] if is_live else ()
    plain = [*whole(config, moments, tree), *newest] if is_clip else []
    if not is_clip or len({id(moment.look) for moment in moments}) > 1:  # else all would score alike
        by_query = score_moments(moments, tree[0], turn.queries())
        frames, scores = pointed(config, moments, tree[0], by_query), by_query.amax(-1)
    if is_clip:
        return Choice(frames | on_their_own([moment for moment in plain if moment not in frames]), "pointed")

    is_ordered = turn.window is not None and turn.window.relation in ("beside", "outermost", *COUNTS)
    timeline = Timeline.of(config, moments, tree[0], turn.parts()) if is_ordered or turn.has_options else None
    if timeline and turn.window and is_ordered and (ordered := _in_order(timeline, turn.window, scores)):
        return Choice(ordered, "counted" if turn.window.relation in COUNTS else "pointed")
    if timeline and timeline.is_contested:
        return Choice(frames | timeline.each_option(), "contested")
    if frames:
        return Choice(frames | on_their_own([moment for moment in newest if moment not in frames]), "pointed")
    best = [moments[int(scores.argmax())]] if scores.max() >= CLEAR_SCORE else []  # though it does not stand out
    plain = [*whole(config, moments, tree), *newest]
    return Choice(on_their_own([*best, *sorted(plain, key=lambda moment: moment.start_seconds)]), "overview")


def recall(
    config: VideoScaffoldConfig,
    tree: Sequence[Sequence[Event]],
    turns: Sequence[Turn],
    cued: Sequence[Moment] = (),
    is_live: bool = False,
) -> Choice:
    """The frames for the last of a conversation's questions, then those that earlier questions were about.

    Args:
        turns: The questions, oldest first.
        cued: Moments that something other than the picture, such as a subtitle, ties to the last question.
        is_live: The video goes on, so a question that names no order may be about the newest frame.
    """
    frames, basis = _choose(config, tree, turns[-1], is_live)
    if cued and basis != "counted":
        frames, basis = ({}, "pointed") if basis == "overview" else (frames, basis)
        frames = frames | on_their_own([moment for moment in cued if moment not in frames])
    for turn in reversed(turns[:-1] if basis != "counted" else ()):
        before = _choose(config, tree, turn, is_live=False)
        if before.basis == "counted":
            before = Choice(dict([*before.frames.items()][: config.recall_frames]), "pointed")
        if before.basis != "overview":
            frames, basis = (
                (before.frames | frames, "pointed") if basis == "overview" else (frames | before.frames, basis)
            )
    return Choice(frames, basis)
