"""Checks what a question takes for granted, and looks for a witness where it asks for yes or no."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from videoscaffold.processing.hints import Hint

from ..events.timed import Moment
from ..memory.matching import Search
from ..memory.video import VideoMemory
from ..memory.words import coverage
from ..reader import Reader
from .evidence import Evidence
from .windows import not_seen, unremembered

# Fitted on development footage, so that nine of ten true premises pass.
SCORE_ODDS = 25  # the log-odds that a unit of the event encoder's score is worth
THERE_ODDS = 0.2  # from which a thing counts as there
PLAINLY_THERE = 1.5  # this much further on, no second look is taken
YES_ODDS = 0.7  # what a yes gains, since a few frames show less than the video does
CERTAIN_SCORE = 0.11  # a picture with this score shows the thing, whatever a reader says
CROP_GAIN = 0.01  # of score, since a crop is easier to read than a frame
MAX_THINGS = 3  # the first that a question names; later ones mostly say where


@dataclass(frozen=True)
class Premises:
    reader: Reader
    memory: VideoMemory
    search: Search

    def _likeliest(self, text: str) -> tuple[float, Moment]:
        """The frame or crop that fits the text best, and its score."""
        frames, crops = (score([text]).amax(-1) for score in (self.search.score, self.search.crop_scores))
        if len(crops) and crops.max() > frames.max() - CROP_GAIN:
            return float(max(crops.max(), frames.max())), self.search.crops[
                int((crops + self.search.prominence).argmax())
            ]
        return float(frames.max()), self.search.moments[int(frames.argmax())]

    def _unworded(self, things: Sequence[str]) -> list[str]:
        """Those that nobody says and that are written nowhere."""
        said = [clue.text or "" for track in self.memory.worded for clue in track.transcript(self.search.now_seconds)]
        shares = coverage(said, things).amax(0).tolist() if said else [0] * len(things)
        return [thing for thing, share in zip(things, shares, strict=True) if share < 1 / 2]

    def weakest(self, things: Sequence[str], read: Evidence | None = None) -> tuple[float, str]:
        """The log-odds that the least likely thing is there, and its name. Frames that are `read` anyway go first."""
        things, odds = self._unworded(things[:MAX_THINGS]) if things else [], dict[str, float]()
        if not things or self.memory.pictures.is_blank or not self.reader.is_discerning(self.memory):
            return math.inf, ""
        likeliest = {thing: self._likeliest(thing) for thing in things}
        for frames in [read, None] if read and read.moments else [None]:
            for thing, (score, moment) in likeliest.items():
                if score < CERTAIN_SCORE and odds.get(thing, 0) < PLAINLY_THERE:
                    shown = frames or Evidence.of(self.memory, moment)
                    seen = self.reader.odds_of(shown, f"Is there a {thing} in the image?")
                    odds[thing] = max(odds.get(thing, -math.inf), seen + SCORE_ODDS * score - THERE_ODDS)
        return min(((value, thing) for thing, value in odds.items()), default=(math.inf, ""))

    def checked(self, evidence: Evidence, hint: Hint) -> Evidence:
        """With its `support`. If that fails, the reply is a denial, unless it must be one of the options."""
        if any(clue.text for clue in evidence.cited[:1]):
            return evidence
        odds, thing = self.weakest(
            hint.things[: 1 if hint.wanted == "tally" else None], None if evidence.answer else evidence
        )
        evidence = replace(evidence, support=1 / (1 + math.exp(-odds)))
        if odds >= 0:
            return evidence
        if self.search.question.options:  # what was worked out about it is then about something else
            return replace(evidence, leaning=(), finding="") if hint.wanted == "tally" else evidence
        denial, clues = not_seen(f"any {thing}", self.search, self.memory), evidence.clues
        return replace(evidence, clues=[c._replace(is_aside=True) for c in clues], finding=denial, answer=denial)

    def witnessed(self, evidence: Evidence, hint: Hint) -> Evidence:
        """One picture can prove a yes, so the likeliest is read on its own too."""
        evidence, asked = replace(evidence, is_polar=True, answer=None), self.search.question.stem
        is_worded = any(clue.text for clue in evidence.cited[:1]) or not evidence.moments
        if is_worded or not self.reader.is_discerning(self.memory):
            return evidence
        seen, leaning = self.reader.odds_of(evidence, asked), YES_ODDS + min(0, self.weakest(hint.things)[0])
        if hint.intent == "plain" and seen + leaning < PLAINLY_THERE and hint.things and not hint.follows:
            alone = Evidence.of(self.memory, self._likeliest(asked)[1])
            if (proved := self.reader.odds_of(alone, asked)) > seen and proved + leaning > 0:
                evidence, seen = replace(evidence, clues=alone.clues), proved
        return replace(
            evidence, leaning=[leaning], forgotten=unremembered(self.search, self.memory) * (seen + leaning < 0)
        )
