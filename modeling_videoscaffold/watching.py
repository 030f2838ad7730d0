"""Turns frames into memory. A whole file and a live stream both come through `Watcher.observe`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .archive import through
from .batching import batched
from .configuration import VideoScaffoldConfig
from .consolidation import EventConsolidator
from .event_encoder import EventEncoder
from .forgetting import fold
from .keyframes import Look
from .memory import KEYFRAME_SHARE, STORED_SHARE, Event, Moment, Timed, VideoMemory, index_at, starting_in
from .pictures import compress, decompress, from_pixels, resize
from .segmentation import EventSegmenter, last_received

CHUNK_FRAMES = 32
EMBED_BATCH = 4
FIRST_ERROR = 1.0  # nothing predicts the first frame
FIRST_SPAN_SECONDS = 1.0


class Glance(NamedTuple):
    """What is kept of a frame on arrival, so that a batch of large frames takes little memory."""

    seconds: float
    thumbnail: Tensor
    picture: bytes
    reading_size: tuple[int, int]


def glance(
    glimpse_size: int, reading_size: Callable[[int, int], tuple[int, int]], pixels: np.ndarray, seconds: float
) -> Glance:
    picture, size = from_pixels(pixels), reading_size(*pixels.shape[:2])
    if math.prod(size) < math.prod(pixels.shape[:2]):
        picture = resize(picture, size)
    return Glance(seconds, resize(picture, (glimpse_size, glimpse_size)), compress(picture), size)


@dataclass(frozen=True)
class Watcher:
    """The modules that watch, without any state of their own."""

    config: VideoScaffoldConfig
    encoder: EventEncoder
    segmenter: EventSegmenter
    consolidator: EventConsolidator
    reading_size: Callable[[int, int], tuple[int, int]]
    summarise: Callable[[VideoMemory], None]

    def glance(self, pixels: np.ndarray, seconds: float) -> Glance:
        return glance(self.config.glimpse_size, self.reading_size, pixels, seconds)

    def watch(self, frames: Iterable[tuple[np.ndarray, float]], observe: Callable[[Sequence[Glance]], None]) -> None:
        """Hands `observe` the frames' glances, a chunk at a time."""
        for chunk in batched((self.glance(*frame) for frame in frames), CHUNK_FRAMES):
            observe(chunk)

    def observe(self, memory: VideoMemory, glances: Sequence[Glance]) -> None:
        """Adds frames to the memory. The work is batched, but each frame's outcome depends on earlier frames only."""
        seconds = [glance.seconds for glance in glances]
        _check_times(memory, seconds)
        (glimpses,) = through(memory.archive, "glimpses", {str(seconds[0]): glances}, self._glimpse)
        length, known = self.config.history_length, len(memory.glimpses)
        received = [*memory.glimpses, *glimpses]
        histories = torch.stack([last_received(received[: max(1, known + i)], length) for i in range(len(glances))])
        abstractions, error_tensor = self._predict(memory, histories, glimpses)
        errors = error_tensor.tolist()

        is_cut = [error > self.config.boundary_thresholds[0] for error in errors]
        memory.is_live, memory.reading_size = True, memory.reading_size or glances[0].reading_size
        budget, keyframes = self.config.memory_budget_bytes, replace(memory.keyframes)
        assigned = keyframes.assign(glimpses, seconds, is_cut, self.config.novelty_threshold, KEYFRAME_SHARE * budget)
        new = {keyframe: glance for (keyframe, is_new), glance in zip(assigned, glances, strict=True) if is_new}
        looks = through(memory.archive, "look", {str(glance.seconds): glance for glance in new.values()}, self._embed)
        for keyframe, look in zip(new, looks, strict=True):
            keyframe.look = Look(look[:1].clone(), look[1:].half())

        memory.keyframes, limit = keyframes, STORED_SHARE * budget - memory.reserved_bytes
        for glance, (keyframe, is_new), error, abstraction in zip(glances, assigned, errors, abstractions, strict=True):
            assert keyframe.look is not None
            moment = Moment(glance.seconds, glance.seconds, (error,), glance.picture, keyframe.look, is_new)
            self._append(memory, moment, abstraction)
            memory.stored_bytes += moment.size_bytes
            if not torch.is_grad_enabled() or memory.stored_bytes > limit:  # training waits, to keep the gradients
                self.summarise(memory)
            if memory.stored_bytes > (room := limit - (memory.summary.size_bytes if memory.summary else 0)):
                fold(memory, room)
        memory.glimpses = [glimpse.clone() for glimpse in received[-length:]]

    def _glimpse(self, chunks: list[Sequence[Glance]]) -> list[Tensor]:
        return [self.encoder.glimpse([glance.thumbnail for glance in chunk]) for chunk in chunks]

    def _embed(self, glances: list[Glance]) -> list[Tensor]:
        batches = batched(glances, EMBED_BATCH)
        return [
            look for batch in batches for look in self.encoder.embed_pictures([decompress(g.picture) for g in batch])
        ]

    def _predict(
        self, memory: VideoMemory, history: Tensor, actual: Tensor, below: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Tensor]:
        abstraction, error = self.segmenter(history, actual, below)
        if error.requires_grad:
            threshold = self.config.boundary_thresholds[len(below)]
            memory.prediction_losses.append(self.segmenter.loss(len(below), history, actual, error, threshold))
        return abstraction, error

    def _append(self, memory: VideoMemory, moment: Moment, abstraction: Tensor) -> None:
        """Closes the events that `moment` ends, from level 1 up for as long as it surprises."""
        now, levels = moment.start_seconds, self.config.num_levels
        if not memory.moments:
            errors = (FIRST_ERROR,) * levels
            memory.events = [[] for _ in range(levels)]
            memory.openings = [Timed(now, now, errors)] * levels
            memory.moments.append(replace(moment, end_seconds=now + FIRST_SPAN_SECONDS, errors=errors))
            return

        previous = memory.moments[-1] = replace(memory.moments[-1], end_seconds=now)
        errors, below, closed = moment.errors, [abstraction], 0
        while closed < levels and errors[closed] > self.config.boundary_thresholds[closed]:
            finished = memory.events[closed]
            finished.append(self._consolidate(memory.moments, memory.events, closed, memory.openings[closed], now))
            memory.stored_bytes += finished[-1].size_bytes
            closed += 1
            if closed < levels:
                length = self.config.history_length
                history = last_received([event.summary for event in finished[-length:]], length)
                abstraction, error = self._predict(memory, history.detach(), moment.embedding, below)
                errors, below = (*errors, error.item()), [*below, abstraction]
        memory.openings[:closed] = [Timed(now, now, errors)] * closed
        span = min(previous.length_seconds, FIRST_SPAN_SECONDS)  # until the next frame says otherwise
        memory.moments.append(replace(moment, end_seconds=now + span, errors=errors))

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

    def tree(self, memory: VideoMemory) -> list[list[Event]]:
        """Every level's events, with those still going on consolidated as they stand. The memory is not changed."""
        events = [list(finished) for finished in memory.events]
        for level, opening in enumerate(memory.openings):
            events[level].append(self._consolidate(memory.moments, events, level, opening, memory.end_seconds))
        return events


def _check_times(memory: VideoMemory, seconds: list[float]) -> None:
    last = memory.moments[-1].start_seconds if memory.moments else -math.inf
    for now in seconds:
        if not 0 <= now < math.inf:
            raise ValueError(f"A frame's time must be zero or more seconds, got {now}.")
        if now <= last:
            raise ValueError(f"Frames must come in order of time, got {now} s after {last} s.")
        last = now


def finish(memory: VideoMemory, end_seconds: float) -> None:
    """Records where the video really ends."""
    memory.is_live = False
    if memory.moments and end_seconds > memory.moments[-1].start_seconds:
        memory.moments[-1] = replace(memory.moments[-1], end_seconds=end_seconds)
