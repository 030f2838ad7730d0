"""What a run keeps on disk, so that it can be read while it goes on, and resumed."""

import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from videoscaffold.caching import write_whole

FORMAT_VERSION = 1

Record = dict[str, Any]


class Journal:
    """Records with a "key", a JSON line each, in a file for each process. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, name: str, process: int = 0) -> None:
        self.folder, self.name, self.process = folder, name, process

    def read(self) -> dict[str, Record]:
        """The newest record for each key, from all processes."""
        records = {}
        for file in sorted(self.folder.glob(f"{self.name}-*.jsonl")) if self.folder else ():
            for line in file.read_bytes().splitlines():
                with suppress(ValueError):  # the line that was being written when a run was killed
                    record = json.loads(line)
                    if "error" not in record or record["key"] not in records:
                        records[record["key"]] = record
        return records

    def append(self, record: Record) -> None:
        if self.folder:
            with (self.folder / f"{self.name}-{self.process}.jsonl").open("ab+") as file:
                file.seek(max(0, file.tell() - 1))
                is_torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * is_torn + json.dumps(record).encode() + b"\n")


def _differences(stored: Record, settings: Record) -> list[str]:
    """In what the user chose. A setting that one release lacks, or leaves to the machine, is no such choice."""
    configs = [record.get("config", {}) for record in (stored, settings)]
    is_older = configs[0].get("format_version", 0) < configs[1].get("format_version", 0)
    changed = [key for key in stored.keys() | settings.keys() if stored.get(key) != settings.get(key)]
    if is_older and all(configs[1].get(k) in (v, None) for k, v in configs[0].items() if k != "format_version"):
        changed.remove("config")
    return sorted({*changed} - {"versions"})


def claim(folder: Path, settings: Record) -> None:
    """Writes down whose predictions the folder holds, and refuses to mix them with another run's."""
    file, settings = folder / "settings.json", json.loads(json.dumps({"format_version": FORMAT_VERSION, **settings}))
    if not file.exists():
        return write_json(file, settings)
    if changed := _differences(stored := json.loads(file.read_text(encoding="utf-8")), settings):
        raise ValueError(f"{folder} holds a run that differs in: {', '.join(changed)}. Choose another --output_dir.")
    if stored != settings:
        warnings.warn(
            f"The predictions in {folder} are kept, though other versions made them: {stored['versions']}.",
            stacklevel=2,
        )


def write_json(file: Path, record: Record) -> None:
    write_whole(file, lambda draft: draft.write_text(json.dumps(record, indent=2), encoding="utf-8"))
