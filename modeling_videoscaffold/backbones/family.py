"""What VideoScaffold needs to know about a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForImageTextToText, PreTrainedModel

Piece = str | Tensor  # prompt text, or a picture's tokens


class Family(ABC):
    """One family's parts, sizes, prompt and positions. `backbone` is always the stock model without its LM head."""

    def defaults(self, config: Any) -> dict[str, Any]:
        """Settings of `VideoScaffoldConfig` that suit this backbone better than the class's own."""
        return {}

    def build(self, config: Any) -> tuple[PreTrainedModel, nn.Module]:
        """A backbone and an LM head with random weights."""
        return self.split(AutoModelForImageTextToText.from_config(config))

    def split(self, stock: Any) -> tuple[PreTrainedModel, nn.Module]:
        return stock.base_model, stock.get_output_embeddings()

    def language_model(self, backbone: Any) -> nn.Module:
        return backbone.language_model

    def vision_weights(self, backbone: Any) -> list[nn.Parameter]:
        """The tower's and the connector's."""
        language = set(self.language_model(backbone).parameters())
        return [weights for weights in backbone.parameters() if weights not in language]

    def token_width(self, config: Any) -> int:
        """The width of what `encode` returns."""
        return config.get_text_config().hidden_size

    def reading_size(self, config: Any, height: int, width: int) -> tuple[int, int]:
        """The height and width at which the vision tower reads a picture."""
        return config.vision_config.image_size, config.vision_config.image_size

    @abstractmethod
    def patches(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each picture's tokens from the vision tower, (tokens, tower width)."""

    @abstractmethod
    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each picture's tokens from the pretrained connector, (..., token width)."""

    def still_prompt(self, tokens: Tensor) -> list[Piece]:
        return [tokens]

    def video_prompt(self, frames: Sequence[Tensor], seconds: Sequence[float], duration_seconds: float) -> list[Piece]:
        """What stands in the prompt in place of a video, in the form that the backbone was trained on."""
        return list(frames)

    def decoder_inputs(self, config: Any, rows: Sequence[Sequence[Tensor]], mask: Tensor) -> dict[str, Tensor]:
        """The language model's inputs for prompts given as runs of text and pictures, to be padded on the left."""
        return {
            "inputs_embeds": pad_left([torch.cat(list(row)) for row in rows]),
            "position_ids": count_positions(mask),
        }

    def decoder_options(self, layer_residuals: Tensor) -> dict[str, Any]:
        """The language model's keywords for a `layer_residuals` that `decoder_inputs` returned."""
        raise ValueError(f"{type(self).__name__} takes no layer_residuals.")


def pad_left(rows: list[Tensor]) -> Tensor:
    return pad_sequence(rows, batch_first=True, padding_side="left")


def count_positions(mask: Tensor) -> Tensor:
    return (mask.cumsum(-1) - 1).clamp(min=0)
