"""Times forward and backward of a cached step against LoRA on the stock backbone, for one question about one video.

Stock's time leaves out its decoding, as a worker could hide it.
"""

import argparse
import tempfile
from pathlib import Path

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from stock import Stock
from timing import timed
from training_montages import MODEL

from videoscaffold.eval import load_data, report
from videoscaffold.pipeline import load_pipeline
from videoscaffold.train import VideoSFTConfig, VideoSFTTrainer, lora_config

DESCRIBE = "Describe this video."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path, help="a montage.jsonl")
    item, qa = load_data(parser.parse_args().test).items[0], load_pipeline(MODEL)
    rows = {
        "overview": {"video": item.video, "question": DESCRIBE, "answer": "Many things."},
        "pointed": {"video": item.video, "question": item.question, "options": item.options, "answer": item.answers[0]},
    }
    with tempfile.TemporaryDirectory() as folder:
        trainer = VideoSFTTrainer(
            qa.model,
            VideoSFTConfig(folder, video_cache_dir=folder),
            train_dataset=Dataset.from_list(list(rows.values())),
            processing_class=qa.processor,
            peft_config=lora_config(qa.model),
        )

        def step(row: dict) -> None:
            trainer.model.train()(**trainer.data_collator([row])).loss.backward()

        seconds = {epoch: {name: timed(step, row)[1] for name, row in rows.items()} for epoch in ("first", "cached")}

    stock = Stock(MODEL, qa.model.dtype, qa.device)
    model = get_peft_model(stock.model, LoraConfig(r=16, target_modules=r".*text_model.*_proj")).train()
    inputs = stock.inputs(item.video, DESCRIBE)
    taken = timed(lambda: model(**inputs, logits_to_keep=4).logits.float().log_softmax(-1)[..., 0].mean().backward())[1]
    ratios = {name: taken / cached for name, cached in seconds["cached"].items()}
    print(report.table({**seconds, "stock": dict.fromkeys(rows, taken), "times faster, cached": ratios}))


if __name__ == "__main__":
    main()
