"""The caches on disk: private, bounded, and shared by processes that do not wait for one another."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub import constants
from safetensors import SafetensorError

from .identity import digest

if TYPE_CHECKING:  # the `cache` command needs no torch
    from torch import Tensor

LIMITS_MB = {
    "watched": ("VIDEOSCAFFOLD_CACHE_MB", 2000),
    "training": ("VIDEOSCAFFOLD_TRAINING_CACHE_MB", 20_000),
    "weights": ("VIDEOSCAFFOLD_WEIGHTS_CACHE_MB", 20_000),
}
ENTRY = r"[0-9a-f]{20}\.(safetensors|onnx|weights)"
OURS = re.compile(rf"{ENTRY}|\.{ENTRY}\.\w+|[0-9a-f]{{24}}")  # an entry, a draft, or 0.1.0's
SLACK = 0.05  # the share of the limit that a process writes between two looks at the whole folder


def write_whole(file: Path, write: Callable[[Path], object]) -> None:
    """Whole or not at all: after a failure an older file is untouched, and no draft is left."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
            write(draft := Path(folder) / "draft")
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(file)
    except SafetensorError as error:
        if not (found := re.search(r"os error (\d+)", str(error))):
            raise OSError(f"Cannot write {file}: {error}") from error
        raise OSError(int(found[1]), os.strerror(int(found[1])), str(file)) from error


def _home() -> Path:
    return Path(constants.HF_ASSETS_CACHE).expanduser() / "videoscaffold"


class Cache:
    """Files named by a digest, of which the least recently used go first. Any of them may vanish at any time.

    Args:
        parent: A folder of the user's, to hold the cache's own folder in place of the Hugging Face assets cache.
    """

    def __init__(self, kind: str, parent: str | os.PathLike[str] | None = None) -> None:
        variable, default = LIMITS_MB[kind]
        if not (text := os.environ.get(variable, str(default))).isdecimal():
            raise ValueError(f"{variable} must be a whole number of megabytes, got {text!r}.")
        self.limit_bytes, self._room_bytes = int(text) * 1e6, 0.0
        self.parent = Path(parent).expanduser().resolve() if parent else None
        self.folder = self.parent / "videoscaffold-cache" if self.parent else _home() / kind / "default"
        if kind == "weights":  # they belong with the models, and hold nothing of the user's
            self.folder = Path(constants.HF_HOME).expanduser() / "videoscaffold" / kind

    @classmethod
    def of_videos(cls) -> list[Cache]:
        elsewhere = (cls("training", link) for link in sorted(_home().glob("elsewhere/*")))
        return [cls("watched"), cls("training"), *(cache for cache in elsewhere if cache.folder.is_dir())]

    def use(self, name: str, suffix: str = ".safetensors") -> Path:
        """Where an entry is, if it exists. It then counts as just used."""
        file = self.folder / f"{name}{suffix}"
        with suppress(OSError):
            os.utime(file)
        return file

    def keep(self, name: str, write: Callable[[Path], None], suffix: str = ".safetensors") -> None:
        """A cache that cannot be written costs time, and nothing else."""
        if not self.limit_bytes:
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o700)  # it holds frames of the user's videos
            if self.parent and not self._room_bytes:
                with suppress(OSError):  # the link by which `of_videos` finds it
                    (_home() / "elsewhere").mkdir(0o700, parents=True, exist_ok=True)
                    (_home() / "elsewhere" / digest(self.parent)).symlink_to(self.parent, target_is_directory=True)
            write(file := self.use(name, suffix))
            self._room_bytes -= file.stat().st_size
            if self._room_bytes < 0:
                self.trim(self.limit_bytes)
        except FileNotFoundError:  # another process has trimmed it
            pass
        except OSError as error:
            warnings.warn(f"Cannot write to the cache {self.folder}: {error.strerror or error}.", stacklevel=1)

    def read(self, name: str) -> tuple[bytes, dict[str, Tensor]]:
        """An entry as it is stored and as tensors; both empty if it is missing or damaged."""
        from safetensors.torch import load

        try:
            return (data := self.use(name).read_bytes()), load(data)
        except OSError, SafetensorError:
            return b"", {}

    def write(self, name: str, data: bytes) -> None:
        self.keep(name, lambda file: write_whole(file, lambda draft: draft.write_bytes(data)))

    def entries(self) -> Iterator[tuple[int, int, Path]]:
        """The time of last use, the size and the path of all that is ours, drafts of killed processes included."""
        for path in self.folder.iterdir() if self.folder.is_dir() else ():
            if OURS.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    files = filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]
                    yield path.stat().st_mtime_ns, sum(file.stat().st_size for file in files), path

    def trim(self, limit_bytes: float) -> None:
        """Whatever the limit, half of the disk's room is left, so that checkpoints still fit."""
        if entries := sorted(self.entries(), reverse=True):
            room = shutil.disk_usage(self.folder).free + sum(size for _, size, _ in entries)
            limit_bytes = min(limit_bytes, room / 2)
        self._room_bytes, target, total = SLACK * limit_bytes, (1 - SLACK) * limit_bytes, 0
        for _, size, path in entries:
            total += size if size < target else 0  # one that can never fit pushes out no other
            if max(size, total) >= target:
                with suppress(FileNotFoundError):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
