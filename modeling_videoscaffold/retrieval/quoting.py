"""Adds what is said and written to the pictures' evidence, and ranks them together."""

from dataclasses import replace

from videoscaffold.processing.hints import Hint

from ..batching import evenly
from ..memory.matching import CLEAR_SCORE, Search
from .evidence import Evidence

NO_PICTURE = "This recording has sound only, so nothing can be seen."
SUMMARY_CHARACTERS = 100  # with fewer words than this, a summary comes from the pictures


def with_words(evidence: Evidence, search: Search, hint: Hint) -> Evidence:
    """Words that fit the question spare the overview: all of it if they fit well, and else all but a few frames."""
    if evidence.answer:
        return evidence
    if evidence.memory.pictures.is_blank:
        evidence = replace(evidence, finding=NO_PICTURE)
    tracks, shown, is_spread = evidence.memory.worded, evidence.clues, evidence.basis in ("overview", "clip")
    found = sorted((clue for track in tracks for clue in track.search(search)), key=lambda clue: -clue.score)
    cited, asides = ([clue for clue in found if clue.is_aside == is_aside] for is_aside in (False, True))
    gist = [clue for track in tracks for clue in track.gist(search)] if hint.intent == "whole" and is_spread else []
    if sum(len(clue.text or "") for clue in gist) >= SUMMARY_CHARACTERS:
        return replace(evidence, clues=[*gist, *cited, *evenly(shown, search.counts.clip)])

    if is_spread and any(clue.frame_seconds is not None for clue in cited):
        shown = [] if cited[0].score >= CLEAR_SCORE else shown[: search.counts.pointed]
        evidence = replace(evidence, basis="pointed")
    clues = [*cited, *shown]
    if cited and evidence.basis == "pointed":
        clues.sort(key=lambda clue: -clue.score)
    seconds = [clue.frame_seconds for clue in clues if clue.frame_seconds is not None]
    near = [clue for track in tracks for clue in track.beside(search, seconds)]
    return replace(evidence, clues=[*clues, *asides, *near])
