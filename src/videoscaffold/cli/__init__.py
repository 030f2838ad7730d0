"""The `videoscaffold` command."""

import sys
import warnings
from collections.abc import Sequence

from .parser import build_parser

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"videoscaffold: {message}", file=sys.stderr)
            args.run(args)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"videoscaffold: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
