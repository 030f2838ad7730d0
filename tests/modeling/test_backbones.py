"""Each family against its stock class, on tiny random weights.

The tokenizers and templates are stand-ins. To check real ones too, set VIDEOSCAFFOLD_BACKBONES to a folder that holds a
folder of each checkpoint's files; weights are not needed.
"""

import os
from pathlib import Path

import pytest
import torch
import transformers as hf
from families import MADE_UP, with_tiny_weights, wrapped, write_made_up
from peft import get_peft_model
from PIL import Image
from support import chat, encode, placed, scenes
from torch.testing import assert_close

from videoscaffold.modeling_videoscaffold.events.pixels import open_jpeg
from videoscaffold.processing.messages import said
from videoscaffold.train import VideoCollator, lora_config

REAL = sorted(Path(folder).glob("*/config.json")) if (folder := os.environ.get("VIDEOSCAFFOLD_BACKBONES")) else []
FRAMES = [frame[:64] for frame in scenes(1, 1, size=96)]


@pytest.fixture(scope="module", params=[*MADE_UP, *(pytest.param(f.parent, id=f"real-{f.parent.name}") for f in REAL)])
def stock(request, tiny_stock, tmp_path_factory):
    if (source := request.param) in MADE_UP:
        write_made_up(request.param, tiny_stock, source := tmp_path_factory.mktemp("files"))
    return with_tiny_weights(source, tmp_path_factory.mktemp("stock"))


@pytest.fixture(scope="module")
def qa(stock, tiny_siglip):
    model, processor = wrapped(stock, tiny_siglip)
    return hf.pipeline("video-qa", model=model, processor=processor, do_sample=False)


@torch.no_grad()
def test_logits_and_generation_equal_the_stock_model_s(stock, qa):
    images = [open_jpeg(moment.picture).convert("RGB") for moment in qa.watch(FRAMES).memory.pictures.moments]
    intro = "You are provided the following series of two frames from a 0:00:02 [H:MM:SS] video.\n\nFrame from 00:00:"
    asked = [said("user", intro, {"type": "image"}, "\nFrame from 00:01:", {"type": "image"}, "\n\nWho?")]
    pictures = qa.processor.pictures(stock.config)
    text = qa.processor.apply_chat_template(asked, add_generation_prompt=True)
    theirs = pictures.stock(
        text=[text], images=[images], add_special_tokens=False, return_tensors="pt", **pictures.options
    ).to(stock.device)
    ours = encode(qa.processor, chat("Who?", FRAMES))
    assert_close(qa.model(**ours).logits[:, -3:], stock(**theirs).logits[:, -3:], atol=1e-4, rtol=1e-4)
    other = encode(qa.processor, chat("Who?", FRAMES[::-1]))
    assert not torch.allclose(qa.model(**ours).logits[:, -1], qa.model(**other).logits[:, -1], atol=1e-4)
    for options in ({"num_beams": 1}, {"num_beams": 2}):
        options |= {"max_new_tokens": 4, "min_new_tokens": 4, "do_sample": False}
        assert torch.equal(qa.model.generate(**ours, **options)[:, -4:], stock.generate(**theirs, **options)[:, -4:])


@pytest.mark.parametrize("patches", [False, True])
@torch.no_grad()
def test_pictures_in_a_batch_get_the_tokens_that_they_get_alone(qa, patches):
    look, pictures = qa.reader.wrapper.look, list(map(Image.fromarray, FRAMES))
    alone = torch.cat([look(qa.processor, [picture], patches) for picture in pictures])
    assert_close(look(qa.processor, pictures, patches), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::videoscaffold.UntrainedInterfaceWarning")
@pytest.mark.parametrize(
    "variant",
    [{}, {"recall": False}, {"interface": "linear"}, {"interface": "qformer", "qformer_input": "patches"}],
    ids=str,
)
@torch.no_grad()
def test_each_family_batches_saves_and_answers(stock, tiny_siglip, tmp_path, variant):
    if variant and stock.config.text_config.vocab_size > 60_000:
        pytest.skip("the other interfaces do not depend on a checkpoint's files")
    model, processor = wrapped(stock, tiny_siglip, **variant)
    chats = [chat("Who?", scenes(2, 1) + FRAMES[:1]), chat("And who is this, then?", FRAMES[:1]), chat("No video")]
    batched = model(**encode(processor, chats), logits_to_keep=1).logits[:, -1]
    hf.pipeline("video-qa", model=model, processor=processor).save_pretrained(tmp_path)
    again = hf.pipeline("video-qa", model=tmp_path)
    for row, one in zip(batched, chats, strict=True):
        assert_close(again.model(**encode(again.processor, one)).logits[0, -1], row, atol=1e-3, rtol=1e-3)
    written = again.model.generate(**encode(processor, chats[:2]), max_new_tokens=2, min_new_tokens=2, do_sample=False)
    assert torch.equal(written[:, -2], batched[:2].argmax(-1))
    assert again(FRAMES, "Which?", ["a", "b"])["choice"] in (0, 1)


def test_a_lora_step_lowers_the_loss_of_an_answer_that_ends_in_a_stop_token(stock, tiny_siglip):
    model, processor = wrapped(stock, tiny_siglip)
    batch = placed(VideoCollator(processor)([{"video": FRAMES, "question": "Who?", "answer": "A cat"}]))
    trained = batch["labels"][batch["labels"] >= 0].tolist()
    stops = stock.generation_config.eos_token_id
    stops = {processor.tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
    assert stops & set(trained) or "<end_of_turn>" in processor.decode(trained)
    assert processor.decode(trained, skip_special_tokens=True).strip() == "A cat"

    adapted = get_peft_model(model, lora_config(model, r=2)).train()
    optimiser = torch.optim.Adam([w for name, w in adapted.named_parameters() if "lora_" in name], 1e-3)
    (before := adapted(**batch).loss).backward()
    optimiser.step()
    assert adapted(**batch).loss < before
    assert any(
        weights.grad.any()
        for name, weights in adapted.named_parameters()
        if "gate" in name and "interface" in name and weights.grad is not None
    )


def test_yes_is_scored_on_the_token_that_would_be_trained(qa):
    batch = VideoCollator(qa.processor)([{"video": FRAMES, "question": "Is it?", "answer": w} for w in ("Yes", "No")])
    qa.reader.weigh([said("user", "Is it?")], ["Yes", "No"])
    for token, labels in zip(qa.reader.learnt["", "Yes", "No"][0], batch["labels"], strict=True):
        words = [label for label in labels.tolist() if label >= 0 and qa.processor.decode(label).strip()]
        assert token == words[0]


def test_a_long_conversation_fits_the_context(qa):
    stream, lengths = qa.watch(scenes(*[3] * 10)), []
    context = qa.reader.context
    embeddings = qa.model.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, args: lengths.append(args[0].shape[-1] if args[0].ndim else 0)):
        stream.ask("And which?", ["a", "b"], history=[("What is shown?", "Many things. " * 40)] * 8)
    assert 0 < max(lengths) < context


def test_a_rendered_chat_gives_the_same_inputs(qa):
    chats = [said("system", "Be brief."), *chat("Who?", FRAMES), said("assistant", "A cat."), said("user", "Why?")]
    for one in (chats, chats[1:2]):
        text = qa.processor.apply_chat_template(one, add_generation_prompt=True)
        two_steps, one_step = qa.processor(text=text, videos=[FRAMES]).to(qa.device), encode(qa.processor, one)
        assert torch.equal(*(qa.model(**inputs, logits_to_keep=1).logits for inputs in (two_steps, one_step)))
