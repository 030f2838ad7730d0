"""All that is remembered of one video. Modules hold weights only; a stream's state is here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from videoscaffold.processing import Video
from videoscaffold.processing.media.subtitles import Line

from ..configuration import VideoScaffoldConfig
from .archive import Archive
from .spoken import size_of
from .track import TRACKS, Track
from .tracks.crops import CropTrack
from .tracks.pictures import PictureTrack
from .tracks.speech import SpeechTrack
from .tracks.subtitles import SubtitleTrack
from .watching import STORED_SHARE, Watcher


class SourceFile(NamedTuple):
    """The file that was watched, which `locate` seeks in for as long as it is unchanged."""

    path: str
    size_bytes: int
    modified_ns: int

    @classmethod
    def of(cls, video: Video) -> SourceFile | None:
        """As it was while it was decoded, and not as it is now."""
        version = video.file_version
        return cls(str(video.source.resolve()), *version) if version and isinstance(video.source, Path) else None

    def open(self) -> Video | None:
        status = Path(self.path).stat() if Path(self.path).is_file() else None
        return Video(self.path) if status and (status.st_size, status.st_mtime_ns) == self[1:] else None


@dataclass
class VideoMemory:
    """A track of each kind, under one budget.

    Attributes:
        unheard: The text of the `UnheardWarning` that watching gave, if any.
    """

    tracks: dict[str, Track] = field(default_factory=lambda: {source: kind() for source, kind in TRACKS.items()})
    file: SourceFile | None = None
    unheard: str = ""

    @property
    def pictures(self) -> PictureTrack:
        return cast(PictureTrack, self.tracks[PictureTrack.source])

    @property
    def crops(self) -> CropTrack:
        return cast(CropTrack, self.tracks[CropTrack.source])

    @property
    def subtitles(self) -> SubtitleTrack:
        return cast(SubtitleTrack, self.tracks[SubtitleTrack.source])

    @property
    def worded(self) -> list[Track]:
        """The tracks beside the pictures and the crops. Subtitles that the user gave overrule what was heard."""
        unused = (PictureTrack.source, CropTrack.source, SpeechTrack.source if self.subtitles.given else None)
        return [track for source, track in self.tracks.items() if source not in unused]

    def archive_in(self, archive: Archive | None) -> None:
        self.pictures.archive = self.crops.archive = archive

    def add(self, watcher: Watcher, items: Sequence[Any]) -> None:
        """Hands the items to each track that takes their type. The pictures then make room for the others."""
        budget = watcher.config.memory_budget_bytes
        others = [track for track in self.tracks.values() if track is not self.pictures]
        for track in (*others, self.pictures):
            left = STORED_SHARE * budget - sum(other.size_bytes for other in others if other is not track)
            limit = min(left, track.share * budget)
            if items and isinstance(items[0], track.takes):
                track.add(watcher, items, limit)
            elif track.size_bytes > limit:
                track.forget(limit)

    def add_words(self, config: VideoScaffoldConfig, items: Sequence[Any]) -> None:
        """As `add` for the worded tracks alone, which need no model."""
        for track in self.worded:
            if items and isinstance(items[0], track.takes):
                track.add(None, items, track.share * config.memory_budget_bytes)  # type: ignore[arg-type]

    def set_subtitles(self, watcher: Watcher, lines: Sequence[Line]) -> None:
        if size_of(lines) > SubtitleTrack.share * watcher.config.memory_budget_bytes:
            raise ValueError("The subtitles would take over a quarter of the memory budget. Raise memory_budget_mb.")
        self.subtitles.give(lines)
        self.add(watcher, ())

    def last_word_seconds(self, limit_seconds: float = 0) -> float:
        """The sound may go on after the picture. Subtitles count up to the limit, since they may be another cut's."""
        heard = (clue.end_seconds for clue in self.tracks[SpeechTrack.source].transcript(math.inf))
        own = (min(end, limit_seconds) for start, end, _ in self.subtitles.lines if start < limit_seconds)
        return max((*heard, *own), default=0.0)

    def end_of(self, video: Video) -> float:
        """Where its picture or its words end, after a full pass of it."""
        return max(video.end_seconds, self.last_word_seconds(video.expected_seconds or 0))

    def finish_with(self, video: Video) -> None:
        self.finish(self.end_of(video), SourceFile.of(video))
        self.unheard = str(video.unheard or "")

    def finish(self, end_seconds: float = 0.0, file: SourceFile | None = None) -> None:
        """Records that no more frames come, and where the video really ends."""
        self.pictures.is_live, self.file, moments = False, file, self.pictures.moments
        if moments and end_seconds > moments[-1].start_seconds:
            moments[-1] = replace(moments[-1], end_seconds=end_seconds)

    def snapshot(self) -> VideoMemory:
        return replace(self, tracks={source: track.snapshot() for source, track in self.tracks.items()})
