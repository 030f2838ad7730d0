"""Fine-tuning with TRL and PEFT. Needs the `train` extra."""

from importlib.util import find_spec

if not all(map(find_spec, ("datasets", "peft", "trl"))):
    raise ImportError('Training needs TRL, PEFT and datasets. In the project\'s folder, run: pip install ".[train]"')

from .cache import VideoCache
from .collator import VideoCollator
from .data import load_examples
from .lora import lora_config
from .trainer import VideoSFTConfig, VideoSFTTrainer

__all__ = ["VideoCache", "VideoCollator", "VideoSFTConfig", "VideoSFTTrainer", "load_examples", "lora_config"]
