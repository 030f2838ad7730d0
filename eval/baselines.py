"""The backbone alone: on evenly spaced frames, on the last four, or with no video."""

from collections.abc import Sequence

import torch

from videoscaffold import Conversation, VideoQAPipeline
from videoscaffold.answer import chat_of
from videoscaffold.identity import model_settings
from videoscaffold.modeling_videoscaffold.batching import evenly
from videoscaffold.modeling_videoscaffold.events.pixels import from_pixels, shrink
from videoscaffold.modeling_videoscaffold.memory.spoken import asides
from videoscaffold.modeling_videoscaffold.prompt import Still, quoted, with_times
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.messages import Chat
from videoscaffold.processing.questions import LETTERS, Question

from .items import BOUNDARIES, Item
from .records import Record
from .systems import MAX_TOKENS, Playback, Prediction, Viewing

LAST_FRAMES = 4
KEPT_PER_SHOWN = 4  # a video's length is unknown until it ends, so frames are thinned as they come


class Baseline:
    """The backbone of a "video-qa" pipeline, in its own prompt, with none of VideoScaffold's memory or recall.

    Args:
        kind: "stock" for up to `frames` evenly spaced frames, "last-four" or "no-video".
        generate: Write every reply, in place of taking the likeliest letter.
    """

    def __init__(self, qa: VideoQAPipeline, kind: str = "stock", frames: int = 64, generate: bool = False) -> None:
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
        self.kept: list[tuple[Still, float]] = []
        self.seen, self.stride = 0, 1

    def add(self, frame: tuple[Still, float]) -> None:
        if (self.seen - 1) % self.stride:  # the newest frame stays only until the next
            self.kept.pop()
        self.kept.append(frame)
        self.seen += 1
        if self.is_last:
            del self.kept[: -self.count]
        elif len(self.kept) > 2 * KEPT_PER_SHOWN * self.count and (self.seen - 1) % (2 * self.stride) == 0:
            self.kept, self.stride = self.kept[::2], 2 * self.stride

    def chosen(self) -> list[tuple[Still, float]]:
        return evenly(self.kept, self.count)


class _Sampling:
    def __init__(self, baseline: Baseline, items: Sequence[Item]) -> None:
        self.baseline, self.reader = baseline, baseline.qa.reader.keeping_prefix()
        self.playback = Playback(items[0], baseline.qa.fps) if baseline.frames else None
        self.last_asked = {item.start_seconds: item.end_seconds for item in items}
        self.samplers = {start: _Sampler(baseline.frames, baseline.kind == "last-four") for start in self.last_asked}

    def _look(self, playback: Playback, item: Item) -> list[tuple[Still, float]]:
        for pixels, seconds in playback.until(item.end_seconds):
            frame = (Still(shrink(from_pixels(pixels), self.reader.config.picture_pixels)), seconds)
            for start, sampler in self.samplers.items():
                if start <= seconds <= self.last_asked[start]:
                    sampler.add(frame)
        self.samplers = {
            start: kept for start, kept in self.samplers.items() if self.last_asked[start] >= item.end_seconds
        }
        if not (chosen := self.samplers[item.start_seconds].chosen()):
            raise ValueError(f"The video has no frame from {item.start_seconds:g} s to {item.end_seconds:g} s.")
        return chosen

    def _chat(self, item: Item, question: Question, frames: Sequence[tuple[Still, float]]) -> Chat:
        shown, heard = [], ""
        if self.playback:
            stills, seconds = zip(*frames, strict=True)
            shown = with_times(stills, seconds, min(item.end_seconds, self.playback.video.end_seconds))
            lines = read_subtitles(item.subtitles) if item.subtitles else []
            lines = [
                line
                for line in lines
                if line.start_seconds < item.end_seconds and line.end_seconds > item.start_seconds
            ]
            heard = quoted(asides(lines, seconds))
        return chat_of(shown, Conversation.of(item.history).turns, heard + question.prompt)

    @torch.no_grad()
    def answer(self, item: Item) -> Prediction:
        if item.kind in BOUNDARIES:
            return []
        question, frames = (
            Question.parse(item.wording, item.offered),
            self._look(self.playback, item) if self.playback else [],
        )
        while (share := self.reader.room_for(chat := self._chat(item, question, frames))) < 1 and len(frames) > 1:
            frames = evenly(frames, max(1, int(share * len(frames))))
        if question.options and not self.baseline.generate:
            return question.options[
                int(self.reader.weigh(chat, LETTERS[: len(question.options)], question.bare_options).argmax())
            ]
        return str(self.reader.write([chat], max_new_tokens=MAX_TOKENS[item.kind], do_sample=False)[0])
