"""Chats in one form: every message's content is a list of parts, and a video or a picture is under its type's name."""

from collections.abc import Mapping, Sequence
from typing import Any

Message = Mapping[str, Any]
Part = Mapping[str, Any]
Chat = list[Message]

SOURCE_KEYS = {"video": ("video", "path", "url"), "image": ("image", "path", "url", "base64")}


def said(role: str, *parts: str | Part) -> Message:
    """A message. Neighbouring texts are joined, since templates put different things between them."""
    content: list[Part] = []
    for part in filter(None, parts):
        if (text := part if isinstance(part, str) else part.get("text")) is None:
            content.append(part)  # type: ignore[arg-type]
        else:
            content.append({"type": "text", "text": content.pop()["text"] + text if _ends_in_text(content) else text})
    return {"role": role, "content": content}


def _ends_in_text(content: Sequence[Part]) -> bool:
    return bool(content) and content[-1]["type"] == "text"


def parts_of(message: Message) -> list[Part]:
    content = message.get("content") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in parts:
        if (kind := part.get("type")) not in ("text", *SOURCE_KEYS):
            raise ValueError(f"A part of a message must have the type 'text', 'video' or 'image', got {kind!r}.")
    return [{key: value for key, value in part.items() if value is not None} for part in parts]  # Arrow fills in None


def text_of(message: Message) -> str:
    return "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")


def source_of(part: Part) -> Any:
    keys = SOURCE_KEYS[part["type"]]
    if not (sources := [part[key] for key in keys if key in part]):
        raise ValueError(f"A part of type {part['type']!r} needs one of {keys}, got the keys {list(part)}.")
    return sources[0]


def media_of(message: Message) -> list[tuple[str, Any]]:
    """Each video and picture, as its type and its source."""
    return [(part["type"], source_of(part)) for part in parts_of(message) if part["type"] != "text"]


def without_media(message: Message) -> Message:
    """The message as a chat template needs it. A video takes the place of one picture."""
    return {**message, "content": [part if part["type"] == "text" else {"type": "image"} for part in parts_of(message)]}


def group_media(given: Any, counts: list[int], kind: str) -> list[list[Any]]:
    """Shares videos or pictures out among prompts that have `counts` placeholders."""
    given = list(given) if isinstance(given, list | tuple) else [given]
    if [len(group) if isinstance(group, list | tuple) else None for group in given] == counts:
        return given
    if len(given) != sum(counts):
        raise ValueError(f"The prompts hold {sum(counts)} placeholders, but {len(given)} {kind}s were given.")
    remaining = iter(given)
    return [[next(remaining) for _ in range(count)] for count in counts]
