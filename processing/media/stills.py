"""Reads single pictures, and the animations that FFmpeg cannot."""

import io
import os
from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps, ImageSequence

from .containers import open_file
from .errors import VideoError, check_picture_size, describe
from .sampling import Pending, Pixels

UNSET_DELAY_MS, USUAL_DELAY_MS = 10, 100  # browsers show a frame with so short a delay for the usual one


def on_white(image: Image.Image) -> Pixels:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))


def _from_image(image: Image.Image, name: str) -> Pixels:
    check_picture_size(name, *image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return _from_array((np.asarray(image) >> 8).astype(np.uint8), name)
    return on_white(image)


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
    if array.shape[2] == 4:
        return on_white(Image.fromarray(array))
    return np.ascontiguousarray(array.repeat(3, axis=2) if array.shape[2] == 1 else array)


def read_picture(picture: Any) -> Pixels:
    """RGB pixels from a PIL image, an array, a tensor, encoded bytes, a path or an address."""
    if isinstance(picture, str) and picture.startswith("data:image/"):
        picture = b64decode(picture.partition(",")[2])
    name = describe(picture) if isinstance(picture, str | os.PathLike) else "a frame"
    if isinstance(picture, torch.Tensor):
        picture = (picture.float() if picture.is_floating_point() else picture).numpy(force=True)
    if isinstance(picture, np.ndarray):
        return _from_array(picture, name)
    if isinstance(picture, Image.Image):
        return _from_image(picture, name)
    if not isinstance(picture, str | os.PathLike | bytes):
        raise TypeError(f"A frame must be an array, a tensor, a PIL image, bytes or a path, got {type(picture)}.")
    try:
        with open_file(picture, name) as (file, _), Image.open(io.BytesIO(file.read())) as image:
            return _from_image(image, name)
    except Image.DecompressionBombError as error:
        raise VideoError(f"Cannot read {name}: {error}.") from error
    except FileNotFoundError as error:
        raise VideoError(str(error)) from None


def read_animation(file: Any, name: str) -> Iterator[Pending]:
    elapsed_ms = 0
    try:
        with Image.open(io.BytesIO(file.read())) as animation:
            check_picture_size(name, *animation.size)
            for image in map(Image.Image.copy, ImageSequence.Iterator(animation)):
                delay_ms = image.info["duration"] if image.info.get("duration", 0) > UNSET_DELAY_MS else USUAL_DELAY_MS
                yield Pending(partial(_from_image, image, name), elapsed_ms / 1000, delay_ms / 1000)
                elapsed_ms += delay_ms
    except (EOFError, Image.DecompressionBombError) as error:
        raise VideoError(f"Cannot read {name}: {error}.") from error
