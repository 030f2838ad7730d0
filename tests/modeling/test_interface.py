import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LAYERS, assert_same_memory, chat, encode, pushed, scenes
from torch import nn
from torch.testing import assert_close
from transformers import AutoModelForImageTextToText, BertConfig, BertModel, Blip2Config, Blip2Model, pipeline

from videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.interface.bank import remember
from videoscaffold.modeling_videoscaffold.interface.moe import MixtureOfExperts, record_routing

pytestmark = pytest.mark.filterwarnings("ignore::videoscaffold.UntrainedInterfaceWarning")

VARIANTS = [
    {},
    *({"num_levels": levels} for levels in (1, 2, 4)),
    {"boundary_thresholds": [0.3, 0.1, 0.1]},
    *({"prediction_space": space} for space in ("class_token", "pixels")),
    *({"aggregation": aggregation} for aggregation in ("shared_query", "distance")),
    *({"anchor": anchor} for anchor in ("middle", "random")),
    *({"interface": name} for name in ("linear", "qformer", "mean_pooling", "adaptive_pooling", "external_attention")),
    {"interface": "qformer", "qformer_input": "patches"},
    {"interface": "qformer", "bank_size": 0},
    {"interface": "linear", "recall": False},
    {"recall": False},
    *({"moe_location": place} for place in ("language_model", "none")),
    {"moe_routing": "top1", "num_experts": 2},
    {"moe_routing": "dense", "num_experts": 8},
]
VIDEO = scenes(3, 4, 2, 5)


def train(model, inputs, steps):
    """Leaves the last step's gradients in place."""
    optimiser = torch.optim.Adam([p for name, p in model.named_parameters() if "backbone" not in name], 1e-2)
    for _ in range(steps):
        model.zero_grad()
        model.train()(**inputs, labels=inputs["input_ids"]).loss.backward()
        optimiser.step()
    return model.eval()


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_variant_trains_generates_saves_and_loads(load, processor, tmp_path, variant):
    model, inputs = load(**variant), encode(processor, chat("Who?", VIDEO))
    before = model(**inputs).logits
    after = train(model, inputs, 2)(**inputs).logits
    assert not torch.allclose(before, after, atol=1e-3)
    assert not torch.allclose(
        after, model(**encode(processor, chat("Who?", scenes(3, 4, 2, 5, seed=1)))).logits, atol=1e-3
    )
    model.save_pretrained(tmp_path)
    again = AutoModelForImageTextToText.from_pretrained(tmp_path)
    assert_close(again(**inputs).logits, after, atol=1e-4, rtol=1e-4)
    assert torch.equal(again.generate(**inputs, max_new_tokens=1)[:, -1], after[:, -1].argmax(-1))


@pytest.mark.parametrize("variant", [{}, {"moe_routing": "top1"}, {"interface": "qformer"}], ids=str)
def test_gradients_reach_the_new_modules_within_two_steps(load, processor, variant):
    model = train(
        load(balance_loss_weight=0, novelty_threshold=0, **variant), encode(processor, chat("Who?", VIDEO)), 2
    )
    reached = [name for name, weights in model.named_parameters() if weights.grad is not None and weights.grad.any()]
    for part in ("qformer.queries", "router", "experts", "consolidator.within.query", "consolidator.within.value"):
        assert any(part in name for name in reached), part


def test_a_shut_gate_changes_nothing_and_runs_nothing(load, processor):
    model, inputs, calls = load(), encode(processor, chat("Who?", VIDEO)), []
    model.model.interface.qformer.register_forward_hook(lambda *_: calls.append(1))
    with torch.no_grad():
        skipped = model(**inputs).logits
    assert not calls
    assert_close(model(**inputs).logits, skipped, atol=1e-5, rtol=1e-5)
    assert len(calls) == 4


@pytest.mark.pretrained
def test_the_default_qformer_is_compact():
    with torch.device("meta"):
        model = VideoScaffoldForConditionalGeneration(
            VideoScaffoldConfig.from_pretrained("HuggingFaceTB/SmolVLM2-500M-Video-Instruct")
        )
    assert 1e6 < sum(weights.numel() for weights in model.model.interface.parameters()) <= 30e6


def test_bank_merging_follows_the_formula():
    steps = torch.tensor([[[1, 0], [1, 0]], [[3, 0], [0, 1]], [[0, 1], [0, 5]], [[0, 4], [0, 9]]]).float()
    bank = None
    for step in steps[:3]:
        bank = remember(bank, step, size=2)
    assert_close(bank.entries, torch.tensor([[[2, 0], [1, 0]], [[0, 1], [0, 3]]]).float())
    bank = remember(bank, steps[3], size=2)
    assert_close(bank.entries, torch.tensor([[[2, 0], [1, 0]], [[0, 2.5], [0, (2 * 3 + 9) / 3]]]))
    assert bank.counts.tolist() == [[2, 1], [2, 3]]


@given(st.integers(1, 20), st.integers(1, 6))
def test_a_bank_is_bounded_and_keeps_the_sum_of_its_steps(length, size):
    steps, bank = torch.randn(length, 3, 4, generator=torch.Generator().manual_seed(length)), None
    for step in steps:
        bank = remember(bank, step, size)
    assert len(bank.entries) == min(length, size)
    assert_close((bank.entries * bank.counts[..., None]).sum(0), steps.sum(0), atol=1e-4, rtol=1e-4)


