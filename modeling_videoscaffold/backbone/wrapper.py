"""The one wrapper around any stock image-text model. It hands over pictures' features through `mm_encoder_outputs`."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, Self

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from transformers import GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling, MultimodalBaseModelOutputWithPast

from videoscaffold.caching import Cache
from videoscaffold.identity import digest
from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.stock import TOKEN_INPUTS, Inputs
from videoscaffold.processing.threads import torch_threads

from ..memory.archive import Archive, through
from ..runtime.int8 import has_int8_layers, in_int8


class _Features(BaseModelOutputWithPooling):
    deepstack_features: list[tuple[Tensor, ...]] | None = None


class Wrapper:
    """Runs a stock model that is held as its body and its LM head, which is how TRL needs it.

    A picture's tokens are (tokens, width), with the features for deeper layers, if any, side by side in the width.

    Attributes:
        owner: The model that has the head. Without one, nothing can be written.
        learnt: What has been found out about this backbone by trying it.
    """

    is_hooked = True

    def __init__(self, stock: Any) -> None:
        self.body: Any = stock.base_model
        self.head: nn.Module = stock.get_output_embeddings()
        self.owner: Any = None
        self.learnt: dict[Any, Any] = {}
        self._stock = stock

    def hand_over(self) -> PreTrainedModel:
        """The body. Of the stock model, only what holds no weights is kept."""
        self._names = [name for part in (self.body, self.head) for name, m in self._stock.named_children() if m is part]
        self._stock = copy.copy(self._stock)
        del self.head
        self._stock._modules = {}
        for hook in ("forward", "_old_forward", "_hf_hook"):  # accelerate's, which are bound to the original
            self._stock.__dict__.pop(hook, None)
        return self.body

    def in_int8(self) -> Self:
        """A twin for one call, on the CPU's fast runtime as far as that goes."""
        twin = copy.copy(self)
        twin.body = in_int8(self.body)
        if self.owner is not None:
            twin.owner, inner = copy.copy(self.owner), copy.copy(self.owner.model)
            twin.owner._modules, inner.wrapper = {"model": inner, "lm_head": in_int8(self.owner.lm_head)}, twin
        return twin

    @property
    def decoder(self) -> Any:
        return self.body.get_decoder()

    @property
    def vision_weights(self) -> list[nn.Parameter]:
        """The tower's and the connector's."""
        language = set(self.decoder.parameters())
        return [weights for weights in self.body.parameters() if weights not in language]

    @property
    def token_width(self) -> int:
        deeper = getattr(self.body.config.vision_config, "deepstack_visual_indexes", ())
        return self.body.config.get_text_config().hidden_size * (1 + len(deeper))

    def placeholder_id(self, processor: VideoScaffoldProcessor) -> int:
        """What the chat template writes for a picture."""
        return processor.tokenizer.convert_tokens_to_ids(processor.pictures(self.body.config).stock.image_token)

    def layout(self, processor: VideoScaffoldProcessor, size: tuple[int, int]) -> Inputs:
        """The ids that take the placeholder's place, and what else the model is told of a picture of this size."""
        return processor.pictures(self.body.config).layout(size)

    def look(self, processor: VideoScaffoldProcessor, pictures: Sequence[Image.Image], patches: bool = False) -> Tensor:
        """Of pictures of one size, the connector's tokens or the tower's patches: (pictures, tokens, width)."""
        tower, wanted = self.vision_weights, inspect.signature(self.body.get_image_features).parameters
        dtype = next(weights.dtype for weights in tower if weights.is_floating_point())
        device = "cpu" if tower[0].is_meta else tower[0].device
        rows = list(map(processor.pictures(self.body.config), pictures))
        inputs = {
            name: torch.cat([row[name].to(device, dtype if value.is_floating_point() else None) for row in rows])
            for name, value in rows[0].items()
            if name in wanted
        }
        output = self.body.get_image_features(**inputs, return_dict=True)
        self.learnt["seen rank"] = output.pooler_output.ndim if isinstance(output.pooler_output, Tensor) else 0
        layers = (
            [output.last_hidden_state] if patches else [output.pooler_output, *output.get("deepstack_features", ())]
        )
        tokens = torch.cat([(x if isinstance(x, Tensor) else torch.cat(list(x))).flatten(0, -2) for x in layers], -1)
        return tokens.unflatten(0, (len(pictures), -1))

    def _rank(self, processor: VideoScaffoldProcessor) -> int:
        """Of the stock model's picture features; 0 for a list. It is kept, so that cached frames need no tower."""

        def seen(_: list[None]) -> list[Tensor]:
            if "seen rank" not in self.learnt:
                self.look(processor, [Image.new("RGB", (64, 64))])
            return [torch.tensor(self.learnt["seen rank"])]

        if "rank" not in self.learnt:
            archive = Archive(Cache("weights"), digest([type(self.body), transformers.__version__]))
            self.learnt["rank"] = int(through(archive, "rank", {"": None}, seen)[0])
        return self.learnt["rank"]

    def hook(
        self, processor: VideoScaffoldProcessor, pictures: Sequence[Tensor], layouts: Sequence[Inputs]
    ) -> dict[str, Any]:
        """The stock model's inputs for these pictures, in the form in which it makes them itself."""
        width, rank = self.body.config.get_text_config().hidden_size, self._rank(processor)
        first, *deeper = zip(*(tokens.split(width, -1) for tokens in pictures), strict=True)
        joined: Any = first if not rank else torch.stack(first) if rank == 3 else torch.cat(first)
        features = _Features(pooler_output=joined)
        features.deepstack_features = deeper or None
        wanted = inspect.signature(self.body.forward).parameters.keys() - TOKEN_INPUTS
        sizes = {
            name: torch.cat([layout[name] for layout in layouts]).to(first[0].device)
            for name in layouts[0].keys() & wanted
        }
        return {**sizes, "mm_encoder_outputs": {"image": features}}

    def run(self, **inputs: Any) -> MultimodalBaseModelOutputWithPast:
        return self.body(**inputs, return_dict=True)

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        config = self.owner.config
        twin = self.in_int8() if config.pack_language_model and config.consolidate else self
        with torch_threads(1 if has_int8_layers(twin.decoder) else None):
            return twin._generate(*args, **kwargs)

    def _generate(self, *args: Any, **kwargs: Any) -> Any:
        if not self.is_hooked or "inputs_embeds" in kwargs:
            return GenerationMixin.generate(self.owner, *args, **kwargs)
        stock = copy.copy(self._stock)  # it knows its own positions, masks and cache
        stock._modules = dict(zip(self._names, (self.body, self.owner.lm_head), strict=True))
        stock.generation_config = self.owner.generation_config
        return stock.generate(*args, **kwargs)
