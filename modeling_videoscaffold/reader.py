"""Whatever reads a chat of text and pictures: the backbone, or a server."""

import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, Self

import torch
from torch import Tensor

from videoscaffold.processing import VideoScaffoldProcessor, english
from videoscaffold.processing.messages import Chat, parts_of, said
from videoscaffold.processing.questions import LETTERS, Question

from .configuration import VideoScaffoldConfig
from .events.timed import Moment
from .memory.archive import Archive, through
from .memory.matching import FrameCounts
from .memory.video import VideoMemory
from .prompt import Shown, Still, build_chat, pictures_in, shortened, with_times
from .retrieval.evidence import Evidence

MAX_NEW_TOKENS = 256  # of an answer, unless the caller says otherwise: a long paragraph
CAPTION_PROMPT = "Describe what is shown in one short sentence."
CAPTION_TOKENS = 32  # one sentence
CAPTION_BATCH = 16  # an overview at once
SEEN_GAIN = 0.05  # a frame must raise the chance of a yes by this much, which rounding and wording do not
SURE_LEAD = 0.1  # of the likeliest option over the next; below it, more frames often change the choice
REMARKS = "remarks"  # in an archive
YES_OR_NO, YES_NO = "Answer yes or no.", ("Yes", "No")
# About a red circle on white. Half are true, so the mean of a reader's log-odds is its taste for "yes".
CONTROLS = ("Is the circle red?", "Is the background white?", "Is the circle blue?", "Is there a dog in the image?")
DISCERNING = 1.5  # in log-odds, between the true and the false ones
ANSWERING = 0.01  # a reader that gives yes and no together less of a chance has not understood, and its odds are noise
UNKNOWN_CHANCE = 0.5  # of a written answer, from a server that gives no probabilities


class Weighed(str):
    """An answer that knows how sure it is."""

    confidence: float

    def __new__(cls, text: str, confidence: float = UNKNOWN_CHANCE) -> Self:
        (self := super().__new__(cls, text)).confidence = confidence
        return self

    @classmethod
    def of(cls, text: str, logprobs: Sequence[float]) -> Self:
        """By its least sure token. The root of that token's probability is about how often the answer is right."""
        return cls(text, math.exp(min(logprobs) / 2)) if logprobs else cls(text)


def _red_circle(side: int = 256) -> Still:
    across = torch.linspace(-1, 1, side) ** 2
    outside = 255 * (across + across[:, None] > 0.3)
    return Still(torch.stack([torch.full_like(outside, 255), outside, outside]).to(torch.uint8), True)


def _reworded(chat: Chat, old: str, new: str) -> Chat:
    """With the end of its last text replaced."""
    *earlier, last = chat
    *shown, asked = parts_of(last)
    return [*earlier, said(last["role"], *shown, asked["text"].removesuffix(old) + new)]


class TooMuchError(ValueError):
    """The reader refused a chat for its size, and may take one with half of the frames."""


