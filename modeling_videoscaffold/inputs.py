"""What the model asks of `pixel_values_videos`. The processor's `VideoBatch` is one such object."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from .recall import Recollection


class Footage(Protocol):
    """Frames that are decoded as they are iterated, as (pixels, seconds)."""

    end_seconds: float

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]: ...


class Asked(Protocol):
    """A video, and the event encoder's token ids for each question about it."""

    @property
    def video(self) -> Footage: ...

    @property
    def query_ids(self) -> Sequence[Tensor]: ...


Visual = Asked | Recollection | np.ndarray  # a video to watch, frames already recalled, or a still picture


class Visuals(Protocol):
    """One item for each placeholder in the batch, in reading order."""

    @property
    def items(self) -> Sequence[Visual]: ...

    def tokenize(self, text: str) -> list[int]:
        """Only the model knows which frames it reads, so it writes their labels itself."""
        ...
