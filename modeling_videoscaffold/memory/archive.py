"""A lasting store for what frozen parts compute about one video, so that training computes it once."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from torch import Tensor

T = TypeVar("T")


class Archive(Protocol):
    def get(self, kind: str, name: str) -> Tensor | None: ...

    def put(self, kind: str, name: str, tensor: Tensor) -> None: ...


def through(
    archive: Archive | None, kind: str, items: dict[str, T], compute: Callable[[list[T]], Sequence[Tensor]]
) -> list[Tensor]:
    """A tensor for each named item: from the archive where it has one, and else computed and archived."""
    found = {name: archive.get(kind, name) if archive else None for name in items}
    if missing := [name for name, tensor in found.items() if tensor is None]:
        for name, tensor in zip(missing, compute([items[name] for name in missing]), strict=True):
            found[name] = tensor
            if archive:
                archive.put(kind, name, tensor)
    return [tensor for tensor in found.values() if tensor is not None]
