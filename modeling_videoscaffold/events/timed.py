"""Moments and events: stretches of time, each with what is remembered of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from videoscaffold.processing.motion.passages import Step

from .keyframes import Look

OBJECT_BYTES = 1000  # what Python and torch spend on a small object and its tensor


@dataclass(frozen=True, eq=False, slots=True)
class Timed:
    start_seconds: float
    end_seconds: float
    errors: tuple[float, ...]  # the first frame's prediction error at level 1, 2, ..., as far up as it was passed

    @property
    def length_seconds(self) -> float:
        return self.end_seconds - self.start_seconds


@dataclass(frozen=True, eq=False, slots=True)
class Moment(Timed):
    """A remembered frame, and the time for which it stands."""

    picture: bytes  # JPEG
    look: Look  # its own if it is a keyframe, and else its keyframe's
    is_keyframe: bool

    @property
    def embedding(self) -> Tensor:
        return self.look.whole

    summary = coarse = fine = embedding  # as a member of an event, a frame sums up to itself

    @property
    def essential_seconds(self) -> float:
        return self.start_seconds

    @property
    def size_bytes(self) -> int:
        return len(self.picture) + self.look.whole.nbytes + self.look.regions.nbytes + 2 * OBJECT_BYTES


@dataclass(frozen=True, eq=False, slots=True)
class Crop(Moment):
    """The best view of one thing that moved, with the span for which it was in view and some steps of its way."""

    span: tuple[float, float]
    path: Sequence[Step]

    @property
    def size_bytes(self) -> int:
        return len(self.picture) + self.look.whole.nbytes + (2 + len(self.path) // 3) * OBJECT_BYTES


@dataclass(frozen=True, eq=False, slots=True)
class Event(Timed):
    """A consolidated event. Its members are the moments, or the events one level down, that start within it."""

    essential_seconds: float
    summary: Tensor  # (1, width)
    coarse: Tensor  # (1, width), the members' mean
    fine: Tensor  # (1, width), the essential frame's embedding

    @property
    def size_bytes(self) -> int:
        return 3 * (self.summary.nbytes + OBJECT_BYTES)


def starting_in[T: Timed](items: Sequence[T], start_seconds: float, end_seconds: float) -> Sequence[T]:
    first, last = (bisect_left(items, t, key=lambda item: item.start_seconds) for t in (start_seconds, end_seconds))
    return items[first:last]


def index_at(items: Sequence[Timed], seconds: float) -> int:
    """The index of the last item to start at or before `seconds`, or 0."""
    return max(0, bisect_right(items, seconds, key=lambda item: item.start_seconds) - 1)
