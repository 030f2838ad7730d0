"""What is remembered of one video. Modules hold weights only; all of a stream's state is here."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

from torch import Tensor

from .archive import Archive
from .bank import Bank
from .keyframes import Keyframes, Look
from .qformer import QFormerState

OBJECT_BYTES = 1000  # what Python and torch spend on a small object and its tensor

# Shares of the memory budget
STORED_SHARE = 13 / 16
FEATURE_SHARE = 2 / 16
KEYFRAME_SHARE = 1 / 16


class Span(NamedTuple):
    start_seconds: float
    end_seconds: float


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
class Event(Timed):
    """A consolidated event. Its members are the moments, or the events one level down, that start within it."""

    essential_seconds: float
    summary: Tensor  # (1, width)
    coarse: Tensor  # (1, width), the members' mean
    fine: Tensor  # (1, width), the essential frame's embedding

    @property
    def size_bytes(self) -> int:
        return 3 * (self.summary.nbytes + OBJECT_BYTES)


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

    @property
    def size_bytes(self) -> int:
        return sum(bank.entries.nbytes + bank.counts.nbytes for bank in self.banks if bank)


@dataclass
class VideoMemory:
    """Moments and the event tree, in order of time.

    Attributes:
        events: For each level, the finished events.
        openings: For each level, the start and the errors of the event that is still going on.
        glimpses: The last frames' patch tokens, from which level 1 predicts.
        prediction_losses: Filled only while gradients are on.
        reading_size: The height and width at which the backbone reads this video.
        is_live: More frames may come.
        reserved_bytes: The part of the budget that the memory's owner uses, as for subtitles.
        stored_bytes: The size of the moments and the events.
    """

    moments: list[Moment] = field(default_factory=list)
    events: list[list[Event]] = field(default_factory=list)
    openings: list[Timed] = field(default_factory=list)
    glimpses: list[Tensor] = field(default_factory=list)
    keyframes: Keyframes = field(default_factory=Keyframes)
    features: FeatureCache = field(default_factory=FeatureCache)
    archive: Archive | None = None
    prediction_losses: list[Tensor] = field(default_factory=list)
    summary: Summary | None = None
    reading_size: tuple[int, int] | None = None
    is_live: bool = True
    reserved_bytes: int = 0
    stored_bytes: int = 0

    def recount(self) -> None:
        events = (event for level in self.events for event in level)
        self.stored_bytes = sum(moment.size_bytes for moment in self.moments) + sum(e.size_bytes for e in events)

    def snapshot(self) -> "VideoMemory":
        """A copy that later frames do not change. Moments and events are immutable, so it costs little."""
        events = [list(level) for level in self.events]
        return replace(self, moments=list(self.moments), events=events, openings=list(self.openings))

    @property
    def end_seconds(self) -> float:
        return self.moments[-1].end_seconds if self.moments else 0.0


# Why frames were recalled. contested: most of the options are seen somewhere, and there is one for each.
# counted: there is one for each time that the question's subject is seen.
Basis = Literal["pointed", "overview", "contested", "counted"]


@dataclass(frozen=True)
class Recollection:
    """What a question brought back.

    Attributes:
        moments: The frames to read, in order of time.
        evidence: The spans that they stand for, the best match first.
        events: The level-1 events in the question's window, for the Q-Former.
    """

    moments: list[Moment]
    evidence: list[Span]
    memory: VideoMemory
    events: Sequence[Event]
    basis: Basis = "pointed"

    @property
    def scenes(self) -> int:
        """How many level-1 events the frames come from."""
        return len({index_at(self.events, moment.start_seconds) for moment in self.moments})

    @classmethod
    def of(cls, memory: VideoMemory, moment: Moment) -> "Recollection":
        """One frame on its own."""
        start, end = moment.start_seconds, moment.end_seconds
        event = Event(start, end, moment.errors, start, moment.embedding, moment.embedding, moment.embedding)
        return cls([moment], [Span(start, end)], replace(memory, summary=None), [event])


T = TypeVar("T", bound=Timed)


def starting_in(items: Sequence[T], start_seconds: float, end_seconds: float) -> Sequence[T]:
    first, last = (bisect_left(items, t, key=lambda item: item.start_seconds) for t in (start_seconds, end_seconds))
    return items[first:last]


def index_at(items: Sequence[Timed], seconds: float) -> int:
    """The index of the last item to start at or before `seconds`, or 0."""
    return max(0, bisect_right(items, seconds, key=lambda item: item.start_seconds) - 1)
