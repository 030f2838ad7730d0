"""The one seam to the CPU's fast runtime: a twin of a stock model whose heavy parts multiply in int8.

The twin shares everything else, and the model itself is never changed. What is not known here stays on torch.
"""

import copy
from collections.abc import Sequence
from functools import cached_property, wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicLayer, PreTrainedModel

from videoscaffold.processing.threads import allowed_threads, torch_threads

from .sessions import LayerKind, Session, session_for

MIN_WEIGHTS = 2**22  # fewer gain nothing
PROMPT_CHUNK = 256  # tokens that are read at once; their attention scores are all held
LAYER_OUTPUTS = ("output_hidden_states", "output_attentions")
# Models that do nothing between their layers, which are Llama's or SigLIP's.
DECODERS = ("LlamaModel", "MistralModel", "Qwen2Model", "Qwen3Model", "Qwen2VLTextModel", "Qwen2_5_VLTextModel")
ENCODERS = ("SiglipEncoder", "SmolVLMEncoder", "Idefics3Encoder")


class _StandIn(nn.Module):
    kind: LayerKind

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.originals, self.threads = list(layers), allowed_threads()

    @cached_property
    def session(self) -> Session:
        return session_for(self.kind, self.originals, self.threads)

    def on_torch(self, rows: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        with torch_threads(self.threads):
            for layer in self.originals:
                rows = layer(rows, *args, **kwargs)
        return rows


class _Linear(_StandIn):
    kind = "linear"

    def forward(self, rows: Tensor) -> Tensor:
        return self.session(rows.reshape(1, -1, rows.shape[-1]))[0].view(*rows.shape[:-1], -1).to(rows.dtype)


class _Encoder(_StandIn):
    kind = "encoder"

    def forward(self, rows: Tensor, attention_mask: Tensor | None, **kwargs: Any) -> Tensor:
        if attention_mask is not None:
            return self.on_torch(rows, attention_mask, **kwargs)
        return self.session(rows)[0].to(rows.dtype)


class _Prompt(NamedTuple):
    inputs: Tensor  # (tokens, width): each token with its angles
    outputs: Tensor
    states: list[Tensor]  # each layer's keys and values


class _Decoder(_StandIn):
    """Keeps the last prompt, so that the next one is read only from where it differs."""

    kind = "decoder"

    def forward(self, rows: Tensor, attention_mask: Tensor | None, cache: Cache | None, **kwargs: Any) -> Tensor:
        layers: list[Any] = [] if cache is None else cache.layers[: len(self.originals)]
        is_usual = len(layers) == len(self.originals) and all(type(layer) is DynamicLayer for layer in layers)
        if cache is not None and (not is_usual or cache.offloading):
            return self.on_torch(rows, attention_mask=attention_mask, cache=cache, **kwargs)
        batch, length = rows.shape[:2]
        cos, sin = (x.chunk(2, -1)[0].expand(batch, -1, -1) for x in kwargs["position_embeddings"])
        if before := cache.get_seq_length() if cache is not None else 0:
            states = [state for layer in layers for state in (layer.keys, layer.values)]
        else:
            attention: Any = self.originals[0].self_attn
            states = (
                [torch.empty(batch, attention.config.num_key_value_heads, 0, attention.head_dim)]
                * 2
                * len(self.originals)
            )

        outputs, known = [], 0
        inputs = torch.cat([rows, cos, sin], -1)[0] if batch == 1 and not before and attention_mask is None else None
        if inputs is not None and (last := self.session.kept):
            shared = min(length - 1, len(last.inputs))
            known = int((inputs[:shared] == last.inputs[:shared]).all(-1).cumprod(0).sum())
            outputs, states = [last.outputs[:, :known]], [state[:, :, :known] for state in last.states]
        for start in range(known, length, PROMPT_CHUNK):
            end = min(length, start + PROMPT_CHUNK)
            if attention_mask is None:
                mask = torch.ones(1, 1, end - start, before + end, dtype=torch.bool).tril_(before + start)
            else:
                mask = attention_mask[:, :, start:end, : before + end]
            if mask.dtype == torch.bool:
                mask = torch.where(mask, 0, torch.finfo(torch.float32).min)
            parts = (x[:, start:end] for x in (rows, cos, sin))
            output, *states = self.session(*parts, mask.expand(batch, -1, -1, -1), *states)
            outputs.append(output)
        output = torch.cat(outputs, 1)
        if inputs is not None:
            self.session.kept = _Prompt(inputs, output, states)
        for layer, keys, values in zip(layers, states[::2], states[1::2], strict=False):
            if not layer.is_initialized:
                layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        return output.to(rows.dtype)


def _is_plain(module: nn.Module) -> bool:
    """Large, on the CPU, and without adapters, experts, quantised layers or offloading."""
    weights, homes = list(module.parameters()), {type(part).__module__ for part in module.modules()}
    return (
        sum(map(Tensor.numel, weights)) >= MIN_WEIGHTS
        and all(type(w) is nn.Parameter and w.is_cpu and w.is_floating_point() for w in weights)
        and all(
            home.startswith(("torch.nn.modules.", "transformers.models.", "transformers.activations")) for home in homes
        )
    )


def _stand_in_for_layers(model: Any) -> type[_StandIn] | None:
    name = type(model).__name__
    if name in ENCODERS and model.config.hidden_act == "gelu_pytorch_tanh":
        return _Encoder
    if name in DECODERS and model.config.hidden_act == "silu":
        return None if "sliding_attention" in (getattr(model.config, "layer_types", None) or ()) else _Decoder
    return None


def has_int8_layers(twin: nn.Module) -> bool:
    return any(isinstance(module, _StandIn) for module in twin.modules())


def _unless_layers_are_wanted(twin: Any, model: PreTrainedModel) -> Any:
    """A twin has no single layers, so a call that asks for their outputs goes to the model."""

    @wraps(model.forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        if not any(kwargs.get(name) or getattr(model.config, name) for name in LAYER_OUTPUTS):
            return twin.forward(*args, **kwargs)
        with torch_threads(allowed_threads()):
            return model.forward(*args, **kwargs)

    (outer := copy.copy(twin)).forward = forward
    return outer


def in_int8[AnyModule: nn.Module](module: AnyModule, is_wanted: bool = True) -> AnyModule:
    """A twin for one call. With gradients on, or with nothing to convert, it is the module itself."""
    if not is_wanted or torch.is_grad_enabled() or isinstance(module, nn.ModuleList):
        return module
    if not any(weights.is_cpu for weights in module.parameters()):
        return module
    twin: Any = copy.copy(module)
    twin._modules = {name: None if part is None else in_int8(part) for name, part in module._modules.items()}
    if type(module) is nn.Linear and _is_plain(module):
        twin.forward = _Linear([module]).forward
    elif (stand_in := _stand_in_for_layers(module)) and _is_plain(twin.layers):
        twin.layers = nn.ModuleList([stand_in(twin.layers)])
    elif twin._modules == module._modules:
        return module
    return _unless_layers_are_wanted(twin, module) if isinstance(module, PreTrainedModel) else twin
