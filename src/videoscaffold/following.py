"""Feeds a live source to a stream in the background, dropping frames rather than falling behind."""

import atexit
import threading
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from videoscaffold.processing import Frame
from videoscaffold.processing.media.live import LiveVideo

RELEASE_SECONDS = 1.0  # short, as a stalled read must not hold up `close`


class SourceLostWarning(UserWarning):
    """A live source failed or stalled. The stream keeps what it has seen."""


class Follower:
    """One thread reads the source as it comes and another watches. Between them is room for one frame, the newest.

    Attributes:
        dropped: How many sampled frames were replaced before the model got to them.
        error: Why following ended, unless the source simply ended or was closed.
    """

    def __init__(self, source: LiveVideo, watch: Callable[[Frame], None]) -> None:
        self.dropped = 0
        self.error: Exception | None = None
        self._source, self._watch = source, watch
        self._waiting: SimpleQueue[Frame | None] = SimpleQueue()  # None ends the watching
        self._settled = threading.Event()  # the first frame is in, or none will come
        self._watching = threading.Thread(target=self._keep_watching, name="videoscaffold-watch", daemon=True)
        self._reading = threading.Thread(target=self._keep_reading, name="videoscaffold-read", daemon=True)
        self._reading.start()
        self._watching.start()
        atexit.register(self.close)  # torch aborts if the interpreter ends under a running model

    @property
    def is_running(self) -> bool:
        return self._watching.is_alive()

    def _keep_reading(self) -> None:
        try:
            for frame in self._source:
                with suppress(Empty):
                    if self._waiting.get_nowait() is None:  # closed meanwhile
                        return
                    self.dropped += 1
                self._waiting.put(frame)
        except Exception as error:
            if not self._source.stop.is_set():
                self.error = error
        finally:
            self._waiting.put(None)

    def _keep_watching(self) -> None:
        try:
            while frame := self._waiting.get(timeout=self._source.patience_seconds):
                self._watch(frame)
                self._settled.set()
        except Empty:
            self.error = TimeoutError(f"{self._source.name} sent no frame for {self._source.timeout_seconds:g} s.")
        except Exception as error:
            self.error = error
        finally:
            self._source.stop.set()
            self._hear_the_rest()
            had_frames = self._settled.is_set()
            self._settled.set()
            atexit.unregister(self.close)
        if self.error and had_frames:
            warnings.warn(f"{self.error} The stream keeps what it has seen.", SourceLostWarning, stacklevel=1)

    def _hear_the_rest(self) -> None:
        if ears := self._source.ears:
            try:
                with closing(ears):
                    ears.finish()
            except Exception as error:
                self.error = self.error or error

    def wait_for_first_frame(self) -> None:
        self._settled.wait()

    def wait(self, timeout_seconds: float | None = None) -> bool:
        self._watching.join(timeout_seconds)
        if not self.is_running and self.error:
            raise self.error
        return not self.is_running

    def close(self) -> None:
        self._source.stop.set()
        self._waiting.put(None)
        self._watching.join()
        self._reading.join(RELEASE_SECONDS)  # frees a camera; a stalled read is left to its own time-out
