"""What the page does for one visitor."""

import html
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import gradio as gr
from transformers import TextIteratorStreamer

from ..answer import Reply
from ..pipeline import VideoQAPipeline
from ..stream import Stream
from . import page

MAX_QUESTION_CHARACTERS = 2000


@dataclass
class Visit:
    """It lives on the server, so a visitor can neither read another's nor forge their own."""

    stream: Stream
    chat: list[dict[str, str]] = field(default_factory=list)


def watch(qa: VideoQAPipeline, path: str, max_minutes: float, progress: gr.Progress) -> Visit:
    if not Path(path).is_file():
        raise _shown("Upload or record a video first.")

    def report(seconds: float, expected_seconds: float | None) -> None:
        if max(seconds, expected_seconds or 0) > 60 * max_minutes:
            raise _shown(f"The video is longer than {max_minutes:g} minutes.")
        progress((int(seconds), int(expected_seconds) if expected_seconds else None), desc="Watching", unit="s")

    try:
        return Visit(qa.watch(Path(path), progress=report))
    except (OSError, ValueError) as error:
        raise _shown(str(error).replace(path, "the video")) from None


def _shown(message: str) -> gr.Error:
    return gr.Error(html.escape(message), print_exception=False)


def answer(visit: Visit | None, question: str) -> Iterator[tuple[list[dict[str, str]], str]]:
    """The chat as the answer grows, and at the end its evidence."""
    if visit is None:
        raise _shown("Upload or record a video first, and wait for its timeline.")
    if not question.strip() or len(question) > MAX_QUESTION_CHARACTERS:
        raise _shown(f"Type a question of at most {MAX_QUESTION_CHARACTERS} characters.")
    streamer = TextIteratorStreamer(visit.stream.processor.tokenizer, skip_prompt=True, skip_special_tokens=True)

    def ask() -> Reply:
        try:
            return visit.stream.ask(question, follow_up=None if visit.chat else False, streamer=streamer)
        finally:
            streamer.end()

    def chat(text: str) -> list[dict[str, str]]:
        said = {"user": question, "assistant": text or "…"}  # the chat shows HTML even with Markdown turned off
        return [*visit.chat, *({"role": role, "content": html.escape(words)} for role, words in said.items())]

    with ThreadPoolExecutor(1) as pool:
        future, text = pool.submit(ask), ""
        yield chat(text), ""
        for piece in streamer:
            yield chat((text := text + piece).strip()), ""
    try:
        reply = future.result()
    except (OSError, ValueError) as error:
        yield visit.chat, ""
        raise _shown(str(error)) from None
    visit.chat = chat(reply["answer"])
    yield visit.chat, page.evidence(reply["evidence"])


def forget_chat(visit: Visit | None) -> str:
    if visit:
        visit.chat = []
    return ""
