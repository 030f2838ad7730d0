"""What a question's wording suggests, in any language, as learnt from wordings.txt and things.txt."""

import re
import threading
import warnings
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch.nn import functional as F

from . import english
from .downloads import SENTENCE_ENCODER
from .listening import Heard, Lesson, Listener
from .questions import SENTENCE_END, Question
from .threads import torch_threads
from .times import CLOCK, Window, to_seconds

# when: asks for a time in the video. happens: for that, or for a time that the video tells of.
# first, last: of several things. start, middle, end: of the video. count: of appearances. repeats: of an action.
Intent = Literal[
    "plain",
    "whole",
    "when",
    "happens",
    "after",
    "before",
    "first",
    "last",
    "start",
    "middle",
    "end",
    "count",
    "repeats",
]
INTENTS: tuple[Intent, ...] = get_args(Intent)
# The kind of answer. polar: yes or no. tally: how many things came or went by. course: which way one went.
# outline: all that happens, part by part.
Wanted = Literal["open", "polar", "tally", "course", "outline"]
WORDINGS = Lesson(Path(__file__).with_name("wordings.txt"), INTENTS)  # its flags: it follows, and it names a time
THINGS = Lesson(Path(__file__).with_name("things.txt"), get_args(Wanted))

POSSIBLE = 0.2  # a time or an earlier turn that is less likely than this is not looked at
LIKELY = 0.5  # an intent that is less likely than not is dropped, if a plain question is possible
SURE = 0.7  # below this, a hint only puts its evidence ahead of the plain question's

_FITTING = threading.Lock()


class Hint(NamedTuple):
    """
    Attributes:
        subject: What the question looks for, looks from or counts; or all of it.
        window: The time that it names.
        follows: It leans on the turn before.
        may_follow: It does so perhaps, as with "he", so that turn's evidence only goes ahead of its own.
        is_sure: Its intent and window may narrow the evidence, and not only reorder it.
        things: Those that it names and that a picture could show, without their articles. Only in English, which
            alone the event encoder reads.
    """

    intent: Intent = "plain"
    subject: str = ""
    window: Window | None = None
    follows: bool = False
    is_sure: bool = True
    may_follow: bool = False
    wanted: Wanted = "open"
    things: tuple[str, ...] = ()


@cache
def _listener(**options: Any) -> Listener | None:
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            return Listener([WORDINGS, THINGS], **options)
    except OSError as error:
        message = f"{SENTENCE_ENCODER} cannot be loaded, so questions about order or 'when' count as plain ones"
        warnings.warn(f"{message}: {error}", stacklevel=1)
        return None


def _asking_part(stem: str) -> str:
    """The last sentence that asks, or else the second, with the one before. What follows is about the reply's form."""
    sentences = list(filter(None, SENTENCE_END.split(stem)))
    last = max((index for index, text in enumerate(sentences) if text.endswith(("?", "\uff1f"))), default=1)
    return " ".join(sentences[max(0, last - 1) : last + 1])


def _window_in(text: str) -> Window | None:
    """By English wording, or else by the bare numbers, which are seconds."""
    numbers = re.findall(CLOCK, text) or re.findall(r"(?<![\d.])\d{1,6}(?!\d)", re.sub(english.NO_TIME, "", text))
    in_minutes = re.search(english.MINUTES, text) and not re.search(CLOCK, text)
    times = [to_seconds(number) * (60 if in_minutes else 1) for number in numbers]
    if (worded := english.window_in(text)) or not times:
        return worded
    if len(times) == 1 and times[0] and (outer := re.search(english.OUTER_SPAN, text)):
        return Window(-times[0]) if outer[1] or outer[2] else Window(0, times[0])
    return Window.over(times)._replace(marks=())


def _things(text: str, heard: Heard) -> tuple[str, ...]:
    """Each run of marked words. A word of several tokens is marked as a whole."""
    tokens = [(end - 1, mark) for (_, end), mark in zip(heard.offsets, heard.marks.tolist(), strict=True) if end]
    words = re.finditer(english.WORD, text)
    runs = groupby(words, lambda word: sum(mark for place, mark in tokens if word.start() <= place < word.end()) > 0)
    named = (text[run[0].start() : run[-1].end()] for is_marked, group in runs if is_marked and (run := [*group]))
    return tuple(
        dict.fromkeys(filter(None, (part.strip() for run in named for part in re.split(english.ARTICLE, run))))
    )


def hint_for(question: Question, **download_options: Any) -> Hint:
    text, everything = " ".join(_asking_part(question.stem).split()), " ".join(question.stem.lower().split())
    # Its steps are tiny. Beside a busy program, threads that wait for each other make them a hundred times slower.
    with _FITTING, torch.autocast("cpu", enabled=False), torch_threads(1):
        if not (listener := _listener(**download_options)):
            return Hint(subject=text, window=english.window_in(everything), is_sure=False)
        (chances, (follows, timed), in_subject, offsets), named = listener.hear(text)
    window = _window_in(everything) if timed > POSSIBLE else None
    # A number in the question is the time that "start" or "end" would name, and options answer no "when".
    for intent in ("start", "middle", "end") * bool(window) + ("when", "happens") * bool(question.options):
        chances[0], chances[INTENTS.index(intent)] = chances[0] + chances[INTENTS.index(intent)], 0
    intent = INTENTS[int(chances.argmax())]
    alike = next(
        (pair for pair in (("when", "happens"), ("first", "start"), ("last", "end")) if intent in pair), [intent]
    )
    chance = sum(float(chances[INTENTS.index(other)]) for other in alike)
    intent = intent if chance > LIKELY or chances[:2].sum() < POSSIBLE else "plain"

    sums = F.pad(in_subject.cumsum(0), (1, 0))
    first, end = divmod(int((sums[None] - sums[:, None]).triu().argmax()), len(sums))  # the run with the highest sum
    subject = text[offsets[first][0] : max(stop for _, stop in offsets[first:end])].strip() if end > first else ""
    is_sure = (chance > SURE or intent == "plain") and (window is None or timed > SURE)
    wanted: Any = THINGS.labels[int(named.chances.argmax())] if named.chances.max() > LIKELY else "open"
    wanted = "open" if wanted == "polar" and re.search(english.EXPLAINING, everything) else wanted
    things = () if re.search(english.FOREIGN, text) else _things(text, named)
    return Hint(intent, subject or text, window, follows > SURE, is_sure, follows > POSSIBLE, wanted, things)
