"""Reads a data row's captions: of the whole video, and of timed parts."""

import math
from dataclasses import dataclass, field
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
    is_asked = any(key in row for key in ("question", "messages", "conversations"))
    return not is_asked and any(key in row for key in CAPTION_KEYS + MOMENTS_KEYS)


@dataclass
class Captioned:
    """All that the rows say of one video."""

    row: int  # the first that names it
    captions: list[str] = field(default_factory=list)  # of the whole video
    moments: list[TimedCaption] = field(default_factory=list)
    has_scenes: bool = False  # a row lists its parts as `scenes`, which leave none out

    def add(self, row: Row) -> None:
        """InternVid's columns are read too."""
        self.has_scenes |= "scenes" in row
        for item in (row, *(tidy(item) for key in MOMENTS_KEYS for item in unpacked(row.get(key, ())))):
            cell = next((item[key] for key in CAPTION_KEYS if key in item), None)
            texts, span = [" ".join(as_text(text).split()) for text in as_list(cell)], viewing_of(item, Path())
            start, end = span.get("start"), span.get("end")
            if item is row and start is None and end is None:
                self.captions += texts
            elif not texts or start is None or end is None or end == math.inf:
                raise ValueError(
                    f"a timed caption needs a caption, a start and an end, got {cell!r}, {start!r}, {end!r}"
                )
            else:
                self.moments += [TimedCaption(start, end, text.rstrip(".")) for text in texts]
