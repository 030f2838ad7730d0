"""From evidence to a chat of text and pictures. Every way of asking, and training, comes through `build_chat`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from num2words import num2words
from torch import Tensor

from videoscaffold.processing.messages import Chat, Message, Part, parts_of, said
from videoscaffold.processing.times import clock

from .batching import evenly
from .memory.matching import PICTURE
from .memory.track import Clue
from .retrieval.evidence import Evidence

CAPTIONS_QUESTION = "What does each frame show?"
FROM_WORDS = "Answer the question from this text.\nQuestion: "  # also sets the task apart from what the video says
PROSE_GAP_SECONDS = 3.0
MAX_QUOTED_CHARACTERS = 1200  # about as many tokens as five of the default backbone's frames


@dataclass(eq=False)
class Still:
    """A picture that is in no memory, and its tokens once they are known.

    Attributes:
        is_frame: It is read as a video's frames are, and not exactly as the stock model would.
    """

    picture: Tensor
    is_frame: bool = False
    tokens: Tensor | None = None


class Shown(NamedTuple):
    """One of the evidence's pictures, or with no index all of them in one place."""

    evidence: Evidence
    place: int | None


def picture(what: Still | Shown) -> Part:
    return {"type": "image", "image": what}


def with_times(pictures: Sequence[Still | Shown], seconds: Sequence[float], end_seconds: float) -> list[str | Part]:
    """Pictures with their times. The words are those on which the default backbone learnt video."""
    count, length = num2words(len(pictures)), timedelta(seconds=int(end_seconds))
    parts: list[str | Part] = [
        f"You are provided the following series of {count} frames from a {length} [H:MM:SS] video.\n"
    ]
    for shown, time in zip(pictures, seconds, strict=True):
        parts += [f"\nFrame from {int(time // 60):02d}:{int(time % 60):02d}:", picture(shown)]
    return [*parts, "\n\n"]


def _passages(clues: Sequence[Clue]) -> Iterator[str]:
    """Lines that follow one another run on as prose. Given a list, a small model only repeats one of its lines."""
    before = None
    for clue in sorted(clues):
        is_prose = "\n" not in f"{clue.text}{before and before.text}"
        runs_on = before and is_prose and clue.start_seconds - before.end_seconds <= PROSE_GAP_SECONDS
        yield f" {clue.text}" if runs_on else f"\n[{clock(int(clue.start_seconds))}] {clue.text}"
        before = clue


def quoted(clues: Sequence[Clue], headings: Mapping[str, str] = {}) -> str:
    """The words of the best clues, by source and in order of time. No stretch of one source is quoted twice."""
    chosen, room = list[Clue](), MAX_QUOTED_CHARACTERS
    for clue in clues:
        middle = (clue.start_seconds + clue.end_seconds) / 2
        same = (other.text or "" for other in chosen if other.source == clue.source and other[0] <= middle <= other[1])
        if clue.text and room > 0 and not any(clue.text in text for text in same):
            chosen.append(Clue(*clue[:3], text=clue.text[:room]))
            room -= len(clue.text)
    by_source = {source: [c for c in chosen if c.source == source] for source in sorted({c.source for c in chosen})}
    return "".join(
        f"{headings.get(source) or source.capitalize()}:{''.join(_passages(own))}\n\n"
        for source, own in by_source.items()
    )


def _frames(evidence: Evidence, has_labels: bool) -> list[str | Part]:
    if not (seconds := evidence.shown_seconds):
        return []
    if not has_labels or evidence.form == "summary":
        return [picture(Shown(evidence, None)), "\n\n" * has_labels]
    shown = [Shown(evidence, index) for index in range(len(seconds))]
    return with_times(shown, seconds, evidence.memory.pictures.end_seconds)


def _notes(evidence: Evidence) -> str:
    headings = {source: track.heading for source, track in evidence.memory.tracks.items()}
    notes = quoted(evidence.clues, headings) + evidence.finding + "\n" * bool(evidence.finding)
    return notes + FROM_WORDS * any(clue.text for clue in evidence.cited[:1])


