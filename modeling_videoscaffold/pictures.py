"""Resizes, compresses and normalises pictures, which are uint8 tensors of shape (3, height, width)."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

JPEG_QUALITY = 90


def from_pixels(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"])).permute(2, 0, 1)


def resize(picture: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(picture[None], size, mode="bicubic", antialias=True)[0]


def compress(picture: Tensor) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture.permute(1, 2, 0).numpy()).save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()


def decompress(data: bytes) -> Tensor:
    return from_pixels(np.array(Image.open(io.BytesIO(data), formats=["JPEG"])))


def normalise(
    pictures: Sequence[Tensor],
    size: tuple[int, int],
    tower: nn.Module,
    mean: Sequence[float] = (0.5,),
    std: Sequence[float] = (0.5,),
) -> Tensor:
    """A vision tower's input, on its device and in its dtype."""
    like = next(weights for weights in tower.parameters() if weights.is_floating_point())
    device = "cpu" if like.is_meta else like.device  # an offloaded tower's hooks move their own inputs
    batch = torch.stack([resize(picture, size) for picture in pictures]).to(device) / 255
    return ((batch - batch.new_tensor(mean)[:, None, None]) / batch.new_tensor(std)[:, None, None]).to(like.dtype)
