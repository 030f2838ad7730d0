"""Recall for questions about order and counts. The words give a direction; where things are seen gives the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from torch import Tensor

from .configuration import VideoScaffoldConfig
from .matching import CLEAR_SCORE, POSSIBLE_SCORE, SPAN_LEVEL, Match, find_matches, on_their_own, score_moments, span_of
from .memory import Event, Moment, Span, index_at
from .overview import evenly

ORDINARY_QUANTILE = 0.2  # not the median, since the thing may be on screen most of the time
NEIGHBOUR_FRAMES = 6
MIN_NEIGHBOUR_FRAMES = 3  # even across a cut, since a moving camera can make an event of one frame


@dataclass(frozen=True)
class Timeline:
    """Where in `moments` a question's subject and its options are seen.

    Attributes:
        subject_scores: (moments,)
        option_scores: (moments, options), each option on its own.
    """

    config: VideoScaffoldConfig
    moments: Sequence[Moment]
    events: Sequence[Event]
    subject_scores: Tensor
    option_scores: Tensor

    @classmethod
    def of(
        cls, config: VideoScaffoldConfig, moments: Sequence[Moment], events: Sequence[Event], queries: Tensor
    ) -> "Timeline":
        """`queries` are the subject's and then the options'."""
        scores = score_moments(moments, events, queries)
        return cls(config, moments, events, scores[:, 0], scores[:, 1:])

    def sightings(self, scores: Tensor) -> list[Match]:
        """Every run of moments that shows the thing, best first, or none if it stands out nowhere."""
        best, base = float(scores.max()), float(scores.quantile(ORDINARY_QUANTILE))
        if best - base < self.config.pointed_margin or best < POSSIBLE_SCORE:
            return []
        return find_matches(self.moments, self.events, scores, base + SPAN_LEVEL * (best - base), base, len(scores))

    @cached_property
    def offered(self) -> list[list[Match]]:
        """For each option, the sightings that it fits better than any other option does."""
        fittest = self.option_scores.argmax(-1).tolist() if self.option_scores.numel() else []
        columns = enumerate(self.option_scores.unbind(-1))
        return [[match for match in self.sightings(scores) if fittest[match.peak] == i] for i, scores in columns]

    @property
    def clear_options(self) -> int:
        best = (self.option_scores[found[0].peak, index] for index, found in enumerate(self.offered) if found)
        return sum(bool(score >= CLEAR_SCORE) for score in best)

    @property
    def is_contested(self) -> bool:
        """Most options are clearly seen, so the question is not which of them is there."""
        return 2 * self.clear_options > max(2, len(self.offered))

    def each_option(self) -> dict[Moment, Span]:
        best = [found[0] for found in self.offered if found][: self.config.overview_frames]
        return {self.moments[match.peak]: span_of(self.moments, match) for match in best}

    def _frames(self, match: Match) -> dict[Moment, Span]:
        others = [match.members[index] for index in evenly(len(match.members), self.config.recall_frames + 1)]
        indices = [match.peak, *sorted(others, key=lambda index: -abs(index - match.peak))]
        shown = list(dict.fromkeys(indices))[: self.config.recall_frames]
        return {self.moments[index]: span_of(self.moments, match) for index in shown}

    def outermost(self, direction: int, question_scores: Tensor) -> dict[Moment, Span]:
        """The first (-1) or last (1) sighting of any option, or else of what the whole question describes."""
        matches = list(chain(*self.offered)) if self.clear_options > 1 else self.sightings(question_scores)
        return self._frames(max(matches, key=lambda match: direction * match.peak)) if matches else {}

    def beside(self, direction: int) -> dict[Moment, Span]:
        """What comes before (-1) or after (1) the subject: the next event, or the next option if that shows none."""
        offered, anchors = list(chain(*self.offered)), self.sightings(self.subject_scores)[:1]
        if not anchors or self.subject_scores.max() - self.subject_scores.median() < self.config.pointed_margin:
            return {}
        if self.subject_scores.max() < CLEAR_SCORE and any(anchors[0].peak in match.members for match in offered):
            return {}  # the question names no subject, and happens to resemble an option
        edge = anchors[0].members[-1 if direction > 0 else 0]
        beyond = range(edge + direction, len(self.moments) if direction > 0 else -1, direction)[:NEIGHBOUR_FRAMES]
        if not beyond:
            return {}
        owners = [index_at(self.events, self.moments[index].start_seconds) for index in beyond]
        same = beyond[: max(MIN_NEIGHBOUR_FRAMES, owners.count(owners[0]))]
        ahead = [match for match in offered if direction * (match.peak - edge) > 0]
        if self.clear_options and ahead and self.option_scores[list(same)].max() < POSSIBLE_SCORE:
            return self._frames(min(ahead, key=lambda match: direction * match.peak))
        shown = [same[index] for index in evenly(len(same), max(1, self.config.clip_frames - 1))]
        # Where options name other scenes, the subject's own frame could only mislead. Otherwise it shows what changes.
        shown = shown if self.clear_options > 1 else [*shown, edge]
        return on_their_own([self.moments[index] for index in shown])

    def appearances(self) -> dict[Moment, Span]:
        """A frame of each separate time that the subject is seen, in order of time."""
        spans: dict[Moment, Span] = {}
        last, end = None, -math.inf
        for match in sorted(self.sightings(self.subject_scores), key=lambda match: match.peak):
            span = span_of(self.moments, match)
            if last is None or span.start_seconds > end:
                last, spans[self.moments[match.peak]] = self.moments[match.peak], span
            spans[last], end = Span(spans[last].start_seconds, span.end_seconds), span.end_seconds
        return spans
