"""Reads the rows of benchmarks that show a whole video, in their own layouts and in the usual conversions."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from videoscaffold.processing.data.labels import choice_of, labelled, without_labels
from videoscaffold.processing.questions import LETTERS, Question

from ..items import CAPTION_QUESTION, YES_NO, Item, item_of
from .annotations import Annotation, Portions, rows_of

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


def choice(video: str, text: str, options: Sequence[str] | None, answer: str, **fields: Any) -> Item:
    """`answer` is an option's text or else its letter. Without `options`, they stand in the text."""
    if not options:
        if not (item := item_of(video, *labelled(text, {}, answer), **fields)).options:
            raise ValueError(f"there are no options in {text!r}")
        return item
    given = {letter: str(option).strip() for letter, option in zip(LETTERS, options, strict=False)}
    bare, answer = without_labels(given), str(answer).strip()
    names = list(given.values()) if bare == given else list(bare)  # some options are letters themselves
    index = names.index(answer) if answer in names else choice_of(answer, bare)
    return item_of(video, Question(text.strip(), tuple(bare.values())), [index], **fields)


def _asked(text: str) -> str:
    return f"{text.strip().rstrip('?')}?"


def open_qa(row: Annotation) -> Iterator[Item]:
    video = row.get("video") or (f"video{row['video_id']}" if "category_id" in row else f"vid{row['video_id']}")
    question = _asked(row["question"])
    yield Item("word", video, question, (row["answer"].strip(),), tags=(row.get("answer_type") or question.split()[0],))


def activitynet_rows(parts: Portions) -> Iterator[Annotation]:
    joined: dict[str, Annotation] = defaultdict(dict)
    for row in rows_of(parts):
        joined[row.get("question_id") or row["place"]] |= row
    yield from joined.values()


def activitynet_qa(row: Annotation) -> Iterator[Item]:
    question, tag = f"{_asked(row['question'])} Answer in a word or two.", row.get("type", row.get("answer_type"))
    yield Item("open", row.get("video_name") or row["video"], question, (row["answer"].strip(),), tags=(f"type {tag}",))


def caption_rows(parts: Portions) -> Iterator[Annotation]:
    """MA-LMM ships each caption twice, in two layouts, so only the first file is read."""
    data = parts[0].data
    listed = isinstance(data, dict) and (data.get("annotations") or data.get("sentences"))
    return rows_of([parts[0]._replace(data=listed or data)])


def caption(row: Annotation) -> Iterator[Item]:
    video = row.get("video") or row.get("image_id") or row["video_id"]
    yield Item("caption", video, CAPTION_QUESTION, (row["caption"].strip(),))


def by_video(items: Sequence[Item]) -> Iterator[Item]:
    references: dict[str, list[str]] = defaultdict(list)
    for item in items:
        references[item.video] += item.answers
    return (Item("caption", video, CAPTION_QUESTION, tuple(texts)) for video, texts in references.items())


def among_classes(items: Sequence[Item]) -> Iterator[Item]:
    """The options are the classes that a task's annotations hold. An item without a video only lends its class."""
    tasks = dict.fromkeys(item.groups for item in items)
    classes = {task: tuple(sorted({item.answers[0] for item in items if item.groups == task})) for task in tasks}
    return (replace(item, options=classes[item.groups]) for item in items if item.video)


def breakfast(row: Annotation) -> Iterator[Item]:
    video, label = row.get("file_name") or row["key"], row.get("action") or row["class_name"]
    yield Item("choice", video, "What is being prepared for breakfast?", (BREAKFAST_NAMES.get(label) or label.strip(),))


def coin_rows(parts: Portions) -> Iterator[Annotation]:
    return rows_of([part._replace(data=part.data.get("database", part.data)) for part in parts])


def coin(row: Annotation) -> Iterator[Item]:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", row.get("class") or row["target"])
    split = row["part"].split or "test"
    video = row["key"] if row.get("subset", split).startswith(split) else None
    yield Item("choice", video, "Which task does this video show?", (" ".join(words).lower(),))


