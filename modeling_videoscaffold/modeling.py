"""The model: frames become events, a question recalls a few frames, and the backbone answers."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from transformers import Cache, PreTrainedModel, SiglipModel
from transformers.modeling_outputs import BaseModelOutputWithPast

from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.processor import VideoBatch
from videoscaffold.processing.remote import Installed

from .backbone.reader import BackboneReader
from .backbone.unhooked import random_wrapper
from .backbone.wrapper import Wrapper
from .configuration import VideoScaffoldConfig
from .events.consolidation import EventConsolidator
from .events.encoder import EventEncoder
from .events.segmentation import EventSegmenter
from .interface.bridge import Interface
from .interface.moe import Routing, record_routing, upcycle_language_model
from .interface.sight import Sight
from .memory.watching import Watcher
from .runtime.hardware import device_of
from .splicing import splice


@dataclass
class VideoScaffoldOutput(BaseModelOutputWithPast):
    """The language model's outputs, and what training needs, which is None unless gradients are on.

    Attributes:
        extra_loss: The balance and prediction losses, weighted as the config says.
        expert_usage: The share of tokens that each expert got, (mixtures, experts).
    """

    extra_loss: Tensor | None = None
    balance_loss: Tensor | None = None
    prediction_loss: Tensor | None = None
    expert_usage: Tensor | None = None


class VideoScaffoldPreTrainedModel(Installed, PreTrainedModel):
    config: VideoScaffoldConfig
    base_model_prefix = "model"
    input_modalities = ("video", "image", "text")  # type: ignore[assignment]
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True
    _supports_attention_backend = True
    _keep_in_fp32_modules_strict = ["segmenter", "consolidator", "interface", "neutral_directions"]  # noqa: RUF012
    # Quantisers leave these alone.
    _keep_in_fp32_modules = ["model.event_encoder", "model.segmenter", "model.consolidator", "model.interface"]  # noqa: RUF012

    if TYPE_CHECKING:
        base_model: VideoScaffoldWatcher

    @property
    def device(self) -> torch.device:
        return device_of(self)

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if callable(reset := getattr(module, "reset", None)):
            reset()


class VideoScaffoldWatcher(VideoScaffoldPreTrainedModel):
    """The part that makes and searches a memory, which is all that is needed where a server reads the evidence."""

    def __init__(
        self, config: VideoScaffoldConfig, siglip: SiglipModel | None = None, backbone: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config)
        config.check()
        self.backbone = backbone  # first, since a saved optimiser knows the weights by their order
        self.event_encoder = encoder = EventEncoder(config, siglip)
        self.segmenter = EventSegmenter(config, encoder.glimpse_width, encoder.width)
        self.consolidator = EventConsolidator(config, encoder.width)
        if backbone is None:
            self.post_init()

    def watcher(self, processor: VideoScaffoldProcessor) -> Watcher:
        return Watcher(self.config, self.event_encoder, self.segmenter, self.consolidator)


class VideoScaffoldModel(VideoScaffoldWatcher):
    """Everything but the LM head. Its hidden states line up with `input_ids`, where a video is one token."""

    if TYPE_CHECKING:
        backbone: PreTrainedModel

    def __init__(
        self, config: VideoScaffoldConfig, wrapper: Wrapper | None = None, siglip: SiglipModel | None = None
    ) -> None:
        wrapper = wrapper or random_wrapper(config.vlm_config)
        super().__init__(config, siglip, wrapper.hand_over())
        self.wrapper = wrapper
        tower_width = wrapper.body.config.vision_config.hidden_size
        self.interface = Interface(config, self.event_encoder.width, tower_width, self.wrapper.token_width)
        if config.moe_location == "language_model":
            width = config.get_text_config().hidden_size
            upcycle_language_model(self.get_decoder(), width, config.num_experts, config.experts_per_token)
        self.post_init()

    def get_decoder(self) -> PreTrainedModel:
        return self.wrapper.decoder

    def get_input_embeddings(self) -> nn.Embedding:
        return self.wrapper.decoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.wrapper.decoder.set_input_embeddings(value)

    def watcher(self, processor: VideoScaffoldProcessor) -> Watcher:
        return replace(super().watcher(processor), summarise=self.reader(processor).sight.summarise)

    def reader(self, processor: VideoScaffoldProcessor) -> BackboneReader:
        return BackboneReader(Sight(self.config, self.wrapper, self.interface, processor))

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        pixel_values_videos: VideoBatch | None = None,
        **kwargs: Any,
    ) -> VideoScaffoldOutput:
        inputs: dict[str, Any] = {
            "input_ids": input_ids,
            "attention_mask": attention_mask,
            "position_ids": position_ids,
            "inputs_embeds": inputs_embeds,
        }
        origins = prediction_loss = None
        with record_routing(self) if torch.is_grad_enabled() else nullcontext(Routing()) as routing:
            if pixel_values_videos is None:
                _check_mask_covers_cache(attention_mask, cache)
            elif input_ids is None or (cache is not None and cache.get_seq_length()):
                raise ValueError("pixel_values_videos needs the whole prompt as input_ids, and no filled cache.")
            else:
                inputs, origins, prediction_loss = splice(self, input_ids, attention_mask, pixel_values_videos)
            outputs: Any = self.wrapper.run(**{**kwargs, **inputs, "cache": cache})
        balance_loss = routing.balance_loss()
        terms = ((self.config.balance_loss_weight, balance_loss), (self.config.prediction_loss_weight, prediction_loss))
        weighted = [weight * loss for weight, loss in terms if loss is not None]
        return VideoScaffoldOutput(
            last_hidden_state=_gather(outputs.last_hidden_state, origins),
            cache=outputs.get("cache"),
            hidden_states=outputs.hidden_states and tuple(_gather(states, origins) for states in outputs.hidden_states),
            attentions=outputs.get("attentions"),
            extra_loss=torch.stack(weighted).sum() if weighted else None,
            balance_loss=balance_loss,
            prediction_loss=prediction_loss,
            expert_usage=routing.usage(),
        )


def _gather(states: Tensor, origins: Tensor | None) -> Tensor:
    return states if origins is None else states.take_along_dim(origins[..., None].to(states.device), dim=1)


def _check_mask_covers_cache(mask: Tensor | None, cache: Cache | None) -> None:
    """A video fills more of the cache than its one placeholder, and a short mask would silently hide the rest."""
    if isinstance(mask, Tensor) and mask.ndim == 2 and cache is not None and mask.shape[1] <= cache.get_seq_length():
        raise ValueError(
            f"attention_mask covers {mask.shape[1]} tokens, but the cache already holds {cache.get_seq_length()}, a"
            " video's among them. Use generate, or leave the mask out for a single prompt."
        )
