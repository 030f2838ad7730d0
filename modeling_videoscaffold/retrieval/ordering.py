"""Evidence for questions about order and counts. The words give a direction; where things are seen gives the rest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from statistics import fmean

import torch
from torch import Tensor

from videoscaffold.processing import english

from ..batching import evenly
from ..events.timed import index_at
from ..memory.matching import CLEAR_SCORE, POSSIBLE_SCORE, RIVAL_LEVEL, SPAN_LEVEL, Match, Search, on_their_own
from ..memory.track import Clue
from .windows import ForgottenError

ORDINARY_QUANTILE = 0.2  # not the median, since the thing may be on screen most of the time
NEIGHBOUR_FRAMES = 6  # how far "right after" reaches
MIN_NEIGHBOUR_FRAMES = 3  # even across a cut, since a moving camera can make an event of one frame
IN_ORDER = 2.0  # what a sequence's log-probability gains if all of it is in order, and loses if none is


def sequences(options: Sequence[str], seconds_of: Callable[[Sequence[str]], Sequence[float]]) -> list[float]:
    """If the options list the same things in different orders, how well each agrees with when those are found."""
    lists = [re.split(english.THEN, option.lower()) for option in options]
    if len(lists) < 2 or len(lists[0]) < 2 or len({tuple(sorted(parts)) for parts in lists}) > 1:
        return []
    when = dict(zip(lists[0], seconds_of(lists[0]), strict=True))
    pairs = ([(when[a] < when[b]) - (when[a] > when[b]) for a, b in combinations(parts, 2)] for parts in lists)
    return [IN_ORDER * fmean(signs) for signs in pairs]


@dataclass(frozen=True)
class Timeline:
    """Where a question's subject and its options are seen."""

    search: Search
    subject: str

    @cached_property
    def subject_scores(self) -> Tensor:
        return self.search.score([self.subject]).amax(-1)

    @cached_property
    def option_scores(self) -> Tensor:
        """Each option on its own: (moments, options)."""
        options = self.search.question.bare_options
        if options and (scores := self.search.score(options)).shape[1] == len(options):
            return scores
        columns = [self.search.score([option]).amax(-1) for option in options]
        return torch.stack(columns, -1) if columns else torch.empty(len(self.search.moments), 0)

    def sightings(self, scores: Tensor, level: float = SPAN_LEVEL) -> list[Match]:
        """Every run of moments that shows the thing, best first, or none if it stands out nowhere."""
        best, base = float(scores.max()), float(scores.quantile(ORDINARY_QUANTILE))
        if best - base < self.search.margin or best < POSSIBLE_SCORE:
            return []
        return self.search.matches(scores, base + level * (best - base), base, len(scores))

    @cached_property
    def offered(self) -> list[list[Match]]:
        """For each option, the sightings that it fits better than any other option does."""
        fittest = self.option_scores.argmax(-1).tolist() if self.option_scores.numel() else []
        columns = enumerate(self.option_scores.unbind(-1))
        return [
            [match for match in self.sightings(scores, RIVAL_LEVEL) if fittest[match.peak] == i]
            for i, scores in columns
        ]

    @property
    def seen_options(self) -> int:
        return sum(map(bool, self.offered))

    @property
    def clear_options(self) -> int:
        best = (self.option_scores[found[0].peak, index] for index, found in enumerate(self.offered) if found)
        return sum(bool(score >= CLEAR_SCORE) for score in best)

    @property
    def is_contested(self) -> bool:
        """Most options are clearly seen, so the question is not which of them is there."""
        return 2 * self.clear_options > max(2, len(self.offered))

    def each_option(self) -> list[Clue]:
        return [self.search.clue(found[0]) for found in self.offered if found][: self.search.counts.overview]

    def _frames(self, match: Match) -> list[Clue]:
        others = sorted(evenly(match.members, self.search.counts.pointed + 1), key=lambda i: -abs(i - match.peak))
        return [self.search.clue(match, i) for i in dict.fromkeys([match.peak, *others])][: self.search.counts.pointed]

    def outermost(self, direction: int) -> list[Clue]:
        """The first (-1) or last (1) sighting of any option, or else of what the whole question describes."""
        matches = list(chain(*self.offered)) if self.seen_options > 1 else self.sightings(self.search.scores)
        return self._frames(max(matches, key=lambda match: direction * match.peak)) if matches else []

    def option_shown(self, clues: Sequence[Clue]) -> str | None:
        """The one option that stands out in these frames."""
        if len(self.search.question.options) < 2 or not clues:
            return None
        rows = [index_at(self.search.moments, clue.frame_seconds or 0) for clue in clues]
        (best, second), (index, _) = self.option_scores[rows].mean(0).topk(2)
        return (
            self.search.question.bare_options[int(index)]
            if best >= CLEAR_SCORE and best - second >= self.search.margin
            else None
        )

    def check_remembered(self, seam_seconds: float, direction: int) -> None:
        """Raises if a whole scene just before (-1) or after (1) that time is gone: the next would pass for it."""
        for start, end in self.search.view.lost_scenes(self.search.tree[0]):
            if seam_seconds == (start if direction > 0 else end):
                raise ForgottenError(start, end)

    def beside(self, direction: int) -> list[Clue]:
        """What comes before (-1) or after (1) the subject: the next event, or the next option if that shows none."""
        offered, anchors, moments = list(chain(*self.offered)), self.sightings(self.subject_scores), self.search.moments
        if not anchors or self.subject_scores.max() - self.subject_scores.median() < self.search.margin:
            return []
        if self.subject_scores.max() < CLEAR_SCORE and any(anchors[0].peak in match.members for match in offered):
            return []  # the question names no subject, and happens to resemble an option
        edge = anchors[0].members[-1 if direction > 0 else 0]
        self.check_remembered(moments[edge].end_seconds if direction > 0 else moments[edge].start_seconds, direction)
        if not (beyond := range(edge + direction, len(moments) if direction > 0 else -1, direction)[:NEIGHBOUR_FRAMES]):
            return []
        owners = [index_at(self.search.tree[0], moments[index].start_seconds) for index in beyond]
        same = beyond[: max(MIN_NEIGHBOUR_FRAMES, owners.count(owners[0]))]
        ahead = [match for match in offered if direction * (match.peak - edge) > 0]
        if self.clear_options and ahead and self.option_scores[list(same)].max() < POSSIBLE_SCORE:
            return self._frames(min(ahead, key=lambda match: direction * match.peak))
        shown = evenly(same, max(1, self.search.counts.clip - 1))
        # Where options name other scenes, the subject's own frame could only mislead. Otherwise it shows what changes.
        return on_their_own([moments[index] for index in (shown if self.clear_options > 1 else [*shown, edge])])

    def appearances(self) -> list[Clue]:
        """Each separate time that the subject is seen, in order of time."""
        clues: list[Clue] = []
        for clue in sorted(map(self.search.clue, self.sightings(self.subject_scores))):
            if clues and clue.start_seconds <= clues[-1].end_seconds:
                clue = clues.pop()._replace(end_seconds=clue.end_seconds)
            clues.append(clue)
        return clues
