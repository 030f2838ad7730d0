"""Keeps the memory of files that commands have watched, so that the next command need not watch them again."""

import math
import os
import warnings
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import cached_assets_path

from ..identity import digest, model_settings, stamp

LIMIT_VARIABLE = "VIDEOSCAFFOLD_CACHE_MB"
DEFAULT_LIMIT_MB = 2000


def folder() -> Path:
    path = cached_assets_path("videoscaffold", "watched")
    path.chmod(0o700)  # it holds frames of the user's videos
    return path


def limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE, str(DEFAULT_LIMIT_MB))
    if not text.isdecimal():
        raise ValueError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, got {text!r}.")
    return int(text) * 1e6


def trim(limit: float) -> int:
    """Deletes all but the most recently used entries that fit, and returns their size in bytes."""
    states, kept = {}, 0
    for file in folder().glob("*.safetensors"):
        with suppress(FileNotFoundError):  # another command may be trimming too
            states[file] = file.stat()
    for file in sorted(states, key=lambda file: -states[file].st_mtime_ns):
        if kept + states[file].st_size <= limit:
            kept += states[file].st_size
        else:
            file.unlink(missing_ok=True)
    return kept


def watch(qa: Any, path: Path) -> Any:
    """As `qa.watch`. A cache that cannot be read or written costs time, and nothing else."""
    name = f"{digest([path.resolve(), stamp(path), model_settings(qa)])}.safetensors"
    with suppress(OSError, ValueError):
        stream = qa.resume(folder() / name)
        (folder() / name).touch()
        return stream
    with warnings.catch_warnings(record=True) as faults:
        warnings.simplefilter("always", UserWarning)
        stream = qa.watch(path, progress=True)
    for fault in faults:
        warnings.warn(fault.message, stacklevel=1)
    try:
        if not faults:  # a damaged file is to be reported each time
            stream.save(folder() / name)
            trim(limit_bytes())
    except OSError as error:
        warnings.warn(f"The video's memory was not cached: {error}", stacklevel=1)
    return stream


def main(args: Namespace) -> None:
    print(f"{folder()}: {trim(0 if args.clear else math.inf) / 1e6:.0f} MB of at most {limit_bytes() / 1e6:.0f} MB")
