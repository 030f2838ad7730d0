"""Turns sound into timed sentences: Whisper on CTranslate2, behind Silero's voice activity detection."""

import copy
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import constants
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import CONFIG_NAME, cached_file

from videoscaffold.identity import digest, stamp

from .media.sound import SAMPLE_RATE, Sound
from .runtimes import onnx_runtime

WINDOW_SECONDS = 30  # Whisper's; a shorter one costs nearly as much
LIVE_STEP_SECONDS, LIVE_WINDOW_SECONDS = 2, 10  # how often a live source's speech is looked for, and how long it waits
VOICE = {"min_speech_duration_ms": 250, "min_silence_duration_ms": 300, "speech_pad_ms": 200}
MAX_DRIFT_SECONDS = 0.25  # beyond it, sound is missing or its clock has jumped
SENTENCE_PAUSE_SECONDS, MAX_SENTENCE_SECONDS = 1.5, 12  # where Whisper writes no full stop
TOKENS_PER_SECOND, MAX_TOKENS = 20, 440  # beyond these Whisper is in a loop, or out of room
KEPT_PAUSE = SAMPLE_RATE  # samples; Whisper needs a pause to end a sentence, and invents words in a long one
LAST_SECONDS = 0.6  # of a window hold no word, only the voice detector's margin
MIN_WORD_CHANCE = 0.35  # on average; music that passes for a voice gives less

_LOADING = threading.Lock()