def test_reversing_a_video_changes_the_summary(load, processor):
    model = load(interface="qformer")
    forward, backward = (
        model(**encode(processor, chat("Who?", v))).logits for v in (VIDEO + VIDEO[:3], VIDEO[:3] + VIDEO[::-1])
    )
    assert not torch.allclose(forward, backward, atol=1e-4)


def test_gradients_go_back_as_far_as_the_setting_says(load, processor):
    model, graded = load(interface="qformer", bank_gradient_steps=3), []

    def note(module, args, output):
        if output.requires_grad:
            output.register_hook(lambda gradient: graded.append(args[0]) if gradient.any() else None)

    model.model.interface.qformer.time.register_forward_hook(note)
    model(**encode(processor, chat("Who?", VIDEO))).logits.sum().backward()
    assert sorted(graded) == [3, 7, 9]


def test_the_stream_keeps_a_state_of_constant_size_and_resumes_it(load, processor, tmp_path):
    qa = pipeline("video-qa", model=load(interface="qformer", bank_size=3), processor=processor, max_new_tokens=4)
    frames, stream, sizes = scenes(*[2] * 12), qa.stream(), []
    for start in range(0, 24, 2):
        track = pushed(qa, frames[start : start + 2], stream).memory.pictures
        sizes.append(track.size_bytes - track.stored_bytes)
    assert sizes[2] < sizes[3] == sizes[-1]

    pushed(qa, frames[:13]).save(tmp_path)
    for other in (pushed(qa, frames[13:], qa.resume(tmp_path)), qa.watch(frames)):
        assert_same_memory(other, stream)
        assert_close(other.memory.pictures.summary, stream.memory.pictures.summary, atol=1e-4, rtol=1e-4)
    inputs = encode(processor, chat("Who?", frames))
    generated = qa.model.generate(**inputs, max_new_tokens=4)[0, -4:]
    assert stream.ask("Who?")["answer"] == processor.decode(generated, skip_special_tokens=True).strip()
    nn.init.normal_(qa.model.model.interface.qformer.queries)
    assert qa.resume(tmp_path).memory.pictures.summary is None


def test_a_window_hides_later_frames_from_the_qformer(load, processor):
    qa = pipeline("video-qa", model=load(interface="qformer"), processor=processor, max_new_tokens=6)
    assert qa.watch(VIDEO).ask("Who?", end=5) == qa.watch(VIDEO[:5]).ask("Who?") != qa.watch(VIDEO).ask("Who?")


@pytest.mark.parametrize(("experts", "top_k"), [(2, 1), (4, 2), (8, 1), (8, 2), (4, 4)])
def test_an_upcycled_mixture_equals_its_block_and_works_k_times(experts, top_k):
    torch.manual_seed(0)
    block, tokens, rows = nn.Linear(8, 8), torch.randn(2, 50, 8), []
    expected, mixture = block(tokens), MixtureOfExperts(block, 8, experts, top_k)
    for expert in mixture.experts:
        expert.register_forward_hook(lambda module, args, output: rows.append(len(output)))
    assert_close(mixture(tokens), expected)
    assert sum(rows) == 100 * top_k


def test_balance_loss_and_usage():
    mixture = MixtureOfExperts(nn.Identity(), 4, num_experts=4, top_k=1)
    mixture.router.weight.data = 50 * torch.eye(4)
    for tokens, loss, usage in ((torch.eye(4), 1, [0.25] * 4), (torch.eye(4)[[2, 2]], 4, [0, 0, 1, 0])):
        with record_routing(mixture) as routing:
            mixture(tokens)
        assert routing.balance_loss().item() == pytest.approx(loss)
        assert routing.usage().tolist() == [usage]


def test_a_mixture_in_the_language_model_starts_as_the_stock_one(load, model, processor):
    mixed, inputs = load(moe_location="language_model"), encode(processor, chat("Who?", VIDEO))
    assert_close(mixed(**inputs).logits, model(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert mixed.model(**inputs).expert_usage.shape == (2, 4)


def test_from_bert_the_layers_compute_what_bert_does(load, tmp_path):
    bert = BertModel(BertConfig(**LAYERS, vocab_size=8, initializer_range=0.2)).eval()
    bert.save_pretrained(tmp_path)
    hidden = expected = torch.randn(4, 32)
    for layer in load(qformer_init=tmp_path, device_map="cpu").model.interface.qformer.layers:
        layer.crossattention = None
        hidden = layer(hidden, None, None, None)
    assert_close(hidden, bert.encoder(expected[None]).last_hidden_state[0], atol=1e-4, rtol=1e-4)


def test_from_blip2_the_first_step_equals_its_qformer(load, tmp_path):
    text = {"model_type": "llama", **LAYERS, "vocab_size": 8}
    qformer = {**LAYERS, "initializer_range": 0.2}
    blip = Blip2Model(
        Blip2Config(vision_config=LAYERS, qformer_config=qformer, text_config=text, num_query_tokens=4)
    ).eval()
    nn.init.normal_(blip.query_tokens)
    blip.save_pretrained(tmp_path)
    ours, patches = load(qformer_init=tmp_path, device_map="cpu").model.interface.qformer, torch.randn(9, 32)
    expected = blip.qformer(query_embeds=blip.query_tokens, encoder_hidden_states=patches[None])[0][0]
    assert_close(ours.read(ours(None, patches, 5, 9)), expected, atol=1e-4, rtol=1e-4)
