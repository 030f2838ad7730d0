"""Prints this CPU's table of speeds: VideoScaffold beside its stock backbone and other peers, in one run.

The first token is timed from the file, decoding included, with the models loaded and warm and nothing cached.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from typing import Any

import av
import torch
from commands import in_new_cache, one_core_busy
from PIL import Image
from stock import Stock
from timing import timed
from transformers.generation import BaseStreamer

from videoscaffold.eval import load_data, report
from videoscaffold.modeling_videoscaffold.runtime.hardware import best_dtype
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing import read_frames
from videoscaffold.processing.downloads import DEFAULT_BACKBONE
from videoscaffold.processing.questions import Question

SAMPLE = str(Path(__file__).parents[1] / "examples" / "sample.mp4")
DESCRIBE = "Write a story about this video."
TOKENS = 64
QUESTIONS = 2  # about each video; stock's time does not depend on them, so it gets one
TRAINED_MODEL, TRAINED_ROWS = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", 8

Asked = tuple[str, Any]  # a question and its options
Row = dict[str, str]


class Rate(BaseStreamer):
    def __init__(self) -> None:
        self.times: list[float] = []
        self.prompt_length = 0

    def put(self, value: Any) -> None:
        self.prompt_length = self.prompt_length if self.times else value.shape[-1]
        self.times.append(time.perf_counter())

    def end(self) -> None:
        self.per_second = (len(self.times) - 2) / (self.times[-1] - self.times[1])  # after the prompt and the first


def bare_decode(path: str) -> None:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass


def row(ours: float, other: float | None = None) -> Row:
    """The ratio is the larger figure over the smaller."""
    compared = {"other": f"{other:.3g}", "ratio": f"{max(other / ours, ours / other):.2f}"} if other else {}
    return {"ours": f"{ours:.3g}", "other": "", "ratio": ""} | compared


def first_token(qa: Any, video: str, asked: Asked) -> float:
    qa(SAMPLE, DESCRIBE, end=1, max_new_tokens=1)  # so that no part of the prompt is remembered
    return timed(qa, video, *asked, max_new_tokens=1)[1]


@contextmanager
def pictures_only(qa: Any) -> Iterator[None]:
    """As stock is: it neither hears nor reads the screen."""
    qa.model.config.audio = qa.model.config.screen_text = False
    yield
    qa.model.config.audio = qa.model.config.screen_text = True


def time_first_tokens(qa: Any, stock: Stock, videos: dict[str, list[Asked]], count: int) -> tuple[Row, Row]:
    """With the defaults, and with pictures only."""
    ours, bare, theirs = [], [], []
    for video in random.Random(0).sample(sorted(videos), min(count, len(videos))):
        asked = random.Random(Path(video).name).sample(videos[video], min(QUESTIONS, len(videos[video])))
        ours.append(mean(first_token(qa, video, each) for each in asked))
        with pictures_only(qa):
            bare.append(mean(first_token(qa, video, each) for each in asked))
        theirs.append(timed(stock.first_token, video, Question.parse(*asked[0]).prompt)[1])
    return row(mean(ours), mean(theirs)), row(mean(bare), mean(theirs))


def questions_of(suite: Path, kinds: tuple[str, ...] = ("choice",)) -> dict[str, list[Asked]]:
    videos: dict[str, list[Asked]] = {}
    for item in load_data(suite).items:
        if item.kind in kinds:
            videos.setdefault(item.video, []).append((item.question, item.offered))
    return videos


@torch.no_grad()
def time_frame(qa: Any, stock: Stock, video: str) -> Row:
    """From a picture to the language model's tokens."""
    picture = Image.fromarray(next(read_frames(video)).pixels)
    pairs = [(timed(qa.reader.sight.still, picture, True)[1], timed(stock.look, picture)[1]) for _ in range(7)]
    return row(*map(median, zip(*pairs, strict=True)))


