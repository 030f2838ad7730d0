"""What VideoScaffold needs to know about a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

Piece = str | Tensor  # prompt text, or a picture's tokens


class Family(ABC):
    """One family's sizes and prompt. `backbone` is always the stock model without its LM head.

    Attributes:
        defaults: Settings of `VideoScaffoldConfig` that suit the family better than the class's own.
    """

    defaults: Mapping[str, Any] = {}

    @abstractmethod
    def language_model(self, backbone: Any) -> nn.Module: ...

    @abstractmethod
    def reading_size(self, backbone: Any, height: int, width: int) -> tuple[int, int]:
        """The height and width at which the vision tower reads a picture."""

    @abstractmethod
    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each picture's tokens in the language model's space."""

    @abstractmethod
    def still_prompt(self, tokens: Tensor) -> list[Piece]: ...

    @abstractmethod
    def video_prompt(self, frames: Sequence[Tensor], seconds: Sequence[float], duration_seconds: float) -> list[Piece]:
        """What stands in the prompt in place of a video, in the form that the backbone was trained on."""
