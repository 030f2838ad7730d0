import json

import pytest
from support import ROOT, scenes, write_video

from videoscaffold.eval import Scaffold, load_data, run, score

QUESTIONS = [
    {"kind": "count", "question": "How many?", "options": ["1", "2", "3", "4"], "answer": 1},
    {"kind": "yesno", "question": "Is it day?", "answer": "yes"},
    {"kind": "absent", "question": "What colour is the bus?"},
    {"kind": "open", "question": "Who comes?", "key_words": [["man", "person"], ["walk"]]},
    {"kind": "moment", "question": "a man", "start": 2, "end": 6},
    {"kind": "moment", "question": "When does he come?", "text": "he comes", "start": 2, "end": 6},
]
RIGHT = ["2", "Yes.", "I did not find any bus.", "A man is walking.", [[3, 6]], [[2, 7]], "A man opens a door.", [5.0]]
WRONG = ["1", "No.", "The bus is red.", "I cannot see a man walking.", [[0, 3]], [], "A cat sleeps.", [8.0]]


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "videos").mkdir()
    write_video(tmp_path / "videos" / "a.mp4", scenes(4, 5), rate=1)
    steps = [{"start": 0, "end": 4}, {"start": 4, "end": 9}]
    row = {"video": "a.mp4", "key_facts": ["the door is opened"], "happenings": steps, "questions": QUESTIONS}
    (tmp_path / "listing.jsonl").write_text(json.dumps(row))
    return load_data(tmp_path / "listing.jsonl")


@pytest.mark.parametrize(("replies", "expected"), [(RIGHT, 1), (WRONG, 0)])
def test_every_kind_is_marked(suite, replies, expected):
    result = score(suite, [{"reply": reply} for reply in replies])
    assert [result[name] for name in ("accuracy", "premises_answered", "key_facts", "step_f1")] == [expected] * 4


def test_the_surest_third_goes_by_confidence(suite):
    records = [{"reply": reply} for reply in [RIGHT[0], *WRONG[1:]]]
    for sure, expected in ((0, 1), (1, 0)):
        weighed = [{**record, "confidence": 0.9 if i == sure else 0.4} for i, record in enumerate(records[:4])]
        assert score(suite, weighed + records[4:])["surest_third"] == expected


def test_every_answer_has_a_confidence_and_no_item_fails(suite, qa):
    records = run(Scaffold(qa), suite.items)
    assert [0 <= record["confidence"] <= 1 for record in records[:4]] == [True] * 4
    assert score(suite, records)["failed"] == 0


def test_the_project_s_listings_load():
    listings = sorted((ROOT / "benchmarks" / "footage").glob("*.jsonl"))
    assert [len(load_data(listing).items) > 50 for listing in listings] == [True] * 4
