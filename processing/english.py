"""Every English word that steers how a question is read. All of it gives hints, which `hints.py` weighs."""

import math
import re

from .times import CLOCK, LENGTH, NUMBER_WORDS, UNIT, UNIT_SECONDS, Window, to_seconds

_TIME = rf"(?!a second\b|(?<=the )\d{{1,3}}0s\b(?! mark))(?:{CLOCK}|{LENGTH}|(?:second|minute) \d{{1,6}})"
FIRST_OR_LAST = (
    r"(?<!after the )(?<!before the )\b(first|last)\b"
    r"(?! (?:few|half|aid|floor|night|week|month|year|[\w.]+ (?:sec|min|hour)|second|minute|hour))"
)
FOREIGN = (  # letters or small words that no English question has
    r"(?i)[^\x00-\x7f\u2018-\u201d]|\b(?:el|la|los|las|le|les|una?|une|che|il|de|der|die|das|eine?|ist|het|een|que|est|wie|wo)\b"
)
OUTER_SCENE = (
    r"\b(?:after|follows|before|precedes) the (?:very )?(?:first|opening|last|final|closing) (?:scene|shot)\W*$"
)
OUTER_SPAN = (
    r"\b(?:(letzt|[úu]ltim|derni|laatst|последн)|erst|primer|primeir|premi|prim[io]\b|eerst|перв)|(最后|最後)|最初|开头"
)
SHIFT = rf"\b({LENGTH}) (?:(later|after(?: that|wards?)?)|earlier|before(?: that)?)\W*$"
PRONOUNS = r"(?i)\b(?:it|its|he|him|his|she|her|they|them|their|that|this|those|these|one)\b"
WORD = r"[\u3040-\u9fff]|[\w-]+|\S"  # Chinese and Japanese have no spaces, so each character counts as one
ARTICLE = r"(?i)(?<![\w-])(?:the|an?|his|her|their|its|my|our|your|this|that|these|those|any|s)(?![\w-])|[,.?'\u2019]"
MINUTES = r"\bmin|分|мин|분"  # and the same in the other languages of the examples
NO_TIME = r"\bthe \d{1,3}0s\b|\b\d{1,6}m\b"  # decades and metres
TOLD_TIME = (
    r"(?i)\d|\b(?:o.clock|noon|midnight|tomorrow|yesterday|tonight|\w{3,6}day|next \w+|(?:at|in) (?:"
    + "|".join(word for word in NUMBER_WORDS if word not in ("a", "an"))
    + r"))\b"
)
WRITTEN_TIME = "a sign or a page with a time or a date written on it"
SPEECH_CUE = r"\b(?:says?|said|saying|mention\w*|talk(?:s|ed|ing)? about|explain\w*|narrat\w+|speaker|spoken|heard)\b"
SCREEN_CUE = r"\b(?:written|printed|typed|slide|title|heading|caption|listed|label\w*)\b"
DENIAL = (
    r"(?:\bnot|n't|\bnever|\bcannot) (?:\w+ )?(?:see|seen|find|hear|show|shown|visible|appear|mention\w*|say|present)\b"
    r"|\bthere (?:is|are|was|were) no\b|^no \w+(?: \w+)? (?:is|are|was|were|appears?)\b|\bnothing can be seen\b"
)
_SIDES = r"(?:the )?((?:(?:far|top|bottom|left|right)\b[ -]?)+)(?!hand (?:lane|shoulder))"
COMING_FROM = rf"(?:\b(?:from|(?:in|enter\w*) (?:at|on)) |^(?=\w+ to )){_SIDES}"
GOING_TO = (
    rf"(?:\b(?:to|towards?|(?:out|off|exit\w*|leav\w+) (?:at|on|of|by)|go\w*|went|turn\w*|head\w*) |^(?=\w+$)){_SIDES}"
)
NEARING = r"\btowards? (?:the (?:camera|lens|viewer)|us|me)\b|\bapproach\w*\W*$|\bcloser\W*$|\boncoming\b"
RECEDING = r"\baway(?: from (?:the (?:camera|lens|viewer)|us|me)\b|\W*$)|^(?:straight )?away\b|\binto the distance\b"
AMONG_OPTIONS = r"\bof (?:these|those|the following)\b"
CLAUSE_END = r", (?=with|and|while|\w+ing|\w+ed)| while "
THEN = r"\s*(?:,(?: and)?(?: then)?|;|->|\u2192|\bthen\b)\s*"
EXPLAINING = r"(?i)\b(?:why|explain|describe|if so|reason)\b"
VAGUE_COUNT = r"(?i)\b(?:than|least|most|over|under|or|to|no)\b|\d[-+\u2013]"
YES_OR_NO = r"(?i)\byes\W+or\W+no\b"
OTHER_OPTIONS = r"(?i:\bof the (?:above|below))\b|\b[A-E]\)? (?:and|n?or) \(?[A-E]\b"
CHOOSING = r"\b(?:options|choices|which|choose|select|pick)\b"
INSTRUCTING = r"^(?:please )?(?:describe|summari[sz]e|list|write|explain|cover|give|tell|is|are|does|do)\b"
HEADINGS = r"^question ?:|\b(?:options|choices) ?:$"
JOINING = r"\bor$"
STOP_WORDS = frozenset(
    "a about an and are as at be by can clip describe did do does for from had has have he her his how i in is it its"  # noqa: SIM905
    " me mention mentioned mentions of on or s said say says she someone speaker spoken that the their them there they"
    " this to video was we were what when where which who why will with you".split()
)


