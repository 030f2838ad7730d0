"""The `videoscaffold` command."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from .commands import train
from .parser import build_parser

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an answer may hold characters that the console lacks
    words = list(sys.argv[1:] if argv is None else argv)
    args = Namespace(run=train, words=words[1:]) if words[:1] == ["train"] else build_parser().parse_args(words)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"videoscaffold: {message}", file=sys.stderr)
            args.run(args)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"videoscaffold: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
