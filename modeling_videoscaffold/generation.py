"""The model with its LM head: loss, generation and loading."""

import os
import tempfile
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi
from torch import Tensor, nn
from transformers import Cache, GenerationMixin, PreTrainedModel, SiglipModel
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.modeling_utils import slice_logits_to_keep
from transformers.utils import can_return_tuple

from . import adapters, loading
from .backbones import family_of
from .backbones.components import finish_logits
from .card import make_card
from .configuration import VideoScaffoldConfig, stored_config
from .inputs import Visuals
from .kernels import fast_kernels
from .modeling import VideoScaffoldModel, VideoScaffoldPreTrainedModel

IGNORED_LABEL = -100


class UntrainedInterfaceWarning(UserWarning):
    """The language model sees the video only through random weights."""


def _share_of_batch(labels: Tensor, kwargs: dict[str, Any]) -> Tensor | float:
    """Under gradient accumulation, the part of the whole batch's targets that these labels are."""
    total = kwargs.get("num_items_in_batch")
    return 1.0 if total is None else (labels[..., 1:] != IGNORED_LABEL).sum() / total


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
        self,
        config: VideoScaffoldConfig,
        backbone: PreTrainedModel | None = None,
        lm_head: nn.Module | None = None,
        siglip: SiglipModel | None = None,
    ) -> None:
        super().__init__(config)
        if backbone is None or lm_head is None:
            backbone, lm_head = family_of(config.vlm_config).build(config.vlm_config)
        self.model, self.lm_head = VideoScaffoldModel(config, backbone, siglip), lm_head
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
        layer_residuals: Tensor | None = None,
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
            layer_residuals=layer_residuals,
            **kwargs,
        )
        logits = self.lm_head(slice_logits_to_keep(outputs.last_hidden_state, logits_to_keep))
        logits = finish_logits(self.config.get_text_config(), logits)
        loss = None
        if labels is not None:
            labels = labels.masked_fill(labels == self.model.placeholder_id, IGNORED_LABEL)
            loss = self.loss_function(logits=logits, labels=labels, vocab_size=logits.shape[-1], **kwargs)
            if outputs.extra_loss is not None:
                loss = loss + outputs.extra_loss * _share_of_batch(labels, kwargs)
        return CausalLMOutputWithPast(loss, logits, outputs.cache, outputs.hidden_states, outputs.attentions)

    @torch.no_grad()
    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """As `GenerationMixin.generate`. Each video is watched once, however many beams or samples are drawn."""
        input_ids = kwargs.pop("input_ids", inputs)
        if (visuals := kwargs.pop("pixel_values_videos", None)) is not None:
            self.warn_if_untrained()
            kwargs |= self.model.embed_prompt(input_ids, kwargs.get("attention_mask"), visuals).inputs
        if input_ids is None:
            return super().generate(None, *args, **kwargs)
        # A placeholder added to a plain language model's tokenizer may have no logit for a repetition penalty to index.
        known_ids = input_ids.to(self.device).clamp(max=self.get_input_embeddings().num_embeddings - 1)
        kernels = fast_kernels(self.model.get_decoder(), pack=self.config.pack_language_model)
        with kernels if self.config.consolidate else nullcontext():
            output = super().generate(known_ids, *args, **kwargs)
        sequences = getattr(output, "sequences", output)
        sequences[:, : input_ids.shape[1]] = input_ids.repeat_interleave(len(sequences) // len(input_ids), 0)
        return output

    def prepare_inputs_for_generation(
        self, input_ids: Any, inputs_embeds: Tensor | None = None, layer_residuals: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        inputs = super().prepare_inputs_for_generation(input_ids, inputs_embeds=inputs_embeds, **kwargs)
        return {**inputs, "layer_residuals": layer_residuals} if kwargs.get("is_first_iteration") else inputs

    def warn_if_untrained(self) -> None:
        if self.model.interface.is_untrained:
            message = f"This model's {self.config.interface} interface is untrained, so its answers ignore the video."
            warnings.warn(f"{message} Fine-tune it first.", UntrainedInterfaceWarning, stacklevel=3)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        if getattr(self, "is_quantized", False) and not hasattr(self.config, "quantization_config"):
            raise ValueError(
                "A stock backbone that was quantised while loading cannot be saved. Save it unquantised, and pass"
                " quantization_config when you load that checkpoint."
            )
        super().save_pretrained(save_directory, *args, **kwargs)
        if not (card := Path(save_directory) / "README.md").exists():  # one that is there may have been edited
            make_card(self, card.resolve().parent.name).save(card)

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        processor: Any = None,
        *,
        private: bool | None = None,
        token: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Uploads the model, its processor and a card in one commit. Other keywords go to `upload_folder`."""
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            if processor is not None:
                processor.save_pretrained(folder)
            make_card(self, repo_id).save(card := Path(folder) / "README.md")
            if api.file_exists(repo_id, card.name):
                card.unlink()
            return api.upload_folder(repo_id=repo_id, folder_path=folder, **kwargs)

    @classmethod
    def from_components(
        cls, vision_model: str | os.PathLike[str], text_model: str | os.PathLike[str], **kwargs: Any
    ) -> Any:
        """Joins a CLIP, SigLIP, DINOv2 or ViT checkpoint to a causal LM through a new, untrained interface.

        Keywords may name a `preset` or any setting of the config. The others go to the LM's `from_pretrained`.
        """
        loading.suit_hardware(kwargs)
        return loading.load_components(cls, os.fspath(vision_model), os.fspath(text_model), kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Loads a checkpoint or an adapter, or wraps a stock backbone. Keywords may name any setting of the config."""
        name = pretrained_model_name_or_path
        if base := adapters.adapter_base(name, kwargs):
            return adapters.load_adapter(cls, name, base, kwargs)
        stored = stored_config(name, kwargs)
        is_own = isinstance(stored, VideoScaffoldConfig)
        loading.suit_hardware(kwargs, stored.dtype if is_own else None)
        if is_own:
            return super().from_pretrained(name, *args, **kwargs)
        return loading.load_stock(cls, name, stored, kwargs)
