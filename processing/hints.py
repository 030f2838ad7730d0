"""What a question's wording suggests, in any language: a small network on a sentence encoder, taught by wordings.txt.

It is fitted on first use, in well under a minute, and kept in the Hugging Face home folder.
"""

import hashlib
import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm

from . import english
from .downloads import SENTENCE_ENCODER
from .questions import SENTENCE_END, Question
from .sentences import Offsets, SentenceEncoder
from .threads import torch_threads
from .times import CLOCK, Window, to_seconds

# when: asks for a time in the video. happens: for that, or for a time that the video tells of.
# first, last: of several things. start, middle, end: of the video. count: of appearances. repeats: of an action.
Intent = Literal[
    "plain",
    "whole",
    "when",
    "happens",
    "after",
    "before",
    "first",
    "last",
    "start",
    "middle",
    "end",
    "count",
    "repeats",
]
INTENTS: tuple[Intent, ...] = get_args(Intent)
WORDINGS = Path(__file__).with_name("wordings.txt")

LAYERS = (0, 3, 6)  # of the encoder; its later ones know more of the topic, and less of the grammar
MAX_TOKENS = 64  # no example is longer
# Usual values for a network of this size; they were not searched.
WIDTH, EPOCHS, BATCH, DROPOUT, LEARNING_RATE, WEIGHT_DECAY, SMOOTHING = 128, 16, 32, 0.3, 4e-3, 0.05, 0.03
SUBJECT_WEIGHT = 3  # its loss is a mean over tokens, most of which are easy
POSSIBLE = 0.2  # a time or an earlier turn that is less likely than this is not looked at
LIKELY = 0.5  # an intent that is less likely than not is dropped, if a plain question is possible
SURE = 0.7  # below this, a hint only puts its evidence ahead of the plain question's

_FITTING = threading.Lock()


class Hint(NamedTuple):
    """
    Attributes:
        subject: What the question looks for, looks from or counts; or all of it.
        window: The time that it names.
        follows: It leans on the turn before.
        may_follow: It does so perhaps, as with "he", so that turn's evidence only goes ahead of its own.
        is_sure: Its intent and window may narrow the evidence, and not only reorder it.
    """

    intent: Intent = "plain"
    subject: str = ""
    window: Window | None = None
    follows: bool = False
    is_sure: bool = True
    may_follow: bool = False


class _Example(NamedTuple):
    text: str
    subject: range  # of characters
    labels: tuple[int, bool, bool]  # its intent, whether it follows, and whether it names a time in the video


def _examples() -> Iterator[_Example]:
    for intent, lines in re.findall(r"(?m)^\[(\w+)\]\n((?:[^\[\n].*\n)+)", WORDINGS.read_text(encoding="utf-8")):
        for line in lines.splitlines():
            text = re.sub(r"^\+ |[<>]", "", line)
            labels = (INTENTS.index(intent), line.startswith("+ "), "<" in line)
            yield _Example(re.sub("[{}]", "", text), range(text.find("{"), text.find("}") - 1), labels)


