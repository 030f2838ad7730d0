"""The two backbones that the stock hook cannot serve: one joined from components, and InstructBLIP."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from huggingface_hub.dataclasses import strict
from PIL import Image
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    InstructBlipModel,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.configuration_utils import SubConfigSpec
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from transformers.modeling_outputs import MultimodalBaseModelOutputWithPast

from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.processor import COMPONENTS
from videoscaffold.processing.stock import Inputs

from ..events.pixels import from_pixels, normalise
from .wrapper import Wrapper

TOWER_TYPES = ("clip_vision_model", "siglip_vision_model", "dinov2", "vit")


@strict
class ComponentsConfig(PreTrainedConfig):
    model_type = COMPONENTS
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


class Unhooked(Wrapper):
    """A vision tower beside a causal language model, which is given embeddings."""

    is_hooked = False

    def __init__(self, body: PreTrainedModel, causal_lm: Any) -> None:
        super().__init__(causal_lm)
        self.body = body

    @classmethod
    def of_components(cls, config: ComponentsConfig, tower: nn.Module, causal_lm: Any) -> Unhooked:
        return cls(ComponentsModel(config, tower, causal_lm.base_model), causal_lm)

    @classmethod
    def of_instructblip(cls, stock: Any) -> Unhooked:
        """The stock class holds a whole causal LM, so its parts move into the class that holds only the body."""
        with torch.device("meta"):
            body = InstructBlipModel(stock.config)
        for name in ("vision_model", "query_tokens", "qformer", "language_projection"):
            setattr(body, name, getattr(stock, name))
        body.language_model, body._is_hf_initialized = stock.language_model.base_model, True
        return cls(body, stock.language_model)

    def placeholder_id(self, processor: VideoScaffoldProcessor) -> int:
        return self.body.config.image_token_id

    def layout(self, processor: VideoScaffoldProcessor, size: tuple[int, int]) -> Inputs:
        return {"input_ids": torch.tensor([[self.body.config.image_token_id]])}

    def look(self, processor: VideoScaffoldProcessor, pictures: Sequence[Image.Image], patches: bool = False) -> Tensor:
        body, config, pixels = self.body, self.body.config, [from_pixels(np.array(picture)) for picture in pictures]
        if isinstance(config, ComponentsConfig):
            statistics: Any = (config.picture_mean, config.picture_std)
            return body.vision_tower(normalise(pixels, config.picture_size, body.vision_tower, *statistics))[0]
        tower = body.vision_model
        tokens = tower(normalise(pixels, tower.config.image_size, tower, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD))[0]
        if not patches:  # its Q-Former gets no instruction, so that a frame's tokens serve every question
            queries = body.query_tokens.expand(len(pictures), -1, -1)
            hidden = body.qformer(input_ids=None, query_embeds=queries, encoder_hidden_states=tokens)[0]
            tokens = body.language_projection(hidden.to(tokens.dtype))
        return tokens

    def run(self, **inputs: Any) -> MultimodalBaseModelOutputWithPast:
        return self.decoder(**inputs, return_dict=True)


def wrapper_for(stock: Any) -> Wrapper:
    return Unhooked.of_instructblip(stock) if stock.config.model_type == "instructblip" else Wrapper(stock)


def random_wrapper(config: Any) -> Wrapper:
    if not isinstance(config, ComponentsConfig):
        return wrapper_for(AutoModelForImageTextToText.from_config(config))
    tower = AutoModel.from_config(config.vision_config, **tower_options(config.vision_config))
    return Unhooked.of_components(config, tower, AutoModelForCausalLM.from_config(config.text_config))


AutoConfig.register(ComponentsConfig.model_type, ComponentsConfig)
