"""What a question brought back from the memory."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from torch import Tensor

from videoscaffold.processing.questions import Question

from ..configuration import Form
from ..events.timed import Crop, Event, Moment, index_at
from ..memory.matching import CROP, on_their_own
from ..memory.track import Clue
from ..memory.video import VideoMemory

# pointed: at what the question names. overview: it names nothing that stands out. timed: at a time that it names.
# clip: all of a short one. ordered: worked out from where things are seen.
# passing: from the crops of what moved. everything: the model recalls nothing, whatever the question.
Basis = Literal["pointed", "clip", "overview", "timed", "ordered", "passing", "everything"]


class Turn(NamedTuple):
    """A question that has been answered. Without `basis`, its evidence was not kept, and is gathered again."""

    question: Question
    answer: str
    basis: Basis | None = None
    clues: Sequence[Clue] = ()
    subject: str = ""


@dataclass(frozen=True, eq=False)
class Evidence:
    """
    Attributes:
        clues: Best first.
        events: The level-1 events in the question's window, for the Q-Former.
        subject: What was looked for.
        finding: What the memory worked out that a few frames cannot show, as a sentence for the prompt.
        answer: The whole reply, where the memory alone has it.
        leaning: What the finding adds to each option's log-probability.
        support: The chance that all which the question takes for granted is there.
        captions: A sentence about each frame.
        forgotten: Scenes that might have held the answer.
        stands_alone: The question names a subject of its own, so the turns before it could only mislead.
        is_polar: It is to be answered with yes or no. Then `leaning` is what the memory adds to a yes.
        verdicts: What the reader has made of it and of its variants, so that the answer need not weigh it again.
    """

    memory: VideoMemory
    clues: Sequence[Clue]
    events: Sequence[Event]
    basis: Basis = "pointed"
    form: Form = "frames"
    subject: str = ""
    finding: str = ""
    answer: str | None = None
    leaning: Sequence[float] = ()
    support: float = 1.0
    captions: Sequence[str] = ()
    forgotten: Sequence[tuple[float, float]] = ()
    stands_alone: bool = False
    is_polar: bool = False
    verdicts: dict[Hashable, Tensor] = field(default_factory=dict)

    @cached_property
    def moments(self) -> list[Moment]:
        """The frames to read, in order of time. One that is forgotten has no stand-in."""
        if self.memory.pictures.is_blank and self.form == "frames":
            return []
        moments, crops = self.memory.pictures.moments, {c.start_seconds: c for c in self.memory.crops.crops}
        shown = sorted((c.frame_seconds, c.source) for c in self.clues if c.frame_seconds is not None)
        found = ((crops.get(t) if source == CROP else moments[index_at(moments, t)], t) for t, source in shown)
        return list(dict.fromkeys(m for m, seconds in found if m and m.start_seconds <= seconds < m.end_seconds))

    @property
    def shown_seconds(self) -> list[float]:
        """The time of each picture in the prompt."""
        if self.form != "top_events":
            return [moment.start_seconds for moment in self.moments]
        top = [*self.memory.pictures.events[-1], self.memory.pictures.openings[-1]]
        groups = groupby(self.moments, lambda moment: index_at(top, moment.start_seconds))
        return [seconds for _, group in groups for seconds in [next(group).start_seconds] * 3]

    @property
    def is_found(self) -> bool:
        return self.support >= 1 / 2

    @property
    def cited(self) -> list[Clue]:
        """What a reply cites."""
        first: dict[object, Clue] = {}
        for clue in self.clues:
            if not clue.is_aside and (clue.text or not self.memory.pictures.is_blank):
                first.setdefault(clue[:3], clue)
        return list(first.values())

    @classmethod
    def of(cls, memory: VideoMemory, moment: Moment, form: Form = "frames") -> Evidence:
        """One frame on its own."""
        start, end = moment.start_seconds, moment.end_seconds
        event = Event(start, end, moment.errors, start, moment.embedding, moment.embedding, moment.embedding)
        (alone := VideoMemory()).tracks[memory.pictures.source] = replace(memory.pictures, summary=None)
        alone.tracks[CROP], (clue,) = memory.crops, on_their_own([moment])
        return cls(alone, [clue._replace(source=CROP) if isinstance(moment, Crop) else clue], [event], form=form)
