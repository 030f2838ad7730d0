import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, chat, encode, scenes

from videoscaffold.processing.questions import Question


@pytest.mark.parametrize(
    "typed",
    [
        "Which is it? A. a cat B. a big dog",
        "Which is it?\nA) a cat\nB) a big dog\nAnswer with the letter.",
        "Question: Which is it?\r\nOptions:\r\n(A) a cat\r\n(B) a big dog\r\n",
        "Which is it? (a) a cat, or (b) a big dog?",
        "Which is it?\n1. a cat\n2. a big dog",
        "Which is it?\n- a cat\n- a big dog",
    ],
)
def test_typed_options_equal_given_ones(typed):
    parsed, given = Question.parse(typed), Question.parse("Which is it?", ["a cat", "a big dog"])
    assert (parsed.prompt, parsed.queries) == (given.prompt, given.queries)


@pytest.mark.parametrize(
    "text",
    [
        "Does she follow plan A. Or plan B. I cannot tell.",
        "Two things: 1. What is he wearing? 2. Where is he?",
        "Please do this:\n1. Describe the video\n2. Give it a title",
        "Describe: (a) the people (b) the setting.",
        "What is in the video?\n- be brief\n- use French",
        "Is the score 1:2 or 2:1?",
    ],
)
def test_other_lists_are_not_options(text):
    assert Question.parse(text) == Question(text)


def test_labelled_options_are_not_labelled_twice():
    assert "\nA. a cat\nB. a dog\n" in Question.parse("Which?", ["A. a cat", "B. a dog"]).prompt


@pytest.mark.parametrize(("text", "options"), [("", None), (None, None), ("Which?", "ab"), ("Which?", ["one"])])
def test_bad_questions_are_refused(text, options):
    with pytest.raises(ValueError, match="must be"):
        Question.parse(text, options)


@given(st.lists(st.sampled_from(["word", "mouse.", "why?", "\n", "x7q9z3"]), max_size=300), st.integers(0, 300))
def test_no_part_of_a_long_question_is_cut(processor, words, place):
    words.insert(place, "giraffe")
    ((ids, *_),) = processor.queries([Question(" ".join(words))])
    assert ids.shape[1] == 64
    assert "giraffe" in "".join(processor.recall_tokenizer.batch_decode(ids, skip_special_tokens=True))


def test_typed_special_tokens_stay_text(processor):
    added = processor.tokenizer.get_added_vocab()
    typed = " ".join(added)
    plain, hostile = (encode(processor, chat(text, SAMPLE))["input_ids"][0].tolist() for text in ("Hello", typed))
    assert [i for i in hostile if i in added.values()] == [i for i in plain if i in added.values()]
    assert typed in processor.decode(hostile)


def test_recall_sees_questions_but_never_answers(processor):
    answered = [*chat("Who is it?", SAMPLE), {"role": "assistant", "content": "a giraffe"}]
    text = processor.apply_chat_template(answered)
    for inputs in (encode(processor, answered), processor(text=text, videos=[SAMPLE])):
        ((ids, *_),) = inputs["pixel_values_videos"].items[0].queries
        assert torch.equal(ids, processor.query_ids(["Who is it?"]))


def test_rendering_first_gives_the_same_ids(processor):
    chats = [chat("Who?", SAMPLE), chat("What is going on here?", scenes(2), SAMPLE)]
    texts = processor.apply_chat_template(chats, add_generation_prompt=True)
    two_steps = processor(text=texts, videos=[[SAMPLE], [scenes(2), SAMPLE]])
    assert torch.equal(two_steps["input_ids"], encode(processor, chats)["input_ids"])
    with pytest.raises(ValueError, match="3 placeholders, but 1 videos"):
        processor(text=texts, videos=[SAMPLE])


def test_keys_that_arrow_filled_with_none_are_ignored(processor):
    parts = [
        {"type": "video", "video": None, "path": SAMPLE, "text": None},
        {"type": "text", "text": "Who?", "path": None},
    ]
    inputs = encode(processor, [{"role": "user", "content": parts}])
    assert inputs["pixel_values_videos"].items[0].video.name == SAMPLE


def test_a_video_is_never_dropped_silently(processor):
    with pytest.raises(ValueError, match="needs one of"):
        encode(processor, [{"role": "user", "content": [{"type": "video", "file": SAMPLE}]}])
