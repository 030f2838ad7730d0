"""Hierarchical Event Consolidation (HEC): an event is summed up around its most surprising member."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from ..configuration import VideoScaffoldConfig
from .correction import Correction
from .timed import Timed

TEMPERATURE = 0.1  # cosines differ by tenths, so at 1 the attention would be a plain mean


class Consolidated(NamedTuple):
    essential: int  # index among the members
    summary: Tensor  # (tokens, width)
    coarse: Tensor  # (tokens, width), the members' mean


class Member(Protocol):
    """A frame, whose two embeddings are the same, or an event one level down."""

    @property
    def summary(self) -> Tensor: ...

    @property
    def coarse(self) -> Tensor: ...


class CrossAttention(nn.Module):
    """Cosine attention from the essential element's tokens. Untrained, the result stays in the inputs' space."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (Correction(width, width, hidden_size) for _ in range(3))

    def forward(self, query: Tensor, members: Tensor, weights: Tensor, apart_seconds: Tensor) -> Tensor:
        """(tokens, width) attends to (members, tokens, width). A member of weight 2 counts as two of weight 1."""
        context = members.flatten(0, 1)
        similarity = F.normalize(query + self.query(query)) @ F.normalize(context + self.key(context)).T
        attention = (similarity / TEMPERATURE + weights.log().repeat_interleave(members.shape[1])).softmax(-1)
        return attention @ (context + self.value(context))


class SharedQuery(nn.Module):
    """An ablation: one learned query, the same for every event, weighs the members at each token position."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.empty(width))
        self.value = Correction(width, width, hidden_size)

    def reset(self) -> None:
        init.zeros_(self.query)

    def forward(self, query: Tensor, members: Tensor, weights: Tensor, apart_seconds: Tensor) -> Tensor:
        scores = F.normalize(members, dim=-1) @ self.query.to(members) / TEMPERATURE + weights.log()[:, None]
        return (scores.softmax(0)[..., None] * (members + self.value(members))).sum(0)


class DistanceWeighting(nn.Module):
    """An ablation: members count for less the further in time they are from the essential one."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.value = Correction(width, width, hidden_size)

    def forward(self, query: Tensor, members: Tensor, weights: Tensor, apart_seconds: Tensor) -> Tensor:
        shares = F.normalize(weights / (1 + apart_seconds), p=1, dim=0)
        return torch.tensordot(shares, members + self.value(members), 1)


AGGREGATIONS = {"cross_attention": CrossAttention, "shared_query": SharedQuery, "distance": DistanceWeighting}
ANCHORS: dict[str, Callable[[Sequence[Timed], int], int]] = {
    "error": lambda members, level: max(range(len(members)), key=lambda index: members[index].errors[level]),
    "middle": lambda members, level: len(members) // 2,
    "random": lambda members, level: random.Random(members[0].start_seconds).randrange(len(members)),
}


class EventConsolidator(nn.Module):
    def __init__(self, config: VideoScaffoldConfig, width: int) -> None:
        super().__init__()
        self.anchor = config.anchor
        self.within = AGGREGATIONS[config.aggregation](width, config.correction_size)
        self.across = AGGREGATIONS[config.aggregation](width, config.correction_size)

    def forward(self, members: Sequence[Member], timings: Sequence[Timed], level: int) -> Consolidated:
        """Consolidates one event at `level`, counted from 0. Each step keeps half of what it had."""
        tokens, essential = torch.stack([member.coarse for member in members]), ANCHORS[self.anchor](timings, level)
        weights = tokens.new_tensor([timing.length_seconds for timing in timings])
        apart = tokens.new_tensor([abs(t.start_seconds - timings[essential].start_seconds) for t in timings])
        summary, others = tokens[essential], torch.arange(len(members)) != essential
        if others.any():
            summary = (summary + self.within(summary, tokens[others], weights[others], apart[others])) / 2
        if level > 0:
            children = torch.stack([member.summary for member in members])
            summary = (summary + self.across(summary, children, weights, apart)) / 2
        return Consolidated(essential, summary, torch.tensordot(weights / weights.sum(), tokens, 1))
