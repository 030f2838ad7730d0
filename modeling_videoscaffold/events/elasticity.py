"""Thresholds that are relative to the video's own recent error, so that one unedited shot has events too."""

import math
from collections.abc import Sequence
from statistics import median

HISTORY = 24  # errors that each level compares with
MIN_STEP_SECONDS = 2.9  # three frames; nobody would call less a step
MIN_MEMBERS = 3  # of an event above level 1 that no fixed threshold ends
LEAST_CHANGE = 0.02  # a cosine distance; noise stays below it
TURN_CHANGE = 0.05  # what it counts for that motion starts or stops, which a whole frame's embedding hardly shows
CUT_FRAMES, CUT_FACTOR = 6, 2.0  # while the camera swings, a cut must stand this far above these last frames' errors
SAME_SCENE = 0.7  # a cosine: frames of one unedited shot stay above it, and those of two clips fall below


def stands_out(error: float, recent: Sequence[float], factor: float) -> bool:
    """By the root of the mean square, which a few cuts raise so far that nothing within their shots counts."""
    usual = math.sqrt(sum(other**2 for other in recent) / max(1, len(recent)))
    return bool(factor) and error > max(LEAST_CHANGE, factor * usual)


def is_swing(error: float, recent: Sequence[float], change: float) -> bool:
    """Whether a frame is only as hard to predict as the last ones, and still shows their scene."""
    return change < 1 - SAME_SCENE and len(recent) > 1 and error < CUT_FACTOR * median(recent[-CUT_FRAMES:])
