"""Opens layers in ONNX Runtime. They are converted when first used, and a checkpoint's are kept on disk."""

import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary
from transformers.utils import CONFIG_NAME, cached_file

from videoscaffold.caching import Cache, write_whole
from videoscaffold.identity import digest
from videoscaffold.processing.runtimes import onnx_runtime

GRAPH_VERSION = 1  # raise it when graphs.py gives other results
SAMPLED_VALUES = 64
ARENA_BYTES = 2**28  # at first; only what is used of it takes memory
SETTINGS: dict[str, Any] = {
    "use_env_allocators": 1,
    "use_device_allocator_for_initializers": 1,  # the arena would never give their memory back
    "dynamic_block_base": 4,  # small shares of work, so that a busy core holds up no other
    "intra_op.spin_duration_us": 200,  # longer than the gap between two products of one token
    "force_spinning_stop": 1,
}

LayerKind = Literal["linear", "encoder", "decoder"]
State = tuple[int, torch.dtype, bytes]

_LOADED = WeakIdKeyDictionary()  # for each weight: where it came from, and its state then
_OPEN: WeakKeyDictionary[nn.Module, dict[Any, tuple[Any, Session]]] = WeakKeyDictionary()
_OPENING = threading.Lock()


def _state(weights: torch.Tensor) -> State:
    """A write through `.data`, as when PEFT merges an adapter, leaves the version as it was.

    Only the first values are read: a checkpoint is mapped from its file, and what is never read takes no memory.
    """
    sample = weights.detach().flatten()[:SAMPLED_VALUES].float().numpy().tobytes()
    return 0 if weights.is_inference() else weights._version, weights.dtype, sample


def note_origin(model: nn.Module, name: str | os.PathLike[str], file: str = CONFIG_NAME, **place: Any) -> str:
    """Records that the weights are those of the checkpoint that holds `file`, so that their conversion may be kept."""
    found = cached_file(name, file, **{**place, "force_download": False, "local_files_only": True})
    files = sorted(path for path in Path(str(found)).parent.iterdir() if path.suffix in (".safetensors", ".bin"))
    origin = digest([(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    for key, weights in model.named_parameters():
        if weights.is_cpu and weights.ndim == 2 and type(weights) is nn.Parameter:
            earlier, _ = _LOADED.get(weights, (None, None))  # an adapter's base
            _LOADED[weights] = (earlier, origin, key), _state(weights)
    return origin


@cache
def _runtime() -> Any:
    ort = onnx_runtime()
    # One arena for all our sessions. Without one, a frame takes a third longer.
    place = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the user's program has registered one
        ort.create_and_register_allocator(place, ort.OrtArenaCfg({"initial_chunk_size_bytes": ARENA_BYTES}))
    return ort


class Session:
    """
    Args:
        copy: Where to save the graph again, beside weights that are packed for this CPU and need only be mapped.

    Attributes:
        is_mapped: It came from the cache, and is quick to open again.
        kept: Whatever its user wants to remember for as long as the weights are unchanged.
    """

    def __init__(self, graph: Path, threads: int, copy: Path | None = None) -> None:
        options, settings = (ort := _runtime()).SessionOptions(), dict(SETTINGS)
        options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised, and not also printed
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is written fused
        options.enable_mem_pattern = False  # it would keep a plan for each length
        if copy:
            options.optimized_model_filepath = str(copy)
            settings["optimized_model_external_initializers_file_name"] = copy.with_suffix(".weights").name
            settings["save_external_prepacked_constant_initializers"] = 1
        for key, value in settings.items():
            options.add_session_config_entry(f"session.{key}", str(value))
        self._session = ort.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._names = [value.name for value in self._session.get_inputs()]
        self.kept: Any = None
        self.is_mapped = graph.suffix == ".onnx"

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arrays = {name: value.float().contiguous().numpy() for name, value in zip(self._names, inputs, strict=True)}
        return list(map(torch.from_numpy, self._session.run(None, arrays)))


def _convert(kind: LayerKind, layers: Sequence[nn.Module], folder: Path) -> Path:
    from . import graphs

    with (folder / "weights").open("wb") as file:
        getattr(graphs, f"write_{kind}")(graph := graphs.Graph(file, "weights"), layers)
    (folder / "graph").write_bytes(graph.to_bytes())
    return folder / "graph"


def _open(kind: LayerKind, layers: Sequence[nn.Module], name: str | None, threads: int) -> Session:
    """Without a name, nothing is kept."""
    kept = Cache("weights")
    if name:
        with suppress(Exception):  # ONNX Runtime's errors for a missing or damaged file have no nearer base
            kept.use(name, ".weights")
            return Session(kept.use(name, ".onnx"), threads)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, f"{name}.onnx") if name and kept.limit_bytes else None
        session = Session(_convert(kind, layers, Path(folder)), threads, copy)
        for file in (copy.with_suffix(".weights"), copy) if copy else ():
            kept.keep(file.stem, partial(write_whole, write=partial(shutil.move, file)), file.suffix)
        return session


def _name_of(kind: LayerKind, layers: Sequence[nn.Module], states: dict[nn.Parameter, State]) -> str | None:
    """For the cache, if the weights are still those of their checkpoint."""
    loaded = {weights: _LOADED.get(weights, (None, None)) for weights in states if weights.ndim == 2}
    if any(state != states[weights] for weights, (_, state) in loaded.items()):
        return None
    machine = [_runtime().__version__, sorted(key for key, has in torch.cpu.get_capabilities().items() if has is True)]
    origins, samples = [origin for origin, _ in loaded.values()], [state[1:] for state in states.values()]
    return digest([GRAPH_VERSION, machine, kind, repr(layers), origins, samples])


def _close_towers() -> None:
    """By the first answer they have done their work, so a single question never holds them beside the decoder."""
    for sessions in _OPEN.values():
        for key, (_, session) in list(sessions.items()):
            if session.is_mapped and key[0] == "encoder" and key[-1] == os.getpid():
                del sessions[key]


def session_for(kind: LayerKind, layers: Sequence[nn.Module], threads: int) -> Session:
    """For the layers' weights as they are now."""
    states = {weights: _state(weights) for layer in layers for weights in layer.parameters()}
    key, version = (kind, len(layers), os.getpid()), [threads, *states.values()]  # a fork lacks its parent's threads
    with _OPENING:
        sessions = _OPEN.setdefault(layers[0], {})
        if key not in sessions or sessions[key][0] != version:
            sessions.pop(key, None)
            if kind == "decoder":
                _close_towers()
            sessions[key] = version, _open(kind, layers, _name_of(kind, layers, states), threads)
        return sessions[key][1]
