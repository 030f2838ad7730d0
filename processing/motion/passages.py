"""One thing's way through the picture."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .background import Box

EDGE = 0.01  # a box this near to the border is cut off by it
CUT_OFF_WORTH = 0.3  # of a view that is, beside one of the same size that is whole


class Step(NamedTuple):
    seconds: float
    box: Box
    area: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2

    @property
    def is_at_edge(self) -> bool:
        return min(self.box[:2]) < EDGE or max(self.box[2:]) > 1 - EDGE

    @property
    def worth(self) -> float:
        """As a view of the thing."""
        return self.area * (CUT_OFF_WORTH if self.is_at_edge else 1)


def path_from(rows: Sequence[Any]) -> list[Step]:
    """Of steps that went through JSON."""
    return [Step(seconds, tuple(box), area) for seconds, box, area in rows]


def travel(path: Sequence[Step]) -> float:
    """How far the path reaches, as a share of the picture."""
    return math.hypot(*(max(values) - min(values) for values in zip(*(step.centre for step in path), strict=True)))


def bulk(path: Sequence[Step]) -> float:
    """How much there is of a thing: its size, times how long it stays."""
    return max(step.worth for step in path) * (path[-1].seconds - path[0].seconds)


class Passage(NamedTuple):
    """
    Attributes:
        seconds: When it was seen best.
        picture: A JPEG of it from then.
    """

    start_seconds: float
    end_seconds: float
    seconds: float
    path: Sequence[Step]
    picture: bytes
