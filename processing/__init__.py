"""From files and chats to the model's inputs."""

from .errors import DamagedVideoWarning, VideoError
from .processor import VideoScaffoldProcessor
from .sampling import Frame
from .video import Video, read_frames

__all__ = ["DamagedVideoWarning", "Frame", "Video", "VideoError", "VideoScaffoldProcessor", "read_frames"]
