"""The rows of a batch of questions, checked before any video is watched so that a bad one costs no finished work."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from videoscaffold.processing import Video
from videoscaffold.processing.media.live import is_endless
from videoscaffold.processing.media.video import source_key, undecoded
from videoscaffold.processing.questions import Question
from videoscaffold.processing.subtitles import read_subtitles
from videoscaffold.processing.times import window_between

Row = Mapping[str, Any]


class Rows:
    """A list or a Dataset, which stays where it is: a row is fetched when it is needed.

    Args:
        defaults: Values for keys that a row lacks.
    """

    def __init__(self, rows: Any, defaults: Row) -> None:
        if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
            raise ValueError("Pass video= and question=, or rows with 'video' and 'question'.")
        rows = undecoded(rows)
        self.rows, self.defaults = rows if hasattr(rows, "__len__") else list(rows), defaults

    def __getitem__(self, index: int) -> Row:
        row = self.rows[index]
        if not isinstance(row, Mapping) or row.get("video") is None or "question" not in row:
            found = [key for key in row if row[key] is not None] if isinstance(row, Mapping) else type(row)
            raise ValueError(f"Row {index} needs a 'video' and a 'question', got {found}.")
        return {"question": None, **self.defaults, **{key: value for key, value in row.items() if value is not None}}

    def by_video(self) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for index in range(len(self.rows)):
            row = self[index]
            Question.parse(row["question"], row["options"])
            window_between(row["start"], row["end"])
            if row["subtitles"]:
                read_subtitles(row["subtitles"])
            if is_endless(row["video"]):
                raise ValueError(f"Row {index} names a live source, which never ends. Follow it with `stream`.")
            group = groups[source_key(row["video"])]
            if not group:
                Video(row["video"]).check()
            group.append(index)
        return list(groups.values())
