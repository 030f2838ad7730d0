import json
import random
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest
from support import serve

from videoscaffold.eval import Accuracy, BoundaryF1, Captioning, ExactMatch, Grounding, JudgedAccuracy
from videoscaffold.eval.intervals import proportion
from videoscaffold.eval.judges import LanguageModelJudge
from videoscaffold.eval.metrics import _count_matched
from videoscaffold.eval.segmentation import cluster, similarities


def test_accuracy_counts_unparsed_replies_as_wrong_and_averages_by_group():
    inputs = {"predictions": ["B", "a dog", "A man", "(A)"], "references": ["dog"] * 4, "options": [["cat", "dog"]] * 4}
    plain = Accuracy().compute(**inputs)
    assert (plain["accuracy"], plain["unparsed"]) == (0.5, 1)
    assert Accuracy().compute(**inputs, groups=[["x"], ["y"], ["y"], ["y"]])["accuracy"] == pytest.approx(
        (1 + 1 / 3) / 2
    )
    nested = [["p", "x"], ["q", "y"], ["q", "y"], ["q", "z"]]
    assert Accuracy().compute(**inputs, groups=nested)["accuracy"] == pytest.approx((1 + (1 / 2 + 0) / 2) / 2)


@given(st.lists(st.booleans(), min_size=1))
def test_the_interval_is_wilson_s(verdicts):
    expected = binomtest(sum(verdicts), len(verdicts)).proportion_ci(method="wilson")
    assert proportion("p", verdicts)["p_interval"] == pytest.approx(list(expected), abs=1e-9)


def test_exact_match():
    inputs = {
        "predictions": ["The Couch.", "Two men", "It is red", ""],
        "references": [["couch"], ["2"], ["red"], ["x"]],
    }
    whole = ExactMatch().compute(**inputs)
    assert (whole["accuracy"], whole["answer_in_reply"], whole["unparsed"]) == (0.25, 0.75, 1)
    assert ExactMatch().compute(**inputs, first_word=True)["verdicts"] == [True, True, False, None]


def test_captioning_agrees_with_coco_s_scorer_and_with_worked_cases():
    rng, words = random.Random(0), ["man", "dog", "runs", "red"]
    texts = [[" ".join(rng.choices(words, k=rng.randint(3, 9))) for _ in range(4)] for _ in range(12)]
    said, rights = [row[0] for row in texts], [row[1:] for row in texts]
    result = Captioning().compute(predictions=[f"{text.title()}." for text in said], references=rights)
    expected = Bleu().compute_score(dict(enumerate(rights)), {i: [text] for i, text in enumerate(said)}, verbose=0)[0][
        3
    ]
    assert result["bleu_4_interval"][0] < result["bleu_4"] == pytest.approx(expected)

    same = ["one two three four", "five six seven eight"]
    perfect = Captioning().compute(predictions=same, references=[[text] for text in same])
    assert [perfect[name] for name in ("bleu_4", "rouge_l", "cider")] == pytest.approx([1, 1, 10])
    half = Captioning().compute(predictions=["one x three y", ""], references=[[text] for text in same])
    assert half["rouge_l"] == pytest.approx(0.25)


def test_grounding():
    result = Grounding().compute(
        predictions=[[[0, 10]], [[20, 30], [4, 10]], [], [[50, 60]]],
        references=[[[0, 5]], [[2, 10]], [[1, 2]], [[0, 1], [50, 60]]],
    )
    assert result["mean_iou"] == pytest.approx(1.5 / 4)
    assert [result[f"r{k}_iou_{t}"] for k in (1, 5) for t in (0.5, 0.7)] == [0.5, 0.25, 0.75, 0.5]


def test_boundary_f1():
    result = BoundaryF1().compute(predictions=[[4.5, 5.5, 20], []], references=[[5, 10], [3]])
    assert result["boundary_f1"] == pytest.approx(2 / 6)


@given(*[st.lists(st.integers(0, 20), min_size=1, max_size=8)] * 2)
def test_boundaries_are_matched_as_well_as_can_be(found, true):
    near = np.abs(np.subtract.outer(found, true)) <= 2
    assert _count_matched(found, true, 2) == near[linear_sum_assignment(near, maximize=True)].sum()


def test_the_study_s_clusters_and_similarities():
    torch.manual_seed(0)
    truth = torch.tensor([0] * 8 + [1] * 7 + [0] * 3 + [2] * 9)
    embeddings = torch.nn.functional.normalize(torch.eye(3)[truth] + 0.02 * torch.randn(27, 3))
    labels = cluster(embeddings, 3)
    assert torch.equal(labels[:, None] == labels, truth[:, None] == truth)

    worked = torch.tensor([[1, 0], [0.6, 0.8], [0, 1.0]])
    assert similarities(worked, torch.tensor([0, 0, 1])) == pytest.approx((0.6, 0.4))
    assert similarities(worked, torch.zeros(3))[1] is None


def test_a_served_judge_gets_no_hub_token_and_is_asked_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    requests = []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, str(self.headers), body["model"]))
            said = next((v for k, v in {"sofa": "Yes.", "bed": "No"}.items() if k in str(body["messages"])), "Hmm")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", "content": said}}]}).encode())

    inputs = {"predictions": ["sofa", "bed", "rug", ""], "references": [["couch"]] * 4, "questions": ["On what?"] * 4}
    with serve(Server) as address:
        for _ in range(2):
            result = JudgedAccuracy().compute(**inputs, judge=LanguageModelJudge("m", f"{address}/v1", tmp_path))
            assert result["verdicts"] == [True, False, None, None]
    assert [(path, model) for path, _, model in requests] == [("/v1/chat/completions", "m")] * 3
    assert "hf_secret" not in str(requests)


@pytest.mark.pretrained
def test_a_local_judge_gives_a_verdict():
    assert LanguageModelJudge("HuggingFaceTB/SmolLM2-135M-Instruct")("What colour is it?", ["red"], "red") is True
