"""Chooses frames by their real times."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (height, width, 3)

BLANK_SIZE = (1, 1)  # of the frames that keep the time of a file without a picture
MOTION_FPS = 5  # at which what moves fast is followed
TICK_TOLERANCE = 1e-3  # of a step


class Frame(NamedTuple):
    """An upright RGB picture in square pixels, and when it is shown."""

    pixels: Pixels
    seconds: float

    def __repr__(self) -> str:
        return f"Frame(pixels={self.pixels.shape}, seconds={self.seconds})"


class Pending(NamedTuple):
    """A frame that is converted to pixels only if it is chosen."""

    load: Callable[[], Pixels]
    seconds: float
    span: float  # seconds on screen

    @property
    def end_seconds(self) -> float:
        return round(self.seconds + self.span, 6)


class Followed(Frame):
    """A frame with some of those since the last one, for following what moves."""

    before: Sequence[Pending] = ()


def later(frame: Frame, seconds: float) -> Followed:
    """The frame on a clock that began so much earlier."""
    moved = Followed(frame.pixels, round(frame.seconds + seconds, 6))
    moved.before = [other._replace(seconds=other.seconds + seconds) for other in getattr(frame, "before", ())]
    return moved


def check_rate(name: str, rate: float | None) -> None:
    if rate is not None and not 0 < rate < math.inf:
        raise ValueError(f"{name} must be a positive number or None, got {rate!r}.")


def sample(frames: Iterable[Pending], fps: float | None) -> Iterator[Pending]:
    """The first frame at or after each multiple of 1/fps, each frame at most once.

    Where no frame comes soon after a tick, as in a screen recording of a still slide, the frame on show is taken.
    """
    if fps is None:
        yield from frames
        return
    tick, passed_over = 0, None
    for frame in frames:
        position = frame.seconds * fps + TICK_TOLERANCE
        if passed_over and position > tick + 0.5:
            yield passed_over
            tick = math.floor(position - 0.5) + 1
        passed_over = frame
        if position >= tick:
            yield frame
            tick, passed_over = math.floor(position) + 1, None
    if passed_over and passed_over.end_seconds * fps > tick + 0.5:
        yield passed_over


def loaded(frames: Iterable[Pending], fps: float | None, motion_fps: float | None = None) -> Generator[Frame]:
    """The sampled frames' pixels. With `motion_fps`, each is `Followed`."""
    held: list[Pending] = []

    def holding(rate: float) -> Iterator[Pending]:
        tick = -1
        for frame in frames:
            if tick < (tick := math.floor(frame.seconds * rate + TICK_TOLERANCE)):
                held[:] = [*held[1 - 2 * MOTION_FPS :], frame]
            yield frame

    for frame in sample(holding(motion_fps) if motion_fps else frames, fps):
        if motion_fps:
            (followed := Followed(frame.load(), frame.seconds)).before = [f for f in held if f.seconds < frame.seconds]
            held[:] = [f for f in held if f.seconds > frame.seconds]
        yield followed if motion_fps else Frame(frame.load(), frame.seconds)


def motion_rate(fps: float | None) -> float | None:
    """A multiple of `fps`, so that its frames are among those at this rate. None if that is no faster."""
    return fps * (MOTION_FPS // fps) if fps and 2 * fps <= MOTION_FPS else None
