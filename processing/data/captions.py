"""Reads a data row's captions: of the whole video, and of timed parts."""

import math
from typing import NamedTuple

from ..times import to_seconds
from .examples import Row, tidy

CAPTION_KEYS = ("caption", "polish_mplug", "mplug")  # the last two are VIDAL's
MOMENTS_KEYS = ("scenes", "moments", "events")


class Moment(NamedTuple):
    start_seconds: float
    end_seconds: float
    caption: str


def is_captioned(row: Row) -> bool:
    return not {"question", "messages", "conversations"} & row.keys() and bool(
        {*CAPTION_KEYS, *MOMENTS_KEYS} & row.keys()
    )


def read_captions(row: Row) -> tuple[list[str], list[Moment]]:
    """A row's captions of the whole video, and its timed ones. InternVid's columns are read too."""
    captions, moments = [], []
    for item in (row, *(tidy(item) for key in MOMENTS_KEYS for item in row.get(key, ()))):
        caption = next((" ".join(str(item[key]).split()) for key in CAPTION_KEYS if key in item), "")
        start, end = (item.get(edge, item.get(f"{edge}_timestamp")) for edge in ("start", "end"))
        if item is row and start is None and end is None:
            captions += [caption] if caption else []
        elif not caption or start is None or end is None or not 0 <= to_seconds(start) < to_seconds(end) < math.inf:
            raise ValueError(
                f"a timed caption needs a caption and 0 <= start < end, got {caption!r}, {start!r}, {end!r}"
            )
        else:
            moments.append(Moment(to_seconds(start), to_seconds(end), caption.rstrip(".")))
    return captions, moments
