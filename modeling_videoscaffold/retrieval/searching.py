"""Searches a memory for a question as it stands, without what its wording hints at."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from videoscaffold.identity import digest
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.questions import Question
from videoscaffold.processing.sentences import sentence_encoder
from videoscaffold.processing.times import Window

from ..batching import evenly
from ..events.timed import Event, Moment
from ..memory.archive import through
from ..memory.matching import CLEAR_SCORE, PICTURE, Search, View, are_alike, on_their_own
from ..memory.track import Clue
from ..memory.video import VideoMemory
from ..memory.watching import Watcher
from ..reader import Reader
from .evidence import Basis, Evidence
from .locating import locate
from .ordering import Timeline
from .overview import overview
from .windows import around, within

OVERVIEW_STEP_SECONDS = 10  # even one scene gets a frame this often, up to an overview's count


@dataclass(frozen=True)
class Searcher:
    """Searches one memory, which must not change meanwhile. `reader` takes the second looks."""

    watcher: Watcher
    reader: Reader
    memory: VideoMemory

    @cached_property
    def tree(self) -> list[list[Event]]:
        return self.watcher.tree(self.memory.pictures)

    @cached_property
    def _embedded(self) -> dict[str, Tensor]:
        return {}

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Each text is embedded once, however often one question's evidence is weighed."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._embedded]:

            def embed(batch: list[str]) -> Sequence[Tensor]:
                ids = [self.reader.processor.query_ids([text]) for text in batch]
                return self.watcher.encoder.embed_queries(torch.cat(ids)).split(list(map(len, ids)))

            found = through(self.memory.pictures.archive, "queries", {text: text for text in new}, embed)
            self._embedded.update(zip(new, found, strict=True))
        return torch.cat([self._embedded[text] for text in texts])

    def understand(self, texts: Sequence[str]) -> Tensor:
        def embed(batches: list[Sequence[str]]) -> list[Tensor]:
            return list(map(sentence_encoder(**self.reader.processor.download_options).embed, batches))

        try:
            return through(self.memory.pictures.archive, "meanings", {digest(texts): texts}, embed)[0]
        except OSError as error:
            warnings.warn(f"The sentence encoder cannot be loaded, so words must match exactly: {error}", stacklevel=1)
            return torch.zeros(len(texts), 1)

    def search(self, question: Question, window: Window | None) -> Search:
        moments, margin = self.memory.pictures.moments, self.watcher.config.pointed_margin
        view = within(moments, self.tree[0], window or Window())
        now = within(moments, self.tree[0], question.given_window or Window()).end_seconds
        counts, crops = self.reader.counts(moments[-1]), self.memory.crops.between(*view[1:], now)
        return Search(question, view, self.tree, self.embed, counts, margin, self.understand, now, crops)

    def locate(
        self, text: str, window: Window | None, limit: int, things: Sequence[str] = ()
    ) -> tuple[list[Clue], View]:
        """The spans that show or say `text`, which names `things`, and the stretch that was searched."""
        search = replace(self.search(Question(text, given_window=window), window), is_exact=True)
        return locate(self.watcher.encoder, self.reader, self.memory, search, limit, tuple(things)), search.view

    def evidence(self, search: Search, hint: Hint, clues: Sequence[Clue], basis: Basis) -> Evidence:
        events = self.watcher.events_over(search.moments, self.tree[0])
        return Evidence(self.memory, clues, events, basis, self.watcher.config.form, hint.subject)

    def timed(self, search: Search, hint: Hint) -> Evidence | None:
        """Where the question names several moments, frames of each."""
        if not (
            marks := hint.window.marks if hint.window and hint.is_sure and not search.question.given_window else ()
        ):
            return None
        views = (around(search.view, self.tree[0], mark) for mark in marks[: search.counts.overview])
        shown = [moment for view in views for moment in evenly(view.moments, max(1, search.counts.clip // len(marks)))]
        return self.evidence(search, hint, merged(on_their_own(shown)), "timed")

    def plain(self, search: Search, hint: Hint) -> Evidence:
        """What the question points to, or else a look at everything in view."""
        config, moments, counts = self.watcher.config, search.moments, search.counts
        is_clip = search.is_clip

        def spread() -> Sequence[Moment]:
            if is_clip:
                return evenly(moments, counts.clip)
            least = max(counts.least, (search.view.end_seconds - search.view.start_seconds) // OVERVIEW_STEP_SECONDS)
            chosen = overview(moments, self.tree, min(counts.overview, len(moments) // 2), int(least))
            return sorted(chosen, key=lambda moment: moment.start_seconds)

        if config.form != "frames" or not config.consolidate:
            shown = on_their_own(spread() if config.consolidate else moments)
            whole = Clue(moments[0].start_seconds, moments[-1].end_seconds, PICTURE)
            return self.evidence(search, hint, [whole, *(c._replace(is_aside=True) for c in shown)], "everything")
        clues, newest = self.memory.pictures.search(search), moments[-1:] if self.memory.pictures.is_live else ()
        if not is_clip and (timeline := Timeline(search, hint.subject)).is_contested:
            return self.evidence(search, hint, merged(clues, timeline.each_option()), "ordered")
        if clues or is_clip:
            is_whole = not clues and search.view[1:] == (self.tree[0][0].start_seconds, self.tree[0][-1].end_seconds)
            shown = merged(clues, on_their_own([*(spread() if is_clip else ()), *newest]))
            return self.evidence(search, hint, shown, "pointed" if clues else "clip" if is_whole else "timed")
        chosen = spread()
        if search.scores.max() >= CLEAR_SCORE:  # it stands in for a frame that shows the same
            best = moments[int(search.scores.argmax())]
            twin = max(chosen, key=lambda moment: float(moment.embedding @ best.embedding.T))
            chosen = [best, *(moment for moment in chosen if moment is not twin or not are_alike(moment, best))]
        return self.evidence(search, hint, merged(on_their_own([*chosen, *newest])), "overview")


def merged(*lists: Sequence[Clue]) -> list[Clue]:
    """All the clues in their order, with each frame once."""
    first: dict[object, Clue] = {}
    for clue in (clue for clues in lists for clue in clues):
        first.setdefault(clue if clue.frame_seconds is None else clue.frame_seconds, clue)
    return list(first.values())
