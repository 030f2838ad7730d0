"""Keeps on disk what does not change in training: decoded frames, and the outputs of frozen parts."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from videoscaffold.modeling_videoscaffold.batching import batched
from videoscaffold.modeling_videoscaffold.memory import VideoMemory
from videoscaffold.modeling_videoscaffold.watching import CHUNK_FRAMES, Glance, Watcher, finish, glance
from videoscaffold.processing import Video

FORMAT_VERSION = 1
BACKBONE_KINDS = ("encode", "patches")


def _write(file: Path, tensors: dict[str, Tensor]) -> None:
    """Whole or not at all, even with several processes at work."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex}")
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, draft)
    draft.replace(file)


def _read(file: Path) -> dict[str, Tensor] | None:
    try:
        return load_file(file)
    except (FileNotFoundError, SafetensorError):
        return None


def _weights_digest(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


@lru_cache(maxsize=100_000)
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_digest(video: Video) -> str:
    if isinstance(video.source, bytes):
        return hashlib.sha256(video.source).hexdigest()
    status = video.source.stat()
    return _file_digest(video.source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class CachedVideo:
    """One video's folder in the cache. It stands in for the video, and is the archive of its memory."""

    folder: Path
    uncached_kinds: tuple[str, ...]

    @property
    def frames_file(self) -> Path:
        return self.folder / "frames.safetensors"

    def get(self, kind: str, name: str) -> Tensor | None:
        found = None if kind in self.uncached_kinds else _read(self.folder / f"{kind}_{name}.safetensors")
        return found["tensor"] if found else None

    def put(self, kind: str, name: str, tensor: Tensor) -> None:
        if kind not in self.uncached_kinds:
            _write(self.folder / f"{kind}_{name}.safetensors", {"tensor": tensor})

    def replay(self, watcher: Watcher) -> VideoMemory:
        stored, memory = load_file(self.frames_file), VideoMemory(archive=self)
        pictures = stored["pictures"].split(stored["lengths"].tolist())
        frames = zip(stored["seconds"].tolist(), stored["thumbnails"], pictures, strict=True)
        size = tuple(stored["reading_size"].tolist())
        glances = [
            Glance(seconds, thumbnail, picture.numpy().tobytes(), size) for seconds, thumbnail, picture in frames
        ]
        for chunk in batched(glances, CHUNK_FRAMES):
            watcher.observe(memory, chunk)
        finish(memory, stored["end_seconds"].item())
        return memory


class VideoCache:
    """Entries are named by a hash of the video's content, the frozen weights and the settings, so none is ever stale.

    Make it after choosing what trains: a vision tower or connector that trains is not cached. It holds no reference
    to the model, so data loader workers can use it.
    """

    def __init__(self, folder: str | os.PathLike[str], model: Any) -> None:
        inner, config = model.model, model.config
        vision = inner.family.vision_weights(inner.backbone)
        self.uncached_kinds = BACKBONE_KINDS if any(weights.requires_grad for weights in vision) else ()
        self.glance: Callable[..., Glance] = partial(glance, config.glimpse_size, inner.watcher.reading_size)
        frozen = [*inner.event_encoder.state_dict().values(), *(w for w in vision if not w.requires_grad)]
        settings = [config.glimpse_size, config.glimpse_layers, config.prediction_space, config.int8_vision]
        configs = [part.to_json_string() for part in (config.vlm_config, config.event_encoder_config)]
        key = json.dumps([FORMAT_VERSION, settings, configs, _weights_digest(frozen)])
        self.folder = Path(folder).expanduser() / hashlib.sha256(key.encode()).hexdigest()[:24]

    def fetch(self, video: Video) -> CachedVideo | Video:
        """Decodes the video unless that is done. What is no file (an address, a list of frames) is not cached."""
        if not video.can_seek:
            return video
        cached = CachedVideo(
            self.folder / f"{_content_digest(video)[:32]}_{float(video.fps or 0)}", self.uncached_kinds
        )
        if _read(cached.frames_file) is None:
            glances = [self.glance(*frame) for frame in video]
            tensors = {
                "seconds": torch.tensor([item.seconds for item in glances], dtype=torch.float64),
                "end_seconds": torch.tensor(video.end_seconds, dtype=torch.float64),
                "reading_size": torch.tensor(glances[0].reading_size),
                "thumbnails": torch.stack([item.thumbnail for item in glances]),
                "lengths": torch.tensor([len(item.picture) for item in glances]),
                "pictures": torch.from_numpy(
                    np.frombuffer(bytearray().join(item.picture for item in glances), np.uint8)
                ),
            }
            _write(cached.frames_file, tensors)
        return cached
