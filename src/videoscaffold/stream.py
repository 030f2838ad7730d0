"""One video's memory, growing or complete, and all that can be asked of it."""

import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import torch

from videoscaffold.modeling_videoscaffold.memory.archive import Archive
from videoscaffold.modeling_videoscaffold.memory.senses import Senses
from videoscaffold.modeling_videoscaffold.memory.video import VideoMemory
from videoscaffold.modeling_videoscaffold.modeling import VideoScaffoldPreTrainedModel
from videoscaffold.modeling_videoscaffold.reader import Reader
from videoscaffold.modeling_videoscaffold.retrieval.gather import Gatherer
from videoscaffold.modeling_videoscaffold.retrieval.windows import forgotten_in
from videoscaffold.processing import Frame, Video
from videoscaffold.processing.hints import hint_for
from videoscaffold.processing.media.containers import TIMEOUT_SECONDS
from videoscaffold.processing.media.live import LiveVideo
from videoscaffold.processing.media.sampling import Followed, later
from videoscaffold.processing.media.stills import read_picture
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.questions import MAX_CHARACTERS, Options, Question
from videoscaffold.processing.times import window_between

from . import exporting, storage
from .answer import Cited, Found, Reply, answer, as_cited, chat_of
from .conversation import Conversation
from .events import EventInfo, describe_tree
from .following import Follower

PathLike = str | os.PathLike[str]


def _as_frame(pixels: Any, seconds: float) -> Frame:
    return Frame(read_picture(pixels), float(seconds))


