"""Tells videos that have no name apart."""

import hashlib
import os
import uuid
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image


class _Itself:
    """Equal only for the same object, which it keeps alive so that no other can take its id."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __hash__(self) -> int:
        return id(self.source)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other.source is self.source

    def __repr__(self) -> str:
        return uuid.uuid4().hex  # what is stored under it must never be found again


def _parts(item: Any) -> Iterator[Any]:
    """Buffers, each after a description that fixes its length."""
    if isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 3 or getattr(item, "dtype", None) == "object":
        yield f"{len(item)} {getattr(item, '_fields', '')};".encode()
        for part in item:
            yield from _parts(part)
    elif isinstance(item, torch.Tensor):
        yield from _parts((item.float() if item.is_floating_point() else item).numpy(force=True))
    elif isinstance(item, np.ndarray | np.number | float | int):
        yield f"{np.shape(item)} {np.asarray(item).dtype};".encode()
        yield np.ascontiguousarray(item)
    elif isinstance(item, Image.Image):
        pixels, turn = item.tobytes(), item.getexif().get(ExifTags.Base.Orientation)
        yield f"{item.mode} {item.size} {item.getpalette(None)} {item.info.get('transparency')} {turn};".encode()
        yield pixels
    elif isinstance(item, str | os.PathLike):
        status = Path(item).stat() if os.path.isfile(item) else None  # noqa: PTH113, as an address may be too long
        yield f"{os.fspath(item)!r} {status and (status.st_size, status.st_mtime_ns)};".encode()
    elif isinstance(item, bytes):
        yield from (f"{len(item)} bytes;".encode(), item)
    else:
        raise TypeError


def content_key(source: Any) -> Hashable:
    """A digest that is the same in every process, unless looking at the source could use it up."""
    digest = hashlib.sha256()
    try:
        for part in _parts(source):
            digest.update(part)
    except TypeError, ValueError, OSError:  # reading it will name the cause, if it is at fault
        return _Itself(source)
    return digest.digest()
