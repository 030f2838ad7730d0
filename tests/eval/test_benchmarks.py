"""Every row here is invented, in the layout of the benchmark's own files."""

import json
import math
import zipfile

import pytest
from datasets import Dataset

from videoscaffold.eval import load_benchmark, score
from videoscaffold.eval.benchmarks import annotations, catalogue

PETS, LETTERED = ["a cat", "a dog"], ["A. a cat", "B. a dog"]
ASKED = {"question": "Who sleeps?"}
MME = {
    **ASKED,
    "video_id": "001",
    "videoID": "v",
    "duration": "short",
    "task_type": "t",
    "options": LETTERED,
    "answer": "B",
}
LIVE = {"task_type": "t", **ASKED, "time_stamp": "1:10", "answer": "B", "options": LETTERED}
DOG = {"answers": ("a dog",), "options": tuple(PETS), "question": "Who sleeps?"}
TYPED = "Who sleeps?\n(A) a cat\n(B) a dog"

CASES = [
    ("msvd-qa", "qa_test.json", {"0": {**ASKED, "answer": "dog", "video": "v"}}, {"kind": "word", "answers": ("dog",)}),
    ("msrvtt-qa", "test_qa.json", [{**ASKED, "answer": "dog", "video": "v"}], {"answers": ("dog",)}),
    (
        "activitynet-qa",
        "qa_test.json",
        {"q": {"question": "who sleeps", "answer": "a dog", "answer_type": 8, "question_id": "q", "video": "w"}},
        {"question": "who sleeps? Answer in a word or two.", "tags": ("type 8",)},
    ),
    (
        "breakfast",
        "test.csv",
        "file_name,duration,action,class_id\nP01-cam01-P01_tea,9,friedegg,0\nP01-cam01-P01_tea,9,tea,1\n",
        {"answers": ("fried egg",), "options": ("fried egg", "tea")},
    ),
    (
        "coin",
        "COIN.json",
        {
            "database": {
                "x": {"class": "FoldAHat", "subset": "training"},
                "v": {"class": "FixTVStand", "subset": "testing"},
            }
        },
        {"answers": ("fix tv stand",), "options": ("fix tv stand", "fold a hat")},
    ),
    ("lvu", "genre/test.csv", "class_id class_name youtube_id imdb_id\n0 noir v tt1\n", {"groups": ("genre",)}),
    ("lvu", "test.json", {"v": {"subset": "test", "scene": "barn", "scene_answer": "(a)"}}, {"answers": ("barn",)}),
    (
        "mvbench",
        "json/action_sequence.json",
        [{**ASKED, "video": "v.mp4", "candidates": PETS, "answer": "a dog", "start": 1.5, "end": 4}],
        {**DOG, "start_seconds": 1.5, "end_seconds": 4, "groups": ("action_sequence",)},
    ),
    (
        "tempcompass",
        "caption_matching.json",
        {"v": {"action": [{"question": "Who sleeps?\nOption 1: a cat\nOption 2: a dog", "answer": "Option 2: a dog"}]}},
        {**DOG, "tags": ("caption_matching", "action")},
    ),
    ("tempcompass-captioning", "captioning.json", {"v": {"d": [{**ASKED, "answer": "B. x"}]}}, {"kind": "judged"}),
    ("video-mme", "test.parquet", [MME], {**DOG, "subtitles": None, "tags": ("short", "t")}),
    ("video-mme-subtitles", "test.parquet", [MME], DOG),
    (
        "mlvu",
        "1_plotQA.json",
        [{**ASKED, "video": "v.mp4", "candidates": PETS, "answer": "a dog", "question_type": "plotQA"}],
        {**DOG, "groups": ("plotQA",)},
    ),
    ("mlvu", "test.parquet", [{"video_name": "v.mp4", "question": TYPED, "answer": "B", "task_type": "t"}], DOG),
    (
        "mlvu-generation",
        "9_summary.json",
        [{**ASKED, "video": "v.mp4", "answer": "All do.", "question_type": "summary"}],
        {"kind": "judged"},
    ),
    (
        "lvbench",
        "video_info.meta.jsonl",
        json.dumps({"key": "v", "qa": [{"question": TYPED, "answer": "B", "question_type": ["p", "q"]}]}),
        {**DOG, "tags": ("p", "q")},
    ),
    (
        "streamingbench",
        "questions_real.json",
        [{"video_path": "./videos/v.mp4", "questions": [LIVE]}],
        {**DOG, "start_seconds": 0, "end_seconds": 70, "is_live": True},
    ),
    (
        "streamingbench-60s",
        "questions_sqa.json",
        [[{"video_path": "./videos/v.mp4", "questions": [{**LIVE, "options": PETS}]}]],
        {**DOG, "start_seconds": 10},
    ),
    (
        "ovo-bench",
        "ovo_bench_new.json",
        [{"task": "REC", "video": "set/v.mp4", "activity": "waving", "test_info": [{"realtime": 7, "count": 2}]}],
        {"kind": "count", "answers": ("2",), "end_seconds": 7, "groups": ("forward", "REC")},
    ),
    (
        "msvd-caption",
        "cap_test.json",
        {str(i): {"image_id": "v.avi", "video": "v", "caption": text} for i, text in enumerate(PETS)},
        {"answers": tuple(PETS)},
    ),
    ("msrvtt-caption", "cap_val.json", {"annotations": [{"image_id": "v", "caption": "x"}]}, {"answers": ("x",)}),
    ("charades-sta", "charades_sta_test.txt", "v 1.5 4##a dog sleeps.\n", {"answers": (((1.5, 4),))}),
]


