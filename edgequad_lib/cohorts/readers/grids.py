"""A text file of numbers, with or without names for its rows and columns."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgequad_lib.cohorts.readers.settings import Limit
from edgequad_lib.cohorts.readers.tables import USUAL_NAMES, plain_name
from edgequad_lib.cohorts.readers.text import read_text
from edgequad_lib.errors import InputError

_BLANK = {"", "n/a", "na", "null", "none", "#n/a", "<na>"}
_ID_NAMES = {name for group in USUAL_NAMES["id"] for name in group.split()}
_INDEX_NAMES = _ID_NAMES | {"index", "unnamed0", "node", "region", "roi", "subbrick"}
_INDEX_NAMES |= {"time", "times", "t", "tr", "timepoint", "volume", "frame"}
_INTEGER = re.compile(r"[-+]?\d+")


@dataclass(frozen=True, eq=False)
class Grid:
    """The numbers in one file.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Missing values are NaN.
    columns, rows : tuple of str
        Their names; empty where the file gives none.
    """

    values: np.ndarray
    columns: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()


def read_grid(
    path: Path, limit: Limit, *, header: bool | None = None, index: bool | None = None
) -> Grid:
    """Read numbers separated by tabs, commas, semicolons or spaces.

    ``header`` and ``index`` say whether the first row and the first column hold names. By default
    they do if they are text, or count upwards in a way that the rest of the file does not.
    """
    text, declared = read_text(path, limit)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"')]
    if not lines:
        raise InputError("is empty.")
    plain = [line for _, line in lines if not _comment(line)] or [lines[-1][1]]
    sample = plain[len(plain) // 2]
    separator = declared or _separator(sample)
    tail = _split(sample, separator)[-20:]
    comma = any(re.fullmatch(r"\s*[-+]?\d*,\d+([eE].+)?\s*", cell) for cell in tail)
    comma = comma and not any("." in cell and _number(cell, False) is not None for cell in tail)
    integers = separator == "," and not comma and "." not in sample
    if integers and re.search(r",0\d", "\n".join(plain[-20:])):
        raise InputError(
            "seems to use commas both as decimal marks and as separators. "
            "Save it with decimal points, or with semicolons between the values."
        )
    rows = [(n, _split(line, separator)) for n, line in lines]
    start = next((i for i, (_, cells) in enumerate(rows) if _numeric(cells, comma)), None)
    if start is None:
        shown = sample.strip()[:40]
        raise InputError(f"holds no rows of numbers: it is non-numeric text such as {shown!r}.")
    titles = [cells for _, cells in rows[:start]]
    body = [(n, cells) for n, cells in rows[start:] if not _comment(cells[0], alone=False)]
    # The header is at most one cell narrower than the values, which may have unnamed row labels.
    names = _names(titles, len(body[min(1, len(body) - 1)][1]), separator)
    if not names and len(body) > 1 and (header or (header is None and _counts(body))):
        names = body.pop(0)[1]
    width = _width(body, ended=text.endswith("\n"))
    names = [""] * (width - len(names)) + names if names else []
    cells = [row for _, row in body]
    while width > 1 and not any(row[width - 1].strip() for row in [*cells, names] if row):
        width -= 1  # a separator at the end of every line
    labels: list[int] = []
    for place in range(width if index is not False else 0):
        name = plain_name(names[place]) if names else None
        leading = place == len(labels) < min(3, width - 1)
        if leading or name in _INDEX_NAMES:
            column = [row[place].strip() for row in cells]
            indented = separator == "\t" and not name and not any(column)
            if (index and place == 0) or indented or _is_label(column, name, comma):
                labels.append(place)
    kept = [place for place in range(width) if place not in labels]
    labels = [place for place in labels if any(row[place].strip() for row in cells)]
    ids = [place for place in labels if names and plain_name(names[place]) in _ID_NAMES]
    return Grid(
        _values(body, kept, comma),
        tuple(names[place].strip() for place in kept) if names and header is not False else (),
        tuple(row[(ids or labels)[0]].strip() for row in cells) if labels else (),
    )


def _comment(text: str, *, alone: bool = True) -> bool:
    text = text.strip()
    return text.startswith(("#", "%")) and (alone or not re.fullmatch(r"#\S+", text))


def _separator(line: str) -> str | None:
    """Return the separator of a line of numbers; None stands for any white space."""
    for separator in ";|\t":
        if separator in line.strip() and not re.search(r",\t|\t,", line):
            return separator
    parts = line.replace('"', "").split()
    if len(parts) > 1 and all(re.fullmatch(r"[^,]+(,\d[^,]*)?", part) for part in parts):
        return None  # any comma here is a decimal mark
    return "," if "," in line else None


def _split(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        line = line if separator else line.strip()
        try:
            return next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"is not a table of numbers ({error}).") from error
    return line.split(separator)


def _number(cell: str, comma: bool) -> float | None:
    cell = cell.strip()
    if cell.lower() in _BLANK:
        return np.nan
    try:
        return float(cell.replace(",", ".") if comma else cell)
    except ValueError:
        return None


def _numeric(cells: list[str], comma: bool) -> bool:
    """Tell a row of values, perhaps with labels or a damaged cell, from a title or a header."""
    if _comment(cells[0]) and (
        len(cells) < 2 or _number(cells[1], comma) is None or "." not in cells[1]
    ):
        return False
    numbers = [_number(cell, comma) is not None for cell in cells if cell.strip()]
    return 2 * sum(numbers) > len(numbers)


def _names(titles: list[list[str]], width: int, separator: str | None) -> list[str]:
    """Pick the header from the lines above the values: the last one of distinct names."""
    for cells in reversed(titles):
        names = [cell.strip().lstrip("#%").strip() for cell in cells]
        if separator is None and not names[0]:
            names = names[1:]  # "# a b c"
        while len(names) > width and not names[-1]:
            names.pop()
        filled = [name for name in names if name]
        fits = len(names) == width or (len(names) == width - 1 and not _comment(cells[0]))
        if fits and len(filled) >= max(2, width - 2) and 2 * len(set(filled)) > len(filled):
            return names
        if separator and len(filled) > 4 and not fits and cells is titles[-1]:
            raise InputError(
                f"is ragged: its header has {len(names)} names, but its rows have {width} cells. "
                "It may be truncated."
            )
    return []


def _counts(body: list[tuple[int, list[str]]]) -> bool:
    """Tell whether the first row is a header of numbers, such as ``0 1 2`` or atlas labels."""
    top = [cell.strip() for cell in body[0][1] if cell.strip()]
    while top and plain_name(top[0]) in _INDEX_NAMES:
        top = top[1:]
    if len(top) < 2 or not all(_INTEGER.fullmatch(cell) for cell in top):
        return False
    steps = np.diff([int(cell) for cell in top])
    if int(top[0]) in (0, 1) and (steps == 1).all():
        return True
    below = (cell.strip() for _, row in body[1:4] for cell in row[1:] if cell.strip())
    fractions = [not _INTEGER.fullmatch(cell) for cell in below]
    return len(set(top)) == len(top) > 2 and 2 * sum(fractions) > len(fractions)


def _width(body: list[tuple[int, list[str]]], *, ended: bool) -> int:
    """Return the number of cells in a row, after checking that all have it."""
    width = int(np.bincount([len(row) for _, row in body[: max(1, len(body) - 1)]]).argmax())
    for line, row in body:
        if len(row) > width and not any(cell.strip() for cell in row[width:]):
            continue
        if len(row) < width and line == body[-1][0]:
            raise InputError(f"is truncated: its last line has {len(row)} of {width} values.")
        if len(row) != width:
            raise InputError(
                f"is ragged: line {line} has {len(row)} values, and most have {width}."
            )
    if not ended and len(body) > 10:
        *others, last = (len(re.split("[.,]", row[-1].strip())[-1]) for _, row in body)
        fixed = len(set(others)) == 1 and others[0] > 3
        if fixed and last < others[0]:
            raise InputError("is truncated: it ends in the middle of a number.")
    return width


def _is_label(column: list[str], name: str | None, comma: bool) -> bool:
    """Tell a column of names, ids or times from a signal. ``name`` is None without a header."""
    numbers = [_number(cell, comma) for cell in column]
    if None in numbers:  # text throughout, or ids of which only some are numbers
        return set(numbers) == {None} or name in _ID_NAMES
    values = np.array(numbers, dtype=float)
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    even = np.isclose(steps, steps[:1], rtol=1e-3, atol=0) & (steps > 0)
    if name == "" or name in _INDEX_NAMES:
        return bool((values == values.round()).all() or 2 * even.sum() > len(even))
    # No signal rises in equal steps, so a clock is known under any name, or none.
    return bool(even.all()) and (len(steps) >= 4 or column[:3] == ["0", "1", "2"])


def _values(body: list[tuple[int, list[str]]], kept: list[int], comma: bool) -> np.ndarray:
    if not comma and kept and kept[-1] - kept[0] == len(kept) - 1:
        try:
            return np.array([row[kept[0] : kept[-1] + 1] for _, row in body], dtype=float)
        except ValueError:
            pass  # missing values, or a cell to report
    values = np.empty((len(body), len(kept)))
    for position, (line, row) in enumerate(body):
        numbers = [_number(row[place], comma) for place in kept]
        if None in numbers:
            place = kept[numbers.index(None)]
            raise InputError(
                f"has the non-numeric value {row[place].strip()[:30]!r} on line {line}, column "
                f"{place + 1}. Values must be plain numbers, without units or thousands marks."
            )
        values[position] = numbers
    return values
