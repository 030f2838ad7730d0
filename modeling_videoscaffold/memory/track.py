"""What every track of the memory can do. A new kind of track is one new file in `tracks/`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from torch import Tensor

if TYPE_CHECKING:
    from .matching import Search
    from .watching import Watcher

Packed = tuple[dict[str, Any], dict[str, Tensor]]  # JSON, and tensors
TRACKS: dict[str, type[Track]] = {}


class Clue(NamedTuple):
    """One piece of evidence: the span that it stands for, and the frame or the words to read.

    Attributes:
        is_aside: It is read, but does not answer the question closely enough to be cited.
    """

    start_seconds: float
    end_seconds: float
    source: str
    score: float = 0.0
    frame_seconds: float | None = None
    text: str | None = None
    is_aside: bool = False


def newest_within(
    items: Sequence[Any], size_bytes: int, limit_bytes: float, size_of: Callable[[Sequence[Any]], int]
) -> tuple[Sequence[Any], int]:
    """What is left, and its size, once the oldest items have gone from a track of `size_bytes` until it fits."""
    oldest = 0
    while size_bytes > limit_bytes and oldest < len(items):
        size_bytes, oldest = size_bytes - size_of([items[oldest]]), oldest + 1
    return items[oldest:], size_bytes


class Track(ABC):
    """One kind of thing that is remembered, in order of time.

    Attributes:
        source: Its name in evidence and in a saved stream.
        takes: The type of what `add` is given, such as `Glance` for the sampled frames.
        share: The most of the budget that it may hold. The pictures get what the others leave.
        heading: What its words are quoted under, if not its name.
    """

    source: ClassVar[str]
    takes: ClassVar[type]
    share: ClassVar[float]
    heading: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "source" in vars(cls):
            TRACKS[cls.source] = cls

    @property
    @abstractmethod
    def size_bytes(self) -> int: ...

    @abstractmethod
    def add(self, watcher: Watcher, items: Sequence[Any], limit_bytes: float) -> None:
        """Takes in more, and forgets what does not fit."""

    def search(self, search: Search) -> list[Clue]:
        """What the question points to, best first, or nothing."""
        return []

    def beside(self, search: Search, seconds: Sequence[float]) -> list[Clue]:
        """What goes with the evidence at these times, nearest first."""
        return []

    def gist(self, search: Search) -> list[Clue]:
        """Words from all over the stretch, for a summary."""
        return []

    def title(self, search: Search) -> str:
        """Words that could head the stretch."""
        return ""

    def transcript(self, seconds: float) -> list[Clue]:
        """All of its words up to that time."""
        return []

    @abstractmethod
    def forget(self, limit_bytes: float) -> None:
        """Drops what it would miss least, until it fits."""

    @abstractmethod
    def pack(self) -> Packed: ...

    @abstractmethod
    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None: ...

    def snapshot(self) -> Self:
        """A copy that later additions do not change. This one serves a track that replaces its lists."""
        return copy(self)
