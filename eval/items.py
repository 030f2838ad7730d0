"""A question with its right answer, in the one form that all benchmarks and data files are read into."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from videoscaffold.processing.questions import LETTERS, Question

# choice: one of the options. word: an open answer of which the first word counts. open: one of which all counts.
# count: a whole number. judged: one that only a judge can score. cuts: the times at which scenes change.
Usual = Literal["choice", "word", "open", "count", "judged", "caption", "grounding", "cuts"]
# keyed: a reply with a word of each group. absent: one that denies. moment, when: a span, by `locate` or by asking.
Kind = Usual | Literal["keyed", "absent", "moment", "when", "summary", "steps"]

YES_NO = ("yes", "no")
CAPTION_QUESTION = "Describe this video in one short sentence."
SUMMARY_QUESTION = "Summarise this video."
BOUNDARIES = ("cuts", "steps")


@dataclass(frozen=True)
class Item:
    """
    Attributes:
        video: A source that `read_frames` reads, or in a benchmark's annotations a name to look up.
        question: For grounding, what to find.
        answers: All that count as right: texts, or for grounding (start, end) pairs, or for cuts the times.
        start_seconds, end_seconds: The part of the video that is asked about. No later frame is ever seen.
        is_live: The video goes on after `end_seconds`.
        groups: Where the item stands in the benchmark's averaging, widest first. Equal weight goes to each group.
        tags: What else the results are broken down by.
        history: Earlier questions with their right answers.
        alert: Items that share this name are one question, asked each second. It is right if the first yes is due.
        source_fps: The rate of a folder of frames.
    """

    kind: Kind
    video: Any
    question: str
    answers: tuple[Any, ...]
    options: tuple[str, ...] = ()
    start_seconds: float = 0.0
    end_seconds: float = math.inf
    is_live: bool = False
    groups: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    history: tuple[tuple[str, str], ...] = ()
    alert: str | None = None
    subtitles: str | None = None
    source_fps: float | None = None

    @property
    def offered(self) -> tuple[str, ...] | None:
        """The options, if they are put to the model as a lettered list."""
        return self.options if 2 <= len(self.options) <= len(LETTERS) and self.options != YES_NO else None

    @property
    def wording(self) -> str:
        if self.kind in ("grounding", "moment"):
            return f'Give the start and end of the part that shows "{self.question}".'
        if self.options == YES_NO:
            return f"{self.question} Answer yes or no."
        if self.options and not self.offered:
            return f"{self.question} Answer with one of these: {', '.join(self.options)}."
        endings = {"word": " Answer with one word.", "count": " Answer with a number."}
        return self.question + endings.get(self.kind, "")


def item_of(video: Any, question: Question, answers: Sequence[Any], **fields: Any) -> Item:
    """`answers` are open answers, or indices of options."""
    options = tuple(option.strip() for option in question.bare_options)
    rights = tuple(options[answer] if options else answer for answer in answers)
    return Item("choice" if options else "open", video, question.stem, rights, options, **fields)


class Suite(NamedTuple):
    name: str
    items: Sequence[Item]
    protocol: str  # how it is scored, in a sentence or two
    bad_rows: Sequence[str] = ()  # the place and the fault of each row of the annotations that is left out
    published_size: int | None = None  # how many questions the whole benchmark has
