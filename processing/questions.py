"""Questions: their options, their wording for the language model, and the texts that the memory is searched by."""

import re
import string
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from . import english
from .times import Window

LETTERS = string.ascii_uppercase
CHOICE_OPENING = "Answer:"
CHOICE_REQUEST = "Answer with the letter."
MAX_CHARACTERS = 20_000  # of a question with its options; a stated limit
STEM_CHARACTERS = 160  # about 40 tokens, which leaves room for an option among the text tower's 64
OPTION_CHARACTERS = 90  # about 22 tokens: the rest of those 64

Options = Sequence[str] | Mapping[str, str]

# Each series goes one label past the limit, so that a longer list is noticed.
_LABELS = ([*LETTERS, "AA"], [*LETTERS.lower(), "aa"], [str(number + 1) for number in range(len(LETTERS) + 1)])
_AS_PROMPTED = re.compile(rf"Question: (.+)\nChoices:\n(A\. .+)\n{re.escape(CHOICE_REQUEST)}", re.DOTALL)
SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。\uff1f\uff01])|\n+")


@dataclass(frozen=True)
class Question:
    """A question and its options, if it has any.

    Attributes:
        labels: The options' labels, where they were typed into the question.
        given_window: The part of the video to look at, which overrides times in the question.
        request: What was typed after the options, such as "Explain your choice."
    """

    stem: str
    options: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    given_window: Window | None = None
    request: str = CHOICE_REQUEST

    @classmethod
    def parse(cls, text: str, options: Options | None = None) -> Question:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"A question must be some text, got {text!r}.")
        given = () if options is None or not len(options) else _given(options)
        if (length := len(text) + sum(map(len, given))) > MAX_CHARACTERS:
            raise ValueError(f"A question with its options must be at most {MAX_CHARACTERS} characters, got {length}.")
        question = cls(text.strip(), given) if given else _typed(text) or cls(text.strip())
        if len(question.options) > len(LETTERS):
            raise ValueError(f"There must be at most {len(LETTERS)} options, and this question has more.")
        return question

    @property
    def prompt(self) -> str:
        if not self.options:
            return self.stem
        lines = [f"{letter}. {option}" for letter, option in zip(LETTERS, self.bare_options, strict=False)]
        return "\n".join([f"Question: {self.stem}", "Choices:", *lines, self.request])

    @property
    def bare_options(self) -> list[str]:
        """The options without the labels "A. ", "B. ", ... that benchmarks put in front of all of them."""
        marks = [re.match(rf"\(?{letter}[.):]\s+", text) for letter, text in zip(LETTERS, self.options, strict=False)]
        return [
            text[mark.end() :] if mark and all(marks) else text for text, mark in zip(self.options, marks, strict=True)
        ]

    @property
    def queries(self) -> list[str]:
        """Short texts that together hold all of the question: its sentences, and its main one with each option."""
        parts = [self.stem]
        if len(self.stem) > STEM_CHARACTERS:
            parts = [part for sentence in SENTENCE_END.split(self.stem) for part in _wrap(sentence, STEM_CHARACTERS)]
        if not self.options:
            return parts
        main = next((part for part in reversed(parts) if part.endswith("?")), parts[-1])
        paired = [f"{main} {part}" for option in self.bare_options for part in _wrap(option, OPTION_CHARACTERS)]
        return [part for part in parts if part != main] + paired


def _given(options: Options) -> tuple[str, ...]:
    if isinstance(options, Mapping):
        by_label = {str(label).strip("(). ").upper(): text for label, text in options.items()}
        series = (LETTERS, _LABELS[2], ["0", *_LABELS[2]])
        if not (labels := next((s[: len(options)] for s in series if {*s[: len(options)]} == by_label.keys()), None)):
            raise ValueError(f"The keys of options must be A, B, C, ... or 1, 2, 3, ..., got {list(options)}.")
        options = [by_label[label] for label in labels]
    if isinstance(options, str | set | frozenset) or len(options) < 2:
        raise ValueError(f"options must be a list of 2 to {len(LETTERS)} texts, got {options!r}.")
    return tuple(map(str, options))


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width) or [""]


def _typed(text: str) -> Question | None:
    """Finds "A. x B. y", "(a) x (b) y", "1) x 2) y" or bullets after a finished question, unlike "Plan (A)" in one."""
    if text.count("\nChoices:\n") == 1 and (own := _AS_PROMPTED.fullmatch(text.strip())):
        labels, options = zip(*re.findall(r"(?sm)^([A-Z]|AA)\. (.*?)(?=\n(?:[A-Z]|AA)\. |\Z)", own[2]), strict=True)
        if len(labels) > 1 and LETTERS.startswith("".join(labels)):
            return Question(own[1], options, labels)
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
    for series in _LABELS:
        marks: list[re.Match[str]] = []
        for label in series:
            before = r"(?<=[\s,;?])" if marks else r"(?:(?<=[?:\n\uff1f])|(?<=[?:\uff1f] )|(?<=[.,] )(?=\())"
            pattern = re.compile(rf"{before}(?:[(\[]{label}[)\]][.:]?\s?|{label}(?:\)\s?|[.:]\s))(?=\S)")
            if not (mark := pattern.search(text, marks[-1].end() if marks else 1)):
                break
            marks.append(mark)
        lead = text[: marks[0].start()].strip() if marks else ""
        is_capital = series is _LABELS[0] and not re.search(english.INSTRUCTING, lead.lower())
        is_choice = is_capital or lead.endswith("?") or re.search(english.CHOOSING, lead.lower())
        if is_choice and (question := _listed(text, marks, tuple(series[: len(marks)]))):
            return question
    bullets = list(re.finditer(r"(?m)^[-*•] ", text))
    return (
        _listed(text, bullets) if bullets and re.search(english.CHOOSING, text[: bullets[0].start()].lower()) else None
    )


def _listed(text: str, marks: list[re.Match[str]], labels: tuple[str, ...] = ()) -> Question | None:
    if len(marks) < 2:
        return None
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    options = [text[mark.end() : end] for mark, end in zip(marks, ends, strict=True)]
    last, _, request = options.pop().partition("\n")
    goes_on = re.match(r"\(?\S{1,2}[.)] ", request) or re.search(r" \(?[A-Z\d]{1,2}[.)] ", last)
    if len(marks) == len(LETTERS) and goes_on:  # a 27th, whatever its label
        options.append(last)
    options = [re.sub(english.JOINING, "", option.strip()).rstrip(" ,;\n") for option in [*options, last.rstrip("? ")]]
    stem = re.sub(english.HEADINGS, "", text[: marks[0].start()].strip(), flags=re.IGNORECASE).strip()
    is_list = stem and all(options) and not any(option.endswith("?") for option in options)
    return Question(stem, tuple(options), labels, request=request or CHOICE_REQUEST) if is_list else None
