"""The families of pretrained video-language models that VideoScaffold wraps."""

from typing import Any

from .family import Family, Piece
from .smolvlm import SmolVLM

FAMILIES: dict[str, Family] = {"smolvlm": SmolVLM()}


def family_of(config: Any) -> Family:
    if config.model_type not in FAMILIES:
        raise ValueError(
            f"VideoScaffold cannot wrap a model of type {config.model_type!r}. It supports: {', '.join(FAMILIES)}."
        )
    return FAMILIES[config.model_type]


__all__ = ["Family", "Piece", "family_of"]
