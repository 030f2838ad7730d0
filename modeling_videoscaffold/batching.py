"""Cuts sequences into batches, and thins them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """As `itertools.batched`, which needs Python 3.12."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def evenly(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items from the first to the last, as evenly spaced as they can be; or the middle one."""
    places = np.linspace(0, len(items) - 1, min(len(items), count)).round() if count > 1 else [len(items) // 2][:count]
    return [items[int(place)] for place in places if items]
