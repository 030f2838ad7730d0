"""Reads single pictures, and folders and lists of them."""

import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers.image_utils import load_image

from .containers import describe, is_address
from .errors import VideoError, check_picture_size
from .sampling import Pixels

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def list_pictures(folder: Path) -> list[Path]:
    """The folder's pictures in counting order: 2.jpg comes before 10.jpg."""
    paths = [p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith(".")]
    if not paths:
        raise VideoError(f"Cannot read {folder}: the folder holds no pictures ({', '.join(SUFFIXES)}).")
    return sorted(paths, key=lambda p: [int(s) if s.isdecimal() else s for s in re.split(r"(\d+)", p.name.lower())])


def _from_image(image: Image.Image, name: str) -> Pixels:
    check_picture_size(name, *image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return _from_array((np.asarray(image) >> 8).astype(np.uint8), name)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _from_array(array: np.ndarray, name: str) -> Pixels:
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and shape[2] not in (1, 3, 4) and shape[0] in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise VideoError(f"Cannot read {name}: a frame must be (height, width, 3) or (3, height, width), got {shape}.")
    check_picture_size(name, array.shape[1], array.shape[0])
    if array.dtype != np.uint8:
        top = 1 if array.dtype.kind == "f" else 255
        if array.dtype.kind not in "fiu" or not 0 <= array.min() <= array.max() <= top:
            raise VideoError(
                f"Cannot read {name}: pixels must be integers from 0 to 255 or floats from 0 to 1, got {array.dtype}"
                f" from {array.min()} to {array.max()}."
            )
        array = np.rint(array * (255 / top)).astype(np.uint8)
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array[..., :3])


def read_picture(picture: Any) -> Pixels:
    """RGB pixels from a PIL image, an array, a tensor, encoded bytes, a path or an address."""
    name = describe(picture) if isinstance(picture, str | os.PathLike) else "a frame"
    if isinstance(picture, torch.Tensor):
        picture = (picture.float() if picture.is_floating_point() else picture).numpy(force=True)
    if isinstance(picture, np.ndarray):
        return _from_array(picture, name)
    if is_address(picture) or (isinstance(picture, str) and picture.startswith("data:image/")):
        picture = load_image(picture)
    if isinstance(picture, Image.Image):
        return _from_image(picture, name)
    if not isinstance(picture, str | os.PathLike | bytes):
        raise TypeError(f"A frame must be an array, a tensor, a PIL image, bytes or a path, got {type(picture)}.")
    try:
        with Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture) as image:
            return _from_image(image, name)
    except (OSError, Image.DecompressionBombError) as error:
        raise VideoError(f"Cannot read {name}: {error}.") from error
