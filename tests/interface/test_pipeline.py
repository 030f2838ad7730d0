import json

import datasets
import pytest
import torch
from support import SAMPLE, TINY_QFORMER, frame_times, scenes
from transformers import AutoModelForImageTextToText, pipeline

from videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.hub import loading
from videoscaffold.pipeline import load_pipeline


@pytest.fixture
def watched(qa, monkeypatch):
    """The videos that the pipeline watches."""
    calls, watch = [], qa.watch
    monkeypatch.setattr(qa, "watch", lambda video, **kwargs: calls.append(video) or watch(video, **kwargs))
    return calls


def test_rows_keep_their_order_and_each_video_is_watched_once(qa, watched):
    other = scenes(4, 4)
    rows = [{"video": video, "question": question} for question in ("Who?", "Why not?") for video in (SAMPLE, other)]
    replies = qa(rows)
    assert len(watched) == 2
    assert replies == [qa(**row) for row in rows]


def test_a_dataset_with_a_video_column(qa):
    rows = {"video": [SAMPLE] * 2, "question": ["Who?", "Which?"], "options": [None, ["a cat", "a dog"]]}
    free, chosen = qa(datasets.Dataset.from_dict(rows).cast_column("video", datasets.Video()))
    assert free == qa(SAMPLE, "Who?")
    assert chosen["answer"] == ["a cat", "a dog"][chosen["choice"]]


@pytest.mark.parametrize("bad", [{"video": SAMPLE}, {"video": "gone.mp4", "question": "Who?"}, "text"])
def test_a_bad_row_is_found_before_any_work(qa, watched, bad):
    with pytest.raises((ValueError, FileNotFoundError), match=r"Row 1|gone\.mp4"):
        qa([{"video": SAMPLE, "question": "Who?"}, bad])
    assert not watched


def test_a_saved_pipeline_is_an_ordinary_checkpoint(qa, tmp_path):
    qa.save_pretrained(tmp_path)
    assert "custom_pipelines" not in json.loads((tmp_path / "config.json").read_text())
    assert [file.name for file in tmp_path.glob("*.py")] == ["videoscaffold_classes.py"]
    assert pipeline("video-qa", model=tmp_path)(SAMPLE, "Who?", max_new_tokens=4) == qa(SAMPLE, "Who?")


def test_every_way_to_name_the_model(qa, model, tiny_stock, tiny_siglip):
    by_object = pipeline("video-qa", model=model)
    by_name = pipeline("video-qa", model=tiny_stock, dtype="float32", model_kwargs={"event_encoder": tiny_siglip})
    for other in (by_object, by_name):
        assert other(SAMPLE, "Who?", max_new_tokens=4) == qa(SAMPLE, "Who?")


@pytest.mark.pretrained
def test_a_loaded_stock_model_is_wrapped(tiny_stock):
    stock = AutoModelForImageTextToText.from_pretrained(tiny_stock)
    assert pipeline("video-qa", model=stock).model.lm_head is stock.lm_head


def test_a_loaded_stock_model_keeps_its_attention_kernel(tiny_stock, tiny_siglip):
    stock = AutoModelForImageTextToText.from_pretrained(tiny_stock, attn_implementation="sdpa")
    config, _ = VideoScaffoldConfig.from_backbone(stock.config, event_encoder=tiny_siglip, **TINY_QFORMER)
    model = loading.wrap(VideoScaffoldForConditionalGeneration, stock, config)
    assert model.get_decoder().config._attn_implementation == "sdpa"


def test_without_consolidation_the_pipeline_reads_every_frame(checkpoint, prompts):
    load_pipeline(checkpoint, consolidate=False)(scenes(6, 6), "Who?", ["a", "b"])
    assert list(map(frame_times, prompts)) == [list(range(12))] * 2  # once for each order of the options


@pytest.mark.parametrize(
    "place", [{"device": "cpu"}, {"device": -1}, {"device": "cpu:0"}, {"device_map": "cpu"}], ids=str
)
def test_the_cpu_gets_no_float16_on_a_machine_with_an_accelerator(tiny_stock, tiny_siglip, monkeypatch, place):
    monkeypatch.setattr(
        "videoscaffold.modeling_videoscaffold.runtime.hardware.best_device", lambda: torch.device("mps")
    )
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    loading.suit_hardware(unplaced := {})
    assert unplaced["dtype"] == torch.float16
    qa = pipeline("video-qa", model=tiny_stock, model_kwargs={"event_encoder": tiny_siglip}, **place)
    assert (qa.model.dtype, qa.model.device.type, qa.device.type) == (torch.float32, "cpu", "cpu")
