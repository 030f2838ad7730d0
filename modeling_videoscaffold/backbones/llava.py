"""LLaVA, with a CLIP or SigLIP tower. Frames follow one another as pictures do."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from ..pictures import normalise
from .family import Family

STATISTICS = {"clip_vision_model": (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD), "siglip_vision_model": ([0.5], [0.5])}
FRAMES_SHARE = 0.75  # of the context, at most


class Llava(Family):
    def defaults(self, config: Any) -> dict[str, Any]:
        tower = config.vision_config
        if tower.model_type not in STATISTICS:
            raise ValueError(f"LLaVA's tower must be one of {', '.join(STATISTICS)}, got {tower.model_type!r}.")
        room = FRAMES_SHARE * config.text_config.max_position_embeddings
        fitting = max(1, int(room / (tower.image_size // tower.patch_size) ** 2))
        return {"overview_frames": min(8, fitting), "clip_frames": min(4, fitting)}

    def _pixels(self, backbone: Any, pictures: Sequence[Tensor]) -> Tensor:
        tower = backbone.vision_tower
        return normalise(pictures, (tower.config.image_size,) * 2, tower, *STATISTICS[tower.config.model_type])

    def patches(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        return backbone.vision_tower(self._pixels(backbone, pictures)).last_hidden_state.unbind()

    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        return backbone.get_image_features(self._pixels(backbone, pictures), return_dict=True).pooler_output
