"""Reads data in the training format as questions to score."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from videoscaffold.processing.data.captions import MOMENTS_KEYS, Moment, is_captioned, read_captions
from videoscaffold.processing.data.examples import Row, answer_to, is_chat, read_question, resolve, to_chat, video_of
from videoscaffold.processing.data.tables import read_table
from videoscaffold.processing.media.video import source_key
from videoscaffold.processing.messages import media_of, text_of
from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import Window, window_between

from .items import CAPTION_QUESTION, Item, Suite, item_of
from .replies import parse_choice

TAG_KEYS = ("kind", "category")
PROTOCOL = "Accuracy is the mean over all questions. A question with start or end sees no frame after its end."


def _from_chat(row: Row, folder: Path) -> Iterator[Item]:
    """An item for each of the assistant's turns, with the turns before it as they stand in the data."""
    chat, history = (
        [message for message in to_chat(row, folder) if message["role"] != "system"],
        list[tuple[str, str]](),
    )
    media = [found for message in chat for found in media_of(message)]
    if len(media) != 1 or media[0][1] is None:
        raise ValueError(f"it needs one video, and has {sum(source is not None for _, source in media)}")
    video = [media[0][1]] if media[0][0] == "image" else media[0][1]
    for asked, said in pairwise(chat):
        if (asked["role"], said["role"]) == ("user", "assistant"):
            question, text = Question.parse(text_of(asked)), text_of(said)
            index = parse_choice(text, question.bare_options) if question.options else None
            yield item_of(
                video, question, answer_to(question, text) if index is None else index, history=tuple(history)
            )
            history.append((text_of(asked), text))


def _from_row(row: Row, folder: Path) -> Iterator[Item]:
    video, (start, end, *_) = video_of(row, folder), window_between(row.get("start"), row.get("end")) or Window()
    tags, subtitles = tuple(str(row[key]) for key in TAG_KEYS if key in row), resolve(row.get("subtitles"), folder)
    for item in _from_chat(row, folder) if is_chat(row) else [item_of(video, *read_question(row, video))]:
        yield replace(item, start_seconds=start, end_seconds=end, tags=tags, subtitles=subtitles)


def _from_captions(video: Any, captions: Sequence[str], moments: Sequence[Moment], are_all: bool) -> Iterator[Item]:
    if captions:
        yield Item("caption", video, CAPTION_QUESTION, tuple(captions))
    for caption in dict.fromkeys(moment.caption for moment in moments):
        yield Item("grounding", video, caption, tuple(m[:2] for m in moments if m.caption == caption))
    if are_all and len(moments) > 1:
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
    captioned: dict[Hashable, list[tuple[Any, list[str], list[Moment], bool]]] = defaultdict(list)

    def read(_: int, row: Row) -> None:
        if not is_captioned(row):
            items.extend(_from_row(row, table.folder))
        elif (video := video_of(row, table.folder)) is None:
            raise ValueError("it has no 'video'")
        else:
            captioned[source_key(video)].append((video, *read_captions(row), MOMENTS_KEYS[0] in row))

    table.visit(read)
    for rows in captioned.values():
        videos, captions, moments, are_scenes = zip(*rows, strict=True)
        flat = ([entry for entries in lists for entry in entries] for lists in (captions, moments))
        items += _from_captions(videos[0], next(flat), next(flat), any(are_scenes))
    if not items:
        raise ValueError(f"{table.name} holds no rows.")
    return Suite(table.name, items, PROTOCOL)