class Reader(ABC):
    """
    Attributes:
        has_labels: It takes text between its pictures.
        can_judge: It can take a second look while evidence is gathered.
        is_sparing: Each frame costs it so much time that it reads few, and more only if it is unsure.
        is_training: Also while a trainer evaluates.
        learnt: What has been found out about it by trying it.
    """

    config: VideoScaffoldConfig
    processor: VideoScaffoldProcessor
    learnt: dict[Any, Any]
    has_labels = can_judge = is_local = True
    is_sparing = is_training = False

    @property
    def is_as_published(self) -> bool:
        """It reads frames, and nobody is teaching it, or has taught it, to write in a way of their own."""
        return self.config.form == "frames" and not (self.is_training or getattr(self.config, "has_lora", False))

    @abstractmethod
    def affordable_frames(self, like: Moment) -> int:
        """How many such frames an overview may have."""

    @abstractmethod
    def room_for(self, chat: Chat, answer_tokens: int = 0) -> float:
        """The share of a built chat that it can take: 1 or more if all."""

    @abstractmethod
    def write(self, chats: Sequence[Chat], **generate_kwargs: Any) -> list[Weighed]: ...

    @abstractmethod
    def weigh(self, chat: Chat, words: Sequence[str], meanings: Sequence[str] | None = None) -> Tensor:
        """The log-probability of each word as the answer. With `meanings`, they are letters."""

    def keeping_prefix(self) -> Reader:
        """A reader for one thread, which is quicker at many questions about the same pictures."""
        return self

    def counts(self, like: Moment) -> FrameCounts:
        """A sixth and a third of an overview, as the best counts for the default backbone are."""
        most, config = self.config.overview_frames or self.affordable_frames(like), self.config
        pointed, clip = config.recall_frames or max(2, most // 6), config.clip_frames or max(4, most // 3)
        return FrameCounts(pointed, clip, most, clip if self.is_sparing and not config.overview_frames else most)

    def fit(self, chat: Chat, answer_tokens: int = 0) -> tuple[Chat, Chat]:
        """A chat with evidence, cut to what can be read, and the same as it is built."""
        while (share := self.room_for(built := build_chat(chat, self.has_labels), answer_tokens)) < 1:
            if not (shorter := shortened(chat, share, is_for_pictures=not self.is_local)):
                raise ValueError(
                    f"The question is too long: with one frame, the language model takes {share:.0%} of it."
                )
            chat = shorter
        return chat, built

    def _about(self, memory: VideoMemory, moment: Moment, text: str) -> Chat:
        evidence = Evidence.of(memory, moment, "summary" if self.config.form == "summary" else "frames")
        return build_chat([said("user", {"type": "video", "video": evidence}, text)], self.has_labels)

    def _remarks(
        self, memory: VideoMemory, moments: Sequence[Moment], text: str, remark: Callable[[list[Chat]], list[Tensor]]
    ) -> list[Tensor]:
        """What it says of each frame on its own. Training keeps that."""
        named = {hashlib.sha256(f"{m.start_seconds} {text}".encode()).hexdigest(): m for m in moments}
        return through(
            memory.pictures.archive, REMARKS, named, lambda ms: remark([self._about(memory, m, text) for m in ms])
        )

    def captions(self, memory: VideoMemory, moments: Sequence[Moment]) -> list[str]:
        """A sentence about each frame."""

        def caption(chats: list[Chat]) -> list[Tensor]:
            written = (
                self.write(batch, max_new_tokens=CAPTION_TOKENS, do_sample=False)
                for batch in batched(chats, CAPTION_BATCH)
            )
            return [torch.tensor([*text.encode()], dtype=torch.uint8) for texts in written for text in texts]

        return [text.numpy().tobytes().decode() for text in self._remarks(memory, moments, CAPTION_PROMPT, caption)]

    def _weigh_once(self, chat: Chat, words: Sequence[str], meanings: Sequence[str] | None = None) -> Tensor:
        if not (pictures := pictures_in(chat)) or not isinstance(first := pictures[0], Shown):
            return self.weigh(chat, words, meanings)
        key = tuple(first.evidence.moments), *(part.get("text") for message in chat for part in parts_of(message))
        if key not in (verdicts := first.evidence.verdicts):
            verdicts[key] = self.weigh(chat, words, meanings)
        return verdicts[key]

    def chances(self, chat: Chat, question: Question) -> Tensor:
        """Of each option, after a built chat that ends on the question.

        A small model has a taste for "A", so it also gets them with the second half first.
        """
        options, half = question.bare_options, len(question.options) // 2
        weights = self._weigh_once(chat, letters := LETTERS[: len(options)], options).log_softmax(0)
        if self.is_local and not any(re.search(english.OTHER_OPTIONS, option) for option in options):
            turned = replace(question, options=(*options[half:], *options[:half]))
            again = self._weigh_once(_reworded(chat, question.prompt, turned.prompt), letters, turned.options)
            weights = (weights + again.log_softmax(0).roll(half)) / 2
        return weights.softmax(0).cpu()

    def _yes(self, chat: Chat) -> Tensor:
        return -self._weigh_once(chat, YES_NO).diff().cpu()

    def odds(self, chat: Chat) -> float:
        """The log-odds of a yes, after a built chat that ends on a question, less the reader's own taste for it."""
        if not re.search(english.YES_OR_NO, parts_of(chat[-1])[-1]["text"]):
            chat = _reworded(chat, "", f" {YES_OR_NO}")
        return float(self._yes(chat) - self._controls().mean())

    def _controls(self, archive: Archive | None = None) -> Tensor:
        """A server is taken to have no taste, and to get them right."""

        def asked(_: object) -> list[Tensor]:
            circle = with_times([_red_circle()], [0], 1)
            chats = ([said("user", *circle, f"{text} {YES_OR_NO}")] for text in CONTROLS)
            yes, no = torch.stack([self.weigh(chat, YES_NO) for chat in chats]).cpu().T
            return [(yes - no) * (yes.logaddexp(no).exp().mean() > ANSWERING)]

        if not (self.is_local and self.can_judge):
            return torch.tensor([1.0, 1, -1, -1]) * DISCERNING * self.can_judge
        if CONTROLS not in self.learnt:
            (self.learnt[CONTROLS],) = through(archive, REMARKS, {str(CONTROLS): None}, asked)
        return self.learnt[CONTROLS]

    def is_discerning(self, memory: VideoMemory) -> bool:
        """Whether it tells the true controls from the false, and may so be trusted to deny something."""
        true, false = self._controls(memory.pictures.archive).view(2, -1)
        return (
            bool(true.min() > false.max() and true.mean() - false.mean() > DISCERNING) and self.config.form == "frames"
        )

    def _weighed(self, evidence: Evidence, text: str, weigh: Callable[[Chat], Any]) -> Tensor:
        """What it makes of a text after the evidence. Training keeps that."""
        chat = [said("user", {"type": "video", "video": evidence}, text)]
        named = {f"{evidence.clues} {evidence.finding} {text}": chat}
        archive = evidence.memory.pictures.archive
        return through(archive, REMARKS, named, lambda _: [torch.as_tensor(weigh(self.fit(chat)[1]))])[0]

    def odds_of(self, evidence: Evidence, question: str) -> float:
        """Even, if a server refuses so many pictures."""
        try:
            return float(self._weighed(evidence, question, self.odds))
        except TooMuchError:
            return 0.0

    def is_unsure(self, evidence: Evidence, question: Question) -> bool:
        """Whether this evidence leaves two of the question's options about as likely."""
        best, next_best = self._weighed(evidence, question.prompt, lambda chat: self.chances(chat, question)).topk(2)[0]
        return bool(best - next_best < SURE_LEAD)

    def sees(self, memory: VideoMemory, moment: Moment, text: str, prior: float = 0.0) -> bool:
        """Whether the frame shows `text`. Each reader's own taste for yes or no is found by asking of a blank frame.

        With a `prior` of 1, other evidence is strong, and only a frame that makes a yes less likely is refused.
        """
        if not self.can_judge:
            return prior > 0
        question = f"Does this show {text}? Answer yes or no."

        def gain(chats: list[Chat]) -> list[Tensor]:
            blank = self.learnt.setdefault("blank", Still(torch.full((3, 256, 256), 128, dtype=torch.uint8), True))
            control = said("user", *with_times([blank], [moment.start_seconds], moment.end_seconds), question)
            seen = self.weigh(chats[0], ["Yes", "No"]).softmax(0)[0]
            return [seen - self.weigh([control], ["Yes", "No"]).softmax(0)[0] if seen > SEEN_GAIN else seen - 1]

        return bool(self._remarks(memory, [moment], question, gain)[0] > SEEN_GAIN * (1 - 2 * prior))
