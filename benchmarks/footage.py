"""Scores real footage: listings with a line for each video, whose "questions" have a "kind" (see docs/performance.md).

It uses only public calls, so PYTHONPATH may name another release.
"""

import argparse
import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import pipeline

import videoscaffold  # noqa: F401

WAYS = ("options", "yesno", "free", "moment")
MAX_TOKENS = 48


def read_listing(file: Path) -> list[dict[str, Any]]:
    videos = map(json.loads, file.read_text(encoding="utf-8").splitlines())
    return [{**video, "video": str(file.parent / "videos" / video["video"])} for video in videos]


def overlap(span: dict[str, float], start: float, end: float) -> float:
    return (min(span["end"], end) - max(span["start"], start)) / (max(span["end"], end) - min(span["start"], start))


def marked(stream: Any, asked: dict[str, Any], ways: list[str]) -> Iterator[tuple[str, bool, Any]]:
    """For each way in which the question can be asked: whether the reply is right, and the reply."""

    def ask(text: str, options: Any = None) -> Any:
        return stream.ask(text, options, follow_up=False, max_new_tokens=MAX_TOKENS)

    if "options" in ways and asked.get("options"):
        reply = ask(asked["question"], asked["options"])
        yield "options", reply["choice"] == asked["answer"], reply
    if "yesno" in ways and asked["kind"] == "yesno":
        reply = ask(asked["question"])
        said = re.search(r"\b(yes|no)\b", reply["answer"].lower())
        yield "yesno", bool(said) and (said[1] == "yes") == (asked["answer"] in (True, "yes")), reply
    if "free" in ways and asked.get("key_words"):
        text = (reply := ask(asked["question"]))["answer"].lower()
        yield "free", all(any(word.lower() in text for word in group) for group in asked["key_words"]), reply
    if "moment" in ways and asked["kind"] == "moment":
        spans = ask(asked["question"])["evidence"] if "text" in asked else stream.locate(asked["question"])
        yield "moment", bool(spans) and overlap(spans[0], asked["start"], asked["end"]) >= 0.5, spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listings", nargs="+", type=Path, help="each beside a folder called videos")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--log", type=Path, help="gets each reply as a JSON line")
    parser.add_argument("--settings", type=json.loads, default={}, help="of the config, as JSON")
    args = parser.parse_args()

    qa, verdicts = pipeline("video-qa", model_kwargs=args.settings), defaultdict(list)
    for listing in args.listings:
        for video in read_listing(listing):
            start = time.perf_counter()
            stream = qa.watch(video["video"])
            watching = round(time.perf_counter() - start, 2)
            for asked in video["questions"]:
                for way, is_right, reply in marked(stream, asked, args.ways):
                    verdicts[listing.stem, way, "all"].append(is_right)
                    verdicts[listing.stem, way, asked.get("in", asked["kind"])].append(is_right)
                    if args.log:
                        with args.log.open("a", encoding="utf-8") as log:
                            record = {"video": video["video"], "watching": watching, "way": way, "right": is_right}
                            print(json.dumps({**record, "asked": asked, "reply": reply}), file=log)
    for names, found in sorted(verdicts.items()):
        print(*names, f"{sum(found)}/{len(found)}", sep="\t")


if __name__ == "__main__":
    main()
