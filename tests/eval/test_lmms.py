import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import scenes, write_video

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
