"""Numbers as people type them into a table, and the codes for "missing" that hide among them."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgequad_lib.errors import some

_DIGITS = r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?"
_UNIT = r"y|yo|yrs?|years?(?: old)?|mos?|months?|weeks?|days?|mm|cm|kg|ms|s|%"
#: One number, perhaps as a limit (89+, <5) and with its unit.
_NUMBER = re.compile(rf"(?:[<>≤≥]=?)? ?(?P<digits>{_DIGITS}) ?\+? ?(?P<unit>{_UNIT})?\.?")
_BOUND = r"(\d+(?:\.\d+)?)"
_RANGES = (
    re.compile(rf"{_BOUND} ?(?:[-–—]|to) ?{_BOUND}(?: ?(?:{_UNIT}))?"),
    re.compile(rf"[\[(]{_BOUND} ?[,;] ?{_BOUND}[\])]"),
)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_YEARS = {"y": 1.0, "mo": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
#: The shapes of the codes for "missing": 777, 998, 99.9, -9 and their like.
_CODE = re.compile(r"-?(([5-9])\2+|9+[5-8]|9+\.9+)|-[1-9]|[89]")


class Quantities(NamedTuple):
    """The value of each cell that is a number or a range, the ranges, and what is left open."""

    values: dict[str, float]
    ranges: list[tuple[float, float]]
    doubt: str = ""


def read_quantities(cells: Iterable[str], *, whole: bool | None, in_years: bool) -> Quantities:
    """Read the distinct cells of a column. A range counts as its midpoint.

    ``whole`` says whether the mark in 1,102 separates thousands; None leaves that to the other
    cells. ``in_years`` converts months, weeks and days.
    """
    digits, units, bounds = {}, {}, {}
    for cell in cells:
        text = _SPACED_THOUSANDS.sub("", cell.casefold().replace("−", "-"))
        if number := _NUMBER.fullmatch(text):
            digits[cell], units[cell] = number["digits"], number["unit"] or ""
        elif found := next(filter(None, (one.fullmatch(text) for one in _RANGES)), None):
            bounds[cell] = float(found[1]), float(found[2])
    thousands, doubt = _thousands_marks(list(digits.values()), whole)
    values = {}
    for cell, text in digits.items():
        for mark in thousands:
            text = text.replace(mark, "")
        if re.fullmatch(r"[^.,]*[.,]?[^.,]*", text):  # 12.03.2020 is a date
            years = years_in(units[cell]) if in_years else 1
            values[cell] = float(text.replace(",", ".")) * years
    kinds = {unit[0] if unit.startswith("y") else unit[:2] for unit in units.values() if unit}
    if len(kinds) > 1 and not in_years:
        doubt = f"mixes the units {some(sorted(set(units.values()) - {''}))}"
    ranges = sorted(set(bounds.values()))
    are_bins = all(first[1] <= second[0] for first, second in pairwise(ranges))
    if not (all(low < high for low, high in ranges) and (are_bins or in_years)):
        return Quantities(values, [], doubt)  # they are ids or dates, such as 12-1
    return Quantities(values | {cell: sum(b) / 2 for cell, b in bounds.items()}, ranges, doubt)


def years_in(unit: str) -> float:
    """Return the years in a month, a week or a day; 1 for any other unit."""
    return next((years for start, years in _YEARS.items() if unit.lower().startswith(start)), 1)


def _thousands_marks(texts: list[str], whole: bool | None) -> tuple[str, str]:
    """Return the marks that separate thousands in a column, and a doubt if that is not known."""
    marks, doubt = "", ""
    plain = [abs(int(text)) for text in texts if re.fullmatch(r"[-+]?\d+", text)]
    for mark, other in (",.", ".,"):
        marked = [text for text in texts if mark in text]
        grouped = rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d+)?"
        if not marked or not all(re.fullmatch(grouped, text) for text in marked):
            continue
        if whole or any(text.count(mark) > 1 or other in text for text in marked):
            marks += mark
        elif whole is None:
            # Beside 606 and 980, 1,102 is a thousand. Beside 2 and 3, it is not.
            as_decimals = [abs(float(text.replace(",", "."))) for text in marked]
            if plain and max(plain) < 1000 and np.median(plain) > 20 * np.median(as_decimals):
                marks += mark
            elif mark == ",":
                doubt = f"has numbers such as {marked[0]}, whose comma may mark thousands"
    return marks, doubt


def missing_codes(values: np.ndarray) -> tuple[list[float], list[float]]:
    """Return the values that are clearly codes for "missing", and those that may be.

    A clear code has a code's shape, and lies further from the other values than those spread.

    >>> missing_codes(np.array([1, 4, 7, 10, 777, 999]))
    ([777.0, 999.0], [])
    """
    distinct = np.unique(values).astype(float)
    shaped = np.array([bool(_CODE.fullmatch(f"{value:g}")) for value in distinct], dtype=bool)
    if (~shaped).sum() < 2:
        return [], []
    low, high = distinct[~shaped][[0, -1]]
    for value in distinct[(distinct > high)]:  # 8 and 9 may simply continue 1 to 7
        if value - high <= max(1, (high - low) / 4):
            high = value
    for value in distinct[distinct < low][::-1]:
        if low - value <= max(1, (high - low) / 4) and (value >= 0 or low < 0):
            low = value
    beyond = np.maximum(distinct - high, low - distinct)
    rest = values[(values >= low) & (values <= high)]
    varied = len(np.unique(rest)) >= 5
    clear, possible = [], []
    for value, distance in zip(distinct[beyond > 0].tolist(), beyond[beyond > 0], strict=True):
        if distance > max(high - low, 2) and (abs(value) >= 9 or value < 0 or varied):
            clear.append(value)
        elif varied and (value < 0 <= low or (values == value).sum() > 1 or distance == high - low):
            possible.append(value)
    negative = distinct[distinct < 0].tolist()
    if negative[-2:] == [-2, -1]:  # a scale that runs through zero
        possible = [value for value in possible if value > 0]
    return clear, possible + _far_apart(rest)


def _far_apart(values: np.ndarray) -> list[float]:
    """Return the few values that a wide gap cuts off from all the others."""
    distinct = np.unique(values)
    if len(distinct) < 6:
        return []
    cut = np.diff(distinct).argmax() + 1
    gap = distinct[cut] - distinct[cut - 1]
    for few, others in ((distinct[cut:], distinct[:cut]), (distinct[:cut], distinct[cut:])):
        widths = 0.75 if few.tolist() == [0] and len(others) >= 10 else 3  # such as an IQ of 0
        if (
            len(others) >= 5
            and np.isin(values, few).mean() <= 0.2
            and gap > widths * np.ptp(others)
        ):
            return few.astype(float).tolist()
    return []
