"""Finds the answer in a wordy reply. Each function returns None if there is none, or more than one."""

import re
from collections.abc import Sequence

from . import english
from .questions import LETTERS, SENTENCE_END
from .times import CLOCK, NUMBER_WORDS, to_seconds

ARTICLES = ("a", "an", "the")
_DIGITS = {word: str(n) for word, n in NUMBER_WORDS.items() if word.isalpha() and word not in ("a", "an", "few")}
_MARKUP = re.compile(r"[*_`$]|\\boxed|\\text|</?answer>")
# "A" and "I" are words too, so they count only where no ordinary word follows.
_LETTER = r"(?:[B-HJ-Z]|[AI](?! +(?!(?:is|because|as|since|and|or)\b)\w))(?![\w'\u2019-]|\.\w)"
_LETTER_FORMS = (
    rf"(?i:answer|choose|pick|select|go with)(?i: is| would be| must be)?\W*+(?i:(?:option|choice) )?\W*+({_LETTER})",
    rf"^\W*(?i:(?:option|choice|sentence|caption) )?({_LETTER})(?![)\]]?(?: +(?:and|or) +|, *|/)\(?[B-HJ-Z]\b)",
    r"^\W*(?i:(?:the )?answer(?: is)?\W+)?([a-z])(?:[.):]|\W*$)",
    rf"(?i:option|choice|sentence|caption) ({_LETTER})",
    r"[(\[{]([A-Za-z])[)\]}]",
    rf"(?:\bis|\bit's|:|\n) *({_LETTER})(?=[.):]| *$)",
)
_TIME = rf"(?:{CLOCK}|\d+(?:\.\d+)?)"
_SPAN = re.compile(
    rf"(?<!\d)({_TIME}) ?(?:s|secs?|seconds?)?[ ,]*"
    rf"(?:-|\u2013|,|to|until|and(?: ends)?(?: at)?|end(?:s at|:)) *({_TIME})",
    re.IGNORECASE,
)


def normalise(text: str) -> str:
    """Lower case, numbers as digits, and neither punctuation nor articles."""
    words = re.findall(r"-?\d+(?:\.\d+)?(?!\w)|\w+", text.casefold().replace("'", "").replace("\u2019", ""))
    words = [word.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", word) else word for word in words]
    return " ".join(_DIGITS.get(word, word) for word in [word for word in words if word not in ARTICLES] or words)


def contains(text: str, part: str) -> bool:
    return f" {normalise(part)} " in f" {normalise(text)} "


def parse_choice(reply: str, options: Sequence[str]) -> int | None:
    """The option that the reply is, or names by its letter, or quotes."""
    text, plain = _MARKUP.sub("", reply).strip(), [normalise(option) for option in options]
    same = [i for i, option in enumerate(options) if option.strip().casefold() == reply.strip().casefold()]
    if same := same or [i for i, option in enumerate(plain) if option and option == normalise(text)]:
        return same[0]
    if sorted(plain) == ["no", "yes"] and (first := normalise(text).partition(" ")[0]) in plain:
        return plain.index(first)
    for form in _LETTER_FORMS if len(options) <= len(LETTERS) else ():
        named = {LETTERS.index(letter.upper()) for letter in re.findall(form, text)} & set(range(len(options)))
        if len(named) == 1:
            return named.pop()
    quoted = [i for i, option in enumerate(options) if contains(text, option)]
    whole = [i for i in quoted if not any(i != j and contains(options[j], options[i]) for j in quoted)]
    return whole[0] if len(whole) == 1 else None


def is_denial(reply: str) -> bool:
    """Whether it begins by saying that something is not in the video."""
    return bool(re.search(english.DENIAL, SENTENCE_END.split(reply.strip().replace("\u2019", "'").lower())[0]))


def parse_count(reply: str) -> str | None:
    words = {"once": "1", "twice": "2", "none": "0", "never": "0"}
    numbers = {words.get(word, word) for word in normalise(reply).split() if word.isdecimal() or word in words}
    return numbers.pop() if len(numbers) == 1 else None


def parse_spans(reply: str) -> list[tuple[float, float]]:
    """The spans in a reply, in seconds, in the order given."""
    spans = [(to_seconds(start), to_seconds(end)) for start, end in _SPAN.findall(reply)]
    return [(start, end) for start, end in spans if start < end]
