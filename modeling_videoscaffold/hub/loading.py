"""Builds a model around pretrained parts, and fits loading to the machine."""

import copy
import os
from collections.abc import Callable
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    ImageProcessingMixin,
    PreTrainedConfig,
    SiglipModel,
    SiglipTokenizer,
)

from videoscaffold.caching import Cache
from videoscaffold.identity import digest
from videoscaffold.processing.downloads import download_options, place_of
from videoscaffold.processing.templates import PLACEHOLDER

from ..backbone.unhooked import TOWER_TYPES, ComponentsConfig, Unhooked, finish_logits, tower_options, wrapper_for
from ..backbone.wrapper import Wrapper
from ..configuration import VideoScaffoldConfig, stored_config
from ..interface import qformer_weights
from ..memory.archive import Archive
from ..modeling import VideoScaffoldWatcher
from ..runtime.hardware import best_device, best_dtype, device_for, device_of
from ..runtime.sessions import note_origin

INITIAL_SEED = 0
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
    device = device_for(kwargs.get("device_map"))
    if (
        kwargs.get("device_map") is None and device.type != "cpu" and "WORLD_SIZE" not in os.environ
    ):  # else the trainer places it
        kwargs["device_map"] = device
    dtype = kwargs.pop("torch_dtype", None) or kwargs.get("dtype") or "auto"
    if dtype == "auto":
        dtype = torch.float32 if saved_dtype == torch.float32 else best_dtype(device)
    kwargs["dtype"] = dtype


def _tokenizer(name: str | os.PathLike[str], **options: Any) -> Any:
    """For a backbone without a placeholder: its tokenizer with one, as the processor will have it."""
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    tokenizer.add_tokens([PLACEHOLDER], special_tokens=True)
    return tokenizer


def load_stock(cls: type, name: str | os.PathLike[str], stored: PreTrainedConfig, kwargs: dict[str, Any]) -> Any:
    config = kwargs.pop("config", None)
    if not isinstance(config, VideoScaffoldConfig):
        config, kwargs = VideoScaffoldConfig.from_backbone(config or stored, **kwargs)
    wants_report = kwargs.pop("output_loading_info", False)
    loaded: Any = AutoModelForImageTextToText.from_pretrained(
        name, config=config.vlm_config, output_loading_info=True, **kwargs
    )
    stock, report = loaded
    note_origin(stock, name, **place_of(kwargs))
    model = wrap(cls, stock, copy.deepcopy(config), **place_of(kwargs))
    return (model, report) if wants_report else model


def wrap(cls: type, stock: Any, config: VideoScaffoldConfig, **place: Any) -> Any:
    """Puts the event encoder and the new modules around a loaded backbone, whose weights are shared, not copied."""
    wrapper, config.name_or_path = wrapper_for(stock), stock.name_or_path
    if not wrapper.is_hooked:  # InstructBLIP's files lack these ids, or have them wrong
        tokenizer = _tokenizer(stock.name_or_path, **place)
        stock.config.image_token_id = tokenizer.get_added_vocab()[PLACEHOLDER]
        stock.generation_config.update(eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id)
    return _assemble(cls, config, wrapper, stock, place)


