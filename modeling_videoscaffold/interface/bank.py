"""The memory bank: a sequence of fixed length, kept so by merging its most similar neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Bank(NamedTuple):
    entries: Tensor  # (length, tokens, width)
    counts: Tensor  # (length, tokens): how many steps each token averages

    def like(self, weights: Tensor) -> Bank:
        return Bank(self.entries.to(weights), self.counts.to(weights.device))


def remember(bank: Bank | None, entry: Tensor, size: int) -> Bank | None:
    """A new bank with `entry`, (tokens, width), at its end. Each token position merges its own most similar pair."""
    if size == 0:
        return None
    entries, counts = entry[None], torch.ones(1, len(entry), device=entry.device)
    if bank is not None:
        entries, counts = torch.cat([bank.entries, entries]), torch.cat([bank.counts, counts])
    if len(entries) <= size:
        return Bank(entries, counts)

    first = F.cosine_similarity(entries[:-1].detach(), entries[1:].detach(), dim=-1).argmax(0)  # (tokens,)
    slots = torch.arange(len(entries), device=entry.device)[:, None]
    targets = slots - (slots > first).long()  # (length, tokens): the pair's second joins its first
    merged_counts = torch.zeros_like(counts[1:]).scatter_add(0, targets, counts)
    shares = (counts / merged_counts.gather(0, targets)).to(entries.dtype)
    merged = torch.zeros_like(entries[1:]).scatter_add(
        0, targets[..., None].expand_as(entries), entries * shares[..., None]
    )
    return Bank(merged, merged_counts)
