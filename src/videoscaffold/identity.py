"""Names for files and models that change when they do, so that nothing stale is used again."""

import hashlib
import json
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pipeline import VideoQAPipeline

SAMPLED_WEIGHTS = 64
FRAMES_VERSION = 4  # raise it when the same file gives other frames, times, colours or words


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def stamp(path: Any) -> Any:
    """Changes when the file does, or a file in the folder. What is no local path stands for itself."""
    if not isinstance(path, str | Path) or not path or not Path(path).exists():
        return path
    files = sorted(Path(path).iterdir()) if Path(path).is_dir() else [Path(path)]
    states = ((file.name, file.stat()) for file in files if file.is_file())
    return digest([(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states])


def versions() -> dict[str, Any]:
    return {"frames": FRAMES_VERSION, **{name: version(name) for name in ("videoscaffold", "transformers", "av")}}


def weights_digest(parameters: Iterable[Any], is_thorough: bool = True) -> str:
    """Of a sample of each tensor, which training changes. A thorough one reads from all over a mapped file."""
    found = hashlib.sha256()
    for weights in parameters:
        if not weights.is_meta:
            values = weights.detach().flatten()
            sample = values[:: len(values) // SAMPLED_WEIGHTS | 1] if is_thorough else values[:SAMPLED_WEIGHTS]
            found.update(sample.float().cpu().contiguous().numpy().data)
    return found.hexdigest()[:20]


def model_settings(qa: VideoQAPipeline, is_thorough: bool = True) -> dict[str, Any]:
    """All that a pipeline's answers depend on."""
    model = qa.model
    return {
        "model": str(model.name_or_path),
        "weights": weights_digest(model.parameters(), is_thorough),
        "dtype": str(model.dtype).removeprefix("torch."),
        "fps": qa.fps,
        "generation": {name: repr(value) for name, value in qa.generate_kwargs.items()},
        "config": model.config.settings,
        "versions": versions(),
        **({"endpoint": [qa.endpoint.name, qa.endpoint.model]} if qa.endpoint else {}),
    }
