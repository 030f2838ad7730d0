"""Answers questions about long and live video. Importing this package registers its Auto classes and "video-qa"."""

# ruff: noqa: F403, F405
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__all__ = [
    "Conversation",
    "DamagedVideoWarning",
    "ForgottenError",
    "SourceLostWarning",
    "Stream",
    "UnheardWarning",
    "UntrainedInterfaceWarning",
    "VideoError",
    "VideoQAPipeline",
    "VideoScaffoldConfig",
    "VideoScaffoldForConditionalGeneration",
    "VideoScaffoldModel",
    "VideoScaffoldProcessor",
]


def _is_command() -> bool:
    """Whether Python was started as our command, which reads its arguments before it spends seconds on torch."""
    program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
    return Path(program).name in ("videoscaffold", "videoscaffold.exe")


if TYPE_CHECKING or not _is_command():
    from .public import *
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".public", __name__), name)
