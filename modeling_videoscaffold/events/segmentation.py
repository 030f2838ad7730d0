"""Elastic-Scale Event Segmentation (EES): an event ends where the next token is not as predicted."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..configuration import VideoScaffoldConfig
from .correction import Correction


def prediction_error(predicted: Tensor, actual: Tensor) -> Tensor:
    """One minus the cosine, averaged over tokens: (..., tokens, width) -> (...)."""
    return 1 - F.cosine_similarity(predicted, actual, dim=-1).mean(-1)


def last_received(tokens: Sequence[Tensor], length: int) -> Tensor:
    """The last `length` tokens, the oldest repeated while there are fewer: (length, tokens, width)."""
    recent = list(tokens[-length:])
    return torch.stack([recent[0]] * (length - len(recent)) + recent)


class Level(nn.Module):
    """One level's abstraction Φ and predictor Ψ, each a fixed rule plus a correction.

    Level 1 expects the last frame again. Higher levels expect the mean of the last events, so a return to an earlier
    shot is no surprise to them.
    """

    def __init__(self, config: VideoScaffoldConfig, widths: Sequence[int]) -> None:
        """`widths` are those of the tokens at each level up to this one."""
        super().__init__()
        self.level, width = len(widths), widths[-1]
        self.abstraction = Correction(config.history_length * width, width, config.correction_size)
        self.predictor = Correction(sum(widths), width, config.correction_size)

    def rule(self, history: Tensor) -> Tensor:
        return history[..., -1, :, :] if self.level == 1 else history.mean(-3)

    def abstract(self, history: Tensor) -> Tensor:
        """Φ: (..., history, tokens, width) -> (..., tokens, width)."""
        return self.rule(history) + self.abstraction(history.transpose(-3, -2).flatten(-2))

    def forward(self, history: Tensor, below: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
        """This level's abstraction, and Ψ's prediction from it and from the abstractions of the levels below."""
        own = self.abstract(history)
        seen = [*(z.mean(-2, keepdim=True).expand(*own.shape[:-1], -1) for z in below), own]
        return own, own + self.predictor(torch.cat(seen, -1))


class EventSegmenter(nn.Module):
    """The predictors of all levels. Level 1 works on frames' patch tokens, the others on consolidated events."""

    def __init__(self, config: VideoScaffoldConfig, glimpse_width: int, width: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(Level(config, [glimpse_width, *[width] * i]) for i in range(config.num_levels))

    def forward(self, history: Tensor, actual: Tensor, below: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
        """The abstraction and the prediction error at the level above those in `below`.

        Args:
            history: What the level last received, (..., history, tokens, width).
            actual: What came next, (..., tokens, width).
            below: The abstractions of the lower levels, lowest first.
        """
        abstraction, predicted = self.levels[len(below)](history, below)
        return abstraction, prediction_error(predicted, actual)

    def loss(self, level: int, history: Tensor, actual: Tensor, error: Tensor, threshold: float) -> Tensor:
        """The error, except where the fixed rule sees a boundary: there, how far it has fallen below the rule's.

        A predictor rewarded for guessing across cuts would drift to an average picture, and the cuts would vanish.
        """
        predictor: Any = self.levels[level]
        rule_error = prediction_error(predictor.rule(history), actual)
        return torch.where(rule_error > threshold, F.relu(rule_error - error), error).flatten()
