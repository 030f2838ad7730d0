"""Reads sources that do not wait: cameras, network streams, pipes, and files played in real time."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import takewhile
from threading import Event
from typing import TYPE_CHECKING, Any

import av

from . import hls
from .containers import LIVE_PROBE_MICROSECONDS, open_av
from .decoding import blanks, decode, is_sound_only
from .errors import VideoError, describe, noted_failures
from .network import is_address, tunnel
from .sampling import Frame, Pending, check_rate, loaded, motion_rate
from .video import Video

if TYPE_CHECKING:
    from ..hearing import Ears

CAMERA_FORMATS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
RTSP_OPTIONS = {
    "protocol_whitelist": "rtp,tcp,udp",
    "rtsp_transport": "tcp",
    "analyzeduration": LIVE_PROBE_MICROSECONDS,
}


def _camera(source: Any) -> str | None:
    if isinstance(source, int):
        return str(source)
    found = re.fullmatch(r"camera:(.+)|/dev/video(\d+)", source) if isinstance(source, str) else None
    return found[1] or found[2] if found else None


def is_endless(source: Any) -> bool:
    """Whether the source is live by its nature: a camera, RTSP, or an HLS address."""
    is_hls = is_address(source) and describe(source).lower().endswith(".m3u8")
    is_rtsp = isinstance(source, str) and source.lower().startswith(("rtsp://", "rtsps://"))
    return is_hls or is_rtsp or _camera(source) is not None


class LiveVideo:
    """A source's frames, none before its time. Iteration ends when `stop` is set.

    Args:
        source: A camera (0, "camera:0"), an RTSP or HLS address, or anything that `read_frames` reads.
    """

    def __init__(self, source: Any, fps: float, timeout_seconds: float, ears: Ears | None = None) -> None:
        check_rate("fps", fps)
        check_rate("timeout", timeout_seconds)
        self.source, self.fps, self.timeout_seconds = source, fps, timeout_seconds
        self.name = describe(source) if _camera(source) is None else f"camera {_camera(source)}"
        self.video = None if is_endless(source) else Video(source, fps, may_be_sound=ears is not None)
        if self.video:
            self.video.check()
        self.stop, self.ears, self.is_followed = Event(), ears, False

    @property
    def patience_seconds(self) -> float | None:
        """How long a silence means that the source is lost. A file is never silent, though its picture may stand."""
        is_local = self.video and (self.video.can_seek or isinstance(self.video.source, list))
        return None if is_local else self.timeout_seconds + 1 / self.fps

    def _received(self, patience: float) -> Iterator[Pending]:
        address, options, fetcher, device_format = self.source, RTSP_OPTIONS, None, None
        with noted_failures(self.name) as failures, ExitStack() as stack:
            if (camera := _camera(address)) is not None:
                device_format, pattern = CAMERA_FORMATS.get(sys.platform, CAMERA_FORMATS["linux"])
                address, options = pattern.format(camera), {"framerate": "30"} if sys.platform == "darwin" else {}
            elif is_address(address):
                options, fetcher, device_format = hls.OPTIONS, hls.Fetcher(address, patience, failures), "hls"
            elif address.lower().startswith("rtsps:"):
                address = stack.enter_context(tunnel(address, patience, failures))
            try:
                with open_av(address, options, format=device_format, timeout=patience, io_open=fetcher) as container:
                    tap = self.ears.tap(container, None, self.name) if self.ears else None
                    is_sound = self.ears and is_sound_only(container)
                    yield from blanks(container, self.name, tap) if is_sound else decode(container, self.name, tap=tap)
                    if not (container.duration or (fetcher and fetcher.has_ended)):
                        raise ConnectionError(f"{self.name} stopped sending.")
            except av.FFmpegError as error:  # its own text would repeat the address with the password
                raise VideoError(f"Cannot read {self.name}: {error.strerror}.") from None

    def _frames(self) -> Iterator[Frame]:
        if self.video and not self.video.is_encoded:
            yield from self.video
            return
        patience = 2 * self.timeout_seconds + 1 / self.fps  # only frees the connection: the follower notices a stall
        frames = self.video.decoded(live_timeout=patience, ears=self.ears) if self.video else self._received(patience)
        rate = motion_rate(self.fps) if self.is_followed else None
        yield from loaded(takewhile(lambda _: not self.stop.is_set(), frames), self.fps, rate)

    def __iter__(self) -> Iterator[Frame]:
        began = time.monotonic()  # before connecting, so that a truly live source is never held back
        is_paced = self.video or is_address(self.source)  # HLS comes a segment at a time
        for index, frame in enumerate(self._frames()):
            began -= 0 if index else frame.seconds  # nothing is gained by waiting for a picture that starts late
            if self.stop.wait(max(0, began + frame.seconds - time.monotonic()) if is_paced else 0):
                return
            yield frame
