"""Fine-tunes on montages that it writes itself, and tests before and after on those of make_montages.py.

temporal  the four temporal tasks, with LoRA beside the pretrained connector; four clips are left out of training
qformer   captions and questions, with the Q-Former as the only interface; --settings picks the ablation
step      the time of a cached training step against LoRA on the stock backbone
"""

import argparse
import json
import random
import re
import tempfile
from pathlib import Path
from typing import Any

import av
from make_montages import Scene, order, presence
from peft import LoraConfig, get_peft_model
from PIL import Image, ImageOps
from scoring import Table, iou, read_suite, timed
from transformers import pipeline

from videoscaffold.processing import read_frames
from videoscaffold.processing.times import CLOCK, to_seconds
from videoscaffold.train import VideoSFTConfig, VideoSFTTrainer, load_examples, lora_config
from videoscaffold.train.command import main as train

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
SIZE = (640, 360)
GROUNDING = 'Give the start and end of the part that shows "{}".'


def write_montages(folder: Path, clips: list[dict], count: int, length: int, with_questions: bool) -> Path:
    """Montages at one frame a second, and a data file of their timed captions and perhaps their questions."""
    rng, rows = random.Random(0), []
    footage = {
        c["file"]: [ImageOps.pad(Image.fromarray(f.pixels), SIZE) for f in read_frames(c["path"])] for c in clips
    }
    for number in range(count):
        name, scenes, time = f"{number}.mp4", [], 0
        with av.open(str(folder / name), "w") as container:
            stream = container.add_stream(
                "libx264", rate=1, width=SIZE[0], height=SIZE[1], options={"preset": "veryfast"}
            )
            for clip in rng.sample(clips, length):
                scenes.append(Scene(clip, time, time := time + rng.randrange(3, 13)))
                for step in range(int(scenes[-1].end - scenes[-1].start)):
                    frames = footage[clip["file"]]
                    container.mux(stream.encode(av.VideoFrame.from_image(frames[step % len(frames)])))
            container.mux(stream.encode())
        rows.append(
            {"video": name, "scenes": [{"caption": s.clip["caption"], "start": s.start, "end": s.end} for s in scenes]}
        )
        if with_questions:
            rows += [{"video": name, **question} for question in presence(rng, scenes, clips) + order(rng, scenes)]
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return folder / "train.jsonl"


def evaluate(qa: Any, rows: list[dict], left_out: set[str], column: str, table: Table) -> None:
    for row in rows:
        stream, scenes = qa.watch(row["video"]), row["scenes"]
        for kind in ("presence", "detail", "order"):
            for index, question in enumerate(q for q in row["questions"] if q["kind"] == kind):
                right = stream.ask(question["question"], question["options"])["choice"] == question["answer"]
                table.add(kind, column, right)
                if kind != "order" and scenes[index]["caption"] in left_out:
                    table.add(f"{kind}, clips left out", column, right)
        for scene in scenes if qa.model.config.shows_frames else ():
            times = re.findall(CLOCK, stream.ask(GROUNDING.format(scene["caption"]), max_new_tokens=20)["answer"])
            span = dict(zip(("start", "end"), map(to_seconds, times), strict=False))
            table.add("grounding, R1@0.5", column, len(span) == 2 and iou(span, scene) >= 0.5)


def time_steps(rows: list[dict], folder: Path, table: Table) -> None:
    """Forward and backward on one question a video. Stock's time leaves out its decoding, as a worker could hide it."""
    from stock import Stock

    examples = [{"video": row["video"], "question": "Describe this video.", "answer": "Many things."} for row in rows]
    examples += [{"video": row["video"], **row["questions"][0]} for row in rows]
    (folder / "step.jsonl").write_text("".join(json.dumps(example) + "\n" for example in examples), encoding="utf-8")
    qa, dataset = pipeline("video-qa", model=MODEL), load_examples(folder / "step.jsonl")
    args = VideoSFTConfig(folder / "out", video_cache_dir=folder / "cache")
    trainer = VideoSFTTrainer(
        qa.model, args, train_dataset=dataset, processing_class=qa.processor, peft_config=lora_config(qa.model)
    )
    for epoch in ("first", "cached"):
        for index, example in enumerate(dataset):
            step = timed(lambda row: trainer.model.train()(**trainer.data_collator([row])).loss.backward(), example)[1]
            table.add(f"seconds, ours, {epoch}", "overview" if index < len(rows) else "pointed", step)

    stock = Stock(MODEL, qa.model.dtype, qa.device)
    model = get_peft_model(stock.model, LoraConfig(r=16, target_modules=r".*text_model.*_proj")).train()
    inputs = stock.inputs(rows[0]["video"], "Describe this video.")

    def stock_step() -> None:
        model(**inputs, logits_to_keep=4).logits.float().log_softmax(-1)[..., 0].mean().backward()

    seconds = timed(stock_step)[1]
    for column in ("overview", "pointed"):
        table.add("seconds, stock", column, seconds)
        table.add("times faster, cached", column, seconds / table.mean("seconds, ours, cached", column))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=["temporal", "qformer", "step"])
    parser.add_argument("clips", type=Path, help="a folder of clips with their clips.jsonl")
    parser.add_argument("test", type=Path, help="the output of make_montages.py")
    parser.add_argument("--work", type=Path, help="where training videos and the cache are kept between runs")
    parser.add_argument("--videos", type=int, default=8)
    parser.add_argument("--steps", type=int, default=70)
    parser.add_argument("--settings", type=json.loads, default={})
    args = parser.parse_args()

    lines = (args.clips / "clips.jsonl").read_text(encoding="utf-8").splitlines()
    clips = [{**row, "path": args.clips / row["file"]} for row in map(json.loads, lines) if row["role"] == "scene"]
    rows, table = read_suite(args.test, "montage"), Table()
    with tempfile.TemporaryDirectory() as scratch:
        work, output = (args.work or Path(scratch)) / args.run, Path(scratch) / "out"
        work.mkdir(parents=True, exist_ok=True)
        if args.run == "step":
            time_steps(rows[:1], work, table)
        else:
            is_temporal = args.run == "temporal"
            used = clips[:10] if is_temporal else clips
            settings = args.settings if is_temporal else {"interface": "qformer", **args.settings}
            if not (data := work / "train.jsonl").exists():
                write_montages(work, used, args.videos, 8 if is_temporal else 10, with_questions=not is_temporal)
            left_out = {clip["caption"] for clip in clips if clip not in used}
            evaluate(pipeline("video-qa", model=MODEL, model_kwargs=settings), rows, left_out, "before", table)
            words = ["--config", "temporal-cpu", "--data", data, "--output_dir", output, "--max_steps", args.steps]
            words += ["--video_cache_dir", work / "cache", "--settings", json.dumps(settings)]
            table.add("minutes of training", "after", timed(train, list(map(str, words)))[1] / 60)
            evaluate(pipeline("video-qa", model=output), rows, left_out, "after", table)
    print(table)


if __name__ == "__main__":
    main()
