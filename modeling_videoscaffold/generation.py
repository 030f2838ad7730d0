"""The model with its LM head: loss, generation and loading."""

import inspect
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi, ModelCard
from torch import Tensor, nn
from transformers import Cache, GenerationMixin, SiglipModel
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.modeling_utils import slice_logits_to_keep
from transformers.utils import can_return_tuple

from videoscaffold.processing.downloads import place_of
from videoscaffold.processing.processor import VideoBatch, VideoScaffoldProcessor

from .backbone.unhooked import finish_logits, random_wrapper
from .backbone.wrapper import Wrapper
from .configuration import VideoScaffoldConfig, stored_config
from .hub import adapters, loading
from .hub.card import make_card
from .modeling import VideoScaffoldModel, VideoScaffoldPreTrainedModel
from .runtime.sessions import note_origin
from .splicing import splice

IGNORED_LABEL = -100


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
        self, config: VideoScaffoldConfig, wrapper: Wrapper | None = None, siglip: SiglipModel | None = None
    ) -> None:
        super().__init__(config)
        wrapper = wrapper or random_wrapper(config.vlm_config)
        head, wrapper.owner = wrapper.head, self
        self.model, self.lm_head = VideoScaffoldModel(config, wrapper, siglip), head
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
        pixel_values_videos: VideoBatch | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        **kwargs: Any,
    ) -> CausalLMOutputWithPast:
        """Logits and `labels` line up with `input_ids`. A placeholder is never a target."""
        given = (input_ids, attention_mask, position_ids, cache, inputs_embeds, pixel_values_videos)
        outputs = self.model(*given, use_cache=use_cache, **kwargs)
        logits = self.lm_head(slice_logits_to_keep(outputs.last_hidden_state, logits_to_keep))
        logits = finish_logits(self.config.get_text_config(), logits)
        loss = None
        if labels is not None:
            if pixel_values_videos:
                placeholder_id = self.model.wrapper.placeholder_id(pixel_values_videos.processor)
                labels = labels.masked_fill(labels == placeholder_id, IGNORED_LABEL)
            loss = self.loss_function(logits=logits, labels=labels, vocab_size=logits.shape[-1], **kwargs)
            if outputs.extra_loss is not None:
                loss = loss + outputs.extra_loss * _share_of_batch(labels, kwargs)
        return CausalLMOutputWithPast(loss, logits, outputs.cache, outputs.hidden_states, outputs.attentions)

    @torch.no_grad()
    def generate(self, inputs: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        """As `GenerationMixin.generate`. Each video is watched once, however many beams or samples are drawn."""
        input_ids = kwargs.pop("input_ids", inputs)
        if (batch := kwargs.pop("pixel_values_videos", None)) is None:
            return self.model.wrapper.generate(input_ids, *args, **kwargs)
        spliced = splice(self.model, input_ids, kwargs.pop("attention_mask", None), batch, for_generation=True)
        length = spliced.inputs["input_ids"].shape[1]
        if kwargs.get("max_length"):  # it counts a video as one token, as `input_ids` does
            kwargs["max_length"] += length - input_ids.shape[1]
        output = self.model.reader(batch.processor).generate(spliced.inputs, *args, **kwargs)
        new_ids = getattr(output, "sequences", output)[:, length:]
        sequences = torch.cat(
            [input_ids.to(new_ids.device).repeat_interleave(len(new_ids) // len(input_ids), 0), new_ids], 1
        )
        return sequences if isinstance(output, Tensor) else replace(output, sequences=sequences)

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
        processor: VideoScaffoldProcessor | None = None,
        *,
        private: bool | None = None,
        token: str | None = None,
        tags: Sequence[str] | None = None,
        max_shard_size: int | str = "50GB",
        **kwargs: Any,
    ) -> Any:
        """Uploads the model, its processor and a card in one commit. Other keywords go to `upload_folder`."""
        api = HfApi(token=token)
        with tempfile.TemporaryDirectory() as folder:  # all that can fail here does so before a repository is made
            inspect.signature(api.upload_folder).bind(repo_id=repo_id, folder_path=folder, **kwargs)
            self.save_pretrained(folder, max_shard_size=max_shard_size)
            if processor is not None:
                processor.save_pretrained(folder)
            repo_id, file = api.create_repo(repo_id, private=private, exist_ok=True).repo_id, Path(folder) / "README.md"
            has_card = api.file_exists(repo_id, file.name)  # it may have been edited
            file.unlink()
            if tags or not has_card:
                card: Any = ModelCard.load(repo_id, token=token) if has_card else make_card(self, repo_id)
                card.data.tags = list(
                    dict.fromkeys([*(card.data.tags or ()), *([tags] if isinstance(tags, str) else tags or ())])
                )
                card.save(file)
            if (revision := kwargs.get("revision")) and not revision.startswith("refs/"):
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            kwargs.setdefault("delete_patterns", "model*.safetensors*")  # an earlier upload's other shards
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
        if not is_own:
            return loading.load_stock(cls, name, stored, kwargs)
        loaded = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.loaded_from = place_of(kwargs)
        note_origin(model, name, **model.loaded_from)
        return loaded
