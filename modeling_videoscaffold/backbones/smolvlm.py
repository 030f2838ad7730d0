"""SmolVLM and SmolVLM2."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from num2words import num2words
from torch import Tensor, nn

from ..pictures import normalise
from .family import Family, Piece


class SmolVLM(Family):
    def language_model(self, backbone: Any) -> nn.Module:
        return backbone.text_model

    def patches(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        tower = backbone.vision_model
        return tower(normalise(pictures, (tower.config.image_size,) * 2, tower)).last_hidden_state.unbind()

    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        return backbone.connector(torch.stack(list(self.patches(backbone, pictures)))).unbind()

    def still_prompt(self, tokens: Tensor) -> list[Piece]:
        return ["<fake_token_around_image><global-img>", tokens, "<fake_token_around_image>"]

    def video_prompt(self, frames: Sequence[Tensor], seconds: Sequence[float], duration_seconds: float) -> list[Piece]:
        count, clock = num2words(len(frames)), timedelta(seconds=int(duration_seconds))
        pieces: list[Piece] = [
            f" You are provided the following series of {count} frames from a {clock} [H:MM:SS] video.\n"
        ]
        for tokens, time in zip(frames, seconds, strict=True):
            pieces += [f"\nFrame from {int(time // 60):02d}:{int(time % 60):02d}:", *self.still_prompt(tokens)]
        return pieces
