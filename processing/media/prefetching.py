"""Runs a generator ahead of its reader, in a thread."""

import gc
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

# A data loader's worker that collected its parent's garbage would wait for ever for FFmpeg's threads, which it lacks.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=gc.freeze)


def prefetched[T](items: Generator[T], ahead: Callable[[T], int]) -> Iterator[T]:
    """The same items, none of which may be None, and the same errors at the same places.

    Args:
        ahead: How many items like the given one may wait.
    """
    pool = ThreadPoolExecutor(1, "videoscaffold-decoder")
    try:
        waiting = deque([pool.submit(next, items, None)])
        while (item := waiting.popleft().result()) is not None:
            waiting.extend(pool.submit(next, items, None) for _ in range(ahead(item) - len(waiting)))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
        items.close()
