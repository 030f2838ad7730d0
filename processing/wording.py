"""What an English question says about time: the part of the video that it means, or that it asks when."""

import math
import re
from typing import NamedTuple

from .relations import COMPARES, asking_part
from .times import CLOCK, LENGTH, UNIT, UNIT_SECONDS, Window, to_seconds

_TIME = rf"(?!a second\b|(?<=the )\d*0s\b(?! mark))(?:{CLOCK}|{LENGTH}|(?:second|minute) \d+)"
_WHEN = (
    r"\b(?:when|(?:at|around) (?:what|which) (?:time|times|point|moment|second|minute|timestamp)"
    r"|what time(?=.*\b(?:appear|seen?|shown? up))"
    r"|how (?:far|long|many seconds|many minutes) into \w+ \w+)(?: exactly)?(?: (?:in|of|during) \w+ \w+)?"
    r" (?:does|do|did|is|are|was|were|can|could|will)(?: (?:i|we|you|one) (?:first )?(?:see|find))? (?P<what>.+)"
)
_FILLER = (
    r"(?: (?:first |last )?(?:appears?|shown|seen|visible|show up|occur|happen|on screen))?"
    r"(?: in \w+ (?:video|clip))?"
)
_ASKS_MORE = r"[,;?] *\w|\band (?:what|who|why|how|where|which)\b"
_LOOKS_BACK = r"\b(?:(?:until|till|up to|by|and) now|before|since|earlier|compared|than|beginning|the start|changed)\b"
_VIDEO = r"(?:the|this) (?:video|clip|footage|recording|film)"
_START_WORDS = ("start|beginning|outset", "start|begin|open", "first|opening")
_END_WORDS = ("end|ending|close", "end|finish|close|conclude", "last|final|closing")
_NOW = (
    r"^now wh|(?<=\w) now\b(?! (?:describe|summari[sz]e|tell))|\b(?:currently|presently|at present|right now"
    r"|at (?:the|this)(?: very| present| current)? (?:moment|instant)(?! (?:when|that|of|an?|the|he|she|they|it)\b)"
    r"|(?:current|last|final|latest|newest|most recent) (?:frame|picture|image|scene|view|shot|moment)"
    r"(?! (?:with|of|where|that|in which)\b(?! the (?:video|clip)))|just happened)\b"
)


def window_in(question: str) -> Window:
    """The window that a question names, or the whole video."""
    text = " ".join(question.lower().split())
    if span := re.search(rf"\b(?:between|from) ({_TIME}|\d+) ?(?:and|to|until|-|\u2013) ?({_TIME})", text) or re.search(
        rf"\b({CLOCK}) ?(?:-|\u2013|to) ?({CLOCK})", text
    ):
        first, last = span.groups()
        if first.isdecimal() and (unit := re.search(UNIT, last)):  # "from 10 to 20 minutes"
            first += f" {unit[0]}" if len(unit[0]) > 1 else unit[0]
        start, end = sorted((to_seconds(first), to_seconds(last)))
        return Window(start, end if end > start else start + 1)
    if edge := re.search(rf"\b(first|opening|last|past|final) ({LENGTH}|minute\b(?![ -]\w+ing)|hour\b)", text):
        seconds = UNIT_SECONDS[edge[2][0]] if edge[2].isalpha() else to_seconds(edge[2])
        if edge[1] in ("first", "opening") and text[: edge.start()].endswith("after the "):
            return Window(seconds)
        if text[: edge.start()].endswith("before the "):
            return Window()
        return Window(0, seconds) if edge[1] in ("first", "opening") else Window(-seconds)
    if ordinal := re.search(r"\bthe (\d+)(?:st|nd|rd|th) (second|minute)\b", text):
        step = UNIT_SECONDS[ordinal[2][0]]
        return Window(max(0, int(ordinal[1]) - 1) * step, max(1, int(ordinal[1])) * step)
    if ago := re.search(rf"\b({LENGTH}) ago\b", text):
        return Window(-to_seconds(ago[1]), is_instant=True)
    instants = re.findall(
        rf"(?:\b(?:at|around|near|timestamp|time)|@) (?:about |around |roughly |the )?({_TIME})"
        rf"|\b({LENGTH}) (?:in\b(?= *[,.?]|$)|into\b)|\[({CLOCK})\]|(?<=\d )and ({CLOCK})",
        text,
    )
    if times := sorted({to_seconds("".join(groups)) for groups in instants}):
        return Window(times[0], is_instant=True) if len(times) == 1 else Window(times[0], times[-1] + 1)
    sides = dict(re.findall(rf"\b(after|since|from|before|until|up to) (?:the )?({_TIME})", text))
    starts = [to_seconds(time) for word, time in sides.items() if word in ("after", "since", "from")]
    ends = [to_seconds(time) for word, time in sides.items() if word in ("before", "until", "up to")]
    if sides and max(starts, default=0) < min(ends, default=math.inf):
        return Window(max(starts, default=0), min(ends, default=math.inf))
    text = asking_part(text)
    if re.search(_NOW, text) and not re.search(_LOOKS_BACK, text):
        return Window(math.inf, is_instant=True)
    at_start, at_end = (bool(re.search(_edge(*words), text)) for words in (_START_WORDS, _END_WORDS))
    if at_start != at_end and not re.search(COMPARES, text):
        return Window(0 if at_start else math.inf, is_instant=True)
    return Window()


def _edge(nouns: str, verbs: str, adjectives: str) -> str:
    return (
        rf"\b(?:at|in|near|towards?) (?:the )?(?:very )?(?:{nouns})\b(?! of (?!{_VIDEO}))"
        rf"|\b(?:{_VIDEO}|does it) (?:{verbs})(?:s| with| on)?\b(?= *(?:with|on|[,.?]|$))"
        rf"|\b(?:{adjectives}) (?:scene|shot|frame|thing (?:shown|we see|seen))\b"
        r"(?! (?:with|where|that|after|before)\b)"
    )


class Sought(NamedTuple):
    text: str
    which: str | None  # "first" or "last"


def sought_in(question: str) -> Sought | None:
    """For a question that asks only when something happens, that something."""
    found = re.search(rf"(?:^|[.,?!] ){_WHEN}", " ".join(question.split()), re.IGNORECASE)
    if not found or re.search(_ASKS_MORE, found["what"], re.IGNORECASE):
        return None
    which = re.search(r"\b(first|last)(?= (?:appear|shown?|seen?|visible|time))", question.lower())
    what = re.sub(rf" (?:after|before|since|between) {_TIME}.*", "", found["what"])
    return Sought(re.sub(rf"{_FILLER}[?. ]*$", "", what, flags=re.IGNORECASE), which and which[1])
