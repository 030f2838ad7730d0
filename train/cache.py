"""Keeps on disk what does not change in training: decoded frames, and the outputs of frozen parts."""

import base64
import hashlib
import json
import os
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from videoscaffold.caching import Cache
from videoscaffold.identity import digest, stamp, versions, weights_digest
from videoscaffold.modeling_videoscaffold import VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.interface.sight import PATCHES, TOKENS
from videoscaffold.modeling_videoscaffold.memory.archive import Archive
from videoscaffold.modeling_videoscaffold.memory.senses import Senses
from videoscaffold.modeling_videoscaffold.memory.video import SourceFile, VideoMemory
from videoscaffold.modeling_videoscaffold.memory.watching import CHUNK_FRAMES, Glance, Watcher
from videoscaffold.modeling_videoscaffold.reader import REMARKS
from videoscaffold.processing import Video, VideoScaffoldProcessor
from videoscaffold.processing.media.sound import sidecars
from videoscaffold.processing.motion.passages import Passage, path_from

KEYED_SETTINGS = (
    "glimpse_size",
    "glimpse_layers",
    "prediction_space",
    "int8_vision",
    "pack_language_model",
    "picture_pixels",
    "audio",
    "speech_model",
    "own_subtitles",
    "screen_text",
    "motion",
    "consolidate",
    "interface",
    "memory_budget_mb",
    "recall",
    "qformer_input",
)


@lru_cache(maxsize=100_000)
def _file_digest(path: Path, _version: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class CachedVideo:
    """Stands in for a video. It holds its frames, so eviction takes nothing from it."""

    frames: bytes = field(repr=False)
    archive: Archive | None = None
    file: SourceFile | None = None

    def replay(self, watcher: Watcher) -> VideoMemory:
        stored, memory = load(self.frames), VideoMemory()
        memory.archive_in(self.archive)
        pictures = (picture.numpy().tobytes() for picture in stored["pictures"].split(stored["lengths"].tolist()))
        glances = map(
            Glance,
            stored["seconds"].tolist(),
            stored["thumbnails"],
            pictures,
            *stored["flags"].T.tolist(),
            strict=False,
        )
        words, passages = json.loads(stored["others"].numpy().tobytes())
        for source, data in words.items():
            memory.tracks[source].unpack(data, {})
        for chunk in batched(glances, CHUNK_FRAMES):
            memory.add(watcher, chunk)
        for start, end, seconds, steps, jpeg in passages:
            memory.add(watcher, [Passage(start, end, seconds, path_from(steps), base64.b64decode(jpeg))])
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
        self.cache, self.download_options = Cache("training", folder), processor.download_options if processor else {}

    def fetch(self, video: Video) -> CachedVideo | Video:
        """Decodes the video unless that is done. What is no file (an address, a list of frames) is not cached."""
        if not video.can_seek:
            return video
        source, version = video.source, stamp(video.source)
        content = (
            hashlib.sha256(source).hexdigest() if isinstance(source, bytes) else _file_digest(source.resolve(), version)
        )
        name = digest([self.key, content, float(video.fps or 0), list(map(stamp, sidecars(source)))])
        if not (frames := self.cache.read(name)[0]):
            frames = self._decode(video)
            is_changed = version != stamp(source)  # these may not be the frames of what was hashed
            if is_changed or (video.unheard and video.unheard.may_pass):
                return CachedVideo(frames)
            self.cache.write(name, frames)
        status = None if isinstance(source, bytes) else source.stat()
        file = status and SourceFile(str(source.resolve()), status.st_size, status.st_mtime_ns)
        return CachedVideo(frames, Archive(self.cache, name, self.uncached_kinds), file)

    def _decode(self, video: Video) -> bytes:
        glances, passages, words = list[Glance](), list[Any](), VideoMemory()
        for items in Senses(self.config, **self.download_options).of_whole(video):
            glances += [item for item in items if isinstance(item, Glance)]
            passages += [[*p[:-1], base64.b64encode(p.picture).decode()] for p in items if isinstance(p, Passage)]
            words.add_words(self.config, items)
        packed = json.dumps([{track.source: track.pack()[0] for track in words.worded}, passages])
        tensors = {
            "seconds": torch.tensor([item.seconds for item in glances], dtype=torch.float64),
            "end_seconds": torch.tensor(words.end_of(video), dtype=torch.float64),
            "flags": torch.tensor([[item.is_new_slide, item.is_turn] for item in glances]),
            "others": torch.frombuffer(bytearray(packed.encode()), dtype=torch.uint8),
            "thumbnails": torch.stack([item.thumbnail for item in glances]),
            "lengths": torch.tensor([len(item.picture) for item in glances]),
            "pictures": torch.from_numpy(np.frombuffer(bytearray().join(item.picture for item in glances), np.uint8)),
        }
        return save(tensors)
