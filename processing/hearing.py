"""What is said in one source: from a subtitle file beside it, from a text track inside it, or else from its sound."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import av
from av.container import InputContainer

from .media.clock import Tap
from .media.errors import DamagedVideoWarning
from .media.sound import Downmix, Sound, as_a_player_would, lines_in, sidecars, text_stream
from .media.subtitles import Line, is_chapters, read_subtitles
from .speech import Sentence, Transcriber

BATCH_SECONDS = 1.0  # of sound, handed to the transcribing thread at once
MAX_BACKLOG = 120  # batches. Beyond it a file waits, and a live source's sound is dropped

Said = Sequence[Line] | Sequence[Sentence]


class UnheardWarning(UserWarning):
    """Some of what is said could not be heard, so answers do not know it.

    Attributes:
        may_pass: The cause is not in the file, so another try may hear more.
    """

    may_pass = False


class Ears:
    """Listens while a video is decoded. Transcribing has its own thread, from which `deliver` is called.

    Attributes:
        takes_text: A subtitle file or a text track may stand in for the sound.
        lacks_text: A text track was chosen, and has given no line yet.
    """

    def __init__(self, transcriber: Transcriber, deliver: Callable[[Said], object], offset_seconds: float = 0) -> None:
        self.transcriber, self.deliver, self.offset, self.name = transcriber, deliver, offset_seconds, ""
        self._lock = threading.Lock()  # a live source may still be read while it is finished
        self.takes_text, self.lacks_text = True, False
        self._faults: dict[str, None] = {}
        self._batch: list[Sound] = []
        self._jobs: list[Future[None]] = []
        self._is_deaf, self._downmix = False, Downmix()
        self._pool = ThreadPoolExecutor(1, "videoscaffold-listen")

    def tap(self, container: InputContainer, source: Any, name: str) -> Tap | None:
        self.name, stream = name, self._choose(container, source)
        return None if stream is None else Tap(stream, self._take)

    def _choose(self, container: InputContainer, source: Any) -> Any:
        for file in sidecars(source) if self.takes_text else ():
            try:
                if not is_chapters(file):
                    self.deliver([Line(a + self.offset, b + self.offset, text) for a, b, text in read_subtitles(file)])
                    return None
            except (OSError, ValueError) as error:
                warnings.warn(f"{error} It is not used.", DamagedVideoWarning, stacklevel=1)
        if self.takes_text and (text := text_stream(container)):
            self.lacks_text = True
            return text
        sounds = list(container.streams.audio)
        chosen = as_a_player_would(sounds)
        if sounds and chosen is None:
            self._faults["there is no decoder for its sound"] = None
        elif len(sounds) > 1:
            self._faults[f"of its {len(sounds)} sound tracks, only number {sounds.index(chosen) + 1} is heard"] = None
        return chosen

    def _take(self, packet: av.Packet, seconds: float) -> None:
        seconds, kind = seconds + self.offset, packet.stream and packet.stream.type
        try:
            if kind == "subtitle":
                self.deliver(lines := list(lines_in(packet, seconds)))
                self.lacks_text &= not lines
            elif not self._is_deaf:
                self._batch.extend(self._downmix(packet, seconds))
        except av.FFmpegError as error:
            self._faults[f"some of its {kind} cannot be decoded ({error.strerror})"] = None
        if self._batch and abs(self._batch[-1].end_seconds - self._batch[0].seconds) >= BATCH_SECONDS:
            self._hand_over()

    def _hand_over(self, is_last: bool = False) -> None:
        with self._lock:
            batch, self._batch, may_wait = self._batch, [], not self.transcriber.is_live
            while self._jobs and (self._jobs[0].done() or (may_wait and len(self._jobs) > MAX_BACKLOG)):
                self._jobs.pop(0).result()
            if len(self._jobs) > MAX_BACKLOG and not is_last:
                self._faults["transcribing fell behind, and some sound was dropped"] = None
            else:
                self._jobs.append(self._pool.submit(self._transcribe, batch, is_last))

    def _transcribe(self, batch: list[Sound], is_last: bool) -> None:
        try:
            for sound in () if self._is_deaf else batch:
                if sentences := self.transcriber.add(sound):
                    self.deliver(sentences)
            if is_last and not self._is_deaf:
                self.deliver(self.transcriber.flush())
        except OSError as error:  # the picture can still be asked about
            self._is_deaf, self._faults[f"{self.transcriber.model} cannot be loaded ({error})"] = True, None

    def finish(self) -> UnheardWarning | None:
        """Waits for the last words. Warns of what was not heard, and returns that warning."""
        self._hand_over(is_last=True)
        for job in list(self._jobs):
            job.result()
        if not self._faults:
            return None
        unheard = UnheardWarning(f"Not all of {self.name} was heard: {'; '.join(self._faults)}.")
        unheard.may_pass = self._is_deaf or self.transcriber.is_live
        warnings.warn(unheard, stacklevel=1)
        return unheard

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
