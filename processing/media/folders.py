"""Puts a folder's pictures in the order that their names mean."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

from .errors import VideoError

SUFFIXES = (".avif", ".bmp", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
UNITS = {"ms": Decimal("0.001"), "h": Decimal(3600), "m": Decimal(60), "s": Decimal(1)}
MONTH = re.compile(rf"(?<![a-z])({'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)ber)?(?![a-z])")
YEAR_LAST = re.compile(r"(?<!\d)(?<!\d{4}\D)(#?\d\d?)[-_. ]?(?<=\D)(#?\d\d?)[-_., ]+((?:19|20)\d\d)(?!\d)")
HALF_DAY = re.compile(r"(?<!\d)(\d\d?)((?:[-_.:]\d\d){0,2})[\s_]?([ap])m(?![a-z])")
LENGTH = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)(ms|h|m|s)(?![a-z])")
SIGN = re.compile(r"(?<![^\s_=(])-(?=\d)")
DECIMAL = re.compile(rf"((?:{SIGN.pattern})?(?:(?<!\d[.,])\d+[.,]\d+(?![.,]?\d)|\d+))")
COUNTER = re.compile(r"(\d+)")


def _year_first(found: re.Match[str], is_day_first: bool) -> str:
    first, second, year = found.groups()
    day, month = (first, second) if "#" in second or (is_day_first and "#" not in first) else (second, first)
    return date(int(year), int(month.lstrip("#")), int(day)).isoformat()


def _spelled_out(stem: str) -> str:
    """The name with months as "#1" to "#12", hours from 0 to 23, and lengths such as "1m30s" in seconds."""
    name = MONTH.sub(lambda found: f"#{MONTHS.index(found[1]) + 1}", stem.casefold())
    name = HALF_DAY.sub(lambda found: f"{int(found[1]) % 12 + 12 * (found[3] == 'p')}{found[2]}", name)
    lengths = f"(?:{LENGTH.pattern})+"
    return re.sub(lengths, lambda run: str(sum(Decimal(n) * UNITS[u] for n, u in LENGTH.findall(run[0]))), name)


def _readings(names: list[str]) -> list[list[str]]:
    """The names with their dates rewritten year first, once for each way in which all of them are dates."""
    if all(SIGN.search(name) for name in names):  # then it is only a dash
        names = [SIGN.sub("", name) for name in names]
    readings = []
    for is_day_first in (True, False) if all(YEAR_LAST.search(name) for name in names) else ():
        with suppress(ValueError):
            readings.append([YEAR_LAST.sub(partial(_year_first, is_day_first=is_day_first), name) for name in names])
    return readings or [names]


def _orders(paths: list[Path], number: re.Pattern[str]) -> list[list[Path]]:
    """The order under each reading, by words and numbers and by numbers alone. Empty if numbers are shared."""
    orders = []
    for names in _readings([_spelled_out(path.stem) for path in paths]):
        pieces = [[Decimal(p.replace(",", ".")) if i % 2 else p for i, p in enumerate(number.split(n))] for n in names]
        numbers = [tuple(parts[1::2]) for parts in pieces]
        if not all(numbers) or len(set(numbers)) < len(paths):
            return []
        orders += [[path for _, path in sorted(zip(keys, paths, strict=True))] for keys in (pieces, numbers)]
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
