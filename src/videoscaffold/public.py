"""The names that the package exports."""

# ruff: noqa: F401
from .following import SourceLostWarning
from .modeling_videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration, VideoScaffoldModel
from .modeling_videoscaffold.generation import UntrainedInterfaceWarning
from .pipeline import VideoQAPipeline
from .processing import DamagedVideoWarning, VideoError, VideoScaffoldProcessor
from .stream import Stream
