"""The frozen image-text encoder that glances at every frame, embeds a few, and embeds questions."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase, SiglipModel
from transformers import initialization as init

from ..configuration import VideoScaffoldConfig
from ..memory.archive import Archive, through
from ..runtime.int8 import in_int8
from .pixels import normalise

TEXT_BATCH = 32  # bounds the memory that a long question takes
PIXEL_PATCH = 16  # as SigLIP's own patches

# Texts that name nothing visible. No question is compared with them: the directions that they span in the text tower's
# space are removed from every query, which leaves what it says about the picture.
NEUTRAL_TEXTS = (
    "",
    "a photo",
    "a video",
    "what is shown here?",
    "what is going on?",
    "an overview of the recording",
    "which one is it?",
    "what colour is it?",
    "how many are there?",
    "find the part where it occurs",
    "explain everything",
)


def _outside_regions(side: int) -> Tensor:
    """Which patches lie outside the whole picture, each quarter and the centre: (6, patches)."""
    half, far = side // 2, side - side // 2
    outside = torch.ones(6, side, side, dtype=torch.bool)
    outside[0] = False
    for index, (top, left) in enumerate([(0, 0), (0, far), (far, 0), (far, far), (far // 2, far // 2)], 1):
        outside[index, top : top + half, left : left + half] = False
    return outside.flatten(1)


class EventEncoder(nn.Module):
    """SigLIP at two depths. All outputs are float32 on the CPU, where the memory lives."""

    neutral_directions: Tensor  # (directions, width), orthonormal

    def __init__(self, config: VideoScaffoldConfig, siglip: SiglipModel | None = None) -> None:
        super().__init__()
        self.config = config
        self.siglip: Any = siglip or SiglipModel._from_config(config.event_encoder_config)
        self.siglip.requires_grad_(False)
        self.width = self.siglip.vision_model.config.hidden_size
        self.glimpse_width = 3 * PIXEL_PATCH**2 if config.prediction_space == "pixels" else self.width
        self.register_buffer("neutral_directions", torch.empty(len(NEUTRAL_TEXTS), self.width))

    def reset(self) -> None:
        init.zeros_(self.neutral_directions)

    def calibrate(self, tokenizer: Callable[[], PreTrainedTokenizerBase], archive: Archive) -> None:
        def directions(texts: list[Any]) -> list[Tensor]:
            length = self.siglip.config.text_config.max_position_embeddings
            ids = tokenizer()(list(*texts), padding="max_length", max_length=length, return_tensors="pt").input_ids
            return [torch.linalg.svd(self.embed_text(ids, is_fast=False), full_matrices=False).Vh.contiguous()]

        (self.neutral_directions,) = through(archive, "neutral", {str(NEUTRAL_TEXTS): NEUTRAL_TEXTS}, directions)

    def _normalise(self, pictures: Sequence[Tensor], size: int) -> Tensor:
        return normalise(pictures, size, self.siglip.vision_model)

    @torch.no_grad()
    def glimpse(self, pictures: Sequence[Tensor]) -> Tensor:
        """What level 1 predicts, from a low resolution: (frames, tokens, glimpse width)."""
        pixels = self._normalise(pictures, self.config.glimpse_size)
        return getattr(self, f"_glimpse_{self.config.prediction_space}")(pixels).float().cpu()

    def _glimpse_patches(self, pixels: Tensor) -> Tensor:
        """Only the first blocks run: there, cuts stand out most."""
        tower = self.siglip.vision_model
        first = copy.copy(tower.encoder)
        first._modules = {"layers": tower.encoder.layers[: self.config.glimpse_layers]}
        tokens = tower.embeddings(pixels, interpolate_pos_encoding=True)
        return in_int8(first, self.config.int8_vision)(tokens).last_hidden_state

    def _glimpse_class_token(self, pixels: Tensor) -> Tensor:
        """SigLIP has no class token; its attention-pooled output plays that part."""
        tower = in_int8(self.siglip.vision_model, self.config.int8_vision)
        return tower(pixels, interpolate_pos_encoding=True).pooler_output[:, None]

    def _glimpse_pixels(self, pixels: Tensor) -> Tensor:
        return F.pixel_unshuffle(pixels, PIXEL_PATCH).flatten(2).transpose(1, 2)

    @torch.no_grad()
    def embed_pictures(self, pictures: Sequence[Tensor]) -> list[Tensor]:
        """One pass of the whole tower, pooled over the picture, its quarters and centre: (6, width) each."""
        tower = self.siglip.vision_model
        tokens = tower.embeddings(self._normalise(pictures, tower.config.image_size))
        tokens = tower.post_layernorm(in_int8(tower.encoder, self.config.int8_vision)(tokens).last_hidden_state)
        head, hidden = tower.head, _outside_regions(math.isqrt(tokens.shape[1])).to(tokens.device)
        looks: list[Tensor] = []
        # On a CPU, a frozen nn.MultiheadAttention is far slower on a batch than on one picture at a time.
        for batch in tokens.split(1 if tokens.is_cpu else len(tokens)):
            probes = head.probe.expand(len(batch), len(hidden), -1)
            pooled = head.attention(probes, batch, batch, attn_mask=hidden, need_weights=False)[0]
            looks.extend(F.normalize((pooled + head.mlp(head.layernorm(pooled))).float().cpu(), dim=-1))
        return looks

    @torch.no_grad()
    def embed_text(self, ids: Tensor, is_fast: bool = True) -> Tensor:
        """Unit vectors in the pictures' space: (texts, width)."""
        batches = ids.to(self.siglip.device).split(TEXT_BATCH)
        tower = in_int8(self.siglip.text_model, is_fast and self.config.int8_vision)
        return F.normalize(torch.cat([tower(batch).pooler_output for batch in batches]).float().cpu())

    def embed_queries(self, ids: Tensor) -> Tensor:
        """Texts less their neutral part, so a text that names nothing visible scores low everywhere."""
        texts, neutral = self.embed_text(ids), self.neutral_directions.float().cpu()
        return texts - texts @ neutral.T @ neutral
