"""Decides which frames are worth the whole event encoder: those unlike every recent keyframe."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

CAPACITY = 128  # recent keyframes that a frame is compared with: a few minutes of fast cuts
CALM_SECONDS = 4.0  # this long after the last keyframe, half the usual novelty is enough for another


class Look(NamedTuple):
    """A keyframe in the event encoder's space, as unit vectors."""

    whole: Tensor  # (1, width)
    regions: Tensor  # (5, width), float16; they show what fills only a part of the picture


@dataclass(eq=False)
class Keyframe:
    signature: Tensor  # (patches, width), unit vectors
    look: Look | None = None  # filled in once the frames read with this one are embedded


@dataclass
class Keyframes:
    """The keyframes most recently matched, least recent first."""

    recent: list[Keyframe] = field(default_factory=list)
    last_seconds: float = 0.0

    def assign(
        self, glimpses: Tensor, seconds: list[float], is_cut: list[bool], threshold: float, limit_bytes: float
    ) -> list[tuple[Keyframe, bool]]:
        """For each frame in turn, the keyframe that stands for it and whether the frame is that keyframe."""
        pool, self.recent = self.recent, list(self.recent)
        signatures = F.normalize(glimpses, dim=-1)
        distances = _distances(signatures, torch.stack([*(k.signature for k in pool), *signatures]))
        column = {keyframe: index for index, keyframe in enumerate(pool)}
        capacity = min(CAPACITY, max(2, int(limit_bytes / (2 * signatures[0].nbytes))))
        assigned = []
        for index, row in enumerate(distances.tolist()):
            is_calm = seconds[index] - self.last_seconds >= CALM_SECONDS
            limit = threshold / 2 if is_cut[index] or is_calm else threshold
            nearest = min(self.recent, key=lambda keyframe: row[column[keyframe]], default=None)
            if nearest is None or row[column[nearest]] > limit:
                nearest, is_new = Keyframe(signatures[index].clone()), True
                column[nearest], self.last_seconds = len(pool) + index, seconds[index]
            else:
                is_new = False
                self.recent.remove(nearest)
            self.recent = [*self.recent[1 - capacity :], nearest]
            assigned.append((nearest, is_new))
        return assigned


def _distances(frames: Tensor, keyframes: Tensor) -> Tensor:
    """Cosine distance over the quarter of the patches that differ most, since a mean hides a change in one corner."""
    by_patch = 1 - torch.einsum("fpd,kpd->fkp", frames, keyframes)
    return by_patch.topk(max(1, by_patch.shape[-1] // 4)).values.mean(-1)
