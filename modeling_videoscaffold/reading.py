"""Turns what was recalled into the tokens that the language model sees."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .archive import through
from .backbones import Family, Piece
from .batching import batched
from .configuration import VideoScaffoldConfig
from .consolidation import EventConsolidator
from .interface import Interface
from .kernels import fast_kernels
from .memory import FEATURE_SHARE, Event, Moment, Recollection, Summary, Timed, VideoMemory, index_at, starting_in
from .overview import evenly
from .pictures import decompress, resize
from .qformer import QFormerState

READ_BATCH = 16  # on a CPU one frame is enough work, and more would only fall out of the cache
EVENT_FRAMES = 4  # of one event, at most, for a Q-Former that reads patches


class Merged(NamedTuple):
    """A frame or an event as the backbone's tokens, (tokens, width) each."""

    timing: Timed
    summary: Tensor
    coarse: Tensor
    fine: Tensor


@dataclass(frozen=True)
class Reader:
    """The modules that read, without any state of their own."""

    config: VideoScaffoldConfig
    family: Family
    backbone: Any
    interface: Interface

    def _run(
        self, encode: Callable[..., Sequence[Tensor]], pictures: Sequence[Tensor], is_fast: bool = False
    ) -> list[Tensor]:
        trains = torch.is_grad_enabled() and any(w.requires_grad for w in self.family.vision_weights(self.backbone))
        with (
            torch.set_grad_enabled(trains),  # gradient checkpointing would otherwise keep a frozen tower's graph
            fast_kernels(self.backbone, self.config.int8_vision) if is_fast else nullcontext(),
        ):
            batches = batched(pictures, 1 if self.backbone.device.type == "cpu" else READ_BATCH)
            return [tokens.clone() for batch in batches for tokens in encode(self.backbone, batch)]

    def _cached(
        self, encode: Callable[..., Sequence[Tensor]], memory: VideoMemory, moments: Sequence[Moment]
    ) -> list[Tensor]:
        keys = {moment: (encode.__name__, moment.start_seconds) for moment in moments}
        known = {moment: memory.features.get(key) for moment, key in keys.items()}

        def compute(unread: list[Moment]) -> list[Tensor]:
            return self._run(encode, [self._picture(memory, moment) for moment in unread], self.config.consolidate)

        unknown = {str(moment.start_seconds): moment for moment, found in known.items() if found is None}
        fresh = (
            tokens.to(self.interface.projection.weight.device)
            for tokens in through(memory.archive, encode.__name__, unknown, compute)
        )
        tokens: dict[Hashable, Tensor] = {
            keys[moment]: next(fresh) if found is None else found for moment, found in known.items()
        }
        memory.features.keep(tokens, FEATURE_SHARE * self.config.memory_budget_bytes)
        return [tokens[keys[moment]] for moment in moments]

    def _picture(self, memory: VideoMemory, moment: Moment) -> Tensor:
        """A video's frames are all read at one size, even if it changes its own, so that their tokens line up."""
        assert memory.reading_size is not None
        return resize(decompress(moment.picture), memory.reading_size)

    def encode(self, pictures: Sequence[Tensor]) -> list[Tensor]:
        """Each picture's tokens in the language model's space."""
        if self.config.interface == "linear":
            return [self.interface(tokens) for tokens in self._run(self.family.patches, pictures)]
        return self._run(self.family.encode, pictures)

    def frames(self, memory: VideoMemory, moments: Sequence[Moment]) -> list[Tensor]:
        if self.config.interface == "linear":
            return [self.interface(tokens) for tokens in self._cached(self.family.patches, memory, moments)]
        return self._cached(self.family.encode, memory, moments)

    def read(self, recalled: Recollection) -> list[Piece]:
        memory, summary = recalled.memory, None
        if self.interface.qformer and self.interface.uses_qformer:
            summary = self.interface(self.interface.qformer.read(self._state(memory, recalled.events)))
            if not self.config.shows_frames:
                return [summary]
        frames, seconds = self.frames(memory, recalled.moments), [m.start_seconds for m in recalled.moments]
        if self.interface.token_consolidator:
            frames, seconds = self._top_events(self.interface.token_consolidator, recalled, frames)
        if summary is not None:
            frames = [self.interface.blend(frame, summary) for frame in frames]
        return self.family.video_prompt(frames, seconds, memory.end_seconds)

    def _top_events(
        self, consolidator: EventConsolidator, recalled: Recollection, frames: list[Tensor]
    ) -> tuple[list[Tensor], list[float]]:
        """HEC over the frames, level by level: each top-level event's fine, summary and coarse tokens."""
        members = _as_members(recalled.moments, frames)
        for level, finished in enumerate(recalled.memory.events):
            events = [*finished, recalled.memory.openings[level]]
            groups = groupby(members, lambda member, events=events: index_at(events, member.timing.start_seconds))  # type: ignore[misc]
            members = [_merge(consolidator, list(group), level, events[index]) for index, group in groups]
        shown = [(tokens, m.timing.start_seconds) for m in members for tokens in (m.fine, m.summary, m.coarse)]
        return [tokens.view_as(frames[0]) for tokens, _ in shown], [seconds for _, seconds in shown]

    def _event_tokens(self, memory: VideoMemory, event: Event) -> Tensor | None:
        """What the Q-Former reads of an event, or None if that needs frames and they are all forgotten."""
        if not self.interface.patch_consolidator:
            return torch.cat([event.summary, event.coarse, event.fine]) * math.sqrt(event.summary.shape[-1])
        members = starting_in(memory.moments, event.start_seconds, event.end_seconds)
        keyframes = [moment for index, moment in enumerate(members) if moment.is_keyframe or index == 0]
        if not keyframes:
            return None
        chosen = [keyframes[index] for index in evenly(len(keyframes), EVENT_FRAMES)]
        frames = _as_members(chosen, self._cached(self.family.patches, memory, chosen))
        return _merge(self.interface.patch_consolidator, frames, 0, event).summary

    def _absorb(self, state: QFormerState | None, memory: VideoMemory, events: Sequence[Event]) -> QFormerState | None:
        """Steps the Q-Former through events. Gradients reach back through the last `bank_gradient_steps` of them."""
        assert self.interface.qformer is not None
        for index, event in enumerate(events):
            with torch.set_grad_enabled(
                torch.is_grad_enabled() and len(events) - index <= self.config.bank_gradient_steps
            ):
                if (tokens := self._event_tokens(memory, event)) is not None:
                    state = self.interface.qformer(state, tokens, event.start_seconds, event.end_seconds)
        return state

    def _state(self, memory: VideoMemory, events: Sequence[Event]) -> QFormerState:
        """The Q-Former's state after `events`, which goes on from the stream's own if that is a prefix of them."""
        state, kept = None, memory.summary
        if kept and events[0].start_seconds == kept.start_seconds and events[-1].end_seconds >= kept.end_seconds:
            state, events = kept.state, starting_in(events, kept.end_seconds, math.inf)
        state = self._absorb(state, memory, events)
        assert state is not None
        return state

    @torch.no_grad()
    def summarise(self, memory: VideoMemory) -> None:
        """Brings the stream's Q-Former state up to its last finished event, before their frames can be forgotten."""
        kept = memory.summary
        events = starting_in(memory.events[0], kept.end_seconds if kept else 0, math.inf)
        if events and self.interface.uses_qformer and (state := self._absorb(kept and kept.state, memory, events)):
            memory.summary = Summary(memory.events[0][0].start_seconds, events[-1].end_seconds, state)


def _as_members(moments: Sequence[Moment], frames: Sequence[Tensor]) -> list[Merged]:
    return [Merged(moment, *[frame.flatten(0, -2).float()] * 3) for moment, frame in zip(moments, frames, strict=True)]


def _merge(consolidator: EventConsolidator, members: Sequence[Merged], level: int, event: Timed) -> Merged:
    essential, summary, coarse = consolidator(members, [member.timing for member in members], level)
    timing = Timed(members[0].timing.start_seconds, members[-1].timing.end_seconds, event.errors)
    return Merged(timing, summary, coarse, members[essential].fine)