def write(folder, name, content):
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        Dataset.from_list(content).to_parquet(file)
    else:
        file.write_text(content if isinstance(content, str) else json.dumps(content))
    return file


@pytest.mark.parametrize(("name", "file", "content", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_local_copy_is_read_and_its_videos_are_found(tmp_path, name, file, content, expected):
    videos = [write(tmp_path, f"data/{video}", "") for video in ("v.MP4", "v_w.mkv", "P01/cam01/P01_tea.avi")]
    subtitles = write(tmp_path, "subtitle/v.srt", "")
    write(tmp_path, file, content)
    item = load_benchmark(name, tmp_path).items[0]
    assert {key: getattr(item, key) for key in expected} == expected
    assert item.video in map(str, videos)
    assert item.subtitles == (str(subtitles) if "subtitles" in name else None)


def test_every_benchmark_has_a_case():
    assert {case[0] for case in CASES} == set(catalogue.BENCHMARKS)


def test_mvbench_s_task_decides_between_videos_of_one_name_and_cut_clips_are_not_cut_again(tmp_path):
    row = {**ASKED, "video": "v.mp4", "candidates": PETS, "answer": "a dog", "start": 1, "end": 4}
    file, cut = write(tmp_path, "action_localization.json", [row]), write(tmp_path, "sta/sta_video_segment/v.mp4", "x")
    (item,) = load_benchmark("mvbench", file).items
    assert (item.video, item.end_seconds) == (str(cut), math.inf)
    write(tmp_path, "other/v.mp4", "xx")
    with pytest.raises(ValueError, match="could be"):
        load_benchmark("mvbench", file)
    whole = write(tmp_path, "sta/sta_video/v.mp4", "xxx")
    assert load_benchmark("mvbench", file).items[0].video == str(whole)


def test_a_hub_dataset_s_rows_and_archives_are_read(tmp_path, monkeypatch):
    write(tmp_path, "data/test-00000-of-00001.parquet", [MME])
    with zipfile.ZipFile(tmp_path / "videos.zip", "w") as archive:
        archive.writestr("data/v.mp4", "x")
    monkeypatch.setitem(
        catalogue.BENCHMARKS,
        "video-mme",
        catalogue.BENCHMARKS["video-mme"]._replace(hub=annotations.Hub(str(tmp_path))),
    )
    monkeypatch.setattr(annotations, "snapshot_download", lambda name, repo_type: name)
    (item,) = load_benchmark("Video-MME").items
    with open(item.video) as video:  # noqa: PTH123
        assert (video.read(), item.answers) == ("x", ("a dog",))


@pytest.mark.parametrize(("first_yes", "accuracy"), [(7, 0), (8, 1), (12, 1), (13, 0)])
def test_a_proactive_question_is_right_if_the_first_yes_is_within_two_seconds(tmp_path, first_yes, accuracy):
    row = {**LIVE, "time_stamp": "0:00:05", "ground_truth_time_stamp": "0:00:10", "ground_truth_output": "Goal"}
    file = write(tmp_path, "questions_proactive.json", [{"video_path": "v.mp4", "questions": [row]}])
    suite = load_benchmark("streamingbench", file)
    result = score(suite, [{"reply": "Yes" if item.end_seconds >= first_yes else "No"} for item in suite.items])
    assert (result["accuracy"], result["count"]) == (accuracy, 1)


def test_the_wrong_file_and_the_wrong_name_are_named(tmp_path):
    with pytest.raises(ValueError, match="not in mlvu's format"):
        load_benchmark("mlvu", write(tmp_path, "a.json", [{"x": 1}]))
    with pytest.raises(ValueError, match="charades-sta"):
        load_benchmark("charade")
