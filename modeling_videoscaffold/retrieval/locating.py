"""Finds when something is on screen or is said."""

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from videoscaffold.processing import Frame, Video
from videoscaffold.processing.hints import Hint

from ..events.encoder import EventEncoder
from ..events.pixels import from_pixels
from ..events.timed import Moment, index_at
from ..memory.matching import POSSIBLE_SCORE, Search, are_alike
from ..memory.track import Clue
from ..memory.tracks.screen import ScreenTrack
from ..memory.video import VideoMemory
from ..reader import Reader
from .evidence import Evidence
from .passing import Passers
from .premises import CERTAIN_SCORE, Premises
from .steps import Steps

ORDINARY_SCORE = 0.03  # what an unrelated picture gets at most, as a rule
DOUBT = 0.5  # a description names more things than a question, so one of them may be this unlikely, in log-odds
FURTHER_LEVEL = 0.7  # a further span must reach this far up from an ordinary score to the best
MAX_LOOKS = 3  # each takes about as long as a question
MAX_EDGE_SECONDS = 5.0  # a wider gap between two frames would take too long to decode
MAX_EDGE_FRAMES = 64  # compared within one such gap


def locate(
    encoder: EventEncoder, reader: Reader, memory: VideoMemory, search: Search, limit: int, things: tuple[str, ...]
) -> list[Clue]:
    """Spans that show, say or spell the text, best first."""
    worded = [clue for track in memory.worded for clue in track.search(search)]
    shown = Passers(search, Hint(things=things)).located() if search.crops else []
    if not (shown or memory.pictures.is_blank):
        is_step = not (worded or search.stands_out) and (steps := Steps(search)).exist and reader.is_discerning(memory)
        shown = steps.located() if is_step else _shown(encoder, reader, memory, search, limit)
    if shown and Premises(reader, memory, search).weakest(things, Evidence(memory, shown[:1], ()))[0] < -DOUBT:
        shown = []
    shown = [clue for clue in shown if not any(_is_same_page(clue, other) for other in worded)]
    return sorted([*shown, *worded], key=lambda clue: -clue.score)[:limit]


def _is_same_page(shown: Clue, worded: Clue) -> bool:
    """The event encoder reads large text too, but the page knows better when it came and went."""
    return worded.source == ScreenTrack.source and worded[0] <= (shown.frame_seconds or 0) < worded[1]


def _shown(encoder: EventEncoder, reader: Reader, memory: VideoMemory, search: Search, limit: int) -> list[Clue]:
    scores, text, verdicts = search.scores, search.question.stem, dict[Moment, bool]()
    base = min(float(scores.median()), ORDINARY_SCORE)
    floor = max(POSSIBLE_SCORE, base + FURTHER_LEVEL * (float(scores.max()) - base))

    def is_shown(index: int) -> bool:
        moment, prior = (
            search.moments[index],
            (float(scores[index]) - POSSIBLE_SCORE) / (CERTAIN_SCORE - POSSIBLE_SCORE),
        )
        judged = next((other for other in verdicts if are_alike(other, moment)), None)
        if not judged and len(verdicts) < MAX_LOOKS:
            verdicts[judged := moment] = reader.sees(memory, moment, text, prior)
        return bool(judged and verdicts[judged])

    matches = search.matches(scores, floor, base, limit + MAX_LOOKS)
    matches = [m for m in matches if scores[m.peak] >= CERTAIN_SCORE or is_shown(m.peak)][:limit]
    clues = [search.clue(match, score=float(scores[match.peak])) for match in matches]
    if clues and memory.file and (video := memory.file.open()):
        clues = _refine(encoder, video, memory.pictures.moments, clues)
    return clues


def _refine(encoder: EventEncoder, video: Video, moments: Sequence[Moment], clues: list[Clue]) -> list[Clue]:
    """Moves each edge from the sampled frame that revealed the change to the frame at which it happened."""
    edges = sorted({t for clue in clues for t in clue[:2] if moments[0].start_seconds < t < moments[-1].end_seconds})
    before = [moments[index_at(moments, edge - 1e-6)].start_seconds for edge in edges]
    gaps = [(start, edge) for start, edge in zip(before, edges, strict=True) if edge - start <= MAX_EDGE_SECONDS]
    found = zip(gaps, video.between(gaps), strict=True)
    moved = {edge: _change_seconds(encoder, frames) for (_, edge), frames in found if len(frames) > 2}
    return [Clue(moved.get(start, start), moved.get(end, end), *rest) for start, end, *rest in clues]  # type: ignore[arg-type]


def _change_seconds(encoder: EventEncoder, frames: list[Frame]) -> float:
    """The time from which the frames are more like the last than like the first."""
    frames = frames[:: -(1 + len(frames) // MAX_EDGE_FRAMES)][::-1]
    tokens = F.normalize(encoder.glimpse([from_pixels(frame.pixels) for frame in frames]), dim=-1)
    leaning = torch.einsum("fpd,pd->f", tokens, tokens[-1] - tokens[0])
    is_before = leaning < (leaning[0] + leaning[-1]) / 2
    return frames[min(max(1, int(is_before.sum())), len(frames) - 1)].seconds
