"""The model card that goes with a shared checkpoint or adapter."""

from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

TEXT = """\
# {name}

A VideoScaffold {kind} that answers questions about long and live video.

| Part | Source |
| --- | --- |
| Backbone | {base} |
| Event encoder | {encoder} |
| Interface | `{interface}`, {state} |

## Use

The package is not on PyPI. In a clone of the VideoScaffold project, run `pip install "{target}"`. Then:

```python
import videoscaffold
from transformers import pipeline

qa = pipeline("video-qa", model="{name}")
qa(video="a.mp4", question="What happens?")
```

## Limits

No evaluation comes with this card. The model does not hear sound, and it can state things that the video does not show.
The backbone's and the event encoder's licences apply to their weights.
"""


def _public(name: str) -> str | None:
    """A Hub id. A local path means nothing to others, and can give away a user's name."""
    return None if not name or Path(name).is_absolute() or Path(name).exists() else name


def make_card(model: Any, name: str, is_adapter: bool = False) -> ModelCard:
    config, interface = model.config, model.model.interface
    base = _public(model.name_or_path or getattr(config.vlm_config, "text_model", ""))
    is_trained = not interface.is_untrained if interface.gate is None else bool(interface.gate.any())
    data = ModelCardData(
        base_model=base,
        library_name="peft" if is_adapter else "transformers",
        pipeline_tag="video-text-to-text",
        tags=["videoscaffold", "video-qa"],
    )
    text = TEXT.format(
        name=name,
        kind="LoRA adapter" if is_adapter else "model",
        base=base or f"a local {config.vlm_config.model_type} checkpoint",
        encoder=_public(config.event_encoder) or "a local SigLIP checkpoint",
        interface=config.interface,
        state="trained" if is_trained else "its new modules untrained",
        target=".[train]" if is_adapter else ".",
    )
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n{text}")
