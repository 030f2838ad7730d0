"""Qwen3-VL. A picture's tokens form a grid, (rows, columns, width), and carry their deep-stack features beside them."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..pictures import normalise
from .family import Family, Piece, count_positions, pad_left

MAX_PIXELS = 640 * 384


class Qwen3VL(Family):
    def defaults(self, config: Any) -> dict[str, Any]:
        return {"recall_frames": 4, "clip_frames": 6, "overview_frames": 16}

    def token_width(self, config: Any) -> int:
        return config.text_config.hidden_size * (1 + len(config.vision_config.deepstack_visual_indexes))

    def reading_size(self, config: Any, height: int, width: int) -> tuple[int, int]:
        cell = config.vision_config.patch_size * config.vision_config.spatial_merge_size
        scale = min(1, math.sqrt(MAX_PIXELS / (height * width)))
        return max(1, round(height * scale / cell)) * cell, max(1, round(width * scale / cell)) * cell

    def _look(self, backbone: Any, picture: Tensor) -> tuple[Any, tuple[int, int]]:
        """Runs the tower on a picture repeated to fill a temporal patch, as the stock processor does for a still."""
        vision = backbone.config.vision_config
        side, merge, depth = vision.patch_size, vision.spatial_merge_size, vision.temporal_patch_size
        size = self.reading_size(backbone.config, *picture.shape[1:])
        rows, columns = (length // (side * merge) for length in size)
        cells = normalise([picture], size, backbone.visual).reshape(3, 1, rows, merge, side, columns, merge, side)
        patches = cells.permute(2, 5, 3, 6, 0, 1, 4, 7).expand(-1, -1, -1, -1, -1, depth, -1, -1)
        grid = torch.tensor([[1, rows * merge, columns * merge]], device=patches.device)
        return backbone.visual(patches.flatten(0, 3).flatten(1), grid_thw=grid, return_dict=True), (rows, columns)

    def patches(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self._look(backbone, picture)[0].last_hidden_state for picture in pictures]

    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        looks = (self._look(backbone, picture) for picture in pictures)
        return [torch.cat([out.pooler_output, *out.deepstack_features], -1).unflatten(0, grid) for out, grid in looks]

    def still_prompt(self, tokens: Tensor) -> list[Piece]:
        return ["<|vision_start|>", tokens, "<|vision_end|>"]

    def video_prompt(self, frames: Sequence[Tensor], seconds: Sequence[float], duration_seconds: float) -> list[Piece]:
        stamped = zip(frames, seconds, strict=True)
        return [piece for tokens, time in stamped for piece in (f"<{time:.1f} seconds>", *self.still_prompt(tokens))]

    def decoder_inputs(self, config: Any, rows: Sequence[Sequence[Tensor]], mask: Tensor) -> dict[str, Tensor]:
        full, width = self.token_width(config), config.text_config.hidden_size
        tokens = pad_left(
            [torch.cat([F.pad(run.flatten(0, -2), (0, full - run.shape[-1])) for run in row]) for row in rows]
        )
        positions = pad_left([_positions(row) for row in rows]).permute(2, 0, 1).to(mask.device)
        return {
            "inputs_embeds": tokens[..., :width].contiguous(),
            "position_ids": torch.cat([count_positions(mask)[None], positions]),  # (4, batch, length)
            "layer_residuals": tokens[..., width:].unflatten(-1, (full // width - 1, width)),
        }

    def decoder_options(self, layer_residuals: Tensor) -> dict[str, Any]:
        everywhere = layer_residuals.new_ones(layer_residuals.shape[:2], dtype=torch.bool)  # text's residuals are zero
        return {"visual_pos_masks": everywhere, "deepstack_visual_embeds": layer_residuals.flatten(0, 1).unbind(1)}


def _positions(runs: Sequence[Tensor]) -> Tensor:
    """Time, row and column of each token: all three count along text, and a grid spreads out from where it begins."""
    parts, start = [], 0
    for run in runs:
        if run.ndim == 3:
            offsets = torch.cartesian_prod(torch.arange(1), torch.arange(run.shape[0]), torch.arange(run.shape[1]))
        else:
            offsets = torch.arange(len(run))[:, None].expand(-1, 3)
        parts.append(start + offsets)
        start += max(run.shape[:-1])
    return torch.cat(parts)
