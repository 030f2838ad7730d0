"""Which way a thing went, as a direction and in words."""

import math
import re
from collections.abc import Sequence

from .. import english
from .passages import Step

Course = tuple[float, float, float]  # to the right, down, and towards the camera
SIDES: dict[str, Course] = {"left": (-1, 0, 0), "right": (1, 0, 0), "top": (0, -1, 0), "bottom": (0, 1, 0)}
NEARER: Course = (0, 0.5, 1)  # most cameras look down, so what comes nearer also sinks
GROWTH = 0.15  # growing e times in area counts as crossing this share of the picture
TOLD_SHARE = 0.45  # a smaller part of a course is not worth telling


def _unit(parts: Sequence[Sequence[float]]) -> Course:
    right, down, nearer = map(sum, zip((0, 0, 0), *parts, strict=True))
    length = math.hypot(right, down, nearer) or 1
    return right / length, down / length, nearer / length


def course_of(path: Sequence[Step]) -> Course:
    whole = [step for step in path if not step.is_at_edge] or path[:1]  # one that is cut off only seems smaller
    moved = [b - a for a, b in zip(path[0].centre, path[-1].centre, strict=True)]
    return _unit([(*moved, GROWTH * math.log(whole[-1].area / whole[0].area))])


def course_in(text: str) -> Course:
    """The one that English words name, or zeros."""
    text, parts = text.lower(), []
    for pattern, sign in ((english.COMING_FROM, -1), (english.GOING_TO, 1)):
        sides = (side for found in re.findall(pattern, text) for side in re.findall("|".join(SIDES), found))
        parts += [[sign * part for part in SIDES[side]] for side in sides]
    for pattern, sign in ((english.RECEDING, -1), (english.NEARING, 1)):
        parts += [[sign * part for part in NEARER]] * bool(re.search(pattern, text))
    return _unit(parts)


def agreement(a: Course, b: Course) -> float:
    return math.sumprod(a, b)


def in_words(course: Course) -> str:
    ways = (
        ("from right to left", "from left to right"),
        ("up the picture", "down the picture"),
        ("away from the camera", "towards the camera"),
    )
    told = (way[part > 0] for way, part in zip(ways, course, strict=True) if abs(part) > TOLD_SHARE)
    return " and ".join(told) or "very little"