class Stream:
    """What one model remembers of one video, within `config.memory_budget_mb`.

    Get one from the pipeline's `watch`, `stream` or `resume`. One thread may add frames while others ask.

    Attributes:
        conversation: The last turns, each with its evidence.
    """

    def __init__(
        self, model: VideoScaffoldPreTrainedModel, reader: Reader, audio: bool | None = None, **generate_kwargs: Any
    ) -> None:
        self.model, self.reader, self.processor, self._generate_kwargs = (
            model,
            reader,
            reader.processor,
            generate_kwargs,
        )
        self.watcher, self.conversation = model.base_model.watcher(reader.processor), Conversation()
        self._memory, self._dropped_frames, self._lock = VideoMemory(), 0, threading.Lock()
        self._follower: Follower | None = None
        self.senses = Senses(model.config, audio, **reader.processor.download_options)

    def __repr__(self) -> str:
        return f"Stream({self.seconds:g} s, {len(self._memory.pictures.moments)} frames remembered)"

    @property
    def seconds(self) -> float:
        """Where the video seen so far ends."""
        return self._memory.pictures.end_seconds

    @property
    def dropped_frames(self) -> int:
        """Sampled frames of live sources that were skipped because the model was busy."""
        return self._dropped_frames + (self._follower.dropped if self._follower else 0)

    @property
    def memory(self) -> VideoMemory:
        """A copy that later frames do not change."""
        with self._lock:
            return self._memory.snapshot()

    def archiving(self, archive: Archive) -> Self:
        """Keeps what is read of the frames from now on in `archive`, which must belong to this video and model."""
        self._memory.archive_in(archive)
        return self

    # Frames in

    def push(self, pixels: Any, seconds: float) -> None:
        """Adds an RGB picture (an array, a tensor or a PIL image) shown at `seconds`, which must keep rising."""
        self.extend([(pixels, seconds)])

    @torch.no_grad()
    def extend(self, frames: Iterable[tuple[Any, float]]) -> None:
        """As `push` for each (pixels, seconds), such as those of `read_frames`, but several times faster."""
        read = (f if isinstance(f, Followed) else _as_frame(*f) for f in frames)
        for items in self.senses.see(read):
            self.add(items)

    @torch.no_grad()
    def add(self, items: Sequence[Any]) -> None:
        """Hands items of one type, such as lines of subtitles, to the track that takes them."""
        with self._lock:
            self._memory.add(self.watcher, items)

    def finish(self, video: Video | None = None) -> None:
        """Says that no more frames come, so the newest is no longer read for every question. Stops following.

        Args:
            video: The one whose frames have all been added. It gives the real end, and the file for exact edges.
        """
        self.close()
        for items in self.senses.last_seen(video.end_seconds if video else self.seconds):
            self.add(items)
        with self._lock:
            if video:
                self._memory.finish_with(video)
            else:
                self._memory.finish(self._memory.last_word_seconds() if self._follower else 0.0, self._memory.file)

    def follow(self, source: Any, *, fps: float | None = None, timeout: float = TIMEOUT_SECONDS) -> None:
        """Watches a live source in the background, and returns once its first frame is in.

        Its times continue from `seconds`, so a source that dropped can be followed again.

        Args:
            source: A camera (0, "camera:0"), an RTSP or HTTP address, a pipe, or a file to play in real time.
            timeout: Seconds without a frame after which the source counts as lost.
        """
        if self._follower and self._follower.is_running:
            raise ValueError("This stream already follows a source. Close it first.")
        ears = self.senses.ears(self.add, live_from=(offset := self.seconds))
        live = LiveVideo(source, self.processor.fps if fps is None else fps, timeout, ears)
        self._dropped_frames, live.is_followed = self.dropped_frames, self.senses.motion is not None
        self._follower = Follower(live, lambda frame: self.extend([later(frame, offset)]))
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
        with self._lock:
            self._memory.set_subtitles(self.watcher, lines)

    # Answers out

    def _gatherer(self) -> Gatherer:
        return Gatherer(self.watcher, self.reader, self.memory)

    @torch.no_grad()
    def ask(
        self,
        question: str,
        options: Options | None = None,
        *,
        start: float | str | None = None,
        end: float | str | None = None,
        follow_up: bool | None = None,
        history: Sequence[tuple[str, str]] | None = None,
        context: str = "",
        choose: bool = True,
        **generate_kwargs: Any,
    ) -> Reply:
        """Answers from the video seen so far.

        Args:
            question: Any text. Options and times typed into it are honoured.
            options: Answers to choose among. The reply then has "choice", the chosen one's index.
            start, end: The part of the video to look at, in seconds or as "2:30". They override times in the question.
            follow_up: Whether it continues the conversation. By default, it does if it leans on the turn before.
            history: Earlier (question, answer) pairs to continue from, in place of the stream's own conversation.
            context: Text to read before the question, in which no times or options are looked for.
            choose: If false, the reply is always written freely, and has no "choice".
            **generate_kwargs: Arguments of `generate`, such as `streamer` or `max_new_tokens`.

        Returns:
            {"answer", "evidence", "found", "confidence"}, and with options "choice" and "probabilities". The evidence
            lists the spans that were read, the best match first.
        """
        parsed = replace(Question.parse(question, options), given_window=window_between(start, end))
        if not (gatherer := self._gatherer()).memory.pictures.moments:
            raise ValueError("The stream has no frames yet.")
        conversation = self.conversation if history is None else Conversation.of(history)
        if history is None and follow_up is None and conversation.turns:
            follow_up = (hint := hint_for(parsed, **self.processor.download_options)).follows or hint.may_follow
        if history is None and not follow_up:
            conversation = Conversation()
        shown = {"type": "video", "video": gatherer.gather(parsed, conversation.turns)}
        chat = chat_of([shown], conversation.turns, context + parsed.prompt)
        reply, evidence = answer(self.reader, chat, parsed, choose, **self._generate_kwargs | generate_kwargs)
        self.conversation = conversation.after(parsed, reply["answer"], evidence)
        return reply

    @torch.no_grad()
    def locate(
        self, text: str, *, top_k: int = 5, start: float | str | None = None, end: float | str | None = None
    ) -> list[Found]:
        """The spans that show or say `text`, best first, as {"start", "end", "score", "source"}. Empty if none does."""
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_CHARACTERS:
            raise ValueError(
                f"locate needs one text of at most {MAX_CHARACTERS} characters to look for, got {text!r:.80}."
            )
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, got {top_k}.")
        gatherer, window = self._gatherer(), window_between(start, end)
        if not gatherer.memory.pictures.moments:
            return []
        things = hint_for(Question(text.strip()), **self.processor.download_options).things
        clues, view = gatherer.locate(text.strip(), window, top_k, things)
        if not clues and view.forgotten:
            warnings.warn(f"Nothing that is remembered shows this. {forgotten_in(view.forgotten)}", stacklevel=2)
        return [{**as_cited(clue), "score": round(clue.score, 4)} for clue in clues]

    def events(self, level: int = 1, *, captions: bool = False) -> list[EventInfo]:
        """One level of the event tree in order of time; level 1 is the finest. A caption costs a reading of a frame."""
        return describe_tree(self._gatherer(), [level], captions)[0]

    def transcript(self, *, screen: bool = True) -> list[Cited]:
        """What was said so far, and with `screen` each page that was read, as {"start", "end", "source", "text"}."""
        return exporting.transcript(self.memory, screen)

    def export(self, path: PathLike, *, level: int = 1, captions: bool = False, transcript: bool = False) -> None:
        """Writes the whole tree (.json), one level as chapters (.vtt), or a picture of the tree (.png, .svg, .pdf).

        With `transcript`, or to .srt or .txt, it writes the transcript.
        """
        exporting.export(self._gatherer(), path, level, captions, transcript)

    def save(self, path: PathLike) -> None:
        """Writes everything that `resume` needs to one file. If that is interrupted, an older file stays whole."""
        storage.save(self.model.base_model, storage.Saved(self.memory, self.conversation, self.dropped_frames), path)

    def restore(self, path: PathLike) -> None:
        """Takes the memory and the conversation of a file that `save` wrote, in place of its own."""
        self._memory, self.conversation, self._dropped_frames = storage.load(self.model.base_model, path)
