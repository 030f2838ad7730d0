"""Batches rows for the model, with loss on the answers only."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from videoscaffold.modeling_videoscaffold.generation import IGNORED_LABEL
from videoscaffold.processing import VideoError, VideoScaffoldProcessor
from videoscaffold.processing.data.examples import to_chat
from videoscaffold.processing.messages import Message, without_media
from videoscaffold.processing.processor import AskedVideo, VideoBatch

from .cache import VideoCache

logger = logging.getLogger(__name__)


def _shared_length(a: list[int], b: list[int]) -> int:
    return next(
        (index for index, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), min(len(a), len(b))
    )


class VideoCollator:
    """Takes rows with `video`, `question` and `answer`, with `messages`, or with `conversations`.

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

    def _ids(self, chat: Sequence[Message], **options: Any) -> list[int]:
        return self.processor.encode_chats([list(map(without_media, chat))], **options)["input_ids"][0].tolist()

    def _label(self, chat: Sequence[Message], ids: list[int]) -> list[int]:
        labels = [IGNORED_LABEL] * len(ids)
        for index in (index for index, message in enumerate(chat) if message["role"] == "assistant"):
            start = _shared_length(ids, self._ids(chat[:index], add_generation_prompt=True))
            end = _shared_length(ids, self._ids(chat[: index + 1]))
            labels[start:end] = ids[start:end]
        return labels

    def _ready(self, item: Any) -> Any:
        if not isinstance(item, AskedVideo):
            return item
        if self.cache:
            return item._replace(video=self.cache.fetch(item.video))
        item.video.check()
        return item

    def _skip(self, error: Exception) -> None:
        if str(error) not in self.skipped:
            self.skipped.add(str(error))
            logger.warning("Skipping the rows of an unreadable video. %s", error)
        if len(self.skipped) > self.max_skipped_videos:
            raise VideoError(f"More than {self.max_skipped_videos} videos are unreadable. The last: {error}") from error

    def _encode(self, row: Any) -> tuple[list[int], list[int], list[Any]]:
        chat = to_chat(row)
        try:
            inputs = self.processor.apply_chat_template(chat, tokenize=True, return_dict=True)
            items = [self._ready(item) for item in getattr(inputs.get("pixel_values_videos"), "items", ())]
        except (FileNotFoundError, VideoError) as error:
            self._skip(error)
            return [self.processor.tokenizer.eos_token_id] * 2, [IGNORED_LABEL] * 2, []
        ids = inputs["input_ids"][0].tolist()
        labels = self._label(chat, ids)
        needed = [next(i for i, label in enumerate(labels) if label != IGNORED_LABEL)]
        needed += [i for i, token in enumerate(ids) if token == self.processor.placeholder_id]
        length = max(self.max_length or len(ids), max(needed) + 1)
        return ids[:length], labels[:length], items

    def __call__(self, rows: Sequence[Any]) -> dict[str, Any]:
        ids, labels, items = zip(*map(self._encode, rows), strict=True)

        def pad(lists: Sequence[list[int]], value: int) -> torch.Tensor:
            return pad_sequence([torch.tensor(values) for values in lists], batch_first=True, padding_value=value)

        return {
            "input_ids": pad(ids, self.processor.tokenizer.pad_token_id),
            "attention_mask": pad([[1] * len(row) for row in ids], 0),
            "labels": pad(labels, IGNORED_LABEL),
            "pixel_values_videos": VideoBatch([item for row in items for item in row], self.processor.tokenize),
        }
