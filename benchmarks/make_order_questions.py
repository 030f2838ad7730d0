"""Writes questions about order and counts in many wordings, for montages of make_montages.py and one with repeats."""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

from make_montages import Row, Scene, choice, render_in_a_row

REPEATS = (1, 2, 3, 4, 1, 2)


def order_question(rng: random.Random, kind: str, wording: str, shown: list[str]) -> Row:
    if kind in ("earliest", "latest"):
        picked = [shown[index] for index in sorted(rng.sample(range(len(shown)), 4), reverse=kind == "latest")]
        return choice(rng, kind, wording, picked[0], picked[1:])
    shown = shown[::-1] if kind in ("before", "last") else shown
    if kind in ("first", "last"):
        return choice(rng, kind, wording, shown[0], shown[1:])
    i = rng.randrange(len(shown) - 1)
    return choice(rng, kind, wording.format(x=shown[i]), shown[i + 1], shown[:i] + shown[i + 2 :])


def count_questions(rng: random.Random, path: Path, clips: list[Row], wordings: list[str]) -> Iterator[Row]:
    used = rng.sample(clips, len(REPEATS))
    order = [clip for clip, count in zip(used, REPEATS, strict=True) for _ in range(count)]
    while any(a is b for a, b in zip(order, order[1:], strict=False)):  # noqa: RUF007
        rng.shuffle(order)
    render_in_a_row(path, [Scene(clip, 0, rng.randrange(75, 200) / 25) for clip in order])
    for index, wording in enumerate(wordings):
        clip, count = used[index % len(used)], REPEATS[index % len(used)]
        question = wording.format(x=clip["caption"])
        yield {"video": path.name, "kind": "count", "question": question, "options": list("1234"), "answer": str(count)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("montages", type=Path, help="a montage.jsonl; order.jsonl is written beside it")
    parser.add_argument("wordings", type=Path, help="a file from benchmarks/wordings")
    parser.add_argument("--clips", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rng, wordings = random.Random(args.seed), json.loads(args.wordings.read_text(encoding="utf-8"))
    montages, clips = (
        [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
        for file in (args.montages, args.clips / "clips.jsonl")
    )
    clips = [{**row, "path": str(args.clips / row["file"])} for row in clips if row["role"] == "scene"]
    rows = list(count_questions(rng, args.montages.with_name("repeats.mp4"), clips, wordings.pop("count")))
    for kind, texts in wordings.items():
        for index, wording in enumerate(texts):
            montage = montages[index % len(montages)]
            shown = [scene["caption"] for scene in montage["scenes"]]
            rows.append({"video": montage["video"], **order_question(rng, kind, wording, shown)})
    args.montages.with_name("order.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows), encoding="utf-8")


if __name__ == "__main__":
    main()
