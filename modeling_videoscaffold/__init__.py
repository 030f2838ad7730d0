"""The model, in the order that data flows: event encoder, segmentation, consolidation, memory, recall, backbone."""

from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoModelForMultimodalLM

from .configuration import VideoScaffoldConfig
from .generation import VideoScaffoldForConditionalGeneration
from .modeling import VideoScaffoldModel

AutoConfig.register(VideoScaffoldConfig.model_type, VideoScaffoldConfig)
AutoModel.register(VideoScaffoldConfig, VideoScaffoldModel)
AutoModelForImageTextToText.register(VideoScaffoldConfig, VideoScaffoldForConditionalGeneration)
AutoModelForMultimodalLM.register(VideoScaffoldConfig, VideoScaffoldForConditionalGeneration)

__all__ = ["VideoScaffoldConfig", "VideoScaffoldForConditionalGeneration", "VideoScaffoldModel"]
