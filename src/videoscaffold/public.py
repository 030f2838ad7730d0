"""The names that the package exports."""

# ruff: noqa: F401
from videoscaffold.modeling_videoscaffold import (
    VideoScaffoldConfig,
    VideoScaffoldForConditionalGeneration,
    VideoScaffoldModel,
)
from videoscaffold.modeling_videoscaffold.generation import UntrainedInterfaceWarning
from videoscaffold.processing import DamagedVideoWarning, VideoError, VideoScaffoldProcessor

from .following import SourceLostWarning
from .pipeline import VideoQAPipeline
from .stream import Stream
