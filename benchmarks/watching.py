"""Times `watch` with speech and text on screen, and with pictures only. The models are loaded and warm."""

import argparse
from pathlib import Path
from statistics import median

from speed import pictures_only
from timing import timed

from videoscaffold.eval import report
from videoscaffold.pipeline import load_pipeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", help="the first should have speech and text; it also warms up")
    parser.add_argument("--repeats", type=int, default=1)
    args, qa, rows = parser.parse_args(), load_pipeline(None), {}
    qa.watch(args.videos[0])
    for video in args.videos:
        whole, bare = [], []
        for _ in range(args.repeats):
            stream, seconds = timed(qa.watch, video)
            whole.append(seconds)
            with pictures_only(qa):
                bare.append(timed(qa.watch, video)[1])
        sources = sorted({line["source"] for line in stream.transcript()})
        times = {"length": stream.seconds, "watch": median(whole), "pictures only": median(bare)}
        rows[Path(video).name] = {"words": ", ".join(sources), **{name: f"{s:.2f}" for name, s in times.items()}}
    print(report.table(rows))


if __name__ == "__main__":
    main()
