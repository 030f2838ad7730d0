"""The event tree as plain data."""

from collections.abc import Sequence
from textwrap import shorten
from typing import NotRequired

import torch

from videoscaffold.modeling_videoscaffold.events.timed import Event, Moment, index_at
from videoscaffold.modeling_videoscaffold.retrieval.gather import Gatherer
from videoscaffold.modeling_videoscaffold.retrieval.outline import titles
from videoscaffold.modeling_videoscaffold.retrieval.overview import typical_moment
from videoscaffold.processing.questions import Question

from .answer import Span, as_span

TITLE_CHARACTERS = 100


class EventInfo(Span):
    level: int
    essential: float  # the time of the essential frame
    error: float  # the prediction error that opened the event
    parent: int | None  # an index into the level above
    caption: NotRequired[str | None]  # None if all of the event's frames are forgotten


def _title(gatherer: Gatherer, event: Event) -> str:
    found = titles(gatherer.memory, gatherer.search(Question(""), None), event.start_seconds, event.end_seconds)
    return shorten(found[0].text or "", TITLE_CHARACTERS, placeholder="…") if found else ""


@torch.no_grad()
def describe_tree(gatherer: Gatherer, levels: Sequence[int], captions: bool) -> list[list[EventInfo]]:
    allowed = range(1, gatherer.watcher.config.num_levels + 1)
    if unknown := [level for level in levels if level not in allowed]:
        raise ValueError(f"level must be one of {list(allowed)}, got {unknown[0]!r}.")
    tree = gatherer.tree or [[] for _ in allowed]

    wanted = [event for level in levels for event in tree[level - 1]] if captions else []
    headings, pictures = {event: _title(gatherer, event) for event in wanted}, gatherer.memory.pictures
    typical = {
        event: typical_moment(pictures.moments, event) for event in wanted if not (headings[event] or pictures.is_blank)
    }
    frames = [moment for moment in dict.fromkeys(typical.values()) if moment]
    texts: dict[Moment | None, str] = dict(zip(frames, gatherer.reader.captions(gatherer.memory, frames), strict=True))

    described: list[list[EventInfo]] = [[] for _ in levels]
    for level, infos in zip(levels, described, strict=True):
        for event in tree[level - 1]:
            info: EventInfo = {
                **as_span(event.start_seconds, event.end_seconds),
                "level": level,
                "essential": round(event.essential_seconds, 3),
                "error": round(event.errors[level - 1], 3),
                "parent": index_at(tree[level], event.start_seconds) if level < len(tree) else None,
            }
            if captions:
                info["caption"] = headings[event] or texts.get(typical.get(event))
            infos.append(info)
    return described
