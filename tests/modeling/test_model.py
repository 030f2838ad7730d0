import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import chat, encode, scenes
from torch.testing import assert_close
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    AutoModelForMultimodalLM,
    AutoProcessor,
    GPT2Config,
    TextIteratorStreamer,
)

from videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration, VideoScaffoldProcessor
from videoscaffold.modeling_videoscaffold.events.pixels import compress, from_pixels, open_jpeg
from videoscaffold.modeling_videoscaffold.runtime import hardware

PICTURE = "<fake_token_around_image><global-img>" + "<image>" * 4 + "<fake_token_around_image>"
CHATS = [chat("What?", scenes(3)), chat("Is anybody at all there?", scenes(9, 20, 4, seed=1)), chat("Only words")]


def stock_logits(tiny_stock, processor, prompt, frames):
    inputs = {"input_ids": processor.tokenizer(prompt, return_tensors="pt").input_ids}
    if frames:
        inputs["pixel_values"] = torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)[None] / 127.5 - 1
    return AutoModelForImageTextToText.from_pretrained(tiny_stock)(**inputs).logits.to(hardware.best_device())


def test_without_consolidation_logits_equal_the_stock_model(load, tiny_stock, processor):
    frames = scenes(1, 1, 1)
    prompt = (
        "<|im_start|>User: You are provided the following series of three frames from a 0:00:03 [H:MM:SS] video.\n"
        + "".join(f"\nFrame from 00:0{second}:{PICTURE}" for second in range(3))
        + "\n\nWho comes in?<end_of_utterance>\nAssistant:"
    )
    ours = load(consolidate=False)(**encode(processor, chat("Who comes in?", frames))).logits
    stock = stock_logits(tiny_stock, processor, prompt, [open_jpeg(compress(from_pixels(frame))) for frame in frames])
    after = ours.shape[1] - 3  # all but "<|im_start|>User:"
    before_picture = len(processor.tokenizer.encode(prompt.partition(PICTURE)[0])) - 1  # it predicts the placeholder
    assert_close(ours, stock[:, [0, 1, before_picture, *range(-after, 0)]], atol=1e-4, rtol=1e-4)


def test_a_still_picture_and_text_alone_equal_the_stock_model(model, tiny_stock, processor):
    (frame,) = scenes(1)
    content = [{"type": "image", "image": Image.fromarray(frame)}, {"type": "text", "text": "What?"}]
    for message, text, frames in ((content, f"{PICTURE}What?", [frame]), ("Hello", " Hello", [])):
        ours = model(**encode(processor, [{"role": "user", "content": message}])).logits
        stock = stock_logits(tiny_stock, processor, f"<|im_start|>User:{text}<end_of_utterance>\nAssistant:", frames)
        assert_close(ours[:, -5:], stock[:, -5:], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("side", ["left", "right"])
def test_batched_logits_equal_single(model, processor, side):
    batch = encode(processor, CHATS, tokenizer_kwargs={"padding_side": side})
    assert not batch["attention_mask"][2, 0 if side == "left" else -1]
    for logits, mask, one in zip(model(**batch).logits, batch["attention_mask"], CHATS, strict=True):
        assert_close(logits[mask.bool()], model(**encode(processor, one)).logits[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"cache_implementation": "static"}])
def test_batched_generation_equals_single(model, processor, options):
    batched = model.generate(**encode(processor, CHATS), max_new_tokens=5, **options)
    for row, one in zip(batched, CHATS, strict=True):
        single = model.generate(**encode(processor, one), max_new_tokens=5, **options)[0]
        assert torch.equal(row[-len(single) :], single)


def test_generation_follows_the_uncached_forward_pass(model, processor):
    inputs = encode(processor, CHATS[1])
    sequence = model.generate(**inputs, max_new_tokens=5)
    assert torch.equal(sequence[:, :-5], inputs["input_ids"])
    logits = model(sequence, pixel_values_videos=inputs["pixel_values_videos"]).logits
    assert torch.equal(logits[:, -6:-1].argmax(-1), sequence[:, -5:])


def test_sampling_and_streaming(model, processor):
    inputs = encode(processor, CHATS[0])
    torch.manual_seed(0)
    samples = model.generate(**inputs, max_new_tokens=5, do_sample=True, num_return_sequences=3)
    assert len(samples.unique(dim=0)) == 3
    streamer = TextIteratorStreamer(processor.tokenizer, skip_prompt=True)
    sequence = model.generate(**inputs, max_new_tokens=5, streamer=streamer)
    assert "".join(streamer) == processor.decode(sequence[0, -5:])


