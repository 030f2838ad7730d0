"""The model card of a checkpoint or an adapter. The project's model_card.md is that of the default model."""

from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub import ModelCard, ModelCardData

from videoscaffold.processing.downloads import DEFAULT_BACKBONE

from ..configuration import VideoScaffoldConfig

if TYPE_CHECKING:
    from ..generation import VideoScaffoldForConditionalGeneration

TEMPLATE = Path(__file__).with_name("card_template.md")


def _public(name: str | None) -> str | None:
    """A Hub id. A local path means nothing to others, and can give away a user's name."""
    return None if not name or Path(name).is_absolute() or Path(name).exists() else name


def make_card(
    model: VideoScaffoldForConditionalGeneration, name: str, is_adapter: bool = False, source: str | None = None
) -> ModelCard:
    """`source` is what the model is loaded by, if that is not `name`."""
    config, inner = model.config, model.model
    backbone = _public(getattr(inner.backbone.config, "text_model", "") or inner.backbone.config.name_or_path)
    base, has_lora = _public(model.name_or_path) or backbone, is_adapter or getattr(config, "has_lora", False)
    is_trained = not inner.interface.is_untrained if inner.interface.gate is None else bool(inner.interface.gate.any())
    rules = (*inner.segmenter.named_parameters(), *inner.consolidator.named_parameters())
    is_corrected = any(key.endswith("up.weight") and bool(weights.any()) for key, weights in rules)
    is_changed = has_lora or is_trained or is_corrected or config.settings != VideoScaffoldConfig().settings
    is_default = base == DEFAULT_BACKBONE and not is_changed
    data = ModelCardData(
        base_model=base,
        language="en",
        license="apache-2.0" if is_default else None,
        library_name="peft" if is_adapter else "transformers",
        pipeline_tag="video-text-to-text",
        tags=["videoscaffold", "video-qa"],
    )
    shut = "" if inner.interface.gate is None else ", behind a gate that is shut"
    return ModelCard.from_template(
        data,
        str(TEMPLATE),
        name=name,
        source=source or name,
        kind="LoRA adapter" if is_adapter else "model",
        base=backbone or f"a local {inner.backbone.config.model_type} checkpoint",
        encoder=_public(config.event_encoder) or "a local SigLIP checkpoint",
        corrections="trained" if is_corrected else "untrained, and so zero",
        interface=config.interface,
        interface_state="trained" if is_trained else f"untrained{shut}",
        target=".[train]" if is_adapter else ".",
        has_lora=has_lora,
        is_default=is_default,
    )
