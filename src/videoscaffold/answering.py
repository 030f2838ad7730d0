"""Has the language model answer from the frames that were recalled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from torch import Tensor
from transformers import NoRepeatNGramLogitsProcessor

from videoscaffold.modeling_videoscaffold.batching import batched
from videoscaffold.modeling_videoscaffold.inputs import Visual
from videoscaffold.modeling_videoscaffold.memory import Moment, Recollection, VideoMemory
from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.messages import Message
from videoscaffold.processing.processor import VideoBatch
from videoscaffold.processing.questions import CHOICE_OPENING, LETTERS

MAX_NEW_TOKENS = 256
CAPTION_PROMPT = "Describe what is shown in one short sentence."
CAPTION_TOKENS = 32
CAPTION_BATCH = 16
ONE_STEP = {"max_new_tokens": 1, "num_beams": 1, "output_logits": True, "return_dict_in_generate": True}


class Span(TypedDict):
    start: float
    end: float


class Reply(TypedDict):
    answer: str
    evidence: list[Span]
    choice: NotRequired[int]


def as_span(start_seconds: float, end_seconds: float) -> Span:
    return {"start": round(start_seconds, 3), "end": round(end_seconds, 3)}


def last_ids(tokenize: Callable[[str], list[int]], words: Sequence[str]) -> list[int]:
    """The token of each one-token word as it would follow the opening of an answer."""
    return [tokenize(f"{CHOICE_OPENING} {word}")[-1] for word in words]


def next_logits(model: Any, processor: VideoScaffoldProcessor, inputs: Any, words: Sequence[str]) -> Tensor:
    return model.generate(**inputs, **ONE_STEP).logits[0][0, last_ids(processor.tokenize, words)].float()


def _chat(texts: Sequence[str], has_video: bool = True) -> list[Message]:
    first = {"role": "user", "content": [*[{"type": "video"}] * has_video, {"type": "text", "text": texts[0]}]}
    return [first, *({"role": ("assistant", "user")[i % 2], "content": text} for i, text in enumerate(texts[1:]))]


class NoLoops(NoRepeatNGramLogitsProcessor):
    """Keeps an answer from repeating itself, and unlike `no_repeat_ngram_size` lets it quote the prompt."""

    prompt_length: int | None = None

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        return super().__call__(input_ids[:, self.prompt_length :], scores)


@dataclass(frozen=True)
class Answerer:
    """Speaks about one set of recalled frames. `texts` alternate between the user and the assistant."""

    model: Any
    processor: VideoScaffoldProcessor
    shown: Visual | None

    def _inputs(self, texts: Sequence[str], **options: Any) -> dict[str, Any]:
        shown = [] if self.shown is None else [self.shown]
        encoded = self.processor.encode_chats([_chat(texts, bool(shown))], **options).to(self.model.device)
        return {**encoded, "pixel_values_videos": VideoBatch(shown, self.processor.tokenize)}

    def write(self, texts: Sequence[str], **kwargs: Any) -> str:
        inputs = self._inputs(texts, add_generation_prompt=True)
        if not {"max_length", "generation_config"} & kwargs.keys():
            kwargs.setdefault("max_new_tokens", MAX_NEW_TOKENS)
        new_ids = self.model.generate(**inputs, **kwargs)[0, inputs["input_ids"].shape[1] :]
        return self.processor.decode(new_ids, skip_special_tokens=True).strip()

    def choose(self, texts: Sequence[str], count: int) -> int:
        """The option whose letter the language model finds likeliest, so that the reply is always one of them."""
        inputs = self._inputs([*texts, CHOICE_OPENING], continue_final_message=True)
        return int(next_logits(self.model, self.processor, inputs, LETTERS[:count]).argmax())

    def agreement(self, question: str) -> float:
        """The log-odds of "Yes" against "No"."""
        yes, no = next_logits(
            self.model, self.processor, self._inputs([question], add_generation_prompt=True), ["Yes", "No"]
        )
        return float(yes - no)


def caption(model: Any, processor: VideoScaffoldProcessor, memory: VideoMemory, moments: Sequence[Moment]) -> list[str]:
    """A sentence about each frame on its own."""
    captions: list[str] = []
    for batch in batched(moments, CAPTION_BATCH):
        encoded = processor.encode_chats([_chat([CAPTION_PROMPT])] * len(batch), add_generation_prompt=True)
        frames = VideoBatch([Recollection.of(memory, moment) for moment in batch], processor.tokenize)
        sequences = model.generate(
            **encoded, pixel_values_videos=frames, max_new_tokens=CAPTION_TOKENS, do_sample=False
        )
        captions += processor.batch_decode(sequences[:, encoded["input_ids"].shape[1] :], skip_special_tokens=True)
    return [text.strip() for text in captions]
