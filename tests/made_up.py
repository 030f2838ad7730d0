"""A memory of made-up embeddings, in which it is known what each text resembles."""

import pytest
import torch

from videoscaffold.modeling_videoscaffold.events.keyframes import Look
from videoscaffold.modeling_videoscaffold.events.timed import Event, Moment
from videoscaffold.modeling_videoscaffold.memory.matching import FrameCounts
from videoscaffold.modeling_videoscaffold.memory.video import VideoMemory
from videoscaffold.modeling_videoscaffold.retrieval.gather import Gatherer
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.questions import Question

AXES = torch.eye(32)[:, None]  # scene i looks like axis i; no scene looks like the last
MEANINGS = {
    **{f"thing{index}": axis for index, axis in enumerate(AXES)},
    "both": 0.9 * AXES[1] + AXES[3],
    "background": 0.6 * AXES[:4].sum(0) + 0.4 * (AXES[1] + AXES[3]),
    "faint": 0.55 * AXES[4],
}


class Known(Gatherer):
    def embed(self, texts):
        """A text means its last word."""
        return torch.cat([MEANINGS.get(text.split()[-1], AXES[-1]) for text in texts])


@pytest.fixture
def remembered(model, processor, hints):
    def remembered(*lengths, looks=range(15), forgotten=(), pointed=2):
        memory, events, start = VideoMemory(), [], 0
        for index, (look, length) in enumerate(zip(AXES[list(looks)], lengths, strict=False)):
            times = range(start, start + length) if index not in forgotten else ()
            memory.pictures.moments += [Moment(t, t + 1, (0,), b"", Look(look, look), t == start) for t in times]
            events.append(Event(start, start := start + length, (1,), start - length, look, look, look))
        memory.finish()
        reader = model.model.reader(processor)
        reader.counts = lambda _: FrameCounts(pointed, 4, 12, 12)
        reader.sees = reader.is_discerning = lambda *_: False
        gatherer = Known(model.model.watcher(processor), reader, memory)
        vars(gatherer)["tree"] = [events]
        return gatherer

    return remembered


@pytest.fixture
def gather(hints):
    def gather(gatherer, text="what?", intent="plain", options=(), earlier=(), window=None, **hint):
        hints[text] = Hint(intent, text, **hint)
        question = Question(text, tuple(f"thing{o}" if isinstance(o, int) else o for o in options), given_window=window)
        return gatherer.gather(question, earlier, is_captioned=False)

    return gather


def times(evidence):
    return [moment.start_seconds for moment in evidence.moments]


def spans(evidence):
    return [clue[:2] for clue in evidence.cited]
