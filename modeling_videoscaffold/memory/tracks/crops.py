"""The track of crops: each thing that moved in front of a still camera, with its way through the picture."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from videoscaffold.processing.motion.passages import Passage, bulk, path_from

from ...events.keyframes import Look
from ...events.pixels import decompress, resize
from ...events.timed import Crop
from ..archive import Archive, through
from ..matching import CROP, are_alike
from ..track import Packed, Track, newest_within
from ..watching import Watcher

SIGNATURE_SIZE, SAME_LEVELS = (16, 16), 3.0  # crops that differ by less share one embedding, as a waving flag's do
COMPARED = 128  # recent crops
REFOUND_SECONDS, REFOUND_WAY = 1.5, 0.15  # the way is a share of the picture
PATH_STEPS = 16  # that are kept of a path


def _size_of(crops: Sequence[Crop]) -> int:
    return sum(crop.size_bytes for crop in crops)


def _crop(passage: Passage, look: Look, seconds: float) -> Crop:
    path = [passage.path[round(i)] for i in np.linspace(0, len(passage.path) - 1, min(PATH_STEPS, len(passage.path)))]
    return Crop(seconds, seconds + 1, (), passage.picture, look, True, (passage[0], passage[1]), path)


def _goes_on(earlier: Crop, later: Crop) -> bool:
    """A thing that was lost in mid-picture is found again there."""
    lost, found = earlier.path[-1], later.path[0]
    is_near = abs(found.seconds - lost.seconds) < REFOUND_SECONDS and math.dist(lost.centre, found.centre) < REFOUND_WAY
    return is_near and not lost.is_at_edge and earlier.span[1] < later.span[1] and are_alike(earlier, later)


class CropTrack(Track):
    """When it is full, the oldest crops go.

    Attributes:
        forgotten_seconds: Up to this time, some have gone.
    """

    source, takes, share = CROP, Passage, 1 / 8
    crops: Sequence[Crop] = ()
    archive: Archive | None = None
    size_bytes, forgotten_seconds = 0, 0.0
    _recent: Sequence[tuple[Tensor, Look]] = ()

    def add(self, watcher: Watcher, items: Sequence[Passage], limit_bytes: float) -> None:
        crops, taken = list(self.crops), {crop.start_seconds for crop in self.crops}
        for passage in items:
            seconds = math.nextafter(passage.seconds, math.inf)
            while seconds in taken:  # a picture is known by its time, so no frame or other crop may have the same
                seconds = math.nextafter(seconds, math.inf)
            taken.add(seconds)
            crops.append(_crop(passage, self._look(watcher, passage, seconds), seconds))
        self.crops, self.size_bytes = crops, self.size_bytes + _size_of(crops[len(self.crops) :])
        self.forget(limit_bytes)

    def _look(self, watcher: Watcher, passage: Passage, seconds: float) -> Look:
        signature = resize(picture := decompress(passage.picture), SIGNATURE_SIZE).float()
        if self._recent:
            distance, index = (torch.stack([s for s, _ in self._recent]) - signature).abs().mean((1, 2, 3)).min(0)
            if distance < SAME_LEVELS:
                return self._recent[int(index)][1]
        with watcher.own_threads():
            (rows,) = through(self.archive, "look", {str(seconds): picture}, watcher.encoder.embed_pictures)
        self._recent = [*self._recent[1 - COMPARED :], (signature, look := Look(rows[:1].clone(), rows[:0].half()))]
        return look

    def forget(self, limit_bytes: float) -> None:
        kept, self.size_bytes = newest_within(self.crops, self.size_bytes, limit_bytes, _size_of)
        lost = (crop.span[1] for crop in self.crops[: len(self.crops) - len(kept)])
        self.crops, self.forgotten_seconds = kept, max([self.forgotten_seconds, *lost])

    def between(self, start_seconds: float, end_seconds: float, now_seconds: float) -> list[Crop]:
        """Those in view during the stretch whose picture is from no later than now, in the order of their coming."""
        seen = (crop for crop in self.crops if crop.span[0] < end_seconds and crop.span[1] > start_seconds)
        crops: list[Crop] = []
        for crop in sorted((crop for crop in seen if crop.start_seconds < now_seconds), key=lambda crop: crop.span):
            recent = range(max(0, len(crops) - COMPARED), len(crops))
            if (place := next((i for i in reversed(recent) if _goes_on(crops[i], crop)), None)) is None:
                crops.append(crop)
            else:
                span, path = (crops[place].span[0], crop.span[1]), [*crops[place].path, *crop.path]
                crops[place] = replace(max(crops[place], crop, key=lambda c: bulk(c.path)), span=span, path=path)
        return crops

    def pack(self) -> Packed:
        rows = [[crop.start_seconds, crop.span, crop.path, len(crop.picture)] for crop in self.crops]
        pictures = np.frombuffer(bytearray().join(crop.picture for crop in self.crops), np.uint8)
        looks = torch.cat([crop.embedding for crop in self.crops]) if self.crops else torch.empty(0)
        data = {"crops": rows, "forgotten_seconds": self.forgotten_seconds}
        return data, {"pictures": torch.from_numpy(pictures), "looks": looks}

    def unpack(self, data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        bounds, crops = pairwise(accumulate((row[3] for row in data["crops"]), initial=0)), []
        for (seconds, span, steps, _), (first, last), row in zip(data["crops"], bounds, tensors["looks"], strict=True):
            jpeg = tensors["pictures"][first:last].numpy().tobytes()
            passage = Passage(span[0], span[1], seconds, path_from(steps), jpeg)
            crops.append(_crop(passage, Look(row[None].clone(), row[None][:0].half()), seconds))
        self.crops, self.size_bytes, self.forgotten_seconds = crops, _size_of(crops), data["forgotten_seconds"]
