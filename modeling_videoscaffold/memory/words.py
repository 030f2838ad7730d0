"""Scores texts against a question: by their meaning, in any language, and by the very words that they share."""

import math
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import torch
from torch import Tensor

from videoscaffold.processing.english import STOP_WORDS

from .matching import Search

EXACT_WEIGHT = 0.5  # of holding all the words, beside a cosine
OPTION_WEIGHT = 0.3  # of holding all of one option
ON_PICTURE_SCALE = 0.18  # so that words which are as sure as a picture get its score
CITED_SCORE = 0.5  # from here on, words are about the question as a rule
WORDY_SCORE = 0.3  # enough in a video that is mostly talk or text
CUE_LEAD = 0.25
RELATED_SCORE = 0.2  # and below this, they are not worth reading


def _terms(text: str) -> list[str]:
    """Content words. A number or an identifier such as 4.5.2 or max_size stays in one piece."""
    words = re.findall(r"\w+(?:[.,:/-]\w+)*", text.casefold())
    return list(dict.fromkeys(word for word in words if word not in STOP_WORDS))


def coverage(texts: Sequence[str], wanted: Sequence[str]) -> Tensor:
    """The share of each wanted text's words that each text holds: (texts, wanted). Rare words count more."""
    shares = torch.zeros(len(texts), len(wanted))
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='porter unicode61 remove_diacritics 2')")
        index.executemany("INSERT INTO texts(rowid, text) VALUES (?, ?)", enumerate(texts))
        for column, text in enumerate(wanted):
            total = 0.0
            for term in _terms(text):
                rows = [row for (row,) in index.execute("SELECT rowid FROM texts(?)", [f'"{term}"'])]
                weight = math.log(1 + len(texts) / max(1, len(rows)))
                shares[rows, column] += weight
                total += weight
            shares[:, column] /= total or 1
    return shares


def relevance(search: Search, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    """How well each text fits the question alone; and what it gains for holding one of the options."""
    question, options = search.question, search.question.bare_options
    held = coverage(texts, [question.stem, *options])
    meaning = search.understand(texts).float() @ search.understand([question.stem]).float()[0]
    gain = OPTION_WEIGHT * held[:, 1:].amax(1) ** 2 if options else torch.zeros(len(texts))
    return meaning + EXACT_WEIGHT * held[:, 0], gain


class Bars(NamedTuple):
    """The scores from which a track's words are read, and cited; and what they gain over other tracks'."""

    read: float
    cited: float
    lead: float = 0.0


def bars(search: Search, is_wordy: bool, cue: str) -> Bars:
    """A question with the track's `cue` gets the best that there are."""
    if re.search(cue, search.question.stem.lower()):
        least = RELATED_SCORE if search.is_exact else -math.inf
        return Bars(least, least, CUE_LEAD)
    cited = WORDY_SCORE if is_wordy else CITED_SCORE
    return Bars(cited if search.is_exact else RELATED_SCORE, cited)


def typical(search: Search, texts: Sequence[str]) -> int:
    """Which of the texts is most like all of them. Of a few words, little can be told."""
    vectors = search.understand(texts).float()
    lengths = torch.tensor([min(1.0, len(text) / 40) for text in texts])
    return int((vectors @ (lengths @ vectors) * lengths).argmax())
