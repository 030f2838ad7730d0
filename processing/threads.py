"""Keeps torch's idle threads from spinning against those of the decoder and of ONNX Runtime."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_THIS = threading.local()


@cache
def _pools() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def allowed_threads() -> int:
    """As many as the user lets torch have."""
    return getattr(_THIS, "allowed", None) or torch.get_num_threads()


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """For this thread only, unlike `torch.set_num_threads`. None changes nothing."""
    outer, _THIS.allowed = getattr(_THIS, "allowed", None), allowed_threads()
    try:
        with _pools().limit(limits=count):
            yield
    finally:
        _THIS.allowed = outer
