"""Evidence from what passed a still camera: which thing is meant, how many there were, and which way they went."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from videoscaffold.processing import english
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.motion.courses import agreement, course_in, course_of, in_words
from videoscaffold.processing.motion.following import BRIEF_SECONDS, FAR
from videoscaffold.processing.motion.passages import travel
from videoscaffold.processing.replies import parse_count

from ..batching import evenly
from ..memory.matching import Search
from ..memory.track import Clue
from .evidence import Evidence
from .overview import is_still
from .windows import unremembered

KIND_GAP, KIND_RANGE = 0.028, 0.05  # things of one kind have scores with no wider gap, and within this of the best
# A crop is meant if it fits the text this much better than any frame does. What crosses a still scene needs less.
STAYING_LEAD, CROSSING_LEAD = 0.02, -0.04
BRIEF_SHARE = 0.5  # of the time; what is in view for longer is the scene's subject, and does not pass
TOGETHER_SECONDS = 1.0  # things that pass within this are companions, and not one after the other
SAME_WAY = 0.3  # the cosine of two courses that agree
WORKED_OUT = 3.0  # what an option's log-probability gains if the memory arrives at it


@dataclass(frozen=True)
class Passers:
    """The crops of a search, by their indices."""

    search: Search
    hint: Hint

    @cached_property
    def is_still(self) -> bool:
        return is_still(self.search.moments)

    @cached_property
    def scores(self) -> Tensor:
        """For the things that the question names, and for all of it, which may say more about them."""
        texts = [
            self.hint.subject if self.hint.follows else self.search.question.stem,
            *filter(None, [" ".join(self.hint.things)]),
        ]
        return torch.stack([self.search.crop_scores([text]).amax(-1) for text in texts]).mean(0)

    def best(self, scores: Tensor) -> int:
        return int((scores + self.search.prominence).argmax())

    @cached_property
    def is_meant(self) -> bool:
        """Whether the question is about one of them, and not about the scene."""
        crop, (start, end) = self.search.crops[best := self.best(self.scores)], self.search.view[1:]
        frames, own = (
            self.search.score(stem := [self.search.question.stem]).amax(-1),
            self.search.crop_scores(stem)[best],
        )
        if frames.max() - frames.median() >= self.search.margin and frames.max() > own.max():
            return False  # it stands out in a frame, and more than in this crop
        crosses = self.is_still and travel(crop.path) > FAR and crop.span[1] - crop.span[0] >= BRIEF_SECONDS
        if crop.span[1] - crop.span[0] > BRIEF_SHARE * (end - start) or not self.hint.things:
            return crosses and not self.hint.things
        text = [" ".join(self.hint.things)]
        lead = self.search.crop_scores(text)[best].max() - self.search.score(text).max()
        return bool(lead > (CROSSING_LEAD if crosses else STAYING_LEAD))

    def of_the_kind(self, scores: Tensor | None = None) -> list[int]:
        """Those that fit about as well as the best, in the order of their coming."""
        ranked, order = (self.scores if scores is None else scores).sort(descending=True)
        is_like = (-ranked.diff(prepend=ranked[:1]) < KIND_GAP) & (ranked[0] - ranked < KIND_RANGE)
        return sorted(order[is_like.cumprod(0).bool()].tolist())

    def seconds(self, index: int) -> float:
        return sum(self.search.crops[index].span) / 2

    def clue(self, index: int) -> Clue:
        return self.search.crop_clue(index, float(self.scores[index]))

    def seconds_of(self, texts: Sequence[str]) -> list[float]:
        """When each first passes."""
        return [self.seconds(self.of_the_kind(scores)[0]) for scores in self._contrasted(texts)]

    def _contrasted(self, texts: Sequence[str]) -> Tensor:
        """How much better each crop fits each text than it fits the others: (texts, crops)."""
        scores = torch.stack([self.search.crop_scores([text]).amax(-1) for text in texts])
        return scores - scores.mean(0)

    def located(self) -> list[Clue]:
        """The one that is meant, and others that fit as well."""
        if not self.is_meant:
            return []
        weights = (self.scores + self.search.prominence).tolist()
        rivals = [i for i in self.of_the_kind() if weights[i] > max(weights) - KIND_GAP / 2]
        return list(map(self.clue, sorted(rivals or [self.best(self.scores)], key=lambda i: -weights[i])))

    def worked_out(self, evidence: Evidence, direction: int) -> Evidence | None:
        """`evidence` with the clues and the finding, or None if the question is not about what passes."""
        hint, options = self.hint, self.search.question.bare_options
        if self.is_still and (hint.wanted == "tally" or (hint.intent in ("count", "repeats") and self.is_meant)):
            return self._counted(evidence)
        if self.is_still and direction and hint.intent in ("first", "last"):
            if options and re.search(english.AMONG_OPTIONS, self.search.question.stem.lower()):
                return self._compared(evidence, direction)
            if not self.is_meant:
                return None
            chosen = max(self.of_the_kind(), key=lambda index: direction * self.seconds(index))
        elif self.is_meant and self.is_still and hint.intent in ("after", "before") and hint.wanted != "course":
            anchor = self.seconds(self.best(self.search.crop_scores([hint.subject]).amax(-1)))
            ahead = {i: direction * (self.seconds(i) - anchor) for i in range(len(self.search.crops))}
            if not (beyond := [index for index, seconds in ahead.items() if seconds > TOGETHER_SECONDS]):
                return None
            chosen = min(beyond, key=ahead.__getitem__)
        elif not direction and ((hint.wanted == "course" and self.is_still) or (hint.things and self.is_meant)):
            chosen = self.best(self.scores)
        else:
            return None
        lost = unremembered(self.search, evidence.memory) if hint.intent == "first" else ()
        evidence = replace(evidence, clues=[self.clue(chosen)], forgotten=lost)
        course, named = course_of(self.search.crops[chosen].path), list(map(course_in, options))
        if hint.wanted != "course" and 2 * sum(map(any, named)) <= len(options):
            return evidence
        leaning = [WORKED_OUT * agreement(course, other) for other in named] * (2 * sum(map(any, named)) > len(options))
        return replace(evidence, finding=(told := f"It moves {in_words(course)}."), answer=told, leaning=leaning)

    def _counted(self, evidence: Evidence) -> Evidence:
        members, way = self.of_the_kind(), course_in(self.search.question.stem)
        if any(way):
            members = [i for i in members if agreement(course_of(self.search.crops[i].path), way) > SAME_WAY]
        shown, count = evenly(members, self.search.counts.pointed), len(members)
        clues = [self.clue(i) if i in shown else self.clue(i)._replace(frame_seconds=None) for i in members]
        least = "at least " * (evidence.memory.crops.forgotten_seconds > self.search.view.start_seconds)
        options, told = self.search.question.bare_options, f"I counted {least}{count}."
        numbers = [None if re.search(english.VAGUE_COUNT, option) else parse_count(option) for option in options]
        leaning = [-WORKED_OUT * min(3, abs(int(n) - count)) for n in numbers if n and all(numbers) and not least]
        return replace(evidence, clues=clues, finding=told, answer=told, leaning=leaning)

    def _compared(self, evidence: Evidence, direction: int) -> Evidence:
        found = list(map(self.best, self._contrasted(options := self.search.question.bare_options)))
        winner = max(range(len(options)), key=lambda option: direction * self.seconds(found[option]))
        finding = f"The {'last' if direction > 0 else 'first'} of these is: {options[winner]}."
        leaning = [WORKED_OUT * (index == found[winner]) for index in found]
        return replace(evidence, clues=[self.clue(found[winner])], finding=finding, leaning=leaning)
