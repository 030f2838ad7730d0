"""Montages to train on, at one frame a second. They share no cut and no order with those of make_montages.py."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import av
from PIL import Image, ImageOps

from videoscaffold.processing import read_frames

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


def read_footage(clips: Path, size: tuple[int, int]) -> dict[str, list[Image.Image]]:
    """Each scene clip's frames, by its caption."""
    rows = map(json.loads, (clips / "clips.jsonl").read_text(encoding="utf-8").splitlines())
    return {
        row["caption"]: [ImageOps.pad(Image.fromarray(f.pixels), size) for f in read_frames(clips / row["file"])]
        for row in rows
        if row["role"] == "scene"
    }


def write_video(path: Path, frames: Sequence[Image.Image]) -> None:
    with av.open(str(path), "w") as container:
        width, height = frames[0].size
        stream = container.add_stream("libx264", rate=1, width=width, height=height, options={"preset": "veryfast"})
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def write_rows(path: Path, rows: Iterable[dict]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
