"""From a memory and a question to ranked evidence. Every way of asking, and training, comes through `gather`."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

from videoscaffold.processing import english
from videoscaffold.processing.hints import Hint, hint_for
from videoscaffold.processing.questions import STEM_CHARACTERS, Question
from videoscaffold.processing.times import Window, to_seconds

from ..events.timed import index_at
from ..memory.matching import CLEAR_SCORE, Search
from .evidence import Evidence, Turn
from .intents import DIRECTIONS, hinted
from .ordering import Timeline
from .searching import Searcher, merged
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
        turns_to = before and self._is_new_subject(question, hint)  # as in "What about the cat?"
        if before and hint.follows and not turns_to:
            hint = hint._replace(subject=self._referent(before))
            if before.clues and (shift := re.search(english.SHIFT, question.stem.lower())):
                start, end = min(before.clues).start_seconds, max(before.clues).end_seconds
                seconds = (start + end) / 2 + to_seconds(shift[1]) * (1 if shift[2] else -1)
                hint = Hint(subject=hint.subject, window=Window(max(0, seconds), is_instant=True), follows=True)
        search = self.search(question, question.given_window or (hint.window if hint.is_sure else None))
        if not hint.is_sure and question.options and Timeline(search, hint.subject).is_contested:
            hint = hint._replace(is_sure=True)  # most options are there, so only a time or their order can be meant
            search = self.search(question, question.given_window or hint.window)
        evidence = (
            hinted(self, search, hint, before if hint.follows and not turns_to else None)
            or self.timed(search, hint)
            or self.plain(search, hint)
        )
        if not hint.is_sure:
            evidence = self._widened(evidence, search, hint)
        elif (
            (hint.window or (hint.intent in DIRECTIONS and evidence.basis in ("timed", "ordered")))
            and not evidence.finding
            and (option := Timeline(search, hint.subject).option_shown(evidence.clues))
        ):
            evidence = replace(evidence, finding=f"These frames show {option}.")
        if before and not turns_to:
            evidence = self._following(evidence, search, before, hint.follows)
        evidence = self._with_words(evidence, search)
        if evidence.basis in ("overview", "clip") and (lost := search.view.lost_scenes(self.tree[0])):
            evidence = replace(evidence, forgotten=lost)  # nothing that is left stands out, but one of these might have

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
        return replace(evidence, stands_alone=names_its_own and not before)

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

    def _is_new_subject(self, question: Question, hint: Hint) -> bool:
        if re.search(english.PRONOUNS, question.stem) or hint.subject == question.stem:
            return False
        return bool(self.memory.pictures.search(self.search(Question(hint.subject), question.given_window)))

    def _referent(self, before: Turn) -> str:
        """What "it" is: the last answer or what was asked about, whichever fits that turn's best frame better."""
        texts, shown = (
            [before.answer[:STEM_CHARACTERS], before.subject],
            Evidence(self.memory, before.clues[:1], ()).moments,
        )
        if before.basis == "overview" or not shown or not texts[0].strip():
            return texts[0].strip() or before.subject
        return max(texts, key=lambda text: float((shown[0].embedding @ self.embed([text]).T).max()))

    def _following(self, evidence: Evidence, search: Search, before: Turn, is_sure: bool) -> Evidence:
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
            return replace(evidence, clues=merged(inherited[: search.counts.clip], evidence.clues))
        if not replace(evidence, clues=inherited).moments:
            raise ForgottenError(*inherited[0][:2])
        own = [clue for clue in evidence.clues if clue.score >= CLEAR_SCORE or not is_sure]
        return replace(evidence, clues=merged(inherited[: search.counts.clip], own), basis="pointed", subject=subject)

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
