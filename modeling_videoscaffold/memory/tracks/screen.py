"""The track of text on screen, page by page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from videoscaffold.processing.english import SCREEN_CUE
from videoscaffold.processing.screen.pages import Page, Piece

from ...batching import evenly
from ...events.timed import OBJECT_BYTES
from ..matching import Search
from ..track import Clue, Packed, Track, newest_within
from ..words import ON_PICTURE_SCALE, bars, relevance

if TYPE_CHECKING:
    from ..watching import Watcher

BEST_PAGES = 3
WORDY_PIECES = 4  # fewer are a logo, a clock or a caption
PAGE_CHARACTERS = 450  # of one page are quoted: all of a slide, and the best rows of a full screen
WHOLE_SHARE = 0.35  # of a page's score comes from all of its text, and the rest from its best row
NEIGHBOUR_SHARE = 0.9  # of a row's score goes to the rows beside it, such as a label's value
GIST_PAGES, GIST_CHARACTERS = 8, 120
SAME_PLACE_SECONDS = 2.5  # a row that is gone for less than this was only covered or moving


def _size_of(pages: Sequence[Page]) -> int:
    return sum(len(piece.text.encode()) + OBJECT_BYTES // 4 for page in pages for piece in page.pieces)


def _excerpt(rows: Sequence[str], scores: Tensor, room: int) -> str:
    """The best rows that fit, in their order. A table's row brings the table's first."""
    beside = torch.nn.functional.max_pool1d(scores[None], 3, 1, 1)[0]
    chosen: set[int] = set()
    for index in torch.maximum(scores, NEIGHBOUR_SHARE * beside).argsort(descending=True, stable=True).tolist():
        first = index
        while first and rows[first - 1].count(" | ") >= max(1, rows[index].count(" | ") - 1) and " | " in rows[index]:
            first -= 1
        for row in (index, first):
            if row not in chosen and (len(rows[row]) < room or not chosen):
                chosen.add(row)
                room -= len(rows[row]) + 1
    return "\n".join(rows[index] for index in sorted(chosen))


class ScreenTrack(Track):
    """When it is full, the oldest pages go."""

    source, takes, share, heading = "text", Page, 1 / 8, "Text on screen"
    pages: Sequence[Page] = ()
    size_bytes = 0

    def add(self, watcher: Watcher, items: Sequence[Page], limit_bytes: float) -> None:
        pages = list(self.pages)
        for page in items:
            if pages and pages[-1].start_seconds == page.start_seconds:
                self.size_bytes -= _size_of([pages.pop()])
            pages.append(page)
            self.size_bytes += _size_of([page])
        self.pages = pages
        self.forget(limit_bytes)

    def forget(self, limit_bytes: float) -> None:
        self.pages, self.size_bytes = newest_within(self.pages, self.size_bytes, limit_bytes, _size_of)

    def _between(self, start: float, end: float) -> list[Page]:
        pages = (page for page in self.pages if page.end_seconds > start and page.start_seconds < end)
        return [known for page in pages if (known := page.until(end)).pieces]

    def transcript(self, seconds: float) -> list[Clue]:
        return [Clue(*page[:2], self.source, text=page.text) for page in self._between(0, seconds)]

    def search(self, search: Search) -> list[Clue]:
        if not (pages := self._between(*search.view[1:])):
            return []
        rows = [page.rows for page in pages]
        texts = list(dict.fromkeys(text.strip() for own in rows for text in (*own, " ".join(own))))
        place, (scores, gains) = {text: index for index, text in enumerate(texts)}, relevance(search, texts)
        by_row = [(scores + gains)[[place[row.strip()] for row in own]] for own in rows]
        wholes = (scores + gains)[[place[" ".join(own).strip()] for own in rows]]
        by_page = torch.stack([own.max() for own in by_row]).lerp(wholes, WHOLE_SHARE).tolist()

        shown_seconds = sum(page[1] - page[0] for page in pages if len(page.pieces) >= WORDY_PIECES)
        read, cited, lead = bars(search, shown_seconds > (search.view[2] - search.view[1]) / 2, SCREEN_CUE)
        clues, quoted = list[Clue](), set[str]()
        for index in sorted(range(len(pages)), key=lambda i: (-round(by_page[i], 3), pages[i][0] - pages[i][1])):
            score, best = by_page[index], rows[index][int(by_row[index].argmax())].strip()
            if len(clues) == BEST_PAGES or score < read:
                break
            if best not in quoted:
                text = _excerpt(rows[index], by_row[index], PAGE_CHARACTERS // (2 if clues else 1))
                quoted.update(map(str.strip, text.split("\n")))
                is_cited = search.is_exact or (not clues and score >= cited)
                came = max(piece.seconds for piece in pages[index].pieces)
                frame = search.frame_during(came, pages[index].end_seconds) if is_cited else None
                span = _while_shown(pages, index, best)
                clues.append(Clue(*span, self.source, ON_PICTURE_SCALE * (score + lead), frame, text, not is_cited))
        return clues

    def beside(self, search: Search, seconds: Sequence[float]) -> list[Clue]:
        pages = self._between(*search.view[1:])
        shown = (page for time in seconds for page in pages if page.start_seconds <= time < page.end_seconds)
        texts = {page[:2]: page.text[: PAGE_CHARACTERS // 2] for page in shown}
        return [Clue(*span, self.source, text=text, is_aside=True) for span, text in texts.items()]

    def gist(self, search: Search) -> list[Clue]:
        titled = {page.title or page.text[:GIST_CHARACTERS]: page for page in self._between(*search.view[1:])[::-1]}
        clues = [Clue(*page[:2], self.source, text=text) for text, page in titled.items()][::-1]
        return evenly(clues, GIST_PAGES) if clues else []

    def title(self, search: Search) -> str:
        start, end = search.view[1:]
        shown = [(min(end, page[1]) - max(start, page[0]), page.title) for page in self._between(start, end)]
        return max((pair for pair in shown if pair[1] and pair[0] > (end - start) / 4), default=(0, ""))[1]

    def pack(self) -> Packed:
        return {"pages": self.pages}, {}

    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.pages = [Page(start, end, [Piece(*piece) for piece in pieces]) for start, end, pieces in data["pages"]]
        self.size_bytes = _size_of(self.pages)


def _while_shown(pages: Sequence[Page], index: int, row: str) -> tuple[float, float]:
    """From when the row came until it went, over the neighbouring pages that have it too."""
    wanted = {piece.text for piece in pages[index].pieces if piece.text in row}

    def goes_on(earlier: int, other: int) -> bool:
        is_next = pages[earlier + 1].start_seconds - pages[earlier].end_seconds < SAME_PLACE_SECONDS
        return is_next and wanted <= {piece.text for piece in pages[other].pieces}

    first = last = index
    while first and goes_on(first - 1, first - 1):
        first -= 1
    while last + 1 < len(pages) and goes_on(last, last + 1):
        last += 1
    came = min(piece.seconds for piece in pages[first].pieces if piece.text == max(wanted, key=len))
    return max(came, pages[first].start_seconds), pages[last].end_seconds
