import json
import shutil
from collections import Counter

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import frame_times, placed, scenes, write_video

from videoscaffold.eval import load_data
from videoscaffold.processing.data.captions import Captioned, TimedCaption
from videoscaffold.processing.data.examples import exchange, to_chat
from videoscaffold.processing.data.labels import choice_of
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.times import Window
from videoscaffold.train import VideoCache, VideoCollator, load_examples
from videoscaffold.train.temporal import make_tasks, span_writer

ASKED = {"role": "user", "content": "Which, then?"}
ANSWERED = {"role": "assistant", "content": "red"}
ROW = {"video": "clips/red.mp4", "question": "Which, then?", "answer": "red"}
PARTS = [{"type": "video", "path": "clips/red.mp4"}, {"type": "text", "text": "Which, then?"}]
TURNS = [{"from": "human", "value": "<video>\nWhich, then?"}, {"from": "gpt", "value": "red"}]


def written(data, name, content):
    path = data.with_name(name)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def texts(dataset):
    return [tuple(message["content"][-1]["text"] for message in row["messages"]) for row in dataset]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", ROW),
        ("a.json", [ROW]),
        ("a.jsonl", [ROW]),
        ("a.json", [{**ROW, "answer": ["red", "crimson"], "start": float("nan"), "subtitles": ""}]),
        ("a.json", [{"video": "clips/red.mp4", "messages": [ASKED, ANSWERED]}]),
        ("a.json", [{"messages": [{"role": "user", "content": PARTS}, ANSWERED]}]),
        ("a.json", [{"video": "clips/red.mp4", "conversations": TURNS}]),
        ("a.csv", 'video,question,answer\nclips/red.mp4,"Which, then?",red\n'),
        ("a.CSV", "\ufeffMy data;;\r\n\r\n Video ;Question;ANSWER\r\nclips\\red.mp4;Which,\xa0then?; red\r\n;;\r\n"),
    ],
)
def test_every_layout_gives_the_same_chat(data, name, content):
    (row,) = load_examples(written(data, name, content))
    assert row["messages"] == exchange(str(data.parent / "clips" / "red.mp4"), "Which, then?", "red")


def test_parquet_with_embedded_bytes_and_a_videofolder(data, tmp_path):
    video = data.parent / "clips" / "red.mp4"
    datasets.Dataset.from_list([{**ROW, "video": {"bytes": video.read_bytes(), "path": None}}]).to_parquet(
        tmp_path / "a.parquet"
    )
    folder = tmp_path / "folder"
    folder.mkdir()
    shutil.copy(video, folder)
    (folder / "metadata.csv").write_text('file_name,question,answer\nred.mp4,"Which, then?",red\n')
    for source in (tmp_path / "a.parquet", folder):
        assert texts(load_examples(source)) == [("Which, then?", "red")]


@pytest.mark.parametrize(
    "cells", ["options\n{},red|blue", "options\n{},\"['red', 'blue']\"", "option_a,option_b\n{},red,blue"]
)
@pytest.mark.parametrize("answer", ["Blue", "B", "(b)"])
def test_options_and_answers_as_people_type_them(data, cells, answer):
    path = written(data, "b.csv", "video,question,answer," + cells.format(f"clips/red.mp4,Which?,{answer}"))
    assert texts(load_examples(path)) == [
        ("Question: Which?\nChoices:\nA. red\nB. blue\nAnswer with the letter.", "Answer: B")
    ]


@pytest.mark.parametrize(
    ("answer", "options"), [(1, ["1", "2"]), ("1", ["red", "blue"]), ("A", ["B", "A"]), ("C", ["x", "y"])]
)
def test_an_unclear_answer_is_never_guessed(answer, options):
    with pytest.raises(ValueError, match="of the options"):
        choice_of(answer, options)


