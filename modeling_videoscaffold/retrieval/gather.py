"""From a memory and a question to ranked evidence. Every way of asking, and training, comes through `gather`."""

import hashlib
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from num2words import num2words
from torch import Tensor

from videoscaffold.processing import english
from videoscaffold.processing.hints import Hint, hint_for
from videoscaffold.processing.questions import STEM_CHARACTERS, Question
from videoscaffold.processing.times import Window, clock

from ..batching import evenly
from ..events.timed import Event, Moment, index_at
from ..memory.archive import through
from ..memory.matching import CLEAR_SCORE, PICTURE, Search, View, on_their_own
from ..memory.track import Clue
from ..memory.video import VideoMemory
from ..memory.watching import Watcher
from ..reader import Reader
from .evidence import Basis, Evidence, Turn
from .locating import locate
from .ordering import Timeline
from .overview import overview
from .windows import ForgottenError, around, problem_with, within

DIRECTIONS = {"before": -1, "first": -1, "start": -1, "after": 1, "last": 1, "end": 1}
SOUGHT_SPANS = 20  # among which the first or the last is sought
TOLD_SPANS = 3  # more would not read as an answer
CAPTIONED_SCENES = 3  # shown this many at once, a small model mixes them up; it does better after its own captions
NOT_FOUND = "I did not find that in the video."


