"""InstructBLIP with a decoder-only language model: EVA-CLIP, a Q-Former and Vicuna."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import InstructBlipModel, PreTrainedModel
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from ..pictures import normalise
from .family import Family


class InstructBlip(Family):
    def defaults(self, config: Any) -> dict[str, Any]:
        if not config.use_decoder_only_language_model:
            raise ValueError(
                f"InstructBLIP's language model must be causal, like Vicuna, not {config.text_config.model_type}."
            )
        return {"recall_frames": 4}  # a frame is only 32 tokens

    def split(self, stock: Any) -> tuple[PreTrainedModel, nn.Module]:
        """The stock class holds a whole causal LM, so its parts move into the class that holds only the body."""
        with torch.device("meta"):
            backbone = InstructBlipModel(stock.config)
        for name in ("vision_model", "query_tokens", "qformer", "language_projection"):
            setattr(backbone, name, getattr(stock, name))
        backbone.language_model = stock.language_model.base_model
        backbone._is_hf_initialized = True
        return backbone, stock.language_model.get_output_embeddings()

    def patches(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        tower = backbone.vision_model
        pixels = normalise(pictures, (tower.config.image_size,) * 2, tower, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)
        return tower(pixels).last_hidden_state.unbind()

    def encode(self, backbone: Any, pictures: Sequence[Tensor]) -> Sequence[Tensor]:
        """Its Q-Former gets no instruction, so that a frame's tokens serve every question."""
        patches = torch.stack(list(self.patches(backbone, pictures)))
        queries = backbone.query_tokens.expand(len(patches), -1, -1)
        hidden = backbone.qformer(input_ids=None, query_embeds=queries, encoder_hidden_states=patches)[0]
        return backbone.language_projection(hidden.to(patches.dtype)).unbind()
