"""The stock backbone through its own processor, for timing. Needs the `benchmark` extra."""

from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor


class Stock:
    def __init__(self, name: str, dtype: torch.dtype, device: torch.device) -> None:
        self.model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device)
        self.processor = AutoProcessor.from_pretrained(name)

    def inputs(self, video: str, text: str, **options: Any) -> Any:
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

    def look(self, picture: Any) -> None:
        inputs = self.processor.image_processor(
            [picture], do_image_splitting=False, do_resize=False, return_tensors="pt"
        )
        self.model.model.get_image_features(inputs["pixel_values"].to(self.model.device))

    def first_token(self, video: str, text: str, **options: Any) -> None:
        self.model.generate(**self.inputs(video, text, **options), max_new_tokens=1, use_cache=True)
