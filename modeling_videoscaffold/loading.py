"""Builds a model around a stock backbone, and fits loading to the machine."""

import copy
import os
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoTokenizer, PreTrainedConfig, PreTrainedModel, SiglipModel

from .configuration import VideoScaffoldConfig, download_options
from .hardware import best_device, best_dtype

INITIAL_SEED = 0
PLACEMENT_ATTRIBUTES = ("hf_device_map", "hf_quantizer", "is_quantized", "quantization_method")


def suit_hardware(kwargs: dict[str, Any], saved_dtype: Any) -> None:
    """Fills in `device_map` and `dtype` where the caller left them open.

    A stock backbone gets the fastest dtype. A VideoScaffold checkpoint keeps the one it was saved in, unless that is
    a half precision that the machine lacks.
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


def load_stock(cls: type, name: str | os.PathLike[str], stored: PreTrainedConfig, kwargs: dict[str, Any]) -> Any:
    config = kwargs.pop("config", None)
    if not isinstance(config, VideoScaffoldConfig):
        config, kwargs = VideoScaffoldConfig.from_backbone(config or stored, **kwargs)
    wants_report = kwargs.pop("output_loading_info", False)
    stock, report = AutoModelForImageTextToText.from_pretrained(
        name, config=config.vlm_config, output_loading_info=True, **kwargs
    )
    model = wrap(cls, stock, copy.deepcopy(config), **download_options(kwargs))
    return (model, report) if wants_report else model


def wrap(cls: type, stock: PreTrainedModel, config: VideoScaffoldConfig, **options: Any) -> Any:
    """Puts the event encoder and the new modules around a loaded backbone, whose weights are shared, not copied."""
    siglip = SiglipModel.from_pretrained(
        config.event_encoder, config=config.event_encoder_config, dtype=stock.dtype, **options
    )
    config.vlm_config, config.event_encoder_config = stock.config, siglip.config
    config.dtype, config.name_or_path = stock.dtype, stock.name_or_path
    config._attn_implementation_internal = stock.config._attn_implementation
    with torch.random.fork_rng(devices=[]):  # the same backbone always gives the same model
        torch.default_generator.manual_seed(INITIAL_SEED)
        model = cls(config, stock, siglip)
    model.model.event_encoder.calibrate(
        AutoTokenizer.from_pretrained(config.event_encoder, config=siglip.config, **options)
    )
    for module in model.model.children():
        if module is not model.model.backbone:
            module.to(stock.device)
    for attribute in PLACEMENT_ATTRIBUTES:
        if hasattr(stock, attribute):
            setattr(model, attribute, getattr(stock, attribute))
    model.generation_config = copy.deepcopy(stock.generation_config)
    model.generation_config.update(use_cache=True, _from_model_config=False)
    return model.eval()