def test_every_bad_row_is_named_by_its_line(data):
    rows = [ROW, {**ROW, "video": "gone.mp4"}, {"video": "clips/red.mp4"}, {**ROW, "video": "train.jsonl"}, 7]
    path = written(data, "bad.jsonl", "\n" + "\n".join(map(json.dumps, rows)))
    with pytest.raises(
        ValueError, match=r"(?s)line 3: .*gone\.mp4.*line 4: .*'question'.*line 5: .*format.*line 6: "
    ) as raised:
        load_examples(path)
    assert "line 2" not in str(raised.value)
    with pytest.raises(ValueError, match="line 2: 4 values for 3 columns"):
        load_examples(written(data, "bad.csv", "video,question,answer\nclips/red.mp4,Which, then?,red\n"))


@pytest.mark.parametrize(
    "row",
    [
        {**ROW, "start": "0:01", "end": 4, "subtitles": "a.srt"},
        {"video": ROW["video"], "conversations": TURNS, "start": 1, "end": "4s", "subtitles": "a.srt"},
        {"video": ROW["video"], "messages": [ASKED, ANSWERED], "start": 1, "end": 4, "subtitles": "a.srt"},
        {
            "messages": [{**ASKED, "content": [{**PARTS[0], "start": 1, "subtitles": "a.srt"}, PARTS[1]]}, ANSWERED],
            "start": 3,
            "end": 4,
        },
    ],
)
def test_training_and_evaluation_see_the_same_part_with_the_same_subtitles(data, row):
    subtitles = str(written(data, "a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHello\n"))
    (trained,), (item,) = load_examples(written(data, "a.jsonl", row)), load_data(data.with_name("a.jsonl")).items
    chat = exchange(item.video, "Which, then?", "red", start=1, end=4, subtitles=subtitles)
    assert trained["messages"] == to_chat(trained) == chat
    assert (item.start_seconds, item.end_seconds, item.subtitles) == (1, 4, subtitles)


@pytest.mark.parametrize("load", [load_examples, load_data])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({**ROW, "start": 4, "end": 1}, "before end"),
        ({**ROW, "subtitles": "gone.srt"}, r"gone\.srt"),
        ({**ROW, "subtitles": [1]}, "must be the path"),
        ({"videos": [ROW["video"]], "messages": [ASKED, ANSWERED]}, "'videos' would not be shown"),
        ({**ROW, "answer": "B", "picks": ["red", "blue"]}, "'picks' holds them"),
    ],
)
def test_training_and_evaluation_refuse_the_same_rows(data, load, row, cause):
    with pytest.raises(ValueError, match=cause):
        load(written(data, "a.jsonl", row))


def test_a_list_of_captions_or_frames_is_read_item_by_item(data):
    (item,) = load_data(written(data, "a.jsonl", {"video": ["1.png"], "caption": ["A cat.", "A pet."]})).items
    assert (item.video, item.answers) == ([str(data.with_name("1.png"))], ("A cat.", "A pet."))


def test_internvid_and_vidal(data):
    row = {"YoutubeID": "red", "Start_timestamp": "00:00:01.900", "End_timestamp": "00:00:05.000", "Caption": "A dog."}
    answers = {
        answer for _, answer in texts(load_examples(written(data, "i.jsonl", row), video_folder=data.parent / "clips"))
    }
    assert answers == {"A dog.", "from 0:02 to 0:05.", "A dog, from 0:02 to 0:05."}
    vidal = {"red": {"folder": "clips", "mplug": "rough", "polish_mplug": "smooth", "ofa": []}}
    assert [answer for _, answer in texts(load_examples(written(data, "v.json", vidal)))] == ["smooth"]


