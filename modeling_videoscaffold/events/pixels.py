"""Resizes, compresses and normalises pictures, which are uint8 tensors of shape (3, height, width)."""

import io
import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

JPEG_QUALITY = 90  # answers on the test videos were as good as from the decoded frames


def from_pixels(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"])).permute(2, 0, 1)


def to_image(picture: Tensor) -> Image.Image:
    return Image.fromarray(picture.permute(1, 2, 0).numpy())


def resize(picture: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(picture[None], size, mode="bicubic", antialias=True)[0]


def shrink(picture: Tensor, max_pixels: int) -> Tensor:
    """The picture in its own shape, with at most about `max_pixels`."""
    height, width = picture.shape[1:]
    scale = math.sqrt(max_pixels / (height * width))
    return resize(picture, (max(1, round(height * scale)), max(1, round(width * scale)))) if scale < 1 else picture


def compress(picture: Tensor) -> bytes:
    to_image(picture).save(buffer := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()


def open_jpeg(data: bytes) -> Image.Image:
    """Its pixels are decoded only when they are used."""
    return Image.open(io.BytesIO(data), formats=["JPEG"])


def decompress(data: bytes) -> Tensor:
    return from_pixels(np.array(open_jpeg(data)))


def normalise(
    pictures: Sequence[Tensor],
    side: int,
    tower: nn.Module,
    mean: Sequence[float] = (0.5,),
    std: Sequence[float] = (0.5,),
) -> Tensor:
    """A vision tower's square input, on its device and in its dtype."""
    like = next(weights for weights in tower.parameters() if weights.is_floating_point())
    device = "cpu" if like.is_meta else like.device  # an offloaded tower's hooks move their own inputs
    batch = torch.stack([resize(picture, (side, side)) for picture in pictures]).to(device) / 255
    return ((batch - batch.new_tensor(mean)[:, None, None]) / batch.new_tensor(std)[:, None, None]).to(like.dtype)
