"""From a memory and a question to ranked evidence. Every way of asking, and training, comes through `gather`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from videoscaffold.processing.hints import Hint, hint_for
from videoscaffold.processing.questions import Question

from ..memory.matching import Search
from .evidence import Evidence, Turn
from .follow_ups import following, is_new_subject, leaning_on
from .intents import DIRECTIONS, hinted
from .ordering import Timeline, sequences
from .outline import outlined
from .overview import count_scenes, is_still
from .passing import Passers
from .premises import Premises
from .quoting import with_words
from .searching import Searcher, merged
from .steps import Steps
from .windows import ForgottenError, problem_with

FOLLOWED_TURNS = 4  # a chain of follow-ups whose evidence was not kept is gathered again this far back
CAPTIONED_SCENES = 3  # shown this many at once, a small model mixes them up; it does better after its own captions


class Gatherer(Searcher):
    def gather(self, question: Question, earlier: Sequence[Turn] = (), is_captioned: bool = True) -> Evidence:
        """The evidence for a question that comes after the `earlier` turns of a conversation."""
        hint = hint_for(question, **self.reader.processor.download_options)
        if hint.window and (problem := problem_with(hint.window, self.tree[0])) and not question.given_window:
            warnings.warn(f"{problem} Taking it for no time in the video, and looking at all of it.", stacklevel=1)
            hint = hint._replace(window=None)
        before = self._kept(earlier[-FOLLOWED_TURNS:]) if earlier and (hint.follows or hint.may_follow) else None
        turns_to = before and is_new_subject(self, question, hint)  # as in "What about the cat?"
        if before and hint.follows and not turns_to:
            hint = leaning_on(self, question, hint, before)
            if not (before.clues or hint.things):  # what was not found is not there now either
                hint = hint._replace(things=hint_for(before.question, **self.reader.processor.download_options).things)
        hint = (
            hint._replace(is_sure=True) if hint.window and hint.wanted == "tally" else hint
        )  # a count cannot be widened
        search = self.search(question, question.given_window or (hint.window if hint.is_sure else None))
        if not hint.is_sure and question.options and Timeline(search, hint.subject).is_contested:
            hint = hint._replace(is_sure=True)  # most options are there, so only a time or their order can be meant
            search = self.search(question, question.given_window or hint.window)
        leaned_on = None if turns_to else before
        evidence = self._found(search, hint, leaned_on)
        is_spared = evidence.basis == "overview" and evidence.moments and search.counts.least < search.counts.overview
        if is_spared and len(question.options) > 1 and self.reader.is_unsure(evidence, question):
            more = search.counts._replace(least=2 * len(evidence.moments))
            evidence = self._found(replace(search, counts=more), hint, leaned_on)
        if evidence.basis in ("overview", "clip") and (lost := search.view.lost_scenes(self.tree[0])):
            evidence = replace(evidence, forgotten=lost)  # nothing that is left stands out, but one of these might have

        premises, is_polar = Premises(self.reader, self.memory, search), hint.wanted == "polar" and not question.options
        if is_polar := is_polar and bool(evidence.cited):  # with sound alone, it may have to say that nothing is seen
            evidence = premises.witnessed(evidence, hint)
        elif hint.intent not in ("when", "happens") or not evidence.answer:  # `locate` has checked those
            evidence = premises.checked(evidence, hint)
        may_write = is_captioned and self.reader.can_judge and not (question.options or is_polar or evidence.answer)
        if may_write and hint.wanted == "outline" and self.reader.is_as_published:
            return outlined(self.reader, evidence, search)
        has_words = any(clue.text for clue in evidence.cited)
        is_written = may_write and not has_words
        if is_written and evidence.basis == "overview" and count_scenes(evidence.moments) >= CAPTIONED_SCENES:
            return replace(evidence, captions=self.reader.captions(self.memory, evidence.moments))
        names_its_own = evidence.basis in ("pointed", "timed", "ordered", "passing")
        return replace(evidence, stands_alone=names_its_own and not before)

    def _found(self, search: Search, hint: Hint, before: Turn | None) -> Evidence:
        evidence = (
            hinted(self, search, hint, before if hint.follows else None)
            or self.timed(search, hint)
            or self.plain(search, hint)
        )
        if not hint.is_sure and evidence.basis != "passing":
            evidence = self._widened(evidence, search, hint)
        elif (
            (hint.window or (hint.intent in DIRECTIONS and evidence.basis in ("timed", "ordered")))
            and not evidence.finding
            and (option := Timeline(search, hint.subject).option_shown(evidence.clues))
        ):
            evidence = replace(evidence, finding=f"These frames show {option}.")
        finder = Passers(search, hint) if search.crops and is_still(search.moments) else Steps(search)
        if leaning := sequences(search.question.bare_options, finder.seconds_of):
            evidence = replace(evidence, leaning=leaning, finding="")
        if before:
            evidence = following(self, evidence, search, before, hint.follows)
        return with_words(evidence, search, hint)

    def _widened(self, evidence: Evidence, search: Search, hint: Hint) -> Evidence:
        """A doubtful hint only goes first: the plain question's evidence is read too."""
        if hint.window and not search.question.given_window:
            try:
                timed = self.plain(self.search(search.question, hint.window), hint)
            except ForgottenError as error:
                return replace(evidence, finding=str(error))
            return replace(evidence, clues=merged(timed.clues, evidence.clues))
        plain = self.plain(search, hint)
        return replace(evidence, clues=merged(evidence.clues, plain.clues), basis=plain.basis, answer=None)

    def _kept(self, earlier: Sequence[Turn]) -> Turn:
        if (turn := earlier[-1]).basis:
            return turn
        found = self.gather(turn.question, earlier[:-1], is_captioned=False)
        return turn._replace(basis=found.basis, clues=found.clues, subject=found.subject)
