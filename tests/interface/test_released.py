"""What release 0.1.0 stored still opens. That release's own code, taken from the history, writes it."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile

import pytest
import torch
from families import with_tiny_weights, write_made_up
from support import ROOT, TINY_QFORMER, chat, encode, scenes, write_video
from transformers import pipeline

from videoscaffold.cli import main

RELEASE = "5d12066"
STORE = """
import av, json, sys, torch, videoscaffold
av.open = lambda *args, metadata_errors=None, _open=av.open, **kwargs: _open(*args, **kwargs)  # gone in PyAV 19
from transformers import pipeline
from videoscaffold import VideoScaffoldForConditionalGeneration as Model
from videoscaffold.cli import main

assert "released" in videoscaffold.__file__
settings, stocks = map(json.loads, sys.argv[1:])
for name, (stock, own) in stocks.items():
    model = Model.from_pretrained(stock, **settings, **own, dtype=torch.float32)
    for weights in model.model.interface.parameters():  # as if trained
        weights.data += 0.02 * torch.randn_like(weights)
    pipeline("video-qa", model=model).save_pretrained(name)
given = "--model smolvlm --data data.jsonl --output_dir"
main(f"train {given} adapter --max_steps 2 --cache_videos false --learning_rate 0.01".split())
main(f"eval {given} evaluation".split())
results = {}
for name in (*stocks, "adapter"):
    qa = pipeline("video-qa", model=name, max_new_tokens=4)
    stream = qa.watch("a.mp4", subtitles="a.vtt")
    stream.ask("Who is it?", start=3)
    stream.save(f"{name}.safetensors")
    content = [{"type": "video", "video": "b.mp4"}, {"type": "text", "text": "Who?"}]
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True}
    inputs = qa.processor.apply_chat_template([{"role": "user", "content": content}], **options)
    results[name] = {"events": stream.events(), "logits": qa.model(**inputs).logits[0, -1, :500].tolist()}
json.dump(results, open("results.json", "w"))
"""
NAMES = ("smolvlm", "qformer", "llava", "qwen3_vl", "adapter")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip("this needs a clone with the project's history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    for name in ("processing", "modeling_videoscaffold", "train", "eval"):
        (folder / name).rename(folder / "src" / "videoscaffold" / name)
    return folder


@pytest.fixture(scope="module")
def stored(released, tiny_stock, tiny_siglip, tmp_path_factory):
    folder, stocks = tmp_path_factory.mktemp("stored"), {"smolvlm": (tiny_stock, {})}
    stocks["qformer"] = (tiny_stock, {"interface": "qformer", "qformer_input": "patches"})
    for family in ("llava", "qwen3_vl"):
        write_made_up(family, tiny_stock, files := tmp_path_factory.mktemp("files"))
        with_tiny_weights(files, stock := tmp_path_factory.mktemp(family))
        stocks[family] = (str(stock), {})
    write_video(folder / "a.mp4", scenes(6, 5, 7), rate=1)
    write_video(folder / "b.mp4", scenes(2, 1), rate=1)
    (folder / "a.vtt").write_text("WEBVTT\n\n00:09.000 --> 00:11.000\nThe password is swordfish\n")
    (folder / "data.jsonl").write_text(json.dumps({"video": "a.mp4", "question": "Which?", "answer": "red"}))
    arguments = [json.dumps({"event_encoder": tiny_siglip, **TINY_QFORMER}), json.dumps(stocks)]
    environment = {**os.environ, "PYTHONPATH": str(released / "src")}
    subprocess.run([sys.executable, "-c", STORE, *arguments], cwd=folder, env=environment, check=True)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_checkpoints_adapters_processors_and_streams(stored, name, tmp_path):
    qa, then = pipeline("video-qa", model=stored / name), json.loads((stored / "results.json").read_text())[name]
    if name not in ("llava", "qwen3_vl"):  # these now get their own processors' prompts
        logits = qa.model(**encode(qa.processor, chat("Who?", str(stored / "b.mp4")))).logits[0, -1, :500]
        torch.testing.assert_close(logits, torch.tensor(then["logits"]), atol=1e-3, rtol=1e-3)

    qa.resume(stored / f"{name}.safetensors").save(tmp_path / "again.safetensors")
    qa.save_pretrained(tmp_path / "again")
    stream = pipeline("video-qa", model=tmp_path / "again").resume(tmp_path / "again.safetensors")
    assert stream.events() == then["events"]
    assert [turn.question.stem for turn in stream.conversation.turns] == ["Who is it?"]
    assert (stream.memory.pictures.summary is not None, stream.memory.file.path) == (True, str(stored / "a.mp4"))
    assert stream.ask("What colour is it?", ["red", "blue"], follow_up=True)["evidence"]
    assert stream.ask("What is the password?", max_new_tokens=1)["evidence"][0]["start"] == 9


def test_an_evaluation_folder_is_scored_again_without_asking(stored, monkeypatch, capsys):
    monkeypatch.chdir(stored)
    before = (stored / "evaluation" / "predictions-0.jsonl").read_text()
    main(["eval", "--model", "smolvlm", "--data", "data.jsonl", "--output_dir", "evaluation"])
    assert (stored / "evaluation" / "predictions-0.jsonl").read_text() == before
    assert "other versions made them" in capsys.readouterr().err


@pytest.mark.pretrained
@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/streams.md"])
def test_its_examples_run(released, page, monkeypatch):
    monkeypatch.chdir(released)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (released / page).read_text(encoding="utf-8"), re.DOTALL)), {})
