"""Faster bfloat16 inference on CPUs, by other kernels of torch's for the same operations. No module is changed."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

MIN_WEIGHTS = 2**18  # smaller layers gain nothing
MAX_PACKED_WEIGHTS = 1.5e9  # a packed copy takes as much memory again, so a larger language model gets none
MIN_QUERIES = 32  # for fewer, blocks cost more than they save
BLOCK_SCORES = 2**20  # attention scores that are held at once; more fall out of the cache
ROTATION_SIZE = 64  # it divides the towers' widths, and costs a small part of the product

Multiply = Callable[[Tensor, Tensor | None], Tensor]  # of inputs and a bias


@cache
def _rotation() -> Tensor:
    """A Hadamard matrix. It spreads a channel's outliers, which would take all of int8's range, over its neighbours."""
    matrix = torch.ones(1, 1, device="cpu")
    while len(matrix) < ROTATION_SIZE:
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    return (matrix / math.sqrt(ROTATION_SIZE)).bfloat16()


def _quantise(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated rows in int8, and each one's scale. No row depends on another, so batching changes nothing."""
    rotated = (rows.reshape(-1, ROTATION_SIZE) @ _rotation()).view(-1, rows.shape[-1])
    largest = (rotated.view(torch.int16) & 0x7FFF).amax(-1, keepdim=True)  # magnitudes sort as their bits do
    scales = largest.view(torch.bfloat16).clamp_(min=1e-12) / 126
    return rotated.div_(scales).round_().to(torch.int8), scales


def _int8(weight: Tensor) -> Multiply:
    if weight.shape[1] % ROTATION_SIZE:
        return _packed(weight)
    values, scales = _quantise(weight)
    packed = (torch.ops.onednn.qlinear_prepack(values, None), scales.float()[:, 0], torch.zeros(len(weight)).long())

    def multiply(inputs: Tensor, bias: Tensor | None) -> Tensor:
        values, scales = _quantise(inputs)
        unsigned = values.view(torch.uint8).bitwise_xor_(128)  # signed inputs would take oneDNN's reference kernel
        out = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, *packed, None, 1.0, 0, inputs.dtype, "none", [], ""
        )
        out = out.mul_(scales) if bias is None else torch.addcmul(bias, out, scales, out=out)
        return out.view(*inputs.shape[:-1], -1)

    return multiply


def _packed(weight: Tensor) -> Multiply:
    """The same values in the order that oneDNN reads them, which more than halves the time of a single token."""
    packed, linear = torch.ops.mkldnn._reorder_linear_weight(weight, None), torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs, bias: linear(inputs, packed, bias, "none", [], "")


class _Prepared(NamedTuple):
    prepare: Callable[[Tensor], Multiply]
    version: int
    first_column: Tensor  # a write through `.data`, as when PEFT merges an adapter, leaves the version as it was
    multiply: Multiply


_PREPARED = WeakIdKeyDictionary()


def _prepared(weight: Tensor, prepare: Callable[[Tensor], Multiply]) -> Multiply | None:
    is_plain = type(weight) is nn.Parameter and weight.is_cpu and not weight.is_inference()
    if not is_plain or weight.dtype != torch.bfloat16 or weight.numel() < MIN_WEIGHTS:
        return None
    known = _PREPARED.get(weight)
    if not (known and known[:2] == (prepare, weight._version) and torch.equal(known.first_column, weight[:, 0])):
        known = _PREPARED[weight] = _Prepared(prepare, weight._version, weight[:, 0].clone(), prepare(weight.detach()))
    return known.multiply


