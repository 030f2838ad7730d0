"""Reads sources that do not wait: cameras, network streams, pipes, and files played in real time."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from threading import Event
from typing import Any

import av
from av.container import InputContainer

from .containers import LIVE_PROBE_MICROSECONDS, describe, is_address, open_container
from .decoding import decode
from .errors import MAX_PIXELS, VideoError
from .sampling import Frame, check_rate, sample
from .video import Video

CAMERA_FORMATS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}"), "win32": ("dshow", "video={}")}
NETWORK_OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,udp,tls,crypto",
    "rtsp_transport": "tcp",
    "tls_verify": "1",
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

    def __init__(self, source: Any, fps: float, timeout_seconds: float) -> None:
        check_rate("fps", fps)
        check_rate("timeout", timeout_seconds)
        self.source, self.fps, self.timeout_seconds = source, fps, timeout_seconds
        self.name = describe(source) if _camera(source) is None else f"camera {_camera(source)}"
        self.video = None if is_endless(source) else Video(source, fps)
        if self.video:
            self.video.check()
        self.stop = Event()

    @property
    def patience_seconds(self) -> float | None:
        """How long a silence means that the source is lost. A file is never silent, though its picture may stand."""
        is_local = self.video and (self.video.can_seek or isinstance(self.video.source, list))
        return None if is_local else self.timeout_seconds + 1 / self.fps

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        patience = 2 * self.timeout_seconds + 1 / self.fps  # only frees the connection: the follower notices a stall
        if self.video:
            with open_container(self.video.source, self.name, patience, is_live=True) as (container, _):
                yield container
            return
        address, device_format = self.source, None
        if (camera := _camera(self.source)) is not None:
            device_format, pattern = CAMERA_FORMATS.get(sys.platform, CAMERA_FORMATS["linux"])
            address = pattern.format(camera)
        options = {"framerate": "30"} if device_format == "avfoundation" else {} if device_format else NETWORK_OPTIONS
        try:
            container = av.open(address, "r", device_format, {"max_pixels": str(MAX_PIXELS)}, options, timeout=patience)
        except av.FFmpegError as error:  # its own text would repeat the address with the password
            raise VideoError(f"Cannot read {self.name}: {error.strerror}.") from None
        with container:
            yield container

    def _frames(self) -> Iterator[Frame]:
        if self.video and not self.video.is_encoded:
            yield from self.video
            return
        with self._open() as container:
            for frame in sample(takewhile(lambda _: not self.stop.is_set(), decode(container, self.name)), self.fps):
                yield Frame(frame.load(), frame.seconds)
            if not self.video and not container.duration:
                raise ConnectionError(f"{self.name} stopped sending.")

    def __iter__(self) -> Iterator[Frame]:
        began = time.monotonic()  # before connecting, so that a truly live source is never held back
        for frame in self._frames():
            early_seconds = began + frame.seconds - time.monotonic() if self.video else 0
            if self.stop.wait(max(0, early_seconds)):
                return
            yield frame
