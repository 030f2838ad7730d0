"""A backbone put together from an image encoder and any causal language model. It has no pretrained connector."""

from collections.abc import Sequence
from typing import Any

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel
from transformers.configuration_utils import SubConfigSpec

from ..pictures import normalise
from .family import Family

TOWER_TYPES = ("clip_vision_model", "siglip_vision_model", "dinov2", "vit")


@strict
class ComponentsConfig(PreTrainedConfig):
    model_type = "videoscaffold_components"
    sub_configs_defaults = {  # noqa: RUF012
        "vision_config": SubConfigSpec(config_class=AutoConfig, model_type="siglip_vision_model"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="llama"),
    }

    vision_config: dict | PreTrainedConfig | None = None
    text_config: dict | PreTrainedConfig | None = None
    vision_model: str = ""
    text_model: str = ""
    image_token_id: int = 0
    picture_size: int = 224
    picture_mean: list[float | int] | None = None
    picture_std: list[float | int] | None = None
    tie_word_embeddings: bool = False


class ComponentsModel(PreTrainedModel):
    config: ComponentsConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True

    def __init__(self, config: ComponentsConfig, vision_tower: nn.Module, language_model: nn.Module) -> None:
        super().__init__(config)
        self.vision_tower, self.language_model = vision_tower, language_model
        self.post_init()


def tower_options(config: Any) -> dict[str, Any]:
    return {"add_pooling_layer": False} if config.model_type == "vit" else {}


def finish_logits(config: Any, logits: Tensor) -> Tensor:
    """What some causal LMs do after their head: Cohere and Granite scale the logits, and Gemma 2 caps them."""
    if (scale := (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)) != 1:
        logits = logits * scale
    cap = getattr(config, "final_logit_softcapping", None)
    return torch.tanh(logits / cap) * cap if cap else logits


class Components(Family):
    def defaults(self, config: Any) -> dict[str, Any]:
        return {"interface": "qformer", "qformer_input": "patches"}

    def build(self, config: Any) -> tuple[PreTrainedModel, nn.Module]:
        tower = AutoModel.from_config(config.vision_config, **tower_options(config.vision_config))
        return self.join(config, tower, AutoModelForCausalLM.from_config(config.text_config))

    def join(self, config: Any, tower: nn.Module, causal_lm: Any) -> tuple[PreTrainedModel, nn.Module]:
        return ComponentsModel(config, tower, causal_lm.base_model), causal_lm.get_output_embeddings()

    def reading_size(self, config: Any, height: int, width: int) -> tuple[int, int]:
        return config.picture_size, config.picture_size

    def patches(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        config, tower = backbone.config, backbone.vision_tower
        pixels = normalise(pictures, (config.picture_size,) * 2, tower, config.picture_mean, config.picture_std)
        return tower(pixels).last_hidden_state.unbind()

    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        raise ValueError("A model built from components has no pretrained connector. Choose another `interface`.")


AutoConfig.register(ComponentsConfig.model_type, ComponentsConfig)
