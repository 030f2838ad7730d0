"""The file that holds a stream: safetensors, with the rest as JSON in the header."""

import hashlib
import json
import math
import os
from dataclasses import asdict
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from videoscaffold.modeling_videoscaffold.bank import Bank
from videoscaffold.modeling_videoscaffold.keyframes import Keyframe, Keyframes, Look
from videoscaffold.modeling_videoscaffold.memory import Event, Moment, Summary, Timed, VideoMemory
from videoscaffold.modeling_videoscaffold.qformer import QFormerState
from videoscaffold.processing.questions import Question
from videoscaffold.processing.subtitles import Line
from videoscaffold.processing.times import Window

from .asking import Turn
from .caching import write_whole
from .state import SourceFile, State

FORMAT = "videoscaffold-stream"
FORMAT_VERSION = 1
FILE_NAME = "stream.safetensors"  # used when the path is a folder
SHAPING_SETTINGS = ("num_levels", "glimpse_size", "glimpse_layers", "prediction_space")
SAME_ENCODER = 0.995  # cosine between two embeddings of the probe; dtypes and devices differ by less


def _file_at(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser()
    return file / FILE_NAME if file.is_dir() else file


def _probe(model: Any) -> Tensor:
    """The event encoder's embedding of a fixed picture, which tells encoders apart whatever their names."""
    ramp = torch.arange(96)
    picture = torch.stack([ramp[:, None] * ramp, ramp[:, None] * 2 + ramp * 0, (ramp[:, None] // 16 + ramp // 24) * 90])
    return model.model.event_encoder.embed_pictures([(picture % 256).to(torch.uint8)])[0][:1].clone()


def _digest(text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.numpy().data)
    return digest.hexdigest()


def _stack(tensors: list[Any]) -> Tensor:
    return torch.stack(tensors) if tensors else torch.empty(0)


def _timing(item: Timed) -> list[Any]:
    return [item.start_seconds, item.end_seconds, item.errors]


def _bounds(window: Window | None) -> list[float | None] | None:
    return window and [window.start_seconds, None if window.end_seconds == math.inf else window.end_seconds]


def _pack(state: State) -> tuple[dict[str, Any], dict[str, Tensor]]:
    memory = state.memory
    owners: list[Any] = [*memory.moments, *memory.keyframes.recent]
    looks = {id(owner.look): owner.look for owner in owners}  # many moments share one
    row_of = {key: row for row, key in enumerate(looks)}
    data = {
        "moments": [[*_timing(moment), len(moment.picture), moment.is_keyframe] for moment in memory.moments],
        "looks": [row_of[id(owner.look)] for owner in owners],
        "events": [[[*_timing(event), event.essential_seconds] for event in level] for level in memory.events],
        "openings": [_timing(opening) for opening in memory.openings],
        "last_keyframe_seconds": memory.keyframes.last_seconds,
        "reading_size": memory.reading_size,
        "summary": memory.summary and [*memory.summary[:2], len(memory.summary.banks)],
        "is_live": memory.is_live,
        "reserved_bytes": memory.reserved_bytes,
        "history": [[q.stem, q.options, q.labels, _bounds(q.given_window), a] for q, a in state.history],
        "subtitles": state.subtitles,
        "file": state.file and asdict(state.file),
        "dropped_frames": state.dropped_frames,
    }
    pictures = np.frombuffer(bytearray().join(moment.picture for moment in memory.moments), np.uint8)
    tensors = {
        "pictures": torch.from_numpy(pictures),
        "wholes": _stack([look.whole for look in looks.values()]),
        "regions": _stack([look.regions for look in looks.values()]),
        "events": _stack([torch.stack([e.summary, e.coarse, e.fine]) for level in memory.events for e in level]),
        "glimpses": _stack(memory.glimpses),
        "keyframe_signatures": _stack([keyframe.signature for keyframe in memory.keyframes.recent]),
    }
    for index, bank in enumerate(memory.summary.banks if memory.summary else ()):
        if bank:
            tensors |= {f"bank_{index}": bank.entries.float().cpu(), f"bank_counts_{index}": bank.counts.cpu()}
    return data, tensors


def _unpack(data: dict[str, Any], tensors: dict[str, Tensor]) -> State:
    def rows(name: str) -> list[Tensor]:  # copies, so that forgetting one frees it
        return [row.clone() for row in tensors[name]]

    bounds = pairwise(accumulate((row[3] for row in data["moments"]), initial=0))
    pictures = [tensors["pictures"][start:end].numpy().tobytes() for start, end in bounds]
    distinct = [Look(*pair) for pair in zip(rows("wholes"), rows("regions"), strict=True)]
    looks = [distinct[row] for row in data["looks"]]
    moments = zip(data["moments"], pictures, looks[: len(pictures)], strict=True)
    events = iter(rows("events"))
    keyframes = zip(rows("keyframe_signatures"), looks[len(pictures) :], strict=True)
    memory = VideoMemory(
        moments=[Moment(s, e, tuple(errors), jpeg, look, is_key) for (s, e, errors, _, is_key), jpeg, look in moments],
        events=[
            [Event(s, e, tuple(errors), at, *next(events)) for s, e, errors, at in level] for level in data["events"]
        ],
        openings=[Timed(start, end, tuple(errors)) for start, end, errors in data["openings"]],
        glimpses=rows("glimpses"),
        keyframes=Keyframes([Keyframe(*pair) for pair in keyframes], data["last_keyframe_seconds"]),
        reading_size=data["reading_size"] and tuple(data["reading_size"]),
        is_live=data["is_live"],
        reserved_bytes=data["reserved_bytes"],
    )
    memory.recount()
    history = [
        Turn(Question(stem, tuple(options), tuple(labels), window and Window(window[0], window[1] or math.inf)), answer)
        for stem, options, labels, window, answer in data["history"]
    ]
    file = data["file"] and SourceFile(**data["file"])
    return State(memory, history, [Line(*line) for line in data["subtitles"]], file, data["dropped_frames"])


def _interface_signature(model: Any) -> list[Any]:
    """Changes when the interface is trained or rebuilt, after which a stored Q-Former state no longer belongs to it."""
    config, weights = model.config, model.model.interface.parameters()
    total = sum(float(tensor.detach().double().abs().sum()) for tensor in weights)
    return [config.interface, config.qformer_input, config.bank_size, f"{total:.9e}"]


def _unpack_summary(model: Any, data: dict[str, Any], tensors: dict[str, Tensor]) -> Summary | None:
    """None makes the model sum the remembered events up again."""
    if not data["summary"] or data["interface"] != _interface_signature(model):
        return None
    (start, end, count), like = data["summary"], model.model.interface.projection.weight
    banks: list[Any] = [
        Bank(tensors[f"bank_{i}"].to(like, copy=True), tensors[f"bank_counts_{i}"].to(like.device, copy=True))
        if f"bank_{i}" in tensors
        else None
        for i in range(count)
    ]
    return Summary(start, end, QFormerState(banks[0], tuple(banks[1:-1]), banks[-1]))


def save(model: Any, state: State, path: str | os.PathLike[str]) -> None:
    data, tensors = _pack(state)
    data["event_encoder"] = model.config.event_encoder
    data["settings"] = {name: getattr(model.config, name) for name in SHAPING_SETTINGS}
    data["interface"] = _interface_signature(model) if state.memory.summary else None
    tensors["probe"] = _probe(model)
    text = json.dumps(data, allow_nan=False)
    header = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "state": text, "sha256": _digest(text, tensors)}
    write_whole(_file_at(path), lambda draft: save_file(tensors, draft, header))


def load(model: Any, path: str | os.PathLike[str]) -> State:
    file = _file_at(path)
    try:
        with safe_open(file, "pt") as opened:
            header = opened.metadata() or {}
            if header.get("format") != FORMAT:
                raise ValueError(f"Cannot resume {file}: it is not a saved stream.")
            if header.get("format_version") != str(FORMAT_VERSION):
                raise ValueError(
                    f"Cannot resume {file}: it has format version {header.get('format_version')}, and this release of"
                    f" videoscaffold reads version {FORMAT_VERSION}. Upgrade videoscaffold."
                )
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"Cannot resume {file}: it is damaged or is not a saved stream ({error}).") from error
    if header.get("sha256") != _digest(header.get("state", ""), tensors):
        raise ValueError(f"Cannot resume {file}: it is damaged (its checksum does not match).")

    data, probe = json.loads(header["state"]), _probe(model)
    if probe.shape != tensors["probe"].shape or float(probe @ tensors["probe"].T) < SAME_ENCODER:
        raise ValueError(
            f"Cannot resume {file}: it was made by the event encoder {data['event_encoder']}, and this model's,"
            f" {model.config.event_encoder}, has other weights. Watch the video again."
        )
    for name, value in data["settings"].items():
        if getattr(model.config, name) != value:
            raise ValueError(
                f"Cannot resume {file}: it was made with {name}={value}, not {getattr(model.config, name)}."
            )
    state = _unpack(data, tensors)
    state.memory.summary = _unpack_summary(model, data, tensors)
    return state
