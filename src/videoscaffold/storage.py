"""The file that holds a stream: safetensors, with the rest as JSON in the header."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from videoscaffold.modeling_videoscaffold.memory.video import SourceFile, VideoMemory
from videoscaffold.modeling_videoscaffold.modeling import VideoScaffoldModel, VideoScaffoldWatcher
from videoscaffold.processing.hearing import UnheardWarning

from .caching import write_whole
from .conversation import Conversation

FORMAT = "videoscaffold-stream"
FORMAT_VERSION = 2
FILE_NAME = "stream.safetensors"  # used when the path is a folder
SHAPING_SETTINGS = ("num_levels", "glimpse_size", "glimpse_layers", "prediction_space")
SAME_ENCODER = 0.995  # cosine between two embeddings of the probe; dtypes and devices differ by less


class Saved(NamedTuple):
    memory: VideoMemory
    conversation: Conversation
    dropped_frames: int


def _file_at(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser()
    return file / FILE_NAME if file.is_dir() else file


def _probe(model: VideoScaffoldWatcher) -> Tensor:
    """The event encoder's embedding of a fixed picture, which tells encoders apart whatever their names."""
    ramp = torch.arange(96)
    picture = torch.stack([ramp[:, None] * ramp, ramp[:, None] * 2 + ramp * 0, (ramp[:, None] // 16 + ramp // 24) * 90])
    return model.event_encoder.embed_pictures([(picture % 256).to(torch.uint8)])[0][:1].clone()


def _digest(text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.numpy().data)
    return digest.hexdigest()


def _interface_signature(model: VideoScaffoldWatcher | None) -> list[Any] | None:
    """Changes when the interface is trained or rebuilt, after which a stored Q-Former state no longer belongs to it."""
    if not isinstance(model, VideoScaffoldModel):
        return None
    total = sum(float(tensor.detach().cpu().double().abs().sum()) for tensor in model.interface.parameters())
    return [model.config.interface, model.config.qformer_input, model.config.bank_size, f"{total:.9e}"]


def _from_version_1(data: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """It had no tracks: all but the subtitles belonged to the pictures."""
    data["tracks"] = {"picture": dict(data), "subtitles": {"lines": data["subtitles"]}}
    tensors |= {f"picture/{name}": tensor for name, tensor in tensors.items()}


def save(model: VideoScaffoldWatcher, saved: Saved, path: str | os.PathLike[str]) -> None:
    packed = {source: track.pack() for source, track in saved.memory.tracks.items()}
    tensors = {f"{source}/{name}": tensor for source, (_, own) in packed.items() for name, tensor in own.items()}
    data: dict[str, Any] = {
        "tracks": {source: own for source, (own, _) in packed.items()},
        "history": saved.conversation.pack(),
        "file": saved.memory.file and saved.memory.file._asdict(),
        "unheard": saved.memory.unheard,
        "dropped_frames": saved.dropped_frames,
    }
    data["event_encoder"] = model.config.event_encoder
    data["settings"] = {name: getattr(model.config, name) for name in SHAPING_SETTINGS}
    data["interface"] = _interface_signature(model) if saved.memory.pictures.summary else None
    tensors["probe"] = _probe(model)
    text = json.dumps(data, allow_nan=False)
    header = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "state": text, "sha256": _digest(text, tensors)}
    write_whole(_file_at(path), lambda draft: save_file(tensors, draft, header))


def _check_fit(model: VideoScaffoldWatcher, file: Path, data: dict[str, Any], saved_probe: Tensor) -> None:
    probe = _probe(model)
    if probe.shape != saved_probe.shape or float(probe @ saved_probe.T) < SAME_ENCODER:
        raise ValueError(
            f"Cannot resume {file}: it was made by the event encoder {data['event_encoder']}, and this model's,"
            f" {model.config.event_encoder}, has other weights. Watch the video again."
        )
    for name, value in data["settings"].items():
        if getattr(model.config, name) != value:
            raise ValueError(
                f"Cannot resume {file}: it was made with {name}={value}, not {getattr(model.config, name)}."
            )


def load(model: VideoScaffoldWatcher | None, path: str | os.PathLike[str]) -> Saved:
    """Without a model, only its words are of use."""
    file = _file_at(path)
    try:
        with safe_open(file, "pt") as opened:
            header = opened.metadata() or {}
            if header.get("format") != FORMAT:
                raise ValueError(f"Cannot resume {file}: it is not a saved stream.")
            if header.get("format_version") not in [str(number + 1) for number in range(FORMAT_VERSION)]:
                raise ValueError(
                    f"Cannot resume {file}: it has format version {header.get('format_version')}, and this release of"
                    f" videoscaffold reads up to version {FORMAT_VERSION}. Upgrade videoscaffold."
                )
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"Cannot resume {file}: it is damaged or is not a saved stream ({error}).") from error
    if header.get("sha256") != _digest(header.get("state", ""), tensors):
        raise ValueError(f"Cannot resume {file}: it is damaged (its checksum does not match).")

    data = json.loads(header["state"])
    if model is not None:
        _check_fit(model, file, data, tensors["probe"])
    if header["format_version"] == "1":
        _from_version_1(data, tensors)
    memory = VideoMemory(file=data["file"] and SourceFile(**data["file"]), unheard=data.get("unheard", ""))
    if unknown := data["tracks"].keys() - memory.tracks.keys():
        raise ValueError(f"Cannot resume {file}: it holds a track of {min(unknown)}. Upgrade videoscaffold.")
    if data["interface"] is None or data["interface"] != _interface_signature(model):
        data["tracks"]["picture"]["summary"] = None  # the model sums the remembered events up again
    for source, own in data["tracks"].items():
        prefix = f"{source}/"
        memory.tracks[source].unpack(
            own, {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        )
    if memory.unheard:
        warnings.warn(memory.unheard, UnheardWarning, stacklevel=1)
    return Saved(memory, Conversation.unpack(data["history"]), data["dropped_frames"])
