"""Reads rows from a JSONL, JSON, CSV or Parquet file, a video folder or a Hub dataset, keeping where each came from."""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..media.video import undecoded
from .captions import MOMENTS_KEYS
from .cells import Row, tidy

VIDEO_COLUMNS = ("video", "file_name", "youtubeid")
DELIMITERS = ",;\t|"
NAN = ("nan", "NaN")
MAX_REPORTED = 20  # a fault that all rows share would otherwise flood the screen


class Table(NamedTuple):
    name: str
    rows: Any  # a list or a Dataset
    lines: Sequence[int] | None  # each row's line, where the file has lines
    folder: Path  # what relative paths start from

    def place(self, index: int) -> str:
        return f"{self.name}, " + (f"line {self.lines[index]}" if self.lines else f"row {index + 1}")

    def visit(self, read: Callable[[int, Row], None]) -> None:
        """Hands `read` each row with its index, and then raises one error that names the rows it refused."""
        faults = []
        for index in range(len(self.rows)):
            try:
                read(index, tidy(self.rows[index]))
            except (OSError, TypeError, ValueError) as error:
                faults.append(f"{self.place(index)}: {error}")
                if len(faults) == MAX_REPORTED:
                    faults.append("Later rows were not checked.")
                    break
        if faults:
            raise ValueError("The data has bad rows.\n" + "\n".join(faults))


def _jsonl(text: str, name: str) -> tuple[list[Any], list[int]]:
    numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    rows = []
    for number, line in numbered:
        try:
            rows.append(json.loads(line))
        except json.JSONDecodeError as error:
            raise ValueError(f"{name}, line {number}: not valid JSON ({error.msg}, column {error.colno}).") from None
    return rows, [number for number, _ in numbered]


def _json(text: str, name: str) -> tuple[list[Any], list[int] | None]:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" or not text.strip():
            return _jsonl(text, name)
        raise ValueError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    is_vidal = isinstance(data, dict) and data and all(isinstance(r, dict) and "folder" in r for r in data.values())
    if is_vidal:
        return [{"video": f"{row['folder']}/{key}.mp4", **row} for key, row in data.items()], None
    return data if isinstance(data, list) else [data], None


def _csv(text: str, name: str) -> tuple[list[Any], list[int]]:
    """The header is the first row that names the video column, with whichever delimiter makes it do so."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
        header: list[str] = []
        rows, lines = [], []
        try:
            for cells in reader:
                cells, names = [cell.strip() for cell in cells], [cell.strip().lower() for cell in cells]
                if not header:
                    header = names if len(names) > 1 and set(names) & set(VIDEO_COLUMNS) else []
                elif any(cells) and names != header:
                    if any(cells[len(header) :]):
                        raise csv.Error(
                            f"{len(cells)} values for {len(header)} columns; quote those with {delimiter!r}"
                        )
                    rows.append({key: cell for key, cell in zip(header, cells, strict=False) if cell not in NAN})
                    lines.append(reader.line_num)
        except csv.Error as error:
            if header:
                raise ValueError(f"{name}, line {reader.line_num}: {error}.") from None
        if repeated := [column for column, count in Counter(header).items() if column and count > 1]:
            raise ValueError(f"{name}: the column {repeated[0]!r} stands twice in the header.")
        if header:
            return rows, lines
    raise ValueError(f"{name}: no header row with a 'video' column.")


PARSERS = {".jsonl": _json, ".json": _json, ".csv": _csv, ".tsv": _csv}


def _unnested(row: Any) -> Iterator[Any]:
    """A row for each of a video's `questions`, and one for its timed captions."""
    if not isinstance(row, dict) or not isinstance(row.get("questions"), list) or "question" in row:
        yield row
        return
    shared = {key: value for key, value in row.items() if key != "questions"}
    yield from ({**shared, **question} if isinstance(question, dict) else question for question in row["questions"])
    if shared.keys() & MOMENTS_KEYS:
        yield shared


def read_table(
    source: str | os.PathLike[str],
    splits: Sequence[str] = ("train",),
    video_folder: str | os.PathLike[str] | None = None,
) -> Table:
    """Of a dataset, reads the first of `splits` that it has. Paths start from `video_folder`, or the file's folder."""
    path, name = Path(source).expanduser(), os.fspath(source)
    suffix, folder = path.suffix.lower(), Path(video_folder).expanduser().resolve() if video_folder else None
    if suffix in PARSERS:
        try:
            rows, lines = PARSERS[suffix](path.read_text(encoding="utf-8-sig"), name)
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} is not UTF-8 text ({error}). Save it as UTF-8.") from None
        flat = [(index, part) for index, row in enumerate(rows) for part in _unnested(row)]
        rows, lines = [part for _, part in flat], lines and [lines[index] for index, _ in flat]
        return Table(name, rows, lines, folder or path.resolve().parent)

    from datasets import Dataset, load_dataset

    if suffix == ".parquet":
        return Table(name, undecoded(Dataset.from_parquet(str(path))), None, folder or path.resolve().parent)
    if not path.exists() and (path.is_absolute() or name.count("/") > 1 or name.startswith(".")):
        raise FileNotFoundError(f"Cannot read {name}: there is no such file or folder.")
    if path.is_file():
        raise ValueError(f"{name}: a data file's name must end in {', '.join(PARSERS)} or .parquet.")
    datasets = load_dataset("videofolder", data_dir=str(path)) if path.is_dir() else load_dataset(name)
    if (dataset := next((datasets[split] for split in splits if split in datasets), None)) is None:
        raise ValueError(f"{name} has no split {splits[0]!r}. It has: {', '.join(datasets)}.")
    return Table(name, undecoded(dataset), None, folder or (path.resolve() if path.is_dir() else Path.cwd()))
