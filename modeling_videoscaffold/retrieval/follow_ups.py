"""What a question takes over from the turn before it."""

import re
from dataclasses import replace

from videoscaffold.processing import english
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.questions import STEM_CHARACTERS, Question
from videoscaffold.processing.times import Window, to_seconds

from ..memory.matching import CLEAR_SCORE, Search
from .evidence import Evidence, Turn
from .searching import Searcher, merged
from .windows import ForgottenError

OWN_WORDS = ("I counted", "It moves", "Yes.", "No.")  # the memory's replies, which name nothing


def leaning_on(searcher: Searcher, question: Question, hint: Hint, before: Turn) -> Hint:
    """The hint with that turn's subject, and for "5 seconds later" with a time counted from its evidence."""
    subject = _referent(searcher, before)
    if not (before.clues and (shift := re.search(english.SHIFT, question.stem.lower()))):
        return hint._replace(subject=subject)
    start, end = min(before.clues).start_seconds, max(before.clues).end_seconds
    seconds = (start + end) / 2 + to_seconds(shift[1]) * (1 if shift[2] else -1)
    return Hint(subject=subject, window=Window(max(0, seconds), is_instant=True), follows=True)


def is_new_subject(searcher: Searcher, question: Question, hint: Hint) -> bool:
    if re.search(english.PRONOUNS, question.stem) or hint.subject == question.stem:
        return False
    return bool(searcher.memory.pictures.search(searcher.search(Question(hint.subject), question.given_window)))


def _referent(searcher: Searcher, before: Turn) -> str:
    """What "it" is: the last answer or what was asked about, whichever fits that turn's best frame better."""
    texts, shown = (
        [before.answer[:STEM_CHARACTERS], before.subject],
        Evidence(searcher.memory, before.clues[:1], ()).moments,
    )
    if not before.clues or before.answer.startswith(OWN_WORDS):
        return before.subject
    if before.basis == "overview" or not shown or not texts[0].strip():
        return texts[0].strip() or before.subject
    return max(texts, key=lambda text: float((shown[0].embedding @ searcher.embed([text]).T).max()))


def following(searcher: Searcher, evidence: Evidence, search: Search, before: Turn, is_sure: bool) -> Evidence:
    """The frames that the turn before was about, unless this one names another time."""
    if evidence.basis not in ("pointed", "overview") or evidence.answer:
        return evidence
    subject, inherited = _referent(searcher, before), [clue for clue in before.clues if not clue.is_aside]
    if before.basis == "overview":
        inherited = searcher.memory.pictures.search(replace(search, question=Question(subject)))
    start, end = search.view[1:]
    inherited = [clue for clue in inherited if clue.end_seconds > start and clue.start_seconds < end]
    inherited.sort(key=lambda clue: clue.frame_seconds is None)  # so that words never crowd out the frames
    if not inherited or inherited[0].frame_seconds is None or searcher.memory.pictures.is_blank:
        return replace(evidence, clues=merged(inherited[: search.counts.clip], evidence.clues))
    if not replace(evidence, clues=inherited).moments:
        raise ForgottenError(*inherited[0][:2])
    own = [clue for clue in evidence.clues if clue.score >= CLEAR_SCORE or not is_sure]
    return replace(evidence, clues=merged(inherited[: search.counts.clip], own), basis="pointed", subject=subject)
