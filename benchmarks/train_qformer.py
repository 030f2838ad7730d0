"""Trains a small Q-Former as the only interface, with and without its bank and its experts, and scores each.

The training questions are open. So at the test, the language model does not pick a letter: it is asked the question
alone, and the option that it is likeliest to write counts as its reply.
"""

import argparse
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from timing import timed
from training_montages import MODEL, read_footage, write_rows, write_video

from videoscaffold.eval import load_data, report, run, score
from videoscaffold.eval.items import Item
from videoscaffold.identity import model_settings
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing.data.examples import exchange
from videoscaffold.train import VideoCache, VideoCollator
from videoscaffold.train.command import main as train

VIDEOS = 150
STAGES = {"alignment": (4, 70), "listing": (4, 160), "instruction": (8, 140)}  # batch size and steps
RNG = random.Random(0)
SMALL = {
    "interface": "qformer",
    "qformer_layers": 2,
    "qformer_hidden_size": 192,
    "qformer_heads": 3,
    "qformer_intermediate_size": 384,
}
VARIANTS = {"full": {}, "no-bank": {"bank_size": 0}, "dense": {"moe_location": "none"}}
RECIPE = {
    "learning_rate": 5e-4,
    "lora_dropout": 0,
    "lr_scheduler_type": "cosine",
    "warmup_steps": 0.03,
    "logging_steps": 10,
    "save_strategy": "no",
}


def make_rows(folder: Path, footage: dict, orders: Iterable[list[str]]) -> Iterator[dict]:
    """Each scene is one still frame, which is embedded once."""
    for number, shown in enumerate(orders):
        stills = ([RNG.choice(footage[caption][:12])] * RNG.randrange(3, 13) for caption in shown)
        write_video(folder / f"{number}.mp4", [frame for still in stills for frame in still])
        pairs = [("Which of these appears in the video?", caption) for caption in shown]
        pairs += [("What is shown at the very beginning of the video?", shown[0])] * 2
        pairs += [("What is shown at the very end of the video?", shown[-1])] * 2
        pairs += [(f"What comes right after {first}?", second) for first, second in pairwise(shown)]
        yield from ({"video": f"{number}.mp4", "question": question, "answer": answer} for question, answer in pairs)


def write_stages(work: Path, footage: dict) -> None:
    montages = [RNG.sample(list(footage), 2 + number % 9) for number in range(VIDEOS)]
    for stage, orders in {"instruction": montages, "alignment": [[caption] for caption in footage] * 3}.items():
        (work / stage).mkdir(parents=True)
        write_rows(work / stage / "train.jsonl", make_rows(work / stage, footage, orders))
    (work / "listing").mkdir()
    rows = (
        {"video": f"../instruction/{number}.mp4", "question": "List the scenes in order.", "answer": ", ".join(shown)}
        for number, shown in enumerate(montages)
    )
    write_rows(work / "listing" / "train.jsonl", rows)


def train_stages(work: Path, name: str, stages: dict[str, tuple[int, int]]) -> None:
    """Straight on montages, the language model learns to ignore the video. On single scenes, it cannot."""
    start = {"model": MODEL, "settings": json.dumps(SMALL | VARIANTS[name])}
    for stage, (batch_size, count) in stages.items():
        options = {
            **RECIPE,
            **start,
            "data": work / stage.removeprefix("more-") / "train.jsonl",
            "output_dir": work / stage / name,
        }
        options |= {"per_device_train_batch_size": batch_size, "max_steps": count, "video_cache_dir": work / "cache"}
        if not (work / stage / name / "config.json").exists():
            train([f"--{key}={value}" for key, value in options.items()])
        start = {"model": str(work / stage / name)}


class Ranking:
    """A system for the evaluation runner."""

    def __init__(self, qa: Any, cache_folder: Path) -> None:
        self.model, self.settings = qa.model.requires_grad_(False), model_settings(qa)
        self.collator = VideoCollator(qa.processor, cache=VideoCache(cache_folder, self.model))

    def view(self, items: Sequence[Item]) -> Ranking:
        return self

    @torch.no_grad()
    def answer(self, item: Item) -> str:
        batch = self.collator([{"messages": exchange(item.video, item.question, o)} for o in item.options])
        labels = batch.pop("labels")[:, 1:]
        logits = self.model(**batch).logits[:, :-1].float().transpose(1, 2)
        return item.options[int(torch.nn.functional.cross_entropy(logits, labels, reduction="none").sum(1).argmin())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a folder of clips with their clips.jsonl")
    parser.add_argument("test", type=Path, help="a montage.jsonl")
    parser.add_argument("work", type=Path, help="for videos, the cache and adapters; what is there is not made again")
    parser.add_argument("--variants", nargs="+", default=["untrained", *VARIANTS], choices=["untrained", *VARIANTS])
    parser.add_argument("--more-steps", type=int, default=0, help="of a second round of instruction tuning")
    args = parser.parse_args()
    stages = STAGES | ({"more-instruction": (8, args.more_steps)} if args.more_steps else {})

    if not args.work.exists():
        write_stages(args.work, read_footage(args.clips, (320, 180)))
    suite = load_data(args.test)
    items = [item for item in suite.items if item.tags in (("presence",), ("order",))]
    results = {}
    for name in args.variants:
        output = args.work / [*stages][-1] / name
        if name in VARIANTS:
            print(f"{name}: {timed(train_stages, args.work, name, stages)[1] / 60:.0f} minutes of training")
        qa = load_pipeline(str(output)) if name in VARIANTS else load_pipeline(MODEL, **SMALL)
        results[name] = score(suite._replace(items=items), run(Ranking(qa, args.work / "cache"), items))
    print(report.compare(results))


if __name__ == "__main__":
    main()
