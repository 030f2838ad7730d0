"""Every row here is invented, in the layout of the benchmark's own files."""

import json
import math
import zipfile

import pytest
from datasets import Dataset

from videoscaffold.eval import load_benchmark, report, score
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


@pytest.mark.parametrize(("name", "file", "content", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_bad_row_and_a_second_copy_change_no_question(tmp_path, name, file, content, expected):
    write(tmp_path, "v.srt", "")
    write(tmp_path, file, content)
    good = load_benchmark(name, tmp_path).items
    if isinstance(content, str):
        content += "\n7\n"
    elif isinstance(content, list):
        content = [*content, dict.fromkeys(content[0]) if file.endswith("parquet") else {}]
    elif key := next((key for key in ("annotations", "database") if key in content), None):
        content = {key: [*content[key], {}] if key == "annotations" else {**content[key], "bad": {}}}
    else:
        content = {**content, "bad": {"d": [{}]}}
    for folder in (tmp_path, tmp_path / "copy"):
        write(folder, file, content)
    suite = load_benchmark(name, tmp_path)
    assert suite.items == good
    assert len(suite.bad_rows) == (0 if (name, file) == ("lvu", "test.json") else 1)  # there, a video of no task


def test_every_report_says_what_the_score_lacks(tmp_path):
    row = {**ASKED, "video": "v.mp4", "candidates": PETS, "answer": "a dog"}
    suite = load_benchmark("mvbench", write(tmp_path, "fine_grained_pose.json", [row, {**row, "answer": "a fox"}, row]))
    result = score(suite, [{"reply": "B"}, {"error": "gone", "is_missing": True, "video": "v.mp4"}])
    result |= {"protocol": "", "output_dir": ""}
    assert result["accuracy"] == 0.5
    for text in (report.describe(result), report.compare({"a": result, "b": result}), json.dumps(result)):
        assert text.count("1 of 2 items (in fine_grained_pose) lack their video") == 1
        assert "fine_grained_pose, row 2: the answer 'a fox'" in text
        assert "over 2 questions, and the published benchmark has 4000" in text


def test_mvbench_is_read_from_the_revision_that_has_its_videos(tmp_path, monkeypatch):
    rows, asked = Dataset.from_list([{**ASKED, "video": "v.mp4", "candidates": PETS, "answer": "a dog"}]), set()
    monkeypatch.setattr(annotations, "load_dataset", lambda *_, split, revision: asked.add(revision) or rows)
    monkeypatch.setattr(
        annotations, "snapshot_download", lambda _, repo_type, revision: asked.add(revision) or tmp_path
    )
    assert (len(load_benchmark("mvbench").items), asked) == (20, {"video"})


@pytest.mark.parametrize(
    ("name", "file", "variant", "row"),
    [
        ("streamingbench", "questions_real", "_stream", {"video_path": "v.mp4", "questions": [LIVE]}),
        ("lvbench", "lvbench_clean", "_sport", {"video": "v", "question": TYPED, "answer": "B"}),
    ],
)
def test_variants_beside_the_annotations_are_not_counted(tmp_path, name, file, variant, row):
    write(tmp_path, f"{file}.json", [row, row])
    write(tmp_path, f"{file}{variant}.json", [row])
    assert len(load_benchmark(name, tmp_path).items) == 2


def test_a_split_chooses_the_local_file(tmp_path):
    for split in ("test", "val"):
        write(tmp_path, f"qa_{split}.json", [{**ASKED, "answer": split, "video": "v"}])
    assert [load_benchmark("msvd-qa", tmp_path, split=s).items[0].answers for s in (None, "val")] == [
        ("test",),
        ("val",),
    ]


@pytest.mark.parametrize(
    "options",
    [
        ["A. Ann", "who sings", "B. Bob", "C. Cy", "D. Di"],
        ["A. Ann, who sings", "C. Cy", "B. Bob", "D. Di"],
        ["A. A.Ann, who sings", "B. B.Bob", "C.Cy", "D. Di"],
    ],
)
def test_streamingbench_s_letters_name_the_options_that_carry_them(tmp_path, options):
    file = write(tmp_path, "questions_omni.json", [{"video_path": "v", "questions": [{**LIVE, "options": options}]}])
    (item,) = load_benchmark("streamingbench", file).items
    assert (item.options, item.answers) == (("Ann, who sings", "Bob", "Cy", "Di"), ("Bob",))


def test_options_that_are_letters_themselves(tmp_path):
    lettered = write(tmp_path, "a.json", [{**MME, "options": ["A. B", "B. A"]}])
    plain = write(tmp_path, "character_order.json", [{**MME, "video": "v", "candidates": ["B", "A"]}])
    assert load_benchmark("video-mme", lettered).items[0].answers == ("A",)
    assert load_benchmark("mvbench", plain).items[0].answers == ("B",)


def test_an_ovo_row_whose_answer_contradicts_its_index_is_bad(tmp_path):
    row = {**ASKED, "task": "EPM", "video": "v", "realtime": 3, "options": PETS, "answer": "a dog", "gt": 1}
    suite = load_benchmark("ovo-bench", write(tmp_path, "ovo.json", [row, {**row, "gt": 0}]))
    assert (len(suite.items), "row 2: its answer is 'a dog'" in suite.bad_rows[0]) == (1, True)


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
    monkeypatch.setattr(annotations, "snapshot_download", lambda name, **options: name)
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
