"""One lazy reader for everything that users call a video."""

import os
import stat
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av

from .clock import may_jump
from .containers import open_container, open_file
from .decoding import blanks, decode, decode_near, is_sound_only
from .errors import VideoError, describe
from .folders import list_pictures
from .keys import content_key
from .network import TIMEOUT_SECONDS, is_address
from .prefetching import prefetched
from .sampling import Frame, Pending, check_rate, loaded, motion_rate
from .stills import read_animation, read_picture

if TYPE_CHECKING:
    from ..hearing import Ears, UnheardWarning

THUMBNAIL_SIDE = 128  # `between` holds every frame of its spans at once
Spans = Sequence[tuple[float, float]]
PREFETCHED_BYTES, MIN_PREFETCHED, MAX_PREFETCHED = 48e6, 4, 64  # frames, each of which is held at full size


def _frames_ahead(frame: Frame) -> int:
    size_bytes = frame.pixels.nbytes * (1 + len(getattr(frame, "before", ())) / 2)
    return min(MAX_PREFETCHED, max(MIN_PREFETCHED, int(PREFETCHED_BYTES / size_bytes)))


def unwrap(source: Any) -> Any:
    """The path or bytes inside a `datasets` video cell; any other source as it is."""
    source = getattr(source, "_hf_encoded", source)  # a decoded cell keeps its encoded form here
    if isinstance(source, Mapping):
        if not (source.get("bytes") or source.get("path")):
            raise VideoError(f"A video cell needs 'bytes' or 'path', got the keys {list(source)} without either.")
        source = source.get("bytes") or source["path"]
    return bytes(source) if isinstance(source, bytearray | memoryview) else source


def undecoded(rows: Any) -> Any:
    """A Dataset with its video column as paths or bytes, which needs no torchcodec. Other rows stay as they are."""
    feature: Any = (getattr(rows, "features", None) or {}).get("video")
    return rows.cast_column("video", type(feature)(decode=False)) if getattr(feature, "decode", False) else rows


def source_key(source: Any) -> Hashable:
    """Equal for two mentions of the same video, and never for two videos."""
    source = unwrap(source)
    return os.fspath(source) if isinstance(source, str | os.PathLike) else content_key(source)


def _version(file: Any) -> tuple[int, int] | None:
    with suppress(AttributeError, OSError):
        if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


