"""The track of what was heard."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from videoscaffold.processing.media.subtitles import Line
from videoscaffold.processing.speech import Sentence

from ..spoken import SpokenTrack, size_of
from ..track import Packed


class SpeechTrack(SpokenTrack):
    source, takes, share = "speech", Sentence, 1 / 8
    lines: Sequence[Sentence] = ()

    @property
    def heading(self) -> str:  # type: ignore[override]
        names = sorted({LANGUAGES.get(line.language, line.language).title() for line in self.lines} - {""})
        return f"Speech, in {' and '.join(names)}" if names not in ([], ["English"]) else "Speech"

    def known_by(self, seconds: float) -> Sequence[Line]:
        said = (line.until(seconds) for line in self.lines if line.start_seconds < seconds)
        return [Line(*line[:3]) for line in said if line.text]

    def pack(self) -> Packed:
        return {"lines": self.lines}, {}

    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.lines = [Sentence(*line) for line in data["lines"]]
        self.size_bytes = size_of(self.lines)
