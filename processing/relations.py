"""What an English question says about order: before or after something, first or last, or how many times."""

import re
from typing import NamedTuple

from .times import Relation

COMPARES = (
    r"\b(?:compared|than(?! (?:the |all |any )*(?:others?|rest))|differ\w*|before (?:or|and) after"
    r"|after (?:or|and) before|first (?:and|or|to) (?:the )?last)\b"
    r"|\b(?:and|or) (?:at )?the end\b|^(?:(?!after|before).)*\bchanged?\b"
)
_NO_LIST = r"(?! (?:\w+ )?(?:is|are|best)\b)"
_CUT = r"(?:cuts?|leads?|switch(?:es)?|transitions?|moves?|goes|go)(?: on| straight| directly)? (?:in)?to"
# In "A link B", A comes later than B, or earlier. The first form that fits is taken.
_LINKS = (
    r"\b(?:(?P<later>(?<!look )(?<!looks )(?<!looking )(?<!named )after|preceded by)|before|prior to"
    r"|(?:followed|succeeded) by)\b(?P<other>[^,.?!]*?)(?=$|[,.?!]| (?:after|before) )",
    rf"\b(?:(?P<later>(?<!the )following{_NO_LIST}(?= \w)|(?:(?<=what )|(?<=scene )|(?<=shot )|(?<=option )"
    r"|(?<=directly )|(?<=immediately ))follows)"
    rf"|precedes?|preceding{_NO_LIST}|leads? up to|gives? way to)\b(?P<other>[^,.?!]*)",
    # These verbs are about order only where the question is about the editing.
    r"^(?=.*\b(?:scene|shot|screen|segment|(?:video|clip|it) (?:then )?(?:cut|switch|transition|move|go)))"
    rf".*?\b(?:(?P<later>succeeds?|replaces?|follows?)|{_CUT})\b(?P<other>[^,.?!]*)",
)
_NOTHING = r"\s*(?:on (?:the )?screen|in (?:the|this) \w+|next)?\s*$|\s*(?:what|which)\b"
_LATER = (
    r"\b(?:next(?! to| door)|afterwards?|subsequent\w*|then(?=[?.]| what))\b"
    r"|\b(?:once|when|as soon as) .+ (?:is over|is done|ends|finishes|has (?:ended|finished))\b"
)
_EARLIER = r"\b(?:previous\w*|beforehand|until .+ (?:appear|start|beg[ia]n|came|come)\w*)\b"
_NO_ORDINAL = r"(?![ -](?:names?|aid|person view|place|prize|class|floor|time|long|for)\b|-)"
_FIRST = rf"\b(?:first{_NO_ORDINAL}|earliest|soonest|earlier than)\b"
_LAST = rf"^(?!.*\bhow long\b).*\b(?:(?<!at )last{_NO_ORDINAL}|latest|final|later than)\b"
_EDGE = r"\s*the (?:very )?(?:first|opening|last|final|closing) (?:scene|shot)\s*$"
_OTHERS = r"\s*(?:all |any |every )?(?:of )?(?:the )?(?:others?|rest)\b"
_UNITS = r"(?:separate |different |distinct |total )?(?:appearances|scenes|shots|clips|segments)"
_HOW_MANY = r"\b(?:how many|number of|count(?: of| the)?) "
_TIMES = rf"\bhow (?:often|frequently)\b|{_HOW_MANY}(?:\w+ )?(?:times|occasions|occurrences|instances)\b"
_SEEN = r"\b(?:appear\w*|seen?|shown?|shows|visible|scenes?|screen|cuts? to)\b"


class Order(NamedTuple):
    relation: Relation
    direction: int  # -1 for before or first, 1 for after or last
    subject: str  # what the question looks from, or counts


def asking_part(text: str) -> str:
    """The sentences that ask, or else the first. An instruction such as "Put a title at the end" names no time."""
    sentences = re.split(r"(?<=[.?!]) ", " ".join(text.split()))
    return " ".join(sentence for sentence in sentences if sentence.endswith("?")) or sentences[0]


def order_in(question: str) -> Order | None:
    """None if the question names no order, or more than one."""
    text = asking_part(question).lower()
    if re.search(_TIMES, text) or re.search(rf"{_HOW_MANY}{_UNITS}\b", text):
        return Order("count" if re.search(rf"{_SEEN}|{_UNITS}", text) else "repeats", 0, question)
    links = next(filter(None, (list(re.finditer(form, text)) for form in _LINKS)), [])
    if re.search(COMPARES, text) or len(links) > 1:
        return None
    if links:
        direction, other = 1 if links[0]["later"] else -1, links[0]["other"]
        if re.match(_OTHERS, other):
            return Order("outermost", direction, question)
        if re.match(_EDGE, other):
            return Order("second", direction, question)
        if re.match(_NOTHING, other):  # "What is X followed by?" names A, and asks for B
            return Order("beside", -direction, question)
        is_pronoun = other.split() in (["it"], ["that"], ["this"], ["them"])
        return Order("beside", direction, question if is_pronoun else other.strip())
    forms: tuple[tuple[Relation, str, str], ...] = (("beside", _EARLIER, _LATER), ("outermost", _FIRST, _LAST))
    for relation, earlier, later in forms:
        if direction := bool(re.search(later, text)) - bool(re.search(earlier, text)):
            return Order(relation, direction, question)
    return None
