"""The stock backbone through its own processor, asked as VideoScaffold is. Needs the `benchmark` extra."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from videoscaffold.answering import MAX_NEW_TOKENS, last_ids
from videoscaffold.processing.questions import CHOICE_OPENING, LETTERS, Question


class Stock:
    def __init__(self, name: str, dtype: torch.dtype, device: torch.device) -> None:
        self.model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device)
        self.processor = AutoProcessor.from_pretrained(name)
        self.cache: Any = None
        self.video_length = 0

    def inputs(self, video: Any, text: str, **options: Any) -> Any:
        chat = [{"role": "user", "content": [{"type": "video", "video": video}, {"type": "text", "text": text}]}]
        inputs = self.processor.apply_chat_template(
            chat,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            processor_kwargs=options,
            return_tensors="pt",
        )
        return inputs.to(self.model.device, self.model.dtype)

    def _ids(self, text: str) -> torch.Tensor:
        return self.processor.tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids.to(
            self.model.device
        )

    def _choice(self, logits: torch.Tensor, options: Sequence[str]) -> int:
        return int(logits[0, -1, last_ids(self.processor.tokenizer.encode, LETTERS[: len(options)])].argmax())

    @torch.no_grad()
    def first(self, video: Any, question: str, options: Sequence[str], **video_options: Any) -> int:
        """From the file to the first token. Keeps the video's key-value cache for `further`."""
        inputs = self.inputs(video, Question.parse(question, options).prompt, **video_options)
        ids = torch.cat([inputs.pop("input_ids"), self._ids(f" {CHOICE_OPENING}")], dim=1)
        del inputs["attention_mask"]
        outputs = self.model(input_ids=ids, **inputs, use_cache=True, logits_to_keep=1)
        last_picture_token = int((ids[0] == self.model.config.image_token_id).nonzero()[-1])
        self.cache, self.video_length = outputs.cache, last_picture_token + 2
        return self._choice(outputs.logits, options)

    def _after_video(self, text: str) -> torch.Tensor:
        self.cache.crop(self.video_length - self.cache.get_seq_length())
        return self._ids(f"\n\n{text}<end_of_utterance>\nAssistant:")

    @torch.no_grad()
    def further(self, question: str, options: Sequence[str]) -> int:
        """What `first` would choose for the last video. Never timed: it only makes scoring accuracy affordable."""
        ids = torch.cat(
            [self._after_video(Question.parse(question, options).prompt), self._ids(f" {CHOICE_OPENING}")], 1
        )
        return self._choice(
            self.model(input_ids=ids, cache=self.cache, use_cache=True, logits_to_keep=1).logits, options
        )

    def write(self, question: str) -> str:
        """A free answer about the last video."""
        ids = self._after_video(question)
        ids = torch.cat([ids.new_zeros(1, self.video_length), ids], dim=1)  # the cache stands for the zeros
        out = self.model.generate(
            ids, attention_mask=torch.ones_like(ids), cache=self.cache, use_cache=True, max_new_tokens=MAX_NEW_TOKENS
        )
        return self.processor.decode(out[0, ids.shape[1] :], skip_special_tokens=True).strip()
