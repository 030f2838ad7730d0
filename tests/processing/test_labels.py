import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE

from videoscaffold.eval import load_data, score
from videoscaffold.processing.data.cells import tidy
from videoscaffold.processing.data.examples import read_question
from videoscaffold.processing.questions import LETTERS
from videoscaffold.rows import Rows

NAN, PETS = float("nan"), ["dog", "cat"]


def read(fields):
    question, answers = read_question(tidy({"question": "Which?", **fields}), "a.mp4")
    return question.bare_options, [question.bare_options[a] if question.options else a for a in answers]


@pytest.mark.parametrize(
    "fields",
    [
        {"option_a": "dog", "option_b": "", "option_c": "cat", "option_d": NAN, "answer": "C"},
        {"option_a": None, "option_b": "dog", "option_c": "cat", "answer": 2},
        {"Choice B": "cat", "Choice A": "dog", "answer": "option_b"},
        {"A": "dog", "B": "cat", "C": pd.NA, "x": 3, "y": 4, "answer": "(b)"},
        {"a0": "dog", "a1": "cat", "answer": "1"},
        {"option_01": "dog", "option_02": "cat", "answer": "B"},
        {"option1": "dog", "option2": "cat", "answer": "2.0"},
        {"options": {"B": "cat", "A": "dog", "C": None}, "answer": "B. cat"},
        {"options": "{'1': 'dog', '2': 'cat'}", "answer": 2},
        {"options": {"barks": "dog", "purrs": "cat"}, "answer": "purrs"},
        {"choices": np.array(PETS), "answer": np.float32(1)},
        {"candidates": "['dog' 'cat']", "answer": "Cat."},
        {"options": ["dog", "cat", ""], "answers": ["cat"]},
        {"options": ["B) cat", "A) dog"], "answer": "B"},
        {"options": "A. dog\nB. cat", "answer": "Answer: B"},
        {"question": "Which? 1) dog 2) cat", "answer": "2"},
    ],
)
def test_options_and_answers_in_every_form(fields):
    assert read(fields) == (PETS, ["cat"])


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ({"options": ["yes", "no"], "answer": True}, ["yes"]),
        ({"options": ["Yes", "No"], "answer": "FALSE"}, ["No"]),
        ({"options": [True, False], "answer": False}, ["False"]),
        ({"options": [0, 5], "answer": 0}, ["0"]),
        ({"options": "1|2|3", "answer": "2.0"}, ["2"]),
        ({"options": "[music]|[applause]", "answer": "[music]"}, ["[music]"]),
        ({"options": "a.txt|b.txt", "answer": "B"}, ["b.txt"]),
        ({"option_1": "1:30", "option_2": "2:30", "answer": "B"}, ["2:30"]),
        ({"options": ["us", "US"], "answer": "US"}, ["US"]),
        ({"options": ["dog", "cat", "cow"], "answer": ["C", "dog"]}, ["cow", "dog"]),
        ({"answer": ["cat", None, "kitten"]}, ["cat", "kitten"]),
        ({"answer": "['cat' 'kitten']"}, ["cat", "kitten"]),
        ({"answer": "[12, 19]"}, ["[12, 19]"]),
        ({"answer": 2.0}, ["2"]),
        ({"answer": 0}, ["0"]),
        ({"answer": False}, ["no", "false"]),
    ],
)
def test_answers_are_read_as_meant(fields, answers):
    assert read(fields)[1] == answers


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"option_a": "dog", "option_b": "", "option_c": "cat", "answer": "B"}, "not the text or the label"),
        ({"option_1": "dog", "option_2": "cat", "answer": 0}, "not the text or the label"),
        ({"options": PETS, "answer": True}, "not the text or the label"),
        ({"options": PETS, "answer": "A. cat"}, "not the text or the label"),
        ({"a0": 1, "a1": 2, "answer": 1}, "more than one"),
        ({"options": "dog||cat", "answer": "C"}, "is empty"),
        ({"options": "dog, cat", "answer": "B"}, "2 or more"),
        ({"options": list(range(27)), "answer": "B"}, "2 to 26"),
        ({"options": [{"text": "dog"}, {"text": "cat"}], "answer": "B"}, "a text or a number"),
        ({"answer": {"text": "cat"}}, "a text or a number"),
        ({"answer": NAN}, "no 'answer'"),
        ({"answer": []}, "no 'answer'"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(fields, cause):
    with pytest.raises(ValueError, match=cause):
        read(fields)


@given(st.integers(2, 26), st.sampled_from(["option_{L}", "{L}", "choice-{L}", "Option {n}", "a{i}"]), st.data())
def test_the_order_of_columns_changes_nothing_in_a_file_or_the_pipeline(tmp_path_factory, count, name, data):
    options, right = [f"pet {n}" for n in range(count)], data.draw(st.integers(0, count - 1))
    cells = [(name.format(L=LETTERS[i], n=i + 1, i=i), text) for i, text in enumerate(options)]
    cells += [("video", "a.mp4"), ("question", "Which?"), ("answer", LETTERS[right])]
    with (path := tmp_path_factory.getbasetemp() / "columns.csv").open("w", newline="") as file:
        csv.writer(file).writerows(zip(*data.draw(st.permutations(cells)), strict=True))
    (item,) = load_data(path).items
    assert (list(item.options), item.answers) == (options, (options[right],))
    assert Rows(pd.read_csv(path), {})[0]["options"] == options


def test_each_of_several_answers_counts_as_right(tmp_path):
    row = {"video": "a.mp4", "question": "Which?", "answer": ["cat", "cow"]}
    (tmp_path / "a.json").write_text(json.dumps([row, {**row, "options": [*PETS, "cow"]}]))
    suite = load_data(tmp_path / "a.json")
    assert [score(suite, [{"reply": reply}] * 2)["right"] for reply in ("cat", "cow", "dog")] == [2, 2, 0]


@pytest.mark.parametrize("form", [dict, pd.DataFrame, lambda columns: pd.DataFrame(columns, index=[7, 3])])
def test_columns_are_rows(form):
    columns = {"video": [SAMPLE] * 2, "question": ["Who?", "Which?"], "choices": [NAN, PETS], "start": [1, NAN]}
    rows = Rows(form(columns), {"options": None, "start": None, "end": None, "subtitles": None})
    assert [(rows[i]["question"], rows[i]["options"], rows[i]["start"]) for i in rows.by_video()[0]] == [
        ("Who?", None, 1),
        ("Which?", PETS, None),
    ]
    assert not rows.is_single


def test_one_row_and_uneven_columns():
    rows = Rows(pd.Series({"video": SAMPLE, "question": "Who?"}), {"options": {"B": "cat", "A": "dog"}})
    assert (rows.is_single, rows[0]["options"]) == (True, PETS)
    with pytest.raises(ValueError, match="one length"):
        Rows({"video": SAMPLE, "question": ["Who?", "Why?"]}, {})
