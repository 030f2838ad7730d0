"""Pushes hours of frames that never repeat into one stream, and reports memory, time and what is still found.

The background is a camera that wanders over the background clips with ever new framing and colour. The scene clips
are cut in for three seconds each during the first hour.
"""

import argparse
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
import psutil
from PIL import Image
from timing import timed
from transformers import pipeline

from videoscaffold.eval import Grounding, report
from videoscaffold.processing import read_frames
from videoscaffold.processing.downloads import DEFAULT_BACKBONE

SIZE = (640, 360)
HOUR = 3600
NEEDLE_SECONDS = 3


def wander(clips: list[list[Image.Image]], rng: random.Random) -> Iterator[np.ndarray]:
    """Shots of 30 to 120 frames, each with its own framing, tint and slow drift."""
    while True:
        clip, length = rng.choice(clips), rng.randrange(30, 120)
        first, zoom = rng.randrange(len(clip)), rng.uniform(0.6, 0.9)
        corners = (np.array([rng.random(), rng.random()]) * 0.9 + np.linspace([0, 0], [0.1, 0.1], length)) * (1 - zoom)
        gains = [rng.uniform(0.75, 1.15) for _ in range(3)]
        tint = [min(255, round(value * gain)) for gain in gains for value in range(256)]
        for step, corner in enumerate(corners):
            picture = clip[(first + step) % len(clip)]
            box = (*(corner * picture.size), *((corner + zoom) * picture.size))
            yield np.asarray(picture.resize(SIZE, Image.Resampling.BILINEAR, box).point(tint))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of clips with their clips.jsonl")
    parser.add_argument("--hours", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default=DEFAULT_BACKBONE)
    args = parser.parse_args()

    rng = random.Random(args.seed)
    rows = [json.loads(line) for line in (args.clips / "clips.jsonl").read_text(encoding="utf-8").splitlines()]
    footage = {row["file"]: [Image.fromarray(f.pixels) for f in read_frames(args.clips / row["file"])] for row in rows}
    background = wander([footage[row["file"]] for row in rows if row["role"] == "background"], rng)
    scenes = rng.sample([row for row in rows if row["role"] == "scene"], 10)
    starts = [360 * slot + rng.randrange(10, 350) for slot in range(len(scenes))]
    needles = {
        start + step: footage[scene["file"]][step]
        for start, scene in zip(starts, scenes, strict=True)
        for step in range(NEEDLE_SECONDS)
    }

    qa, process, table = pipeline("video-qa", model=args.model), psutil.Process(), {}
    for weights in qa.model.parameters():
        weights.sum()  # pages in whatever is still mapped from disk
    qa([next(background)], "What is shown?", max_new_tokens=2)  # packs the weights
    loaded_bytes, stream = process.memory_info().rss, qa.stream()
    for hour in range(args.hours):
        row, busy, held = f"hour {hour + 1:2}", 0.0, []
        for second in range(hour * HOUR, (hour + 1) * HOUR):
            pixels = needles[second] if second in needles else next(background)
            began = time.perf_counter()
            stream.push(pixels, second)
            busy += time.perf_counter() - began
            if second % 60 == 0:
                held.append((process.memory_info().rss - loaded_bytes) / 1e6)
        scene = scenes[hour % len(scenes)]  # a new one each hour, so that its frames are not cached
        question = f"Find the part with {scene['caption']}. {scene['details'][0]['question']}"
        seconds = timed(stream.ask, question, max_new_tokens=1)[1]
        table[row] = {
            "MB above the model": round(mean(held)),
            "ms a frame": round(1000 * busy / HOUR),
            "seconds a question": seconds,
        }
        print(row, stream, flush=True)

    found = [[(span["start"], span["end"]) for span in stream.locate(scene["caption"])] for scene in scenes]
    scores = Grounding().compute(predictions=found, references=[[(start, start + NEEDLE_SECONDS)] for start in starts])
    print(f"{report.table(table)}\n\nThe first hour's needles, R@1 at IoU 0.5: {scores['r1_iou_0.5']}")


if __name__ == "__main__":
    main()
