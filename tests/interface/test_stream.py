import json
import threading
from itertools import pairwise

import numpy as np
import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import assert_same_memory, frame_times, pushed, scenes, write_video
from transformers import TextIteratorStreamer, pipeline

from videoscaffold import ForgottenError
from videoscaffold.exporting import chapters
from videoscaffold.modeling_videoscaffold.events.pixels import open_jpeg
from videoscaffold.modeling_videoscaffold.retrieval import locating
from videoscaffold.processing import Video
from videoscaffold.processing.hints import Hint
from videoscaffold.timeline import draw_timeline


@settings(max_examples=8)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_pushed_one_by_one_equals_watched_whole(qa, lengths):
    frames = scenes(*lengths, seed=sum(lengths))
    assert_same_memory(pushed(qa, frames), qa.watch(frames))


def test_two_interleaved_streams_do_not_mix(qa):
    videos, streams = (scenes(5, 7, seed=1), scenes(2, 3, 7, seed=2)), (qa.stream(), qa.stream())
    for seconds, pair in enumerate(zip(*videos, strict=True)):
        for stream, frame in zip(streams, pair, strict=True):
            stream.push(frame, seconds)
            stream.ask("Who?", max_new_tokens=1)
    for stream, frames in zip(streams, videos, strict=True):
        alone = pushed(qa, frames)
        assert_same_memory(stream, alone)
        assert stream.ask("Who?", follow_up=False) == alone.ask("Who?")


def test_asking_while_another_thread_pushes(qa):
    frames, stream = scenes(*[7] * 30), pushed(qa, scenes(1))
    thread = threading.Thread(target=lambda: [stream.push(frame, t) for t, frame in enumerate(frames[1:], 1)])
    thread.start()
    while thread.is_alive():
        before = stream.seconds
        assert before <= stream.ask("What is happening now?")["evidence"][-1]["end"] <= stream.seconds
    assert_same_memory(stream, pushed(qa, frames))


def test_a_reused_buffer_is_safe_to_push(qa):
    frames, buffer, stream = scenes(2, 2), np.empty((64, 64, 3), np.uint8), qa.stream()
    for seconds, frame in enumerate(frames):
        buffer[:] = frame
        stream.push(buffer, seconds)
    assert_same_memory(stream, pushed(qa, frames))


@pytest.mark.parametrize(("pixels", "seconds"), [(scenes(1)[0], 1), (scenes(1)[0], float("nan")), (np.zeros(3), 9)])
def test_a_bad_frame_is_refused_and_loses_nothing(qa, pixels, seconds):
    stream = pushed(qa, scenes(3))
    with pytest.raises(ValueError, match=r"time|must be"):
        stream.push(pixels, seconds)
    assert_same_memory(stream, pushed(qa, scenes(3)))


def test_an_empty_stream(qa):
    stream = qa.stream()
    assert stream.events() == stream.locate("a dog") == []
    with pytest.raises(ValueError, match="no frames yet"):
        stream.ask("Who?")


@pytest.mark.parametrize(
    ("question", "window", "first", "last"),
    [
        ("What is happening now?", {}, 60, 62),
        ("What is shown at 0:30?", {}, 30, 33),
        ("What is shown at 0:30?", {"start": 40, "end": "0:45"}, 40, 45),
        ("What happens in the last 4 seconds?", {}, 58, 62),
    ],
)
def test_only_the_named_time_is_read(qa, question, window, first, last):
    evidence = qa.watch(scenes(30, 30, 2)).ask(question, **window)["evidence"]
    assert (min(span["start"] for span in evidence), max(span["end"] for span in evidence)) == (first, last)


def test_a_time_past_the_end_is_named(qa):
    stream = qa.watch(scenes(3))
    with pytest.raises(ValueError, match=r"150 s.*ends at 3 s"):
        stream.ask("Who?", start="2:30")
    with pytest.warns(UserWarning, match=r"465 s.*ends at 3 s"):
        assert len(stream.ask("Why does the train leave at 7:45?")["evidence"]) == 3


@pytest.mark.parametrize("question", ["Who?", "Who? A. a cat B. a dog", "When does the dog appear?"])
def test_every_kind_of_answer_can_be_streamed(qa, question):
    streamer = TextIteratorStreamer(qa.processor.tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=5)
    reply = qa.watch(scenes(3)).ask(question, streamer=streamer)
    assert "".join(streamer).strip() == reply["answer"]


