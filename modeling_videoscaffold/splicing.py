"""Replaces each placeholder token in a batch of prompts with the many tokens of its video."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .backbones import Piece


class Spliced(NamedTuple):
    """Prompts padded on the left."""

    inputs_embeds: Tensor  # (batch, spliced length, width)
    attention_mask: Tensor  # (batch, spliced length)
    position_ids: Tensor  # (batch, spliced length)
    origins: Tensor  # (batch, original length): where each original token, or its video's last token, now stands


def embed_pieces(pieces: Sequence[Piece], tokenize: Callable[[str], list[int]], embed: nn.Embedding) -> Tensor:
    """Joins neighbouring texts before tokenising them, so that the ids are those of the stock prompt."""
    parts: list[Tensor] = []
    for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        if is_text:
            parts.append(embed(torch.tensor(tokenize("".join(map(str, run))), device=embed.weight.device)))
        else:
            parts.extend(piece.to(embed.weight) for piece in run if isinstance(piece, Tensor))
    return torch.cat(parts)


def splice(embeds: Tensor, attention_mask: Tensor, is_placeholder: Tensor, videos: Sequence[Tensor]) -> Spliced:
    """`videos` holds one (tokens, width) tensor for each placeholder, in reading order."""
    remaining = iter(videos)
    rows = []
    for row, mask, marks in zip(embeds, attention_mask.bool(), is_placeholder, strict=True):
        text, parts, start = row[mask], [], 0
        for position in marks[mask].nonzero()[:, 0].tolist():
            parts += [text[start:position], next(remaining)]
            start = position + 1
        rows.append(torch.cat([*parts, text[start:]]))

    sizes = attention_mask.long().clone()
    sizes[is_placeholder] = sizes.new_tensor([len(video) for video in videos])
    ends, longest = sizes.cumsum(-1), max(map(len, rows))
    padding = longest - ends[:, -1:]
    positions = torch.arange(longest, device=embeds.device) - padding
    return Spliced(
        pad_sequence(rows, batch_first=True, padding_side="left"),
        (positions >= 0).long(),
        positions.clamp(min=0),
        (ends + padding - 1).clamp(min=0),
    )
