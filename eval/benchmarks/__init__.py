"""The public benchmarks, from the Hub or from a local folder."""

import os
from dataclasses import replace
from pathlib import Path

from ..items import Item, Suite
from .annotations import from_files, from_hub, hub_videos
from .catalogue import BENCHMARKS
from .videos import VideoIndex

FAULTS = (AttributeError, IndexError, KeyError, TypeError, ValueError)


def _cause(error: Exception) -> str:
    return f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)


def load_benchmark(
    name: str,
    source: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    video_folder: str | os.PathLike[str] | None = None,
) -> Suite:
    """A row that cannot be read is left out, and named in the suite's `bad_rows`.

    Args:
        source: A folder with the benchmark's annotation files, or one such file. By default, its Hub dataset.
        video_folder: Where its videos are, at any depth. By default `source`'s folder, or the Hub dataset's archives.
    """
    if (benchmark := BENCHMARKS.get(name := name.lower().replace("_", "-"))) is None:
        raise ValueError(f"The benchmark must be one of {', '.join(BENCHMARKS)}, got {name!r}.")
    if source:
        path = Path(source).expanduser()
        parts, folders = from_files(path, benchmark.files, split), [path if path.is_dir() else path.parent]
    elif benchmark.hub is None:
        raise ValueError(f"{name} has no known copy on the Hub. Download it, and pass its folder as --data.")
    else:
        parts, folders = from_hub(benchmark.hub, split), [] if video_folder else hub_videos(benchmark.hub)
    items, bad_rows = list[Item](), list[str]()
    try:
        for row in benchmark.rows(parts):
            try:
                items += list(benchmark.read(row))
            except FAULTS as error:
                bad_rows.append(f"{row['place']}: {_cause(error)}")
    except FAULTS as error:
        raise ValueError(f"{source or name} is not in {name}'s format: {_cause(error)}") from error
    if bad_rows and not items:
        raise ValueError(f"{source or name} is not in {name}'s format: {bad_rows[0]}")
    if not (items := list(benchmark.gather(items))):
        raise ValueError(f"{source or name} holds no questions of {name}{f' in the split {split}' * bool(split)}.")
    index = VideoIndex([Path(video_folder).expanduser()] if video_folder else folders)
    items = [index.place(replace(item, source_fps=item.source_fps or benchmark.frame_rate)) for item in items]
    return Suite(name, items, benchmark.protocol, bad_rows, None if split else benchmark.size)
