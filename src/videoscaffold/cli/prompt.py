"""The interactive prompt, and replies as people read them."""

import json
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from transformers import TextStreamer

from videoscaffold.processing.times import clock

from ..answer import Reply, Span
from ..stream import Stream

FOLLOW_UP_MARK = "+"
GREETING = "Ask a question, or follow up on the last one. Ctrl-D ends."


def format_span(span: Span) -> str:
    return f"{clock(span['start'])}-{clock(span['end'])}"


def _format_evidence(reply: Reply) -> str:
    doubt = "" if reply["found"] or "choice" not in reply else " What the question names was not found."
    spans = ", ".join(map(format_span, reply["evidence"])) or "none"
    return f"Confidence: {reply['confidence']:.0%}.{doubt}\nEvidence: {spans}"


def format_reply(reply: Reply) -> str:
    return f"{reply['answer']}\n{_format_evidence(reply)}"


def converse(stream: Stream, args: Namespace) -> None:
    """Answers line after line. When the video comes from standard input, questions come from the terminal."""
    print(GREETING, file=sys.stderr)
    terminal = Path("CON" if sys.platform == "win32" else "/dev/tty")
    with terminal.open() if args.video == "-" else nullcontext(sys.stdin) as keyboard:
        while True:
            dropped = f", {stream.dropped_frames} dropped" if stream.dropped_frames else ""
            print(f"[{clock(int(stream.seconds))}{dropped}] > ", end="", file=sys.stderr, flush=True)
            if not (line := keyboard.readline()):
                return
            if line.strip():
                try:
                    _answer(stream, line.strip(), args)
                except (OSError, ValueError) as error:
                    print(error, file=sys.stderr)


def _answer(stream: Stream, line: str, args: Namespace) -> None:
    streamer = None if args.json else TextStreamer(stream.processor.tokenizer, True, skip_special_tokens=True)
    question = line.removeprefix(FOLLOW_UP_MARK)
    reply = stream.ask(question, start=args.start, end=args.end, follow_up=question != line or None, streamer=streamer)
    print(json.dumps(reply) if args.json else _format_evidence(reply), flush=True)
