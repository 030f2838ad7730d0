"""Starts the Q-Former from BERT's weights, or from BLIP-2's or InstructBLIP's own Q-Former."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel

from ..configuration import BLIP_TYPES
from .bridge import Interface
from .moe import MixtureOfExperts


def _copy(target: nn.Module | None, source: nn.Module) -> None:
    if target is not None:
        target.load_state_dict(source.state_dict())


def _shapes(module: nn.Module) -> Mapping[str, torch.Size]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}


@torch.no_grad()
def initialise(interface: Interface, name: str, backbone: Any, **options: Any) -> None:
    """Cross-attention is taken only where it fits the input, and the projection only from the backbone itself."""
    source = backbone if name == "backbone" else AutoModel.from_pretrained(name, **options)
    qformer: Any = interface.qformer
    is_blip = source.config.model_type in BLIP_TYPES
    body = source.qformer if is_blip else source
    if len(qformer.layers) > len(body.encoder.layer):
        raise ValueError(
            f"{name} has {len(body.encoder.layer)} layers, fewer than qformer_layers={len(qformer.layers)}."
        )

    norms = (
        module for key, module in body.named_modules() if isinstance(module, nn.LayerNorm) and "encoder" not in key
    )
    _copy(qformer.norm, next(norms))
    for layer, theirs in zip(qformer.layers, body.encoder.layer, strict=False):
        if layer.attention:
            _copy(layer.attention.attention, theirs.attention.attention if is_blip else theirs.attention.self)
            _copy(layer.attention.output, theirs.attention.output)
        if hasattr(theirs, "crossattention") and _shapes(layer.crossattention) == _shapes(theirs.crossattention):
            _copy(layer.crossattention, theirs.crossattention)
        up, down = (theirs.intermediate_query, theirs.output_query) if is_blip else (theirs.intermediate, theirs.output)
        is_mixture = isinstance(layer.feed_forward, MixtureOfExperts)
        for expert in layer.feed_forward.experts if is_mixture else [layer.feed_forward]:
            _copy(expert[0], up.dense)
            _copy(expert[2], down.dense)
        _copy(layer.norm, down.LayerNorm)
    if is_blip:
        queries: Tensor = source.query_tokens[0]
        qformer.queries.copy_(queries)
        qformer.time.projection.weight.zero_()  # the pretrained attention has never seen times
    if name == "backbone":
        _copy(interface.projection, source.language_projection)
