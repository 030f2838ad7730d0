"""Puts a folder's pictures in the order that their names mean."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from .errors import VideoError

SUFFIXES = (".avif", ".bmp", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
UNITS = {"ms": Decimal("0.001"), "h": 3600, "m": 60, "s": 1}
MONTH = re.compile(rf"(?<![a-z])({'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)ber)?(?![a-z])")
YEAR_LAST = re.compile(r"(?<!\d)(?<!\d{4}\D)(#?\d\d?)[-_. ]?(?<=\D)(#?\d\d?)[-_., ]+((?:19|20)\d\d)(?!\d)")
HALF_DAY = re.compile(r"(?<!\d)(\d\d?)((?:[-_.:]\d\d){0,2})[\s_]?([ap])m(?![a-z])")
LENGTH = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)(ms|h|m|s)(?![a-z])")
DECIMAL = re.compile(r"((?:(?<![^\s_=(])-)?(?:(?<!\d[.,])\d+[.,]\d+(?![.,]?\d)|\d+))")
COUNTER = re.compile(r"(\d+)")


def _year_first(found: re.Match[str], is_day_first: bool) -> str:
    first, second, year = found.groups()
    day, month = (first, second) if "#" in second or (is_day_first and "#" not in first) else (second, first)
    return date(int(year), int(month.lstrip("#")), int(day)).isoformat()


def _pieces(path: Path, number: re.Pattern[str], is_day_first: bool | None) -> list[Any]:
    """Text and numbers in turn, with dates and times rewritten so that the larger unit comes first."""
    name = MONTH.sub(lambda found: f"#{MONTHS.index(found[1]) + 1}", path.stem.casefold())
    name = HALF_DAY.sub(lambda found: f"{int(found[1]) % 12 + 12 * (found[3] == 'p')}{found[2]}", name)
    if is_day_first is not None:
        name = YEAR_LAST.sub(partial(_year_first, is_day_first=is_day_first), name)
    name = re.sub(
        f"(?:{LENGTH.pattern})+", lambda run: str(sum(Decimal(n) * UNITS[u] for n, u in LENGTH.findall(run[0]))), name
    )
    return [Decimal(piece.replace(",", ".")) if i % 2 else piece for i, piece in enumerate(number.split(name))]


def _orders(paths: list[Path], number: re.Pattern[str]) -> list[list[Path]]:
    """The order under each way to read the names, or nothing if two have the same numbers."""
    readings = []
    for is_day_first in (True, False):
        with suppress(ValueError):  # not dates of this form
            readings.append({path: _pieces(path, number, is_day_first) for path in paths})
    orders = []
    for pieces in readings or [{path: _pieces(path, number, None) for path in paths}]:
        numbers = {path: pieces[path][1::2] for path in paths}
        orders += [sorted(paths, key=pieces.__getitem__), sorted(paths, key=numbers.__getitem__)]
        if not all(numbers[a] and numbers[a] != numbers[b] for a, b in pairwise(orders[-1])):
            return []
    return orders


def list_pictures(folder: Path) -> list[Path]:
    paths = [p for p in folder.iterdir() if p.suffix.lower() in (*SUFFIXES, ".gif") and not p.name.startswith(".")]
    paths.sort(key=lambda path: path.name.casefold())
    if not paths:
        raise VideoError(f"Cannot read {folder}: the folder holds no pictures ({', '.join(SUFFIXES)}).")
    if not any(COUNTER.search(path.stem) for path in paths):
        return paths
    orders = _orders(paths, DECIMAL) or _orders(paths, COUNTER)  # where 1.1 and 1.10 both occur, they count
    if orders and all(order == orders[0] for order in orders):
        return orders[0]
    if orders:
        cause = "its names can be read in more than one order, as with two series, or days and months"
    else:
        cause = "some names have no number, or the same numbers as another"
    raise VideoError(f"Cannot read {folder}: the order of its pictures is ambiguous: {cause}. Pass a list of paths.")
