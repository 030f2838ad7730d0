"""Keeps on disk what does not change in training: decoded frames, and the outputs of frozen parts."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from videoscaffold.caching import Cache, write_whole
from videoscaffold.identity import digest, stamp, versions
from videoscaffold.modeling_videoscaffold.batching import batched
from videoscaffold.modeling_videoscaffold.memory import VideoMemory
from videoscaffold.modeling_videoscaffold.watching import CHUNK_FRAMES, Glance, Watcher, finish, glance
from videoscaffold.processing import Video

BACKBONE_KINDS = ("encode", "patches")


def _write(cache: Cache, name: str, data: bytes) -> None:
    cache.keep(name, lambda file: write_whole(file, lambda draft: draft.write_bytes(data)))


def _read(cache: Cache, name: str) -> tuple[bytes, dict[str, Tensor]]:
    """An entry as it is stored and as tensors; both empty if it is missing or damaged."""
    try:
        return (data := cache.use(name).read_bytes()), load(data)
    except (OSError, SafetensorError):
        return b"", {}


def _weights_digest(tensors: Iterable[Tensor]) -> str:
    found = hashlib.sha256()
    for tensor in tensors:
        found.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return found.hexdigest()


@lru_cache(maxsize=100_000)
def _file_digest(path: Path, _version: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class CachedVideo:
    """Stands in for a video, and is the archive of its memory. It holds its frames, so eviction takes nothing from it.

    Without a name, it archives nothing.
    """

    frames: bytes = field(repr=False)
    cache: Cache
    name: str | None
    uncached_kinds: tuple[str, ...]

    def get(self, kind: str, name: str) -> Tensor | None:
        return None if kind in self.uncached_kinds else _read(self.cache, digest([self.name, kind, name]))[1].get(kind)

    def put(self, kind: str, name: str, tensor: Tensor) -> None:
        if self.name and kind not in self.uncached_kinds:
            _write(self.cache, digest([self.name, kind, name]), save({kind: tensor.detach().cpu().contiguous()}))

    def replay(self, watcher: Watcher) -> VideoMemory:
        stored, memory = load(self.frames), VideoMemory(archive=self)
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

    def __init__(self, folder: str | os.PathLike[str] | None, model: Any, mixed_precision: str = "no") -> None:
        inner, config = model.model, model.config
        vision = inner.family.vision_weights(inner.backbone)
        self.uncached_kinds = BACKBONE_KINDS if any(weights.requires_grad for weights in vision) else ()
        self.glance: Callable[..., Glance] = partial(glance, config.glimpse_size, inner.watcher.reading_size)
        frozen = [*inner.event_encoder.state_dict().values(), *(w for w in vision if not w.requires_grad)]
        settings = [config.glimpse_size, config.glimpse_layers, config.prediction_space, config.int8_vision]
        configs = [part.to_json_string() for part in (config.vlm_config, config.event_encoder_config)]
        self.key = digest([versions(), settings, configs, mixed_precision, _weights_digest(frozen)])
        self.cache = Cache("training", folder)

    def fetch(self, video: Video) -> CachedVideo | Video:
        """Decodes the video unless that is done. What is no file (an address, a list of frames) is not cached."""
        if not video.can_seek:
            return video
        source, version = video.source, stamp(video.source)
        content = (
            hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else _file_digest(source.resolve(), version)
        )
        name = digest([self.key, content, float(video.fps or 0)])
        if not (frames := _read(self.cache, name)[0]):
            frames = self._decode(video)
            if version != stamp(source):  # these may not be the frames of what was hashed
                return CachedVideo(frames, self.cache, None, self.uncached_kinds)
            _write(self.cache, name, frames)
        return CachedVideo(frames, self.cache, name, self.uncached_kinds)

    def _decode(self, video: Video) -> bytes:
        glances = [self.glance(*frame) for frame in video]
        tensors = {
            "seconds": torch.tensor([item.seconds for item in glances], dtype=torch.float64),
            "end_seconds": torch.tensor(video.end_seconds, dtype=torch.float64),
            "reading_size": torch.tensor(glances[0].reading_size),
            "thumbnails": torch.stack([item.thumbnail for item in glances]),
            "lengths": torch.tensor([len(item.picture) for item in glances]),
            "pictures": torch.from_numpy(np.frombuffer(bytearray().join(item.picture for item in glances), np.uint8)),
        }
        return save(tensors)
