"""The `videoscaffold` command."""

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Any

from transformers import pipeline

from .modeling_videoscaffold.configuration import DEFAULT_BACKBONE
from .processing import Video
from .processing.questions import Question


def clock(seconds: float) -> str:
    return f"{int(seconds // 60)}:{seconds % 60:04.1f}"


def _load(args: argparse.Namespace) -> Any:
    placement = {"device_map": args.device} if args.device else {}
    return pipeline("video-qa", model=args.model, dtype=args.dtype, **placement)


def _ask(args: argparse.Namespace) -> None:
    Question.parse(args.question, args.options)
    Video(args.video, args.fps).check()
    reply = _load(args)(args.video, args.question, args.options, fps=args.fps, progress=True)
    spans = ", ".join(f"{clock(span['start'])}-{clock(span['end'])}" for span in reply["evidence"])
    print(json.dumps(reply) if args.json else f"{reply['answer']}\nEvidence: {spans}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="videoscaffold", description="Answers questions about long and live video.")
    ask = parser.add_subparsers(required=True, metavar="COMMAND").add_parser("ask", help="answer a question")
    ask.add_argument("video", help="a file, a folder of frames or an HTTP(S) address")
    ask.add_argument("question")
    ask.add_argument("--options", nargs="+", metavar="OPTION", help="answers to choose among")
    ask.add_argument("--model", default=DEFAULT_BACKBONE, help="a checkpoint or a stock backbone (%(default)s)")
    ask.add_argument("--device", help="such as cpu or cuda:1 (default: the best there is)")
    ask.add_argument("--dtype", default="auto", choices=["auto", "float32", "bfloat16", "float16"])
    ask.add_argument("--fps", type=float, help="frames to take from each second (default: 1)")
    ask.add_argument("--json", action="store_true", help="print the result as JSON")
    ask.set_defaults(run=_ask)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except (OSError, ValueError) as error:
        sys.exit(f"videoscaffold: {error}")
