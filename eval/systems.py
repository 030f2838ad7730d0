"""What is evaluated. A system sees a video once, in order of time, and answers each question when its time comes."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from videoscaffold import Stream, VideoQAPipeline
from videoscaffold.identity import model_settings
from videoscaffold.modeling_videoscaffold.reader import Weighed
from videoscaffold.processing import Frame, Video

from .items import BOUNDARIES, Item
from .metrics import RANKS
from .records import Record

MAX_TOKENS = {"choice": 32, "word": 8, "count": 16, "caption": 40, "grounding": 32, "open": 64, "judged": 256}
MAX_TOKENS |= {"keyed": 48, "absent": 48, "moment": 32, "when": 32, "summary": 256}

Prediction = str | list[Any]  # a text, or spans, or the times of cuts


class Viewing(Protocol):
    """One video's questions, which come in order of `end_seconds`."""

    def answer(self, item: Item) -> Prediction: ...


class System(Protocol):
    @property
    def settings(self) -> Record:
        """All that its replies depend on."""

    def view(self, items: Sequence[Item]) -> Viewing: ...


class Playback:
    """Hands out a video's frames up to a time, and holds back the rest."""

    def __init__(self, item: Item, fps: float, is_followed: bool = False) -> None:
        self.video = Video(item.video, fps, item.source_fps, may_be_sound=True)
        self.video.is_followed = is_followed
        self.frames = iter(self.video)
        self.upcoming: Frame | None = next(self.frames)
        self.failure: Exception | None = None

    def until(self, seconds: float) -> Iterator[Frame]:
        if self.failure:  # else the frames so far would pass for the whole video
            raise self.failure
        while self.upcoming is not None and self.upcoming.seconds <= seconds:
            yield self.upcoming
            try:
                self.upcoming = next(self.frames, None)
            except (OSError, ValueError) as error:
                self.failure = error
                raise


class Scaffold:
    """A "video-qa" pipeline.

    Args:
        generate: Write every reply, in place of taking the likeliest letter and of grounding by `locate`.
    """

    def __init__(self, qa: VideoQAPipeline, generate: bool = False) -> None:
        self.qa, self.generate = qa, generate

    @property
    def settings(self) -> Record:
        return {"system": "videoscaffold", "generate": self.generate, **model_settings(self.qa)}

    def view(self, items: Sequence[Item]) -> Viewing:
        stream = self.qa.stream()
        playback = Playback(items[0], self.qa.fps, stream.senses.motion is not None)
        if not all(item.subtitles for item in items):
            stream.add(stream.senses.hear(playback.video))  # no question sees words from after its newest frame
        return _Watching(stream, playback, self.generate)


class _Watching:
    def __init__(self, stream: Stream, playback: Playback, generate: bool) -> None:
        self.stream, self.playback, self.generate = stream, playback, generate

    def answer(self, item: Item) -> Prediction:
        stream, start = self.stream, item.start_seconds or None
        stream.extend(self.playback.until(item.end_seconds))
        if not item.is_live:
            stream.finish(self.playback.video if self.playback.upcoming is None else None)
        if item.kind in BOUNDARIES:
            return [event["start"] for event in stream.events()[1:]]
        if item.kind in ("grounding", "moment") and not self.generate:
            found = stream.locate(item.question, top_k=max(RANKS), start=start)
            return [[span["start"], span["end"]] for span in found]
        stream.set_subtitles(item.subtitles)
        options: Record = {"choose": not self.generate, "max_new_tokens": MAX_TOKENS[item.kind], "do_sample": False}
        reply = stream.ask(item.wording, item.offered, start=start, history=item.history, **options)
        if item.kind == "when" and not self.generate:
            return [[span["start"], span["end"]] for span in reply["evidence"]]
        return Weighed(reply["answer"], reply["confidence"])
