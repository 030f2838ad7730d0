"""The pipeline, `generate` and the collator put the same prompt to the backbone."""

import pytest
import torch
from support import encode, placed, scenes, write_video

from videoscaffold.modeling_videoscaffold.backbone.reader import BackboneReader
from videoscaffold.modeling_videoscaffold.retrieval.gather import Gatherer
from videoscaffold.processing.messages import said
from videoscaffold.processing.questions import Question
from videoscaffold.train import VideoCache, VideoCollator

CHAT = [("What is shown at 0:12?", "A pattern."), ("What colour is it?", "Red.")]
CASES = {
    "plain": {"question": "What colour is the wall?"},
    "overview": {"question": "Describe the video."},
    "options": {"question": "Which animal is shown?", "options": ["a cat", "a dog"]},
    "typed options": {"question": "Which animal is shown? (a) a cat (b) a dog"},
    "timed": {"question": "What is shown at 0:12?"},
    "window": {"question": "Who is there?", "start": 8, "end": 14},
    "subtitles": {"question": "What is the password?", "subtitles": "words.vtt"},
    "count": {"question": "How many times does the cat appear?"},
    "when": {"question": "When does the cat appear?"},
    "follow-up": {"question": "And why is it so?", "history": CHAT},
    "new subject": {"question": "What is shown at 0:02?", "history": CHAT},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_path")
    write_video(folder / "a.mp4", scenes(6, 5, 7, 6), rate=1)
    (folder / "words.vtt").write_text("WEBVTT\n\n00:19.000 --> 00:21.000\nThe password is swordfish\n")
    return folder


def last_prompt(qa, run):
    """The ids and the pictures' features of the last prompt that reached the stock model."""
    seen = []

    def note(_, args, kwargs):
        if kwargs["input_ids"].shape[1] > 1:
            pictures = (kwargs.get("mm_encoder_outputs") or {}).get("image")
            ids, mask = kwargs["input_ids"][-1], kwargs.get("attention_mask")
            ids = (ids if mask is None else ids[mask[-1].bool()]).tolist()
            seen.append((ids, pictures.pooler_output[-1] if pictures else torch.zeros(0)))

    with qa.model.model.backbone.register_forward_pre_hook(note, with_kwargs=True), torch.no_grad():
        run()
    return seen[-1]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_all_roads_give_the_same_prompt(qa, folder, case, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    viewing = {key: case[key] for key in ("start", "end", "subtitles") if key in case}
    asking = {key: case[key] for key in ("options", "start", "end", "history") if key in case}
    stream = qa.watch("a.mp4", subtitles=case.get("subtitles"))
    served = last_prompt(qa, lambda: stream.ask(case["question"], choose=False, **asking))

    text = Question.parse(case["question"], case["options"]).prompt if "options" in case else case["question"]
    texts = [*(said for turn in case.get("history", ()) for said in turn), text]
    chat = [said(("user", "assistant")[index % 2], text) for index, text in enumerate(texts)]
    chat[0]["content"].insert(0, {"type": "video", "video": "a.mp4", **viewing})
    generated = last_prompt(qa, lambda: qa.model.generate(**encode(qa.processor, chat), max_new_tokens=1))
    assert generated[0] == served[0]
    torch.testing.assert_close(generated[1], served[1])

    is_chat = "history" in case
    row = (
        {"messages": [*chat, said("assistant", "a cat")]} if is_chat else {**case, "video": "a.mp4", "answer": "a cat"}
    )
    for cache in (None, VideoCache(tmp_path, qa.model)):
        batch = VideoCollator(qa.processor, cache=cache)([row])
        ids, features = last_prompt(qa, lambda batch=batch: qa.model(**placed(batch)))
        assert ids == served[0] + batch["labels"][-1][batch["labels"][-1] >= 0].tolist()
        torch.testing.assert_close(features, served[1])
    assert ("swordfish" in qa.processor.decode(served[0])) == ("subtitles" in case)


def test_an_option_is_chosen_where_its_letter_is_trained(qa, folder, monkeypatch):
    monkeypatch.setattr(BackboneReader, "is_local", False)  # so that the options in their own order are read last
    row = {**CASES["options"], "video": str(folder / "a.mp4")}
    served, _ = last_prompt(qa, lambda: qa(row))
    trained, _ = last_prompt(qa, lambda: qa.model(**placed(VideoCollator(qa.processor)([{**row, "answer": "a dog"}]))))
    assert trained[: len(served)] == served
    assert qa.processor.decode(trained[len(served)]) == " B"


def test_a_when_that_is_not_found_is_still_trained_with_frames(qa, folder, monkeypatch):
    monkeypatch.setattr(Gatherer, "locate", lambda *_: ([], None))
    row = {**CASES["when"], "video": str(folder / "a.mp4"), "answer": "From 0:06 to 0:11."}
    assert qa(row) == {"answer": "I did not find that in the video.", "evidence": [], "found": False, "confidence": 0.9}
    assert len(last_prompt(qa, lambda: qa.model(**placed(VideoCollator(qa.processor)([row]))))[1])


def test_an_answer_s_label_follows_its_options_into_the_prompt(qa, folder):
    messages = [said("user", "Which is it? 1) cat 2) dog"), said("assistant", "2) dog")]
    batch = VideoCollator(qa.processor)([{"video": str(folder / "a.mp4"), "messages": messages}])
    assert "B. dog\nAnswer with the letter.<end_of_utterance>\nAssistant: B) dog" in qa.processor.decode(
        batch["input_ids"][0]
    )


def test_a_subtitle_never_points_at_a_frame_outside_the_window(qa, folder):
    reply = qa(folder / "a.mp4", "Which password is swordfish?", subtitles=folder / "words.vtt", end=20)
    _, features = last_prompt(
        qa, lambda: qa(folder / "a.mp4", "Which password is swordfish?", subtitles=folder / "words.vtt", end=20)
    )
    assert reply["evidence"][0].items() >= {"start": 19, "end": 21}.items()
    torch.testing.assert_close(
        features, last_prompt(qa, lambda: qa(folder / "a.mp4", "Who is there?", start=19, end=20))[1]
    )
