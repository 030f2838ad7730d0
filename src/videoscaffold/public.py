"""The names that the package exports."""

# ruff: noqa: F401
from videoscaffold.modeling_videoscaffold import (
    VideoScaffoldConfig,
    VideoScaffoldForConditionalGeneration,
    VideoScaffoldModel,
)
from videoscaffold.modeling_videoscaffold.backbone.reader import UntrainedInterfaceWarning
from videoscaffold.modeling_videoscaffold.retrieval.windows import ForgottenError
from videoscaffold.processing import DamagedVideoWarning, VideoError, VideoScaffoldProcessor
from videoscaffold.processing.hearing import UnheardWarning

from .conversation import Conversation
from .following import SourceLostWarning
from .pipeline import VideoQAPipeline
from .stream import Stream
