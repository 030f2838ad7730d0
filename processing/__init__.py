"""From files and chats to the model's inputs."""

from .media.errors import DamagedVideoWarning, VideoError
from .media.sampling import Frame
from .media.video import Video, read_frames
from .processor import VideoScaffoldProcessor

__all__ = ["DamagedVideoWarning", "Frame", "Video", "VideoError", "VideoScaffoldProcessor", "read_frames"]