def time_tokens(qa: Any, stock: Stock, video: str, gguf: str | None) -> dict[str, Row]:
    """On a short clip, where stock's prompt is shortest. llama.cpp gets a prompt as long as ours."""
    options, rates = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}, [Rate() for _ in range(4)]
    stream = qa.watch(video)
    for rate in rates[1:]:
        stream.ask(DESCRIBE, streamer=rate, follow_up=False, **options)
    stock.model.generate(**stock.inputs(video, DESCRIBE), streamer=rates[0], use_cache=True, **options)
    ours = median(rate.per_second for rate in rates[1:])
    rows = {"tokens a second; stock": row(ours, rates[0].per_second)}
    if gguf:
        sizes = ["-t", torch.get_num_threads(), "-p", 0, "-n", TOKENS, "-d", rates[1].prompt_length, "-r", 3]
        done = subprocess.run(["llama-bench", "-m", gguf, *map(str, sizes), "-o", "json"], capture_output=True)
        rows["tokens a second; llama.cpp in Q8_0"] = row(ours, json.loads(done.stdout)[0]["avg_ts"])
    return rows


def time_commands(video: str, asked: list[Asked], released: str | None) -> dict[str, Row]:
    first, second = (("ask", video, text, *(("--options", *options) if options else ())) for text, options in asked)
    (cold, same, other), (deaf,) = in_new_cache(first, first, second), in_new_cache((*first, "--no-audio"))
    theirs: Any = in_new_cache(first, first, second, PYTHONPATH=released) if released else [(None, None)] * 3
    return {
        "the ask command, s; 0.1.0": row(cold.seconds, theirs[0][0]),
        "the same with --no-audio": row(deaf.seconds, theirs[0][0]),
        "the same from its cache, s; 0.1.0": row(same.seconds, theirs[1][0]),
        "another question from its cache, s; 0.1.0": row(other.seconds, theirs[2][0]),
        "peak memory of ask, GB; 0.1.0": row(cold.gigabytes, theirs[0][1]),
        "the same with --no-audio, GB": row(deaf.gigabytes, theirs[0][1]),
    }


def measure_training(videos: dict[str, list[Asked]]) -> Row:
    rows = [{"video": video, "question": asked[0][0], "answer": asked[0][1][0]} for video, asked in videos.items()]
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "rows.jsonl")).write_text("\n".join(map(json.dumps, rows[:TRAINED_ROWS])))
        words = ("--model", TRAINED_MODEL, "--data", str(data), "--output_dir", f"{folder}/out", "--max_steps", "1")
        return row(in_new_cache(("train", *words))[0].gigabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of make_montages.py")
    parser.add_argument("listing", type=Path, help="real footage, as `videoscaffold eval` reads it")
    parser.add_argument("--videos", type=int, default=4, help="how many of the listing to draw (%(default)s)")
    parser.add_argument("--gguf", help="the backbone in Q8_0, for llama-bench")
    parser.add_argument("--released", help="the src folder of release 0.1.0")
    args = parser.parse_args()

    real = questions_of(args.listing, ("choice", "keyed", "absent"))
    short, hour = (questions_of(args.folder / f"{name}.jsonl") for name in ("short", "hour"))
    video, clip, long = (next(iter(videos)) for videos in (real, short, hour))
    qa = load_pipeline(None)
    stock = Stock(DEFAULT_BACKBONE, best_dtype(qa.device), qa.device)
    qa(SAMPLE, "Which animal is shown?", ["a cat", "a dog"])
    stock.first_token(SAMPLE, DESCRIBE, num_frames=2)

    default, bare = time_first_tokens(qa, stock, real, args.videos)
    rows = {
        "first token, real footage, s; stock": default,
        "the same, pictures only": bare,
        "first token, 8 s clip, s; stock": time_first_tokens(qa, stock, short, 1)[0],
        "reading a frame, s; stock": time_frame(qa, stock, video),
        **time_tokens(qa, stock, clip, args.gguf),
        "watching the hour, s; a bare decode": row(timed(qa.watch, long)[1], timed(bare_decode, long)[1]),
    }
    idle = timed(qa, video, DESCRIBE, max_new_tokens=TOKENS)[1]
    qa(SAMPLE, DESCRIBE, end=1, max_new_tokens=1)
    with one_core_busy():
        rows["an answer beside a busy core, s; idle"] = row(timed(qa, video, DESCRIBE, max_new_tokens=TOKENS)[1], idle)
    rows |= time_commands(video, real[video][:2], args.released)
    try:
        rows["peak memory of train, GB"] = measure_training(short)
    finally:  # a plain install cannot train, and the other rows take up to an hour
        print(f"{torch.backends.cpu.get_cpu_capability()}, stock in {stock.model.dtype}\n\n{report.table(rows)}")


if __name__ == "__main__":
    main()
