"""Trains the temporal stage on ten of the clips, and scores it before and after on montages of make_montages.py."""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from timing import timed
from training_montages import MODEL, read_footage, write_rows, write_video

from videoscaffold.eval import Scaffold, load_data, report, run, score
from videoscaffold.eval.items import Item
from videoscaffold.pipeline import load_pipeline
from videoscaffold.train.command import main as train

CLIPS_USED, VIDEOS, SCENES = 10, 6, 10
MAX_SCENE_SECONDS = 17  # trained on videos under a minute, the model writes 1:08 as 0:08
SETTINGS = {"overview_frames": 6}  # overviews are most of the cost of a step


def make_rows(folder: Path, footage: dict) -> Iterator[dict]:
    rng = random.Random(0)
    for number in range(VIDEOS):
        frames, scenes = [], []
        for caption in rng.sample(list(footage), SCENES):
            seconds, clip = rng.randrange(3, MAX_SCENE_SECONDS), footage[caption]
            scenes.append({"caption": caption, "start": len(frames), "end": len(frames) + seconds})
            frames += [clip[step % len(clip)] for step in range(seconds)]
        write_video(folder / f"{number}.mp4", frames)
        yield {"video": f"{number}.mp4", "scenes": scenes}


def tagged(item: Item, left_out: set[str]) -> Item:
    is_new = item.tags != ("order",) and any(text in f"{item.question} {item.answers[0]}" for text in left_out)
    return replace(item, tags=(*item.tags, f"{''.join(item.tags)}, clips left out")) if is_new else item


def measure(model: str, test: Path, left_out: set[str]) -> dict:
    qa, suite = load_pipeline(model, **SETTINGS), load_data(test)
    choices = [tagged(item, left_out) for item in suite.items if item.kind == "choice"]
    spans = [item for item in suite.items if item.kind == "grounding"]
    records = run(Scaffold(qa), choices) + run(Scaffold(qa, generate=True), spans)
    return score(suite._replace(items=choices + spans), records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of clips with their clips.jsonl")
    parser.add_argument("test", type=Path, help="a montage.jsonl")
    parser.add_argument("--steps", type=int, default=160)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the adapter")
    args = parser.parse_args()

    footage = read_footage(args.clips, (640, 360))
    used = dict(list(footage.items())[:CLIPS_USED])
    with tempfile.TemporaryDirectory() as scratch:
        data, output = Path(scratch, "train.jsonl"), str(args.keep or Path(scratch, "out"))
        write_rows(data, make_rows(data.parent, used))
        words = ["--config", "temporal-cpu", "--data", data, "--output_dir", output, "--max_steps", args.steps]
        words += ["--video_cache_dir", scratch, "--settings", json.dumps(SETTINGS)]
        seconds = timed(train, list(map(str, words)))[1]
        models = {"before": MODEL, "after": output}
        results = {name: measure(model, args.test, footage.keys() - used.keys()) for name, model in models.items()}
    print(f"{report.compare(results)}\n\nTraining took {seconds / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
