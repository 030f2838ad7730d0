"""Writes the event tree as JSON, WebVTT chapters or a picture."""

import html
import json
import os
from collections.abc import Sequence
from pathlib import Path

from videoscaffold.modeling_videoscaffold.retrieval.gather import Gatherer
from videoscaffold.processing.extras import require

from .caching import write_whole
from .events import EventInfo, describe_tree

FORMAT_VERSION = 1
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
SUFFIXES = (".json", ".vtt", *PICTURE_SUFFIXES)


def check_target(path: str | os.PathLike[str]) -> Path:
    """Raises before any work is done if `export` could not write there."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in SUFFIXES:
        raise ValueError(f"Cannot export to {path}: its name must end in one of {', '.join(SUFFIXES)}.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot export to {path}: there is no folder {target.parent}.")
    if target.suffix.lower() in PICTURE_SUFFIXES:
        require("plot", "matplotlib")
    return target


def export(gatherer: Gatherer, path: str | os.PathLike[str], level: int, captions: bool) -> None:
    target, config = check_target(path), gatherer.watcher.config
    suffix, all_levels = target.suffix.lower(), range(1, config.num_levels + 1)
    if suffix in PICTURE_SUFFIXES:
        from .timeline import draw_timeline

        levels = describe_tree(gatherer, all_levels, captions=False)
        figure = draw_timeline(gatherer.memory.pictures.moments, levels, config.boundary_thresholds[0])
        return write_whole(target, lambda draft: figure.savefig(draft, dpi=110, format=suffix[1:]))
    levels = describe_tree(gatherer, [level] if suffix == ".vtt" else all_levels, captions)
    tree = {"format_version": FORMAT_VERSION, "levels": levels}
    text = chapters(levels[0]) if suffix == ".vtt" else json.dumps(tree, indent=1, ensure_ascii=False)
    write_whole(target, lambda draft: draft.write_text(text, encoding="utf-8"))


def chapters(events: Sequence[EventInfo]) -> str:
    cues = ["WEBVTT\n"]
    for number, event in enumerate(events, 1):
        title = html.escape(" ".join((event.get("caption") or "").split()), quote=False) or f"Event {number}"
        cues.append(f"{number}\n{_stamp(event['start'])} --> {_stamp(event['end'])}\n{title}\n")
    return "\n".join(cues)


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
