"""Small networks on a sentence encoder, which learn from a file of examples to label a question and to mark its words.

Each is fitted on first use, in a minute or two, and kept in the Hugging Face home folder.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from .sentences import Offsets, SentenceEncoder

LAYERS = (0, 3, 6)  # of the encoder; its later ones know more of the topic, and less of the grammar
MAX_TOKENS = 64  # no example is longer
# Usual values for a network of this size; they were not searched.
WIDTH, EPOCHS, BATCH, DROPOUT, LEARNING_RATE, WEIGHT_DECAY, SMOOTHING = 128, 16, 32, 0.3, 4e-3, 0.05, 0.03
MIN_STEPS = 640  # which takes more epochs of a short file
SUBJECT_WEIGHT = 3  # its loss is a mean over tokens, most of which are easy


class Lesson(NamedTuple):
    """A file with a [heading] for each label. In a line, {} marks words, and "+ " and <> each set a flag."""

    file: Path
    labels: Sequence[str]


class Heard(NamedTuple):
    """The chance of each label and of the two flags, and the logit of each token's being marked."""

    chances: Tensor
    flags: list[float]
    marks: Tensor
    offsets: Offsets


class _Example(NamedTuple):
    text: str
    marked: set[int]  # characters
    labels: tuple[int, bool, bool]


def examples_of(lesson: Lesson) -> Iterator[_Example]:
    for label, lines in re.findall(r"(?m)^\[(\w+)\]\n((?:[^\[\n].*\n)+)", lesson.file.read_text(encoding="utf-8")):
        for line in lines.splitlines():
            parts = re.split("[{}]", re.sub(r"^\+ |[<>]", "", line))
            is_marked = (index % 2 for index, part in enumerate(parts) for _ in part)
            labels = (lesson.labels.index(label), line.startswith("+ "), "<" in line)
            yield _Example("".join(parts), {place for place, mark in enumerate(is_marked) if mark}, labels)


class _Network(nn.Module):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.token = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, WIDTH), nn.GELU())
        self.context = nn.GRU(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
        self.subject = nn.Linear(2 * WIDTH, 1)
        self.sentence = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH, labels + 2))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits of each text's labels, and of each token's being in its subject."""
        padded = pad_sequence(list(features), batch_first=True)
        tokens = self.token(padded.float())
        tokens = torch.cat([tokens, self.context(tokens)[0]], -1)
        return self.sentence(tokens.masked_fill(~padded.any(-1, keepdim=True), -1).amax(1)), self.subject(tokens)[
            ..., 0
        ]


class Listener:
    def __init__(self, lessons: Sequence[Lesson], **options: Any) -> None:
        self.encoder = SentenceEncoder(max(LAYERS), **options)
        self.networks = list(map(self._taught, lessons))

    def _taught(self, lesson: Lesson) -> _Network:
        torch.default_generator.manual_seed(0)
        network = _Network(len(LAYERS) * self.encoder.width, len(lesson.labels))
        name = hashlib.sha256(lesson.file.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:16]
        file = Path(constants.HF_HOME, "videoscaffold", f"{lesson.file.stem}-{name}.safetensors")
        try:
            network.load_state_dict(load_file(file))
        except OSError, SafetensorError:
            self._fit(network, lesson)
            with suppress(OSError, SafetensorError):  # then the next process fits it again
                file.parent.mkdir(parents=True, exist_ok=True)
                save_file(network.state_dict(), draft := file.with_suffix(f".{os.getpid()}"))
                draft.replace(file)
        return network.eval()

    @torch.no_grad()
    def hear(self, text: str) -> list[Heard]:
        """What each lesson's network makes of the text."""
        ((features, offsets),) = self.encode([text])
        outputs = (network([features]) for network in self.networks)
        return [
            Heard(row[:-2].softmax(-1), row[-2:].sigmoid().tolist(), marks, offsets) for (row,), (marks,) in outputs
        ]

    def encode(self, texts: Sequence[str]) -> list[tuple[Tensor, Offsets]]:
        """Each text's tokens: their features, and the characters that they stand for."""
        states, _, offsets = self.encoder.states(texts, slice(2 - MAX_TOKENS, None))
        features = torch.cat([F.layer_norm(states[layer], states[layer].shape[-1:]) for layer in LAYERS], -1).half()
        return [(row[: len(own)].clone(), own) for row, own in zip(features, offsets, strict=True)]

    def _fit(self, network: _Network, lesson: Lesson) -> None:
        examples = sorted(examples_of(lesson), key=lambda example: len(example.text.encode()))
        encoded = [
            t for i in range(0, len(examples), BATCH) for t in self.encode([e.text for e in examples[i : i + BATCH]])
        ]
        marks = [
            torch.tensor([end - 1 in example.marked and end > 0 for _, end in offsets]).float()
            for example, (_, offsets) in zip(examples, encoded, strict=True)
        ]
        labels, places = torch.tensor([example.labels for example in examples]), torch.arange(len(examples))
        # Batches of similar length spare the padding.
        count = max(EPOCHS, MIN_STEPS * BATCH // len(examples))
        epochs = ((places + torch.randn(len(places)) * len(places) / 8).argsort().split(BATCH) for _ in range(count))
        batches = [epoch[index] for epoch in epochs for index in torch.randperm(len(epoch))]
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches))
        for batch in tqdm(batches, desc="Learning wordings, once", disable=None, leave=False):
            sentence, subject = network([encoded[index][0] for index in batch])
            loss = F.cross_entropy(sentence[:, :-2], labels[batch, 0], label_smoothing=SMOOTHING)
            loss += F.binary_cross_entropy_with_logits(sentence[:, -2:], labels[batch, 1:].float())
            loss += SUBJECT_WEIGHT * F.binary_cross_entropy_with_logits(
                subject, pad_sequence([marks[i] for i in batch], True)
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
