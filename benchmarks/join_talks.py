"""Joins the videos of some listings into one long one among fillers, and writes a listing of it for `eval`.

Each part keeps its own size, at two frames a second. Needs the ffmpeg program.
"""

import argparse
import json
import random
import subprocess
import tempfile
from itertools import cycle
from pathlib import Path

import av

RATE = 2


def encode(video: str, part: Path) -> int:
    """Returns its length, in whole seconds. A part without sound gets silence."""
    with av.open(video) as container:
        seconds, has_sound = int(container.duration / av.time_base), bool(container.streams.audio)
    inputs = ["-i", video, "-f", "lavfi", "-i", "anullsrc", "-map", "0:v:0", "-map", "0:a:0" if has_sound else "1:a"]
    picture = ["-vf", f"fps={RATE},tpad=stop=-1:stop_mode=clone", "-c:v", "libx264", "-preset", "veryfast", "-bf", "0"]
    sound = ["-af", "apad", "-c:a", "pcm_s16le", "-ac", "1", "-ar", "16000"]
    options = ["-x264-params", "repeat-headers=1", "-pix_fmt", "yuv420p", "-t", str(seconds)]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *picture, *sound, *options, part], check=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("listings", nargs="+", type=Path)
    parser.add_argument("--video_folder", type=Path, required=True)
    parser.add_argument("--fillers", nargs="+", required=True, help="videos that are repeated to fill the time")
    parser.add_argument("--minutes", type=int, default=60)
    args = parser.parse_args()

    rows = (json.loads(line) for listing in args.listings for line in listing.read_text(encoding="utf-8").splitlines())
    asked = {str(args.video_folder / row["video"]): row["questions"] for row in rows}
    (args.folder / "videos").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as parts:
        files = {video: Path(parts, f"{index}.mkv") for index, video in enumerate([*asked, *args.fillers])}
        lengths, order, fillers = (
            {video: encode(video, file) for video, file in files.items()},
            [*asked],
            cycle(args.fillers),
        )
        while sum(map(lengths.__getitem__, order)) < 60 * args.minutes:
            order.append(next(fillers))
        random.Random(0).shuffle(order)
        entries = (f"file '{files[video]}'\nduration {lengths[video]}\n" for video in order)
        (script := Path(parts, "list")).write_text("".join(entries))
        joining = ["-f", "concat", "-safe", "0", "-i", script, "-c", "copy", args.folder / "videos" / "talks.mkv"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", *joining], check=True)

    questions, start = [], 0
    for video in order:
        questions += [q | {key: q[key] + start for key in ("start", "end") if key in q} for q in asked.get(video, ())]
        start += lengths[video]
    (args.folder / "talks.jsonl").write_text(
        json.dumps({"video": "talks.mkv", "key_facts": [], "questions": questions})
    )


if __name__ == "__main__":
    main()
