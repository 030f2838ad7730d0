"""Adds what is said and written to the pictures' evidence, and ranks them together."""

from dataclasses import replace

from videoscaffold.processing.hints import Hint

from ..batching import evenly
from ..memory.matching import CLEAR_SCORE, Search
from ..memory.track import Clue
from ..memory.words import CITED_SCORE, ON_PICTURE_SCALE
from .evidence import Evidence
from .overview import is_still

NO_PICTURE = "This recording has sound only, so nothing can be seen."
CONTEXT_SECONDS = 60  # around the best words, others may be part of the answer
RIVAL_SHARE = 0.9  # of their score, which words or frames from further away must have
SUMMARY_CHARACTERS = 100  # with fewer words than this, a summary comes from the pictures


def _rivals(clue: Clue, best: Clue) -> bool:
    is_near = max(clue.start_seconds - best.end_seconds, best.start_seconds - clue.end_seconds) <= CONTEXT_SECONDS
    return is_near or clue.score >= RIVAL_SHARE * best.score


def with_words(evidence: Evidence, search: Search, hint: Hint) -> Evidence:
    """Words that fit the question spare the overview: all of it if they fit well, and else all but a few frames."""
    if evidence.answer:
        return evidence
    if evidence.memory.pictures.is_blank:
        evidence = replace(evidence, finding=NO_PICTURE)
    tracks, shown, is_spread = evidence.memory.worded, evidence.clues, evidence.basis in ("overview", "clip")
    found = sorted((clue for track in tracks for clue in track.search(search)), key=lambda clue: -clue.score)
    cited, asides = ([clue for clue in found if clue.is_aside == is_aside] for is_aside in (False, True))
    if cited and cited[0].score < CLEAR_SCORE and shown and not is_still(search.moments):  # as under a commentary
        cited, asides = [], [clue._replace(frame_seconds=None, is_aside=True) for clue in found]
    gist = [clue for track in tracks for clue in track.gist(search)] if hint.intent == "whole" and is_spread else []
    if sum(len(clue.text or "") for clue in gist) >= SUMMARY_CHARACTERS:
        return replace(evidence, clues=[*gist, *cited, *evenly(shown, search.counts.clip)])

    if is_spread and any(clue.frame_seconds is not None for clue in cited):
        shown = [] if cited[0].score >= CLEAR_SCORE else shown[: search.counts.pointed]
        evidence = replace(evidence, basis="pointed")
    clues = [*cited, *shown]
    if cited and evidence.basis == "pointed":
        clues.sort(key=lambda clue: -clue.score)
    if cited and clues[0] is cited[0]:  # a small model is led astray by whatever else it is given
        clues, asides = ([clue for clue in some if _rivals(clue, cited[0])] for some in (clues, asides))
    if cited and cited[0].score >= ON_PICTURE_SCALE * CITED_SCORE:  # a guess from the pictures must not outvote them
        evidence = replace(evidence, leaning=())
    seconds = [clue.frame_seconds for clue in clues if clue.frame_seconds is not None]
    near = [clue for track in tracks for clue in track.beside(search, seconds)]
    return replace(evidence, clues=[*clues, *asides, *near])
