"""Finds when something is on screen or is said."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch.nn import functional as F

from videoscaffold.modeling_videoscaffold import memory as remembered
from videoscaffold.modeling_videoscaffold.matching import POSSIBLE_SCORE, find_matches, score_moments, span_of
from videoscaffold.modeling_videoscaffold.memory import Moment, Recollection, VideoMemory, index_at
from videoscaffold.modeling_videoscaffold.pictures import from_pixels
from videoscaffold.modeling_videoscaffold.windows import ForgottenError, within
from videoscaffold.processing import Frame, Video, VideoScaffoldProcessor
from videoscaffold.processing.questions import Question
from videoscaffold.processing.subtitles import Line, lines_between, search
from videoscaffold.processing.times import Window

from .answering import Answerer, Span, as_span

# Cosine scores of the event encoder
ORDINARY_SCORE = 0.03  # what an unrelated picture gets at most, as a rule
CERTAIN_SCORE = 0.11  # below it, down to POSSIBLE_SCORE, the backbone looks at the frame and decides

RIVAL_LEVEL = 0.7  # a further span must reach this far up from an ordinary score to the best
SEEN_BEFORE = 0.95  # a frame this like one that the backbone has judged gets the same verdict
MAX_LOOKS = 3
MAX_EDGE_SECONDS = 5.0
MAX_EDGE_FRAMES = 64


class Found(Span):
    score: float
    source: Literal["picture", "subtitles"]


def locate(
    model: Any,
    processor: VideoScaffoldProcessor,
    memory: VideoMemory,
    text: str,
    window: Window,
    limit: int,
    subtitles: Sequence[Line],
    video: Video | None,
) -> list[Found]:
    """Spans that show `text`, best first, then lines that say all of it."""
    events = model.model.watcher.tree(memory)[0]
    try:
        moments = within(memory.moments, events, window)
    except ForgottenError:
        return []
    scores = score_moments(
        moments, events, model.model.event_encoder.embed_queries(processor.query_ids(Question(text).queries))
    )
    scores = scores.amax(-1)
    base = min(float(scores.median()), ORDINARY_SCORE)
    floor = max(POSSIBLE_SCORE, base + RIVAL_LEVEL * (float(scores.max()) - base))

    verdicts: dict[Moment, bool] = {}

    def is_shown(moment: Moment) -> bool:
        for judged, verdict in verdicts.items():
            if float(judged.embedding @ moment.embedding.T) > SEEN_BEFORE:
                return verdict
        if len(verdicts) == MAX_LOOKS:
            return False
        answerer = Answerer(model, processor, Recollection.of(memory, moment))
        verdicts[moment] = answerer.agreement(f"Does this show {text}? Answer yes or no.") > 0
        return verdicts[moment]

    matches = find_matches(moments, events, scores, floor, base, limit + MAX_LOOKS)
    matches = [match for match in matches if scores[match.peak] >= CERTAIN_SCORE or is_shown(moments[match.peak])]
    spans = [span_of(moments, match) for match in matches[:limit]]
    if video and spans:
        spans = _refine(model, video, memory.moments, spans)
    found: list[Found] = [
        {**as_span(*span), "score": round(float(scores[match.peak]), 4), "source": "picture"}
        for span, match in zip(spans, matches, strict=False)
    ]
    for line, _, coverage in search(lines_during(subtitles, moments), text, limit, stem_length=None):
        if coverage == 1:
            found.append(
                {**as_span(line.start_seconds, line.end_seconds), "score": POSSIBLE_SCORE, "source": "subtitles"}
            )
    return found[:limit]


def lines_during(subtitles: Sequence[Line], moments: Sequence[Moment]) -> list[Line]:
    return lines_between(subtitles, moments[0].start_seconds, moments[-1].end_seconds)


def _refine(model: Any, video: Video, moments: Sequence[Moment], spans: list[remembered.Span]) -> list[remembered.Span]:
    """Moves each edge from the sampled frame that revealed the change to the frame at which it happened."""
    edges = sorted(
        {edge for span in spans for edge in span if moments[0].start_seconds < edge < moments[-1].end_seconds}
    )
    before = [moments[index_at(moments, edge - 1e-6)].start_seconds for edge in edges]
    gaps = [(start, edge) for start, edge in zip(before, edges, strict=True) if edge - start <= MAX_EDGE_SECONDS]
    moved = {
        edge: _change_seconds(model, frames)
        for (_, edge), frames in zip(gaps, video.between(gaps), strict=True)
        if len(frames) > 2
    }
    return [remembered.Span(*(moved.get(edge, edge) for edge in span)) for span in spans]


def _change_seconds(model: Any, frames: list[Frame]) -> float:
    """The time from which the frames are more like the last than like the first."""
    frames = frames[:: -(1 + len(frames) // MAX_EDGE_FRAMES)][::-1]
    tokens = F.normalize(model.model.event_encoder.glimpse([from_pixels(frame.pixels) for frame in frames]), dim=-1)
    leaning = torch.einsum("fpd,pd->f", tokens, tokens[-1] - tokens[0])
    is_before = leaning < (leaning[0] + leaning[-1]) / 2
    return frames[min(max(1, int(is_before.sum())), len(frames) - 1)].seconds
