"""Loads a data set as chats, checking every row and video first."""

import os
from collections.abc import Hashable
from functools import partial
from typing import Any

from datasets import Dataset

from videoscaffold.processing import Video
from videoscaffold.processing.data.captions import Captioned, is_captioned
from videoscaffold.processing.data.cells import Row, tidy
from videoscaffold.processing.data.examples import exchange, parts_in, to_chat, video_of
from videoscaffold.processing.data.tables import Table, read_table
from videoscaffold.processing.media.stills import read_picture
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.media.video import source_key
from videoscaffold.processing.messages import media_of

from .temporal import Task, make_tasks, span_writer


def _chats(table: Table, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Builds each chat when it is fetched, so that videos embedded in a Dataset are not copied."""
    rows, folder = table.rows, table.folder
    chats = [
        exchange(video_of(tidy(rows[row]), folder), question, answer) if kind else to_chat(rows[row], folder)
        for row, kind, question, answer in zip(*(batch[field] for field in Task._fields), strict=True)
    ]
    return {"messages": chats}


def _check(kind: str, source: Any) -> None:
    if source is None:
        raise ValueError("it has no 'video'")
    if kind == "image":
        read_picture(source)
    elif kind == "subtitles":
        read_subtitles(source)
    else:
        Video(source, may_be_sound=True).check()


def load_examples(
    source: str | os.PathLike[str],
    *,
    split: str = "train",
    video_folder: str | os.PathLike[str] | None = None,
    time_format: str = "clock",
    fps: float = 1,
    seed: int = 0,
) -> Dataset:
    """A Dataset of chat `messages`. Rows of timed captions become the four temporal tasks.

    Args:
        source: A JSONL, JSON, CSV or Parquet file, a `videofolder`, or a Hub dataset's id.
        video_folder: What relative video paths start from, if not the file's own folder.

    Raises:
        ValueError: Naming the line and the fault of each bad row.
    """
    table, span = read_table(source, [split], video_folder), span_writer(time_format, fps)
    tasks, checked = [], set[Hashable]()
    captioned: dict[Hashable, Captioned] = {}

    def read(index: int, row: Row) -> None:
        if is_captioned(row):
            video = video_of(row, table.folder)
            captioned.setdefault(source_key(video), Captioned(index)).add(row)
            media = [("video", video)]
        else:
            chat = to_chat(row, table.folder)
            media = [found for message in chat for found in media_of(message)]
            media += [("subtitles", part["subtitles"]) for part in parts_in(chat, "video") if "subtitles" in part]
            tasks.append(Task(index, "", "", ""))
        for kind, item in media:
            if (key := (kind, source_key(item))) not in checked:
                _check(kind, item)
                checked.add(key)

    table.visit(read)
    tasks += make_tasks(list(captioned.values()), span, seed)
    if not tasks:
        raise ValueError(f"{table.name} holds no rows.")
    return Dataset.from_list([task._asdict() for task in tasks]).with_transform(partial(_chats, table))
