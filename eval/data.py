"""Reads data in the training format as questions to score."""

import math
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any

from videoscaffold.processing.data.captions import Captioned, is_captioned
from videoscaffold.processing.data.cells import Row, as_list, as_text, tidy
from videoscaffold.processing.data.examples import parts_in, read_question, to_chat, turns_of, video_of
from videoscaffold.processing.data.labels import labelled
from videoscaffold.processing.data.tables import read_table
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.media.video import source_key
from videoscaffold.processing.messages import Message, text_of
from videoscaffold.processing.questions import Question
from videoscaffold.processing.replies import parse_choice

from . import footage
from .items import CAPTION_QUESTION, Item, Suite, item_of

TAG_KEYS = ("kind", "category")
PROTOCOL = "Accuracy is the mean over all questions. A question with start or end sees no frame after its end."


def _from_chat(chat: Sequence[Message], video: Any) -> Iterator[Item]:
    """An item for each of the assistant's turns, with the turns before it as they stand in the data."""
    runs = groupby((turn for turn in chat if turn["role"] != "system"), lambda turn: turn["role"])
    texts, history = [(role, "\n".join(map(text_of, turns)).strip()) for role, turns in runs], list[tuple[str, str]]()
    for (role, asked), (_, said) in pairwise(texts):
        if role == "user":
            question = Question.parse(asked)
            index = parse_choice(said, question.bare_options) if question.options else None
            answers = labelled(asked, {}, [said])[1] if index is None else [index]
            yield item_of(video, question, answers, history=tuple(history))
            history.append((asked, said))


def _from_row(row: Row, folder: Path) -> Iterator[Item]:
    """What is shown is taken from the chat that training would get."""
    chat = to_chat(row, folder)
    media = [part for part in parts_in(chat, "video", "image") if part[part["type"]] is not None]
    if len(media) != 1:
        raise ValueError(f"it needs one video, and has {len(media)}")
    (shown,), tags = media, tuple(as_text(tag) for key in TAG_KEYS for tag in as_list(row.get(key)))
    video = shown["video"] if "video" in shown else [shown["image"]]
    start, end = shown.get("start", 0.0), shown.get("end", math.inf)
    for item in _from_chat(chat, video) if turns_of(row) else [item_of(video, *read_question(row, video))]:
        yield replace(item, start_seconds=start, end_seconds=end, tags=tags, subtitles=shown.get("subtitles"))


def _from_captions(video: Any, known: Captioned) -> Iterator[Item]:
    moments = known.moments
    if known.captions:
        yield Item("caption", video, CAPTION_QUESTION, tuple(known.captions))
    for caption in dict.fromkeys(moment.caption for moment in moments):
        yield Item("grounding", video, caption, tuple(m[:2] for m in moments if m.caption == caption))
    if known.has_scenes and len(moments) > 1:
        starts = {moment.start_seconds for moment in moments} - {0}
        ends = sorted(moment.end_seconds for moment in moments)[:-1]  # the last may be the video's own
        is_tiled = set(ends) <= starts
        cuts = starts | set(ends) | (set() if is_tiled else {max(moment.end_seconds for moment in moments)})
        yield Item("cuts", video, "", tuple(sorted(cuts)))


def load_data(
    source: str | os.PathLike[str], *, split: str | None = None, video_folder: str | os.PathLike[str] | None = None
) -> Suite:
    """Questions become choices or open questions, captions become captioning, and timed captions grounding.

    A row's list of `scenes` is also taken as all of its video's cuts. Videos are not opened yet.

    Raises:
        ValueError: Naming the line and the fault of each bad row.
    """
    table, items = read_table(source, [split] if split else ["test", "train"], video_folder), list[Item]()
    captioned: dict[Hashable, Captioned] = {}
    wholes: dict[Hashable, list[Item]] = {}
    check_subtitles = cache(read_subtitles)

    def read(index: int, row: Row) -> None:
        if footage.is_footage(row):
            items.extend(footage.questions_in(row, video := footage.video_in(row, table.folder)))
            wholes.setdefault(source_key(video), list(footage.about_whole(row, video)))
        elif not is_captioned(row):
            for item in _from_row(row, table.folder):
                if item.subtitles:
                    check_subtitles(item.subtitles)
                items.append(item)
        elif (video := video_of(row, table.folder)) is None:
            raise ValueError("it has no 'video'")
        else:
            captioned.setdefault(source_key(video), Captioned(index)).add(row)

    table.visit(read)
    items += chain(*wholes.values())
    for known in captioned.values():
        items += _from_captions(video_of(tidy(table.rows[known.row]), table.folder), known)
    if not items:
        raise ValueError(f"{table.name} holds no rows.")
    return Suite(table.name, items, PROTOCOL)
