"""Turns frames into moments and events. A whole file and a live stream both come through `Watcher.observe`."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from videoscaffold.processing.threads import torch_threads

from ..configuration import VideoScaffoldConfig
from ..events.consolidation import EventConsolidator
from ..events.elasticity import HISTORY, MIN_MEMBERS, MIN_STEP_SECONDS, TURN_CHANGE, is_swing, stands_out
from ..events.encoder import EventEncoder
from ..events.keyframes import Look
from ..events.pixels import compress, decompress, from_pixels, open_jpeg, resize, shrink
from ..events.segmentation import EventSegmenter, last_received
from ..events.timed import Event, Moment, Timed, index_at, starting_in
from .archive import through

if TYPE_CHECKING:
    from .tracks.pictures import PictureTrack

# Shares of the memory budget: for the tracks, for the backbone's tokens of the frames read last, and for keyframes
STORED_SHARE, FEATURE_SHARE, KEYFRAME_SHARE = 13 / 16, 2 / 16, 1 / 16
CHUNK_FRAMES = 32  # glimpsed at once; more gains no speed
EMBED_BATCH = 4  # embedded at once; more fall out of a CPU's cache
FIRST_ERROR = 1.0  # nothing predicts the first frame, or a new slide
FIRST_SPAN_SECONDS = 1.0  # how long a frame is taken to last, until the next one says otherwise


class Glance(NamedTuple):
    """What is kept of a frame on arrival, so that a batch of large frames takes little room.

    Attributes:
        is_turn: Something has begun to move in a calm picture, or the last thing has stopped.
    """

    seconds: float
    thumbnail: Tensor
    picture: bytes
    is_new_slide: bool = False
    is_turn: bool = False


@torch_threads(1)
def glance(config: VideoScaffoldConfig, pixels: np.ndarray, seconds: float) -> Glance:
    picture = shrink(from_pixels(pixels), config.picture_pixels)
    return Glance(seconds, resize(picture, (config.glimpse_size, config.glimpse_size)), compress(picture))


@dataclass(frozen=True)
class Watcher:
    """The modules that watch, without any state of their own."""

    config: VideoScaffoldConfig
    encoder: EventEncoder
    segmenter: EventSegmenter
    consolidator: EventConsolidator
    summarise: Callable[[PictureTrack], None] = lambda _: None

    def observe(self, track: PictureTrack, glances: Sequence[Glance], limit_bytes: float) -> None:
        """Adds frames to the track. The work is batched, but each frame's outcome depends on earlier frames only."""
        _check_times(track, [glance.seconds for glance in glances])
        with self.own_threads():
            self._observe(track, glances, limit_bytes)

    def own_threads(self) -> AbstractContextManager[None]:
        return torch_threads(1 if self.config.int8_vision and not torch.is_grad_enabled() else None)

    def _observe(self, track: PictureTrack, glances: Sequence[Glance], limit_bytes: float) -> None:
        seconds = [glance.seconds for glance in glances]
        (glimpses,) = through(track.archive, "glimpses", {str(seconds[0]): glances}, self._glimpse)
        length, known = self.config.history_length, len(track.glimpses)
        received = [*track.glimpses, *glimpses]
        histories = torch.stack([last_received(received[: max(1, known + i)], length) for i in range(len(glances))])
        abstractions, error_tensor = self._predict(track, histories, glimpses)
        errors = [
            max(error, FIRST_ERROR * g.is_new_slide) for error, g in zip(error_tensor.tolist(), glances, strict=True)
        ]

        is_cut = [error > self.config.boundary_thresholds[0] for error in errors]
        track.is_live, track.reading_size = True, track.reading_size or open_jpeg(glances[0].picture).size[::-1]
        budget, keyframes = self.config.memory_budget_bytes, replace(track.keyframes)
        assigned = keyframes.assign(glimpses, seconds, is_cut, self.config.novelty_threshold, KEYFRAME_SHARE * budget)
        new = {keyframe: glance for (keyframe, is_new), glance in zip(assigned, glances, strict=True) if is_new}
        looks = through(track.archive, "look", {str(glance.seconds): glance for glance in new.values()}, self._embed)
        for keyframe, look in zip(new, looks, strict=True):
            keyframe.look = Look(look[:1].clone(), look[1:].half())

        track.keyframes = keyframes
        for glance, (keyframe, is_new), error, abstraction in zip(glances, assigned, errors, abstractions, strict=True):
            assert keyframe.look is not None
            moment = Moment(glance.seconds, glance.seconds, (error,), glance.picture, keyframe.look, is_new)
            self._append(track, moment, abstraction, glance.is_turn)
            track.stored_bytes += moment.size_bytes
            if not torch.is_grad_enabled() or track.size_bytes > limit_bytes:  # training waits, to keep the gradients
                self.summarise(track)
            track.forget(limit_bytes)
        track.glimpses = [glimpse.clone() for glimpse in received[-length:]]

    def _glimpse(self, chunks: list[Sequence[Glance]]) -> list[Tensor]:
        return [self.encoder.glimpse([glance.thumbnail for glance in chunk]) for chunk in chunks]

    def _embed(self, glances: list[Glance]) -> list[Tensor]:
        batches = batched(glances, EMBED_BATCH)
        return [
            look for batch in batches for look in self.encoder.embed_pictures([decompress(g.picture) for g in batch])
        ]

    def _predict(
        self, track: PictureTrack, history: Tensor, actual: Tensor, below: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Tensor]:
        abstraction, error = self.segmenter(history, actual, below)
        if error.requires_grad:
            threshold = self.config.boundary_thresholds[len(below)]
            track.prediction_losses.append(self.segmenter.loss(len(below), history, actual, error, threshold))
        return abstraction, error

    def _append(self, track: PictureTrack, moment: Moment, abstraction: Tensor, is_turn: bool) -> None:
        """Closes the events that `moment` ends, from level 1 up for as long as it surprises."""
        now, levels = moment.start_seconds, self.config.num_levels
        if not track.moments:
            errors = (FIRST_ERROR,) * levels
            track.events = [[] for _ in range(levels)]
            track.openings = [Timed(now, now, errors)] * levels
            track.moments.append(replace(moment, end_seconds=now + FIRST_SPAN_SECONDS, errors=errors))
            return

        previous = track.moments[-1] = replace(track.moments[-1], end_seconds=now)
        errors, below, closed = moment.errors, [abstraction], 0
        ends = self._ends_step(track, moment, is_turn)
        while ends:
            finished = track.events[closed]
            finished.append(self._consolidate(track.moments, track.events, closed, track.openings[closed], now))
            track.stored_bytes += finished[-1].size_bytes
            closed += 1
            if ends := closed < levels:
                length = self.config.history_length
                history = last_received([event.summary for event in finished[-length:]], length)
                abstraction, error = self._predict(track, history.detach(), moment.embedding, below)
                errors, below = (*errors, error.item()), [*below, abstraction]
                members = len(starting_in(finished, track.openings[closed].start_seconds, now))
                is_unusual = self._is_unusual(track, closed, errors[closed]) and members >= MIN_MEMBERS
                ends = is_unusual or errors[closed] > self.config.boundary_thresholds[closed]
        track.openings[:closed] = [Timed(now, now, errors)] * closed
        span = min(previous.length_seconds, FIRST_SPAN_SECONDS)
        track.moments.append(replace(moment, end_seconds=now + span, errors=errors))

    def _is_unusual(self, track: PictureTrack, level: int, error: float) -> bool:
        """Beside the level's recent errors, which this one then joins."""
        recent = track.surprises.get(level, ())
        track.surprises = {**track.surprises, level: [*recent[1 - HISTORY :], error]}
        return stands_out(error, recent, self.config.surprise_factor)

    def _ends_step(self, track: PictureTrack, moment: Moment, is_turn: bool) -> bool:
        """At a cut; and inside a shot where the picture changes more than usual, or motion starts or stops."""
        error, is_elastic = moment.errors[0], bool(self.config.surprise_factor)
        change = 1 - float(moment.embedding @ track.moments[-1].embedding.T)
        is_step = self._is_unusual(track, 0, max(change, TURN_CHANGE * is_turn))
        recent = [other.errors[0] for other in track.moments[max(1, len(track.moments) - HISTORY) :]]
        is_cut = error > self.config.boundary_thresholds[0]
        if is_cut and (error >= FIRST_ERROR or not (is_elastic and is_swing(error, recent, change))):
            return True
        return is_step and moment.start_seconds - track.openings[0].start_seconds >= MIN_STEP_SECONDS

    def _consolidate(
        self, moments: Sequence[Moment], events: Sequence[Sequence[Event]], level: int, opening: Timed, end: float
    ) -> Event:
        """The event from `opening` to `end` at `level`, counted from 0."""
        below: Sequence[Moment | Event] = events[level - 1] if level else moments
        members = starting_in(below, opening.start_seconds, end)
        index, summary, coarse = self.consolidator(members, members, level)
        essential = members[index]
        return Event(
            opening.start_seconds, end, opening.errors, essential.essential_seconds, summary, coarse, essential.fine
        )

    def events_over(self, moments: Sequence[Moment], events: Sequence[Event]) -> list[Event]:
        """The level-1 events of a window's moments. One that reaches outside is consolidated from the inside only."""
        start, end = moments[0].start_seconds, moments[-1].end_seconds
        inside = list(events[index_at(events, start) : index_at(events, moments[-1].start_seconds) + 1])
        for index in {0, len(inside) - 1}:
            event = inside[index]
            if event.start_seconds < start or event.end_seconds > end:
                opening = Timed(max(start, event.start_seconds), end, event.errors)
                inside[index] = self._consolidate(moments, [], 0, opening, min(end, event.end_seconds))
        return inside

    def tree(self, track: PictureTrack) -> list[list[Event]]:
        """Every level's events, with those still going on consolidated as they stand. The memory is not changed."""
        events = [list(finished) for finished in track.events]
        for level, opening in enumerate(track.openings):
            events[level].append(self._consolidate(track.moments, events, level, opening, track.end_seconds))
        return events


def _check_times(track: PictureTrack, seconds: list[float]) -> None:
    last = track.moments[-1].start_seconds if track.moments else -math.inf
    for now in seconds:
        if not 0 <= now < math.inf:
            raise ValueError(f"A frame's time must be zero or more seconds, got {now}.")
        if now <= last:
            raise ValueError(f"Frames must come in order of time, got {now} s after {last} s.")
        last = now
