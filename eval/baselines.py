"""The backbone alone: on evenly spaced frames, on the last four, or with no video."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache

from videoscaffold.answering import Answerer
from videoscaffold.identity import model_settings
from videoscaffold.modeling_videoscaffold.overview import evenly
from videoscaffold.modeling_videoscaffold.pictures import from_pixels, resize
from videoscaffold.processing.questions import Question
from videoscaffold.processing.subtitles import excerpt, lines_between, read_subtitles

from .items import Item
from .records import Record
from .systems import MAX_TOKENS, Playback, Reply, Viewing

LAST_FRAMES = 4
KEPT_PER_SHOWN = 4  # a video's length is unknown until it ends, so frames are thinned as they come


@dataclass(frozen=True)
class _Prefixed(Answerer):
    """Runs the language model over the frames once, for all questions about them."""

    cache: DynamicCache = field(default_factory=DynamicCache)

    def _inputs(self, texts: Sequence[str], **options: Any) -> dict[str, Any]:
        given, model = super()._inputs(texts, **options), self.model.model
        inputs, origins, _ = model.embed_prompt(given["input_ids"], None, given["pixel_values_videos"])
        length = int(origins[given["input_ids"] == model.placeholder_id]) + 1
        if not self.cache.get_seq_length():
            prefix = {k: v[..., :length] if k == "position_ids" else v[:, :length] for k, v in inputs.items()}
            model(**prefix, cache=self.cache, use_cache=True)
        if surplus := self.cache.get_seq_length() - length:
            self.cache.crop(-surplus)
        inputs.pop("layer_residuals", None)  # only frames have any
        return {**inputs, "input_ids": given["input_ids"], "cache": self.cache}


class Baseline:
    """The backbone of a "video-qa" pipeline, in its own prompt, with none of VideoScaffold's memory or recall.

    Args:
        kind: "stock" for up to `frames` evenly spaced frames, "last-four" or "no-video".
        generate: Write every reply, in place of taking the likeliest letter.
    """

    def __init__(self, qa: Any, kind: str = "stock", frames: int = 64, generate: bool = False) -> None:
        counts = {"stock": frames, "last-four": LAST_FRAMES, "no-video": 0}
        if kind not in counts or frames < 1:
            raise ValueError(f"A baseline is one of {', '.join(counts)} with frames >= 1, got {kind!r} and {frames}.")
        if counts[kind] and not qa.model.config.shows_frames:
            raise ValueError("This model's language model reads no frames. Run baselines with its stock backbone.")
        self.qa, self.kind, self.frames, self.generate = qa, kind, counts[kind], generate

    @property
    def settings(self) -> Record:
        return {"system": self.kind, "frames": self.frames, "generate": self.generate, **model_settings(self.qa)}

    def view(self, items: Sequence[Item]) -> Viewing:
        return _Sampling(self, items)


class _Sampler:
    """Keeps what is needed to show `count` frames of one window: the last ones, or evenly spaced ones."""

    def __init__(self, count: int, is_last: bool) -> None:
        self.count, self.is_last = count, is_last
        self.kept: list[tuple[torch.Tensor, float]] = []
        self.seen, self.stride = 0, 1

    def add(self, frame: tuple[torch.Tensor, float]) -> None:
        if (self.seen - 1) % self.stride:  # the newest frame stays only until the next
            self.kept.pop()
        self.kept.append(frame)
        self.seen += 1
        if self.is_last:
            del self.kept[: -self.count]
        elif len(self.kept) > 2 * KEPT_PER_SHOWN * self.count and (self.seen - 1) % (2 * self.stride) == 0:
            self.kept, self.stride = self.kept[::2], 2 * self.stride

    def chosen(self) -> list[tuple[torch.Tensor, float]]:
        return [self.kept[index] for index in evenly(len(self.kept), self.count)] if self.kept else []


class _Sampling:
    def __init__(self, baseline: Baseline, items: Sequence[Item]) -> None:
        self.baseline, self.model, self.processor = baseline, baseline.qa.model, baseline.qa.processor
        self.playback = Playback(items[0], baseline.qa.fps) if baseline.frames else None
        self.last_asked = {item.start_seconds: item.end_seconds for item in items}
        self.samplers = {start: _Sampler(baseline.frames, baseline.kind == "last-four") for start in self.last_asked}
        self.size: tuple[int, int] | None = None
        self.seconds: list[float] = []
        self.answerer = Answerer(self.model, self.processor, None)

    def _look(self, playback: Playback, item: Item) -> None:
        inner = self.model.model
        for pixels, seconds in playback.until(item.end_seconds):
            self.size = self.size or inner.watcher.reading_size(*pixels.shape[:2])
            frame = (resize(from_pixels(pixels), self.size), seconds)
            for start, sampler in self.samplers.items():
                if start <= seconds <= self.last_asked[start]:
                    sampler.add(frame)
        self.samplers = {
            start: kept for start, kept in self.samplers.items() if self.last_asked[start] >= item.end_seconds
        }
        if not (chosen := self.samplers[item.start_seconds].chosen()):
            raise ValueError(f"The video has no frame from {item.start_seconds:g} s to {item.end_seconds:g} s.")
        if (times := [seconds for _, seconds in chosen]) != self.seconds:
            tokens = inner.reader.encode([picture for picture, _ in chosen])
            pieces = inner.family.video_prompt(tokens, times, min(item.end_seconds, playback.video.end_seconds))
            self.seconds, self.answerer = times, _Prefixed(self.model, self.processor, pieces)

    @torch.no_grad()
    def answer(self, item: Item) -> Reply:
        if item.kind == "cuts":
            return []
        if self.playback:
            self._look(self.playback, item)
        question = Question.parse(item.wording, item.offered)
        lines = read_subtitles(item.subtitles) if item.subtitles and self.seconds else []
        heard = excerpt(lines_between(lines, item.start_seconds, item.end_seconds), self.seconds)
        texts = [*(text for turn in item.history for text in turn), heard + question.prompt]
        if question.options and not self.baseline.generate:
            return question.options[self.answerer.choose(texts, len(question.options))]
        return self.answerer.write(texts, max_new_tokens=MAX_TOKENS[item.kind], do_sample=False)
