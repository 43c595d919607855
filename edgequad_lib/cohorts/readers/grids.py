"""A text file of numbers becomes a recording, whether it is a grid or a long table.

pandas parses the values. This module works out what pandas cannot know: where the values begin,
whether a first row of numbers is a header, and which columns are times, names or signals.
"""

import io
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import combinations, compress, count
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype as is_numeric

from edgequad_lib.cohorts.columns import is_number, plain_name
from edgequad_lib.cohorts.readers.context import Recording, unreadable
from edgequad_lib.cohorts.readers.data_options import Reading
from edgequad_lib.cohorts.readers.table_files import role_of
from edgequad_lib.cohorts.readers.text_files import find_separator, read_text, split_line
from edgequad_lib.errors import InputError, some
from edgequad_lib.memory import require_memory

Named = tuple[str, np.ndarray]
_BLANK = {"", "n/a", "na", "nan", "null", "none", "#n/a", "<na>"}
_TIME_NAMES = {"time", "times", "t", "tr", "timepoint", "volume", "frame"}
_INDEX_NAMES = _TIME_NAMES | {"", "index", "unnamed0", "node", "region", "roi", "subbrick"}
# What the values of a long table are usually called, with the scale that the name states.
_VALUE_NAMES = dict.fromkeys(("r", "pearson", "pearsonr", "corr", "correlation"), "r")
_VALUE_NAMES |= {"fz": "z", "fisherz": "z", "weight": "", "value": "", "signal": "", "z": ""}
_INTEGER = re.compile(r"[-+]?\d+(\.0)?")
_DECORATED = re.compile(r"\W{0,2}\d+([,' ]\d{3})*[.,]\d+\D{0,6}")  # as in 0.5 mm or 1,024.5
# An empty row, or a comment. A first cell such as #2001 or #N/A starts no comment.
_NO_VALUES = re.compile(r'\n(?:[ \t,;|"]+|[ \t]*(?:%|#(?!\S+[,;|\t]|\S+ +[-\d])).*)(?=\n|$)')
LONG_TABLES = (
    "If these are edge lists or long tables, two columns must name each pair of regions, or each "
    "volume of each region, once. Do not threshold them, and give each run or task a file."
)
_COMMENTS = ("#", "%")
_TOP = 500  # lines in which the values must begin


