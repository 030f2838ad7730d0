"""Inside one scene all frames show the same things, so a text is found by where it fits better than usual."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from videoscaffold.processing.hints import Hint

from ..batching import evenly
from ..events.timed import index_at
from ..memory.matching import Match, Search, on_their_own
from ..memory.track import Clue
from .evidence import Evidence
from .overview import is_one_scene
from .windows import ForgottenError

STEP_LEVEL = 0.2  # frames count for a step if they score this far up from an ordinary one to the best
NEXT_FRAMES = 5  # how far "right after" reaches
THEN = 1.0  # what an option's log-probability gains for each standard deviation by which it fits better then


@dataclass(frozen=True)
class Steps:
    search: Search

    @cached_property
    def edges(self) -> list[int]:
        """Where each event begins among the moments, and where the last ends."""
        owners = [index_at(self.search.tree[0], moment.start_seconds) for moment in self.search.moments]
        return [i for i, owner in enumerate(owners) if not i or owner != owners[i - 1]] + [len(owners)]

    @property
    def exist(self) -> bool:
        return len(self.edges) > 2 and not self.search.is_clip and is_one_scene(self.search.moments)

    @cached_property
    def _looks(self) -> Tensor:
        """The mean over a frame's regions is steadier than the best of them."""
        return torch.stack([torch.cat([m.embedding, m.look.regions.float()]).mean(0) for m in self.search.moments])

    def scores(self, text: str) -> Tensor:
        return self._looks @ self.search.embed([text]).mean(0)

    def match(self, text: str) -> Match:
        """The run of whole events that fits best."""
        scores = self.scores(text)
        sums = F.pad((scores - scores.median().lerp(scores.max(), STEP_LEVEL)).cumsum(0), (1, 0))[self.edges]
        lowest, firsts = sums[:-1].cummin(0)
        last = int((sums[1:] - lowest).argmax())
        members = range(self.edges[int(firsts[last])], self.edges[last + 1])
        return Match(members[int(scores[members].argmax())], members)

    def located(self) -> list[Clue]:
        match, moments = self.match(self.search.question.stem), self.search.moments
        clue = self.search.clue(match, score=float(self.search.scores[match.peak]))
        early = moments[match.peak].length_seconds / 2  # a change is seen at the first frame after it
        start = clue.start_seconds - early * (match.members.start > 0)
        end = clue.end_seconds - early * (match.members.stop < len(moments))
        return [clue._replace(start_seconds=max(start, self.search.view.start_seconds), end_seconds=end)]

    def seconds_of(self, texts: Sequence[str]) -> list[float]:
        """For each text, the mean time of the frames that fit it better than they fit the others."""
        scores = torch.stack(list(map(self.scores, texts)))
        scores = F.normalize(scores - scores.mean(1, keepdim=True))
        weights = F.normalize((scores - scores.mean(0)).clamp(min=0) ** 2, p=1)
        return (weights @ torch.tensor([float(moment.start_seconds) for moment in self.search.moments])).tolist()

    def beside(self, evidence: Evidence, hint: Hint, direction: int) -> Evidence | None:
        """The frames before (-1) or after (1) the subject's step, and the options that fit them."""
        members, count = self.match(hint.subject).members, len(self.search.moments)
        edge = members[-1 if direction > 0 else 0]
        if not (beyond := range(edge + direction, count if direction > 0 else -1, direction)[:NEXT_FRAMES]):
            return None
        earlier, later = (self.search.moments[index] for index in sorted((edge, beyond[0])))
        if earlier.end_seconds < later.start_seconds:
            raise ForgottenError(earlier.end_seconds, later.start_seconds)
        shown = on_their_own([self.search.moments[i] for i in evenly([edge, *beyond], self.search.counts.clip)])
        options = map(self.scores, self.search.question.bare_options)
        leaning = [THEN * float((own[beyond].mean() - own.mean()) / (own.std() + 1e-6)) for own in options]
        return replace(evidence, clues=shown, leaning=leaning)
