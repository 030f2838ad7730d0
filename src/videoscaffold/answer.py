"""Has a reader answer from the evidence, and words the reply."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import torch
from transformers import NoRepeatNGramLogitsProcessor

from videoscaffold.modeling_videoscaffold.memory.track import Clue
from videoscaffold.modeling_videoscaffold.prompt import evidence_in, shortened
from videoscaffold.modeling_videoscaffold.reader import Reader, TooMuchError
from videoscaffold.modeling_videoscaffold.retrieval.evidence import Evidence, Turn
from videoscaffold.modeling_videoscaffold.retrieval.intents import forgotten_in
from videoscaffold.processing.messages import Chat, Part, said
from videoscaffold.processing.questions import Question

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
    choice: NotRequired[int]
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


def answer(
    reader: Reader, chat: Chat, question: Question, choose: bool = True, **generate_kwargs: Any
) -> tuple[Reply, Evidence]:
    """The reply to a chat with one video's evidence, and as much of that as was read."""
    (evidence,), reply, streamer = evidence_in(chat), Reply(answer="", evidence=[]), generate_kwargs.get("streamer")
    is_written = not choose or (evidence.answer is None and not question.options)
    while is_written or question.options:
        chat, built = reader.fit(chat)
        (evidence,) = evidence_in(chat)
        try:
            if is_written:
                loops = {"logits_processor": [NoLoops(LOOP_TOKENS)]} if evidence.captions and reader.is_local else {}
                (reply["answer"],) = reader.write([built], **loops | generate_kwargs)
                if any(clue.text for clue in evidence.cited):  # a small model copies the quotes' form, with any time
                    reply["answer"] = re.sub(r"^(?:\[[\d:]+\] |Answer: )+", "", reply["answer"])
            else:
                reply["choice"] = choice = reader.choose(built, question.bare_options)
                reply["answer"] = (
                    "".join(f"{label}. " for label in question.labels[choice:][:1]) + question.options[choice]
                )
            break
        except TooMuchError:
            if reader.room_for(built) >= 1:  # it does not know its limit
                chat = shortened(chat, 1 / 2, is_for_pictures=True) or chat
    else:
        reply["answer"] = str(evidence.answer)
    if streamer is not None and not is_written:  # as `generate` would feed it: a prompt, the tokens, the end
        streamer.put(torch.empty(0, dtype=torch.long))
        streamer.put(reader.processor.tokenize(reply["answer"]))
        streamer.end()
    reply["evidence"] = list(map(as_cited, evidence.cited))
    if evidence.forgotten:
        reply["forgotten"], caveat = [as_span(*gap) for gap in evidence.forgotten], forgotten_in(evidence.forgotten)
        reply["answer"] += f" ({caveat})" * is_written
        if streamer is not None or not is_written:
            warnings.warn(f"The answer may lie in what is no longer remembered. {caveat}", stacklevel=3)
    return reply, evidence
