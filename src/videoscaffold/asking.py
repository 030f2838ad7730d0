"""One question, from recall to the reply."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from num2words import num2words

from videoscaffold.modeling_videoscaffold.memory import Recollection, VideoMemory
from videoscaffold.modeling_videoscaffold.windows import within
from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.questions import Question
from videoscaffold.processing.subtitles import Line, excerpt, search
from videoscaffold.processing.times import clock

from .answering import Answerer, NoLoops, Reply, as_span, caption
from .guessing import guess_direction
from .locating import Found, lines_during

HEARD_LINES = 3
CUE_COVERAGE = 0.5  # a line with this share of the question's words counts as evidence
CUE_WORDS = 2  # and with this many, its frame is read instead of an overview
TOLD_SPANS = 3
NOTED_SCENES = 3
NOTES_QUESTION = "What does each frame show?"
LOOP_TOKENS = 7
NOT_FOUND = "I did not find that in the video."


class Turn(NamedTuple):
    question: Question
    answer: str


def _tally(recalled: Recollection) -> str:
    """A few frames cannot show how often something came and went."""
    count = len(recalled.evidence)
    said = f"This comes into view {count} ({num2words(count)}) separate time{'s' * (count > 1)}.\n"
    return said if recalled.basis == "counted" else ""


def answer(
    model: Any,
    processor: VideoScaffoldProcessor,
    memory: VideoMemory,
    question: Question,
    history: Sequence[Turn],
    subtitles: Sequence[Line],
    choose: bool,
    **generate_kwargs: Any,
) -> Reply:
    heard = []
    if subtitles:
        subtitles = lines_during(
            subtitles, within(memory.moments, model.model.watcher.tree(memory)[0], question.window)
        )
        heard = search(subtitles, question.stem, HEARD_LINES)
    spoken = [found for found in heard[:1] if found.coverage >= CUE_COVERAGE]
    cued = [(line.start_seconds + line.end_seconds) / 2 for line, words, _ in spoken if words >= CUE_WORDS]
    heard += [found for option in question.options for found in search(subtitles, option, 1)]

    earlier = [turn.question for turn in history]
    recalled = model.model.recall(memory, processor.queries([*earlier, question]), cued)
    if (
        recalled.basis == "contested"
        and not question.order
        and (direction := guess_direction(model, processor, question.stem))
    ):
        guessed = replace(question, guessed_direction=direction)
        recalled = model.model.recall(memory, processor.queries([*earlier, guessed]), cued)
    seconds = [*(found.line.start_seconds for found in heard), *(moment.start_seconds for moment in recalled.moments)]
    texts = [text for turn in history for text in (turn.question.prompt, turn.answer)]
    if recalled.basis == "overview" and recalled.scenes >= NOTED_SCENES and not question.options:
        # Shown many scenes at once, a small model mixes them up and drops most. It does better after its own captions.
        texts = [NOTES_QUESTION, " ".join(dict.fromkeys(caption(model, processor, memory, recalled.moments))), *texts]
        generate_kwargs.setdefault("logits_processor", [NoLoops(LOOP_TOKENS)])
    texts.append(excerpt(subtitles, seconds) + _tally(recalled) + question.prompt)

    answerer, evidence = Answerer(model, processor, recalled), [as_span(*span) for span in recalled.evidence]
    evidence[:0] = [as_span(found.line.start_seconds, found.line.end_seconds) for found in spoken]
    if not (question.options and choose):
        return {"answer": answerer.write(texts, **generate_kwargs), "evidence": evidence}
    choice = answerer.choose(texts, len(question.options))
    text = f"{question.labels[choice]}. {question.options[choice]}" if question.labels else question.options[choice]
    stream_text(processor, text, generate_kwargs.get("streamer"))
    return {"answer": text, "evidence": evidence, "choice": choice}


def tell_times(found: Sequence[Found], which: str | None) -> Reply:
    """The reply to a question that asks when, or when first or last."""
    if found and which:
        found = [(min if which == "first" else max)(found, key=lambda span: span["start"])]
    found = found[:TOLD_SPANS]
    spans = " and ".join(f"from {clock(span['start'])} to {clock(span['end'])}" for span in found)
    evidence = [as_span(span["start"], span["end"]) for span in found]
    return {"answer": f"{spans.capitalize()}." if found else NOT_FOUND, "evidence": evidence}


def stream_text(processor: VideoScaffoldProcessor, text: str, streamer: Any) -> None:
    """Feeds a streamer an answer that was not generated, as `generate` would: a prompt, the tokens, the end."""
    if streamer is not None:
        streamer.put(torch.empty(0, dtype=torch.long))
        streamer.put(torch.tensor(processor.tokenize(text), dtype=torch.long))
        streamer.end()
