"""Runs VideoScaffold and its stock backbone side by side, in one dtype, on suites from make_montages.py.

Time runs from the file to the first token, decoding included, with the models loaded and warm and nothing cached.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from scoring import Table, count_matched, read_suite, timed
from stock import Stock
from transformers import pipeline

from videoscaffold.modeling_videoscaffold.configuration import DEFAULT_BACKBONE

DESCRIBE = "Describe this video."


def run_ours(qa: Any, row: dict[str, Any], suite: str, table: Table, describe: bool) -> None:
    for question in {
        question["kind"]: question for question in row["questions"] if question["kind"] != "order"
    }.values():
        table.add("seconds, ours", suite, timed(qa, row["video"], question["question"], question["options"])[1])
    stream = qa.watch(row["video"])
    for question in row["questions"]:
        right = stream.ask(question["question"], question["options"])["choice"] == question["answer"]
        table.add(f"{question['kind']}, ours", suite, right)
    if suite == "montage":
        found = [event["start"] for event in stream.events(level=1)[1:]]
        true = [scene["start"] for scene in row["scenes"][1:]]
        matched = count_matched(found, true, tolerance=1 / qa.processor.fps)
        table.add("level-1 cut F1", suite, 2 * matched / (len(found) + len(true)))
        if describe:
            print(f"Scenes: {[scene['caption'] for scene in row['scenes']]}\nOurs: {stream.ask(DESCRIBE)['answer']}")


def run_stock(stock: Stock, row: dict[str, Any], suite: str, table: Table, describe: bool) -> None:
    first, *others = row["questions"]
    choice, seconds = timed(stock.first, row["video"], first["question"], first["options"])
    table.add("seconds, stock", suite, seconds)
    choices = [choice, *(stock.further(question["question"], question["options"]) for question in others)]
    for question, choice in zip(row["questions"], choices, strict=True):
        table.add(f"{question['kind']}, stock", suite, choice == question["answer"])
    if describe and suite == "montage":
        print(f"Stock: {stock.write(DESCRIBE)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output of make_montages.py")
    parser.add_argument("--suites", nargs="+", default=["short", "montage", "needle"])
    parser.add_argument("--model", default=DEFAULT_BACKBONE)
    parser.add_argument("--no-stock", action="store_true", help="run VideoScaffold alone")
    parser.add_argument("--describe", action="store_true", help="print both models' descriptions of the montages")
    args = parser.parse_args()

    qa = pipeline("video-qa", model=args.model)
    stock = None if args.no_stock else Stock(args.model, qa.model.dtype, qa.device)
    warm_up = (str(Path(__file__).parents[1] / "examples" / "sample.mp4"), "What is shown?", ["a cat", "a dog"])
    qa(*warm_up)
    if stock:
        stock.first(*warm_up, num_frames=2)

    table = Table()
    for suite in args.suites:
        for row in read_suite(args.folder, suite):
            print(row["video"], file=sys.stderr)
            run_ours(qa, row, suite, table, args.describe)
            if stock:
                run_stock(stock, row, suite, table, args.describe)
        if stock:
            table.add("times faster", suite, table.mean("seconds, stock", suite) / table.mean("seconds, ours", suite))
    print(f"{args.model}, {qa.model.dtype}, {qa.device}\n\n{table}")


if __name__ == "__main__":
    main()
