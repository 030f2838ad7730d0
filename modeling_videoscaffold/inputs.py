"""What the model asks of `pixel_values_videos`. The processor's `VideoBatch` is one such object."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from torch import Tensor

from .backbones import Piece
from .memory import Recollection, VideoMemory
from .watching import Watcher


class Footage(Protocol):
    """Frames that are decoded as they are iterated, as (pixels, seconds)."""

    end_seconds: float

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]: ...


@runtime_checkable
class Replayable(Protocol):
    """A video whose frames are stored as the watcher wants them."""

    def replay(self, watcher: Watcher) -> VideoMemory: ...


class Window(Protocol):
    """The part of a video that a question is about, as `videoscaffold.processing.times.Window` describes it."""

    @property
    def start_seconds(self) -> float: ...

    @property
    def end_seconds(self) -> float: ...

    @property
    def is_instant(self) -> bool: ...

    @property
    def is_tentative(self) -> bool: ...

    @property
    def direction(self) -> int: ...

    @property
    def relation(self) -> str: ...


class Query(Protocol):
    """One question, in the event encoder's token ids, and where to look."""

    @property
    def ids(self) -> Tensor: ...

    @property
    def part_ids(self) -> Tensor:
        """A row for its subject, and one for each option on its own."""

    @property
    def window(self) -> Window: ...


class Asked(Protocol):
    """A video, and the questions about it, oldest first."""

    @property
    def video(self) -> Footage: ...

    @property
    def queries(self) -> Sequence[Query]: ...


# A video to watch, frames already recalled, frames already read, or a still picture
Visual = Asked | Recollection | list[Piece] | np.ndarray


class Visuals(Protocol):
    """One item for each placeholder in the batch, in reading order."""

    @property
    def items(self) -> Sequence[Visual]: ...

    @property
    def tokenize(self) -> Callable[[str], list[int]]:
        """Only the model knows which frames it reads, so it writes their labels itself."""
