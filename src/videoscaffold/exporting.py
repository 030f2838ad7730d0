"""Writes the event tree as JSON, WebVTT chapters or a picture, and the transcript as subtitles or text."""

import html
import json
import os
from collections.abc import Sequence
from pathlib import Path

from videoscaffold.modeling_videoscaffold.memory.tracks.screen import ScreenTrack
from videoscaffold.modeling_videoscaffold.memory.video import VideoMemory
from videoscaffold.modeling_videoscaffold.retrieval.gather import Gatherer
from videoscaffold.processing.extras import require
from videoscaffold.processing.media.subtitles import CHAPTERS_NOTE
from videoscaffold.processing.times import clock

from .answer import Cited, as_cited
from .caching import write_whole
from .events import EventInfo, describe_tree

FORMAT_VERSION = 1
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
SRT_BRACKETS = str.maketrans("<>{}", "\u2039\u203a()")
TRANSCRIPT_SUFFIXES = (".srt", ".txt", ".vtt")
SUFFIXES = (".json", *TRANSCRIPT_SUFFIXES, *PICTURE_SUFFIXES)


def check_target(path: str | os.PathLike[str], is_transcript: bool = False) -> Path:
    """Raises before any work is done if `export` could not write there."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in (suffixes := TRANSCRIPT_SUFFIXES if is_transcript else SUFFIXES):
        raise ValueError(f"Cannot export to {path}: its name must end in one of {', '.join(suffixes)}.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot export to {path}: there is no folder {target.parent}.")
    if target.suffix.lower() in PICTURE_SUFFIXES:
        require("plot", "matplotlib")
    return target


def export(gatherer: Gatherer, path: str | os.PathLike[str], level: int, captions: bool, is_transcript: bool) -> None:
    target, config = check_target(path, is_transcript), gatherer.watcher.config
    suffix, all_levels = target.suffix.lower(), range(1, config.num_levels + 1)
    if is_transcript or suffix in (".srt", ".txt"):
        return write_transcript(transcript(gatherer.memory, screen=True), target)
    if suffix in PICTURE_SUFFIXES:
        from .timeline import draw_timeline

        levels = describe_tree(gatherer, all_levels, captions=False)
        figure = draw_timeline(gatherer.memory.pictures.moments, levels, config.boundary_thresholds[0])
        return write_whole(target, lambda draft: figure.savefig(draft, dpi=110, format=suffix[1:]))
    levels = describe_tree(gatherer, [level] if suffix == ".vtt" else all_levels, captions)
    tree = {"format_version": FORMAT_VERSION, "levels": levels}
    text = chapters(levels[0]) if suffix == ".vtt" else json.dumps(tree, indent=1, ensure_ascii=False)
    write_whole(target, lambda draft: draft.write_text(text, encoding="utf-8"))


def transcript(memory: VideoMemory, screen: bool, end_seconds: float = 0) -> list[Cited]:
    """Up to `end_seconds`, or else to where the pictures end."""
    tracks = (track for track in memory.worded if screen or not isinstance(track, ScreenTrack))
    clues = (clue for track in tracks for clue in track.transcript(end_seconds or memory.pictures.end_seconds))
    return list(map(as_cited, sorted(clues, key=lambda clue: clue[:3])))


def write_transcript(lines: Sequence[Cited], target: Path) -> None:
    """Only a .txt has room for the text on screen."""
    suffix = target.suffix.lower()
    lines = [line for line in lines if suffix == ".txt" or line["source"] != ScreenTrack.source]
    if not lines and target.exists():
        raise ValueError(f"Nothing was heard, so {target} is left as it is.")
    write_whole(target, lambda draft: draft.write_text(transcript_as(suffix, lines), encoding="utf-8"))


def transcript_as(suffix: str, lines: Sequence[Cited]) -> str:
    """In subtitles, nothing that was said can pass for markup. SRT has no escapes, so look-alike brackets serve."""
    if suffix == ".txt":
        marks = (" (on screen)\n" if line["source"] == ScreenTrack.source else " " for line in lines)
        return "".join(
            f"[{clock(int(line['start']))}]{mark}{line['text']}\n" for line, mark in zip(lines, marks, strict=True)
        )
    cues = ["WEBVTT\n"] * (suffix == ".vtt")
    for number, line in enumerate(lines, 1):
        times, text = f"{_stamp(line['start'])} --> {_stamp(line['end'])}", " ".join(line["text"].split())
        if suffix == ".srt":
            cues.append(f"{number}\n{times.replace('.', ',')}\n{text.translate(SRT_BRACKETS)}\n")
        else:
            cues.append(f"{number}\n{times}\n{html.escape(text, quote=False)}\n")
    return "\n".join(cues)


def chapters(events: Sequence[EventInfo]) -> str:
    cues = ["WEBVTT\n", f"{CHAPTERS_NOTE}\n"]
    for number, event in enumerate(events, 1):
        title = html.escape(" ".join((event.get("caption") or "").split()), quote=False) or f"Event {number}"
        cues.append(f"{number}\n{_stamp(event['start'])} --> {_stamp(event['end'])}\n{title}\n")
    return "\n".join(cues)


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"
