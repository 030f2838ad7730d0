"""Lets the Auto classes load a checkpoint where this package is installed but not imported."""

import os
from pathlib import Path

MODULE = "videoscaffold_classes"
SOURCE = '''"""Names the classes of this checkpoint. Their code is in the videoscaffold package."""

try:
    from videoscaffold import (
        VideoScaffoldConfig,
        VideoScaffoldForConditionalGeneration,
        VideoScaffoldModel,
        VideoScaffoldProcessor,
    )
except ModuleNotFoundError as error:
    raise ImportError(
        "This checkpoint needs the videoscaffold package, which is not on PyPI. In a clone of the VideoScaffold"
        " project, run: pip install ."
    ) from error
'''


class Installed:
    """A class whose code stays in the package. transformers would copy its source into every checkpoint."""

    @classmethod
    def register_for_auto_class(cls, auto_class: object = None) -> None:
        pass


def auto_map(**classes: str) -> dict[str, str]:
    return {auto: f"{MODULE}.VideoScaffold{name}" for auto, name in classes.items()}


def write_module(folder: str | os.PathLike[str]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    (Path(folder) / f"{MODULE}.py").write_text(SOURCE, encoding="utf-8")
