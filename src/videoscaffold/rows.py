"""The rows of a batch of questions, checked before any video is watched so that a bad one costs no finished work."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from videoscaffold.processing import Video
from videoscaffold.processing.data.cells import Row as Row
from videoscaffold.processing.data.cells import tidy
from videoscaffold.processing.data.labels import options_of
from videoscaffold.processing.media.live import is_endless
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.media.video import source_key, undecoded
from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import window_between


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


class Rows:
    """One row, a dict of columns, a DataFrame, or a list or Dataset, of which a row is fetched when it is needed.

    Args:
        defaults: Values for keys that a row lacks.

    Attributes:
        is_single: One row was given on its own.
    """

    def __init__(self, rows: Any, defaults: Row) -> None:
        if hasattr(rows, "iloc"):  # pandas
            rows = rows.to_dict("records") if rows.ndim == 2 else rows.to_dict()
        if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
            raise ValueError("Pass video= and question=, or rows with 'video' and 'question'.")
        self.is_single = isinstance(rows, Mapping) and not _is_column(tidy(rows).get("question"))
        if isinstance(rows, Mapping) and not self.is_single:
            lengths = {key: len(column) if _is_column(column) else None for key, column in rows.items()}
            if len(set(lengths.values())) > 1:
                raise ValueError(f"With a list of questions, all columns must be lists of one length, got {lengths}.")
            rows = [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
        rows = [rows] if self.is_single else undecoded(rows)
        self.rows, self.defaults = rows if hasattr(rows, "__len__") else list(rows), defaults

    def __getitem__(self, index: int) -> Row:
        row = tidy(row) if isinstance(row := self.rows[index], Mapping) else row
        if not isinstance(row, dict) or not {"video", "question"} <= row.keys():
            found = list(row) if isinstance(row, dict) else type(row)
            raise ValueError(f"Row {index} needs a 'video' and a 'question' with some text, got {found}.")
        try:
            options = options_of(row) or options_of(tidy(self.defaults))
        except ValueError as error:
            raise ValueError(f"Row {index}: {error}.") from None
        return {**self.defaults, **row, "options": list(options.values()) or None}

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
                Video(row["video"], may_be_sound=True).check()
            group.append(index)
        return list(groups.values())
