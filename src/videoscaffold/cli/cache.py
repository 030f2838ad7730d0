"""Keeps the memory of files that commands have watched, so that the next command need not watch them again."""

import warnings
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..caching import Cache
from ..identity import digest, model_settings, stamp

if TYPE_CHECKING:  # the `cache` command needs no torch
    from ..pipeline import VideoQAPipeline
    from ..stream import Stream


def watch(qa: VideoQAPipeline, path: Path) -> Stream:
    """As `qa.watch`. What the backbone makes of each frame is kept too."""
    from videoscaffold.modeling_videoscaffold.memory.archive import Archive
    from videoscaffold.processing.hearing import UnheardWarning
    from videoscaffold.processing.media.errors import DamagedVideoWarning
    from videoscaffold.processing.media.sound import sidecars

    cache, version = Cache("watched"), stamp(path)
    name = digest([path.resolve(), version, list(map(stamp, sidecars(path))), model_settings(qa, is_thorough=False)])
    with suppress(OSError, ValueError):
        return qa.resume(cache.use(name)).archiving(Archive(cache, name))
    with warnings.catch_warnings(record=True) as faults:
        for kind in (DamagedVideoWarning, UnheardWarning):
            warnings.simplefilter("always", kind)
        stream = qa.watch(path, progress=True)
    for fault in faults:
        warnings.warn(fault.message, stacklevel=1)
    # Resuming repeats what could not be heard. Damage takes a new try to be reported.
    needs_retry = (f.category is DamagedVideoWarning or getattr(f.message, "may_pass", False) for f in faults)
    if version == stamp(path) and not any(needs_retry):
        cache.keep(name, stream.save)
        stream.archiving(Archive(cache, name))
    return stream


def main(args: Namespace) -> None:
    weights = Cache("weights")
    for cache in (*Cache.of_videos(), weights):
        if args.clear_weights if cache is weights else args.clear:
            cache.trim(0)
        size_bytes = sum(size for _, size, _ in cache.entries())
        print(f"{cache.folder}: {size_bytes / 1e6:.0f} MB of at most {cache.limit_bytes / 1e6:.0f} MB")
