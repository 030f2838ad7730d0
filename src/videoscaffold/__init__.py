"""Answers questions about long and live video. Importing this package registers its Auto classes and "video-qa"."""

from transformers import AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from .following import SourceLostWarning
from .modeling_videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration, VideoScaffoldModel
from .modeling_videoscaffold.configuration import DEFAULT_BACKBONE
from .modeling_videoscaffold.generation import UntrainedInterfaceWarning
from .pipeline import VideoQAPipeline
from .processing import DamagedVideoWarning, VideoError, VideoScaffoldProcessor
from .stream import Stream

AutoProcessor.register(VideoScaffoldConfig, VideoScaffoldProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "video-qa",
    pipeline_class=VideoQAPipeline,
    pt_model=VideoScaffoldForConditionalGeneration,
    default={"model": (DEFAULT_BACKBONE, "main")},
    type="multimodal",
)

__all__ = [
    "DamagedVideoWarning",
    "SourceLostWarning",
    "Stream",
    "UntrainedInterfaceWarning",
    "VideoError",
    "VideoQAPipeline",
    "VideoScaffoldConfig",
    "VideoScaffoldForConditionalGeneration",
    "VideoScaffoldModel",
    "VideoScaffoldProcessor",
]
