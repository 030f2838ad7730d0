"""Pieces of text with their places, and the same as rows that keep the layout."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

TITLE_HEIGHT = 1.25  # times that of an ordinary piece
TITLE_STEP = 1.4  # in heights, from one of its lines to the next
TITLE_ZONE = 0.6  # of the picture's height; a title slide has it in the middle
CELL_GAP = 0.6  # in heights: a wider gap than this is more than a space


class Piece(NamedTuple):
    """One run of text. Its edges are in heights of the picture."""

    left: float
    top: float
    right: float
    bottom: float
    text: str
    seconds: float  # when it came

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def is_level_with(self, other: Piece) -> bool:
        return min(self.bottom, other.bottom) - max(self.top, other.top) > min(self.height, other.height) / 2

    def overlaps(self, other: Piece) -> bool:
        return self.is_level_with(other) and self.left < other.right and other.left < self.right


class Page(NamedTuple):
    """A slide or a screen, for as long as text is only added to it. A later one with the same start replaces it."""

    start_seconds: float
    end_seconds: float
    pieces: Sequence[Piece]

    def until(self, seconds: float) -> Page:
        return Page(self.start_seconds, min(seconds, self.end_seconds), [p for p in self.pieces if p.seconds < seconds])

    @property
    def title(self) -> str:
        """The largest text, if that stands out and is not at the foot."""
        worded = [piece for piece in self.pieces if piece.top < TITLE_ZONE and sum(map(str.isalpha, piece.text)) > 2]
        if not worded:
            return ""
        tallest = (first := max(worded, key=lambda piece: piece.height)).height
        large = [
            p for p in worded if p.height * TITLE_HEIGHT > tallest and abs(p.top - first.top) < TITLE_STEP * tallest
        ]
        others = [piece.height for piece in self.pieces if piece not in large]
        rows = _rows(large)
        stands_out = len(rows) <= 2 and tallest >= TITLE_HEIGHT * median(others or [0])
        return " ".join(piece.text for row in rows for piece in row) if stands_out else ""

    @property
    def rows(self) -> list[str]:
        """From the top. Cells of one row are set apart by |, and rows keep their indentation."""
        rows = _rows(self.pieces)
        margin, texts = min((row[0].left for row in rows), default=0), []
        for row in rows:
            letter = (row[0].right - row[0].left) / len(row[0].text)
            depth = round((row[0].left - margin) / letter)
            text = " " * depth * (2 <= depth <= 16) + row[0].text
            for before, piece in pairwise(row):
                text += (" | " if piece.left - before.right > CELL_GAP * piece.height else " ") + piece.text
            texts.append(text)
        return texts

    @property
    def text(self) -> str:
        return "\n".join(self.rows)


def _rows(pieces: Sequence[Piece]) -> list[list[Piece]]:
    rows: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: piece.top + piece.bottom):
        if rows and piece.is_level_with(rows[-1][0]) and not any(map(piece.overlaps, rows[-1])):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return list(map(sorted, rows))
