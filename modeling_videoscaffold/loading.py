"""Builds a model around pretrained parts, and fits loading to the machine."""

import copy
import os
from typing import Any

import torch
from torch import nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    ImageProcessingMixin,
    PreTrainedConfig,
    PreTrainedModel,
    SiglipModel,
    SiglipTokenizer,
)

from . import qformer_weights
from .backbones import family_of
from .backbones.components import TOWER_TYPES, Components, ComponentsConfig, finish_logits, tower_options
from .configuration import VideoScaffoldConfig, download_options
from .hardware import best_device, best_dtype, device_of

INITIAL_SEED = 0
PLACEHOLDER = "<image>"
QUANTISATION_ATTRIBUTES = (
    "hf_quantizer",
    "is_quantized",
    "quantization_method",
    "is_loaded_in_4bit",
    "is_loaded_in_8bit",
)


def suit_hardware(kwargs: dict[str, Any], saved_dtype: Any = None) -> None:
    """Fills in `device_map` and `dtype` where the caller left them open.

    The dtype is the fastest that the device has, except that a VideoScaffold checkpoint saved in float32 stays so.
    """
    placement = kwargs.get("device_map")
    device = torch.device("cpu") if str(placement) == "cpu" else best_device()
    is_placed_later = "_from_pipeline" in kwargs or "WORLD_SIZE" in os.environ
    if placement is None and device.type != "cpu" and not is_placed_later:
        kwargs["device_map"] = device
    dtype = kwargs.pop("torch_dtype", None) or kwargs.get("dtype") or "auto"
    if dtype == "auto":
        dtype = torch.float32 if saved_dtype == torch.float32 else best_dtype(device)
    kwargs["dtype"] = dtype


def _placeholder_id(name: str | os.PathLike[str], **options: Any) -> int:
    """For a backbone without a placeholder: the id that the processor's tokenizer will give one."""
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    tokenizer.add_tokens([PLACEHOLDER], special_tokens=True)
    return tokenizer.get_added_vocab()[PLACEHOLDER]


def load_stock(cls: type, name: str | os.PathLike[str], stored: PreTrainedConfig, kwargs: dict[str, Any]) -> Any:
    config = kwargs.pop("config", None)
    if not isinstance(config, VideoScaffoldConfig):
        config, kwargs = VideoScaffoldConfig.from_backbone(config or stored, **kwargs)
    wants_report = kwargs.pop("output_loading_info", False)
    loaded: Any = AutoModelForImageTextToText.from_pretrained(
        name, config=config.vlm_config, output_loading_info=True, **kwargs
    )
    stock, report = loaded
    model = wrap(cls, stock, copy.deepcopy(config), **download_options(kwargs))
    return (model, report) if wants_report else model


def wrap(cls: type, stock: Any, config: VideoScaffoldConfig, **options: Any) -> Any:
    """Puts the event encoder and the new modules around a loaded backbone, whose weights are shared, not copied."""
    if stock.config.image_token_id is None:
        stock.config.image_token_id = _placeholder_id(stock.name_or_path, **options)
    config.name_or_path = stock.name_or_path
    return _assemble(cls, config, *family_of(stock.config).split(stock), stock, options)


def load_components(cls: type, vision_model: str, text_model: str, kwargs: dict[str, Any]) -> Any:
    options = download_options(kwargs)
    tower_config = AutoConfig.from_pretrained(vision_model, **options)
    tower_config = getattr(tower_config, "vision_config", tower_config)
    if tower_config.model_type not in TOWER_TYPES:
        raise ValueError(f"vision_model must be one of {', '.join(TOWER_TYPES)}, got {tower_config.model_type!r}.")
    pictures, _ = ImageProcessingMixin.get_image_processor_dict(vision_model, **options)
    size = pictures.get("crop_size") or pictures["size"]
    text_config = AutoConfig.from_pretrained(text_model, **options)
    parts = ComponentsConfig(
        vision_config=tower_config,
        text_config=text_config,
        vision_model=vision_model,
        text_model=text_model,
        image_token_id=_placeholder_id(text_model, **options),
        picture_size=size if isinstance(size, int) else max(size.values()),
        picture_mean=pictures["image_mean"],
        picture_std=pictures["image_std"],
        tie_word_embeddings=getattr(text_config, "tie_word_embeddings", False),
    )
    config, kwargs = VideoScaffoldConfig.from_backbone(parts, **kwargs)
    causal_lm = AutoModelForCausalLM.from_pretrained(text_model, **kwargs)
    _check_head(causal_lm)
    tower = AutoModel.from_pretrained(
        vision_model, config=tower_config, dtype=causal_lm.dtype, **tower_options(tower_config), **options
    ).to(causal_lm.device)
    parts.vision_config, parts.text_config = tower.config, causal_lm.config
    parts._attn_implementation_internal = "eager"  # of no use to the container, and so not forced on its parts
    return _assemble(cls, config, *Components().join(parts, tower, causal_lm), causal_lm, options)


@torch.no_grad()
def _check_head(causal_lm: Any) -> None:
    """The language model is used as a body and a head, so refuse one that does more between or after them."""
    ids = torch.arange(4, device=causal_lm.device)[None]
    hidden = causal_lm.base_model(input_ids=ids).last_hidden_state
    ours = finish_logits(causal_lm.config, causal_lm.get_output_embeddings()(hidden))
    if not torch.allclose(ours.float(), causal_lm(input_ids=ids).logits.float(), rtol=0.02, atol=1e-3):
        raise ValueError(f"{type(causal_lm).__name__} changes its logits in a way that VideoScaffold does not know.")


def _assemble(
    cls: type,
    config: VideoScaffoldConfig,
    backbone: PreTrainedModel,
    head: nn.Module,
    source: Any,
    options: dict[str, Any],
) -> Any:
    """`source` is the loaded model that the language model came from, with its placement and generation settings."""
    assert isinstance(config.event_encoder_config, PreTrainedConfig)
    siglip = SiglipModel.from_pretrained(
        config.event_encoder, config=config.event_encoder_config, dtype=source.dtype, **options
    )
    config.vlm_config, config.event_encoder_config, config.dtype = backbone.config, siglip.config, source.dtype
    config._attn_implementation_internal = source.config._attn_implementation
    with torch.random.fork_rng(devices=[]):  # the same parts always give the same model
        torch.default_generator.manual_seed(INITIAL_SEED)
        model = cls(config, backbone, head, siglip)
    inner = model.model
    inner.event_encoder.calibrate(SiglipTokenizer.from_pretrained(config.event_encoder, **options))
    if config.qformer_init != "random" and inner.interface.qformer:
        qformer_weights.initialise(inner.interface, config.qformer_init, backbone, **options)
    for module in inner.children():
        if module is not backbone:
            module.to(device_of(source))
    for attribute in ("hf_device_map", *QUANTISATION_ATTRIBUTES):
        if hasattr(source, attribute):
            setattr(model, attribute, getattr(source, attribute))
    model.generation_config = copy.deepcopy(source.generation_config)
    model.generation_config.update(use_cache=True, _from_model_config=False)
    return model.eval()
