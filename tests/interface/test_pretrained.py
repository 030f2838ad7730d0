"""The default models, on the sample video: an astronaut, a rocket, a cat and a coffee, five seconds each."""

import pytest
from PIL import Image, ImageDraw, ImageFont
from support import SAMPLE, chat, encode
from transformers import pipeline

from videoscaffold.processing import read_frames

pytestmark = pytest.mark.pretrained


@pytest.fixture(scope="module")
def stream(real_qa):
    return real_qa.watch(SAMPLE)


def test_the_cuts_are_found(stream):
    starts = {event["start"] for event in stream.events()}
    assert starts >= {0, 5, 10, 15}
    assert len(starts) <= 5  # a zoom may count as a step


def test_a_pointed_question_is_answered_from_its_scene(stream):
    reply = stream.ask("What colour is the astronaut's suit?")
    assert "orange" in reply["answer"].lower()
    assert reply["evidence"] == [{"start": 0, "end": 5, "source": "picture"}]


def test_options_given_or_typed(stream):
    assert stream.ask("Which of these is in the video?", ["a horse", "a bus", "a cat", "a piano"])["choice"] == 2
    assert stream.ask("Which of these is in the video? (a) a horse (b) a bus (c) a cat")["answer"] == "c. a cat"


def test_the_end_of_a_long_question_still_points(stream):
    preamble = "I have been meaning to ask about this for a good while, and I hope that you can spare the time. " * 6
    assert stream.ask(f"{preamble}What colour is the coffee cup?", max_new_tokens=1)["evidence"][0]["start"] == 15


def test_a_summary_sees_every_scene(stream):
    evidence = stream.ask("Summarise it", max_new_tokens=1)["evidence"]
    assert {span["start"] // 5 for span in evidence} == {0, 1, 2, 3}


def test_generate_gives_the_pipeline_answer(real_qa, stream):
    inputs = encode(real_qa.processor, chat("What colour are the cat's eyes?", SAMPLE))
    new = real_qa.model.generate(**inputs, max_new_tokens=12)[0, inputs["input_ids"].shape[1] :]
    expected = stream.ask("What colour are the cat's eyes?", max_new_tokens=12)["answer"]
    assert real_qa.processor.decode(new, skip_special_tokens=True).strip() == expected


def test_locate_finds_edges_between_sampled_frames_and_nothing_absent(real_qa):
    stream = real_qa.watch(SAMPLE, fps=0.35)
    (found,) = stream.locate("a cat")
    assert (found["start"], found["end"]) == pytest.approx((10, 15), abs=0.1)
    assert stream.locate("a horse in a field") == []


def test_when_now_and_at_a_time(stream):
    assert stream.ask("When does the rocket on its launch pad appear?")["answer"] == "From 0:05 to 0:10."
    assert "cat" in stream.ask("What is shown at 0:12?", max_new_tokens=24)["answer"]
    assert "coffee" in stream.ask("What is happening now?", max_new_tokens=32)["answer"]


def test_what_is_only_spoken_can_be_asked(real_qa, tmp_path):
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n00:11.000 --> 00:13.000\nMy cat's name is Biscuit.\n")
    assert "Biscuit" in real_qa(SAMPLE, "What is the cat's name?", subtitles=tmp_path / "a.vtt")["answer"]


def test_a_follow_up_needs_no_flag_and_a_new_subject_is_not_dragged(real_qa):
    stream = real_qa.watch(SAMPLE)
    stream.ask("Which animal is shown?", max_new_tokens=8)
    assert stream.ask("What color is it?", max_new_tokens=1)["evidence"] == [
        {"start": 10, "end": 15, "source": "picture"}
    ]
    assert stream.ask("When does it appear?")["answer"] == "From 0:10 to 0:15."
    assert stream.ask("What is in the cup?", follow_up=True, max_new_tokens=1)["evidence"] == [
        {"start": 15, "end": 20, "source": "picture"}
    ]
    assert stream.ask("Can you tell me when the giraffe appears?")["evidence"] == []


def test_a_time_on_a_sign_is_read_and_not_located(real_qa):
    sign = Image.new("RGB", (640, 360), "white")
    ImageDraw.Draw(sign).text((120, 100), "SHOP\nOpens at 9:00", "black", ImageFont.load_default(60))
    frames = [frame.pixels for frame in read_frames(SAMPLE)][:10] + [sign] * 3
    assert "9" in real_qa(frames, "When does the shop open?", max_new_tokens=24)["answer"]


def test_a_backbone_of_another_family_answers_and_judges_by_its_own_scale():
    stream = pipeline("video-qa", model="HuggingFaceTB/SmolVLM-256M-Instruct").watch(SAMPLE)
    assert "orange" in stream.ask("What colour is the astronaut's suit?")["answer"].lower()
    cat = stream.memory.pictures.moments[12]
    assert [stream.reader.sees(stream.memory, cat, text) for text in ("a cat", "a bus")] == [True, False]


def test_a_follow_up_can_turn_to_a_new_subject_or_a_later_time(real_qa):
    stream = real_qa.watch(SAMPLE)

    def scenes_read(question):
        return {span["start"] // 5 for span in stream.ask(question, max_new_tokens=4)["evidence"]}

    assert [scenes_read(text) for text in ("What colour is the cup?", "What about the cat?")] == [{3}, {2}]
    assert [scenes_read(text) for text in ("What is shown at 0:02?", "And 5 seconds later?")] == [{0}, {1}]
    assert scenes_read("What is shown at 0:02 and at 0:17?") == {0, 3}
    assert scenes_read("What is shown in the middle of the video?") == {2}
    assert scenes_read("Was passiert in den letzten 5 Sekunden?") == {3}
    assert stream.ask("Which comes first?", ["a cup", "an astronaut", "a cat"])["choice"] == 1


def test_int8_weighs_options_as_float32_does(real_qa, monkeypatch):
    def chances():
        real_qa(SAMPLE, "What is in the cup?", ["coffee", "tea", "soup", "milk"], start=17, end=18)
        return weighed.pop().softmax(0)

    weighed, weigh = [], type(real_qa.reader).weigh
    monkeypatch.setattr(type(real_qa.reader), "weigh", lambda *args: weighed.append(weigh(*args)) or weighed[-1])
    fast = chances()
    for name in ("int8_vision", "pack_language_model"):
        monkeypatch.setattr(real_qa.model.config, name, False)
    assert 0 < (fast - chances()).abs().max() < 0.1


def test_what_is_not_there_is_denied_and_what_is_there_is_not(real_qa):
    stream = real_qa.watch(SAMPLE)
    absent, there = (stream.ask(f"What colour is the {thing}?", follow_up=False) for thing in ("tractor", "cup"))
    assert (absent["found"], absent["answer"], absent["evidence"]) == (
        False,
        "I did not find any tractor in the video.",
        [],
    )
    assert (there["found"], stream.locate("a dog")) == (True, [])
    assert [stream.ask(f"Is there a {thing}?")["answer"] for thing in ("cat", "dog")] == ["Yes.", "No."]
    chosen = stream.ask("Which animal is shown?", ["a dog", "a cat", "a fish"])
    assert chosen["confidence"] == pytest.approx(chosen["probabilities"][1], abs=0.001)
    assert chosen["confidence"] > 0.7
    lines = stream.ask("Summarise this video.")["answer"].splitlines()
    assert [line[:9] for line in lines] == ["0:00-0:05", "0:05-0:10", "0:10-0:15", "0:15-0:20"]
    assert "cat" in lines[2]
