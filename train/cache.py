"""Keeps on disk what does not change in training: decoded frames, and the outputs of frozen parts."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from videoscaffold.caching import Cache, write_whole
from videoscaffold.identity import digest, stamp, versions, weights_digest
from videoscaffold.modeling_videoscaffold import VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.batching import batched
from videoscaffold.modeling_videoscaffold.interface.sight import PATCHES, TOKENS
from videoscaffold.modeling_videoscaffold.memory.video import SourceFile, VideoMemory
from videoscaffold.modeling_videoscaffold.memory.watching import CHUNK_FRAMES, Glance, Watcher, glance
from videoscaffold.modeling_videoscaffold.reader import REMARKS
from videoscaffold.processing import Video, VideoScaffoldProcessor

KEYED_SETTINGS = (
    "glimpse_size",
    "glimpse_layers",
    "prediction_space",
    "int8_vision",
    "picture_pixels",
    "recall",
    "qformer_input",
)


def _write(cache: Cache, name: str, data: bytes) -> None:
    cache.keep(name, lambda file: write_whole(file, lambda draft: draft.write_bytes(data)))


def _read(cache: Cache, name: str) -> tuple[bytes, dict[str, Tensor]]:
    """An entry as it is stored and as tensors; both empty if it is missing or damaged."""
    try:
        return (data := cache.use(name).read_bytes()), load(data)
    except (OSError, SafetensorError):
        return b"", {}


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
    file: SourceFile | None = None

    def get(self, kind: str, name: str) -> Tensor | None:
        return None if kind in self.uncached_kinds else _read(self.cache, digest([self.name, kind, name]))[1].get(kind)

    def put(self, kind: str, name: str, tensor: Tensor) -> None:
        if self.name and kind not in self.uncached_kinds:
            _write(self.cache, digest([self.name, kind, name]), save({kind: tensor.detach().cpu().contiguous()}))

    def replay(self, watcher: Watcher) -> VideoMemory:
        stored, memory = load(self.frames), VideoMemory()
        memory.pictures.archive = self
        pictures = (picture.numpy().tobytes() for picture in stored["pictures"].split(stored["lengths"].tolist()))
        for chunk in batched(map(Glance, stored["seconds"].tolist(), stored["thumbnails"], pictures), CHUNK_FRAMES):
            memory.add(watcher, chunk)
        memory.finish(stored["end_seconds"].item(), self.file)
        return memory


class VideoCache:
    """Entries are named by a hash of the video's content, the frozen weights and the settings, so none is ever stale.

    Make it after choosing what trains: a vision tower or connector that trains is not cached. It holds no reference
    to the model, so data loader workers can use it.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        model: VideoScaffoldForConditionalGeneration,
        mixed_precision: str = "no",
        processor: VideoScaffoldProcessor | None = None,
    ) -> None:
        self.config, inner = model.config, model.model
        own = [weights for name, weights in inner.backbone.named_parameters() if "lora_" not in name]
        self.uncached_kinds = (REMARKS,) * any(weights.requires_grad for weights in own)
        self.uncached_kinds += (TOKENS, PATCHES) * any(
            weights.requires_grad for weights in inner.wrapper.vision_weights
        )
        frozen = weights_digest(w for w in (*inner.event_encoder.parameters(), *own) if not w.requires_grad)
        settings = [getattr(self.config, name) for name in KEYED_SETTINGS]
        configs = [part.to_json_string() for part in (inner.backbone.config, inner.event_encoder.siglip.config)]
        prompting = processor and [processor.picture_settings, processor.chat_template]
        self.key = digest([versions(), settings, configs, prompting, mixed_precision, frozen])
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
        status = None if isinstance(source, bytes) else source.stat()
        file = status and SourceFile(str(source.resolve()), status.st_size, status.st_mtime_ns)
        return CachedVideo(frames, self.cache, name, self.uncached_kinds, file)

    def _decode(self, video: Video) -> bytes:
        glances = [glance(self.config, *frame) for frame in video]
        tensors = {
            "seconds": torch.tensor([item.seconds for item in glances], dtype=torch.float64),
            "end_seconds": torch.tensor(video.end_seconds, dtype=torch.float64),
            "thumbnails": torch.stack([item.thumbnail for item in glances]),
            "lengths": torch.tensor([len(item.picture) for item in glances]),
            "pictures": torch.from_numpy(np.frombuffer(bytearray().join(item.picture for item in glances), np.uint8)),
        }
        return save(tensors)