class Video:
    """A source of frames, decoded only while it is iterated. See `read_frames` for the arguments.

    Attributes:
        end_seconds: Where the picture read so far ends; after a full pass, the video's real length.
        may_be_sound: A file with sound alone is no error, and gives blank frames.
        ears: If set, they listen during the next full pass.
        unheard: What they warned of, once they have finished.
        is_followed: Its frames are `Followed`.
        is_blind: A full pass of a file decodes no picture, and gives blank frames.
        expected_seconds: The length that the header claims once it is open. Good for a progress bar only.
        file_version: After a full pass, the size and `st_mtime_ns` of the very file that was decoded. None if it
            changed meanwhile, or is no file.
    """

    def __init__(
        self, source: Any, fps: float | None = 1, source_fps: float | None = None, may_be_sound: bool = False
    ) -> None:
        check_rate("fps", fps)
        check_rate("source_fps", source_fps)
        self.source = unwrap(source)
        self.name = describe(self.source)
        self.fps, self.source_fps = fps, source_fps or fps or 1
        self.end_seconds = 0.0
        self.may_be_sound, self.is_followed, self.is_blind = may_be_sound, False, False
        self.ears: Ears | None = None
        self.unheard: UnheardWarning | None = None
        self.expected_seconds: float | None = None
        self.file_version: tuple[int, int] | None = None
        if isinstance(self.source, str | os.PathLike) and not is_address(self.source):
            path = Path(self.source).expanduser()
            if not os.fspath(self.source) or not path.exists():
                raise FileNotFoundError(f"Cannot read {self.name!r}: there is no such file.")
            self.source = list_pictures(path) if path.is_dir() else path
        self.is_encoded = isinstance(self.source, str | os.PathLike | bytes) or hasattr(self.source, "read")
        if not self.is_encoded and (not isinstance(self.source, Iterable) or getattr(self.source, "ndim", 4) < 3):
            raise TypeError(
                "A video must be a path, an address, bytes, a binary file, a datasets cell, or a folder, list or array"
                f" of frames, got {type(self.source)}."
            )
        if getattr(self.source, "ndim", None) == 3 and 3 in (self.source.shape[0], self.source.shape[2]):
            self.source = [self.source]  # one colour picture, not a stack of grey ones

    def __iter__(self) -> Iterator[Frame]:
        self.file_version, versions = None, list[tuple[int, int] | None]()
        rate = motion_rate(self.fps) if self.is_followed else None
        decoded = self.decoded(rate or self.fps, versions=versions, ears=self.ears, is_blind=self.is_blind)
        frames = loaded(self._measure(decoded if self.is_encoded else self._listed()), self.fps, rate)
        # A pipe or an address may block for ever, and the thread could then not be stopped.
        yield from prefetched(frames, _frames_ahead) if self.can_seek else frames
        self.file_version = versions[0] if len(set(versions)) == 1 else None

    @property
    def can_seek(self) -> bool:
        return isinstance(self.source, bytes) or (isinstance(self.source, Path) and self.source.is_file())

    def check(self) -> None:
        """Raises now if a file does not open. Sources that can be read only once are left alone."""
        if self.can_seek:
            next(self.decoded())

    def between(self, spans: Spans) -> Iterator[list[Frame]]:
        """Small copies of every frame of each span of seconds that starts at a frame's time. Needs `can_seek`."""
        found: dict[float, Frame] = {}
        for frame in self.decoded(spans=spans) if spans else ():
            if frame.seconds not in found and any(start <= frame.seconds <= end for start, end in spans):
                stride = max(1, min((pixels := frame.load()).shape[:2]) // THUMBNAIL_SIDE)
                found[frame.seconds] = Frame(pixels[::stride, ::stride].copy(), frame.seconds)
        for start, end in spans:
            yield [found[seconds] for seconds in sorted(found) if start <= seconds <= end] if start in found else []

    def _measure(self, frames: Iterable[Pending]) -> Iterator[Pending]:
        for frame in frames:
            self.end_seconds = frame.end_seconds
            yield frame

    def decoded(
        self,
        fps: float | None = None,
        spans: Spans = (),
        live_timeout: float = 0,
        versions: list[Any] | None = None,
        ears: Ears | None = None,
        is_blind: bool = False,
    ) -> Iterator[Pending]:
        """At least the frames that `fps` or `spans` need. `versions` gets the file's, before and after.

        Args:
            is_blind: Only `ears` are served, and the frames are blank.
        """
        with open_file(self.source, self.name, live_timeout or TIMEOUT_SECONDS) as (file, head):
            is_own = self.can_seek or file is self.source  # and not a temporary copy
            before, is_whole = _version(file), hasattr(file, "seek")
            if head[:4] == b"RIFF" and head[8:12] == b"WEBP":
                yield from read_animation(file, self.name)
            else:
                with open_container(file, head, self.name, bool(live_timeout)) as container:
                    if container.duration and not may_jump(container):
                        self.expected_seconds = container.duration / av.time_base
                    if spans:
                        yield from decode_near(container, self.name, spans)
                    else:
                        tap = ears.tap(container, self.source, self.name) if ears else None
                        if is_blind or (self.may_be_sound and is_sound_only(container)):
                            yield from blanks(container, self.name, tap)
                        else:
                            yield from decode(container, self.name, is_whole, fps if is_whole else None, tap)
            if versions is not None and is_own:
                versions += [before, _version(file)]

    def _listed(self) -> Iterator[Pending]:
        last = None
        for index, item in enumerate(self.source):
            picture, seconds = item if isinstance(item, Frame) else (item, round(index / self.source_fps, 6))
            span = min(1 / self.source_fps, seconds - last.seconds) if last else 1 / self.source_fps
            last = Pending(partial(read_picture, picture), seconds, span)
            yield last
        if last is None:
            raise VideoError(f"Cannot read {self.name}: it holds no frames.")


def read_frames(video: Any, fps: float | None = 1, *, source_fps: float | None = None) -> Iterator[Frame]:
    """Reads a video lazily.

    Args:
        video: A path, an HTTP(S) address, bytes, a binary file object, a `datasets` video cell, a folder of pictures,
            or a list or array of frames.
        fps: Frames to take each second, or None for all of them. A frame is never repeated.
        source_fps: The rate of a folder, list or array, whose frames carry no times. By default it equals `fps`.

    Returns:
        Frames with `.pixels` (height, width, 3; uint8; upright; square pixels) and `.seconds` (as a player shows it).

    Raises:
        VideoError: The video cannot be read. One that is only cut short gives a `DamagedVideoWarning` instead.
    """
    return iter(Video(video, fps, source_fps))
