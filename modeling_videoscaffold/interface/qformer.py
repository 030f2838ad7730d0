"""The Q-Former: learned queries read one event at a time, and banks hold what came before."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import InstructBlipQFormerConfig
from transformers import initialization as init
from transformers.models.instructblip.modeling_instructblip import InstructBlipQFormerAttention

from ..configuration import VideoScaffoldConfig
from .bank import Bank, remember
from .moe import MixtureOfExperts

TIME_PERIODS = 24  # from two seconds to half a year, each twice the last
POOLED_STEPS = 40  # outputs kept for the variants that pool over time
ADAPTIVE_STEPS = 4  # and to which adaptive pooling brings them


class QFormerState(NamedTuple):
    visual: Bank | None
    queries: tuple[Bank | None, ...]  # one for each layer
    outputs: Bank  # the last output, or for the pooling variants all of them


class TimeEncoding(nn.Module):
    """Sinusoids of an event's real start and end, so there is no table to run out of."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(4 * TIME_PERIODS, width, bias=False)

    def forward(self, start_seconds: float, end_seconds: float) -> Tensor:
        periods = 2.0 ** torch.arange(1, TIME_PERIODS + 1, dtype=torch.float64)
        angles = (2 * math.pi * torch.tensor([[start_seconds], [end_seconds]], dtype=torch.float64) / periods).flatten()
        return self.projection(torch.cat([angles.sin(), angles.cos()]).to(self.projection.weight))


def _attention(config: VideoScaffoldConfig, context_width: int) -> nn.Module:
    settings = InstructBlipQFormerConfig(
        hidden_size=config.qformer_hidden_size,
        num_attention_heads=config.qformer_heads,
        encoder_hidden_size=context_width,
        attention_probs_dropout_prob=0.0,
        hidden_dropout_prob=0.0,
    )
    settings._attn_implementation = "sdpa"
    return InstructBlipQFormerAttention(settings, is_cross_attention=True)


def _with_bank(bank: Bank | None, tokens: Tensor) -> Tensor:
    return (tokens if bank is None else torch.cat([bank.entries.flatten(0, 1), tokens]))[None]


class QFormerLayer(nn.Module):
    def __init__(self, config: VideoScaffoldConfig, input_width: int, index: int) -> None:
        super().__init__()
        width, inner = config.qformer_hidden_size, config.qformer_intermediate_size
        self.attention = _attention(config, width) if config.interface in ("connector", "qformer") else None
        self.crossattention = (
            None if index % config.qformer_cross_attention_frequency else _attention(config, input_width)
        )
        self.feed_forward: nn.Module = nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))
        if config.moe_location == "qformer":
            self.feed_forward = MixtureOfExperts(self.feed_forward, width, config.num_experts, config.experts_per_token)
        self.norm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, hidden: Tensor, bank: Bank | None, visual: Tensor, bias: Tensor) -> Tensor:
        if self.attention:
            hidden = self.attention(hidden[None], encoder_hidden_states=_with_bank(bank, hidden))[0]
        if self.crossattention:
            hidden = self.crossattention(hidden[None], encoder_hidden_states=visual, encoder_attention_mask=bias)[0]
        return self.norm(hidden + self.feed_forward(hidden))


class QFormer(nn.Module):
    def __init__(self, config: VideoScaffoldConfig, input_width: int) -> None:
        super().__init__()
        width = config.qformer_hidden_size
        self.bank_size, self.variant, self.order_bias = config.bank_size, config.interface, config.qformer_order_bias
        self.is_recurrent = self.variant in ("connector", "qformer") and self.bank_size > 0
        self.queries = nn.Parameter(torch.empty(config.qformer_queries, width))
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.time = TimeEncoding(input_width)
        self.layers = nn.ModuleList(QFormerLayer(config, input_width, i) for i in range(config.qformer_layers))
        self.external_attention = _attention(config, width) if self.variant == "external_attention" else None

    def reset(self) -> None:
        init.normal_(self.queries, std=0.02)
        # At BERT's small scale, the video would be a faint ripple on the queries, and training would stall on it.
        for name, module in self.layers.named_modules():
            if "crossattention" in name and isinstance(module, nn.Linear):
                init.normal_(module.weight, std=module.in_features**-0.5)

    def _order_bias(self, steps: int, tokens: int) -> Tensor:
        """Draws the first query to the oldest step, the last to the newest: (1, 1, queries, steps * tokens).

        Left alone, all queries learn to say the same, and the language model is told nothing about order.
        """
        places = torch.linspace(0, steps - 1, len(self.queries)).round()
        apart = (places[:, None] - torch.arange(steps)).abs().repeat_interleave(tokens, -1)
        return (-self.order_bias * apart).to(self.queries)[None, None]

    def forward(
        self, state: QFormerState | None, tokens: Tensor, start_seconds: float, end_seconds: float
    ) -> QFormerState:
        """One step, on an event's (tokens, width). Returns a new state and leaves the old one as it was."""
        visual_bank, query_banks, outputs = state or (None, (None,) * len(self.layers), None)
        tokens = tokens.to(self.queries) + self.time(start_seconds, end_seconds)
        visual, hidden, new_banks = _with_bank(visual_bank, tokens), self.norm(self.queries), []
        bias = self._order_bias(visual.shape[1] // len(tokens), len(tokens))
        for layer, bank in zip(self.layers, query_banks, strict=True):
            new_banks.append(remember(bank, hidden, self.bank_size if self.is_recurrent else 0))
            hidden = layer(hidden, bank, visual, bias)
        outputs = remember(None, hidden, 1) if self.is_recurrent else remember(outputs, hidden, POOLED_STEPS)
        assert outputs is not None
        return QFormerState(remember(visual_bank, tokens, self.bank_size), tuple(new_banks), outputs)

    def read(self, state: QFormerState) -> Tensor:
        """What the language model is told of all steps so far: (tokens, width)."""
        steps, counts = state.outputs  # (steps, queries, width)
        if self.variant == "adaptive_pooling":
            return F.adaptive_avg_pool1d(steps.permute(1, 2, 0), ADAPTIVE_STEPS).permute(2, 0, 1).flatten(0, 1)
        if self.external_attention:
            by_query = steps.transpose(0, 1)
            steps = self.external_attention(by_query, encoder_hidden_states=by_query).transpose(0, 1)
        return (steps * (counts / counts.sum(0))[..., None].to(steps)).sum(0)
