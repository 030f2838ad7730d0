"""Opens a path, an address, bytes or a file object as an FFmpeg container that can open nothing else."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from .errors import DECODER_LIMITS, VideoError, noted_failures
from .errors import describe as describe
from .network import READ_ERRORS, Client
from .network import TIMEOUT_SECONDS as TIMEOUT_SECONDS
from .network import is_address as is_address

PYAV = int(av.__version__.split(".")[0])  # lmms-eval still needs 15
LIVE_PROBE_MICROSECONDS = "1000000"  # FFmpeg's default delays the first frame by five seconds
HEAD_BYTES = 4096  # enough to tell a playlist, or an MP4 whose index comes first
TRANSPORT_PACKETS = rb"(?s)(?:G.{187}){4}|(?:G.{191}){4}"  # MPEG-TS, and a camcorder's form of it
PLAYLIST_MARKS = (b"#EXTM3U", b"ffconcat", b"<MPD")


class _OneWay:
    """A source that cannot seek, with the bytes already taken from it put back in front."""

    def __init__(self, file: Any, head: bytes, failures: list[str]) -> None:
        self.file, self.head, self.failures = file, io.BytesIO(head), failures
        self.read_rest = getattr(file, "read1", file.read)  # read1 returns what has arrived without waiting for more

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(iter(lambda: self.read(1 << 16), b""))
        try:
            data = self.head.read(size) or (b"" if self.failures else self.read_rest(size))
            if not data and isinstance(self.file, HTTPResponse) and self.file.length:
                raise ConnectionError(f"{self.file.length:,} bytes are missing")
        except READ_ERRORS as error:
            self.failures.append(f"the download or stream ends early ({error})")
            return b""
        return data


@contextmanager
def open_file(source: Any, name: str, timeout_seconds: float = TIMEOUT_SECONDS) -> Iterator[tuple[Any, bytes]]:
    """Yields a binary file at its start, and its first bytes. Raises at the end if the source broke off."""
    try:
        with ExitStack() as stack:
            file = io.BytesIO(source) if isinstance(source, bytes) else source
            if is_address(source):
                file = stack.enter_context(Client(source, timeout_seconds).get(source))
            elif isinstance(source, str | os.PathLike):
                file = stack.enter_context(Path(source).open("rb"))
            if can_seek := hasattr(file, "seekable") and file.seekable():
                file.seek(0)
            if not isinstance(head := file.read(HEAD_BYTES), bytes):
                raise TypeError(f"{name} is open as text; open it with mode 'rb'.")
            if not head:
                raise VideoError(f"Cannot read {name}: it is empty.")
            if can_seek:
                file.seek(0)
            else:
                file = one_way = _OneWay(file, head, stack.enter_context(noted_failures(name)))
                if head[4:8] == b"ftyp" and b"moov" not in head:  # with its index at the end, it takes two passes
                    file = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(one_way, file)
                    file.seek(0)
            yield file, head
    except FileNotFoundError:
        raise FileNotFoundError(f"Cannot read {name}: there is no such file.") from None
    except READ_ERRORS as error:
        raise VideoError(f"Cannot read {name}: {error}.") from error


def _diagnose(head: bytes, error: av.FFmpegError) -> str:
    if any(mark in head for mark in PLAYLIST_MARKS):
        return "it is a playlist, and playlists are not followed; pass the video that it names"
    if head[8:10] == b'{"':
        return "it is a safetensors file; open a saved stream with `resume`, or name it *.safetensors for a command"
    if head[4:8] == b"ftyp":
        return "its MP4 index (the moov box) is missing or damaged; the recording or download may be unfinished"
    return f"it is not in a known video format ({error.strerror})"


def open_av(source: Any, options: dict[str, str], **more: Any) -> InputContainer:
    options = {**options, "fflags": "-genpts"}  # made-up time stamps, PyAV's default, are wrong for B-frames
    limits = DECODER_LIMITS if PYAV >= 18 else {}  # older ones crash on FLV and MPEG-PS
    more |= {"metadata_errors": "replace"} if PYAV < 19 else {}  # older ones refuse a title that is not UTF-8
    return av.open(source, "r", options=limits, container_options=options, **more)


def open_container(file: Any, head: bytes, name: str, is_live: bool = False) -> InputContainer:
    """FFmpeg is allowed no protocol, so a playlist or a concat list cannot lead anywhere."""
    options = {"protocol_whitelist": "none"}
    if re.search(TRANSPORT_PACKETS, head):
        options["merge_pmt_versions"] = "1"  # a broadcast may renumber its tracks on the way
    if is_live:
        options["analyzeduration"] = LIVE_PROBE_MICROSECONDS
        if head.lstrip().startswith(b"--"):  # an IP camera's multipart JPEG carries no times
            options["use_wallclock_as_timestamps"] = "1"
    try:
        return open_av(file, options)
    except av.FFmpegError as error:
        raise VideoError(f"Cannot read {name}: {_diagnose(head, error)}.") from error