@dataclass(frozen=True)
class Gatherer:
    """Searches one memory, which must not change meanwhile. `reader` takes the second looks."""

    watcher: Watcher
    reader: Reader
    memory: VideoMemory

    @cached_property
    def tree(self) -> list[list[Event]]:
        return self.watcher.tree(self.memory.pictures)

    def _embed(self, texts: Sequence[str]) -> Tensor:
        ids = self.reader.processor.query_ids(texts)
        name, embed = hashlib.sha256(ids.numpy().tobytes()).hexdigest(), self.watcher.encoder.embed_queries
        return through(self.memory.pictures.archive, "queries", {name: ids}, lambda _: [embed(ids)])[0]

    def _search(self, question: Question, window: Window | None) -> Search:
        moments, margin = self.memory.pictures.moments, self.watcher.config.pointed_margin
        view = within(moments, self.tree[0], window or Window())
        return Search(question, view, self.tree, self._embed, self.reader.counts(moments[-1]), margin)

    def locate(self, text: str, window: Window | None, limit: int) -> tuple[list[Clue], View]:
        """The spans that show or say `text`, and the stretch that was searched."""
        search = replace(self._search(Question(text), window), is_exact=True)
        return locate(self.watcher.encoder, self.reader, self.memory, search, limit), search.view

    def gather(self, question: Question, earlier: Sequence[Turn] = (), is_captioned: bool = True) -> Evidence:
        """The evidence for a question that comes after the `earlier` turns of a conversation."""
        hint = hint_for(question, **self.reader.processor.download_options)
        if hint.window and (problem := problem_with(hint.window, self.tree[0])) and not question.given_window:
            warnings.warn(f"{problem} Taking it for no time in the video, and looking at all of it.", stacklevel=1)
            hint = hint._replace(window=None)
        before = self._kept(earlier) if earlier and hint.follows else None
        if before:
            hint = hint._replace(subject=self._referent(before))
        search = self._search(question, question.given_window or (hint.window if hint.is_sure else None))
        if not (hint.is_sure or hint.window) and question.options and Timeline(search, hint.subject).is_contested:
            hint = hint._replace(is_sure=True)  # most options are there, so only their order can be meant
        evidence = self._hinted(search, hint, before) or self._plain(search, hint)
        if not hint.is_sure:
            evidence = self._widened(evidence, search, hint)
        if before or (earlier and evidence.basis == "overview" and hint.intent != "whole"):
            evidence = self._following(evidence, search, before or self._kept(earlier))
        evidence = self._with_words(evidence, search)

        scenes = len({index_at(evidence.events, moment.start_seconds) for moment in evidence.moments})
        if (
            is_captioned
            and self.reader.can_judge
            and evidence.basis == "overview"
            and scenes >= CAPTIONED_SCENES
            and not question.options
        ):
            return replace(evidence, captions=self.reader.captions(self.memory, evidence.moments))
        names_its_own = evidence.basis in ("pointed", "timed", "ordered")
        return replace(evidence, stands_alone=names_its_own and not hint.follows and evidence.subject == hint.subject)

    def _evidence(self, search: Search, hint: Hint, clues: Sequence[Clue], basis: Basis) -> Evidence:
        events = self.watcher.events_over(search.moments, self.tree[0])
        return Evidence(self.memory, clues, events, basis, self.watcher.config.form, hint.subject)

    def _plain(self, search: Search, hint: Hint) -> Evidence:
        """What the question points to, or else a look at everything in view."""
        config, moments, counts = self.watcher.config, search.moments, search.counts
        is_clip = len(moments) <= 2 * counts.clip + 1

        def spread() -> Sequence[Moment]:
            if is_clip:
                return evenly(moments, counts.clip)
            chosen = overview(moments, self.tree, min(counts.overview, len(moments) // 2))
            return sorted(chosen, key=lambda moment: moment.start_seconds)

        if config.form != "frames" or not config.consolidate:
            shown = on_their_own(spread() if config.consolidate else moments)
            whole = Clue(moments[0].start_seconds, moments[-1].end_seconds, PICTURE)
            return self._evidence(search, hint, [whole, *(c._replace(is_aside=True) for c in shown)], "everything")
        clues, newest = self.memory.pictures.search(search), moments[-1:] if self.memory.pictures.is_live else ()
        if not is_clip and (timeline := Timeline(search, hint.subject)).is_contested:
            return self._evidence(search, hint, _merged(clues, timeline.each_option()), "ordered")
        if clues or is_clip:
            is_whole = not clues and search.view[1:] == (self.tree[0][0].start_seconds, self.tree[0][-1].end_seconds)
            shown = _merged(clues, on_their_own([*(spread() if is_clip else ()), *newest]))
            return self._evidence(search, hint, shown, "pointed" if clues else "clip" if is_whole else "timed")
        best = [moments[int(search.scores.argmax())]] if search.scores.max() >= CLEAR_SCORE else []
        return self._evidence(search, hint, _merged(on_their_own([*best, *spread(), *newest])), "overview")

    def _hinted(self, search: Search, hint: Hint, before: Turn | None) -> Evidence | None:
        """What the wording suggests, or None if it suggests nothing or that is not found."""
        direction, timeline, events = DIRECTIONS.get(hint.intent, 0), Timeline(search, hint.subject), self.tree[0]
        if hint.intent in ("when", "happens"):
            return self._when(search, hint, is_known=before is not None)
        if hint.intent in ("start", "end"):
            edge = around(search.view, events, direction * math.inf)
            return replace(self._plain(replace(search, view=edge), hint), basis="timed")
        if hint.intent in ("after", "before") and re.search(english.OUTER_SCENE, search.question.stem.lower()):
            timeline.check_remembered(
                search.view.start_seconds if direction > 0 else search.view.end_seconds, direction
            )
            outer = events[index_at(events, search.moments[0 if direction > 0 else -1].start_seconds)]
            seam = outer.end_seconds if direction > 0 else math.nextafter(outer.start_seconds, 0)
            return replace(self._plain(replace(search, view=around(search.view, events, seam)), hint), basis="timed")
        config = self.watcher.config
        if config.form != "frames" or not config.consolidate or len(search.moments) <= 2 * search.counts.clip + 1:
            return None  # all of it is read, in order
        if hint.intent in ("count", "repeats"):
            return self._counted(search, hint, timeline.appearances())
        clues, finding = timeline.beside(direction) if hint.intent in ("after", "before") else [], ""
        if not clues and (hint.intent in ("first", "last") or (direction and timeline.is_contested)):
            clues = timeline.outermost(direction)
            finding = _forgotten_beyond(search.view, clues[0], direction) if clues else ""
        return replace(self._evidence(search, hint, clues, "ordered"), finding=finding) if clues else None

    def _counted(self, search: Search, hint: Hint, clues: list[Clue]) -> Evidence | None:
        if len(clues) < (1 if hint.intent == "count" else 2):  # an action may repeat within one sighting
            return None
        shown, count = evenly(clues, search.counts.clip), len(clues)
        clues = [clue if clue in shown else clue._replace(frame_seconds=None) for clue in clues]
        least = "at least " * bool(search.view.forgotten)
        finding = f"This comes into view {least}{count} ({num2words(count)}) separate time{'s' * (count > 1)}."
        return replace(self._evidence(search, hint, clues, "ordered"), finding=finding)

    def _when(self, search: Search, hint: Hint, is_known: bool) -> Evidence | None:
        """The spans of the subject, unless the question is about a time that the video tells of."""
        clues, _ = self.locate(hint.subject, Window(*search.view[1:]), SOUGHT_SPANS)
        if not (clues or hint.is_sure) or (hint.intent == "happens" and not is_known and self._tells_a_time(search)):
            return None
        doubt = ""
        if clues and (which := re.search(english.FIRST_OR_LAST, search.question.stem.lower())):
            clues = [min(clues) if which[1] == "first" else max(clues)]
            doubt = _forgotten_beyond(search.view, clues[0], DIRECTIONS[which[1]])
        spans = " and ".join(f"from {clock(c.start_seconds)} to {clock(c.end_seconds)}" for c in clues[:TOLD_SPANS])
        answer = f"{spans.capitalize()}. {doubt}".strip() if clues else NOT_FOUND
        if not clues and search.view.forgotten:
            answer = f"I did not find that in what I remember. {forgotten_in(search.view)}"
        evidence = self._evidence(search, hint, clues[:TOLD_SPANS], "pointed")
        return replace(evidence, finding=f"This is shown {spans}." if clues else answer, answer=answer)

    def _tells_a_time(self, search: Search) -> bool:
        """Whether words that are said or written may be the answer, as on a shop's sign."""
        others = (track.search(search) for track in self.memory.tracks.values() if track is not self.memory.pictures)
        if any(
            not clue.is_aside and re.search(english.TOLD_TIME, clue.text or "") for found in others for clue in found
        ):
            return True
        return self.reader.sees(self.memory, search.moments[int(search.scores.argmax())], english.WRITTEN_TIME, False)

    def _widened(self, evidence: Evidence, search: Search, hint: Hint) -> Evidence:
        """A doubtful hint only goes first: the plain question's evidence is read too."""
        if hint.window and not search.question.given_window:
            try:
                timed = self._plain(self._search(search.question, hint.window), hint)
            except ForgottenError as error:
                return replace(evidence, finding=str(error))
            return replace(evidence, clues=_merged(timed.clues, evidence.clues))
        plain = self._plain(search, hint)
        return replace(evidence, clues=_merged(evidence.clues, plain.clues), basis=plain.basis, answer=None)

    def _kept(self, earlier: Sequence[Turn]) -> Turn:
        if (turn := earlier[-1]).basis:
            return turn
        found = self.gather(turn.question, earlier[:-1], is_captioned=False)
        return turn._replace(basis=found.basis, clues=found.clues, subject=found.subject)

    def _referent(self, before: Turn) -> str:
        """What "it" is: the last answer or what was asked about, whichever fits that turn's best frame better."""
        texts, shown = (
            [before.answer[:STEM_CHARACTERS], before.subject],
            Evidence(self.memory, before.clues[:1], ()).moments,
        )
        if before.basis == "overview" or not shown or not texts[0].strip():
            return texts[0].strip() or before.subject
        return max(texts, key=lambda text: float((shown[0].embedding @ self._embed([text]).T).max()))

    def _following(self, evidence: Evidence, search: Search, before: Turn) -> Evidence:
        """The frames that the turn before was about, unless this one names another time."""
        if evidence.basis not in ("pointed", "overview") or evidence.answer:
            return evidence
        subject, inherited = self._referent(before), [clue for clue in before.clues if not clue.is_aside]
        if before.basis == "overview":
            inherited = self.memory.pictures.search(replace(search, question=Question(subject)))
        start, end = search.view[1:]
        inherited = [clue for clue in inherited if clue.end_seconds > start and clue.start_seconds < end]
        inherited.sort(key=lambda clue: clue.frame_seconds is None)  # so that words never crowd out the frames
        if not inherited or inherited[0].frame_seconds is None:
            return replace(evidence, clues=_merged(inherited[: search.counts.clip], evidence.clues))
        if not replace(evidence, clues=inherited).moments:
            raise ForgottenError(*inherited[0][:2])
        own = [clue for clue in evidence.clues if clue.score >= CLEAR_SCORE]
        return replace(evidence, clues=_merged(inherited[: search.counts.clip], own), basis="pointed", subject=subject)

    def _with_words(self, evidence: Evidence, search: Search) -> Evidence:
        """Adds what the other tracks hold. One that points at a frame spares the overview."""
        others = [track for track in self.memory.tracks.values() if track is not self.memory.pictures]
        found = [] if evidence.answer else [clue for track in others for clue in track.search(search)]
        if evidence.basis == "overview" and any(clue.frame_seconds is not None for clue in found):
            evidence = replace(evidence, clues=(), basis="pointed")
        cited, asides = ([clue for clue in found if clue.is_aside == is_aside] for is_aside in (False, True))
        evidence = replace(evidence, clues=[*cited, *evidence.clues, *asides])
        seconds = [*(clue.start_seconds for clue in found), *(moment.start_seconds for moment in evidence.moments)]
        near = [clue for track in others for clue in track.beside(search, seconds)]
        return replace(evidence, clues=[*evidence.clues, *near])


def _merged(*lists: Sequence[Clue]) -> list[Clue]:
    """All the clues in their order, with each frame once."""
    first: dict[object, Clue] = {}
    for clue in (clue for clues in lists for clue in clues):
        first.setdefault(clue if clue.frame_seconds is None else clue.frame_seconds, clue)
    return list(first.values())


def _forgotten_beyond(view: View, clue: Clue, direction: int) -> str:
    """Where an earlier (-1) or a later (1) sighting may have been, if anywhere."""
    start, end = (clue.end_seconds, view.end_seconds) if direction > 0 else (view.start_seconds, clue.start_seconds)
    beyond = View([m for m in view.moments if m.end_seconds > start and m.start_seconds < end], start, end)
    return forgotten_in(beyond) if beyond.forgotten else ""


def forgotten_in(view: View) -> str:
    gaps = view.forgotten
    lost = sum(end - start for start, end in gaps)
    return f"Between {clock(gaps[0][0])} and {clock(gaps[-1][1])}, {lost:.0f} s are forgotten."
