"""The model: frames become events, a question recalls a few frames, and the backbone answers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, Cache, PreTrainedModel, SiglipModel
from transformers.modeling_outputs import BaseModelOutputWithPast

from .backbones import Piece, family_of
from .configuration import VideoScaffoldConfig
from .consolidation import EventConsolidator
from .event_encoder import EventEncoder
from .inputs import Footage, Query, Visual, Visuals
from .memory import FEATURE_SHARE, Recollection, VideoMemory, index_at
from .pictures import decompress, from_pixels
from .recall import recall
from .segmentation import EventSegmenter
from .splicing import Spliced, embed_pieces, splice
from .watching import Watcher, finish
from .windows import within

READ_BATCH = 4


class VideoScaffoldPreTrainedModel(PreTrainedModel):
    config: VideoScaffoldConfig
    base_model_prefix = "model"
    input_modalities = ("video", "image", "text")  # type: ignore[assignment]
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True
    _supports_attention_backend = True
    _keep_in_fp32_modules_strict = ["segmenter", "consolidator", "neutral_directions"]  # noqa: RUF012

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
        self.family = family_of(config.vlm_config)
        self.backbone = backbone or AutoModel.from_config(config.vlm_config)
        self.event_encoder = EventEncoder(config, siglip)
        self.segmenter = EventSegmenter(config, self.event_encoder.width)
        self.consolidator = EventConsolidator(config, self.event_encoder.width)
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
        reading_size = partial(self.family.reading_size, self.backbone)
        return Watcher(self.config, self.event_encoder, self.segmenter, self.consolidator, reading_size)

    def watch(self, video: Footage) -> VideoMemory:
        memory, watcher = VideoMemory(), self.watcher
        watcher.watch(video, partial(watcher.observe, memory))
        finish(memory, video.end_seconds)
        return memory

    def recall(self, memory: VideoMemory, queries: Sequence[Query], cued_seconds: Sequence[float] = ()) -> Recollection:
        """Chooses frames for a conversation's questions, oldest first. Those at `cued_seconds` are read in any case."""
        tree = self.watcher.tree(memory)
        turns = [(within(memory.moments, tree[0], at), self.event_encoder.embed_queries(ids)) for ids, at in queries]
        turns = turns or [(memory.moments, torch.zeros(1, self.event_encoder.width))]
        visible = turns[-1][0]
        cued = [visible[index_at(visible, seconds)] for seconds in cued_seconds]
        chosen, is_overview = recall(self.config, tree, turns, cued, memory.is_live)
        moments = sorted(chosen, key=lambda moment: moment.start_seconds)
        scenes = {index_at(tree[0], moment.start_seconds) for moment in moments} if is_overview else ()
        return Recollection(moments, list(dict.fromkeys(chosen.values())), memory, len(scenes))

    def _encode(self, pictures: Sequence[Tensor]) -> list[Tensor]:
        batches = (pictures[i : i + READ_BATCH] for i in range(0, len(pictures), READ_BATCH))
        return [tokens for batch in batches for tokens in self.family.encode(self.backbone, batch)]

    def _read(self, recollection: Recollection) -> list[Piece]:
        memory, moments = recollection.memory, recollection.moments
        known = {moment: memory.features.get(moment.start_seconds) for moment in moments}
        fresh = iter(self._encode([decompress(moment.picture) for moment in moments if known[moment] is None]))
        frames = {m.start_seconds: next(fresh).clone() if tokens is None else tokens for m, tokens in known.items()}
        memory.features.keep(frames, FEATURE_SHARE * self.config.memory_budget_bytes)
        return self.family.video_prompt(list(frames.values()), list(frames), memory.end_seconds)

    def _read_every_frame(self, video: Footage) -> list[Piece]:
        frames, seconds = [], []
        for pixels, time in video:
            frames += self._encode([from_pixels(pixels)])
            seconds.append(time)
            self.check_length(len(frames) * len(frames[0]))
        return self.family.video_prompt(frames, seconds, video.end_seconds)

    def _pieces(self, item: Visual, watched: dict[int, VideoMemory]) -> list[Piece]:
        if isinstance(item, np.ndarray):
            return self.family.still_prompt(self._encode([from_pixels(item)])[0])
        if isinstance(item, Recollection):
            return self._read(item)
        if not self.config.consolidate:
            return self._read_every_frame(item.video)
        if id(item.video) not in watched:
            watched[id(item.video)] = self.watch(item.video)
        return self._read(self.recall(watched[id(item.video)], item.queries))

    def check_length(self, tokens: int) -> None:
        limit = self.config.get_text_config().max_position_embeddings
        if tokens > limit:
            raise ValueError(f"The prompt needs at least {tokens} tokens, and the language model takes {limit}.")

    def embed_prompt(self, input_ids: Tensor, attention_mask: Tensor | None, visuals: Visuals) -> Spliced:
        """Watches, recalls and reads each video, and puts its tokens in its placeholder's place."""
        embed = self.get_input_embeddings()
        input_ids = input_ids.to(embed.weight.device)
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask.to(input_ids.device)
        is_placeholder = (input_ids == self.placeholder_id) & mask.bool()
        if (count := int(is_placeholder.sum())) != len(visuals.items):
            raise ValueError(f"The prompts hold {count} placeholders for {len(visuals.items)} videos and pictures.")
        self.check_length(int(mask.sum(-1).max()))
        watched: dict[int, VideoMemory] = {}
        videos = [embed_pieces(self._pieces(item, watched), visuals.tokenize, embed) for item in visuals.items]
        spliced = splice(embed(input_ids), mask, is_placeholder, videos)
        self.check_length(spliced.attention_mask.shape[1])
        return spliced

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        pixel_values_videos: Visuals | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPast:
        decoder = partial(self.get_decoder(), cache=cache, **{**kwargs, "return_dict": True})
        if pixel_values_videos is None:
            _check_mask_covers_cache(attention_mask, cache)
            return decoder(input_ids, attention_mask, position_ids, inputs_embeds=inputs_embeds)
        if input_ids is None or (cache is not None and cache.get_seq_length()):
            raise ValueError("pixel_values_videos needs the whole prompt as input_ids, and no filled cache.")

        embeds, mask, positions, origins = self.embed_prompt(input_ids, attention_mask, pixel_values_videos)
        outputs = decoder(inputs_embeds=embeds, attention_mask=mask, position_ids=positions)
        outputs.last_hidden_state = _gather(outputs.last_hidden_state, origins)
        if outputs.hidden_states:
            outputs.hidden_states = tuple(_gather(states, origins) for states in outputs.hidden_states)
        return outputs


def _gather(states: Tensor, origins: Tensor) -> Tensor:
    return states.take_along_dim(origins[..., None].to(states.device), dim=1)


def _check_mask_covers_cache(mask: Tensor | None, cache: Cache | None) -> None:
    """A video fills more of the cache than its one placeholder, and a short mask would silently hide the rest."""
    if isinstance(mask, Tensor) and mask.ndim == 2 and cache is not None and mask.shape[1] <= cache.get_seq_length():
        raise ValueError(
            f"attention_mask covers {mask.shape[1]} tokens, but the cache already holds {cache.get_seq_length()}, a"
            " video's among them. Use generate, or leave the mask out for a single prompt."
        )
