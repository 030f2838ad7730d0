"""What trains: LoRA on the language model, and the new modules in full."""

import re
from collections.abc import Collection
from typing import Any

from peft import LoraConfig
from torch import nn
from transformers.pytorch_utils import Conv1D

from videoscaffold.modeling_videoscaffold import VideoScaffoldForConditionalGeneration

NEW_MODULES = ("segmenter", "consolidator", "interface")


def lora_config(
    model: VideoScaffoldForConditionalGeneration, target_modules: Collection[str] | None = None, **kwargs: Any
) -> LoraConfig:
    """A `LoraConfig` whose `target_modules`, by default all linear layers, are matched in the language model only.

    Names such as q_proj also occur in the vision tower and the event encoder, which stay frozen.
    """
    decoder = model.model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    linear = {
        name.rpartition(".")[2] for name, module in decoder.named_modules() if isinstance(module, nn.Linear | Conv1D)
    }
    names = linear - {"router"} if not target_modules or "all-linear" in target_modules else target_modules
    saved = [*(f"model.{name}" for name in NEW_MODULES), *(kwargs.pop("modules_to_save", None) or ())]
    if model.config.moe_location == "language_model":
        saved.append("mlp.router")
    pattern = rf"{re.escape(prefix)}\.(.*\.)?({'|'.join(map(re.escape, sorted(names)))})"
    return LoraConfig(**{"r": 16, "lora_alpha": 32, **kwargs}, target_modules=pattern, modules_to_save=saved)


def train_new_modules_only(model: VideoScaffoldForConditionalGeneration) -> None:
    model.requires_grad_(False)
    for name in NEW_MODULES:
        getattr(model.model, name).requires_grad_(True)