def read_columns(path: Path, header: bool | None = None) -> pd.DataFrame:
    """Read a file's columns, each as numbers or as text. Without a header they are numbered.

    ``header`` says whether the first row holds names. By default it does if it is text, or
    integers that count upwards or stand above fractions.
    """
    if (size := path.stat().st_size) > 1e6:
        require_memory(12 * size, "Parsing this text", "Save it as npy, or as several files.")
    text, declared, _ = read_text(path)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    lines = text.split("\n", _TOP)
    filled = [n for n, line in enumerate(lines[:_TOP]) if line.strip(' \t,;|"')]
    if not filled:
        raise InputError("is empty.")
    plain = [n for n in filled if lines[n].lstrip()[:1] not in _COMMENTS] or filled[-1:]
    sample = lines[plain[len(plain) // 2]]
    separator = declared or find_separator(sample)
    typical = split_line(sample, separator)
    comma = any(re.fullmatch(r"[-+]?\d*,\d+([eE].+)?", cell) for cell in typical[-20:])
    comma = comma and not any("." in cell and _is_number(cell) for cell in typical[-20:])
    integers = separator == "," and not comma and not re.search('[.a-zA-Z"]', sample)
    if integers and any(re.search(r",0\d", lines[n]) for n in plain[-20:]):
        raise InputError("seems to use commas both as decimal marks and as separators.")
    n_numbers = sum(_is_number(cell) for cell in typical if cell)
    starts = (_has_values(split_line(lines[n], separator), n_numbers) for n in filled)
    if not n_numbers or (start := next(compress(count(), starts), None)) is None:
        raise InputError(f"holds no rows of numbers, but text such as {sample.strip()[:40]!r}.")
    rows = [split_line(lines[n], separator) for n in filled[: start + 4]]
    width = len(rows[min(start + 1, len(rows) - 1)])
    names = _names(rows[:start], width, separator)
    if not names and rows[start + 1 :] and (header or (header is None and _counts(rows[start:]))):
        names, start = rows[start], start + 1
    names = [""] * (width - len(names)) + names if names else []
    body = "\n".join([""] * filled[start] + lines[filled[start] :])
    texts = [place for place, name in enumerate(names) if role_of(name) == "id"]
    texts += [p for p, cells in enumerate(zip(*rows[start:], strict=False)) if _are_words(cells)]
    frame = _parse(body, separator, comma, texts)
    names = (names + [""] * frame.shape[1])[: frame.shape[1]] if names else []
    for place in (frame.shape[1] - 1, *[0] * (separator == "\t")):  # a separator ends or indents
        nameless = not any(typical[place : place + 1] + names[place : place + 1])
        if nameless and frame.shape[1] > 1 and frame[place].isna().all():
            del frame[place]
    kept = [names[place] for place in frame] if names and header is not False else None
    frame.columns = kept or range(frame.shape[1])
    return frame


def _is_number(cell: str) -> bool:
    return (is_number(cell.replace(",", ".")) and "_" not in cell) or cell.lower() in _BLANK


def _are_words(cells: Iterable[str]) -> bool:
    return not any(_is_number(cell) or _DECORATED.fullmatch(cell) for cell in cells)


def _has_values(cells: list[str], n_numbers: int) -> bool:
    """Tell a row of values, perhaps with labels or a damaged cell, from a title or a header."""
    if cells[0][:1] in _COMMENTS and not (cells[1:] and _is_number(cells[1]) and "." in cells[1]):
        return False
    numbers = [_is_number(cell) for cell in cells if cell]
    return 2 * sum(numbers) > min(len(numbers), n_numbers)


def _names(titles: list[list[str]], width: int, separator: str) -> list[str]:
    """Pick the header from the lines above the values: the last one of distinct names."""
    for cells in reversed(titles):
        names = [cell.lstrip("#%").strip() for cell in cells]
        if separator == " " and not names[0]:
            names = names[1:]  # "# a b c"
        while len(names) > width and not names[-1]:
            names.pop()
        filled = [name for name in names if name]
        # The header may be one cell narrower than the values, which then have row labels.
        fits = len(names) == width or (len(names) == width - 1 and cells[0][:1] not in _COMMENTS)
        if fits and len(filled) >= max(2, width - 2) and 2 * len(set(filled)) > len(filled):
            return names
        if separator != " " and len(filled) > 4 and not fits and cells is titles[-1]:
            raise InputError(
                f"is ragged or truncated: it has {len(names)} names for {width} cells."
            )
    return []


def _counts(rows: list[list[str]]) -> bool:
    """Tell whether the first row is a header of numbers, such as ``0 1 2`` or atlas labels."""
    top = [cell for cell in rows[0] if cell and _is_number(cell)]
    if len(top) < 2 or not all(_INTEGER.fullmatch(cell) for cell in top):
        return False
    if float(top[0]) in (0, 1) and (np.diff([float(cell) for cell in top]) == 1).all():
        return True
    fractions = [not _INTEGER.fullmatch(cell) for row in rows[1:] for cell in row[1:] if cell]
    return len(set(top)) == len(top) > 2 and 2 * sum(fractions) > len(fractions)


def _parse(body: str, separator: str, comma: bool, texts: list[int]) -> pd.DataFrame:
    """Parse the rows of values. The columns ``texts`` stay text, so ids keep leading zeros."""
    parse = partial(
        pd.read_csv,
        sep=r"\s+" if separator == " " else separator,
        decimal="," if comma else ".",
        header=None,
        dtype=dict.fromkeys(texts, object) or None,
        skipinitialspace=" " in body,
        low_memory=False,
    )
    frame = None
    with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
        frame = None if "#" in body or "%" in body else parse(io.BytesIO(body.encode()))
    # pandas pads a short row with NaN, and cannot tell that the last number was cut.
    if frame is None or frame[frame.columns[-1]].hasnans or not body.endswith("\n"):
        with unreadable("a table of numbers"):
            places = range(_width(body := _NO_VALUES.sub("\n", body), separator))
            frame = parse(io.StringIO(body), names=places, usecols=places)
    for place, dtype in enumerate(frame.dtypes):
        if is_numeric(dtype) or place in texts:
            continue
        cells = {str(cell).strip() for cell in frame[place].unique()}
        words = {cell for cell in cells if not _is_number(cell)}
        if not words:
            frame[place] = as_floats(frame[place])
        elif 2 * len(words) <= len(cells) or not _are_words(words):
            row = frame[place].astype(str).str.strip().isin(words).argmax()
            lines = [n for n, line in enumerate(body.split("\n"), 1) if line.strip()]
            raise InputError(
                f"has the non-numeric value {frame[place][row].strip()[:30]!r} on line "
                f"{lines[row]}, column {place + 1}. Values must be plain numbers, "
                "without units or thousands marks."
            )
    return frame


def _width(body: str, separator: str) -> int:
    """Return the number of cells in a row, after checking that all rows are whole."""
    lines = enumerate(body.split("\n"), 1)
    rows = [(n, split_line(line, separator)) for n, line in lines if line.strip()]
    width = int(np.bincount([len(row) for _, row in rows[:-1] or rows]).argmax())
    for line, row in rows:
        if len(row) < width and line == rows[-1][0]:
            raise InputError(f"is truncated: its last line has {len(row)} of {width} values.")
        if len(row) < width or any(row[width:]):
            raise InputError(f"is ragged: line {line} has {len(row)} values; most have {width}.")
    *others, last = (len(re.split("[.,]", row[-1])[-1]) for _, row in rows)
    fixed = len(others) >= 10 and len(set(others)) == 1 and others[0] > 3
    if fixed and last < others[0] and not body.endswith("\n"):
        raise InputError("is truncated: it ends in the middle of a number.")
    return width


def as_floats(column: pd.Series) -> np.ndarray:
    """Return a column as floats, with NaN in place of text."""
    if not is_numeric(column):
        column = pd.to_numeric(column.astype(str).str.strip().str.replace(",", "."), "coerce")
    return column.to_numpy(float)


def as_recording(frame: pd.DataFrame, reading: Reading) -> Recording:
    """Separate the signals in a file's columns from their labels, or pivot a long table."""
    if (recording := from_long(frame, reading.variable)) is not None:
        return recording
    names = [name if isinstance(name, str) else None for name in frame.columns]
    labels: list[int] = []
    for place, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        usual = name is not None and (plain_name(name) in _INDEX_NAMES or role_of(name) == "id")
        leading = place == len(labels) < min(3, len(names) - 1)
        suspect = not is_numeric(dtype) or (reading.index is not False and (usual or leading))
        if suspect and ((reading.index and place == 0) or _is_label(frame.iloc[:, place], usual)):
            labels.append(place)
    signals = frame.iloc[:, [place for place in range(len(names)) if place not in labels]]
    if signals.shape[1] < 4 and any(frame.iloc[:, place].duplicated().any() for place in labels):
        raise InputError(f"has too few columns of numbers for a connectome. {LONG_TABLES}")
    if not all(map(is_numeric, signals.dtypes)):
        signals = signals.apply(as_floats)
    ids = [place for place in labels if role_of(names[place]) == "id"]
    return Recording(
        signals.to_numpy(float),
        () if None in names else tuple(signals.columns),
        _texts(frame.iloc[:, (ids or labels)[0]]) if labels else (),
        tuple(f"column {names[place] or place + 1}" for place in labels),
    )


def _texts(values: pd.Series | np.ndarray) -> tuple[str, ...]:
    return tuple(str(value).strip() for value in values.tolist())


def _is_label(column: pd.Series, usual_name: bool) -> bool:
    """Tell a column of names, ids or times from a signal."""
    values = as_floats(column)
    if not np.isfinite(values).all():
        return bool((np.isnan(values) & column.notna()).any())
    steps, whole = np.diff(values), (values == values.round()).all()
    even = np.isclose(steps, steps[:1], rtol=1e-3, atol=0) & (steps > 0)
    if usual_name:
        return bool(whole or 2 * even.sum() > len(even))
    # No signal only rises, in equal or whole steps. So a clock is known under any name, or none.
    rising = even.all() or (whole and len(steps) >= 8 and (steps > 0).all())
    return bool(rising) and (len(steps) >= 4 or list(values[:3]) == [0, 1, 2])


def from_long(frame: pd.DataFrame, variable: str | None = None) -> Recording | None:
    """Pivot a table with a row for each edge, or for each volume of each region; else None.

    The evidence is two columns that together name every cell of a matrix, or of a series, once.
    """
    names = [name if isinstance(name, str) else str(name + 1) for name in frame.columns]
    columns = [np.asarray(column) for _, column in frame.items()] if len(names) <= 16 else []
    factorised = cache(lambda p: pd.factorize(columns[p], sort=is_numeric(columns[p])))
    for keys in combinations(range(len(columns)), 2):
        keys = keys[::-1] if plain_name(names[keys[1]]) in _TIME_NAMES else keys
        (i, first), (j, second) = map(factorised, keys)
        if min(len(first), len(second)) < 3 or max(len(first), len(second)) > len(frame) / 2:
            continue
        first, second = _texts(first), _texts(second)
        # In half of a matrix, only one of the two columns has the first region, and has it first.
        nodes = tuple(dict.fromkeys(first + second if second[0] in first else second + first))
        n_edges, filled = len(nodes) * (len(nodes) - 1) // 2, len(frame) / len(first) / len(second)
        edges = len(nodes) < 0.75 * (len(first) + len(second)) and filled != 1
        if not (edges or filled > 0.9) or min(i.min(), j.min()) < 0:
            continue
        if np.bincount(i * len(second) + j).max() > 1:
            continue
        numbered = all(map(is_number, nodes))
        if edges and len(frame) not in (n_edges, n_edges + len(nodes), 2 * n_edges):
            a, b = (columns[key] for key in keys)
            if numbered and not ((a < b).all() or (a > b).all() or sorted(a) == sorted(b)):
                continue  # they may be two signals of whole numbers
            raise InputError(
                f"is an edge list that lacks edges: {len(nodes)} regions have {n_edges} pairs, and "
                f"it has {len(frame)} rows. It is truncated or thresholded; save every pair."
            )
        others = [(names[p], column) for p, column in enumerate(columns) if p not in keys]
        if (chosen := _value_column(others, variable, needed=edges)) is None:
            continue
        (name, column), layout = chosen, {}
        if edges:
            nodes = tuple(sorted(nodes, key=float)) if numbered else nodes
            place = {node: place for place, node in enumerate(nodes)}
            i, j = np.take([place[n] for n in first], i), np.take([place[n] for n in second], j)
            first, second, layout = nodes, nodes, {"form": "edge list", "kind": "matrix"}
        elif plain_name(names[keys[0]]) in _TIME_NAMES:
            layout = {"form": "long table", "kind": "series"}
        values = np.full((len(first), len(second)), 0.0 if edges else np.nan)
        if edges:
            values[j, i] = column  # where both directions are listed, each then gets its own value
        values[i, j] = column
        layout |= {"scale": scale} if (scale := _VALUE_NAMES.get(plain_name(name))) else {}
        unused = tuple(f"column {other}" for other, _ in others if other != name)
        return Recording(values, second, first, unused, layout)
    return None


def _value_column(columns: list[Named], variable: str | None, *, needed: bool) -> Named | None:
    """Choose the column of a long table's values. Counters and constants are none."""
    columns = [(name, column) for name, column in columns if is_numeric(column)]
    if len(columns) > 1:
        columns = [(name, column) for name, column in columns if np.nanstd(column % 1) > 1e-9]
    by_name = {plain_name(name): (name, column) for name, column in columns}
    for name in [plain_name(variable)] if variable else _VALUE_NAMES:
        if name in by_name:
            return by_name[name]
    if len(columns) > 1 and needed:
        raise InputError(f"is an edge list with values in {some(by_name)}. Choose with variable.")
    return columns[0] if len(columns) == 1 else None
