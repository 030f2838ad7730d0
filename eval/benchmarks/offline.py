"""Reads the annotations of benchmarks that show a whole video, in their own layouts and in the usual conversions."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from videoscaffold.processing.data.examples import answer_to
from videoscaffold.processing.questions import Question

from ..items import CAPTION_QUESTION, YES_NO, Item, item_of
from .annotations import Part

Parts = Sequence[Part]

BREAKFAST_NAMES = {"cereals": "cereal", "friedegg": "fried egg", "scrambledegg": "scrambled egg", "salat": "salad"}
LVU_QUESTIONS = {
    "relationship": "What is the relationship between the people in this film?",
    "way_speaking": "How do the people in this film speak?",
    "scene": "Where does this scene take place?",
    "director": "Who directed this film?",
    "genre": "What is this film's genre?",
    "writer": "Who wrote this film?",
    "year": "Which class of release years is this film in?",
}
MVBENCH_FOLDERS = {
    "star/Charades_v1_480": ("action_sequence", "action_prediction", "object_interaction"),
    "sta/sta_video": ("action_localization",),
    "clevrer/video_validation": (
        "moving_count",
        "moving_direction",
        "moving_attribute",
        "counterfactual_inference",
        "object_existence",
    ),
    "perception/videos": ("character_order", "object_shuffle", "state_change", "action_count"),
    "ssv2_video": ("action_antonym",),
    "Moments_in_Time_Raw/videos": ("fine_grained_action",),
    "FunQA_test/test": ("unexpected_action",),
    "scene_qa/video": ("scene_transition",),
    "nturgbd": ("fine_grained_pose",),
    "vlnqa": ("egocentric_navigation",),
    "tvqa/frames_fps3_hq": ("episodic_reasoning",),
}
MVBENCH_TASKS = {task: folder for folder, tasks in MVBENCH_FOLDERS.items() for task in tasks}
TEMPCOMPASS_TYPES = ("multi-choice", "yes_no", "caption_matching", "captioning")


def rows_of(parts: Parts) -> Iterator[dict[str, Any]]:
    """The rows of lists, and of dicts keyed by an id, which becomes the row's "key"."""
    for part in parts:
        if isinstance(part.data, dict):
            yield from ({"key": key, **row} for key, row in part.data.items())
        else:
            yield from part.data


def choice(video: str, text: str, options: Sequence[str] | None, answer: str, **fields: Any) -> Item:
    """`answer` is an option's text or else its letter. Without `options`, they stand in the text."""
    question = Question(text.strip(), tuple(map(str, options))) if options else Question.parse(text)
    if not question.options:
        raise ValueError(f"there are no options in {text!r}")
    texts = [option.strip() for option in question.options]  # some repeat an option, or have letters for options
    return item_of(
        video,
        question,
        texts.index(answer.strip()) if answer.strip() in texts else answer_to(question, answer),
        **fields,
    )


def _asked(text: str) -> str:
    return f"{text.strip().rstrip('?')}?"


def open_qa(parts: Parts) -> Iterator[Item]:
    for row in rows_of(parts):
        video = row.get("video") or (f"video{row['video_id']}" if "category_id" in row else f"vid{row['video_id']}")
        question = _asked(row["question"])
        yield Item("word", video, question, (row["answer"],), tags=(row.get("answer_type") or question.split()[0],))


def activitynet_qa(parts: Parts) -> Iterator[Item]:
    joined: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in rows_of(parts):
        joined[row["question_id"]] |= row
    for row in joined.values():
        question, tag = f"{_asked(row['question'])} Answer in a word or two.", row.get("type", row.get("answer_type"))
        yield Item("open", row.get("video_name") or row["video"], question, (row["answer"],), tags=(f"type {tag}",))


def captions(parts: Parts) -> Iterator[Item]:
    """MA-LMM ships each caption twice, in two layouts, so only the first file is read."""
    data, references = parts[0].data, defaultdict(list)
    listed = isinstance(data, dict) and (data.get("annotations") or data.get("sentences"))
    for row in listed or rows_of(parts[:1]):
        references[row.get("video") or row.get("image_id") or row["video_id"]].append(row["caption"])
    return (Item("caption", video, CAPTION_QUESTION, tuple(texts)) for video, texts in references.items())


def _classes(labelled: Sequence[tuple[str, str]], question: str, **fields: Any) -> Iterator[Item]:
    """The options are the classes that the annotations hold."""
    options = tuple(sorted({label for _, label in labelled}))
    return (Item("choice", video, question, (label,), options, **fields) for video, label in labelled)


