"""The backbones that are given embeddings: InstructBLIP and those joined from components. And ways of loading."""

import json

import pytest
import torch
import transformers as hf
from families import wrapped
from PIL import Image
from support import LAYERS, SAMPLE, TINY_QFORMER, chat, encode, scenes
from torch.testing import assert_close

from videoscaffold import (
    UntrainedInterfaceWarning,
    VideoScaffoldConfig,
    VideoScaffoldForConditionalGeneration,
    VideoScaffoldProcessor,
)
from videoscaffold.modeling_videoscaffold import splicing
from videoscaffold.processing import read_frames

TOWER = {**LAYERS, "image_size": 64, "patch_size": 16, "initializer_range": 0.1}
TEXT = {**LAYERS, "num_key_value_heads": 2, "vocab_size": 49290, "initializer_range": 0.3}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<end_of_utterance>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"
)
FRAMES = scenes(1, 1)


def test_the_papers_preset_at_7b(tiny_siglip, tmp_path):
    hf.InstructBlipConfig(text_config=hf.LlamaConfig(vocab_size=32001), image_token_index=32000).save_pretrained(
        tmp_path
    )
    config = VideoScaffoldConfig.from_pretrained(tmp_path, preset="temporal-recipe", event_encoder=tiny_siglip)
    with torch.device("meta"):
        model, stock = (
            VideoScaffoldForConditionalGeneration(config),
            hf.InstructBlipForConditionalGeneration(config.vlm_config),
        )

    def count(*modules):
        return sum(weights.numel() for module in modules for weights in module.parameters())

    def linear(inputs, outputs):
        return (inputs + 1) * outputs

    norm, expert = 2 * 768, linear(768, 3072) + linear(3072, 768)
    layers = 12 * (4 * linear(768, 768) + 8 * expert + 8 * 768 + 2 * norm)
    cross = 6 * (2 * linear(768, 768) + 2 * linear(1408, 768) + norm)
    assert count(model.model.interface.qformer) == layers + cross + 32 * 768 + norm + 96 * 1408 == 502_055_424
    assert count(model.model.backbone, model.lm_head) == count(stock) == pytest.approx(7.91e9, rel=1e-3)
    assert (config.bank_size, config.experts_per_token, config.qformer_init) == (40, 2, "backbone")


@pytest.fixture(scope="module")
def instructblip(tiny_stock, tmp_path_factory):
    """With the ids of the oldest published files: none for a picture, and a wrong one for the end."""
    folder, text = tmp_path_factory.mktemp("instructblip"), hf.LlamaConfig(**TEXT, eos_token_id=1)
    hf.AutoTokenizer.from_pretrained(tiny_stock).save_pretrained(folder)
    torch.manual_seed(0)
    qformer = {**LAYERS, "initializer_range": 0.3}
    config = hf.InstructBlipConfig(vision_config=TOWER, qformer_config=qformer, text_config=text, num_query_tokens=4)
    stock = hf.InstructBlipForConditionalGeneration(config).eval()
    stock.save_pretrained(folder)
    stock.name_or_path = str(folder)
    return stock


def test_instructblip_equals_the_stock_class_and_stops_where_its_tokenizer_says(instructblip, tiny_siglip):
    model, processor = wrapped(instructblip, tiny_siglip)
    tokenizer, content = processor.tokenizer, [{"type": "image", "image": FRAMES[0]}, {"type": "text", "text": "Who?"}]
    instructblip.config.image_token_id = tokenizer.convert_tokens_to_ids("<image>")
    theirs = instructblip(
        **hf.BlipImageProcessorPil(do_resize=False)(FRAMES[:1], return_tensors="pt"),
        input_ids=tokenizer(f"{'<image>' * 4}{tokenizer.bos_token}Who?", return_tensors="pt").input_ids,
        qformer_input_ids=torch.zeros(1, 0).long(),
    )
    ours = model(**encode(processor, [{"role": "user", "content": content}]))
    assert_close(ours.logits, theirs.logits[:, 3:], atol=1e-3, rtol=1e-3, check_device=False)
    assert model.generation_config.eos_token_id == tokenizer.eos_token_id != 1


@torch.no_grad()
def test_instructblip_gives_pictures_in_a_batch_the_tokens_that_they_get_alone(instructblip, tiny_siglip):
    model, processor = wrapped(instructblip, tiny_siglip)
    look, pictures = model.model.wrapper.look, list(map(Image.fromarray, FRAMES))
    alone = torch.cat([look(processor, [picture]) for picture in pictures])
    assert_close(look(processor, pictures), alone, atol=1e-4, rtol=1e-4)


def test_instructblip_lends_its_qformer_and_projection(instructblip, load, tiny_siglip):
    with pytest.raises(ValueError, match="must be a BERT"):
        load(qformer_init="backbone")
    stock = instructblip
    own, processor = wrapped(stock, tiny_siglip)
    preset, _ = wrapped(stock, tiny_siglip, preset="temporal-recipe")
    inputs = encode(processor, chat("Who?", FRAMES[:1]))
    assert_close(preset(**inputs).logits, own(**inputs).logits, atol=1e-3, rtol=1e-3)


