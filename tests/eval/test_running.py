import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import chat, encode, scenes, write_video

from videoscaffold.cli import main
from videoscaffold.eval import Baseline, Scaffold, load_data, run
from videoscaffold.eval.baselines import _Sampler
from videoscaffold.eval.items import Item
from videoscaffold.modeling_videoscaffold.events.pixels import compress, from_pixels, open_jpeg
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing import Video

PETS = ["a cat", "a dog", "a fox"]


@pytest.fixture
def data(tmp_path):
    for seed in range(2):
        write_video(tmp_path / f"{seed}.mp4", scenes(4, 5, 4, seed=seed), rate=1)
    rows = [
        {"video": f"{i % 2}.mp4", "question": f"Who is number {i}?", "options": PETS, "answer": answer, "kind": "who"}
        for i, answer in enumerate(["a cat", "B", 2, "a dog"])
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "rows.jsonl"


@pytest.fixture
def evaluate(checkpoint, data, capsys):
    def evaluate(*words, folder="out"):
        words = ["--model", checkpoint, "--data", data, "--output_dir", data.parent / folder, *words]
        main(["eval", *map(str, words)])
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in words else printed

    return evaluate


@pytest.fixture
def watched(monkeypatch):
    names, frames = [], Video.__iter__
    monkeypatch.setattr(Video, "__iter__", lambda video: names.append(video.source.name) or frames(video))
    return names


def add(data, *rows):
    with data.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def test_the_score_is_the_pipeline_s_and_what_is_missing_or_broken_counts(qa, data, evaluate, watched):
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    (data.parent / "bad.mp4").write_text("no video")
    add(data, {**rows[0], "video": "gone.mp4"}, {**rows[0], "video": "bad.mp4"})
    result = evaluate("--json")
    assert watched == ["0.mp4", "1.mp4", "bad.mp4"]
    replies = qa([{**row, "video": data.parent / row["video"]} for row in rows])
    right = sum(reply["choice"] == answer for reply, answer in zip(replies, [0, 1, 2, 1], strict=True))
    assert result["accuracy"] == result["by_group"]["who"]["accuracy"] == pytest.approx(right / 6)
    assert (result["missing"], result["failed"], result["unparsed"]) == (1, 1, 0)
    assert result == json.loads((data.parent / "out" / "results.json").read_text())
    assert "gone.mp4" in evaluate()


def test_a_run_resumes_after_a_torn_line_and_asks_again_what_changed(data, evaluate, watched):
    whole, file = evaluate("--json"), data.parent / "out" / "predictions-0.jsonl"
    file.write_bytes(file.read_bytes()[:-20])
    for changed, again in ((None, ["1.mp4"]), (None, []), ("0.mp4", ["0.mp4"])):
        if changed:
            os.utime(data.parent / changed, (0, 0))
        watched.clear()
        assert (evaluate("--json"), watched) == (whole, again)
    with pytest.raises(SystemExit, match="differs in: config"):
        evaluate("--settings", '{"recall_frames": 1}')


def test_two_processes_share_the_videos_and_agree_with_one(checkpoint, data, evaluate):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local_addr=127.0.0.1",
        "--nproc_per_node=2",
    ]
    words = ["-m", "videoscaffold", "eval", "--model", checkpoint, "--data", data, "--device", "cpu", "--json"]
    done = subprocess.run([*launch, *words, "--output_dir", data.parent / "two"], capture_output=True, check=True)
    assert json.loads(done.stdout) | {"output_dir": ""} == evaluate("--json") | {"output_dir": ""}
    assert [len(file.read_text().splitlines()) for file in (data.parent / "two").glob("predictions-*")] == [2, 2]


