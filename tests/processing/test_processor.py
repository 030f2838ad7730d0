import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, chat, encode, scenes

from videoscaffold.processing.messages import text_of
from videoscaffold.processing.questions import Question


@given(st.lists(st.sampled_from(["word", "mouse.", "why?", "\n", "x7q9z3"]), max_size=300), st.integers(0, 300))
def test_no_part_of_a_long_question_is_cut(processor, words, place):
    words.insert(place, "giraffe")
    ids = processor.query_ids(Question(" ".join(words)).queries)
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
        (asked,) = inputs["pixel_values_videos"].rows
        assert list(map(text_of, asked.chat)) == ["Who is it?"]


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
    assert inputs["pixel_values_videos"].rows[0].chat[0]["content"][0]["video"].name == SAMPLE


def test_a_video_is_never_dropped_silently(processor):
    with pytest.raises(ValueError, match="needs one of"):
        encode(processor, [{"role": "user", "content": [{"type": "video", "file": SAMPLE}]}])
