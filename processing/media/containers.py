"""Opens a path, an address, bytes or a file object as an FFmpeg container that can open nothing else."""

import io
import os
import shutil
import string
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

import av
from av.container import InputContainer

from .errors import MAX_PIXELS, VideoError

Encoded = str | os.PathLike[str] | bytes | BinaryIO

TIMEOUT_SECONDS = 30.0
LIVE_PROBE_MICROSECONDS = "1000000"  # FFmpeg's default delays the first frame by five seconds
READ_ERRORS = (OSError, HTTPException)
HEAD_BYTES = 4096
PLAYLIST_MARKS = (b"#EXTM3U", b"ffconcat", b"<MPD")


def is_address(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def describe(source: object) -> str:
    """A name for messages. An address loses its password and query, which may be secret."""
    if isinstance(source, str) and "://" in source:
        parts = urlsplit(source)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else f"the video given as {type(source).__name__}"


class _OneWay:
    """A source that cannot seek, with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head = io.BytesIO(head)
        self.read_rest = getattr(rest, "read1", rest.read)  # read1 returns what has arrived without waiting for more

    def read(self, size: int) -> bytes:
        return self.head.read(size) or self.read_rest(size)


def _request(address: str) -> Request:
    parts = urlsplit(address)
    credentials, _, host = parts.netloc.rpartition("@")
    request = Request(quote(parts._replace(netloc=host).geturl(), safe=string.punctuation))
    if credentials:
        request.add_unredirected_header("Authorization", f"Basic {b64encode(unquote_to_bytes(credentials)).decode()}")
    return request


def _open_file(source: Encoded, timeout_seconds: float, stack: ExitStack) -> Any:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if is_address(source):
        return stack.enter_context(urlopen(_request(str(source)), timeout=timeout_seconds))
    if isinstance(source, str | os.PathLike):
        return stack.enter_context(Path(source).open("rb"))
    return source


def _rewind(file: Any, head: bytes, stack: ExitStack) -> Any:
    if _can_seek(file):
        file.seek(0)
        return file
    if head[4:8] == b"ftyp" and b"moov" not in head:  # an MP4 with its index at the end cannot be read in one pass
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(head)
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        return copy
    return _OneWay(head, file)


def _can_seek(file: Any) -> bool:
    return hasattr(file, "seekable") and file.seekable()


def _diagnose(head: bytes, error: av.FFmpegError) -> str:
    if any(mark in head for mark in PLAYLIST_MARKS):
        return "it is a playlist, and playlists are not followed; pass the video that it names"
    if head[8:10] == b'{"':
        return "it is a safetensors file; open a saved stream with `resume`, or name it *.safetensors for a command"
    if head[4:8] == b"ftyp":
        return "its MP4 index (the moov box) is missing or damaged; the recording or download may be unfinished"
    return f"it is not in a known video format ({error.strerror})"


@contextmanager
def open_container(
    source: Encoded, name: str, timeout_seconds: float = TIMEOUT_SECONDS, is_live: bool = False
) -> Iterator[tuple[InputContainer, int | None]]:
    """Yields the container and its size in bytes, if it has one.

    Python opens the source and FFmpeg is allowed no protocol, so a name is never taken for a protocol and a playlist
    or a concat list cannot lead anywhere.
    """
    with ExitStack() as stack:
        try:
            file, size = _open_file(source, timeout_seconds, stack), None
            if _can_seek(file):
                size = file.seek(0, os.SEEK_END)
                file.seek(0)
            head = file.read(HEAD_BYTES)
            if not isinstance(head, bytes):
                raise TypeError(f"{name} is open as text; open it with mode 'rb'.")
            file = _rewind(file, head, stack)
        except FileNotFoundError:
            raise FileNotFoundError(f"Cannot read {name}: there is no such file.") from None
        except READ_ERRORS as error:
            raise VideoError(f"Cannot read {name}: {error}.") from error
        if not head:
            raise VideoError(f"Cannot read {name}: it is empty.")
        options = {"protocol_whitelist": "none"}
        if is_live:
            options["analyzeduration"] = LIVE_PROBE_MICROSECONDS
            if head.lstrip().startswith(b"--"):  # an IP camera's multipart JPEG carries no times
                options["use_wallclock_as_timestamps"] = "1"
        try:
            container = av.open(
                file,
                mode="r",
                container_options=options,
                options={"max_pixels": str(MAX_PIXELS)},
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            raise VideoError(f"Cannot read {name}: {_diagnose(head, error)}.") from error
        except READ_ERRORS as error:
            raise VideoError(f"Cannot read {name}: {error}.") from error
        with container:
            yield container, size