def window_in(text: str) -> Window | None:
    """The window that the numbers in a text name. The text is in lower case, with single spaces."""
    if span := re.search(
        rf"\b(?:between|from) ({_TIME}|\d{{1,6}}) ?(?:and|to|until|-|\u2013) ?({_TIME})", text
    ) or re.search(rf"\b({CLOCK}|\d{{1,6}}) ?(?:-|\u2013|to) ?({CLOCK}|{LENGTH})", text):
        first, last = span.groups()
        if first.isdecimal() and (unit := re.search(UNIT, last)):  # "from 10 to 20 minutes"
            first += f" {unit[0]}" if len(unit[0]) > 1 else unit[0]
        start, end = sorted((to_seconds(first), to_seconds(last)))
        return Window(start, end if end > start else start + 1)
    if edge := re.search(
        rf"\b(after the |before the )?(first|opening|last|past|final) ({LENGTH}|minute\b(?![ -]\w+ing)|hour\b)", text
    ):
        seconds = UNIT_SECONDS[edge[3][0]] if edge[3].isalpha() else to_seconds(edge[3])
        if edge[2] in ("first", "opening"):
            return Window(seconds) if edge[1] == "after the " else Window(0, seconds)
        return Window(0, -seconds) if edge[1] == "before the " else Window(-seconds)
    if ordinal := re.search(r"\bthe (\d{1,6})(?:st|nd|rd|th) (second|minute)\b", text):
        step = UNIT_SECONDS[ordinal[2][0]]
        return Window(max(0, int(ordinal[1]) - 1) * step, max(1, int(ordinal[1])) * step)
    if ago := re.search(rf"\b({LENGTH}) (?:ago|(?:before|from) the end)\b", text):
        return Window(-to_seconds(ago[1]), is_instant=True)
    instants = re.findall(
        rf"(?:\b(?:at|around|near|timestamp|time)|@) (?:about |around |roughly |the )?({_TIME})"
        rf"|\b({LENGTH}) (?:in\b(?= ?[,.?]|$)|into\b)|\[({CLOCK})\]|(?<=\d )and ({CLOCK})",
        text,
    )
    if instants:
        return Window.over([to_seconds("".join(groups)) for groups in instants])
    sides = dict(re.findall(rf"\b(after|since|from|before|until|up to) (?:the )?({_TIME})", text))
    start = max((to_seconds(time) for word, time in sides.items() if word in ("after", "since", "from")), default=0)
    end = min((to_seconds(t) for word, t in sides.items() if word in ("before", "until", "up to")), default=math.inf)
    return Window(start, end) if sides and start < end else None