def blockwise_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    """Plain attention on (batch, heads, tokens, width), in blocks. Without AMX, it is twice as fast as torch's."""
    (batch, heads, length, width), keys = query.shape, key.shape[2]
    query = (query * (scale or width**-0.5)).contiguous()
    key, value = (x if x.shape[1] == heads else x.repeat_interleave(heads // x.shape[1], 1) for x in (key, value))
    if is_causal:
        mask = torch.ones(length, keys, dtype=torch.bool).tril_()
    if mask is not None and mask.dtype == torch.bool:
        mask = query.new_zeros(mask.shape).masked_fill_(~mask, torch.finfo(query.dtype).min)
    rows = min(length, max(MIN_QUERIES, BLOCK_SCORES // keys))
    group, output = max(1, BLOCK_SCORES // (rows * keys)), query.new_empty(batch, heads, length, value.shape[-1])
    for index in range(batch):
        for head in range(0, heads, group):
            for row in range(0, length, rows):
                block = (index, slice(head, head + group), slice(row, row + rows))
                seen = slice(row + rows if is_causal else keys)
                scores = query[block] @ key[(*block[:2], seen)].mT
                if mask is not None:
                    scores += mask.expand(batch, heads, length, keys)[(*block, seen)]
                output[block] = scores.softmax(-1) @ value[(*block[:2], seen)]
    return output


class _Kernels(TorchFunctionMode):
    def __init__(self, prepare: Callable[[Tensor], Multiply] | None) -> None:
        super().__init__()
        self.prepare, self.seen = prepare, dict[Tensor, Multiply]()
        self.has_amx = torch.cpu.get_capabilities().get("amx_bf16")
        self.swaps: dict[Any, Any] = {F.scaled_dot_product_attention: self._attention}
        if prepare:
            self.swaps[F.linear] = self._linear
        if prepare is _int8:  # the exact form is four times faster than the tanh form, and closer to it than int8 is
            self.swaps[F.gelu] = lambda inputs, approximate="none": F.gelu(inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.swaps.get(func, func)(*args, **kwargs) if kwargs else self.swaps.get(func, func)(*args)

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight not in self.seen:
            assert self.prepare is not None
            if not (multiply := _prepared(weight, self.prepare)):
                return F.linear(input, weight, bias)
            self.seen[weight] = multiply
        return self.seen[weight](input, bias)

    def _attention(self, query: Tensor, key: Tensor, value: Tensor, *args: Any, **options: Any) -> Tensor:
        is_usual = not args and not options.get("dropout_p") and query.ndim == 4 and query.dtype == torch.bfloat16
        mask = options.get("attn_mask")
        if (
            is_usual
            and query.shape[2] == 1
            and not options.get("is_causal")
            and (mask is None or mask.shape[-3:-2] in ((), (1,)))
        ):
            # Heads that share their keys go through as one head's queries, which reads the keys once.
            grouped = query.reshape(*key.shape[:2], -1, query.shape[-1])
            return F.scaled_dot_product_attention(grouped, key, value, **options).reshape(*query.shape[:3], -1)
        if not is_usual or query.shape[2] < MIN_QUERIES or self.has_amx:
            return F.scaled_dot_product_attention(query, key, value, *args, **options)
        return blockwise_attention(query, key, value, mask, options.get("is_causal", False), options.get("scale"))


def fast_kernels(module: nn.Module, int8: bool = False, pack: bool = False) -> AbstractContextManager[Any]:
    """While it is open, this thread runs `module` on the faster kernels, if it is bfloat16 on a CPU that has them.

    Args:
        int8: Multiply in int8, which costs a little precision. Otherwise only the rounding differs.
        pack: Keep a second copy of the weights, in the order that is fastest for single tokens.
    """
    weights, able = [w for w in module.parameters() if w.ndim == 2], torch.cpu.get_capabilities()
    is_suited = weights and all(w.is_cpu for w in weights) and any(w.dtype == torch.bfloat16 for w in weights)
    if torch.is_grad_enabled() or not (is_suited and able.get("avx512_bf16") and torch.backends.mkldnn.is_available()):
        return nullcontext()
    is_packed = pack and sum(map(Tensor.numel, weights)) <= MAX_PACKED_WEIGHTS
    return _Kernels(_int8 if int8 else _packed if is_packed else None)
