"""Predicts each pixel from the earlier frames, and finds the regions that depart from that."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from ..media.sampling import Pixels

SMALL_PIXELS = 192 * 108  # at which motion is looked for
LEVELS = 20  # by which a pixel must differ at least; compression stays below it
NOISE_FACTOR = 3.0  # and by this many times its own usual error, so that leaves and water count for nothing
LEARNING_SECONDS, NOISE_SECONDS = 3.0, 5.0  # over which the background and that error are averaged
MIN_AREA = 0.0012  # of the picture
STIRRED = 0.04  # of a region's pixels differ from the last frame, if it moves
SETTLED_SECONDS = 6.0  # a pixel that has stood still for this long is background
GRID, UNSTEADY = (12, 8), 0.6  # the camera has moved if this share of the cells with edges has changed
BLACK = 16  # added to both sides of a ratio of levels, so that dark pixels do not sway it
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
SPECK, GAP = np.ones((2, 2), np.uint8), np.ones((5, 3), np.uint8)

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the picture
Array = Any  # OpenCV's own types tell neither shape nor dtype


class Region(NamedTuple):
    box: Box
    area: float  # as a share of the picture
    colour: tuple[float, ...]
    moves: bool


def small(pixels: Pixels) -> Array:
    height, width = pixels.shape[:2]
    scale = min(1.0, (SMALL_PIXELS / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(cv2.resize(pixels, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)


def _apart(a: Array, b: Array) -> Array:
    red, green, blue = cv2.split(cv2.absdiff(a, b))
    return cv2.max(cv2.max(red, green), blue)


def _beyond(picture: Array, expected: Array) -> Array:
    """By how much each pixel lies outside the range of those expected around it, since a camera shakes a little."""
    return _apart(picture, cv2.min(cv2.max(picture, cv2.erode(expected, CROSS)), cv2.dilate(expected, CROSS)))


def _edges(picture: Array) -> Array:
    return cv2.morphologyEx(cv2.extractChannel(picture, 1), cv2.MORPH_GRADIENT, CROSS)


def _is_unsteady(error: Array, expected: Array) -> bool:
    def cells(plane: Array) -> Array:
        return cv2.resize((plane > LEVELS).view(np.uint8) * 255, GRID, interpolation=cv2.INTER_AREA)

    if (changed := cells(error) > 8).mean() <= UNSTEADY / 2:
        return False
    return bool(changed.sum() > UNSTEADY * (changed | (cells(_edges(expected)) > 16)).sum())


class Background:
    """Of one shot, from small pictures of it."""

    def __init__(self, picture: Array, seconds: float) -> None:
        self.last, self.seconds, self.expected = picture, seconds, picture.astype(np.float32)
        self.noise, self.still_seconds = np.zeros((2, *picture.shape[:2]), np.float32)

    def is_stirred_by(self, picture: Array) -> bool:
        """Whether a part of the picture has changed since the last, and not all of it."""
        if picture.shape != self.last.shape:
            return False
        error = _beyond(picture, self.last)
        return np.count_nonzero(error > LEVELS) >= MIN_AREA * error.size and not _is_unsteady(error, self.last)

    def regions(self, picture: Array, seconds: float) -> list[Region] | None:
        """None after a cut, or once the camera has moved."""
        if picture.shape != self.last.shape:
            return None
        ratios = np.sort((picture[::8, ::8].astype(np.float32) + BLACK) / (self.expected[::8, ::8] + BLACK), axis=None)
        if abs((gain := ratios[len(ratios) // 2]) - 1) > 0.01:  # the exposure may follow a passing car
            self.expected = np.maximum(0, (self.expected + BLACK) * gain - BLACK)
        expected, step = cv2.convertScaleAbs(self.expected), seconds - self.seconds
        if _is_unsteady(error := _beyond(picture, expected), expected):
            return None
        stirred, differs = _apart(picture, self.last) > LEVELS, (error > LEVELS) & (error > NOISE_FACTOR * self.noise)
        self.still_seconds = (self.still_seconds + step) * ~stirred
        found, is_free = self._outlined(picture, expected, differs, stirred)
        cv2.accumulateWeighted(picture, self.expected, min(1.0, step / LEARNING_SECONDS), is_free)
        cv2.accumulateWeighted(error, self.noise, min(1.0, step / NOISE_SECONDS), is_free)
        if (settled := differs & (self.still_seconds > SETTLED_SECONDS)).any():
            cv2.accumulateWeighted(picture, self.expected, 1.0, settled.view(np.uint8))
        self.last, self.seconds = picture, seconds
        return found

    def _outlined(self, picture: Array, expected: Array, differs: Array, stirred: Array) -> tuple[list[Region], Array]:
        """The regions, and a mask of the pixels outside them."""
        if np.count_nonzero(differs) < MIN_AREA * differs.size / 2:
            return [], None
        solid = cv2.morphologyEx(cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_OPEN, SPECK), cv2.MORPH_CLOSE, GAP)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
        found, is_free, (height, width) = [], np.ones_like(solid), solid.shape
        for label in np.flatnonzero(stats[1:, 4] >= MIN_AREA * solid.size) + 1:
            x, y, w, h, area = stats[label].tolist()
            place = np.s_[max(0, y - 1) : y + h + 1, max(0, x - 1) : x + w + 1]
            own = (labels[place] == label).view(np.uint8)
            moves, reach = np.count_nonzero(stirred[place] & own) > STIRRED * area, cv2.dilate(own, CROSS) > 0
            # Where something has left, the outline is in the background and not in the picture.
            if not moves and _edges(picture[place])[reach].mean() < _edges(expected[place])[reach].mean():
                self.expected[place][reach] = picture[place][reach]
                continue
            is_free[place][reach] = 0
            box = x / width, y / height, (x + w) / width, (y + h) / height
            found.append(Region(box, area / solid.size, tuple(cv2.mean(picture[place], own)[:3]), moves))
        return found, is_free
