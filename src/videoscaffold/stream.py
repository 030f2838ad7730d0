"""One video's memory, and the questions asked of it."""

from collections.abc import Sequence
from typing import Any

import torch

from .answering import Reply, Span, as_span, choose, user_message, write
from .processing import VideoScaffoldProcessor
from .processing.questions import Question


class Stream:
    def __init__(self, model: Any, processor: VideoScaffoldProcessor, video: Any) -> None:
        self.model, self.processor = model, processor
        with torch.no_grad():
            self.memory = model.model.watch(video)

    @torch.no_grad()
    def ask(self, question: str, options: Sequence[str] | None = None, **generate_kwargs: Any) -> Reply:
        parsed = Question.parse(question, options)
        recalled = self.model.model.recall(self.memory, self.processor.question_ids([parsed]))
        chat, evidence = [user_message(parsed.prompt, with_video=True)], [as_span(*span) for span in recalled.evidence]
        if not parsed.options:
            return {
                "answer": write(self.model, self.processor, chat, recalled, **generate_kwargs),
                "evidence": evidence,
            }
        choice = choose(self.model, self.processor, chat, recalled, parsed)
        label = f"{parsed.labels[choice]}. " if parsed.labels else ""
        return {"answer": label + parsed.options[choice], "evidence": evidence, "choice": choice}

    @torch.no_grad()
    def events(self, level: int = 1) -> list[Span]:
        tree = self.model.model.watcher.tree(self.memory)
        return [as_span(event.start_seconds, event.end_seconds) for event in tree[level - 1]]