def load_components(cls: type, vision_model: str, text_model: str, kwargs: dict[str, Any]) -> Any:
    options, place = download_options(kwargs), place_of(kwargs)
    tower_config = AutoConfig.from_pretrained(vision_model, **options)
    tower_config = getattr(tower_config, "vision_config", tower_config)
    if tower_config.model_type not in TOWER_TYPES:
        raise ValueError(f"vision_model must be one of {', '.join(TOWER_TYPES)}, got {tower_config.model_type!r}.")
    pictures, _ = ImageProcessingMixin.get_image_processor_dict(vision_model, **options)
    size = pictures.get("crop_size") or pictures["size"]
    text_config = AutoConfig.from_pretrained(text_model, **place)
    parts = ComponentsConfig(
        vision_config=tower_config,
        text_config=text_config,
        vision_model=vision_model,
        text_model=text_model,
        image_token_id=_tokenizer(text_model, **place).get_added_vocab()[PLACEHOLDER],
        picture_size=size if isinstance(size, int) else max(size.values()),
        picture_mean=pictures["image_mean"],
        picture_std=pictures["image_std"],
        tie_word_embeddings=getattr(text_config, "tie_word_embeddings", False),
    )
    config, kwargs = VideoScaffoldConfig.from_backbone(parts, **kwargs)
    causal_lm = AutoModelForCausalLM.from_pretrained(text_model, **kwargs)
    _check_head(causal_lm)
    note_origin(causal_lm, text_model, **place)
    tower = AutoModel.from_pretrained(
        vision_model, config=tower_config, dtype=causal_lm.dtype, **tower_options(tower_config), **options
    ).to(causal_lm.device)
    parts.vision_config, parts.text_config = tower.config, causal_lm.config
    parts._attn_implementation_internal = "eager"  # of no use to the container, and so not forced on its parts
    return _assemble(cls, config, Unhooked.of_components(parts, tower, causal_lm), causal_lm, place)


@torch.no_grad()
def _check_head(causal_lm: Any) -> None:
    """The language model is used as a body and a head, so refuse one that does more between or after them."""
    ids = torch.arange(4, device=causal_lm.device)[None]
    hidden = causal_lm.base_model(input_ids=ids).last_hidden_state
    ours = finish_logits(causal_lm.config, causal_lm.get_output_embeddings()(hidden))
    if not torch.allclose(ours.float(), causal_lm(input_ids=ids).logits.float(), rtol=0.02, atol=1e-3):
        raise ValueError(f"{type(causal_lm).__name__} changes its logits in a way that VideoScaffold does not know.")


def around_siglip(build: Callable[[SiglipModel], Any], config: VideoScaffoldConfig, **options: Any) -> Any:
    """Loads the event encoder, and has `build` put the new modules around it."""
    name, settings = config.event_encoder, config.event_encoder_config
    siglip = SiglipModel.from_pretrained(name, config=settings, dtype=config.dtype, **options)  # type: ignore[arg-type]
    config.event_encoder_config = siglip.config
    with torch.random.fork_rng(devices=[]):  # the same parts always give the same model
        torch.default_generator.manual_seed(INITIAL_SEED)
        model = build(siglip)
    archive = Archive(Cache("weights"), digest([note_origin(siglip, name, **options), siglip.dtype]))
    model.base_model.event_encoder.calibrate(lambda: SiglipTokenizer.from_pretrained(name, **options), archive)
    return model.eval()


def load_watcher(name: str, **kwargs: Any) -> VideoScaffoldWatcher:
    """All that watches and searches, without the weights of the stock backbone that is named."""
    suit_hardware(kwargs)
    config, _ = VideoScaffoldConfig.from_backbone(kwargs.pop("config", None) or stored_config(name, kwargs), **kwargs)
    config.name_or_path, config.dtype, device = name, kwargs["dtype"], kwargs.get("device_map") or "cpu"
    model = around_siglip(lambda siglip: VideoScaffoldWatcher(config, siglip), config, **download_options(kwargs))
    model.loaded_from = place_of(kwargs)
    return model.to(best_device() if device == "auto" else device)


def _assemble(cls: type, config: VideoScaffoldConfig, wrapper: Wrapper, source: Any, place: dict[str, Any]) -> Any:
    """`source` is the loaded model that the language model came from, with its placement and generation settings."""
    backbone, options = wrapper.body, download_options(place)
    config.vlm_config, config.dtype = backbone.config, source.dtype
    config._attn_implementation_internal = source.config._attn_implementation
    model = around_siglip(lambda siglip: cls(config, wrapper, siglip), config, **options)
    inner, model.loaded_from = model.model, place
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
    return model
