"""Turns a source into what the tracks take: glances at its frames, pages of its screen, what moves and what is said."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import batched
from typing import Any

import numpy as np

from videoscaffold.processing import Video
from videoscaffold.processing.hearing import Ears, Said
from videoscaffold.processing.motion.following import MotionFollower
from videoscaffold.processing.motion.passages import Passage
from videoscaffold.processing.screen.pages import Page
from videoscaffold.processing.screen.reading import ScreenReader
from videoscaffold.processing.speech import Transcriber
from videoscaffold.processing.threads import allowed_threads

from ..configuration import VideoScaffoldConfig
from .watching import CHUNK_FRAMES, Glance, glance

Items = Sequence[Any]  # of one type, for `VideoMemory.add`


class Senses:
    """One stream's. They hold none of the model's weights, so a data loader's worker can use them.

    Args:
        audio: Whether to listen, if not as the config says.
    """

    def __init__(self, config: VideoScaffoldConfig, audio: bool | None = None, **download_options: Any) -> None:
        self.config, self.options, self.audio = config, download_options, config.audio if audio is None else audio
        self.screen = ScreenReader(allowed_threads()) if config.screen_text else None
        self.motion = MotionFollower() if config.motion and config.form == "frames" and config.consolidate else None

    def see(self, frames: Iterable[tuple[np.ndarray, float]]) -> Iterator[Items]:
        pages, passages = list[Page](), list[Passage]()

        def looked(frame: tuple[np.ndarray, float]) -> Glance:
            read, is_new_slide = self.screen.see(*frame) if self.screen else ((), False)
            pages.extend(read)
            is_turn = False
            if self.motion:
                was_busy = self.motion.is_busy
                passages.extend(self.motion.see(*frame, getattr(frame, "before", ())))
                is_turn = was_busy != self.motion.is_busy
            return glance(self.config, *frame)._replace(is_new_slide=is_new_slide, is_turn=is_turn)

        for chunk in batched(map(looked, frames), CHUNK_FRAMES):
            yield from filter(None, (chunk, pages.copy(), passages.copy()))
            pages.clear()
            passages.clear()

    def last_seen(self, end_seconds: float) -> Iterator[Items]:
        """What is still in view when the picture ends."""
        yield self.screen.finish(end_seconds) if self.screen else []
        yield self.motion.finish() if self.motion else []

    def ears(self, deliver: Callable[[Said], object], live_from: float | None = None) -> Ears | None:
        """For a live source, `live_from` is the stream's time at which its own clock starts."""
        if not self.audio:
            return None
        transcriber = Transcriber(self.config.speech_model, allowed_threads(), live_from is not None, **self.options)
        ears = Ears(transcriber, deliver, live_from or 0.0)
        ears.takes_text = self.config.own_subtitles
        return ears

    def hear(self, video: Video, takes_text: bool = True) -> Items:
        """All that is said in a file, without decoding its picture."""
        said: list[Any] = []
        if not (video.can_seek and (ears := self.ears(said.extend))):
            return said
        with closing(ears):
            ears.takes_text &= takes_text
            deque(video.decoded(ears=ears, is_blind=True), maxlen=0)
            video.unheard = ears.finish()
        return self.hear(video, takes_text=False) if ears.lacks_text else said

    def of_whole(self, video: Video, through: Callable[[Video], Iterable[Any]] = iter) -> Iterator[Items]:
        """Everything of a video that ends, in one pass. Its frames go `through` that first."""
        said: list[Any] = []
        video.ears = ears = self.ears(said.extend)
        video.is_followed = self.motion is not None
        try:
            with closing(ears) if ears else nullcontext():
                yield from self.see(through(video))
                yield from self.last_seen(video.end_seconds)
                video.unheard = ears.finish() if ears else None
        finally:
            video.ears = None
        yield self.hear(video, takes_text=False) if ears and ears.lacks_text else said
