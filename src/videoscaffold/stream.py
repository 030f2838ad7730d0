"""One video's memory, growing or complete, and all that can be asked of it."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch

from videoscaffold.modeling_videoscaffold.memory import OBJECT_BYTES, VideoMemory
from videoscaffold.modeling_videoscaffold.watching import Glance, finish
from videoscaffold.processing import Video, VideoScaffoldProcessor
from videoscaffold.processing.media.containers import TIMEOUT_SECONDS
from videoscaffold.processing.media.live import LiveVideo
from videoscaffold.processing.media.stills import read_picture
from videoscaffold.processing.questions import Question
from videoscaffold.processing.subtitles import read_subtitles
from videoscaffold.processing.times import Window, window_between
from videoscaffold.processing.wording import sought_in

from . import exporting, storage
from .answering import Reply
from .asking import Turn, answer, stream_text, tell_times
from .events import EventInfo, describe_tree
from .following import Follower
from .locating import Found, locate
from .state import SourceFile, State

PathLike = str | os.PathLike[str]

KEPT_TURNS = 6
SOUGHT_SPANS = 20
SUBTITLE_SHARE = 1 / 4  # of the memory budget, at most


class Stream:
    """What one model remembers of one video, within `config.memory_budget_mb`.

    Get one from the pipeline's `watch`, `stream` or `resume`. One thread may add frames while others ask.
    """

    def __init__(self, model: Any, processor: VideoScaffoldProcessor, **generate_kwargs: Any) -> None:
        self.model, self.processor, self._generate_kwargs = model, processor, generate_kwargs
        self._state = State(VideoMemory())
        self._lock = threading.Lock()
        self._follower: Follower | None = None

    def __repr__(self) -> str:
        return f"Stream({self.seconds:g} s, {len(self._state.memory.moments)} frames remembered)"

    @property
    def seconds(self) -> float:
        """Where the video seen so far ends."""
        return self._state.memory.end_seconds

    @property
    def dropped_frames(self) -> int:
        """Sampled frames of live sources that were skipped because the model was busy."""
        return self._state.dropped_frames + (self._follower.dropped if self._follower else 0)

    # Frames in

    @torch.no_grad()
    def _observe(self, glances: Sequence[Glance]) -> None:
        with self._lock:
            self.model.model.watcher.observe(self._state.memory, glances)

    def push(self, pixels: Any, seconds: float) -> None:
        """Adds an RGB picture (an array, a tensor or a PIL image) shown at `seconds`, which must keep rising."""
        self._observe([self.model.model.watcher.glance(read_picture(pixels), float(seconds))])

    def extend(self, frames: Iterable[tuple[Any, float]]) -> None:
        """As `push` for each (pixels, seconds), such as those of `read_frames`, but several times faster."""
        pictures = ((read_picture(pixels), float(seconds)) for pixels, seconds in frames)
        self.model.model.watcher.watch(pictures, self._observe)

    def _finish(self, video: Video) -> None:
        """Records that all of `video` is in."""
        finish(self._state.memory, video.end_seconds)
        self._state.file = SourceFile.of(video)

    def follow(self, source: Any, *, fps: float | None = None, timeout: float = TIMEOUT_SECONDS) -> None:
        """Watches a live source in the background, and returns once its first frame is in.

        Its times continue from `seconds`, so a source that dropped can be followed again.

        Args:
            source: A camera (0, "camera:0"), an RTSP or HTTP address, a pipe, or a file to play in real time.
            timeout: Seconds without a frame after which the source counts as lost.
        """
        if self._follower and self._follower.is_running:
            raise ValueError("This stream already follows a source. Close it first.")
        live, offset = LiveVideo(source, self.processor.fps if fps is None else fps, timeout), self.seconds
        self._state.dropped_frames = self.dropped_frames
        self._follower = Follower(live, lambda frame: self.push(frame.pixels, round(offset + frame.seconds, 6)))
        self._follower.wait_for_first_frame()
        if self.seconds == offset:
            self._follower.wait()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for the followed source to end and says whether it has. Raises what ended it, if it failed."""
        return self._follower.wait(timeout) if self._follower else True

    def close(self) -> None:
        """Stops following. The memory stays."""
        if self._follower:
            self._follower.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def set_subtitles(self, path: PathLike | None) -> None:
        """Takes the video's SRT or WebVTT file. Lines that lie ahead of the newest frame are not used."""
        lines = read_subtitles(path) if path else []
        size_bytes = sum(len(line.text.encode()) + OBJECT_BYTES // 4 for line in lines)
        if size_bytes > SUBTITLE_SHARE * self.model.config.memory_budget_bytes:
            raise ValueError(f"{path} would take over a quarter of the memory budget. Raise memory_budget_mb.")
        self._state.subtitles, self._state.memory.reserved_bytes = lines, size_bytes

    # Answers out

    def _snapshot(self) -> VideoMemory:
        with self._lock:
            return self._state.memory.snapshot()

    @torch.no_grad()
    def ask(
        self,
        question: str,
        options: Sequence[str] | None = None,
        *,
        start: float | str | None = None,
        end: float | str | None = None,
        follow_up: bool = False,
        history: Sequence[tuple[str, str]] | None = None,
        choose: bool = True,
        **generate_kwargs: Any,
    ) -> Reply:
        """Answers from the video seen so far.

        Args:
            question: Any text. Options and times typed into it are honoured.
            options: Answers to choose among. The reply then has "choice", the chosen one's index.
            start, end: The part of the video to look at, in seconds or as "2:30". They override times in the question.
            follow_up: Continue the conversation instead of starting a new one.
            history: Earlier (question, answer) pairs to continue from, in place of the stream's own conversation.
            choose: If false, the reply to a question with options is written freely, and has no "choice".
            **generate_kwargs: Arguments of `generate`, such as `streamer` or `max_new_tokens`.

        Returns:
            {"answer", "evidence"}, where the evidence lists the spans that were read, the best match first.
        """
        parsed = replace(Question.parse(question, options), given_window=window_between(start, end))
        memory, turns = self._snapshot(), self._state.history if follow_up else []
        if history is not None:
            turns = [Turn(Question.parse(asked), said) for asked, said in history][-KEPT_TURNS:]
        if not memory.moments:
            raise ValueError("The stream has no frames yet.")
        generate_kwargs = self._generate_kwargs | generate_kwargs
        if not parsed.options and (sought := sought_in(parsed.stem)):
            reply = tell_times(self._locate(memory, sought.text, parsed.window, SOUGHT_SPANS), sought.which)
            stream_text(self.processor, reply["answer"], generate_kwargs.get("streamer"))
        else:
            reply = answer(
                self.model, self.processor, memory, parsed, turns, self._state.subtitles, choose, **generate_kwargs
            )
        self._state.history = [*turns, Turn(parsed, reply["answer"])][-KEPT_TURNS:]
        return reply

    def _locate(self, memory: VideoMemory, text: str, window: Window, limit: int) -> list[Found]:
        video = self._state.file.open() if self._state.file else None
        return locate(self.model, self.processor, memory, text, window, limit, self._state.subtitles, video)

    @torch.no_grad()
    def locate(
        self, text: str, *, top_k: int = 5, start: float | str | None = None, end: float | str | None = None
    ) -> list[Found]:
        """The spans that show or say `text`, best first, as {"start", "end", "score", "source"}. Empty if none does."""
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"locate needs one text to look for, got {text!r}.")
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, got {top_k}.")
        memory, window = self._snapshot(), window_between(start, end) or Window()
        return self._locate(memory, text.strip(), window, top_k) if memory.moments else []

    def events(self, level: int = 1, *, captions: bool = False) -> list[EventInfo]:
        """One level of the event tree in order of time; level 1 is the finest. A caption costs a reading of a frame."""
        return describe_tree(self.model, self.processor, self._snapshot(), [level], captions)[0]

    def export(self, path: PathLike, *, level: int = 1, captions: bool = False) -> None:
        """Writes the whole tree (.json), one level as chapters (.vtt), or a picture of the tree (.png, .svg, .pdf)."""
        exporting.export(self.model, self.processor, self._snapshot(), path, level, captions)

    def save(self, path: PathLike) -> None:
        """Writes everything that `resume` needs to one file. If that is interrupted, an older file stays whole."""
        with self._lock:
            state = replace(self._state, memory=self._state.memory.snapshot(), dropped_frames=self.dropped_frames)
        storage.save(self.model, state, path)
