"""Batches rows for the model. Each answer is trained on the very prompt that its question is served."""

import logging
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from videoscaffold.modeling_videoscaffold.generation import IGNORED_LABEL
from videoscaffold.processing import VideoError, VideoScaffoldProcessor
from videoscaffold.processing.data.examples import to_chat
from videoscaffold.processing.messages import Chat, Part
from videoscaffold.processing.processor import Asked, VideoBatch

from .cache import VideoCache

logger = logging.getLogger(__name__)


def _exchanges(chat: Chat) -> Iterator[Chat]:
    """The chat up to each of its answers."""
    roles = [message["role"] for message in chat]
    return (
        chat[: i + 1]
        for i, role in enumerate(roles)
        if role == "assistant" and "user" in roles[:i] and roles[i + 1 : i + 2] != [role]
    )


class VideoCollator:
    """Takes rows with `video`, `question` and `answer`, with `messages`, or with `conversations`.

    A chat gives one sequence for each answer, since each question has its own evidence.
    With plain `Trainer`, set `remove_unused_columns=False`.

    Args:
        max_length: The most text tokens in a row. Only the end is cut, and never a video or the start of the answer.
        max_skipped_videos: How many videos may turn out unreadable. Their rows are logged and add nothing to the loss.
    """

    def __init__(
        self,
        processor: VideoScaffoldProcessor,
        max_length: int | None = None,
        cache: VideoCache | None = None,
        max_skipped_videos: int = 0,
    ) -> None:
        self.processor, self.max_length, self.cache = processor, max_length, cache
        self.max_skipped_videos = max_skipped_videos
        self.skipped: set[str] = set()

    def _ready(self, part: Part) -> Part:
        if part["type"] == "video" and not self.cache:
            part["video"].check()
        return {**part, "video": self.cache.fetch(part["video"])} if part["type"] == "video" and self.cache else part

    def _skip(self, error: Exception) -> None:
        if str(error) not in self.skipped:
            self.skipped.add(str(error))
            logger.warning("Skipping the rows of an unreadable video. %s", error)
        if len(self.skipped) > self.max_skipped_videos:
            raise VideoError(f"More than {self.max_skipped_videos} videos are unreadable. The last: {error}") from error

    def _encode(self, chat: Chat) -> tuple[list[int], list[int], Asked | None]:
        try:
            inputs = self.processor.apply_chat_template(chat, tokenize=True, return_dict=True)
            (asked,) = inputs["pixel_values_videos"].rows if "pixel_values_videos" in inputs else [None]
            if asked:
                asked = asked._replace(
                    chat=[{**m, "content": list(map(self._ready, m["content"]))} for m in asked.chat]
                )
        except (FileNotFoundError, VideoError) as error:
            self._skip(error)
            return [self.processor.tokenizer.eos_token_id] * 2, [IGNORED_LABEL] * 2, None
        ids = inputs["input_ids"][0].tolist()
        start = len(
            commonprefix([ids, asked.ids if asked else self.processor.chat_ids(chat[:-1], add_generation_prompt=True)])
        )
        ids = ids[: max(self.max_length or len(ids), start + 1)]
        return ids, [IGNORED_LABEL] * start + ids[start:], asked

    def __call__(self, rows: Sequence[Any]) -> dict[str, Any]:
        ids, labels, asked = zip(
            *(self._encode(chat) for row in rows for chat in _exchanges(to_chat(row))), strict=True
        )

        def pad(lists: Sequence[list[int]], value: int) -> torch.Tensor:
            return pad_sequence([torch.tensor(values) for values in lists], batch_first=True, padding_value=value)

        return {
            "input_ids": pad(ids, self.processor.tokenizer.pad_token_id),
            "attention_mask": pad([[1] * len(row) for row in ids], 0),
            "labels": pad(labels, IGNORED_LABEL),
            "pixel_values_videos": VideoBatch(asked, self.processor),
        }