def breakfast(parts: Parts) -> Iterator[Item]:
    named = [(row.get("file_name") or row["key"], row.get("action") or row["class_name"]) for row in rows_of(parts)]
    labelled = [(video, BREAKFAST_NAMES.get(label, label)) for video, label in named]
    return _classes(labelled, "What is being prepared for breakfast?")


def coin(parts: Parts) -> Iterator[Item]:
    rows = list(rows_of([part._replace(data=part.data.get("database", part.data)) for part in parts]))
    words = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+"
    labelled = [(row["key"], " ".join(re.findall(words, row.get("class") or row["target"])).lower()) for row in rows]
    items, split = _classes(labelled, "Which task does this video show?"), parts[0].split or "test"
    return (item for item, row in zip(items, rows, strict=True) if row.get("subset", split).startswith(split))


def lvu(parts: Parts) -> Iterator[Item]:
    for task, question in LVU_QUESTIONS.items():
        labelled = []
        for part in parts:
            if isinstance(part.data, dict):
                labelled += [(video, str(row[task])) for video, row in part.data.items() if task in row]
            elif re.search(rf"(^|/){task}[/_]", part.name):
                labelled += [(row["youtube_id"], row["class_name"]) for row in part.data]
        yield from _classes(labelled, question, groups=(task,))


def mvbench(parts: Parts) -> Iterator[Item]:
    for part in parts:
        for row in part.data:
            start, end = sorted((row.get("start") or 0.0, row.get("end") or math.inf))
            fields = {"start_seconds": start, "end_seconds": end, "source_fps": row.get("fps"), "groups": (part.stem,)}
            video = f"{MVBENCH_TASKS[part.stem]}/{row['video']}"
            yield choice(video, row["question"], row["candidates"], row["answer"], **fields)


def _tempcompass_item(kind: str, video: str, text: str, answer: str) -> Item:
    if kind == "yes_no":
        return Item("choice", video, text, (answer,), YES_NO)
    if kind == "captioning":
        return Item("judged", video, text, (f"a caption that shows: {answer.partition('. ')[2] or answer}",))
    stem, *lines = (line.strip() for line in text.strip().split("\n"))
    label = r"^(?:[A-Z]\.|(?:Option|Sentence|Caption) \w:) *"
    return choice(video, stem, [re.sub(label, "", line) for line in lines], re.sub(label, "", answer.strip()))


def tempcompass(parts: Parts) -> Iterator[Item]:
    for part in parts:
        kind, rows = next(kind for kind in (*TEMPCOMPASS_TYPES, None) if not kind or kind in part.name), part.data
        if kind is None:
            raise ValueError(f"the name {part.name} must hold one of {', '.join(TEMPCOMPASS_TYPES)}")
        if isinstance(rows, dict):
            rows = [{"video_id": v, "dim": d, **row} for v, dims in rows.items() for d in dims for row in dims[d]]
        for row in rows:
            item = _tempcompass_item(kind, row["video_id"], row["question"], row["answer"])
            yield replace(item, tags=(kind, row["dim"]))


def video_mme(parts: Parts, subtitled: bool = False) -> Iterator[Item]:
    for row in rows_of(parts):
        fields = {"tags": (row["duration"], row["task_type"]), "subtitles": row["videoID"] if subtitled else None}
        yield choice(row["videoID"], row["question"], row["options"], row["answer"], **fields)


def mlvu(parts: Parts) -> Iterator[Item]:
    for part in parts:
        for row in part.data:
            video, task = row.get("video") or row["video_name"], row.get("question_type") or row["task_type"]
            if row.get("candidates") or "video_name" in row:
                options = None if "video_name" in row else row["candidates"]
                yield choice(f"{part.stem}/{video}", row["question"], options, row["answer"], groups=(task,))
            else:
                yield Item("judged", f"{part.stem}/{video}", row["question"], (row["answer"],), groups=(task,))


def lvbench(parts: Parts) -> Iterator[Item]:
    for entry in rows_of(parts):
        for row in entry.get("qa") or [entry]:
            video, tags = entry.get("key") or row.get("video_path") or row["video"], row.get("question_type") or ()
            options, answer = row.get("candidates") or row.get("options"), row["answer"]
            yield choice(
                video, row["question"], options, answer, tags=(tags,) if isinstance(tags, str) else tuple(tags)
            )


def charades_sta(parts: Parts) -> Iterator[Item]:
    for row in rows_of(parts):
        if isinstance(row, str):
            video, *times = row.partition("##")[0].split()
            row = {"video": video, "timestamp": times, "caption": row.partition("##")[2]}
        start, end = map(float, row["timestamp"])
        yield Item("grounding", row["video"], row["caption"].strip().rstrip("."), ((start, end),))
