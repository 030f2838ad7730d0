"""Takes chat messages apart into text and media."""

from collections.abc import Mapping
from typing import Any

Message = Mapping[str, Any]

SOURCE_KEYS = {"video": ("video", "path", "url"), "image": ("image", "path", "url", "base64")}


def _parts(message: Message) -> list[Mapping[str, Any]]:
    content = message.get("content") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in parts:
        if (kind := part.get("type")) not in ("text", *SOURCE_KEYS):
            raise ValueError(f"A part of a message must have the type 'text', 'video' or 'image', got {kind!r}.")
    return parts


def text_of(message: Message) -> str:
    return "\n".join(part["text"] for part in _parts(message) if part["type"] == "text")


def without_media(message: Message) -> Message:
    """The message as the chat template needs it, with only the type of each video and picture."""
    parts = [part if part["type"] == "text" else {"type": part["type"]} for part in _parts(message)]
    return {**message, "content": parts}


def media_of(message: Message) -> list[tuple[str, Any]]:
    """Each video and picture, as its type and its source."""
    media = []
    for part in _parts(message):
        if keys := SOURCE_KEYS.get(part["type"]):
            sources = [part[key] for key in keys if part.get(key) is not None]  # Arrow fills absent keys with None
            if not sources:
                raise ValueError(f"A part of type {part['type']!r} needs one of {keys}, got the keys {list(part)}.")
            media.append((part["type"], sources[0]))
    return media


def group_media(given: Any, counts: list[int], kind: str) -> list[list[Any]]:
    """Shares videos or pictures out among prompts that have `counts` placeholders."""
    given = list(given) if isinstance(given, list | tuple) else [given]
    if [len(group) if isinstance(group, list | tuple) else None for group in given] == counts:
        return given
    if len(given) != sum(counts):
        raise ValueError(f"The prompts hold {sum(counts)} placeholders, but {len(given)} {kind}s were given.")
    remaining = iter(given)
    return [[next(remaining) for _ in range(count)] for count in counts]