TOWERS = {"clip": hf.CLIPConfig, "siglip": hf.SiglipConfig, "dinov2": hf.Dinov2Config, "vit": hf.ViTConfig}
LANGUAGE_MODELS = {
    "llama": hf.LlamaConfig(**TEXT),
    "qwen": hf.Qwen2Config(**TEXT, tie_word_embeddings=True),
    "gemma2": hf.Gemma2Config(**TEXT, head_dim=16, final_logit_softcapping=2.0),
    "gpt2": hf.GPT2Config(n_embd=32, n_layer=2, n_head=2, vocab_size=50257),
    "granite": hf.GraniteConfig(**TEXT, logits_scaling=4.0),
    "cohere": hf.CohereConfig(**TEXT, eos_token_id=2),
    "phi": hf.PhiConfig(**TEXT),
}


@pytest.mark.parametrize(("tower", "language"), list(zip([*TOWERS] * 2, LANGUAGE_MODELS, strict=False)))
def test_components(tiny_stock, tiny_siglip, tmp_path, tower, language):
    torch.manual_seed(0)
    settings = {"vision_config": TOWER, "text_config": LAYERS} if tower in ("clip", "siglip") else TOWER
    hf.AutoModel.from_config(TOWERS[tower](**settings)).save_pretrained(tmp_path / "tower")
    pictures = {"size": {"height": 64, "width": 64}, "image_mean": [0.4] * 3, "image_std": [0.2] * 3}
    (tmp_path / "tower" / "preprocessor_config.json").write_text(json.dumps(pictures))
    causal_lm = hf.AutoModelForCausalLM.from_config(LANGUAGE_MODELS[language]).eval()
    causal_lm.save_pretrained(tmp_path / "lm")
    tokenizer = hf.AutoTokenizer.from_pretrained("openai-community/gpt2" if language == "gpt2" else tiny_stock)
    tokenizer.chat_template = None if language in ("gpt2", "phi") else CHATML
    tokenizer.save_pretrained(tmp_path / "lm")

    model = VideoScaffoldForConditionalGeneration.from_components(
        vision_model=tmp_path / "tower",
        text_model=tmp_path / "lm",
        event_encoder=tiny_siglip,
        dtype=torch.float32,
        **TINY_QFORMER,
    )
    qa = hf.pipeline("video-qa", model=model)
    qa.save_pretrained(tmp_path / "saved")
    again, ids = hf.pipeline("video-qa", model=tmp_path / "saved"), torch.arange(5, 15)[None]
    for ours in (model, again.model):
        assert_close(ours(ids.to(ours.device)).logits.cpu(), causal_lm(ids).logits, atol=1e-4, rtol=1e-4)
    with pytest.warns(UntrainedInterfaceWarning, match="untrained"):
        replies = [p(scenes(2, 2), "Who is <image>?", max_new_tokens=3, repetition_penalty=1.5) for p in (qa, again)]
    assert replies[0] == replies[1]


def test_device_map_and_offloading_pass_through(load, model, processor, tmp_path):
    places = {"model.vision_model": "disk", "model.connector": "cpu", "model.text_model": "cpu", "lm_head": "disk"}
    spread, inputs = load(device_map=places, offload_folder=tmp_path), encode(processor, chat("Who?", FRAMES))
    assert spread.hf_device_map == places
    assert torch.equal(spread.generate(**inputs, max_new_tokens=4), model.generate(**inputs, max_new_tokens=4))


@pytest.mark.parametrize("source", ["tiny_stock", "checkpoint"])
def test_quantised_loading_passes_through(request, source, tiny_siglip, processor):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    model = VideoScaffoldForConditionalGeneration.from_pretrained(
        request.getfixturevalue(source),
        event_encoder=tiny_siglip,
        quantization_config=hf.BitsAndBytesConfig(load_in_4bit=True),
        dtype=torch.float32,
    )
    assert isinstance(model.model.get_decoder().layers[0].mlp.up_proj, bitsandbytes.nn.Linear4bit)
    assert type(model.model.interface.projection) is torch.nn.Linear
    assert model(**encode(processor, chat("Who?", FRAMES))).logits.isfinite().all()


@pytest.mark.pretrained
def test_bert_siglip_and_smollm2_overfit_a_few_clips(monkeypatch):
    siglip, text_model = "google/siglip-base-patch16-224", "HuggingFaceTB/SmolLM2-135M-Instruct"
    torch.manual_seed(0)
    model = VideoScaffoldForConditionalGeneration.from_components(
        vision_model=siglip,
        text_model=text_model,
        qformer_init="google-bert/bert-base-uncased",
        qformer_layers=2,
        num_experts=2,
    )
    processor, frames = (
        VideoScaffoldProcessor.from_components(text_model),
        [frame.pixels for frame in read_frames(SAMPLE)],
    )
    clips = {word: frames[start : start + 1] for word, start in (("astronaut", 1), ("rocket", 6), ("cat", 11))}
    chats = [[*chat("What is it?", clip), {"role": "assistant", "content": word}] for word, clip in clips.items()]
    inputs = encode(processor, chats, add_generation_prompt=False)
    labels = inputs["input_ids"].clone()
    labels[:, :-5] = -100
    model.requires_grad_(False).model.interface.requires_grad_()
    optimiser, watch, watched = torch.optim.Adam(model.model.interface.parameters(), 2e-4), splicing.watch, {}
    with monkeypatch.context() as patch:  # watching each clip again at each step would take most of the time
        patch.setattr(splicing, "watch", lambda w, v: watched.get(v) or watched.setdefault(v, watch(w, v)))
        for _ in range(40):
            optimiser.zero_grad()
            model(**inputs, labels=labels).loss.backward()
            optimiser.step()
    qa = hf.pipeline("video-qa", model=model, processor=processor, max_new_tokens=4)
    assert [qa(clip, "What is it?")["answer"] for clip in clips.values()] == list(clips)
