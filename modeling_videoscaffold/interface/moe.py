"""Mixture-of-experts feed-forward blocks, for the Q-Former or the language model."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident

import torch
from torch import Tensor, nn


class MixtureOfExperts(nn.Module):
    """Copies of a dense block, and a router. A token's weights sum to one, so at first the output is the block's.

    Args:
        top_k: How many experts each token visits. With all of them, the mixture is dense.
    """

    def __init__(self, block: nn.Module, width: int, num_experts: int, top_k: int) -> None:
        super().__init__()
        self.top_k = top_k
        self.router = nn.Linear(width, num_experts, bias=False)
        self.experts = nn.ModuleList([block, *(copy.deepcopy(block) for _ in range(num_experts - 1))])

    def forward(self, hidden: Tensor) -> Tensor:
        tokens = hidden.flatten(0, -2)
        weights, choices = self.router(tokens).float().softmax(-1).topk(self.top_k)  # (tokens, top_k)
        total = weights.sum(-1, keepdim=True)
        weights = weights / (total.detach() if self.top_k == 1 else total)  # w / w would have no gradient
        output = torch.zeros_like(tokens, dtype=weights.dtype)
        for index in choices.unique().tolist():
            rows, ranks = (choices == index).nonzero(as_tuple=True)
            output = output.index_add(0, rows, self.experts[index](tokens[rows]) * weights[rows, ranks, None])
        return output.to(hidden.dtype).view_as(hidden)


class Routing:
    """What the routers chose while `record_routing` was open."""

    def __init__(self) -> None:
        self.logits: dict[MixtureOfExperts, list[Tensor]] = defaultdict(list)

    def _shares(self) -> Iterator[tuple[Tensor, Tensor]]:
        for mixture, logits in self.logits.items():
            probabilities = torch.cat(logits).float().softmax(-1)
            choices = probabilities.topk(mixture.top_k).indices.flatten()
            yield choices.bincount(minlength=probabilities.shape[-1]) / len(choices), probabilities.mean(0)

    def usage(self) -> Tensor | None:
        """The share of tokens that each expert got: (mixtures, experts)."""
        return torch.stack([share.cpu() for share, _ in self._shares()]) if self.logits else None

    def balance_loss(self) -> Tensor | None:
        """The Switch Transformer's loss: 1 for even use, and up to the number of experts when one takes all."""
        losses = [(len(share) * (share * probability).sum()).cpu() for share, probability in self._shares()]
        return torch.stack(losses).mean() if losses else None


@contextmanager
def record_routing(model: nn.Module) -> Iterator[Routing]:
    """Records the choices that the model's routers make in this thread."""
    routing, thread = Routing(), get_ident()
    with ExitStack() as stack:
        for mixture in (module for module in model.modules() if isinstance(module, MixtureOfExperts)):

            def record(_: nn.Module, __: object, logits: Tensor, mixture: MixtureOfExperts = mixture) -> None:
                if get_ident() == thread:
                    routing.logits[mixture].append(logits)

            stack.enter_context(mixture.router.register_forward_hook(record))
        yield routing


def upcycle_language_model(decoder: nn.Module, width: int, num_experts: int, top_k: int) -> None:
    layers = [module for module in decoder.modules() if isinstance(getattr(module, "mlp", None), nn.Module)]
    if not layers:
        raise ValueError(
            f"moe_location='language_model' needs layers with an `mlp`; {type(decoder).__name__} has none."
        )
    for layer in layers:
        block = layer.get_submodule("mlp")
        layer.mlp = mixture = MixtureOfExperts(block, width, num_experts, top_k)
        mixture.router.to(next(block.parameters()).device, next(decoder.parameters()).dtype)
