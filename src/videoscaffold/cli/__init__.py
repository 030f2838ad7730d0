"""The `videoscaffold` command. Nothing heavy is imported until the arguments are read."""

import atexit
import gc
import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from .parser import build_parser

INTERRUPTED = 130  # the shell's status for Ctrl-C: 128 + SIGINT


def _imported(module: str) -> ModuleType:
    """Importing torch makes a million objects, which the collector would go through again and again."""
    if (name := f"videoscaffold.{module}") not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
            atexit.register(gc.unfreeze)  # or Triton, which comes with torch, reports its objects as leaked
    return import_module(name)


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an answer may hold characters that the console lacks
    words = list(sys.argv[1:] if argv is None else argv)
    is_training = words[:1] == ["train"]  # TRL reads those arguments
    args = Namespace(run="cli.commands:train", words=words[1:]) if is_training else build_parser().parse_args(words)
    module, function = args.run.split(":")
    try:
        run = getattr(_imported(module), function)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"videoscaffold: {message}", file=sys.stderr)
            run(args)
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"videoscaffold: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
