import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from videoscaffold.modeling_videoscaffold.runtime import kernels
from videoscaffold.modeling_videoscaffold.runtime.kernels import blockwise_attention, fast_kernels

needs_bfloat16 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_bf16"), reason="needs AVX512-BF16")


@given(st.integers(1, 150), st.integers(0, 40), st.sampled_from([1, 2, 4]), st.sampled_from(["none", "causal", "mask"]))
def test_blockwise_attention_is_torch_s(length, cached, key_heads, kind):
    torch.manual_seed(length)
    query, (key, value) = torch.randn(2, 4, length, 8), torch.randn(2, 2, key_heads, length + cached, 8)
    mask = (torch.rand(2, 1, length, length + cached) > 0.5).index_fill(-1, torch.tensor(0), True)
    mask, is_causal = mask if kind == "mask" else None, kind == "causal"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "BLOCK_SCORES", 2000)
        ours = blockwise_attention(query, key, value, mask, is_causal, None)
    assert_close(ours, F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, enable_gqa=True))


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return nn.Linear(512, 512, dtype=torch.bfloat16)


def error(a, b):
    return float((a.float() - b.float()).norm() / b.float().norm())


@needs_bfloat16
@torch.no_grad()
def test_int8_stays_close_despite_outliers_and_no_row_affects_another(layer):
    inputs = torch.randn(2, 9, 512).bfloat16()
    inputs[..., 3] *= 60
    inputs[0, 0] = 0
    with fast_kernels(layer, int8=True):
        together, alone = layer(inputs), layer(inputs[1, :1])
    assert 0 < error(together, layer(inputs)) < 0.02
    assert torch.equal(together[1, :1], alone)


@needs_bfloat16
@pytest.mark.parametrize("int8", [False, True])
@torch.no_grad()
def test_a_weight_that_changes_behind_torch_s_back_is_packed_again(layer, int8):
    inputs = torch.randn(3, 512).bfloat16()
    for _ in range(2):
        with fast_kernels(layer, int8, pack=True):
            fast = layer(inputs)
        assert error(fast, layer(inputs)) < 0.02
        layer.weight.data += 0.05 * torch.randn(512, 512)


@needs_bfloat16
@pytest.mark.parametrize("is_masked", [False, True])
@torch.no_grad()
def test_one_token_s_attention_is_torch_s(layer, is_masked):
    query, (key, value) = torch.randn(2, 6, 1, 8).bfloat16(), torch.randn(2, 2, 2, 9, 8).bfloat16()
    options = {"attn_mask": torch.arange(18).view(2, 1, 1, 9) % 4 > 0 if is_masked else None, "enable_gqa": True}
    with fast_kernels(layer):
        fast = F.scaled_dot_product_attention(query, key, value, **options)
    assert error(fast, F.scaled_dot_product_attention(query, key, value, **options)) < 0.01


def test_training_and_float32_keep_torch_s_own_kernels(layer):
    inputs = torch.randn(3, 512)
    with fast_kernels(layer, int8=True):
        assert layer(inputs.bfloat16()).requires_grad
    with torch.no_grad(), fast_kernels(layer.float(), int8=True):
        assert torch.equal(layer(inputs), torch.addmm(layer.bias, inputs, layer.weight.T))
