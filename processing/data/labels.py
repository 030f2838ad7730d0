"""Reads a row's options, and which of them its answer means."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, ValuesView
from itertools import pairwise, takewhile
from typing import Any

from ..questions import LETTERS, Question
from .cells import Row, as_list, as_text, is_blank, unpacked

LabelledOptions = dict[str, str]  # texts by their labels, in order

_CELL = re.compile(r"(?:(?:answer|mc|multiple)[ _-]?)?(?:option|(?:option|choice|candidate|alternative)s)")
_COLUMN = re.compile(
    r"(option|choice|candidate|opt|op|answer|ans|a(?=[ _-]?\d)|(?=[a-z]$))[ _-]?((?!s$)[a-z]|(?<![a-z])s|\d{1,3})"
)
_LABELLED = re.compile(  # a label, and perhaps its text: "b", "(B)", "Option 2: cat", "B.The cat", but not "b.txt"
    r"(?s)(?i:(?:option|choice|answer)[\s_:]*+)?[(\[]?([A-Za-z]|\d{1,3})"
    r"(?:\.0+|(?:[)\]][.:]?|[.:](?!\S)|\.(?=[A-Z][a-z ]))\s*+(.*))?"
)


def _rank(label: str) -> int:
    return int(label) if label.isdecimal() else ord(label) - ord("A")


def _in_order(options: Mapping[Any, Any]) -> LabelledOptions:
    """Without the empty ones. Labels that are letters or numbers give the order."""
    texts = {as_text(label): as_text(text) for label, text in options.items() if not is_blank(text)}
    found = [_COLUMN.fullmatch(label.lower()) or _LABELLED.fullmatch(label) for label in texts]
    labels = [(match[2] if match.re is _COLUMN else match[1]).upper().lstrip("0") or "0" for match in found if match]
    if len(set(labels)) < len(texts):
        return texts
    return dict(sorted(zip(labels, texts.values(), strict=True), key=lambda pair: _rank(pair[0])))


def _from_cell(cell: Any) -> LabelledOptions:
    if isinstance(options := unpacked(cell), str):
        options = options.split("|" if "|" in options else "\n")
    if isinstance(options, Mapping):
        return _in_order(options)
    if not isinstance(options, Sequence | ValuesView) or len(options) > len(LETTERS):
        raise ValueError(f"options must be a list of 2 to {len(LETTERS)} texts, a dict or a|b, got {cell!r:.200}")
    found = _in_order(dict(zip(LETTERS, options, strict=False)))
    if not LETTERS.startswith("".join(found)):  # to close the gap would change what an index means
        raise ValueError(f"one of the options {cell!r:.200} is empty")
    return found


def _from_columns(row: Row) -> LabelledOptions:
    families: dict[str, dict[str, Any]] = defaultdict(dict)
    for match in filter(None, map(_COLUMN.fullmatch, row)):
        families[match[1]][match[2]] = row[match[0]]
    steps = pairwise(["a", *sorted(families[""])])  # columns such as x and y do not continue a, b, c
    families[""] = {b: families[""][b] for _, b in takewhile(lambda step: ord(step[1]) - ord(step[0]) <= 3, steps)}
    named = [columns for name, columns in families.items() if name in ("option", "choice")]
    return _in_order(max(named or [c for c in families.values() if len(c) > 1], key=len, default={}))


def options_of(row: Row) -> LabelledOptions:
    """Of a tidy row: from a list, a dict or a|b under `options` or the like, or from columns like option_a, A, a0."""
    cells = (_from_cell(row[key]) for key in sorted(filter(_CELL.fullmatch, row), key="options".__ne__))
    if len(options := next(filter(None, cells), None) or _from_columns(row)) == 1:
        raise ValueError(f'options must be a list of 2 or more, as ["a", "b"] or a|b, got only {[*options.values()]}')
    return options


def without_labels(options: LabelledOptions) -> LabelledOptions:
    """If all texts start with a label of their own, as in "B. cat", that one counts."""
    marks = [match for text in options.values() if (match := _LABELLED.fullmatch(text)) and match[2]]
    own = {mark[1].upper(): mark[2] for mark in marks}
    is_labelled = len(own) == len(options) and own.keys() in (options.keys(), set(LETTERS[: len(own)]))
    return _in_order(own) if is_labelled else options


def _loose(text: str) -> str:
    text = " ".join(text.casefold().split()).removesuffix(".")
    text = text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text
    return {"true": "yes", "false": "no"}.get(text, text)


def choice_of(answer: Any, options: LabelledOptions | Sequence[str]) -> int:
    """The index of the option that an answer means by its text, its label or its letter.

    Among options that are not numbered, a JSON integer counts from 0.
    """
    options = options if isinstance(options, dict) else dict(zip(LETTERS, options, strict=False))
    text, is_numbered = as_text(answer), all(label.isdecimal() for label in options)
    exact = [key for key in options if options[key] == text]
    alike = [key for key in options if _loose(options[key]) == _loose(text)]
    meant = [key for key in options if key.casefold() == text.casefold()] + (exact or alike)
    if isinstance(answer, int | float) and text.isdecimal() and not is_numbered:
        keys = LETTERS if options.keys() <= set(LETTERS) else list(options)
        meant += keys[int(text) : int(text) + 1]
    elif mark := _LABELLED.fullmatch(text):
        label = mark[1].upper()
        if is_numbered and label.isalpha():
            label = str(_rank(label) + ("0" not in options))
        if label in options and (not mark[2] or _loose(mark[2]) == _loose(options[label])):
            meant.insert(0, label)
    if len(texts := {options.get(label) for label in meant} - {None}) != 1:
        problem = "could mean more than one" if texts else "is not the text or the label of any"
        raise ValueError(f"the answer {answer!r:.200} {problem} of the options {options}")
    return list(options).index(next(label for label in meant if label in options))


def labelled(text: str, options: LabelledOptions, answer: Any) -> tuple[Question, list[str] | list[int]]:
    """A question and all its right answers: texts, or indices of options. Without `options`, they may be typed."""
    options, answers = without_labels(options), as_list(answer)
    question = Question.parse(text, list(options.values()) or None)
    if not answers:
        raise ValueError("it has no 'answer'")
    if not question.options:
        spelled = (("yes", "true") if a is True else ("no", "false") if a is False else (as_text(a),) for a in answers)
        return question, [text for texts in spelled for text in texts]
    options = options or _in_order(dict(zip(question.labels or LETTERS, question.bare_options, strict=False)))
    return question, [choice_of(answer, options) for answer in answers]
