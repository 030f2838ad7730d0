"""The multilingual sentence encoder, which reads questions' wordings and finds words by their meaning."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, BertModel
from transformers.utils import cached_file

from .downloads import SENTENCE_ENCODER

FIRST, PADDING, LAST, UNKNOWN = range(4)  # the encoder's ids; any other is one above SentencePiece's
MAX_TOKENS = 128  # it was trained on no more
BATCH = 32
KEPT_TEXTS = 20_000  # 15 MB, and ten hours of speech

Offsets = list[tuple[int, int]]


class _Bare(BertModel):
    _keys_to_ignore_on_load_unexpected = [r"encoder\.layer", "pooler", "position_ids"]  # noqa: RUF012


@cache
def _tokenizer(**options: Any) -> SentencePieceProcessor:
    """Its tokenizer.json gives the same ids, in seven times the memory."""
    return SentencePieceProcessor(str(cached_file(SENTENCE_ENCODER, "sentencepiece.bpe.model", **options)))


class SentenceEncoder:
    def __init__(self, depth: int | None = None, **options: Any) -> None:
        self.tokenizer = _tokenizer(**options)  # first, since it says plainly if the files are out of reach
        config = AutoConfig.from_pretrained(SENTENCE_ENCODER, **options)
        config.num_hidden_layers, self.width = depth or config.num_hidden_layers, config.hidden_size
        self.model = _Bare.from_pretrained(SENTENCE_ENCODER, config=config, add_pooling_layer=False, **options)
        self._known: OrderedDict[str, Tensor] = OrderedDict()
        self._lock = threading.Lock()

    @torch.no_grad()
    def states(self, texts: Sequence[str], kept: slice) -> tuple[Sequence[Tensor], Tensor, list[Offsets]]:
        """Each layer's outputs for the `kept` tokens, which of them are real, and the characters of each."""
        encoded: list[Any] = [self.tokenizer.encode(text, return_type="offset_mapping") for text in texts]
        rows = [[FIRST, *(id + 1 if id else UNKNOWN for id in text["ids"][kept]), LAST] for text in encoded]
        ids = pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=PADDING)
        with torch.autocast("cpu", enabled=False):
            states = self.model(ids, (ids != PADDING).long(), output_hidden_states=True).hidden_states
        return states, ids != PADDING, [[(0, 0), *text["offsets"][kept], (0, 0)] for text in encoded]

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors in float16: (texts, width). Recent texts are not embedded again."""
        with self._lock:
            new = sorted({text for text in texts if text not in self._known}, key=lambda text: (len(text), text))
            for start in range(0, len(new), BATCH):
                states, is_real, _ = self.states(batch := new[start : start + BATCH], slice(MAX_TOKENS - 2))
                pooled = F.normalize((states[-1] * is_real[..., None]).sum(1)).half()
                self._known.update(zip(batch, map(torch.clone, pooled), strict=True))
            found = torch.stack([self._known[text] for text in texts])
            for text in texts:
                self._known.move_to_end(text)
            while len(self._known) > KEPT_TEXTS:
                self._known.popitem(last=False)
        return found


@cache
def sentence_encoder(**options: Any) -> SentenceEncoder:
    with torch.inference_mode(False):
        return SentenceEncoder(**options)
