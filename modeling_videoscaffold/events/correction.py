"""The learnable part of every new module: a term that is zero until it is trained."""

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
        normed = F.rms_norm(inputs, inputs.shape[-1:]).to(self.down.weight)
        return self.up(F.gelu(self.down(normed))).to(inputs)
