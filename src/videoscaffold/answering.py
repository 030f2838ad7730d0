"""Has the language model answer a question from the frames that were recalled for it."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import torch

from .processing import VideoScaffoldProcessor
from .processing.messages import Message
from .processing.processor import VideoBatch
from .processing.questions import LETTERS, Question

MAX_NEW_TOKENS = 256
CHOICE_OPENING = "Answer:"


class Span(TypedDict):
    start: float
    end: float


class Reply(TypedDict):
    answer: str
    evidence: list[Span]
    choice: NotRequired[int]


def as_span(start_seconds: float, end_seconds: float) -> Span:
    return {"start": round(start_seconds, 3), "end": round(end_seconds, 3)}


def user_message(text: str, with_video: bool) -> Message:
    return {"role": "user", "content": [{"type": "video"}] * with_video + [{"type": "text", "text": text}]}


def _inputs(model: Any, processor: VideoScaffoldProcessor, chat: Sequence[Message], video: Any, **options: Any) -> Any:
    encoded = processor.encode_chats([chat], **options).to(model.device)
    return {**encoded, "pixel_values_videos": VideoBatch([video], processor.tokenizer)}


def write(model: Any, processor: VideoScaffoldProcessor, chat: Sequence[Message], video: Any, **kwargs: Any) -> str:
    inputs = _inputs(model, processor, chat, video, add_generation_prompt=True)
    if not {"max_length", "generation_config"} & kwargs.keys():
        kwargs.setdefault("max_new_tokens", MAX_NEW_TOKENS)
    sequences = model.generate(**inputs, **kwargs)
    return processor.tokenizer.decode(sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()


@torch.no_grad()
def choose(
    model: Any, processor: VideoScaffoldProcessor, chat: Sequence[Message], video: Any, question: Question
) -> int:
    """The option whose letter the language model finds likeliest, so that the reply is always one of them."""
    opened = [*chat, {"role": "assistant", "content": CHOICE_OPENING}]
    inputs = _inputs(model, processor, opened, video, continue_final_message=True)
    logits = model(**inputs, logits_to_keep=1, use_cache=False).logits[0, -1]
    return int(logits[letter_ids(processor.tokenizer, len(question.options))].argmax())


def letter_ids(tokenizer: Any, count: int) -> list[int]:
    return [tokenizer.encode(f"{CHOICE_OPENING} {letter}", add_special_tokens=False)[-1] for letter in LETTERS[:count]]
