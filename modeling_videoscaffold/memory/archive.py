"""A lasting store for what frozen parts compute about one video, so that training and commands compute it once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from safetensors.torch import save
from torch import Tensor

from videoscaffold.caching import Cache
from videoscaffold.identity import digest


@dataclass(frozen=True)
class Archive:
    """Its name must change with all that its tensors depend on."""

    cache: Cache
    name: str
    uncached_kinds: tuple[str, ...] = ()

    def get(self, kind: str, name: str) -> Tensor | None:
        return None if kind in self.uncached_kinds else self.cache.read(digest([self.name, kind, name]))[1].get(kind)

    def put(self, kind: str, name: str, tensor: Tensor) -> None:
        if kind not in self.uncached_kinds:
            self.cache.write(digest([self.name, kind, name]), save({kind: tensor.detach().cpu().contiguous()}))


def through[T](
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