def pictures_in(chat: Chat) -> list[Still | Shown]:
    return [part["image"] for message in chat for part in message["content"] if part["type"] == "image"]


def evidence_in(chat: Chat) -> list[Evidence]:
    return [part["video"] for message in chat for part in parts_of(message) if part["type"] == "video"]


def build_chat(chat: Chat, has_labels: bool = True) -> Chat:
    """Puts each video's evidence in its place. The chat ends on a question, and a video's part holds its evidence.

    Args:
        has_labels: The reader takes text between its pictures.
    """
    media = [part for message in chat for part in parts_of(message) if part["type"] != "text"]
    only = media[0]["video"] if len(media) == 1 and media[0]["type"] == "video" else None
    while only and only.stands_alone and (shorter := _without_oldest_turn(chat)):
        chat = shorter
    if only and only.captions:
        first = next(index for index, message in enumerate(chat) if message["role"] != "system")
        captions = [said("user", *media, CAPTIONS_QUESTION), said("assistant", " ".join(dict.fromkeys(only.captions)))]
        chat = [*chat[:first], *captions, *map(_text_alone, chat[first:])]
    is_apart = bool(only) and not evidence_in(chat[-1:])  # then its words go with the question, not with the frames

    def expanded(message: Message) -> Iterator[str | Part]:
        yield _notes(only) if only and is_apart and message is chat[-1] else ""
        for part in parts_of(message):
            if part["type"] == "video":
                yield from (*_frames(part["video"], has_labels), "" if is_apart else _notes(part["video"]))
            else:
                yield part

    return [{**message, **said(message["role"], *expanded(message))} for message in chat]


def _text_alone(message: Message) -> Message:
    return said(message["role"], *(part for part in parts_of(message) if part["type"] == "text"))


def _without_oldest_turn(chat: Chat) -> Chat | None:
    """Its videos and pictures move to the next question."""
    if len(asked := [index for index, message in enumerate(chat) if message["role"] == "user"]) < 2:
        return None
    first, second = asked[:2]
    media = [part for message in chat[first:second] for part in parts_of(message) if part["type"] != "text"]
    return [*chat[:first], said("user", *media, *parts_of(chat[second])), *chat[second + 1 :]]


def _with_fewer_frames(evidence: Evidence, share: float, least: int) -> Evidence:
    framed = [clue for clue in evidence.clues if clue.frame_seconds is not None]
    count = max(least, min(len(framed) - 1, int(share * len(framed))))
    kept = set(framed[:count] if evidence.basis in ("pointed", "ordered") else evenly(framed, count))
    clues = [
        c if c in kept else c._replace(frame_seconds=None)
        for c in evidence.clues
        if c in kept or c.text or c not in framed
    ]
    return replace(evidence, clues=clues) if len(framed) > count and evidence.form != "summary" else evidence


def _with_fewer_words(evidence: Evidence) -> Evidence:
    if evidence.captions:
        return replace(evidence, captions=())
    worded = [clue for clue in evidence.clues if clue.text]
    dropped = set(worded[len(worded) // 2 :])
    bare = (clue._replace(source=PICTURE, text=None) if clue in dropped else clue for clue in evidence.clues)
    kept = [
        new
        for new, old in zip(bare, evidence.clues, strict=True)
        if old not in dropped or old.frame_seconds is not None
    ]
    return replace(evidence, clues=kept) if dropped else evidence


def shortened(chat: Chat, share: float, is_for_pictures: bool = False) -> Chat | None:
    """The chat without what it misses least, for a reader that takes only `share` of it. None if nothing can go."""

    def changed(change: Callable[[Evidence], Evidence]) -> Chat | None:
        new = [
            said(m["role"], *({**p, "video": change(p["video"])} if p["type"] == "video" else p for p in parts_of(m)))
            for m in chat
        ]
        return new if evidence_in(new) != evidence_in(chat) else None

    shorter = changed(lambda evidence: _with_fewer_frames(evidence, share, 1 if is_for_pictures else 2))
    shorter = shorter or _without_oldest_turn(chat) or changed(_with_fewer_words)
    return shorter or changed(lambda evidence: _with_fewer_frames(evidence, share, 1))
