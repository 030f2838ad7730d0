"""The families of pretrained video-language models that VideoScaffold wraps."""

from typing import Any

from .components import Components, ComponentsConfig
from .family import Family, Piece
from .instructblip import InstructBlip
from .llava import Llava
from .qwen3_vl import Qwen3VL
from .smolvlm import SmolVLM

FAMILIES: dict[str, Family] = {
    "smolvlm": SmolVLM(),
    "llava": Llava(),
    "instructblip": InstructBlip(),
    "qwen3_vl": Qwen3VL(),
}


def family_of(config: Any) -> Family:
    if isinstance(config, ComponentsConfig):
        return Components()
    if config.model_type not in FAMILIES:
        raise ValueError(
            f"VideoScaffold cannot wrap a model of type {config.model_type!r}. It supports: {', '.join(FAMILIES)}."
            " For a plain language model, use from_components."
        )
    return FAMILIES[config.model_type]


__all__ = ["Family", "Piece", "family_of"]
