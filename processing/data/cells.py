"""Reads the cells of a row alike, whether JSON, a spreadsheet, Arrow or pandas wrote them."""

import ast
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

Row = Mapping[str, Any]

PATH_KEYS = ("video", "file_name", "image", "path", "url", "subtitles")
_QUOTED = re.compile(r"""(?<!\\)('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s*+[,:\]})])?""")


def is_blank(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def tidy(row: Any) -> dict[str, Any]:
    """The row with lower-case keys and plain spaces in its texts, and without its empty cells."""
    if not isinstance(row, Mapping):
        raise ValueError(f"a row must be an object with named fields, got {row!r:.60}")
    fields = {str(key).strip().lower(): value for key, value in row.items() if not is_blank(value)}
    texts = {key: value for key, value in fields.items() if isinstance(value, str) and key not in PATH_KEYS}
    return fields | {key: text.replace("\N{NO-BREAK SPACE}", " ") for key, text in texts.items()}


def as_text(value: Any) -> str:
    """A whole number has no ".0", which pandas adds to a column with an empty cell."""
    if not isinstance(value, str | int | float | np.generic):
        raise ValueError(f"expected a text or a number, got {value!r:.80}")
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value).strip()


def unpacked(cell: Any) -> Any:
    """The list or dict that a cell holds, or spells as JSON, Python or NumPy would. Any other cell as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{", "('", '("')):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):  # NumPy writes no commas
            cell = ast.literal_eval(_QUOTED.sub(lambda text: text[1] + (text[2] or ","), cell.strip()))
    return cell.tolist() if hasattr(cell, "tolist") else list(cell) if isinstance(cell, tuple) else cell


def as_list(cell: Any) -> list[Any]:
    """A cell's values: the one, or those of its list. A text is a list only if it spells one of texts."""
    values = unpacked(cell)
    if isinstance(cell, str) and not (isinstance(values, list) and values and all(isinstance(v, str) for v in values)):
        return [cell]
    return [value for value in (values if isinstance(values, list) else [values]) if not is_blank(value)]
