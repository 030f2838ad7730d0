import pytest
from support import frame_times, scenes

from videoscaffold.conversation import KEPT_TURNS
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.times import Window

FIRST, FOLLOW_UP, UNRELATED = "What is shown at 0:32?", "What colour is it?", "What is shown at 1:10?"
VIDEO = scenes(30, 30, 30)


@pytest.fixture(autouse=True)
def wordings(hints):
    for text, seconds in ((FIRST, 32), (UNRELATED, 70)):
        hints[text] = Hint(subject=text, window=Window(seconds, is_instant=True))
    hints[FOLLOW_UP] = Hint(subject=FOLLOW_UP, follows=True)


def test_a_follow_up_reads_the_earlier_turn_and_its_evidence_with_no_flag(qa, prompts):
    stream = qa.watch(VIDEO)
    first = stream.ask(FIRST)
    assert stream.ask(FOLLOW_UP)["evidence"][: len(first["evidence"])] == first["evidence"]
    assert set(frame_times(prompts[0])) <= set(frame_times(prompts[-1]))
    assert (
        f"{FIRST}<end_of_utterance>\nAssistant: {first['answer']}<end_of_utterance>\nUser: {FOLLOW_UP}" in prompts[-1]
    )


@pytest.mark.parametrize("follow_up", [None, True])
def test_an_unrelated_question_is_asked_as_if_it_were_the_first(qa, prompts, follow_up):
    stream = qa.watch(VIDEO)
    stream.ask(FIRST)
    assert stream.ask(UNRELATED, follow_up=follow_up) == qa(VIDEO, UNRELATED)
    assert prompts[-2] == prompts[-1]


def test_the_flag_and_a_history_keep_the_words_but_drag_no_frames(qa, prompts):
    stream = qa.watch(VIDEO)
    first = stream.ask(FIRST)
    flagged = stream.ask("Why?", follow_up=True)
    assert flagged["evidence"] == qa(VIDEO, "Why?")["evidence"] != first["evidence"]
    assert qa.watch(VIDEO).ask("Why?", history=[(FIRST, first["answer"])]) == flagged
    assert FIRST in prompts[-1]
    stream.ask("Why?")
    assert FIRST not in prompts[-1]


def test_a_doubtful_follow_up_reads_the_earlier_evidence_ahead_of_its_own(qa, hints):
    hints["What is he wearing?"], stream = Hint(may_follow=True), qa.watch(VIDEO)
    first, alone = stream.ask(FIRST)["evidence"], qa(VIDEO, "What is he wearing?")["evidence"]
    assert stream.ask("What is he wearing?")["evidence"] == first + [span for span in alone if span not in first]


def test_rows_of_one_call_never_follow_each_other(qa, prompts):
    replies = qa([{"video": VIDEO, "question": text} for text in (FIRST, FOLLOW_UP)])
    assert FIRST not in prompts[-1]
    assert replies[1] == qa(VIDEO, FOLLOW_UP)


def test_a_saved_stream_keeps_each_turn_s_evidence(qa, hints, tmp_path):
    stream = qa.watch(VIDEO)
    first = stream.ask(FIRST)
    stream.ask(FOLLOW_UP)
    stream.save(tmp_path)
    del hints[FIRST]  # so that gathering it again would find something else
    resumed = qa.resume(tmp_path)
    assert resumed.conversation == stream.conversation
    assert [bool(turn.clues) for turn in resumed.conversation.turns] == [True, True]
    assert resumed.ask(FOLLOW_UP)["evidence"][0] == first["evidence"][0]


def test_a_long_conversation_keeps_its_last_turns_and_its_subject(qa):
    stream = qa.watch(VIDEO)
    first, *_, last = (stream.ask(text, max_new_tokens=1) for text in [FIRST, *[FOLLOW_UP] * (KEPT_TURNS + 1)])
    assert (len(stream.conversation.turns), last["evidence"][0]) == (KEPT_TURNS, first["evidence"][0])
