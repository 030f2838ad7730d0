"""Times each call that users make, in seconds, on any videos. Commands run in new processes."""

import argparse
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

from commands import in_new_cache, python
from speed import SAMPLE, bare_decode
from timing import timed

from videoscaffold.eval import report
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing import read_frames

QUESTION, OPTIONS = "Which of these appears in the video?", ["a dog", "a boat", "a guitar", "a frying pan"]
PUSHED_FRAMES, ROWS = 8, 1000
CAPTIONED_EVENTS = 12  # more would time only the same thing again


def time_commands(video: str) -> dict[str, float]:
    cold, again = in_new_cache(*[("ask", video, QUESTION, "--options", *OPTIONS)] * 2)
    return {"ask command": cold.seconds, "ask command, again": again.seconds}


def time_calls(qa: Any, video: str, folder: str) -> dict[str, float]:
    stream, watching = timed(qa.watch, video)
    frames, live = list(islice(read_frames(video), PUSHED_FRAMES)), qa.stream()
    seconds = {
        "bare decode": timed(bare_decode, video)[1],
        "watch": watching,
        "push, a frame": timed(lambda: [live.push(*frame) for frame in frames])[1] / len(frames),
        "ask": timed(stream.ask, QUESTION, OPTIONS)[1],
        "locate": timed(stream.locate, OPTIONS[0])[1],
        "save": timed(stream.save, folder)[1],
        "resume": timed(qa.resume, folder)[1],
    }
    if (count := len(stream.events(3))) <= CAPTIONED_EVENTS:
        seconds["events, a caption"] = timed(stream.events, 3, captions=True)[1] / count
    return seconds


def time_batches(qa: Any, video: str) -> dict[str, float]:
    chat = [{"role": "user", "content": [{"type": "video", "video": video}, {"type": "text", "text": QUESTION}]}]

    def generate(count: int) -> None:
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True}
        qa.model.generate(**qa.processor.apply_chat_template([chat] * count, **options), max_new_tokens=1)

    asked = [(f"Is {thing} seen {count} times?", ["yes", "no"]) for count in range(ROWS // 4) for thing in OPTIONS]
    rows = [{"video": video, "question": question, "options": options} for question, options in asked]
    return {
        "generate": timed(generate, 1)[1],
        "generate, 4 prompts": timed(generate, 4)[1],
        "pipeline, 1 row": timed(qa, rows[:1])[1],
        f"pipeline, {ROWS} rows": timed(qa, rows)[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", help="batches run on the first")
    videos = parser.parse_args().videos
    with tempfile.TemporaryDirectory() as folder:
        once = {"import": python("-c", "import videoscaffold").seconds}
        once["--help"] = python("-m", "videoscaffold", "--help").seconds
        qa, once["load"] = timed(load_pipeline, None)
        qa(SAMPLE, "Which animal is shown?", OPTIONS)
        columns = {Path(video).stem: time_calls(qa, video, folder) | time_commands(video) for video in videos}
    columns[Path(videos[0]).stem] |= once | time_batches(qa, videos[0])
    calls = dict.fromkeys(call for column in columns.values() for call in column)
    print(report.table({call: {name: column.get(call) for name, column in columns.items()} for call in calls}))


if __name__ == "__main__":
    main()
