"""Questions: their options, their wording for the language model, and the queries that recall scores."""

import math
import re
import string
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from .relations import Order, order_in
from .times import Window
from .wording import window_in

LETTERS = string.ascii_uppercase
CHOICE_OPENING = "Answer:"
LABEL_SERIES = (LETTERS, string.ascii_lowercase, [str(number) for number in range(1, len(LETTERS) + 1)])
STEM_CHARACTERS = 160  # about 40 tokens, which leaves room for an option among the text tower's 64
OPTION_CHARACTERS = 90

_OPTIONS_HEADING = re.compile(r"\s*\b(options|choices)\s*:\s*$", re.IGNORECASE)
_QUESTION_HEADING = re.compile(r"^\s*question\s*:\s*", re.IGNORECASE)
_CHOOSING = re.compile(r"\b(options|choices|which|choose|select|pick)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.?!。\uff1f\uff01])\s+|\n+")
_BULLET = re.compile(r"^[ \t]*[-*•][ \t]+(.+?)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Question:
    """A question and its options, if it has any.

    Attributes:
        labels: The options' labels, where they were typed into the question.
        given_window: The part of the video to look at, which overrides times in the question.
        guessed_direction: Whether it looks earlier (-1) or later (1), where its wording is not known.
    """

    stem: str
    options: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    given_window: Window | None = None
    guessed_direction: int = 0

    @property
    def order(self) -> Order | None:
        return Order("beside", self.guessed_direction, self.stem) if self.guessed_direction else order_in(self.stem)

    @property
    def window(self) -> Window:
        worded = window_in(self.stem)._replace(is_tentative=True)
        if (order := self.order) and order.relation == "second":
            worded = Window()
        window = self.given_window or worded
        if self.given_window and worded.is_instant and worded.start_seconds in (0, math.inf):
            return window._replace(relation="edge", direction=1 if worded.start_seconds else -1)
        is_timed = worded[:2] != Window()[:2] or worded.is_instant  # as in "after 2:30" or "the last minute"
        if order and (not is_timed or not order.direction):
            return window._replace(relation=order.relation, direction=order.direction)
        return window

    @classmethod
    def parse(cls, text: str, options: Sequence[str] | None = None) -> "Question":
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"A question must be some text, got {text!r}.")
        if options is None or not len(options):
            return _labelled_options(text) or _bulleted_options(text) or cls(text.strip())
        if isinstance(options, str) or not 2 <= len(options) <= len(LETTERS):
            raise ValueError(f"options must be a list of 2 to {len(LETTERS)} texts, got {options!r}.")
        return cls(text.strip(), tuple(map(str, options)))

    @property
    def prompt(self) -> str:
        if not self.options:
            return self.stem
        lines = [f"{letter}. {option}" for letter, option in zip(LETTERS, self.bare_options, strict=False)]
        return "\n".join([f"Question: {self.stem}", "Choices:", *lines, "Answer with the letter."])

    @property
    def bare_options(self) -> list[str]:
        """The options without the labels "A. ", "B. ", ... that benchmarks put in front of all of them."""
        marks = [re.match(rf"\(?{letter}[.):]\s+", text) for letter, text in zip(LETTERS, self.options, strict=False)]
        return [
            text[mark.end() :] if mark and all(marks) else text for text, mark in zip(self.options, marks, strict=True)
        ]

    @property
    def parts(self) -> list[str]:
        """Its subject, and each option on its own."""
        return [order.subject if (order := self.order) else self.stem, *self.bare_options]

    @property
    def queries(self) -> list[str]:
        """Short texts that together hold all of the question: its sentences, and its main one with each option."""
        parts = [self.stem]
        if len(self.stem) > STEM_CHARACTERS:
            parts = [part for sentence in _SENTENCE_END.split(self.stem) for part in _wrap(sentence, STEM_CHARACTERS)]
        if not self.options:
            return parts
        main = next((part for part in reversed(parts) if part.endswith("?")), parts[-1])
        paired = [f"{main} {part}" for option in self.bare_options for part in _wrap(option, OPTION_CHARACTERS)]
        return [part for part in parts if part != main] + paired


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width) or [""]


def _stem(text: str) -> str:
    return _QUESTION_HEADING.sub("", _OPTIONS_HEADING.sub("", text)).strip()


def _asks_to_choose(lead: str, or_any_question: bool = False) -> bool:
    """Whether the list after `lead` holds answers, and not points to cover or instructions."""
    return bool(_CHOOSING.search(lead)) or (or_any_question and lead.rstrip().endswith("?"))


def _labelled_options(text: str) -> Question | None:
    """Finds "A. x B. y", "(a) x (b) y", "1) x 2) y" and the like, after a question."""
    for series in LABEL_SERIES:
        marks: list[re.Match[str]] = []
        for label in series:
            pattern = re.compile(rf"(?<![^\s,;?])(?:[(\[]{label}[)\]][.:]?\s*|{label}(?:\)\s*|[.:]\s+))(?=\S)")
            found = list(pattern.finditer(text, marks[-1].end() if marks else 1))
            if not marks:  # options follow a question mark, a colon or a line break, unlike "plan A. Then plan B."
                found = [mark for mark in found if re.search(r"[?:\n]\s*$", text[: mark.start()]) or "(" in mark[0]]
            if not found:
                break
            marks.append(found[0])
        if len(marks) < 2:
            continue
        ends = [mark.start() for mark in marks[1:]] + [len(text)]
        options = [text[mark.end() : end] for mark, end in zip(marks, ends, strict=True)]
        options[-1] = options[-1].split("\n")[0].rstrip("? ")  # a further line is an instruction
        options = [re.sub(r"[\s,;]*(\bor)?\s*$", "", option) for option in options]
        stem = _stem(text[: marks[0].start()])
        is_choice = series is LETTERS or _asks_to_choose(text[: marks[0].start()], or_any_question=True)
        if stem and all(options) and is_choice and not any(option.endswith("?") for option in options):
            return Question(stem, tuple(options), tuple(series[: len(marks)]))
    return None


def _bulleted_options(text: str) -> Question | None:
    bullets = list(_BULLET.finditer(text))
    if not 2 <= len(bullets) <= len(LETTERS) or any(bullet[1].endswith("?") for bullet in bullets):
        return None
    lead = text[: bullets[0].start()]
    return (
        Question(_stem(lead), tuple(bullet[1] for bullet in bullets)) if _stem(lead) and _asks_to_choose(lead) else None
    )
