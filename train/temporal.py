"""The temporal recipe's four tasks, made from timed captions: video, moment and dense captioning, and grounding."""

import random
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from videoscaffold.processing.data.captions import Captioned, TimedCaption
from videoscaffold.processing.times import clock

PROMPTS = {
    "video_captioning": ("What is this video about?", "Describe the video in brief.", "Give this video a caption."),
    "moment_captioning": ("Say what happens {span}.", "What does the video show {span}?", "Describe the part {span}."),
    "moment_grounding": (
        'Give the start and end of the part that shows "{caption}".',
        'Which part of the video shows "{caption}"? Give its span.',
        'Find "{caption}" and tell me where it starts and ends.',
    ),
    "dense_captioning": ("List what happens, with the span of each part.", "Break the video down into its parts."),
}


class Task(NamedTuple):
    row: int
    kind: str
    question: str
    answer: str


def span_writer(time_format: str, fps: float) -> Callable[[TimedCaption], str]:
    """Spans as clock times in whole seconds, or as the paper's indices of sampled frames, counted from 1."""
    if time_format not in ("clock", "frames"):
        raise ValueError(f"time_format must be 'clock' or 'frames', got {time_format!r}.")

    def write(moment: TimedCaption) -> str:
        rate = 1 if time_format == "clock" else fps
        first = round(moment.start_seconds * rate)
        end = max(first + 1, round(moment.end_seconds * rate))
        if time_format == "clock":
            return f"from {clock(first)} to {clock(end)}"
        return f"from frame {first + 1} to frame {end}"

    return write


def make_tasks(videos: Sequence[Captioned], span: Callable[[TimedCaption], str], seed: int) -> list[Task]:
    """Equally many of each task that the captions allow. The scarcer ones repeat, in varied wording."""
    pools: dict[str, list[tuple[int, dict[str, str], str]]] = {kind: [] for kind in PROMPTS}
    for video in videos:
        row, moments = video.row, sorted(set(video.moments))
        whole = video.captions or (["; ".join(dict.fromkeys(m.caption for m in moments)) + "."] if moments else [])
        pools["video_captioning"] += [(row, {}, caption) for caption in whole]
        pools["moment_captioning"] += [(row, {"span": span(m)}, f"{m.caption}.") for m in moments]
        for caption in dict.fromkeys(m.caption for m in moments):
            spans = " and ".join(span(m) for m in moments if m.caption == caption)
            pools["moment_grounding"].append((row, {"caption": caption}, f"{spans}."))
        if moments:
            pools["dense_captioning"].append((row, {}, " ".join(f"{m.caption}, {span(m)}." for m in moments)))
    rng, size = random.Random(seed), max(map(len, pools.values()))
    return [
        Task(row, kind, rng.choice(PROMPTS[kind]).format(**fields), answer)
        for kind, pool in pools.items()
        for row, fields, answer in islice(cycle(rng.sample(pool, len(pool))), size)
    ]
