"""Whatever reads a chat of text and pictures: the backbone, or a server."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.messages import Chat, said
from videoscaffold.processing.questions import LETTERS, Question

from .batching import batched
from .configuration import VideoScaffoldConfig
from .events.timed import Moment
from .memory.archive import through
from .memory.matching import FrameCounts
from .memory.video import VideoMemory
from .prompt import Still, build_chat, shortened, with_times
from .retrieval.evidence import Evidence

MAX_NEW_TOKENS = 256  # of an answer, unless the caller says otherwise: a long paragraph
CAPTION_PROMPT = "Describe what is shown in one short sentence."
CAPTION_TOKENS = 32  # one sentence
CAPTION_BATCH = 16  # an overview at once
SEEN_GAIN = 0.05  # a frame must raise the chance of a yes by this much, which rounding and wording do not
SURE_LEAD = 0.1  # of the likeliest option over the next; below it, more frames often change the choice
REMARKS = "remarks"  # in an archive


class TooMuchError(ValueError):
    """The reader refused a chat for its size, and may take one with half of the frames."""


class Reader(ABC):
    """
    Attributes:
        has_labels: It takes text between its pictures.
        can_judge: It can take a second look while evidence is gathered.
        is_sparing: Each frame costs it so much time that it reads few, and more only if it is unsure.
        learnt: What has been found out about it by trying it.
    """

    config: VideoScaffoldConfig
    processor: VideoScaffoldProcessor
    learnt: dict[Any, Any]
    has_labels = can_judge = is_local = True
    is_sparing = False

    @abstractmethod
    def affordable_frames(self, like: Moment) -> int:
        """How many such frames an overview may have."""

    @abstractmethod
    def room_for(self, chat: Chat, answer_tokens: int = 0) -> float:
        """The share of a built chat that it can take: 1 or more if all."""

    @abstractmethod
    def write(self, chats: Sequence[Chat], **generate_kwargs: Any) -> list[str]: ...

    @abstractmethod
    def weigh(self, chat: Chat, words: Sequence[str], meanings: Sequence[str] | None = None) -> Tensor:
        """The log-probability, up to a constant, of each word as the answer. With `meanings`, they are letters."""

    def choose(self, chat: Chat, options: Sequence[str]) -> int:
        return int(self.weigh(chat, LETTERS[: len(options)], options).argmax())

    def keeping_prefix(self) -> "Reader":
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

    def is_unsure(self, evidence: Evidence, question: Question) -> bool:
        """Whether this evidence leaves two of the question's options about as likely."""

        def lead(chats: list[Chat]) -> list[Tensor]:
            letters = LETTERS[: len(question.options)]
            return [-self.weigh(self.fit(chats[0])[1], letters, question.bare_options).softmax(0).topk(2).values.diff()]

        chat = [said("user", {"type": "video", "video": evidence}, question.prompt)]
        name = f"{evidence.clues} {evidence.finding} {question.prompt}"
        return bool(through(evidence.memory.pictures.archive, REMARKS, {name: chat}, lead)[0] < SURE_LEAD)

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
