"""All that a stream holds."""

from dataclasses import dataclass, field
from pathlib import Path

from videoscaffold.modeling_videoscaffold.memory import VideoMemory
from videoscaffold.processing import Video
from videoscaffold.processing.subtitles import Line

from .asking import Turn


@dataclass(frozen=True)
class SourceFile:
    """The file that was watched, which `locate` seeks in for as long as it is unchanged."""

    path: str
    size_bytes: int
    modified_ns: int

    @classmethod
    def of(cls, video: Video) -> "SourceFile | None":
        if not (video.can_seek and isinstance(video.source, Path)):
            return None
        status = video.source.stat()
        return cls(str(video.source.resolve()), status.st_size, status.st_mtime_ns)

    def open(self) -> Video | None:
        video = Video(self.path) if Path(self.path).is_file() else None
        return video if video and SourceFile.of(video) == self else None


@dataclass
class State:
    memory: VideoMemory
    history: list[Turn] = field(default_factory=list)
    subtitles: list[Line] = field(default_factory=list)
    file: SourceFile | None = None
    dropped_frames: int = 0
