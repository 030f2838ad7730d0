"""Opens layers in ONNX Runtime. They are converted when first used, and a checkpoint's are kept on disk."""

import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary
from transformers.utils import CONFIG_NAME, cached_file

from videoscaffold.caching import Cache, write_whole
from videoscaffold.identity import digest

GRAPH_VERSION = 1  # raise it when graphs.py gives other results
SAMPLED_VALUES = 64
SPIN_MICROSECONDS = 200  # longer than the gap between two products of one token

Kind = Literal["linear", "encoder", "decoder"]

_LOADED = WeakIdKeyDictionary()  # for each weight: where it came from, and its state then
_OPEN: WeakKeyDictionary[nn.Module, dict[Any, tuple[Any, "Session"]]] = WeakKeyDictionary()
_OPENING = threading.Lock()


def _sample(weights: torch.Tensor) -> bytes:
    """Its first values only: a checkpoint is mapped from its file, and what is never read takes no memory."""
    return weights.detach().flatten()[:SAMPLED_VALUES].float().numpy().tobytes()


def _state(weights: torch.Tensor) -> tuple[Any, ...]:
    """A write through `.data`, as when PEFT merges an adapter, leaves the version as it was."""
    return weights.is_inference() or weights._version, weights.dtype, _sample(weights)


def note_origin(model: nn.Module, name: str | os.PathLike[str], file: str = CONFIG_NAME, **place: Any) -> str:
    """Records that the weights have just come from the checkpoint that holds `file`, so their conversion may be kept."""
    found = cached_file(name, file, **{**place, "force_download": False, "local_files_only": True})
    files = sorted(path for path in Path(str(found)).parent.iterdir() if path.suffix in (".safetensors", ".bin"))
    origin = digest([(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    for key, weights in model.named_parameters():
        if weights.is_cpu and weights.ndim == 2 and type(weights) is nn.Parameter:
            earlier, _ = _LOADED.get(weights, (None, None))  # an adapter's base
            _LOADED[weights] = (earlier, origin, key), _state(weights)
    return origin


class Session:
    """
    Attributes:
        kept: Whatever its user wants to remember for as long as the weights are unchanged.
    """

    def __init__(self, graph: Path, threads: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it would otherwise report to its makers
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised, and not also printed
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is written fused
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False  # each session would keep its largest need
        for key, value in {
            "dynamic_block_base": 4,  # small shares of work, so that a busy core holds up no other
            "intra_op.spin_duration_us": SPIN_MICROSECONDS,
            "force_spinning_stop": 1,
        }.items():
            options.add_session_config_entry(f"session.{key}", str(value))
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._names = [value.name for value in self._session.get_inputs()]
        self.kept: Any = None

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arrays = {name: value.float().contiguous().numpy() for name, value in zip(self._names, inputs, strict=True)}
        return list(map(torch.from_numpy, self._session.run(None, arrays)))


def _convert(kind: Kind, layers: Sequence[nn.Module], weights: Path) -> bytes:
    from . import graphs

    def write(draft: Path) -> None:
        with draft.open("wb") as file:
            getattr(graphs, f"write_{kind}")(graph := graphs.Graph(file, weights.name), layers)
        written.append(graph.to_bytes())

    written: list[bytes] = []
    write_whole(weights, write)
    return written[0]


def _open(kind: Kind, layers: Sequence[nn.Module], name: str | None, threads: int) -> Session:
    if name:
        cache, written = Cache("weights"), list[bytes]()
        with suppress(Exception):  # ONNX Runtime's errors for a missing or damaged file have no nearer base
            cache.use(name, ".weights")
            return Session(cache.use(name, ".onnx"), threads)
        cache.keep(name, lambda file: written.append(_convert(kind, layers, file)), ".weights")
        if written:
            cache.write(name, written[0], ".onnx")
        with suppress(Exception):
            return Session(cache.use(name, ".onnx"), threads)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (graph := Path(folder, "graph")).write_bytes(_convert(kind, layers, Path(folder, "weights")))
        return Session(graph, threads)


def session_for(kind: Kind, layers: Sequence[nn.Module], threads: int) -> Session:
    """For the layers' weights as they are now."""
    weights = [weights for layer in layers for weights in layer.parameters()]
    states = list(map(_state, weights))
    key = len(layers), os.getpid()  # a forked process lacks its parent's threads
    with _OPENING:
        sessions = _OPEN.setdefault(layers[0], {})
        if key not in sessions or sessions[key][0] != (states, threads):
            sessions.pop(key, None)
            loaded = [(_LOADED.get(w, (None, None)), state) for w, state in zip(weights, states, strict=True) if w.ndim == 2]
            is_as_loaded = all(then == now for (_, then), now in loaded)
            name = digest([GRAPH_VERSION, kind, repr(layers), [origin for (origin, _), _ in loaded], [s[1:] for s in states]])
            sessions[key] = (states, threads), _open(kind, layers, name if is_as_loaded else None, threads)
        return sessions[key][1]
