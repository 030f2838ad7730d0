"""Asks about montages of make_montages.py in each wording of a file, and counts those that are understood.

A wording of time or order is understood if the chosen option is right, a "when" if the reply is the right span (IoU at
least 0.5), and a look-alike if its reply is written, from all the evidence that a plain question would get.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from make_montages import Row

from videoscaffold import Stream
from videoscaffold.modeling_videoscaffold.retrieval import gather
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.times import clock


def is_understood(stream: Stream, scenes: list[Row], kind: str, wording: str, rng: random.Random) -> bool:
    scenes = scenes[::-1] if kind in ("before", "end", "last") else scenes
    index = 0 if kind in ("start", "end") else rng.randrange(len(scenes) - (4 if kind in ("first", "last") else 1))
    scene, seconds = scenes[index], round(scenes[index]["start"]) + 1
    times = {"seconds": seconds, "seconds2": seconds + 4, "clock": clock(seconds), "clock2": clock(seconds + 4)}
    question = wording.format(x=scene["caption"], **times)
    if kind == "plain":
        reply = stream.ask(question, follow_up=False, max_new_tokens=1)
        with patch.object(gather, "hint_for", return_value=Hint()):
            plain = stream.ask(question, follow_up=False, max_new_tokens=1)
        return len(reply["answer"].split()) <= 1 and all(span in reply["evidence"] for span in plain["evidence"])
    if kind == "when":
        reply = stream.ask(question, follow_up=False, max_new_tokens=24)
        edges = [sorted((span[edge], scene[edge])) for span in reply["evidence"][:1] for edge in ("start", "end")]
        is_span = bool(edges) and reply["answer"].startswith(f"From {clock(reply['evidence'][0]['start'])}")
        return is_span and (edges[1][0] - edges[0][1]) / (edges[1][1] - edges[0][0]) >= 0.5
    right = scenes[index + (kind in ("after", "before"))]
    others = scenes[index + 1 :] if kind in ("first", "last") else [s for s in scenes if s not in (scene, right)]
    options = [s["caption"] for s in rng.sample([right, *rng.sample(others, 3)], 4)]
    return stream.ask(question, options, follow_up=False)["answer"] == right["caption"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("montages", type=Path, help="a montage.jsonl")
    parser.add_argument("wordings", type=Path, help="a list of {kind, text}")
    parser.add_argument("--model")
    parser.add_argument("--misses", action="store_true", help="print the wordings that were not understood")
    args = parser.parse_args()

    qa, rng, verdicts = load_pipeline(args.model), random.Random(0), defaultdict(list)
    montages = [json.loads(line) for line in args.montages.read_text(encoding="utf-8").splitlines()]
    streams = [(qa.watch(args.montages.with_name(row["video"])), row["scenes"]) for row in montages]
    for index, row in enumerate(json.loads(args.wordings.read_text(encoding="utf-8"))):
        verdicts[row["kind"]].append(is_understood(*streams[index % len(streams)], row["kind"], row["text"], rng))
        if args.misses and not verdicts[row["kind"]][-1]:
            print(row["kind"], row["text"], streams[index % len(streams)][0].conversation.turns[-1][1:3])
    verdicts["all"] = [verdict for found in verdicts.values() for verdict in found]
    print(", ".join(f"{kind} {sum(found)}/{len(found)}" for kind, found in verdicts.items()))


if __name__ == "__main__":
    main()
