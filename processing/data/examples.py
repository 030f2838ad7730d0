"""Turns a row of a data set, in any of the usual layouts, into a chat."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..media.network import is_address
from ..messages import SOURCE_KEYS, Message
from ..questions import CHOICE_OPENING, LETTERS, Question
from ..times import window_between
from .cells import Row, as_text, tidy, unpacked
from .labels import labelled, options_of

ROLES = {"human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant", "system": "system"}


def resolve(source: Any, folder: Path) -> Any:
    if isinstance(source, Mapping) and not source.get("bytes"):
        source = source.get("path")
    if isinstance(source, list) and all(isinstance(frame, str) for frame in source):
        return [resolve(frame, folder) for frame in source]
    if not isinstance(source, str | int) or is_address(source):
        return source
    return str(folder / Path(as_text(source).replace("\\", "/")).expanduser())


def video_of(row: Row, folder: Path) -> Any:
    """None if the row names no video. InternVid names one by its YouTube id."""
    named = row.get("video", row.get("file_name", f"{row['youtubeid']}.mp4" if "youtubeid" in row else None))
    return resolve(named, folder)


def viewing_of(row: Row, folder: Path) -> dict[str, Any]:
    """`start` and `end` in seconds and the path of `subtitles`, each only where the row gives it."""
    start, end = (row.get(edge, row.get(f"{edge}_timestamp")) for edge in ("start", "end"))
    window = window_between(start, end)
    edges = zip(("start", "end"), (start, end), window or (), strict=False)
    viewing: dict[str, Any] = {edge: seconds for edge, given, seconds in edges if given is not None}
    if not isinstance(subtitles := resolve(row.get("subtitles"), folder), str | Path | None):
        raise ValueError(f"subtitles must be the path of an SRT or WebVTT file, got {row['subtitles']!r:.60}")
    return viewing | ({"subtitles": str(subtitles)} if subtitles else {})


def exchange(video: Any, question: str, answer: str, **viewing: Any) -> list[Message]:
    shown = {"type": "video", "video": video, **viewing}
    return [
        {"role": "user", "content": [shown, {"type": "text", "text": question}]},
        {"role": "assistant", "content": [{"type": "text", "text": answer}]},
    ]


def parts_in(chat: Sequence[Message], *kinds: str) -> list[Row]:
    return [part for turn in chat for part in turn["content"] if part.get("type") in kinds]


def turns_of(row: Row) -> Any:
    return unpacked(row.get("messages")) or unpacked(row.get("conversations"))


def read_question(row: Row, video: Any) -> tuple[Question, list[str] | list[int]]:
    """A row's question, and its right answers: texts, or indices of options."""
    answer = row.get("answer", row.get("answers"))
    if missing := "question" if "question" not in row else "answer" if answer is None else None:
        raise ValueError(f"it has no {missing!r}, and no 'messages' or 'conversations'; its fields are {list(row)}")
    if video is None:
        raise ValueError("it has no 'video'")
    question, answers = labelled(as_text(row["question"]), options_of(row), answer)
    others = (key for key in row if key not in ("video", "answer", "answers"))
    lists = [key for key in others if isinstance(unpacked(row[key]), list | dict) and len(row[key]) > 1]
    if lists and answers[0] in tuple(LETTERS[:5]):
        raise ValueError(f"its answer is a letter, but it has no 'options'. If {lists[0]!r} holds them, rename it")
    return question, answers


def _parts(content: Any, row: Row, folder: Path) -> list[dict[str, Any]]:
    video, parts = video_of(row, folder), list[dict[str, Any]]()
    if content is not None and not isinstance(content, list | tuple):  # LLaVA marks the video's place with a tag
        pieces = re.split("(<video>|<image>)", as_text(content)) if video is not None else [as_text(content)]
        content = [{"type": "video"} if i % 2 else {"type": "text", "text": t.strip()} for i, t in enumerate(pieces)]
    for part in map(tidy, content or ()):
        if keys := SOURCE_KEYS.get(kind := part.get("type", "")):
            own = next((resolve(part[key], folder) for key in keys if key in part), video)
            viewing = viewing_of({**row, **part}, folder) if kind == "video" else {}
            parts.append({"type": kind, keys[0]: own, **viewing})
        elif kind != "text" or "text" in part:
            parts.append(part)
    return parts


def to_chat(row: Any, folder: Path = Path()) -> list[Message]:
    """Reads `question` and `answer` (and `options`), chat `messages`, or LLaVA-style `conversations`.

    A video's part carries the `start`, `end` and `subtitles` that it or else the row has. Of several right answers,
    the chat holds the first.
    """
    row = tidy(row)
    video = video_of(row, folder)
    if not (turns := turns_of(row)):
        question, (answer, *_) = read_question(row, video)
        said = f"{CHOICE_OPENING} {LETTERS[answer]}" if isinstance(answer, int) else answer
        return exchange(video, question.prompt, said, **viewing_of(row, folder))
    chat: list[Any] = []
    for turn in map(tidy, turns):
        if (role := turn.get("role", turn.get("from"))) not in ROLES:
            raise ValueError(f"a turn's role must be one of {', '.join(ROLES)}, got {role!r}")
        chat.append({"role": ROLES[role], "content": _parts(turn.get("content", turn.get("value")), row, folder)})
    asked = next((turn for turn in chat if turn["role"] == "user"), None)
    if asked is None or not any(turn["role"] == "assistant" and turn["content"] for turn in chat[1:]):
        raise ValueError("its chat needs a turn by the user and an answer by the assistant")
    if video is not None and not parts_in(chat, "video"):
        asked["content"][:0] = _parts("<video>", row, folder)
    if not parts_in(chat, *SOURCE_KEYS) and (unread := [key for key in row if key.startswith(tuple(SOURCE_KEYS))]):
        raise ValueError(f"it has no 'video', and its {unread[0]!r} would not be shown")
    return chat
