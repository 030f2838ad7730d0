"""Times VideoScaffold beside its stock backbone, in one dtype, on suites from make_montages.py.

Time runs from the file to the first token, decoding included, with the models loaded and warm and nothing cached.
"Further" is a question about a video already watched, whose frames the backbone has not read yet.
"""

import argparse
import random
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import av
from stock import Stock
from timing import timed
from transformers.generation import BaseStreamer

from videoscaffold.eval import load_data, report
from videoscaffold.eval.runner import by_video
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing.downloads import DEFAULT_BACKBONE
from videoscaffold.processing.questions import Question

SAMPLE = str(Path(__file__).parents[1] / "examples" / "sample.mp4")
DESCRIBE = "Describe this video."
TOKENS = 64
STOCK_VIDEOS = {"short": 5}  # else one: past 64 frames, its time hardly depends on the video


class Rate(BaseStreamer):
    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        self.per_second = (len(self.times) - 2) / (self.times[-1] - self.times[1])  # after the prompt and the first


def bare_decode(path: str) -> None:
    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass


def row(ours: float, other: float, ratio: float) -> dict[str, str]:
    return {"ours": f"{ours:.1f}", "other": f"{other:.1f}", "ratio": f"{ratio:.2f}"}


def time_suite(qa: Any, stock: Stock, file: Path) -> dict[str, dict[str, str]]:
    items = [item for item in load_data(file).items if item.tags in (("presence",), ("detail",))]
    groups = [[items[index] for index in indices] for indices in by_video(items)]
    asked = [random.Random(Path(group[0].video).name).choice(group) for group in groups]
    ours = mean(timed(qa, item.video, item.question, item.options)[1] for item in asked)
    theirs = mean(
        timed(stock.first_token, item.video, Question(item.question, item.options).prompt)[1]
        for item in asked[: STOCK_VIDEOS.get(file.stem, 1)]
    )
    (stream, watching), further = timed(qa.watch, groups[0][0].video), []
    for item in groups[0][:4]:
        stream.memory.pictures.features.keep({}, limit_bytes=0)  # a snapshot shares the stream's cache
        further.append(timed(stream.ask, item.question, item.options)[1])
    decoding = timed(bare_decode, groups[0][0].video)[1]
    return {
        f"{file.stem}: seconds to the first token, beside stock": row(ours, theirs, theirs / ours),
        f"{file.stem}: a further question, beside stock's first": row(mean(further), theirs, theirs / mean(further)),
        f"{file.stem}: seconds to watch, beside a bare decode": row(watching, decoding, watching / decoding),
    }


def time_tokens(qa: Any, stock: Stock, video: str) -> dict[str, str]:
    """On a short clip, where stock's prompt is shortest."""
    options, rates = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}, [(Rate(), Rate()) for _ in range(3)]
    stream, inputs = qa.watch(video), stock.inputs(video, DESCRIBE)
    for ours, theirs in rates:
        stream.ask(DESCRIBE, streamer=ours, **options)
        stock.model.generate(**inputs, streamer=theirs, use_cache=True, **options)
    ours, theirs = (median(rate.per_second for rate in column) for column in zip(*rates, strict=True))
    return row(ours, theirs, ours / theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of make_montages.py")
    parser.add_argument("--suites", nargs="+", default=["short", "montage", "needle", "hour"])
    parser.add_argument("--model", default=DEFAULT_BACKBONE)
    parser.add_argument("--dtype", default="auto")
    args = parser.parse_args()

    qa = load_pipeline(args.model, dtype=args.dtype)
    stock = Stock(args.model, qa.model.dtype, qa.device)
    qa(SAMPLE, "Which animal is shown?", ["a cat", "a dog"])
    stock.first_token(SAMPLE, DESCRIBE, num_frames=2)
    rows = {"generated tokens a second": time_tokens(qa, stock, load_data(args.folder / "short.jsonl").items[0].video)}
    for suite in args.suites:
        rows |= time_suite(qa, stock, args.folder / f"{suite}.jsonl")
    print(f"{args.model}, {qa.model.dtype}, {qa.device}\n\n{report.table(rows)}")


if __name__ == "__main__":
    main()
