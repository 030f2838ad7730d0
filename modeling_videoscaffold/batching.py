"""Thins sequences."""

from collections.abc import Sequence

import numpy as np


def evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items from the first to the last, as evenly spaced as they can be; or the middle one."""
    places = np.linspace(0, len(items) - 1, min(len(items), count)).round() if count > 1 else [len(items) // 2][:count]
    return [items[int(place)] for place in places if items]
