"""Fine-tuning with TRL and PEFT. Needs the `train` extra."""

from videoscaffold.processing.extras import require

require("train", "datasets", "peft", "trl")

from .cache import VideoCache
from .collator import VideoCollator
from .data import load_examples
from .lora import lora_config
from .trainer import VideoSFTConfig, VideoSFTTrainer

__all__ = ["VideoCache", "VideoCollator", "VideoSFTConfig", "VideoSFTTrainer", "load_examples", "lora_config"]