def test_subtitles_are_recalled_by_word_and_never_from_the_future(qa, prompts, tmp_path):
    cues = {10: "Nice weather <end_of_utterance>", 70: "The password is swordfish", 200: "The new password is pike"}
    subtitles = pysubs2.SSAFile()
    subtitles.extend(pysubs2.SSAEvent(1000 * t, 1000 * t + 2000, text=text) for t, text in cues.items())
    subtitles.save(tmp_path / "a.srt")
    stream = qa.watch(scenes(100), subtitles=tmp_path / "a.srt")

    assert stream.ask("Whose password is swordfish?")["evidence"] == [
        {"start": 70, "end": 72, "source": "subtitles", "text": cues[70]}
    ]
    assert frame_times(prompts[-1]) == [71]
    assert "[1:10] The password is swordfish" in prompts[-1]
    assert "pike" not in prompts[-1]
    assert "weather" not in prompts[-1]
    stream.ask("What is said at 0:11?")
    assert "Nice weather" in prompts[-1]
    assert prompts[-1].count("<end_of_utterance>") <= 2
    assert [(s["start"], s["end"]) for s in stream.locate("swordfish") if s["source"] == "subtitles"] == [(70, 72)]


def test_exports(qa, tmp_path):
    stream = qa.watch(scenes(3, 4, 5))
    for name in ("tree.json", "chapters.vtt", "tree.png"):
        stream.export(tmp_path / name)
    assert json.loads((tmp_path / "tree.json").read_text())["levels"] == [stream.events(level) for level in (1, 2, 3)]
    assert [(cue.start, cue.end) for cue in pysubs2.load(tmp_path / "chapters.vtt")] == [
        (0, 3e3),
        (3e3, 7e3),
        (7e3, 12e3),
    ]
    assert Image.open(tmp_path / "tree.png").size == (1320, 484)
    assert all(event["caption"] for event in stream.events(captions=True))
    with pytest.raises(ValueError, match=r"\[1, 2, 3\], got 0"):
        stream.events(0)


def test_a_caption_cannot_break_out_of_its_chapter():
    text = chapters([{"start": 0, "end": 3661.5, "caption": "<b>a</b>\n\n00:01.000 --> 00:02.000"}])
    cue = "1\n00:00:00.000 --> 01:01:01.500\n&lt;b&gt;a&lt;/b&gt; 00:01.000 --&gt; 00:02.000\n"
    assert text == f"WEBVTT\n\nNOTE chapters\n\n{cue}"


def test_memory_stays_within_its_budget_and_the_tree_stays_whole(load, processor):
    qa = pipeline("video-qa", model=load(memory_budget_mb=1), processor=processor, max_new_tokens=1)
    rng = np.random.default_rng(0)
    stream = qa.stream()
    for seconds, frame in enumerate(scenes(*rng.integers(1, 4, 700))):
        stream.push(frame, seconds)
        assert stream.memory.pictures.stored_bytes < 1e6 * 13 / 16
    memory = stream.memory.pictures
    counted = memory.stored_bytes
    memory.recount()
    assert memory.stored_bytes == counted
    assert [moment.start_seconds for moment in memory.moments[-4:]] == list(range(seconds - 3, seconds + 1))
    levels = [stream.events(level) for level in (1, 2, 3)]
    for events, parents in zip(levels, [*levels[1:], None], strict=True):
        assert [event["start"] for event in events] == [0] + [event["end"] for event in events[:-1]]
        assert not parents or all(
            parents[e["parent"]]["start"] <= e["start"] < e["end"] <= parents[e["parent"]]["end"] for e in events
        )
    assert stream.ask("Summarise it")["evidence"]
    start, end = max(
        ((a.end_seconds, b.start_seconds) for a, b in pairwise(memory.moments)), key=lambda gap: gap[1] - gap[0]
    )
    with pytest.raises(ForgottenError):
        stream.locate("a dog", start=start + 2, end=end)
    with pytest.raises(ForgottenError):
        stream.ask("Who?", start=start + 2, end=end)


def test_a_rare_short_event_outlives_what_is_common(load, processor):
    qa = pipeline("video-qa", model=load(memory_budget_mb=1), processor=processor)
    common, rare = scenes(20, 20, 20), scenes(2, seed=9)
    frames = common + rare + common * 25
    stream = qa.watch(frames)
    moments = stream.memory.pictures.moments
    assert len(moments) < len(frames) / 4
    assert any(60 <= moment.start_seconds < moment.end_seconds <= 62 for moment in moments)
    assert_same_memory(stream, pushed(qa, frames))


def test_a_finished_stream_answers_as_a_watched_video_and_can_go_on(qa, tmp_path):
    video = Video(write_video(tmp_path / "a.mp4", scenes(150, 155)))
    stream, watched = qa.stream(), qa.watch(video.source)
    stream.extend(video)
    assert (stream.seconds, stream.memory.pictures.is_live) == (31, True)
    assert 30 in [span["start"] for span in stream.ask("Who?")["evidence"]]
    stream.finish(video)
    stream.finish()
    assert (stream.seconds, stream.memory.pictures.is_live, stream.memory.file) == (30.5, False, watched.memory.file)
    assert stream.ask("Who?", follow_up=False) == watched.ask("Who?")
    stream.push(scenes(1)[0], 40)
    assert (stream.seconds, stream.memory.pictures.is_live) == (41, True)


