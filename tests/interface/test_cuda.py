"""CUDA against the CPU, on the same tiny weights."""

import math

import pytest
import torch
from datasets import Dataset
from support import SAMPLE, assert_same_memory, chat, encode, pushed, scenes, write_video
from torch.testing import assert_close
from transformers import pipeline

from videoscaffold.train import VideoSFTConfig, VideoSFTTrainer, lora_config

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"),
    pytest.mark.filterwarnings("ignore::videoscaffold.UntrainedInterfaceWarning"),
]
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)

FRAMES = scenes(5, 9, 3, 12, 6, 8)
OPTIONS = ["a cat", "a dog", "a rocket"]
INTERFACES = [{}, {"recall": False}, {"interface": "linear"}, {"interface": "qformer", "qformer_input": "patches"}]


@pytest.fixture
def on(load, processor):
    def on(device, **settings):
        model = load(device_map=device, overview_frames=6, **settings)  # by default, a GPU reads more frames
        assert {weights.device.type for weights in model.parameters()} == {device}
        return pipeline("video-qa", model=model, processor=processor, max_new_tokens=4, do_sample=False)

    return on


@pytest.mark.parametrize("settings", INTERFACES, ids=str)
def test_cuda_gives_the_cpu_s_memory_evidence_and_choices(on, settings):
    cpu, cuda = (on(device, **settings).watch(FRAMES) for device in ("cpu", "cuda"))
    assert_same_memory(cuda, cpu)
    for asked in (("Which is shown?", OPTIONS), ("Describe this video.",), ("What happens at 0:20?", OPTIONS)):
        assert cuda.ask(*asked, follow_up=False) == cpu.ask(*asked, follow_up=False)


@pytest.mark.parametrize("settings", INTERFACES, ids=str)
@torch.no_grad()
def test_cuda_gives_the_cpu_s_logits_and_tokens(on, processor, settings):
    inputs, outputs = encode(processor, [chat("Who?", FRAMES), chat("And who is this?", FRAMES[:2])]), []
    for device in ("cpu", "cuda"):
        model, inputs = on(device, **settings).model, inputs.to(device)
        outputs.append((model(**inputs).logits[:, -1], model.generate(**inputs, max_new_tokens=4, do_sample=False)))
    assert_close(*outputs, atol=1e-3, rtol=1e-3, check_device=False)


@each_dtype
def test_a_stream_on_cuda_has_the_cpu_s_events_and_resumes_on_either(on, dtype, tmp_path):
    cpu, cuda = on("cpu"), on("cuda", dtype=dtype)
    for qa in (cpu, cuda):
        qa.model.model.interface.gate.data.fill_(0.5)  # so that the Q-Former has a state to save
    expected = [(event["start"], event["end"]) for event in pushed(cpu, FRAMES).events()]
    for first, then in ((cuda, cuda), (cuda, cpu), (cpu, cuda)):
        (stream := pushed(first, FRAMES[:20])).ask("Which is shown?", OPTIONS)
        stream.save(tmp_path)
        resumed = pushed(then, FRAMES[20:], then.resume(tmp_path))
        assert [(event["start"], event["end"]) for event in resumed.events()] == expected
        assert resumed.ask("And then?")["evidence"]


@each_dtype
@pytest.mark.parametrize("settings", INTERFACES, ids=str)
def test_every_call_runs_in_each_dtype(on, processor, dtype, settings):
    qa = on("cuda", dtype=dtype, screen_text=False, **settings)
    stream = qa.watch(SAMPLE)
    assert stream.ask("Which is shown?", OPTIONS)["choice"] in range(3)
    assert stream.ask("Describe this video.")["evidence"]
    assert isinstance(stream.locate("a rocket"), list)
    assert all("caption" in event for event in stream.events(captions=True))
    inputs = encode(processor, chat("Who?", FRAMES)).to("cuda")
    assert qa.model.generate(**inputs, min_new_tokens=2, max_new_tokens=2).shape[1] == inputs["input_ids"].shape[1] + 2


@each_dtype
def test_training_on_cuda_lowers_the_loss(load, processor, dtype, tmp_path):
    video, model = str(write_video(tmp_path / "a.mp4", scenes(2, 3, 2), rate=1)), load(dtype=dtype)
    rows = Dataset.from_list([{"video": video, "question": "Which?", "answer": "red"}] * 2)
    args = VideoSFTConfig(tmp_path / "out", max_steps=12, learning_rate=0.01, logging_steps=1)
    trainer = VideoSFTTrainer(
        model, args, train_dataset=rows, processing_class=processor, peft_config=lora_config(model)
    )
    trainer.train()
    first, *_, last = (entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    assert model.device.type == "cuda"
    assert last < first < math.inf
    assert model.model.interface.gate.any()
