"""The track of subtitles: those that came with the video, or else those that the user gave."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from videoscaffold.processing.media.subtitles import Line

from ..spoken import SpokenTrack, size_of
from ..track import Packed


class SubtitleTrack(SpokenTrack):
    """
    Attributes:
        given: Lines that stand in for the video's own for as long as they are set.
    """

    source, takes, share, heading = "subtitles", Line, 1 / 4, "Subtitles"
    given: Sequence[Line] = ()

    def give(self, lines: Sequence[Line]) -> None:
        self.given, self.size_bytes = lines, size_of([*self.lines, *lines])

    def known_by(self, seconds: float) -> Sequence[Line]:
        return [line for line in self.given or self.lines if line.start_seconds < seconds]

    def pack(self) -> Packed:
        return {"lines": self.given, "own": self.lines}, {}

    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.lines = [Line(*line) for line in data.get("own", ())]
        self.give([Line(*line) for line in data["lines"]])
