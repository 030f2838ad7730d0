"""Decides what to read: only sharp marks that stand still, and that were not there at the last reading."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..media.sampling import Pixels
from . import ocr
from .ocr import Bounds
from .pages import Page, Piece

STEP_SECONDS = 0.9  # frames that come sooner are passed over
STANDS_SECONDS = 1.9  # a frame that is on show for this long stands still, as in a screen recording
MAX_SIDE = 1400  # pixels in which marks and runs of text are looked for, about
CELL = 8  # of those pixels, down and across
SHARP, FLAT = 70, 4  # levels between neighbours: at least for an edge, at most for none
ROUGH = 6  # pixels of a blank cell that may differ from their neighbour
CHANGED = 48  # levels by which a pixel must differ; compression stays below it
INKED, MOVED = 8, 3  # edges that make a cell inked, and changed pixels that make it changed
WORD_CELLS = 4  # inked cells in a row; a cursor or a digit is narrower
PAGE_CELLS = 12  # of such rows, before anything is read of a picture without text
MARGIN_CELLS = 3
KEPT_SHARE = 0.5  # of a page's characters; with fewer left, the next is a new slide
SLIGHT_CHARACTERS = 8  # the loss of so few makes no new slide
CLOCK = r"(?i)\d\d?:\d\d(?::\d\d)? ?(?:[ap]m)?"  # alone in its place, it is not read again as it ticks
MAX_PAUSE_SECONDS = 8  # readings that find no text are put off for ever longer, up to this

Grey = NDArray[np.uint8]
Cells = NDArray[np.bool_]


class Seen(NamedTuple):
    """What one frame brought: pages that are new or have changed, and whether the slide before it has gone."""

    pages: Sequence[Page] = ()
    is_new_slide: bool = False


class _Shown(NamedTuple):
    pixels: Pixels
    grey: Grey
    seconds: float


def _differs(a: Grey, b: Grey, levels: int) -> Cells:
    return np.maximum(a, b) - np.minimum(a, b) > levels


def _count(marks: Cells) -> NDArray[np.uint8]:
    rows = marks.view(np.uint8).reshape(-1, CELL, marks.shape[1]).sum(1, dtype=np.uint8)
    return sum(rows[:, column::CELL] for column in range(CELL))  # type: ignore[return-value]


def _changed(a: Grey, b: Grey) -> Cells:
    return _count(_differs(a, b, CHANGED)) >= MOVED


def _inked(grey: Grey) -> Cells:
    """Cells with sharp edges both ways, beside one that is blank. Leaves and gravel have no blank one."""
    across, down = (_count(_differs(grey, np.roll(grey, 2, axis), SHARP)) for axis in (1, 0))
    is_blank = _count(_differs(grey, np.roll(grey, 1, 1), FLAT)) <= ROUGH
    return (across >= INKED) & _widened(down >= INKED, 1, 1) & _widened(is_blank, 2, 0)


def _widened(cells: Cells, rows: int, columns: int) -> Cells:
    padded = np.pad(cells, [(rows, rows), (columns, columns)])
    shifts = ((y, x) for y in range(2 * rows + 1) for x in range(2 * columns + 1))
    return np.any([padded[y : y + cells.shape[0], x : x + cells.shape[1]] for y, x in shifts], 0)


def _in_words(cells: Cells) -> Cells:
    """Those in a row of WORD_CELLS, which may have gaps as large letters do."""
    joined, length = np.pad(_widened(cells, 0, 1), [(0, 0), (0, WORD_CELLS + 1)]), WORD_CELLS + 2
    starts = np.all([joined[:, shift : shift + cells.shape[1]] for shift in range(length)], 0)
    return np.any([np.roll(starts, shift, 1) for shift in range(length)], 0) & cells


def _characters(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.text) for piece in pieces)


class ScreenReader:
    """Follows one video's frames. A frame is read when the next shows that its text stands still."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._last: _Shown | None = None
        self._page: Page | None = None
        self._pause = self._paused_until = 0.0

    def see(self, pixels: Pixels, seconds: float) -> Seen:
        if not (last.seconds + STEP_SECONDS if (last := self._last) else 0) <= seconds < math.inf:
            return Seen()
        stride = math.ceil(max(pixels.shape) / MAX_SIDE)
        grey = pixels[::stride, ::stride, 1]
        grey = grey[: len(grey) // CELL * CELL, : grey.shape[1] // CELL * CELL].copy()
        if not grey.size:
            return Seen(self.finish(seconds))
        is_alike = last is not None and last.pixels.shape == pixels.shape
        pages = self._read_last(grey, seconds) if is_alike else self.finish(seconds)
        if not is_alike:
            self._stride, self._known = stride, np.zeros_like(grey)  # what was there when each cell was last read
            self._live: dict[Bounds, Piece] = {}
        self._last = _Shown(pixels.copy(), grey, seconds)

        changed = _changed(grey, self._known) if self._live else None
        gone = [piece for box, piece in self._live.items() if changed is not None and self._is_gone(box, changed)]
        is_new_slide = _characters(gone) > (1 - KEPT_SHARE) * _characters([*self._live.values()]) + SLIGHT_CHARACTERS
        if is_new_slide:
            self._live, self._known = {}, np.zeros_like(grey)
            pages, self._page = [*pages, *self._ending(seconds)], None
        return Seen([*pages, *self._ending(seconds + STEP_SECONDS)], is_new_slide)

    def finish(self, seconds: float) -> list[Page]:
        """The picture ends, or changes its size, at that time."""
        pages = self._read_last(None, seconds) if self._last else []
        pages, self._last, self._page = [*pages, *self._ending(seconds)], None, None
        return pages

    def _ending(self, seconds: float) -> list[Page]:
        return [self._page._replace(end_seconds=max(seconds, self._page.start_seconds))] if self._page else []

    def _cells(self, box: Bounds) -> tuple[slice, slice]:
        left, top, right, bottom = (edge / self._stride / CELL for edge in box)
        inset = (bottom - top) / 4  # a box is wider than its letters, and reaches into its neighbours
        return slice(int(top + inset), int(bottom - inset) + 1), slice(int(left), math.ceil(right))

    def _is_gone(self, box: Bounds, changed: Cells) -> bool:
        columns = changed[self._cells(box)].any(0)
        return bool(columns.size and columns.mean() > 1 / 2)

    def _read_last(self, following: Grey | None, seconds: float) -> list[Page]:
        """Reads what is new in the last frame, and returns the page that this ends, if any."""
        assert self._last is not None
        pixels, grey, since = self._last
        stands = seconds - since >= STANDS_SECONDS or (following is None and not self._known.any() and not since)
        if since < self._paused_until or (following is None and not stands):
            return []
        moving = _changed(grey, grey if stands or following is None else following)
        changed = (_changed(grey, self._known) if self._known.any() else ~moving) & ~(moving := _widened(moving, 1, 2))
        if changed.sum() < (1 if self._live else PAGE_CELLS):
            return []
        fresh = _in_words(_widened(changed, 0, 1) & _inked(grey) & ~moving)
        for box, piece in self._live.items():
            if re.fullmatch(CLOCK, piece.text):
                fresh[self._cells(box)] = False
            elif re.search(r"\d", piece.text) and changed[self._cells(box)].any():  # one digit may be all the news
                fresh[self._cells(box)] = True
        gone = [box for box in self._live if self._is_gone(box, changed)]
        if not gone and fresh.sum() < (1 if self._live else PAGE_CELLS):
            if not self._live:  # there is no text here, so these cells need no second look
                self._remember(grey, moving)
            return []

        found = self._find(pixels, fresh, moving) if fresh.any() else {}
        height = len(pixels)
        new = {box: Piece._make([*(round(e / height, 4) for e in box), text, since]) for box, text in found.items()}
        lost = [box for box, piece in self._live.items() if box in gone or any(map(piece.overlaps, new.values()))]
        self._remember(grey, moving)
        self._live = {box: piece for box, piece in self._live.items() if box not in lost} | new
        self._pause = 0 if self._live else min(MAX_PAUSE_SECONDS, 2 * self._pause + 1)
        self._paused_until = since + self._pause
        return self._turn_page(since)

    def _remember(self, grey: Grey, moving: Cells) -> None:
        np.copyto(self._known, grey, where=~moving.repeat(CELL, 0).repeat(CELL, 1))

    def _find(self, pixels: Pixels, fresh: Cells, moving: Cells) -> dict[Bounds, str]:
        """The runs of text that hold a fresh cell. Only the rows around those are searched, whole on a new slide."""
        size, found = CELL * self._stride, dict[Bounds, str]()
        region = _widened(fresh, MARGIN_CELLS, MARGIN_CELLS)
        for box in self._live:
            region[self._cells(box)] |= fresh[self._cells(box)].any()
        edges = np.flatnonzero(np.diff(region.any(1), prepend=False, append=False))
        for top, bottom in edges.reshape(-1, 2).tolist():
            wanted = np.flatnonzero(region[top:bottom].any(0))
            left, right = (int(wanted[0]), int(wanted[-1]) + 1) if self._live else (0, region.shape[1])
            x, y = max(0, left - 1) * size, top * size
            boxes = ocr.find(pixels[y : bottom * size, x : (right + 1) * size], self._stride, self.threads)
            boxes = [(a + x, b + y, c + x, d + y) for a, b, c, d in boxes]
            boxes = [box for box in boxes if self._is_unread(box, fresh) and not self._is_gone(box, moving)]
            found |= {box: text for box, text in zip(boxes, ocr.read(pixels, boxes, self.threads), strict=True) if text}
        return found

    def _is_unread(self, box: Bounds, fresh: Cells) -> bool:
        """A lone digit in a table makes no word, but comes with the rest of its page."""
        cells, known = self._cells(box), self._known
        area = tuple(slice(part.start * CELL, part.stop * CELL) for part in cells)
        assert self._last is not None
        return bool(fresh[cells].any() or (known[area].size and _changed(self._last.grey[area], known[area]).any()))

    def _turn_page(self, seconds: float) -> list[Page]:
        """A page goes on while its text is only added to."""
        pieces, before = list(self._live.values()), self._page.pieces if self._page else []
        grown = {
            old: new
            for old in set(before) - set(pieces)
            for new in pieces
            if new.overlaps(old) and new.text.replace(" ", "").startswith(old.text.replace(" ", "").rstrip("|_"))
        }
        lost = [old for old in set(before) - set(pieces) if old not in grown]
        is_slight = all(re.fullmatch(CLOCK, old.text) or seconds - old.seconds < STANDS_SECONDS for old in lost)
        if self._page and pieces and is_slight and _characters(lost) <= 2 * SLIGHT_CHARACTERS:
            same = {new: old.seconds for old, new in grown.items() if old.text == new.text}
            self._page = self._page._replace(pieces=[p._replace(seconds=same.get(p, p.seconds)) for p in pieces])
            return []
        ended, self._page = self._ending(seconds), Page(seconds, seconds, pieces) if pieces else None
        return ended
