"""What reading a video raises and warns."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

MAX_PIXELS = 8192 * 4320  # 8K; a small file could otherwise claim a picture that fills the memory
DECODER_LIMITS = {"max_pixels": str(MAX_PIXELS)}


class VideoError(ValueError):
    """A video cannot be read. The message names the video and the cause."""


class DamagedVideoWarning(UserWarning):
    """Part of a video cannot be read. The frames that it does hold were returned."""


def describe(source: object) -> str:
    """A name for messages. An address loses its password and query, which may be secret."""
    if isinstance(source, str) and "://" in source:
        parts = urlsplit(source)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else f"the video given as {type(source).__name__}"


@contextmanager
def noted_failures(name: str) -> Iterator[list[str]]:
    """A list for the failures that FFmpeg takes for the end of the data. The first is raised when reading ends."""
    failures: list[str] = []
    try:
        yield failures
    except Exception:
        if not failures:
            raise
    if failures:
        raise VideoError(f"Cannot read {name}: {failures[0]}.")


def check_picture_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(
            f"Cannot read {name}: its {width}x{height} picture is over the limit of {MAX_PIXELS:,} pixels (8192x4320)."
        )
