import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, inject_adapter_in_model
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, SiglipVisionConfig, SiglipVisionModel

from videoscaffold.caching import Cache
from videoscaffold.modeling_videoscaffold.runtime import int8, sessions
from videoscaffold.modeling_videoscaffold.runtime.int8 import has_int8_layers, in_int8
from videoscaffold.processing.threads import allowed_threads, torch_threads

TOLERANCE = 0.08  # a CPU without VNNI has coarser weights, and errs by 0.06 where others do by under 0.05

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
LANGUAGE = {**SIZES, "num_key_value_heads": 2, "vocab_size": 100, "head_dim": 16, "initializer_range": 0.1}
TOKENS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


@pytest.fixture(autouse=True, scope="module")
def small_layers_count():
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(int8, "MIN_WEIGHTS", 1)
        patch.setattr(int8, "PROMPT_CHUNK", 7)
        yield


def language_model(family="llama", kind=AutoModelForCausalLM, **changes):
    torch.manual_seed(0)
    model = kind.from_config(AutoConfig.for_model(family, **LANGUAGE, **TOKENS, **changes)).eval()
    for weights in model.parameters():
        weights += 0.2 * torch.randn_like(weights) * (weights.ndim == 1)  # biases and norms must count
    return model


@pytest.fixture(scope="module")
def llama():
    return language_model()


def error(a, b):
    return float((a - b).norm() / b.norm())


def test_int8_stays_close_despite_outliers_and_no_row_affects_another():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(512, 512), torch.randn(2, 9, 512)
    inputs[..., 3] *= 60
    inputs[0, 0] = 0
    together, alone = in_int8(layer)(inputs), in_int8(layer)(inputs[1, :1])
    assert 0 < error(together, layer(inputs)) < 0.02
    assert torch.equal(together[0, 0], layer.bias)
    assert error(together[1, :1], alone) < 1e-5


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tower_in_int8_is_close_to_torch_s(dtype):
    torch.manual_seed(0)
    tower, pixels = SiglipVisionModel(SiglipVisionConfig(**SIZES, image_size=64)).to(dtype), torch.randn(2, 3, 64, 64)
    ours, theirs = (model(pixels.to(dtype)).last_hidden_state.float() for model in (in_int8(tower), tower))
    assert 0 < error(ours, theirs) < 0.03


MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}}
FAMILIES = {
    "llama": {"attention_bias": True},
    "mistral": {"sliding_window": None},
    "qwen2": {},
    "qwen3": {},
    "qwen2_vl_text": MROPE,
    "qwen2_5_vl_text": MROPE,
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_each_known_decoder_is_close_to_torch_s_on_a_padded_batch_and_a_step(family, attention):
    model = language_model(family, AutoModel, **FAMILIES[family])
    model.set_attn_implementation(attention)
    ids, mask, found = torch.randint(3, 100, (2, 18)), torch.arange(18) >= torch.tensor([[0], [5]]), []
    assert has_int8_layers(in_int8(model))
    for each in (in_int8(model), model):
        prompt = each(ids[:, :-1], attention_mask=mask[:, :-1], use_cache=True)
        step = each(ids[:, -1:], attention_mask=mask, cache=prompt.cache)
        found.append(torch.cat([prompt[0], step[0]], 1)[mask])
    assert 0 < error(*found) < TOLERANCE


@settings(max_examples=20)
@given(st.integers(0, 20), st.integers(1, 20))
def test_a_prompt_is_read_only_from_where_it_differs_and_gives_the_same(llama, shared, own):
    first = torch.arange(3, 23)[None]
    second, read = torch.cat([first[:, :shared], torch.arange(50, 50 + own)[None]], 1), []
    in_int8(llama)(torch.tensor([[99]]))
    afresh = in_int8(llama)(second).logits
    in_int8(llama)(first)
    with pytest.MonkeyPatch.context() as patch:
        run = sessions.Session.__call__
        patch.setattr(sessions.Session, "__call__", lambda s, *xs: read.append(xs[0].shape[1]) or run(s, *xs))
        again = in_int8(llama.model)(second)[0]
    assert sum(read) == own
    assert error(in_int8(llama.lm_head)(again), afresh) < 0.01


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"use_cache": False}, {"cache_implementation": "static"}])
def test_generation_scores_its_tokens_as_torch_does(llama, options):
    ids, outputs = torch.arange(3, 15)[None], {"output_logits": True, "return_dict_in_generate": True}
    written = in_int8(llama).generate(ids, min_new_tokens=5, max_new_tokens=5, **outputs, **options)
    beams = written.beam_indices[0] if "num_beams" in options else [0] * 5
    logits = torch.stack([step[beam] for step, beam in zip(written.logits, beams, strict=True)])
    assert 0 < error(logits, llama(written.sequences).logits[0, 11:-1]) < TOLERANCE


def test_each_layer_s_outputs_are_there_for_whoever_asks(llama):
    ids = torch.arange(3, 15)[None]
    for _ in range(2):
        ours, theirs = (model(ids, output_hidden_states=True).hidden_states for model in (in_int8(llama), llama))
        assert torch.equal(torch.cat(ours), torch.cat(theirs))


def test_adapters_unknown_models_and_gradients_stay_on_torch(llama):
    adapted = inject_adapter_in_model(LoraConfig(target_modules=["q_proj"]), copy.deepcopy(llama))
    for model in (adapted, language_model("gemma3_text"), language_model(hidden_act="relu")):
        assert not has_int8_layers(in_int8(model))
    with torch.enable_grad():
        assert in_int8(llama) is llama
    assert not has_int8_layers(llama)


@pytest.fixture
def conversions(monkeypatch, tmp_path):
    kinds, convert = [], sessions._convert
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sessions, "_convert", lambda kind, *rest: kinds.append(kind) or convert(kind, *rest))
    return kinds


def loaded(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    sessions.note_origin(model, folder)
    return model


def is_close(model):
    ids = torch.arange(3, 15)[None]
    return error(in_int8(model)(ids).logits, model(ids).logits) < TOLERANCE


def test_a_checkpoint_is_converted_once_and_again_if_its_files_are_damaged(llama, tmp_path, conversions):
    llama.save_pretrained(tmp_path)
    assert is_close(loaded(tmp_path)) and is_close(loaded(tmp_path))
    assert conversions == ["decoder", "linear"]
    for file in Cache("weights").folder.glob("*.weights"):
        (tmp_path / "half").write_bytes(file.read_bytes()[:2000])
        (tmp_path / "half").replace(file)
    assert is_close(loaded(tmp_path))
    assert len(conversions) == 4


def test_changed_weights_are_never_answered_from_an_older_conversion(llama, tmp_path, conversions):
    llama.save_pretrained(tmp_path)
    model = loaded(tmp_path)
    assert is_close(model)
    model.lm_head.weight[50:] *= -1  # beyond the values that are sampled
    assert is_close(model)
    model.model.layers[1].mlp.up_proj.weight.data *= -1  # behind torch's back
    assert is_close(model)
    assert is_close(loaded(tmp_path))
    (changed := copy.deepcopy(llama)).lm_head.weight[50:] *= -1
    changed.save_pretrained(tmp_path)
    assert is_close(loaded(tmp_path))


def test_the_limit_on_torch_s_threads_is_lifted_afterwards():
    before = torch.get_num_threads()
    with torch_threads(before + 1):
        assert (torch.get_num_threads(), allowed_threads()) == (before + 1, before)
    assert torch.get_num_threads() == before
