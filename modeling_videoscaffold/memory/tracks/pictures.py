"""The track of pictures: the sampled frames, and the tree of events above them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from videoscaffold.processing.media.sampling import BLANK_SIZE

from ...events.keyframes import Keyframe, Keyframes, Look
from ...events.timed import Event, Moment, Timed
from ...interface.bank import Bank
from ...interface.qformer import QFormerState
from ..archive import Archive
from ..forgetting import fold
from ..matching import PICTURE, Search, pointed
from ..track import Clue, Packed, Track
from ..watching import Glance, Watcher


class FeatureCache:
    """The backbone's tokens for the moments read last. Threads may share it."""

    def __init__(self) -> None:
        self._tokens: dict[Hashable, Tensor] = {}

    def get(self, key: Hashable) -> Tensor | None:
        return self._tokens.get(key)

    def keep(self, tokens: dict[Hashable, Tensor], limit_bytes: float) -> None:
        entries = [*((key, value) for key, value in self._tokens.items() if key not in tokens), *tokens.items()]
        while sum(value.nbytes for _, value in entries) > limit_bytes:
            del entries[0]
        self._tokens = dict(entries)


class Summary(NamedTuple):
    """The Q-Former's state after the level-1 events between two times."""

    start_seconds: float
    end_seconds: float
    state: QFormerState

    @property
    def banks(self) -> list[Bank | None]:
        return [self.state.visual, *self.state.queries, self.state.outputs]


def _stack(tensors: list[Any]) -> Tensor:
    return torch.stack(tensors) if tensors else torch.empty(0)


def _timing(item: Timed) -> list[Any]:
    return [item.start_seconds, item.end_seconds, item.errors]


@dataclass
class PictureTrack(Track):
    """
    Attributes:
        events: For each level, the finished events.
        openings: For each level, the start and the errors of the event that is still going on.
        surprises: For each level, counted from 0, the recent errors that its threshold is relative to.
        glimpses: The last frames' patch tokens, from which level 1 predicts.
        prediction_losses: Filled only while gradients are on.
        reading_size: The first picture's height and width, for what needs all frames' tokens to line up.
        is_live: More frames may come.
        stored_bytes: The size of the moments and the events.
    """

    source, takes, share = PICTURE, Glance, 1

    moments: list[Moment] = field(default_factory=list)
    events: list[list[Event]] = field(default_factory=list)
    openings: list[Timed] = field(default_factory=list)
    surprises: dict[int, Sequence[float]] = field(default_factory=dict)
    glimpses: list[Tensor] = field(default_factory=list)
    keyframes: Keyframes = field(default_factory=Keyframes)
    features: FeatureCache = field(default_factory=FeatureCache)
    archive: Archive | None = None
    prediction_losses: list[Tensor] = field(default_factory=list)
    summary: Summary | None = None
    reading_size: Sequence[int] = ()
    is_live: bool = True
    stored_bytes: int = 0

    @property
    def end_seconds(self) -> float:
        return self.moments[-1].end_seconds if self.moments else 0.0

    @property
    def is_blank(self) -> bool:
        """The source has sound alone, and its frames only keep the time."""
        return tuple(self.reading_size) == BLANK_SIZE

    @property
    def size_bytes(self) -> int:
        banks = filter(None, self.summary.banks if self.summary else ())
        return self.stored_bytes + sum(bank.entries.nbytes + bank.counts.nbytes for bank in banks)

    def recount(self) -> None:
        self.stored_bytes = sum(item.size_bytes for items in (self.moments, *self.events) for item in items)  # type: ignore[attr-defined]

    def add(self, watcher: Watcher, items: Sequence[Glance], limit_bytes: float) -> None:
        watcher.observe(self, items, limit_bytes)

    def search(self, search: Search) -> list[Clue]:
        return pointed(search)

    def forget(self, limit_bytes: float) -> None:
        if self.size_bytes > limit_bytes:
            fold(self, limit_bytes - (self.size_bytes - self.stored_bytes))

    def snapshot(self) -> Self:
        """Moments and events are immutable, so it costs little."""
        events = [list(level) for level in self.events]
        return replace(self, moments=list(self.moments), events=events, openings=list(self.openings))

    def pack(self) -> Packed:
        owners: list[Any] = [*self.moments, *self.keyframes.recent]
        looks = {id(owner.look): owner.look for owner in owners}  # many moments share one
        row_of = {key: row for row, key in enumerate(looks)}
        data = {
            "moments": [[*_timing(moment), len(moment.picture), moment.is_keyframe] for moment in self.moments],
            "looks": [row_of[id(owner.look)] for owner in owners],
            "events": [[[*_timing(event), event.essential_seconds] for event in level] for level in self.events],
            "openings": [_timing(opening) for opening in self.openings],
            "surprises": list(self.surprises.items()),
            "last_keyframe_seconds": self.keyframes.last_seconds,
            "reading_size": self.reading_size,
            "summary": self.summary and [*self.summary[:2], len(self.summary.banks)],
            "is_live": self.is_live,
        }
        tensors = {
            "pictures": torch.from_numpy(np.frombuffer(bytearray().join(m.picture for m in self.moments), np.uint8)),
            "wholes": _stack([look.whole for look in looks.values()]),
            "regions": _stack([look.regions for look in looks.values()]),
            "events": _stack([torch.stack([e.summary, e.coarse, e.fine]) for level in self.events for e in level]),
            "glimpses": _stack(self.glimpses),
            "keyframe_signatures": _stack([keyframe.signature for keyframe in self.keyframes.recent]),
        }
        for index, bank in enumerate(self.summary.banks if self.summary else ()):
            if bank:
                tensors |= {f"bank_{index}": bank.entries.float().cpu(), f"bank_counts_{index}": bank.counts.cpu()}
        return data, tensors

    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        def rows(name: str) -> list[Tensor]:  # copies, so that forgetting one frees it
            return [row.clone() for row in tensors[name]]

        bounds = pairwise(accumulate((row[3] for row in data["moments"]), initial=0))
        pictures = [tensors["pictures"][start:end].numpy().tobytes() for start, end in bounds]
        distinct = [Look(*pair) for pair in zip(rows("wholes"), rows("regions"), strict=True)]
        looks, events = [distinct[row] for row in data["looks"]], iter(rows("events"))
        moments = zip(data["moments"], pictures, looks, strict=False)
        keyframes = zip(rows("keyframe_signatures"), looks[len(pictures) :], strict=True)
        self.moments = [Moment(s, e, tuple(errors), jpeg, look, key) for (s, e, errors, _, key), jpeg, look in moments]
        self.events = [
            [Event(s, e, tuple(errors), at, *next(events)) for s, e, errors, at in level] for level in data["events"]
        ]
        self.openings = [Timed(start, end, tuple(errors)) for start, end, errors in data["openings"]]
        self.surprises = dict(data.get("surprises", ()))
        self.keyframes = Keyframes([Keyframe(*pair) for pair in keyframes], data["last_keyframe_seconds"])
        self.glimpses, self.reading_size, self.is_live = rows("glimpses"), data["reading_size"], data["is_live"]
        if data["summary"]:
            start, end, count = data["summary"]
            banks: list[Any] = [
                Bank(tensors[f"bank_{i}"], tensors[f"bank_counts_{i}"]) if f"bank_{i}" in tensors else None
                for i in range(count)
            ]
            self.summary = Summary(start, end, QFormerState(banks[0], tuple(banks[1:-1]), banks[-1]))
        self.recount()
