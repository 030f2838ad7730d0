"""The model with its LM head: loss, generation and loading."""

import os
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, GenerationMixin, PreTrainedModel, SiglipModel
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.modeling_utils import slice_logits_to_keep
from transformers.utils import can_return_tuple

from . import loading
from .configuration import VideoScaffoldConfig, stored_config
from .inputs import Visuals
from .modeling import VideoScaffoldModel, VideoScaffoldPreTrainedModel

IGNORED_LABEL = -100


class VideoScaffoldForConditionalGeneration(VideoScaffoldPreTrainedModel, GenerationMixin):
    """Answers questions about video of any length.

    Example:
        >>> name = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
        >>> model = VideoScaffoldForConditionalGeneration.from_pretrained(name)
        >>> processor = VideoScaffoldProcessor.from_pretrained(name)
        >>> content = [{"type": "video", "path": "a.mp4"}, {"type": "text", "text": "Who comes in?"}]
        >>> inputs = processor.apply_chat_template(
        ...     [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=True, return_dict=True
        ... )
        >>> model.generate(**inputs, max_new_tokens=32)
    """

    def __init__(
        self, config: VideoScaffoldConfig, stock: PreTrainedModel | None = None, siglip: SiglipModel | None = None
    ) -> None:
        super().__init__(config)
        text = config.get_text_config()
        self.model = VideoScaffoldModel(config, stock.base_model if stock else None, siglip)
        self.lm_head = stock.get_output_embeddings() if stock else nn.Linear(text.hidden_size, text.vocab_size, False)
        embeddings = self.get_input_embeddings()
        name = next(name for name, module in self.named_modules() if module is embeddings)
        self._tied_weights_keys = {"lm_head.weight": f"{name}.weight"}
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.model.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.model.set_input_embeddings(value)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        pixel_values_videos: Visuals | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        **kwargs: Any,
    ) -> CausalLMOutputWithPast:
        """Logits and `labels` line up with `input_ids`. A placeholder is never a target."""
        outputs = self.model(
            input_ids,
            attention_mask,
            position_ids,
            cache,
            inputs_embeds,
            pixel_values_videos,
            use_cache=use_cache,
            **kwargs,
        )
        logits = self.lm_head(slice_logits_to_keep(outputs.last_hidden_state, logits_to_keep))
        loss = None
        if labels is not None:
            labels = labels.masked_fill(labels == self.model.placeholder_id, IGNORED_LABEL)
            loss = self.loss_function(logits=logits, labels=labels, vocab_size=logits.shape[-1], **kwargs)
        return CausalLMOutputWithPast(loss, logits, outputs.cache, outputs.hidden_states, outputs.attentions)

    @torch.no_grad()
    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """As `GenerationMixin.generate`. Each video is watched once, however many beams or samples are drawn."""
        input_ids = kwargs.pop("input_ids", inputs)
        if (visuals := kwargs.pop("pixel_values_videos", None)) is not None:
            spliced = self.model.embed_prompt(input_ids, kwargs.get("attention_mask"), visuals)
            kwargs |= {"inputs_embeds": spliced.inputs_embeds, "attention_mask": spliced.attention_mask}
            kwargs["position_ids"] = spliced.position_ids
        return super().generate(input_ids if input_ids is None else input_ids.to(self.device), *args, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Loads a VideoScaffold checkpoint, or wraps a stock backbone. Keywords may name any setting of the config."""
        name = pretrained_model_name_or_path
        stored = stored_config(name, kwargs)
        is_own = isinstance(stored, VideoScaffoldConfig)
        loading.suit_hardware(kwargs, stored.dtype if is_own else None)
        if is_own:
            return super().from_pretrained(name, *args, **kwargs)
        return loading.load_stock(cls, name, stored, kwargs)