def test_frame_indices_count_sampled_frames_from_one():
    assert span_writer("frames", fps=0.5)(TimedCaption(0, 8, "")) == "from frame 1 to frame 4"


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5))
def test_the_four_tasks_are_balanced_and_lose_no_moment(counts):
    videos = [
        Captioned(row, [], [TimedCaption(t, t + 1, f"{row}-{t}") for t in range(n)]) for row, n in enumerate(counts)
    ]
    tasks = make_tasks(videos, span_writer("clock", 1), seed=0)
    assert list(Counter(task.kind for task in tasks).values()) == [sum(counts)] * 4
    assert len({task.answer for task in tasks if task.kind == "moment_captioning"}) == sum(counts)


def labelled(processor, batch, row=0):
    return processor.decode(batch["labels"][row][batch["labels"][row] != -100])


def test_loss_falls_on_every_answer_and_nothing_else(data, processor):
    chat = [
        *exchange(str(data.parent / "clips" / "red.mp4"), "Which?", "red"),
        ASKED,
        {"role": "assistant", "content": "blue"},
    ]
    batch = VideoCollator(processor)([{"messages": chat}, {"messages": [ASKED, ANSWERED]}])
    assert [labelled(processor, batch, row) for row in range(len(batch["labels"]))] == [
        f" {word}<end_of_utterance>\n" for word in ("red", "blue", "red")
    ]


def test_truncation_keeps_the_video_and_some_answer(data, processor, model):
    batch = VideoCollator(processor, max_length=2)([{**ROW, "video": str(data.parent / "clips" / "red.mp4")}])
    assert labelled(processor, batch) == " red"
    assert model(**placed(batch)).loss.isfinite()


def test_a_video_that_fails_later_is_reported_up_to_a_limit(processor, caplog):
    collator = VideoCollator(processor, max_skipped_videos=1)
    assert labelled(processor, collator([{**ROW, "video": "gone.mp4"}] * 2)) == ""
    assert "gone.mp4" in caplog.text
    with pytest.raises(ValueError, match=r"More than 1 videos.*lost\.mp4"):
        collator([{**ROW, "video": "lost.mp4"}])


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_row_is_trained_on_its_own_part_with_its_subtitles(model, processor, prompts, hints, tmp_path, is_cached):
    video, subtitles = write_video(tmp_path / "a.mp4", scenes(10, 10, 10), rate=1), tmp_path / "a.srt"
    subtitles.write_text("1\n00:00:12,000 --> 00:00:13,000\nInside\n\n2\n00:00:15,000 --> 00:00:16,000\nOutside\n")
    whole = {**ROW, "video": str(video)}
    collator = VideoCollator(processor, cache=VideoCache(tmp_path / "cache", model) if is_cached else None)
    rows = [{**whole, "start": "0:11", "end": 14, "subtitles": str(subtitles)}, {**whole, "start": 27}]
    model(**placed(collator(rows)))
    assert list(map(frame_times, prompts)) == [[11, 12, 13], [27, 28, 29]]
    assert [("[0:12] Inside" in prompt, "Outside" in prompt) for prompt in prompts] == [(True, False), (False, False)]


def test_each_answer_of_a_chat_is_trained_on_its_own_question_s_frames(model, processor, prompts, hints, tmp_path):
    video, turns = write_video(tmp_path / "a.mp4", scenes(*[10] * 5), rate=1), []
    for scene in range(5):
        hints[f"Scene {scene}?"] = Hint(subject="it", window=Window(10 * scene, 10 * scene + 10))
        turns += [{"from": "human", "value": f"Scene {scene}?"}, {"from": "gpt", "value": f"answer {scene}"}]
    batch = VideoCollator(processor)([{"video": str(video), "conversations": turns}])
    model(**placed(batch))
    assert [{seconds // 10 for seconds in frame_times(prompt)} for prompt in prompts] == [{scene} for scene in range(5)]
    for scene, prompt in enumerate(prompts):
        assert labelled(processor, batch, scene) == f" answer {scene}<end_of_utterance>\n"
        assert prompt.endswith(f"Scene {scene}?<end_of_utterance>\nAssistant: answer {scene}<end_of_utterance>\n")