class _Network(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, WIDTH), nn.GELU())
        self.context = nn.GRU(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
        self.subject = nn.Linear(2 * WIDTH, 1)
        self.sentence = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH, len(INTENTS) + 2))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits of each text's labels, and of each token's being in its subject."""
        padded = pad_sequence(list(features), batch_first=True)
        tokens = self.token(padded.float())
        tokens = torch.cat([tokens, self.context(tokens)[0]], -1)
        return self.sentence(tokens.masked_fill(~padded.any(-1, keepdim=True), -1).amax(1)), self.subject(tokens)[
            ..., 0
        ]


class _Listener:
    def __init__(self, **options: Any) -> None:
        self.encoder = SentenceEncoder(max(LAYERS), **options)
        self.network = _Network(len(LAYERS) * self.encoder.width)
        name = hashlib.sha256(WORDINGS.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:16]
        file = Path(constants.HF_HOME, "videoscaffold", f"wordings-{name}.safetensors")
        try:
            self.network.load_state_dict(load_file(file))
        except (OSError, SafetensorError):
            self._fit()
            with suppress(OSError, SafetensorError):  # then the next process fits it again
                file.parent.mkdir(parents=True, exist_ok=True)
                save_file(self.network.state_dict(), draft := file.with_suffix(f".{os.getpid()}"))
                draft.replace(file)
        self.network.eval()

    def encode(self, texts: Sequence[str]) -> list[tuple[Tensor, Offsets]]:
        """Each text's tokens: their features, and the characters that they stand for."""
        states, _, offsets = self.encoder.states(texts, slice(2 - MAX_TOKENS, None))
        features = torch.cat([F.layer_norm(states[layer], states[layer].shape[-1:]) for layer in LAYERS], -1).half()
        return [(row[: len(own)].clone(), own) for row, own in zip(features, offsets, strict=True)]

    def _fit(self) -> None:
        examples = sorted(_examples(), key=lambda example: len(example.text.encode()))
        encoded = [
            t for i in range(0, len(examples), BATCH) for t in self.encode([e.text for e in examples[i : i + BATCH]])
        ]
        marks = [
            torch.tensor([end - 1 in example.subject and end > 0 for _, end in offsets]).float()
            for example, (_, offsets) in zip(examples, encoded, strict=True)
        ]
        labels, places = torch.tensor([example.labels for example in examples]), torch.arange(len(examples))
        # Batches of similar length spare the padding.
        epochs = ((places + torch.randn(len(places)) * len(places) / 8).argsort().split(BATCH) for _ in range(EPOCHS))
        batches = [epoch[index] for epoch in epochs for index in torch.randperm(len(epoch))]
        optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches))
        for batch in tqdm(batches, desc="Learning wordings, once", disable=None, leave=False):
            sentence, subject = self.network([encoded[index][0] for index in batch])
            loss = F.cross_entropy(sentence[:, :-2], labels[batch, 0], label_smoothing=SMOOTHING)
            loss += F.binary_cross_entropy_with_logits(sentence[:, -2:], labels[batch, 1:].float())
            loss += SUBJECT_WEIGHT * F.binary_cross_entropy_with_logits(
                subject, pad_sequence([marks[i] for i in batch], True)
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


@cache
def _listener(**options: Any) -> _Listener | None:
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            return _Listener(**options)
    except OSError as error:
        message = f"{SENTENCE_ENCODER} cannot be loaded, so questions about order or 'when' count as plain ones"
        warnings.warn(f"{message}: {error}", stacklevel=1)
        return None


def _asking_part(stem: str) -> str:
    """The last sentence that asks, or else the second, with the one before. What follows is about the reply's form."""
    sentences = list(filter(None, SENTENCE_END.split(stem)))
    last = max((index for index, text in enumerate(sentences) if text.endswith(("?", "\uff1f"))), default=1)
    return " ".join(sentences[max(0, last - 1) : last + 1])


def _window_in(text: str) -> Window | None:
    """By English wording, or else by the bare numbers, which are seconds."""
    numbers = re.findall(CLOCK, text) or re.findall(r"(?<![\d.])\d{1,6}(?!\d)", re.sub(english.NO_TIME, "", text))
    in_minutes = re.search(english.MINUTES, text) and not re.search(CLOCK, text)
    times = [to_seconds(number) * (60 if in_minutes else 1) for number in numbers]
    if (worded := english.window_in(text)) or not times:
        return worded
    if len(times) == 1 and times[0] and (outer := re.search(english.OUTER_SPAN, text)):
        return Window(-times[0]) if outer[1] or outer[2] else Window(0, times[0])
    return Window.over(times)._replace(marks=())


def hint_for(question: Question, **download_options: Any) -> Hint:
    text, everything = " ".join(_asking_part(question.stem).split()), " ".join(question.stem.lower().split())
    # Its steps are tiny. Beside a busy program, threads that wait for each other make them a hundred times slower.
    with _FITTING, torch.autocast("cpu", enabled=False), torch_threads(1):
        if not (listener := _listener(**download_options)):
            return Hint(subject=text, window=english.window_in(everything), is_sure=False)
        ((features, offsets),) = listener.encode([text])
        sentence, in_subject = (logits[0].detach() for logits in listener.network([features]))
    chances, (follows, timed) = sentence[:-2].softmax(-1), sentence[-2:].sigmoid().tolist()
    window = _window_in(everything) if timed > POSSIBLE else None
    # A number in the question is the time that "start" or "end" would name, and options answer no "when".
    for intent in ("start", "middle", "end") * bool(window) + ("when", "happens") * bool(question.options):
        chances[0], chances[INTENTS.index(intent)] = chances[0] + chances[INTENTS.index(intent)], 0
    intent = INTENTS[int(chances.argmax())]
    alike = next(
        (pair for pair in (("when", "happens"), ("first", "start"), ("last", "end")) if intent in pair), [intent]
    )
    chance = sum(float(chances[INTENTS.index(other)]) for other in alike)
    intent = intent if chance > LIKELY or chances[:2].sum() < POSSIBLE else "plain"

    sums = F.pad(in_subject.cumsum(0), (1, 0))
    first, end = divmod(int((sums[None] - sums[:, None]).triu().argmax()), len(sums))  # the run with the highest sum
    subject = text[offsets[first][0] : max(stop for _, stop in offsets[first:end])].strip() if end > first else ""
    is_sure = (chance > SURE or intent == "plain") and (window is None or timed > SURE)
    return Hint(intent, subject or text, window, follows > SURE, is_sure, follows > POSSIBLE)
