"""Reads rows from a JSONL, JSON, CSV or Parquet file, a video folder or a Hub dataset, keeping where each came from."""

import csv
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .video import undecoded

VIDEO_COLUMNS = ("video", "file_name", "youtubeid")
DELIMITERS = ",;\t|"


class Table(NamedTuple):
    name: str
    rows: Any  # a list or a Dataset
    lines: Sequence[int] | None  # each row's line, where the file has lines
    folder: Path  # what relative paths start from

    def place(self, index: int) -> str:
        return f"{self.name}, " + (f"line {self.lines[index]}" if self.lines else f"row {index + 1}")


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
        if error.msg == "Extra data":
            return _jsonl(text, name)
        raise ValueError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    if isinstance(data, dict) and all(isinstance(row, dict) and "folder" in row for row in data.values()):  # VIDAL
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
                    rows.append({key: cell for key, cell in zip(header, cells, strict=False) if cell})
                    lines.append(reader.line_num)
        except csv.Error as error:
            if header:
                raise ValueError(f"{name}, line {reader.line_num}: {error}.") from None
        if repeated := [column for column in header if column and header.count(column) > 1]:
            raise ValueError(f"{name}: the column {repeated[0]!r} stands twice in the header.")
        if header:
            return rows, lines
    raise ValueError(f"{name}: no header row with a 'video' column.")


PARSERS = {".jsonl": _jsonl, ".json": _json, ".csv": _csv, ".tsv": _csv}


def read_table(source: str | os.PathLike[str], split: str = "train") -> Table:
    path, name = Path(source).expanduser(), os.fspath(source)
    suffix = path.suffix.lower()
    if suffix in PARSERS:
        try:
            rows, lines = PARSERS[suffix](path.read_text(encoding="utf-8-sig"), name)
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} is not UTF-8 text ({error}). Save it as UTF-8.") from None
        return Table(name, rows, lines, path.resolve().parent)

    from datasets import Dataset, load_dataset

    if suffix == ".parquet":
        return Table(name, undecoded(Dataset.from_parquet(str(path))), None, path.resolve().parent)
    if path.is_file():
        raise ValueError(f"{name}: a data file's name must end in {', '.join(PARSERS)} or .parquet.")
    dataset = (
        load_dataset("videofolder", data_dir=str(path), split=split)
        if path.is_dir()
        else load_dataset(name, split=split)
    )
    return Table(name, undecoded(dataset), None, path.resolve() if path.is_dir() else Path.cwd())
