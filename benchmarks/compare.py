"""Runs VideoScaffold and its stock backbone side by side, in one dtype, on suites from make_montages.py.

Time runs from the file to the first token, decoding included, with the models loaded and warm and nothing cached.
"Further" is a question about a video already watched, whose frames the backbone has not read yet.
"""

import argparse
import random
import sys
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from scoring import Table, count_matched, iou, read_suite, timed
from stock import Stock
from transformers import pipeline

from videoscaffold.modeling_videoscaffold.configuration import DEFAULT_BACKBONE
from videoscaffold.modeling_videoscaffold.memory import FeatureCache
from videoscaffold.processing import read_frames

Row = dict[str, Any]

DESCRIBE = "Describe this video."
SAMPLE = Path(__file__).parents[1] / "examples" / "sample.mp4"


def score_answers(qa: Any, row: Row, suite: str, table: Table) -> Any:
    cold = random.Random(Path(row["video"]).name).choice([q for q in row["questions"] if q["kind"] != "order"])
    table.add("seconds, ours", suite, timed(qa, row["video"], cold["question"], cold["options"])[1])
    stream = qa.watch(row["video"])
    for question in row["questions"]:
        stream._state.memory.features = FeatureCache()
        reply, seconds = timed(stream.ask, question["question"], question["options"])
        table.add(f"{question['kind']}, ours", suite, reply["choice"] == question["answer"])
        table.add("seconds, ours, further", suite, seconds)
    return stream


def score_cuts(stream: Any, row: Row, suite: str, table: Table) -> None:
    found = [event["start"] for event in stream.events(level=1)[1:]]
    true = [scene["start"] for scene in row["scenes"][1:]]
    matched = count_matched(found, true, tolerance=1 / stream.processor.fps)
    table.add("level-1 cut F1", suite, 2 * matched / (len(found) + len(true)))
    for level in (1, 2, 3):
        table.add(f"level-{level} events", suite, len(stream.events(level)))


def score_locating(stream: Any, row: Row, suite: str, table: Table) -> None:
    for scene in row["scenes"]:
        found = stream.locate(scene["caption"])
        overlap = iou(found[0], scene) if found else 0.0
        table.add("locate, IoU ≥ 0.5", suite, overlap >= 0.5)
        table.add("locate, mean IoU", suite, overlap)
    offered = {option for q in row["questions"] if q["kind"] == "presence" for option in q["options"]}
    for caption in sorted(offered - {scene["caption"] for scene in row["scenes"]}):
        table.add("locate, false finds", suite, bool(stream.locate(caption)))


def score_stock(stock: Stock, video: Any, row: Row, name: str, suite: str, table: Table, **options: Any) -> float:
    first, *others = row["questions"]
    choice, seconds = timed(stock.first, video, first["question"], first["options"], **options)
    choices = [choice, *(stock.further(question["question"], question["options"]) for question in others)]
    for question, choice in zip(row["questions"], choices, strict=True):
        table.add(f"{question['kind']}, {name}", suite, choice == question["answer"])
    return seconds


def score_last_four(stock: Stock, row: Row, suite: str, table: Table) -> None:
    frames = deque(read_frames(row["video"]), maxlen=4)
    metadata = {"total_num_frames": 4, "fps": 1, "duration": 4, "frames_indices": list(range(4))}
    pixels = np.stack([frame.pixels for frame in frames])
    score_stock(stock, pixels, row, "last four frames", suite, table, do_sample_frames=False, video_metadata=[metadata])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of make_montages.py")
    parser.add_argument("--suites", nargs="+", default=["short", "montage", "needle", "inset", "hour"])
    parser.add_argument("--model", default=DEFAULT_BACKBONE)
    parser.add_argument("--no-stock", action="store_true", help="run VideoScaffold alone")
    parser.add_argument("--describe", action="store_true", help="print both models' descriptions of the montages")
    args = parser.parse_args()

    qa = pipeline("video-qa", model=args.model)
    stock = None if args.no_stock else Stock(args.model, qa.model.dtype, qa.device)
    warm_up = (str(SAMPLE), "What is shown?", ["a cat", "a dog"])
    qa(*warm_up)
    if stock:
        stock.first(*warm_up, num_frames=2)

    table = Table()
    for suite in args.suites:
        for row in read_suite(args.folder, suite):
            print(row["video"], file=sys.stderr)
            stream = score_answers(qa, row, suite, table)
            if suite == "montage":
                score_cuts(stream, row, suite, table)
            if suite != "short":
                score_locating(stream, row, suite, table)
            if stock:
                table.add("seconds, stock", suite, score_stock(stock, row["video"], row, "stock", suite, table))
            if args.describe and suite == "montage":
                print(f"Scenes: {[scene['caption'] for scene in row['scenes']]}")
                print(f"Ours: {stream.ask(DESCRIBE)['answer']}\nStock: {stock and stock.write(DESCRIBE)}\n")
            if stock and suite in ("inset", "hour"):
                score_last_four(stock, row, suite, table)
        for ours in ("", ", further") if stock else ():
            ratio = table.mean("seconds, stock", suite) / table.mean(f"seconds, ours{ours}", suite)
            table.add(f"times faster{ours}", suite, ratio)
    print(f"{args.model}, {qa.model.dtype}, {qa.device}\n\n{table}")


if __name__ == "__main__":
    main()
