"""Turns evidence into the tokens that the language model sees."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from typing import NamedTuple

import torch
from PIL import Image, ImageOps
from torch import Tensor

from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.threads import allowed_threads, torch_threads

from ..backbone.wrapper import Wrapper
from ..batching import evenly
from ..configuration import VideoScaffoldConfig
from ..events.consolidation import EventConsolidator
from ..events.pixels import open_jpeg
from ..events.timed import Event, Moment, Timed, index_at, starting_in
from ..memory.archive import through
from ..memory.tracks.pictures import PictureTrack, Summary
from ..memory.watching import FEATURE_SHARE
from ..retrieval.evidence import Evidence
from .bridge import Interface
from .qformer import QFormerState

EVENT_FRAMES = 4  # of one event, at most, for a Q-Former that reads patches; each costs a pass of the tower
LOOK_BATCH = 12  # frames in one pass of the tower on an accelerator, where one alone leaves it waiting for the CPU
TOKENS, PATCHES = "tokens", "patches"  # in an archive


class Merged(NamedTuple):
    """A frame or an event as the backbone's tokens, (tokens, width) each."""

    timing: Timed
    summary: Tensor
    coarse: Tensor
    fine: Tensor


@dataclass(frozen=True)
class Sight:
    """The modules that see, without any state of their own."""

    config: VideoScaffoldConfig
    wrapper: Wrapper
    interface: Interface
    processor: VideoScaffoldProcessor

    @property
    def _trains(self) -> bool:
        return torch.is_grad_enabled() and any(weights.requires_grad for weights in self.wrapper.vision_weights)

    def _look(self, pictures: Sequence[Image.Image], patches: bool, is_fast: bool) -> Tensor:
        with torch.set_grad_enabled(self._trains):  # gradient checkpointing would otherwise keep a frozen tower's graph
            wrapper = self.wrapper.in_int8() if is_fast and self.config.int8_vision else self.wrapper
            return wrapper.look(self.processor, pictures, patches)

    def picture_of(self, track: PictureTrack, moment: Moment) -> Image.Image:
        """Where frames' tokens must line up, one of another shape is letterboxed to the first's."""
        picture, (height, width) = open_jpeg(moment.picture), track.reading_size
        lines_up = self.interface.patch_consolidator or self.interface.token_consolidator
        return ImageOps.pad(picture, (width, height)) if lines_up and picture.size != (width, height) else picture

    def _cached(self, track: PictureTrack, moments: Sequence[Moment], patches: bool) -> list[Tensor]:
        kind, device = PATCHES if patches else TOKENS, self.interface.projection.weight.device
        trains = self._trains  # then the tokens of a second look, which have no gradients, do not serve
        keys = {moment: (kind, trains, moment.start_seconds) for moment in moments}
        known = {moment: track.features.get(key) for moment, key in keys.items()}

        def compute(unread: list[Moment]) -> list[Tensor]:
            runs = groupby((self.picture_of(track, moment) for moment in unread), lambda picture: picture.size)
            batches = (batch for _, run in runs for batch in batched(run, 1 if device.type == "cpu" else LOOK_BATCH))
            looks = (self._look(batch, patches, self.config.consolidate) for batch in batches)
            return [tokens.clone() for look in looks for tokens in look]  # copies, so that dropping one frees it

        unknown = {str(moment.start_seconds): moment for moment, found in known.items() if found is None}
        fresh = (tokens.to(device) for tokens in through(track.archive, kind, unknown, compute))
        tokens: dict[Hashable, Tensor] = {
            keys[m]: next(fresh) if found is None else found for m, found in known.items()
        }
        track.features.keep(tokens, FEATURE_SHARE * self.config.memory_budget_bytes)
        return [tokens[keys[moment]] for moment in moments]

    def still(self, picture: Image.Image, is_fast: bool = False) -> Tensor:
        """A picture's tokens in the language model's space."""
        tokens = self._look([picture], is_linear := self.config.interface == "linear", is_fast)[0]
        return self.interface(tokens) if is_linear else tokens

    def tokens(self, evidence: Evidence) -> list[Tensor]:
        """For each of its `shown_seconds`; or the one summary."""
        track, summary, is_linear = evidence.memory.pictures, None, self.config.interface == "linear"
        if self.interface.qformer and self.interface.uses_qformer:
            summary = self.interface(self.interface.qformer.read(self._state(track, evidence.events)))
            if evidence.form == "summary":
                return [summary]
        frames = [self.interface(x) if is_linear else x for x in self._cached(track, evidence.moments, is_linear)]
        if evidence.form == "top_events":
            frames = self._top_events(track, _as_members(evidence.moments, frames))
        return frames if summary is None else [self.interface.blend(frame, summary) for frame in frames]

    def _top_events(self, track: PictureTrack, members: list[Merged]) -> list[Tensor]:
        """HEC over the frames, level by level: each top-level event's fine, summary and coarse tokens."""
        assert self.interface.token_consolidator is not None
        for level, finished in enumerate(track.events):
            events = [*finished, track.openings[level]]
            groups = groupby(members, lambda member, events=events: index_at(events, member.timing.start_seconds))  # type: ignore[misc]
            members = [_merge(self.interface.token_consolidator, list(g), level, events[index]) for index, g in groups]
        return [tokens for member in members for tokens in (member.fine, member.summary, member.coarse)]

    def _event_tokens(self, track: PictureTrack, event: Event) -> Tensor | None:
        """What the Q-Former reads of an event, or None if that needs frames and they are all forgotten."""
        if not self.interface.patch_consolidator:
            return torch.cat([event.summary, event.coarse, event.fine]) * math.sqrt(event.summary.shape[-1])
        members = starting_in(track.moments, event.start_seconds, event.end_seconds)
        keyframes = [moment for index, moment in enumerate(members) if moment.is_keyframe or index == 0]
        if not keyframes:
            return None
        chosen = evenly(keyframes, EVENT_FRAMES)
        frames = _as_members(chosen, self._cached(track, chosen, patches=True))
        return _merge(self.interface.patch_consolidator, frames, 0, event).summary

    def _absorb(self, state: QFormerState | None, track: PictureTrack, events: Sequence[Event]) -> QFormerState | None:
        """Steps the Q-Former through events. Gradients reach back through the last `bank_gradient_steps` of them."""
        assert self.interface.qformer is not None
        if state:  # one that was resumed is on the CPU
            visual, *queries, outputs = (
                b and b.like(self.interface.projection.weight) for b in (state.visual, *state.queries, state.outputs)
            )
            state = QFormerState(visual, tuple(queries), outputs)  # type: ignore[arg-type]
        for index, event in enumerate(events):
            with torch.set_grad_enabled(
                torch.is_grad_enabled() and len(events) - index <= self.config.bank_gradient_steps
            ):
                if (tokens := self._event_tokens(track, event)) is not None:
                    state = self.interface.qformer(state, tokens, event.start_seconds, event.end_seconds)
        return state

    def _state(self, track: PictureTrack, events: Sequence[Event]) -> QFormerState:
        """The Q-Former's state after `events`, which goes on from the stream's own if that is a prefix of them."""
        state, kept = None, track.summary
        if kept and events[0].start_seconds == kept.start_seconds and events[-1].end_seconds >= kept.end_seconds:
            state, events = kept.state, starting_in(events, kept.end_seconds, math.inf)
        state = self._absorb(state, track, events)
        assert state is not None
        return state

    @torch.no_grad()
    def summarise(self, track: PictureTrack) -> None:
        """Brings the stream's Q-Former state up to its last finished event, before their frames can be forgotten."""
        kept = track.summary
        events = starting_in(track.events[0], kept.end_seconds if kept else 0, math.inf)
        if events and self.interface.uses_qformer:
            with torch_threads(allowed_threads()):
                if state := self._absorb(kept and kept.state, track, events):
                    track.summary = Summary(track.events[0][0].start_seconds, events[-1].end_seconds, state)


def _as_members(moments: Sequence[Moment], frames: Sequence[Tensor]) -> list[Merged]:
    return [Merged(moment, *[frame.float()] * 3) for moment, frame in zip(moments, frames, strict=True)]


def _merge(consolidator: EventConsolidator, members: Sequence[Merged], level: int, event: Timed) -> Merged:
    essential, summary, coarse = consolidator(members, [member.timing for member in members], level)
    timing = Timed(members[0].timing.start_seconds, members[-1].timing.end_seconds, event.errors)
    return Merged(timing, summary, coarse, members[essential].fine)
