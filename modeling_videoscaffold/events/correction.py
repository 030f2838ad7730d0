"""The learnable part of every new module: a term that is zero until it is trained."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init


class ZeroLinear(nn.Linear):
    def reset(self) -> None:
        init.zeros_(self.weight)


class Correction(nn.Module):
    """A two-layer network whose output starts at zero."""

    def __init__(self, in_size: int, out_size: int, hidden_size: int) -> None:
        super().__init__()
        self.down = nn.Linear(in_size, hidden_size)
        self.up = ZeroLinear(hidden_size, out_size, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        if not torch.is_grad_enabled() and self.up.weight.is_cpu and not self.up.weight.any():
            return inputs.new_zeros(*inputs.shape[:-1], self.up.out_features)
        normed = F.rms_norm(inputs, inputs.shape[-1:]).to(self.down.weight)
        return self.up(F.gelu(self.down(normed))).to(inputs)
