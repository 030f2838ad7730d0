"""Replaces each placeholder token in a batch of prompts with the many tokens of its video."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .backbones import Piece


class Spliced(NamedTuple):
    rows: list[list[Tensor]]  # each prompt as runs of text embeddings and pictures' tokens, (..., width) each
    attention_mask: Tensor  # (batch, spliced length), for padding on the left
    origins: Tensor  # (batch, original length): where each original token, or its video's last token, now stands


def embed_pieces(pieces: Sequence[Piece], tokenize: Callable[[str], list[int]], embed: nn.Embedding) -> list[Tensor]:
    """Joins neighbouring texts before tokenising them, so that the ids are those of the stock prompt."""
    runs: list[Tensor] = []
    for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        if is_text:
            runs.append(embed(torch.tensor(tokenize("".join(map(str, run))), device=embed.weight.device)))
        else:
            runs.extend(piece.to(embed.weight) for piece in run if isinstance(piece, Tensor))
    return runs


def splice(embeds: Tensor, attention_mask: Tensor, is_placeholder: Tensor, videos: Sequence[list[Tensor]]) -> Spliced:
    """`videos` holds the runs for each placeholder, in reading order."""
    remaining = iter(videos)
    rows = []
    for row, mask, marks in zip(embeds, attention_mask.bool(), is_placeholder, strict=True):
        text, runs, start = row[mask], [], 0
        for position in marks[mask].nonzero()[:, 0].tolist():
            runs += [text[start:position], *next(remaining)]
            start = position + 1
        rows.append([*runs, text[start:]])

    sizes = attention_mask.long().clone()
    sizes[is_placeholder] = sizes.new_tensor([sum(run.shape[:-1].numel() for run in video) for video in videos])
    ends = sizes.cumsum(-1)
    longest = int(ends[:, -1].max())
    padding = longest - ends[:, -1:]
    mask = torch.arange(longest, device=embeds.device) >= padding
    return Spliced(rows, mask.long(), (ends + padding - 1).clamp(min=0))
