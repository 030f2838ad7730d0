"""The model: frames become events, a question recalls a few frames, and the backbone answers."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import Cache, PreTrainedModel, SiglipModel
from transformers.modeling_outputs import BaseModelOutputWithPast

from .archive import through
from .backbones import Piece, family_of
from .configuration import VideoScaffoldConfig
from .consolidation import EventConsolidator
from .event_encoder import EventEncoder
from .hardware import device_of
from .inputs import Footage, Query, Replayable, Visual, Visuals
from .interface import Interface
from .memory import Event, Recollection, Span, VideoMemory, index_at
from .moe import Routing, record_routing, upcycle_language_model
from .overview import evenly
from .pictures import from_pixels
from .reading import Reader
from .recall import Turn, recall, whole
from .segmentation import EventSegmenter
from .splicing import embed_pieces, splice
from .watching import Watcher, finish
from .windows import within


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


class Prompt(NamedTuple):
    inputs: dict[str, Any]  # to run the model on, in place of the original ones
    origins: Tensor | None = None  # where each original token stands among them
    prediction_loss: Tensor | None = None


class VideoScaffoldPreTrainedModel(PreTrainedModel):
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

    @property
    def device(self) -> torch.device:
        return device_of(self)

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if callable(reset := getattr(module, "reset", None)):
            reset()


class VideoScaffoldModel(VideoScaffoldPreTrainedModel):
    """Everything but the LM head. Its hidden states line up with `input_ids`, where a video is one token."""

    def __init__(
        self, config: VideoScaffoldConfig, backbone: PreTrainedModel | None = None, siglip: SiglipModel | None = None
    ) -> None:
        super().__init__(config)
        config.check()
        vlm: Any = config.vlm_config
        self.family = family_of(vlm)
        self.backbone = backbone or self.family.build(vlm)[0]
        self.event_encoder = encoder = EventEncoder(config, siglip)
        self.segmenter = EventSegmenter(config, encoder.glimpse_width, encoder.width)
        self.consolidator = EventConsolidator(config, encoder.width)
        self.interface = Interface(config, encoder.width, vlm.vision_config.hidden_size, self.family.token_width(vlm))
        if config.moe_location == "language_model":
            width = config.get_text_config().hidden_size
            upcycle_language_model(self.get_decoder(), width, config.num_experts, config.experts_per_token)
        self.post_init()

    def get_decoder(self) -> Any:
        return self.family.language_model(self.backbone)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.get_decoder().get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.get_decoder().set_input_embeddings(value)

    @property
    def placeholder_id(self) -> int:
        return self.backbone.config.image_token_id

    @property
    def watcher(self) -> Watcher:
        reading_size = partial(self.family.reading_size, self.backbone.config)
        modules = (self.event_encoder, self.segmenter, self.consolidator)
        return Watcher(self.config, *modules, reading_size, self.reader.summarise)

    @property
    def reader(self) -> Reader:
        return Reader(self.config, self.family, self.backbone, self.interface)

    def watch(self, video: Footage | Replayable) -> VideoMemory:
        if isinstance(video, Replayable):
            return video.replay(self.watcher)
        memory, watcher = VideoMemory(), self.watcher
        watcher.watch(video, partial(watcher.observe, memory))
        finish(memory, video.end_seconds)
        return memory

    def recall(self, memory: VideoMemory, queries: Sequence[Query], cued_seconds: Sequence[float] = ()) -> Recollection:
        """Chooses frames for a conversation's questions, oldest first. Those at `cued_seconds` are read in any case."""
        tree = self.watcher.tree(memory)
        turns = [self._turn(memory, tree[0], query) for query in queries]
        blank = partial(torch.zeros, 1, self.event_encoder.width)
        turns = turns or [Turn(memory.moments, None, blank, blank)]
        visible = turns[-1].moments
        events = self.watcher.events_over(visible, tree[0])
        if not self.config.consolidate:
            self.check_length(len(visible) * self.reader.frames(memory, visible[:1])[0].shape[:-1].numel())
            return Recollection(
                list(visible), [Span(visible[0].start_seconds, visible[-1].end_seconds)], memory, events
            )
        if not (self.config.recall and self.config.shows_frames):
            moments = sorted(whole(self.config, visible, tree), key=lambda moment: moment.start_seconds)
            return Recollection(moments, [Span(visible[0].start_seconds, visible[-1].end_seconds)], memory, events)

        cued = [visible[index_at(visible, seconds)] for seconds in cued_seconds]
        frames, basis = recall(self.config, tree, turns, cued, memory.is_live)
        moments = sorted(frames, key=lambda moment: moment.start_seconds)
        if basis == "counted":
            moments = [moments[index] for index in evenly(len(moments), self.config.clip_frames)]
        return Recollection(moments, list(dict.fromkeys(frames.values())), memory, events, basis)

    def _turn(self, memory: VideoMemory, events: Sequence[Event], query: Query) -> Turn:
        def embed(ids: Tensor) -> Tensor:
            name = hashlib.sha256(ids.cpu().numpy().tobytes()).hexdigest()[:32]
            return through(memory.archive, "queries", {name: ids}, lambda _: [self.event_encoder.embed_queries(ids)])[0]

        moments, parts = within(memory.moments, events, query.window), query.part_ids
        return Turn(moments, query.window, partial(embed, query.ids), partial(embed, parts), len(parts) > 1)

    def _read_every_frame(self, video: Footage) -> list[Piece]:
        frames, seconds = [], []
        for pixels, time in video:
            frames += self.reader.encode([from_pixels(pixels)])
            seconds.append(time)
            self.check_length(len(frames) * frames[0].shape[:-1].numel())
        return self.family.video_prompt(frames, seconds, video.end_seconds)

    def _pieces(self, item: Visual, watched: dict[int, VideoMemory]) -> list[Piece]:
        if isinstance(item, list):
            return item
        if isinstance(item, np.ndarray) and self.config.shows_frames:
            return self.family.still_prompt(self.reader.encode([from_pixels(item)])[0])
        if isinstance(item, np.ndarray):
            self.watcher.observe(memory := VideoMemory(), [self.watcher.glance(item, 0.0)])
            item = self.recall(memory, [])
        if isinstance(item, Recollection):
            return self.reader.read(item)
        if not self.config.consolidate:
            return self._read_every_frame(item.video)
        if id(item.video) not in watched:
            watched[id(item.video)] = self.watch(item.video)
        return self.reader.read(self.recall(watched[id(item.video)], item.queries))

    def check_length(self, tokens: int) -> None:
        limit = getattr(self.config.get_text_config(), "max_position_embeddings", tokens)
        if tokens > limit:
            raise ValueError(f"The prompt needs at least {tokens} tokens, and the language model takes {limit}.")

    def embed_prompt(self, input_ids: Tensor, attention_mask: Tensor | None, visuals: Visuals) -> Prompt:
        """Watches, recalls and reads each video, and puts its tokens in its placeholder's place."""
        embed = self.get_input_embeddings()
        input_ids = input_ids.to(embed.weight.device)
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask.to(input_ids.device)
        is_placeholder = (input_ids == self.placeholder_id) & mask.bool()
        if (count := int(is_placeholder.sum())) != len(visuals.items):
            raise ValueError(f"The prompts hold {count} placeholders for {len(visuals.items)} videos and pictures.")
        self.check_length(int(mask.sum(-1).max()))
        watched: dict[int, VideoMemory] = {}
        with torch.autocast(input_ids.device.type, enabled=False):  # so that training recalls what inference does
            videos = [embed_pieces(self._pieces(item, watched), visuals.tokenize, embed) for item in visuals.items]
        rows, mask, origins = splice(embed(input_ids.masked_fill(is_placeholder, 0)), mask, is_placeholder, videos)
        self.check_length(mask.shape[1])
        inputs = {**self.family.decoder_inputs(self.backbone.config, rows, mask), "attention_mask": mask}
        losses = [torch.cat(memory.prediction_losses).mean() for memory in watched.values() if memory.prediction_losses]
        return Prompt(inputs, origins, torch.stack(losses).mean() if losses else None)

    def _decode(self, layer_residuals: Tensor | None = None, **inputs: Any) -> Any:
        options = {} if layer_residuals is None else self.family.decoder_options(layer_residuals)
        return self.get_decoder()(**{**inputs, **options, "return_dict": True})

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        pixel_values_videos: Visuals | None = None,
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
                inputs, origins, prediction_loss = self.embed_prompt(input_ids, attention_mask, pixel_values_videos)
            outputs = self._decode(**(kwargs | inputs), cache=cache)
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
