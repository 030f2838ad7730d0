"""Fetches a benchmark's annotations, and the videos that the Hub holds for it."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset, DownloadManager, load_dataset
from huggingface_hub import snapshot_download

from videoscaffold.processing.media.video import undecoded

ARCHIVES = ("*.zip", "*.tar", "*.tar.gz")


class Hub(NamedTuple):
    repository: str
    configs: Sequence[str | None] = (None,)
    split: str = "test"
    has_videos: bool = True
    revision: str | None = None


class Portion(NamedTuple):
    """One annotation file, or one config of a Hub dataset."""

    name: str  # the config's, or the file's folder and stem as "folder/stem"
    data: Any  # as the file has it: JSON, a table's rows or a text's lines
    split: str | None


Portions = Sequence[Portion]
Annotation = dict[str, Any]


def rows_of(parts: Portions) -> Iterator[Annotation]:
    """The rows of lists, and of dicts keyed by an id, which becomes the row's "key".

    Each gets its "part", its "stem" and its "place". One that is no dict, such as a line of text, becomes "value".
    """
    for part in parts:
        stem, is_keyed = part.name.rpartition("/")[2], isinstance(part.data, dict)
        for key, row in part.data.items() if is_keyed else enumerate(part.data, 1):
            fields = ({"key": key} if is_keyed else {}) | (row if isinstance(row, dict) else {"value": row})
            yield fields | {"part": part, "stem": stem, "place": f"{part.name}, row {key}"}


def _content(file: Path) -> Any:
    if file.suffix == ".parquet":
        return undecoded(Dataset.from_parquet(str(file))).to_list()
    text = file.read_text(encoding="utf-8-sig")
    if file.suffix == ".json":
        return json.loads(text)
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if file.suffix == ".csv":  # LVU's are separated by spaces
        return list(csv.DictReader(lines, delimiter="," if "," in "".join(lines[:1]) else " "))
    return [json.loads(line) for line in lines] if file.suffix == ".jsonl" else lines


def from_files(path: Path, layouts: Sequence[str], split: str | None) -> list[Portion]:
    """The one file, or a folder's files in the first of the layouts that it has, so no question counts twice."""
    if not path.exists():
        raise FileNotFoundError(f"Cannot read {path}: there is no such file or folder.")
    layouts = [re.sub("test|val", split, layout) for layout in layouts] if split else layouts
    found = (sorted(file for pattern in layout.split() for file in path.rglob(pattern)) for layout in layouts)
    files = [path] if path.is_file() else next(filter(None, found), None)
    if not files:
        raise FileNotFoundError(f"{path} holds no annotation file. Looked for: {', '.join(layouts)}.")
    parts = []
    for file in {(file.name, file.read_bytes()): file for file in files}.values():  # copies count once
        try:
            parts.append(Portion(f"{file.resolve().parent.name}/{file.stem}", _content(file), split))
        except ValueError as error:
            raise ValueError(f"Cannot read {file}: {error}") from error
    return parts


def from_hub(hub: Hub, split: str | None) -> list[Portion]:
    options = {"split": split or hub.split, "revision": hub.revision}
    tables = (undecoded(load_dataset(hub.repository, config, **options)) for config in hub.configs)
    return [Portion(config or "", table.to_list(), None) for config, table in zip(hub.configs, tables, strict=True)]


def hub_videos(hub: Hub) -> list[Path]:
    """The dataset's folder and its unpacked archives, all in the Hugging Face cache."""
    if not hub.has_videos:
        raise ValueError(f"{hub.repository} holds annotations only. Download the videos, and pass --video_folder.")
    folder = Path(snapshot_download(hub.repository, repo_type="dataset", revision=hub.revision))
    archives = [str(file) for pattern in ARCHIVES for file in sorted(folder.rglob(pattern))]
    return [folder, *map(Path, DownloadManager().extract(archives) if archives else ())]