class Sentence(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str
    word_ends: Sequence[Sequence[Any]] = ()  # for each word, where it ends: in the text, and in seconds
    language: str = ""

    def until(self, seconds: float) -> Sentence:
        """Without the words that are not over by then."""
        length = max((length for length, end in self.word_ends if end <= seconds), default=0)
        return self if self.end_seconds <= seconds else self._replace(end_seconds=seconds, text=self.text[:length])


def _converted(name: str, **options: Any) -> Path:
    """The checkpoint in CTranslate2's format, which is made once."""
    from ctranslate2.converters import TransformersConverter

    origin = Path(str(cached_file(name, CONFIG_NAME, **options))).parent
    if (kind := AutoConfig.from_pretrained(name, **options).model_type) != "whisper":
        raise ValueError(f"speech_model must be a Whisper checkpoint, but {name} is {kind!r}.")
    folder = Path(constants.HF_HOME).expanduser() / "videoscaffold" / f"speech-{digest([origin, stamp(name)])}"
    if folder.is_dir():
        return folder

    class Converter(TransformersConverter):
        def load_model(self, model_class: Any, *args: Any, **kwargs: Any) -> Any:
            return model_class.from_pretrained(name, **options)

        def load_tokenizer(self, *args: Any, **kwargs: Any) -> Any:
            return AutoTokenizer.from_pretrained(name, **options)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as drafts:
        draft = Path(Converter(str(origin)).convert(f"{drafts}/model", quantization="int8"))
        AutoTokenizer.from_pretrained(name, **options).backend_tokenizer.save(str(draft / "tokenizer.json"))
        features = Path(str(cached_file(name, "preprocessor_config.json", **options)))
        (draft / features.name).write_bytes(features.read_bytes())
        with suppress(OSError):  # another process was quicker
            draft.rename(folder)
    return folder


@cache
def _whisper(name: str, threads: int, _process: int, **options: Any) -> Any:
    from faster_whisper import WhisperModel

    return WhisperModel(str(_converted(name, **options)), "cpu", compute_type="int8", cpu_threads=threads)


def unload() -> None:
    """Frees the speech models, for a program that will hear nothing more."""
    _whisper.cache_clear()


def _voiced(samples: np.ndarray) -> list[tuple[int, int]]:
    onnx_runtime()
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    options = VadOptions(**VOICE, max_speech_duration_s=WINDOW_SECONDS / 2)
    return [(span["start"], span["end"]) for span in get_speech_timestamps(samples.copy(), options)]


def _sentences(words: Sequence[Any]) -> Iterator[list[Any]]:
    run: list[Any] = []
    for word, following in zip(words, [*words[1:], None], strict=True) if words else ():
        run.append(word)
        is_long = word.end - run[0].start > MAX_SENTENCE_SECONDS / (2 if word.word.endswith(",") else 1)
        has_stop = re.search(r"[.?!]\W*$", word.word) and (not following or following.word.startswith(" "))
        is_over = not following or following.start - word.end > SENTENCE_PAUSE_SECONDS
        if is_long or has_stop or is_over or word.word.endswith(("\u3002", "\uff01", "\uff1f")):
            yield run
            run = []


class Transcriber:
    """Takes one source's sound in order, and gives each sentence once a pause has ended it."""

    def __init__(self, model: str, threads: int, is_live: bool = False, **download_options: Any) -> None:
        self.model, self.threads, self.options, self.is_live = model, threads, download_options, is_live
        self._waiting: list[np.ndarray] = []
        self._start_seconds, self._length, self._checked = 0.0, 0, 0

    def add(self, sound: Sound) -> list[Sentence]:
        gap = sound.seconds - self._start_seconds - self._length / SAMPLE_RATE
        sentences = self.flush() if abs(gap) > MAX_DRIFT_SECONDS else []
        if not self._waiting:
            self._start_seconds = sound.seconds
        self._waiting.append(sound.samples)
        self._length += len(sound.samples)
        due = self._checked + LIVE_STEP_SECONDS * SAMPLE_RATE if self.is_live else WINDOW_SECONDS * SAMPLE_RATE
        return sentences + self._take(is_last=False) if self._length >= due else sentences

    def flush(self) -> list[Sentence]:
        return self._take(is_last=True) if self._waiting else []

    def _take(self, is_last: bool) -> list[Sentence]:
        samples, start = np.nan_to_num(np.concatenate(self._waiting)), self._start_seconds
        spans, cut = _voiced(samples) if samples.any() else [], len(samples)
        if not is_last and spans and spans[-1][1] >= len(samples) - SAMPLE_RATE // 10:  # it goes on
            is_due = not self.is_live or len(samples) >= LIVE_WINDOW_SECONDS * SAMPLE_RATE
            if not is_due:
                spans, cut = [], spans[0][0]
            elif len(spans) > 1 or spans[0][0]:
                cut = spans.pop()[0]
        elif not is_last:  # a word may be beginning
            cut = max(spans[-1][1] if spans else 0, cut - SAMPLE_RATE // 2)
        self._waiting = [samples[cut:]] if cut < len(samples) else []
        self._start_seconds, self._length = start + cut / SAMPLE_RATE, len(samples) - cut
        self._checked = self._length
        return list(self._transcribed(samples, spans, start)) if spans else []

    def _transcribed(self, samples: np.ndarray, spans: list[tuple[int, int]], seconds: float) -> Iterator[Sentence]:
        voiced = np.array(spans) / SAMPLE_RATE
        limits = [*(start for start, _ in spans[1:]), spans[-1][1]]
        parts = [samples[a : min(b + KEPT_PAUSE, limit)] for (a, b), limit in zip(spans, limits, strict=True)]
        starts = np.cumsum([0, *map(len, parts[:-1])]) / SAMPLE_RATE  # of each span, once long pauses are cut out
        heard, language = self._words(np.concatenate(parts))
        for word in heard:
            index = max(0, int(np.searchsorted(starts, word.end)) - 1)  # a word may start in the pause before it
            times = np.clip(np.array([word.start, word.end]) + voiced[index, 0] - starts[index], *voiced[index])
            word.start, word.end = (max(0.0, round(seconds + time, 3)) for time in times.tolist())
        for words in _sentences(heard):
            text = "".join(word.word for word in words).lstrip()
            if re.search(r"\w", text) and np.mean([word.probability for word in words]) >= MIN_WORD_CHANCE:
                lengths = np.cumsum([len(word.word) for word in words])
                word_ends = zip((lengths - lengths[-1] + len(text)).tolist(), (word.end for word in words), strict=True)
                yield Sentence(words[0].start, words[-1].end, text, list(word_ends), language)

    def _words(self, samples: np.ndarray) -> tuple[list[Any], str]:
        """Of one window, with its language."""
        with _LOADING:
            shared = _whisper(self.model, self.threads, os.getpid(), **self.options)
        whisper, languages = copy.copy(shared), ["en"]

        def generate(encoded: Any, prompt: Any, tokenizer: Any, options: Any) -> Any:
            languages.append(tokenizer.language_code)  # it is detected for each window, but not reported
            return shared.generate_with_fallback(encoded, prompt, tokenizer, options)

        whisper.generate_with_fallback = generate
        segments, _ = whisper.transcribe(
            samples,
            language="en",
            multilingual=shared.model.is_multilingual,
            beam_size=1,
            best_of=1,
            temperature=(0, 0.4),
            condition_on_previous_text=False,
            word_timestamps=True,
            max_new_tokens=min(MAX_TOKENS, round(TOKENS_PER_SECOND * (1 + len(samples) / SAMPLE_RATE))),
        )
        words: list[Any] = []
        for segment in segments:
            words += segment.words
            if segment.end > len(samples) / SAMPLE_RATE - LAST_SECONDS:  # the rest would cost a whole pass
                break
        return words, languages[-1]
