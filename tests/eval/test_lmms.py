import json
import subprocess
import sys
from importlib.util import find_spec
from runpy import run_module
from types import SimpleNamespace

import pytest
from support import frame_times, scenes, write_video

TASK = """
task: pets
dataset_path: json
dataset_kwargs: {data_files: {test: %s}}
test_split: test
output_type: generate_until
doc_to_visual: !function helpers.visual
doc_to_text: question
doc_to_target: answer
generation_kwargs: {max_new_tokens: 4, do_sample: false}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""


@pytest.mark.skipif(not find_spec("lmms_eval"), reason="needs lmms-eval")
def test_lmms_eval_finds_the_model_and_scores_the_pipeline_s_answers(qa, checkpoint, tmp_path):
    videos = [str(write_video(tmp_path / f"{seed}.mp4", scenes(3, 3, seed=seed), rate=1)) for seed in range(2)]
    rows = [{"video": videos[i % 2], "question": f"Who is number {i}?\nA. a cat\nB. a dog"} for i in range(4)]
    answers = [*(reply["answer"] for reply in qa(rows[:3])), "neither"]
    lines = [json.dumps({**row, "answer": answer}) for row, answer in zip(rows, answers, strict=True)]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    (tmp_path / "pets.yaml").write_text(TASK % json.dumps(str(tmp_path / "rows.jsonl")))
    (tmp_path / "helpers.py").write_text("def visual(doc):\n    return [doc['video']]\n")
    words = ["--model", "videoscaffold", "--model_args", f"pretrained={checkpoint}", "--tasks", "pets"]
    words += ["--include_path", tmp_path, "--output_path", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "lmms_eval", *words], check=True, cwd=tmp_path)
    (file,) = (tmp_path / "out").rglob("*results.json")
    assert json.loads(file.read_text())["results"]["pets"]["exact_match,none"] == 0.75


@pytest.fixture
def plugin(monkeypatch):
    """The plugin's names, on a stand-in for the little of lmms-eval that it imports."""
    stand_in = SimpleNamespace(lmms=type("lmms", (), {"rank": 0}), ModelManifest=lambda *_, **__: None)
    for name in ("lmms_eval.api.model", "lmms_eval.models.registry_v2"):
        monkeypatch.setitem(sys.modules, name, stand_in)
    return SimpleNamespace(**run_module("videoscaffold.eval.lmms_plugin"))


@pytest.mark.parametrize(
    ("text", "row", "context"),
    [
        ("Who?\nA. x\nB. y", {"question": "Who?"}, ""),
        ("He said: Who?\nWho?\nA. x\nB. y", {"Question": " Who?\n(A) x\n(B) y"}, "He said: Who?\n"),
        ("Words.\nQuestion: Who?\nA. x\nB. y", {"id": 1, "q": "Who?"}, "Words.\n"),
        ("Who?\nA. x\nB. y", {"question": "Not in the prompt", "prompt": ""}, ""),
    ],
)
def test_a_prompt_is_split_at_the_row_s_own_question(plugin, text, row, context):
    assert plugin.split_prompt(text, row) == (context, "Who?\nA. x\nB. y")


def test_subtitles_before_the_question_are_read_but_set_no_window_and_no_options(plugin, checkpoint, prompts):
    subtitles, video = "Subtitles:\nWe met at 0:03. Which shall we do?\nA. stay\nB. leave\n", scenes(4, 4)
    model = plugin.VideoScaffold(checkpoint)
    model.task_dict = {"pets": {"test": [{"question": "Which animal is shown?"}]}}
    text = f"{subtitles}Which animal is shown?\nA. a cat\nB. a dog"
    (reply,) = model.generate_until([SimpleNamespace(args=(text, {}, lambda _: [video], 0, "pets", "test"))])
    assert reply in ("A. a cat", "B. a dog")
    asked, _turned = prompts[-2:]
    assert f"{subtitles}Question: Which animal is shown?\nChoices:\nA. a cat\nB. a dog" in asked
    assert {0, 7} <= set(frame_times(prompts[-1]))
