"""Loads a LoRA adapter together with the model that it was trained on."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import nn
from transformers.utils import CONFIG_NAME, cached_file

from videoscaffold.processing.downloads import place_of

from ..configuration import VideoScaffoldConfig
from ..runtime.sessions import note_origin

ADAPTER_CONFIG_NAME = "adapter_config.json"


def _place(kwargs: dict[str, Any]) -> dict[str, Any]:
    revision = kwargs.get("revision")
    return place_of({**kwargs, "revision": getattr(revision, "initial", revision)})  # pipeline() pins the base's commit


def adapter_base(name: str | os.PathLike[str], kwargs: dict[str, Any]) -> str | None:
    """The model under the adapter at `name`, or None if that is no adapter."""
    quiet = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    file = cached_file(name, ADAPTER_CONFIG_NAME, **_place(kwargs), **quiet)
    if file is None:
        return None
    base = json.loads(Path(file).read_text(encoding="utf-8")).get("base_model_name_or_path")
    if not base:
        raise ValueError(f"The adapter {name} does not name its base model.")
    return base


def load_adapter(cls: Any, name: str | os.PathLike[str], base: str, kwargs: dict[str, Any]) -> Any:
    """The base with the adapter merged in, which is an ordinary model. A quantised base keeps it unmerged."""
    if not find_spec("peft"):
        raise ImportError(
            f'{name} is an adapter, which needs PEFT. In a clone of the project, run: pip install ".[train]"'
        )
    from peft import PeftModel

    place = _place(kwargs)
    kwargs = {
        key: value for key, value in kwargs.items() if key not in ("revision", "subfolder", "config", "adapter_kwargs")
    }
    text_model = None
    if cached_file(name, CONFIG_NAME, **place, _raise_exceptions_for_missing_entries=False):
        config: Any = VideoScaffoldConfig.from_pretrained(name, **place)
        kwargs, text_model = {**config.settings, **kwargs}, getattr(config.vlm_config, "text_model", None)
    if base == text_model:
        model = cls.from_components(config.vlm_config.vision_model, base, **kwargs)
    else:
        model = cls.from_pretrained(base, **kwargs)
    adapted: Any = PeftModel.from_pretrained(model, name, **place)
    model = adapted.get_base_model() if getattr(model, "is_quantized", False) else adapted.merge_and_unload()
    model.name_or_path = model.config.name_or_path = os.fspath(name)
    model.loaded_from = place
    note_origin(nn.ModuleList([model.model.get_decoder(), model.lm_head]), name, ADAPTER_CONFIG_NAME, **place)
    model.config.has_lora = True  # for the card, since merged weights do not show it
    return model.eval()