def test_a_stream_that_begins_later_than_zero(qa, hints, prompts):
    stream = qa.stream()
    stream.extend(zip(scenes(10, 10), range(100, 120), strict=True))
    hints |= {"Start?": Hint("start", "Start?"), "When?": Hint("when", "a dog")}
    stream.ask("Start?")
    assert frame_times(prompts[-1]) == [100, 101, 102]
    assert "forgotten" not in stream.ask("When?")["answer"]
    assert min(span["start"] for span in stream.ask("Who?", end=105)["evidence"]) == stream.events()[0]["start"] == 100
    for use in (stream.ask, stream.locate):
        with pytest.raises(ValueError, match=r"about 20 s, but the picture begins at 100 s"):
            use("a dog", start=20, end=30)


@pytest.fixture(scope="module")
def forgetful(load, processor):
    """A stream of scenes that last five seconds each, and the starts of those of which no frame is left."""
    qa = pipeline("video-qa", model=load(memory_budget_mb=1), processor=processor, max_new_tokens=1)
    stream = qa.watch(scenes(*[5] * 300, size=128))
    kept = {moment.start_seconds // 5 * 5 for moment in stream.memory.pictures.moments}
    return stream, sorted(set(range(0, 1500, 5)) - kept)


def test_a_time_is_answered_from_its_own_scene_or_named_as_forgotten(forgetful, hints):
    stream, lost = forgetful
    for start in lost[:5]:
        with pytest.raises(ForgottenError, match=rf"\({start + 1} s\) to .* \({start + 4} s\)"):
            stream.ask("Who?", start=start + 1, end=start + 4)
    for moment in stream.memory.pictures.moments[:5]:
        start = moment.start_seconds // 5 * 5
        evidence = stream.ask("Who?", start=start, end=start + 5)["evidence"]
        assert {span["start"] // 5 * 5 for span in evidence} == {start}


def test_locate_warns_that_what_it_does_not_find_may_be_forgotten(forgetful, monkeypatch):
    monkeypatch.setattr(locating, "POSSIBLE_SCORE", 2)  # no cosine reaches it
    with pytest.warns(UserWarning, match="s are forgotten"):
        assert forgetful[0].locate("a dog") == []


def test_the_timeline_shows_no_other_frame_for_a_forgotten_one(qa):
    stream = qa.watch(scenes(3, 4, 5))
    moments = stream.memory.pictures.moments
    strip = draw_timeline([*moments[:3], *moments[7:]], [stream.events()], 0.4).axes[0]
    shown = [inset.images[0].get_array().tolist() for inset in strip.child_axes]
    assert shown == [np.array(open_jpeg(moments[index].picture)).tolist() for index in (0, 7)]


@pytest.mark.parametrize("replaced", ["never", "while watching", "afterwards"])
def test_edges_are_sought_only_in_the_very_file_that_was_watched(qa, tmp_path, monkeypatch, replaced):
    path, other = (write_video(tmp_path / f"{seed}.mp4", scenes(25, 30, 25, seed=seed)) for seed in range(2))
    sought, frames, stream = [], Video(path), qa.stream()
    monkeypatch.setattr(locating, "POSSIBLE_SCORE", -1)  # so that random weights find something
    monkeypatch.setattr(locating, "ORDINARY_SCORE", -1)
    monkeypatch.setattr(locating, "CERTAIN_SCORE", -1)
    monkeypatch.setattr(locating, "_refine", lambda _, video, __, clues: sought.append(video.source) or clues)
    for frame in frames:
        stream.push(*frame)
        if replaced == "while watching" and frame.seconds == 0:
            other.replace(path)
    stream.finish(frames)
    if replaced == "afterwards":
        other.replace(path)
    assert stream.locate("a dog")
    assert sought == [path] * (replaced == "never")


def test_a_reply_from_what_is_left_says_which_scenes_are_gone(load, processor):
    qa = pipeline("video-qa", model=load(memory_budget_mb=1, pointed_margin=9), processor=processor, max_new_tokens=1)
    stream = qa.watch(scenes(*[2] * 300))
    reply = stream.ask("Describe the video.")
    kept = [moment.start_seconds for moment in stream.memory.pictures.moments]
    assert not any(gap["start"] <= seconds < gap["end"] for gap in reply["forgotten"] for seconds in kept)
    assert reply["answer"].endswith("s are forgotten.)")
    with pytest.warns(UserWarning, match="no longer remembered"):
        assert stream.ask("Is there a guitar?", ["yes", "no"])["forgotten"] == reply["forgotten"]
    assert "forgotten" not in qa(scenes(2, 2), "Describe the video.")
