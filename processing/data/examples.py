"""Turns a row of a data set, in any of the usual layouts, into a chat."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..media.containers import is_address
from ..messages import SOURCE_KEYS, Message
from ..questions import CHOICE_OPENING, LETTERS, Question

Row = Mapping[str, Any]

PATH_KEYS = ("video", "file_name", "image", "path", "url")
ROLES = {"human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant", "system": "system"}


def tidy(row: Any) -> dict[str, Any]:
    """The row with lower-case keys and plain spaces in its texts, and without the None that Arrow fills in."""
    if not isinstance(row, Mapping):
        raise ValueError(f"a row must be an object with named fields, got {row!r:.60}")
    fields = {str(key).strip().lower(): value for key, value in row.items() if value is not None}
    texts = {key: value for key, value in fields.items() if isinstance(value, str) and key not in PATH_KEYS}
    return fields | {key: text.replace("\N{NO-BREAK SPACE}", " ") for key, text in texts.items()}


def resolve(source: Any, folder: Path) -> Any:
    if isinstance(source, Mapping) and not source.get("bytes"):
        source = source.get("path")
    if not isinstance(source, str) or is_address(source):
        return source
    return str(folder / Path(source.strip().replace("\\", "/")).expanduser())


def video_of(row: Row, folder: Path) -> Any:
    """None if the row names no video. InternVid names one by its YouTube id."""
    named = row.get("video", row.get("file_name", f"{row['youtubeid']}.mp4" if "youtubeid" in row else None))
    return resolve(named, folder)


def options_of(row: Row) -> list[str] | None:
    """From a list, from a cell that spells one or joins its items with |, or from columns option_a, option_b, ..."""
    options = row.get("options") or [row[key] for key in row if re.fullmatch(r"option[ _]?([a-z]|\d+)", key)]
    if isinstance(options, str) and options.lstrip().startswith("["):
        try:
            options = ast.literal_eval(options.strip())
        except (SyntaxError, ValueError):
            raise ValueError(f'options must look like ["a", "b"] or a|b, got {options!r}') from None
    elif isinstance(options, str):
        options = options.split("|")
    return [str(option).strip() for option in options] or None


def choice_of(answer: Any, options: Sequence[str]) -> int:
    """The option that an answer means by its text, by its letter, or as a JSON integer by its index from 0."""
    text = str(answer).strip()
    meanings = {i for i, option in enumerate(options) if option.casefold() == text.casefold()}
    if (letter := re.fullmatch(r"\(?([A-Za-z])[.)]?", text)) and LETTERS.index(letter[1].upper()) < len(options):
        meanings.add(LETTERS.index(letter[1].upper()))
    if isinstance(answer, int) and 0 <= answer < len(options):
        meanings.add(answer)
    if len(meanings) != 1:
        problem = "could mean more than one" if meanings else "is not the text or the letter of any"
        raise ValueError(f"the answer {answer!r} {problem} of the options {list(options)}")
    return meanings.pop()


def exchange(video: Any, question: str, answer: str) -> list[Message]:
    return [
        {"role": "user", "content": [{"type": "video", "video": video}, {"type": "text", "text": question}]},
        {"role": "assistant", "content": [{"type": "text", "text": answer}]},
    ]


def is_chat(row: Row) -> bool:
    return bool(row.get("messages") or row.get("conversations"))


def read_question(row: Row, video: Any) -> tuple[Question, str | int]:
    """A row's question, and its answer: a text, or the index of an option."""
    if missing := [key for key in ("question", "answer") if not str(row.get(key, "")).strip()]:
        raise ValueError(f"it has no {missing[0]!r}, and no 'messages' or 'conversations'; its fields are {list(row)}")
    if video is None:
        raise ValueError("it has no 'video'")
    question = Question.parse(str(row["question"]), options_of(row))
    return question, answer_to(question, row["answer"])


def answer_to(question: Question, answer: Any) -> str | int:
    """For a question with options, the index of the one that the answer means, with or without its label."""
    if not question.options:
        return str(answer).strip()
    text, bare = str(answer).strip(), [option.strip() for option in question.bare_options]
    for index, option in enumerate(bare):
        if re.fullmatch(rf"\(?{LETTERS[index]}[.):]\s+{re.escape(option)}", text) and text not in bare:
            return index
    return choice_of(answer, bare)


def _parts(content: Any, video: Any, folder: Path) -> list[dict[str, Any]]:
    if isinstance(content, str):  # LLaVA marks the video's place with a tag
        pieces = re.split(r"\s*(<video>|<image>)\s*", content) if video is not None else [content]
        content = [
            {"type": "video"} if i % 2 else {"type": "text", "text": piece} for i, piece in enumerate(pieces) if piece
        ]
    parts = [tidy(part) for part in content or ()]
    for index, part in enumerate(parts):
        if keys := SOURCE_KEYS.get(part.get("type", "")):
            own = next((resolve(part[key], folder) for key in keys if key in part), None)
            parts[index] = {"type": part["type"], keys[0]: video if own is None else own}
    return parts


def to_chat(row: Any, folder: Path = Path()) -> list[Message]:
    """Reads `question` and `answer` (and `options`), chat `messages`, or LLaVA-style `conversations`."""
    row = tidy(row)
    video = video_of(row, folder)
    if not is_chat(row):
        question, answer = read_question(row, video)
        return exchange(
            video, question.prompt, answer if isinstance(answer, str) else f"{CHOICE_OPENING} {LETTERS[answer]}"
        )
    chat: list[Any] = []
    for turn in map(tidy, row.get("messages") or row["conversations"]):
        if (role := turn.get("role", turn.get("from"))) not in ROLES:
            raise ValueError(f"a turn's role must be one of {', '.join(ROLES)}, got {role!r}")
        chat.append({"role": ROLES[role], "content": _parts(turn.get("content", turn.get("value")), video, folder)})
    asked = next((turn for turn in chat if turn["role"] == "user"), None)
    if asked is None or not any(turn["role"] == "assistant" and turn["content"] for turn in chat[1:]):
        raise ValueError("its chat needs a turn by the user and an answer by the assistant")
    if video is not None and not any(part.get("type") == "video" for turn in chat for part in turn["content"]):
        asked["content"].insert(0, {"type": "video", "video": video})
    return chat
