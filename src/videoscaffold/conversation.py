"""The questions that have been asked about one video, each with its answer and its evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from videoscaffold.modeling_videoscaffold.memory.track import Clue
from videoscaffold.modeling_videoscaffold.retrieval.evidence import Evidence, Turn
from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import Window

KEPT_TURNS = 6  # older ones are seldom meant, and every turn lengthens the prompt


@dataclass(frozen=True)
class Conversation:
    """It never changes, so threads may share it: each answer gives a new one."""

    turns: Sequence[Turn] = ()

    @classmethod
    def of(cls, history: Sequence[tuple[str, str]]) -> Conversation:
        return cls([Turn(Question.parse(asked), said) for asked, said in history])

    def after(self, question: Question, answer: str, evidence: Evidence) -> Conversation:
        cited = [clue for clue in evidence.clues if not clue.is_aside]
        return Conversation(
            [*self.turns, Turn(question, answer, evidence.basis, cited, evidence.subject)][-KEPT_TURNS:]
        )

    def pack(self) -> list[list[Any]]:
        def bounds(window: Window | None) -> list[float | None] | None:
            return window and [window.start_seconds, None if window.end_seconds == math.inf else window.end_seconds]

        return [[q.stem, q.options, q.labels, bounds(q.given_window), *rest] for q, *rest in self.turns]

    @classmethod
    def unpack(cls, rows: list[list[Any]]) -> Conversation:
        """Rows of format version 1 end after the answer."""
        turns = []
        for stem, options, labels, window, *rest in rows:
            bounds = window and Window(window[0], window[1] or math.inf)
            turn = Turn(Question(stem, tuple(options), tuple(labels), bounds), *rest)
            turns.append(turn._replace(clues=[Clue(*clue) for clue in turn.clues]))
        return cls(turns)