def test_chats_captions_and_scenes_are_scored_too(data, evaluate):
    turns = [{"from": "human", "value": "<video>Who?"}, {"from": "gpt", "value": "Ann"}]
    parts = [{"caption": text, "start": a, "end": b} for text, a, b in (("x", 0, 4), ("y", 4, 9), ("x", 9, 13))]
    add(data, {"video": "0.mp4", "conversations": [*turns, {**turns[0], "value": "Why?"}, turns[1]]})
    add(data, {"video": "0.mp4", "caption": "Blocks."}, {"video": "1.mp4", "scenes": parts})
    items = load_data(data).items[4:]
    assert [item.kind for item in items] == ["open", "open", "caption", "grounding", "grounding", "cuts"]
    assert (items[1].history, items[3].answers, items[5].answers) == ((("Who?", "Ann"),), ((0, 4), (9, 13)), (4, 9))
    result = evaluate("--json")
    assert (result["boundary_f1"], result["count"], result["failed"]) == (1, 6, 0)
    assert {"cider_interval", "r5_iou_0.7_interval"} <= result.keys()

    methods = evaluate("--segmentation", "--json")["methods"]
    assert (methods["EES, level 1"]["segments"], methods["EES, level 1"]["boundary_f1"]) == (3, 1)
    assert {"PySceneDetect", "DPC-KNN, k = 8", "Adjacent frames, τ = 0.6"} <= methods.keys()


def test_options_that_look_like_labels_or_questions_stay_as_they_are(data):
    options = ["Michael B. Jordan", "How are you?", "E. coli"]
    add(data, {"video": "0.mp4", "question": "Who?", "options": options, "answer": "E. coli"})
    item = load_data(data).items[-1]
    assert (item.options, item.answers) == (tuple(options), ("E. coli",))


def test_other_weights_under_the_same_name_are_another_run(checkpoint, data, tmp_path):
    qa, items = load_pipeline(checkpoint), load_data(data).items[:1]
    run(Scaffold(qa), items, tmp_path / "out")
    qa.model.lm_head.weight.data += 0.01
    with pytest.raises(ValueError, match="differs in: weights"):
        run(Scaffold(qa), items, tmp_path / "out")


def test_a_sweep_runs_each_value_and_a_bad_one_stops_it_at_once(evaluate, watched):
    with pytest.raises(SystemExit, match="anchor must be one of"):
        evaluate("--sweep", "anchor=middle,last")
    assert not watched
    words = ["--sweep", "anchor=middle,random", "--sweep", "boundary_thresholds=[0.3,0.3,0.3]"]
    configs = [result["settings"]["config"] for result in evaluate(*words, "--json").values()]
    assert [(c["anchor"], c["boundary_thresholds"][0]) for c in configs] == [
        ("error", 0.45),
        ("middle", 0.45),
        ("random", 0.45),
        ("error", 0.3),
    ]
    assert "| anchor=random |" in evaluate(*words)


@pytest.mark.parametrize("system", [Scaffold, Baseline, lambda qa: Baseline(qa, "last-four")])
def test_nothing_after_a_question_s_time_reaches_its_answer(qa, system):
    start = scenes(3, 3)
    replies = []
    for seed in (1, 2):
        item = Item("open", start + scenes(6, seed=seed), "What is there?", ("x",), is_live=True)
        replies.append([r["reply"] for r in run(system(qa), [replace(item, end_seconds=t) for t in (11, 5)])])
    assert replies[0][1] == replies[1][1]
    assert replies[0][0] != replies[1][0]


@torch.no_grad()
def test_the_stock_baseline_answers_as_the_backbone_does_on_every_frame(qa, load):
    frames, questions = scenes(3, 3), ["Who?", "What is there, and why?"]
    stored = [np.array(open_jpeg(compress(from_pixels(frame)))) for frame in frames]  # as the memory keeps them
    records = run(Baseline(qa), [Item("word", stored, text, ("x",)) for text in questions])
    plain = load(consolidate=False)
    for text, record in zip(questions, records, strict=True):
        inputs = encode(qa.processor, chat(f"{text} Answer with one word.", frames))
        expected = plain.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
        assert record["reply"] == qa.processor.decode(expected, skip_special_tokens=True).strip()


def test_the_no_video_baseline_opens_none(evaluate, watched):
    assert evaluate("--baseline", "no-video", "--json")["count"] == 4
    assert not watched


@pytest.mark.parametrize("total", [1, 3, 33, 34, 1000, 1025])
def test_sampled_frames_are_even_from_the_first_to_the_last_in_bounded_memory(total):
    sampler = _Sampler(4, is_last=False)
    for index in range(total):
        sampler.add((None, index))
    times = [seconds for _, seconds in sampler.chosen()]
    assert len(sampler.kept) <= 36
    assert times == pytest.approx(torch.linspace(0, total - 1, min(4, total)).tolist(), abs=total / 16)
    assert times[-1] == total - 1
