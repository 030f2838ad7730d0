"""Has a reader answer from the evidence, and words the reply."""

import math
import re
import warnings
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NotRequired, TypedDict

import torch
from transformers import NoRepeatNGramLogitsProcessor

from videoscaffold.modeling_videoscaffold.memory.track import Clue
from videoscaffold.modeling_videoscaffold.prompt import evidence_in, shortened
from videoscaffold.modeling_videoscaffold.reader import Reader, TooMuchError, Weighed
from videoscaffold.modeling_videoscaffold.retrieval.evidence import Evidence, Turn
from videoscaffold.modeling_videoscaffold.retrieval.windows import forgotten_in
from videoscaffold.processing.messages import Chat, Part, said
from videoscaffold.processing.questions import Question

WORKED_OUT_CHANCE = 0.7  # about how often the memory is right where it works a time, a count or an order out
TEMPERATURE = 1.5  # with which the options' probabilities are about how often they are right
LOOP_TOKENS = 7  # a run this long that comes twice in a description is a loop, not a phrase


class Span(TypedDict):
    start: float
    end: float


class Cited(Span):
    source: str
    text: NotRequired[str]


class Found(Cited):
    score: float


class Reply(TypedDict):
    answer: str
    evidence: list[Cited]
    found: bool
    confidence: float
    choice: NotRequired[int]
    probabilities: NotRequired[list[float]]
    forgotten: NotRequired[list[Span]]


def as_span(start_seconds: float, end_seconds: float) -> Span:
    return {"start": round(start_seconds, 3), "end": round(end_seconds, 3)}


def as_cited(clue: Clue) -> Cited:
    cited: Cited = {**as_span(*clue[:2]), "source": clue.source}
    return {**cited, "text": clue.text} if clue.text else cited


class NoLoops(NoRepeatNGramLogitsProcessor):
    """Keeps an answer from repeating itself, and unlike `no_repeat_ngram_size` lets it quote the prompt."""

    prompt_length: int | None = None

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        return super().__call__(input_ids[:, self.prompt_length :], scores)


def chat_of(shown: Sequence[str | Part], earlier: Sequence[Turn], asked: str) -> Chat:
    """A conversation as a chat, with what is shown in its first turn."""
    texts = [*(text for turn in earlier for text in (turn.question.prompt, turn.answer)), asked]
    return [said(("user", "assistant")[i % 2], *(() if i else shown), text) for i, text in enumerate(texts)]


def _written(reader: Reader, built: Chat, evidence: Evidence, **generate_kwargs: Any) -> Weighed:
    loops = {"logits_processor": [NoLoops(LOOP_TOKENS)]} if evidence.captions and reader.is_local else {}
    (text,) = reader.write([built], **loops | generate_kwargs)
    is_quoting = any(clue.text for clue in evidence.clues)  # then a small model copies the quotes' form, with any time
    return Weighed(re.sub(r"^(?:\[[\d:]+\] |Answer: )+", "", text), text.confidence) if is_quoting else text


def _chances(reader: Reader, built: Chat, evidence: Evidence, question: Question) -> list[float]:
    """Of each option; or without any, of yes and of no."""
    if not question.options:
        return [yes := 1 / (1 + math.exp(-reader.odds(built) - sum(evidence.leaning))), 1 - yes]
    weights = reader.chances(built, question).log() + torch.tensor(evidence.leaning or 0)
    return (weights / TEMPERATURE).softmax(0).tolist()


def answer(
    reader: Reader, chat: Chat, question: Question, choose: bool = True, **generate_kwargs: Any
) -> tuple[Reply, Evidence]:
    """The reply to a chat with one video's evidence, and as much of that as was read."""
    (evidence,), streamer, chances = evidence_in(chat), generate_kwargs.get("streamer"), list[float]()
    is_weighed = choose and bool(question.options or evidence.is_polar)
    is_written = not choose or (evidence.answer is None and not is_weighed)
    text = Weighed(evidence.answer or "", WORKED_OUT_CHANCE if evidence.is_found else 1 - evidence.support)
    while is_written or is_weighed:
        chat, built = reader.fit(chat)
        (evidence,) = evidence_in(chat)
        try:
            if is_written:
                text = _written(reader, built, evidence, **generate_kwargs)
            else:
                chances = _chances(reader, built, evidence, question)
                texts = map(
                    "".join, zip_longest((f"{label}. " for label in question.labels), question.options, fillvalue="")
                )
                text = Weighed((list(texts) or ["Yes.", "No."])[chances.index(max(chances))], max(chances))
            text.confidence = min(text.confidence, WORKED_OUT_CHANCE if question.options and evidence.leaning else 1)
            text.confidence *= min(1, 2 * evidence.support)
            break
        except TooMuchError:
            if reader.room_for(built) >= 1:  # it does not know its limit
                chat = shortened(chat, 1 / 2, is_for_pictures=True) or chat
    if streamer is not None and not is_written:  # as `generate` would feed it: a prompt, the tokens, the end
        streamer.put(torch.empty(0, dtype=torch.long))
        streamer.put(reader.processor.tokenize(str(text)))
        streamer.end()
    cited = list(map(as_cited, evidence.cited))
    reply = Reply(answer=str(text), evidence=cited, found=evidence.is_found, confidence=round(text.confidence, 3))
    if chances and question.options:
        reply["choice"], reply["probabilities"] = chances.index(max(chances)), chances
    if evidence.forgotten:
        reply["forgotten"], caveat = [as_span(*gap) for gap in evidence.forgotten], forgotten_in(evidence.forgotten)
        reply["answer"] += f" ({caveat})" * (not chances or not question.options)
        if streamer is not None or "choice" in reply:
            warnings.warn(f"The answer may lie in what is no longer remembered. {caveat}", stacklevel=3)
    return reply, evidence
