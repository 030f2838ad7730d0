"""What is remembered of one video. Modules hold weights only; all of a stream's state is here."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from torch import Tensor

from .keyframes import Keyframes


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
    embedding: Tensor  # (1, width), its own if it is a keyframe and else its keyframe's
    is_keyframe: bool


@dataclass(frozen=True, eq=False, slots=True)
class Event(Timed):
    """A consolidated event. Its members are the moments, or the events one level down, that start within it."""

    essential_seconds: float
    summary: Tensor  # (1, width)
    coarse: Tensor  # (1, width), the members' mean
    fine: Tensor  # (1, width), the essential frame's embedding


@dataclass
class VideoMemory:
    """Moments and the event tree, in order of time.

    Attributes:
        events: For each level, the finished events.
        openings: For each level, the start and the errors of the event that is still going on.
        glimpses: The last frames' patch tokens, from which level 1 predicts.
        features: The backbone's tokens for moments that have been read, by their start.
    """

    moments: list[Moment] = field(default_factory=list)
    events: list[list[Event]] = field(default_factory=list)
    openings: list[Timed] = field(default_factory=list)
    glimpses: list[Tensor] = field(default_factory=list)
    keyframes: Keyframes = field(default_factory=Keyframes)
    features: dict[float, Tensor] = field(default_factory=dict)

    @property
    def end_seconds(self) -> float:
        return self.moments[-1].end_seconds if self.moments else 0.0


T = TypeVar("T", bound=Timed)


def starting_in(items: Sequence[T], start_seconds: float, end_seconds: float) -> Sequence[T]:
    first, last = (bisect_left(items, t, key=lambda item: item.start_seconds) for t in (start_seconds, end_seconds))
    return items[first:last]


def index_at(items: Sequence[Timed], seconds: float) -> int:
    """The index of the last item to start at or before `seconds`, or 0."""
    return max(0, bisect_right(items, seconds, key=lambda item: item.start_seconds) - 1)
