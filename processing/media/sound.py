"""Takes the sound, or a track of subtitles, from the packets that pass on their way to the picture's decoder."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from .subtitles import Line, plain

SAMPLE_RATE = 16_000  # Whisper's
TEXT_CODECS = ("mov_text", "subrip", "srt", "webvtt", "ass", "ssa", "text")
ASS_FIELDS = 8  # before the text, in the form in which FFmpeg decodes all of them
SIDE_TRACKS = Disposition.comment | Disposition.visual_impaired | Disposition.forced
SIDECAR = r"(\.[a-z]{2,3}([-_]\w{2,4})?)?\.(srt|vtt)"  # after the video's stem: a language, if any, and the ending


class Sound(NamedTuple):
    samples: NDArray[np.float32]  # mono, at SAMPLE_RATE
    seconds: float

    @property
    def end_seconds(self) -> float:
        return self.seconds + len(self.samples) / SAMPLE_RATE


def sidecars(source: Any) -> list[Path]:
    """The subtitle files beside a video file; first, one that names no language."""
    if not isinstance(source, Path):
        return []
    found = source.parent.glob(f"{glob.escape(source.stem)}.*")
    named = (file for file in found if re.fullmatch(SIDECAR, file.name[len(source.stem) :].lower()))
    return sorted(named, key=lambda file: (len(file.suffixes), file.name))


def as_a_player_would(streams: list[Any]) -> Any:
    """The main track before a commentary, then the default, then the first. None if none can be decoded."""
    usable = [stream for stream in streams if stream.codec_context is not None]
    return max(
        usable,
        key=lambda stream: (not stream.disposition & SIDE_TRACKS, bool(stream.disposition & Disposition.default)),
        default=None,
    )


def text_stream(container: InputContainer) -> Any:
    """Forced subtitles hold only a few of the lines."""
    texts = (s for s in container.streams.subtitles if s.codec_context and s.codec_context.name in TEXT_CODECS)
    return as_a_player_would([stream for stream in texts if not stream.disposition & SIDE_TRACKS])


def lines_in(packet: av.Packet, seconds: float) -> Iterator[Line]:
    length = float((packet.duration or 0) * (packet.time_base or 0))
    for cue in packet.decode():
        dialogue = getattr(cue, "ass", b"").decode(errors="replace").split(",", ASS_FIELDS)[-1]
        if text := plain(dialogue).replace("\n", " "):
            yield Line(round(seconds, 3), round(seconds + length, 3), text)


class Downmix:
    """Decodes packets to mono. The rate and the channels may change in mid-file."""

    def __init__(self) -> None:
        self.form: object = None

    def __call__(self, packet: av.Packet, seconds: float) -> Iterator[Sound]:
        frames: list[Any] = packet.decode()
        for frame in frames:
            if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self.form:
                self.form, self.resampler = form, av.AudioResampler("flt", "mono", SAMPLE_RATE)
            frame.pts = None
            for mono in self.resampler.resample(frame):
                yield (sound := Sound(mono.to_ndarray()[0], seconds))
                seconds = sound.end_seconds