def lvu(row: Annotation) -> Iterator[Item]:
    for task, question in LVU_QUESTIONS.items():
        if "key" in row and task in row:
            yield Item("choice", row["key"], question, (str(row[task]),), groups=(task,))
        elif "key" not in row and re.search(rf"(^|/){task}[/_]", row["part"].name):
            yield Item("choice", row["youtube_id"].strip(), question, (row["class_name"],), groups=(task,))


def mvbench(row: Annotation) -> Iterator[Item]:
    start, end = sorted((row.get("start") or 0.0, row.get("end") or math.inf))
    fields = {"start_seconds": start, "end_seconds": end, "source_fps": row.get("fps"), "groups": (row["stem"],)}
    video = f"{MVBENCH_TASKS[row['stem']]}/{row['video']}"
    yield choice(video, row["question"], row["candidates"], row["answer"], **fields)


def tempcompass_rows(parts: Portions) -> Iterator[Annotation]:
    for part in parts:
        if isinstance(rows := part.data, dict):
            rows = [{"video_id": v, "dim": d, **row} for v, dims in rows.items() for d in dims for row in dims[d]]
        yield from rows_of([part._replace(data=rows)])


def tempcompass(row: Annotation, judged: bool = False) -> Iterator[Item]:
    name = row["part"].name
    if (kind := max(TEMPCOMPASS_TYPES, key=name.rfind)) not in name:
        raise ValueError(f"the name {name} must hold one of {', '.join(TEMPCOMPASS_TYPES)}")
    video, text, answer, tags = row["video_id"], row["question"], row["answer"], (kind, row["dim"])
    if (kind == "captioning") != judged:
        return
    if kind == "yes_no":
        yield Item("choice", video, text, (YES_NO[choice_of(answer, YES_NO)],), YES_NO, tags=tags)
    elif judged:
        yield Item("judged", video, text, (f"a caption that shows: {answer.partition('. ')[2] or answer}",), tags=tags)
    else:
        stem, *lines = (line.strip() for line in text.strip().split("\n"))
        label = r"^(?:[A-Z]\.|(?:Option|Sentence|Caption) \w:) *"
        yield choice(video, stem, [re.sub(label, "", x) for x in lines], re.sub(label, "", answer.strip()), tags=tags)


def video_mme(row: Annotation, subtitled: bool = False) -> Iterator[Item]:
    fields = {"tags": (row["duration"], row["task_type"]), "subtitles": row["videoID"] if subtitled else None}
    yield choice(row["videoID"], row["question"], row["options"], row["answer"], **fields)


def mlvu(row: Annotation, judged: bool = False) -> Iterator[Item]:
    video, task = f"{row['stem']}/{row.get('video') or row['video_name']}", row.get("question_type") or row["task_type"]
    is_choice = bool(row.get("candidates") or "video_name" in row)
    if is_choice and not judged:
        options = None if "video_name" in row else row["candidates"]
        yield choice(video, row["question"], options, row["answer"], groups=(task,))
    elif judged and not is_choice:
        yield Item("judged", video, row["question"], (row["answer"],), groups=(task,))


def lvbench_rows(parts: Portions) -> Iterator[Annotation]:
    return (entry | row for entry in rows_of(parts) for row in entry.get("qa") or [{}])


def lvbench(row: Annotation) -> Iterator[Item]:
    video, tags = row.get("key") or row.get("video_path") or row["video"], row.get("question_type") or ()
    options, tags = row.get("candidates") or row.get("options"), (tags,) if isinstance(tags, str) else tuple(tags)
    yield choice(video, row["question"], options, row["answer"], tags=tags)


def charades_sta(row: Annotation) -> Iterator[Item]:
    if "value" in row:
        head, text = row["value"].split("##", 1)
        row = {"video": head.split()[0], "timestamp": head.split()[1:], "caption": text}
    start, end = map(float, row["timestamp"])
    if not start < end:
        raise ValueError(f"its span ends at {end}, and starts at {start}")
    yield Item("grounding", row["video"], row["caption"].strip().rstrip("."), ((start, end),))