def test_each_of_several_videos_counts(model, processor):
    a, b, c = (scenes(2, seed=seed) for seed in range(3))
    last = [model(**encode(processor, chat("Same?", *pair))).logits[0, -1] for pair in ((a, b), (c, b), (a, c), (b, a))]
    assert not any(torch.allclose(last[0], other, atol=1e-5) for other in last[1:])


def test_loss_is_the_cross_entropy_of_the_text(load, processor):
    model, inputs = load(balance_loss_weight=0, prediction_loss_weight=0).train(), encode(processor, CHATS[1])
    outputs = model(**inputs, labels=inputs["input_ids"])
    targets = inputs["input_ids"][0, 1:]
    is_text = targets != processor.tokenizer.convert_tokens_to_ids("<image>")
    assert_close(outputs.loss, torch.nn.functional.cross_entropy(outputs.logits[0, :-1][is_text], targets[is_text]))
    outputs.loss.backward()
    assert model.model.backbone.connector.modality_projection.proj.weight.grad.any()


def test_inputs_that_cannot_be_right_are_refused(model, processor):
    with pytest.raises(ValueError, match="question is too long"):
        model(**encode(processor, chat("word " * 3000, scenes(1))))
    inputs = encode(processor, CHATS[0])
    with pytest.raises(ValueError, match="no longer begins with the prompt"):
        model(inputs["input_ids"][:, :2], pixel_values_videos=inputs["pixel_values_videos"])
    cache = model(**inputs, use_cache=True).cache
    with pytest.raises(ValueError, match="cache already holds"):
        model(inputs["input_ids"][:, -1:], torch.ones(1, inputs["input_ids"].shape[1] + 1), cache=cache)


@pytest.mark.parametrize("auto_class", [AutoModelForImageTextToText, AutoModelForMultimodalLM])
def test_saved_and_reloaded_equals_original(load, processor, tmp_path, auto_class):
    model = load(recall_frames=3)
    for parameter in [*model.model.segmenter.parameters(), *model.model.consolidator.parameters()]:
        torch.nn.init.normal_(parameter, std=0.01)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    again, report = auto_class.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert again.config.recall_frames == 3
    assert_close(again.state_dict(), model.state_dict(), atol=0, rtol=0)
    reloaded = AutoProcessor.from_pretrained(tmp_path)
    assert torch.equal(again(**encode(reloaded, CHATS)).logits, model(**encode(processor, CHATS)).logits)


def test_the_same_backbone_always_gives_the_same_model(load, model):
    torch.manual_seed(123)
    assert_close(load().state_dict(), model.state_dict(), atol=0, rtol=0)


def test_config_from_a_stock_backbone_or_a_checkpoint(tiny_stock, tiny_siglip, checkpoint):
    config = VideoScaffoldConfig.from_pretrained(tiny_stock, event_encoder=tiny_siglip, num_levels=2)
    model = VideoScaffoldForConditionalGeneration.from_pretrained(tiny_stock, config=config)
    assert len(model.model.segmenter.levels) == 2
    assert isinstance(AutoConfig.from_pretrained(checkpoint), VideoScaffoldConfig)
    assert json.loads((Path(checkpoint) / "config.json").read_text())["format_version"] == 2


@pytest.mark.parametrize("source", ["tiny_stock", "checkpoint"])
def test_wrong_settings_are_refused_on_loading(request, source):
    with pytest.raises(TypeError, match="recal_frames"):
        VideoScaffoldForConditionalGeneration.from_pretrained(request.getfixturevalue(source), recal_frames=3)
    with pytest.raises(ValueError, match="at least 1"):
        VideoScaffoldForConditionalGeneration.from_pretrained(request.getfixturevalue(source), recall_frames=0)


@pytest.mark.parametrize("cls", [VideoScaffoldConfig, VideoScaffoldForConditionalGeneration, VideoScaffoldProcessor])
def test_an_unsupported_checkpoint_lists_the_supported(tmp_path, cls):
    GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"'gpt2'.*smolvlm"):
        cls.from_pretrained(tmp_path)


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_dtype_follows_the_processor(load, monkeypatch, native, dtype):
    monkeypatch.setattr(hardware.torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(hardware.torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    assert load(dtype="auto", device_map="cpu").dtype == dtype
