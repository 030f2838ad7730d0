"""Reads a data row's captions: of the whole video, and of timed parts."""

import math
from pathlib import Path
from typing import NamedTuple

from .cells import Row, as_list, as_text, tidy, unpacked
from .examples import viewing_of

CAPTION_KEYS = ("caption", "captions", "polish_mplug", "mplug")  # the last two are VIDAL's
MOMENTS_KEYS = ("scenes", "moments", "events")


class TimedCaption(NamedTuple):
    start_seconds: float
    end_seconds: float
    caption: str


def is_captioned(row: Row) -> bool:
    return not {"question", "messages", "conversations"} & row.keys() and bool(
        {*CAPTION_KEYS, *MOMENTS_KEYS} & row.keys()
    )


def read_captions(row: Row) -> tuple[list[str], list[TimedCaption]]:
    """A row's captions of the whole video, and its timed ones. InternVid's columns are read too."""
    captions, moments = [], []
    for item in (row, *(tidy(item) for key in MOMENTS_KEYS for item in unpacked(row.get(key, ())))):
        cell = next((item[key] for key in CAPTION_KEYS if key in item), None)
        texts, span = [" ".join(as_text(text).split()) for text in as_list(cell)], viewing_of(item, Path())
        start, end = span.get("start"), span.get("end")
        if item is row and start is None and end is None:
            captions += texts
        elif not texts or start is None or end is None or end == math.inf:
            raise ValueError(f"a timed caption needs a caption, a start and an end, got {cell!r}, {start!r}, {end!r}")
        else:
            moments += [TimedCaption(start, end, text.rstrip(".")) for text in texts]
    return captions, moments
