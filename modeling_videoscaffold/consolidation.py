"""Hierarchical Event Consolidation (HEC): an event is summed up around its most surprising member."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration import VideoScaffoldConfig
from .correction import Correction

TEMPERATURE = 0.1


class Consolidated(NamedTuple):
    essential: int  # index among the members
    summary: Tensor  # (tokens, width)
    coarse: Tensor  # (tokens, width), the members' mean


class CrossAttention(nn.Module):
    """Half the query, half what it finds by cosine attention. Untrained, the result stays in the inputs' space."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (Correction(width, width, hidden_size) for _ in range(3))

    def forward(self, query: Tensor, members: Tensor, weights: Tensor) -> Tensor:
        """(tokens, width) attends to (members, tokens, width). A member of weight 2 counts as two of weight 1."""
        context = members.flatten(0, 1)
        similarity = F.normalize(query + self.query(query)) @ F.normalize(context + self.key(context)).T
        attention = (similarity / TEMPERATURE + weights.log().repeat_interleave(members.shape[1])).softmax(-1)
        return (query + attention @ (context + self.value(context))) / 2


class EventConsolidator(nn.Module):
    def __init__(self, config: VideoScaffoldConfig, width: int) -> None:
        super().__init__()
        self.within = CrossAttention(width, config.correction_size)
        self.across = CrossAttention(width, config.correction_size)

    def forward(
        self, members: Tensor, errors: Tensor, weights: Tensor, child_summaries: Tensor | None = None
    ) -> Consolidated:
        """Consolidates one event.

        Args:
            members: Frames at level 1 and the children's coarse embeddings above it, (members, tokens, width).
            errors: Each member's prediction error at this level.
            weights: Each member's length in seconds.
            child_summaries: Above level 1, the children's summaries, shaped like `members`.
        """
        essential = int(errors.argmax())
        summary, others = members[essential], torch.arange(len(members)) != essential
        if others.any():
            summary = self.within(summary, members[others], weights[others])
        if child_summaries is not None:
            summary = self.across(summary, child_summaries, weights)
        return Consolidated(essential, summary, torch.tensordot(weights / weights.sum(), members, 1))
