"""The learnable interface between vision and language, in whichever form the config chooses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from ..configuration import VideoScaffoldConfig
from ..events.consolidation import EventConsolidator
from .qformer import QFormer


class Interface(nn.Module):
    """The parts that `config.interface` needs; the others are None.

    Attributes:
        qformer: Sums up events. Absent from the linear interface.
        projection: Into the language model's space, from the Q-Former or else from the vision tower.
        gate: Beside a pretrained connector, how much of the Q-Former's output is added to the frames' tokens.
        patch_consolidator: HEC on the vision tower's patch tokens, for a Q-Former that reads those.
        token_consolidator: HEC on the tokens that the language model sees, where there is no recall.
    """

    def __init__(self, config: VideoScaffoldConfig, event_width: int, tower_width: int, token_width: int) -> None:
        super().__init__()
        text_width, is_linear = config.get_text_config().hidden_size, config.interface == "linear"
        reads_patches = config.qformer_input == "patches" and not is_linear
        self.qformer = None if is_linear else QFormer(config, tower_width if reads_patches else event_width)
        self.projection = nn.Linear(tower_width if is_linear else config.qformer_hidden_size, text_width)
        self.gate = nn.Parameter(torch.empty(text_width)) if config.interface == "connector" else None
        self.patch_consolidator = EventConsolidator(config, tower_width) if reads_patches else None
        needs_tokens = config.form == "top_events"
        self.token_consolidator = (
            EventConsolidator(config, text_width if is_linear else token_width) if needs_tokens else None
        )

    def reset(self) -> None:
        if self.gate is not None:
            init.zeros_(self.gate)

    @property
    def is_untrained(self) -> bool:
        """Whether the language model sees nothing but a random projection, whose bias is still the initial zero."""
        return self.gate is None and not self.projection.bias.any()

    @property
    def uses_qformer(self) -> bool:
        """Behind a gate that is shut and is not being trained, the Q-Former is not run at all."""
        if self.gate is None:
            return self.qformer is not None
        return (self.gate.requires_grad and torch.is_grad_enabled()) or bool(self.gate.any())

    def forward(self, tokens: Tensor) -> Tensor:
        return self.projection(tokens.to(self.projection.weight))

    def blend(self, tokens: Tensor, summary: Tensor) -> Tensor:
        """Adds the summary's tokens to a frame's in turn. Extra tokens, even zeros, would change the attention."""
        assert self.gate is not None
        added = self.gate * F.rms_norm(summary, self.gate.shape)[torch.arange(len(tokens)) % len(summary)]
        scale = tokens[:, : len(self.gate)].detach().float().square().mean().sqrt()
        return tokens + F.pad(scale * added, (0, tokens.shape[-1] - len(self.gate))).to(tokens)
