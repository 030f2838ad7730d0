"""The clock that the benchmarks share."""

import time
from collections.abc import Callable
from typing import Any


def timed[T](function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start
