"""One question, from recall to the reply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .answering import Answerer, NoLoops, Reply, as_span, caption
from .locating import Found, lines_during
from .modeling_videoscaffold.memory import Recollection, VideoMemory
from .modeling_videoscaffold.windows import within
from .processing import VideoScaffoldProcessor
from .processing.questions import Question
from .processing.subtitles import Line, excerpt, search
from .processing.times import clock

HEARD_LINES = 3
CUE_COVERAGE = 0.5  # a line with this share of the question's words has its frame read too
NOTED_SCENES = 3
LOOP_TOKENS = 7
NOT_FOUND = "I did not find that in the video."


class Turn(NamedTuple):
    question: Question
    answer: str


def answer(
    model: Any,
    processor: VideoScaffoldProcessor,
    memory: VideoMemory,
    question: Question,
    history: Sequence[Turn],
    subtitles: Sequence[Line],
    **generate_kwargs: Any,
) -> Reply:
    heard = []
    if subtitles:
        subtitles = lines_during(
            subtitles, within(memory.moments, model.model.watcher.tree(memory)[0], question.window)
        )
        heard = search(subtitles, question.stem, HEARD_LINES)
    cued = [(line.start_seconds + line.end_seconds) / 2 for line, coverage in heard[:1] if coverage >= CUE_COVERAGE]
    heard += [found for option in question.options for found in search(subtitles, option, 1)]

    recalled = model.model.recall(memory, processor.queries([*(turn.question for turn in history), question]), cued)
    seconds = [*(line.start_seconds for line, _ in heard), *(moment.start_seconds for moment in recalled.moments)]
    texts = [text for turn in history for text in (turn.question.prompt, turn.answer)]
    notes = excerpt(subtitles, seconds)
    if recalled.overview_scenes >= NOTED_SCENES and not question.options:
        notes = _scene_notes(model, processor, recalled) + notes
        generate_kwargs.setdefault("logits_processor", [NoLoops(LOOP_TOKENS)])
    texts.append(notes + question.prompt)

    answerer, evidence = Answerer(model, processor, recalled), [as_span(*span) for span in recalled.evidence]
    if not question.options:
        return {"answer": answerer.write(texts, **generate_kwargs), "evidence": evidence}
    choice = answerer.choose(texts, len(question.options))
    text = f"{question.labels[choice]}. {question.options[choice]}" if question.labels else question.options[choice]
    stream_text(processor, text, generate_kwargs.get("streamer"))
    return {"answer": text, "evidence": evidence, "choice": choice}


def _scene_notes(model: Any, processor: VideoScaffoldProcessor, recalled: Recollection) -> str:
    """A small model shown many scenes at once mixes them up and drops most. It does better from its own captions."""
    captions = list(dict.fromkeys(caption(model, processor, recalled.memory, recalled.moments)))
    lines = [f"Scene {number}: {text}\n" for number, text in enumerate(captions, 1)]
    return f"The video includes these scenes.\n{''.join(lines)}\n"


def tell_times(found: Sequence[Found]) -> Reply:
    """The reply to a question that asks when."""
    spans = " and ".join(f"from {clock(span['start'])} to {clock(span['end'])}" for span in found)
    evidence = [as_span(span["start"], span["end"]) for span in found]
    return {"answer": f"{spans.capitalize()}." if found else NOT_FOUND, "evidence": evidence}


def stream_text(processor: VideoScaffoldProcessor, text: str, streamer: Any) -> None:
    """Feeds a streamer an answer that was not generated, as `generate` would: a prompt, the tokens, the end."""
    if streamer is not None:
        streamer.put(torch.empty(0, dtype=torch.long))
        streamer.put(torch.tensor(processor.tokenize(text), dtype=torch.long))
        streamer.end()
