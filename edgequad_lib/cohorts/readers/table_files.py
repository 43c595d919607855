"""A table as people save it (csv, tsv or xlsx) becomes a DataFrame of text."""

import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.columns import plain_name, value_key
from edgequad_lib.cohorts.readers.context import unreadable, without_numbers
from edgequad_lib.cohorts.readers.data_options import Limit
from edgequad_lib.cohorts.readers.text_files import Rows, find_separator, read_text, split_rows
from edgequad_lib.errors import InputError, some

# The usual names of each column, as `plain_name` writes them. An earlier group outranks a later.
USUAL_NAMES: dict[str, tuple[str, ...]] = {
    "id": (
        "participantid subjectid subid subjid scandirid",
        "subject participant id sub subj patientid ptid patno eid subjectkey",
        "fileid file filename",
    ),
    "label": ("label diagnosis dx dxgroup group class researchgroup", "condition status y"),
    "site": ("site siteid sitename", "center centre institution"),
    "age": ("age ageatscan ageyears ageinyears",),
    "sex": ("sex", "gender"),
    "motion": ("funcmeanfd meanfd fdmean meanfdmm meanframewisedisplacement", "motion fd"),
    "file": ("file filename",),
    "position": ("position",),
    "session": ("sessionid session ses", "visit visitid viscode wave eventname"),
    "split": ("seed part fold",),
}
_ROLES = {n: role for role, names in reversed(USUAL_NAMES.items()) for n in " ".join(names).split()}
_LIMIT = Limit(50e6)
_TOP = 50  # the header is looked for in this many rows


def role_of(name: object) -> str:
    """Return the key of ``USUAL_NAMES`` that a column's name suggests, or ``""``."""
    return _ROLES.get(plain_name(name), "")


def read_table(path: Path | str) -> pd.DataFrame:
    """Read a table, or the main sheet of a workbook; see :func:`read_sheets`."""
    return next(iter(read_sheets(Path(path)).values()))


def read_small_table(path: Path) -> pd.DataFrame:
    """Read one subject's table, which may also list a name and its value on each line."""
    table = read_table(path)
    if table.shape[1] == 2:
        names, values = ([name, *table[name]] for name in table)
        if any(map(role_of, names[1:])) and len(set(names)) == len(names):
            return pd.DataFrame([values], columns=names, dtype=object)
    return table


def read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Read the tables of a file, by sheet, with the most likely table of subjects first.

    Every cell is text, and an empty one is ``""``. Titles above the header, comments, empty rows
    and spaces around cells are dropped. A text file's ``attrs["encoding"]`` is its encoding.
    A single column without a header is named ``label``, and has ``attrs["bare"]``.
    """
    try:
        _LIMIT.check_file(path)
        with unreadable("a table"), path.open("rb") as file:
            start = file.read(4)
        if start == b"\xd0\xcf\x11\xe0" or path.suffix.lower() in (".ods", ".sav", ".dta"):
            raise InputError("is in a format that is not read. Save it as csv, tsv or xlsx.")
        if start == b"PK\x03\x04" or path.suffix.lower() == ".xlsx":
            return _workbook(path)
        if path.suffix.lower() == ".npy":  # a bare column, such as y.npy
            with unreadable("a NumPy vector"):
                values = np.load(path).squeeze()
            if values.ndim != 1:
                raise InputError(f"has the shape {values.shape}, where one column is expected.")
            return {"": _bare_column(list(map(tidy, values.tolist())))}
        return {"": _delimited(path)}
    except InputError as error:
        raise InputError(f"The table {path} {error}") from error


def tidy(cell: object) -> str:
    """Write a cell as text, without stray spaces and invisible characters."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    text = re.sub(r"[\x01-\x08\x0e-\x1b\x7f\u200b-\u200f\u2060]", "", text)
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _tidy_rows(rows: Iterable[tuple[int, Iterable[object]]]) -> Rows:
    tidied = ((line, [tidy(cell) for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in tidied if any(cells)]


def _bare_column(cells: list[str]) -> pd.DataFrame:
    table = pd.DataFrame({"label": cells}, dtype=object)
    table.attrs["bare"] = True
    return table


def _workbook(path: Path) -> dict[str, pd.DataFrame]:
    with unreadable("an xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        Limit(4 * _LIMIT.n_bytes).check(unpacked, "unpacks to")
        book = pd.read_excel(file, None, header=None, dtype=object, keep_default_na=False)
    sheets = {name: _tidy_rows(enumerate(cells.to_numpy(), 1)) for name, cells in book.items()}
    names = [name for name in sheets if sheets[name]]
    names.sort(key=lambda name: (_header(sheets[name])[1], len(sheets[name])), reverse=True)
    tables = dict.fromkeys(names, pd.DataFrame())
    if not names:
        raise InputError("is empty.")
    tables[names[0]] = _frame(sheets[names[0]])
    for name in names[1:]:
        with suppress(InputError):  # a sheet of notes
            tables[name] = _frame(sheets[name])
    return tables


def _delimited(path: Path) -> pd.DataFrame:
    text, declared, encoding = read_text(path)
    if not re.search(r"\w", text := text.rstrip("\n ")):
        raise InputError("is empty.")
    separator = declared or find_separator(text[:50_000])
    quoted = text.rpartition("\n")[2].startswith('"')
    table = _frame(_tidy_rows(split_rows(text, separator)), commas=separator == "," and not quoted)
    table.attrs["encoding"] = encoding
    return table


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _header(rows: Rows) -> tuple[int, int]:
    """Return the position of the header, and how many usual column names it has."""
    top = [row for _, row in rows[:_TOP]]
    usual = [len({plain_name(cell) for cell in row if role_of(cell)}) for row in top]
    if max(usual) >= 2:
        return usual.index(max(usual)), max(usual)
    typical = sorted(map(_filled, top))[len(top) // 2]
    # The first column may be unnamed, as in a saved index.
    wide = [
        position
        for position, row in enumerate(top)
        if _filled(row) + (not row[0] and all(row[1:])) >= typical
    ]
    # Above a narrow table, a title is as wide as the header, whose one usual name then tells.
    named = [p for p in wide[:5] if any(len(cell) > 1 and role_of(cell) for cell in top[p])]
    position = (named or wide)[0]
    return position, usual[position]


def _frame(rows: Rows, *, commas: bool = False) -> pd.DataFrame:
    """Find the header, check that the rows below fit it, and build the table.

    ``commas`` says that an unquoted decimal comma would have cut a number in two.
    """
    position, n_usual = _header(rows)
    header, below = rows[position][1], rows[position + 1 :]
    if len(header) == 1 and _holds_values(header, below):
        cells = [row[0] for _, row in rows]
        # NumPy writes 1 as 1.000e+00.
        return _bare_column([value_key(cell) if "e+0" in cell else cell for cell in cells])
    numbered = header == [str(column) for column in range(len(header))]  # by pandas
    if not n_usual and not numbered and _holds_values(header, below):
        raise InputError(
            f"has no header: its first row ({some(header, 4)}) holds values. Add a first line that "
            "names the columns, such as subject,group,age."
        )
    body = [(line, row) for line, row in below if row != header and not _is_comment(row)]
    if not body:
        raise InputError("has a header but no rows.")
    if _has_row_names(header, [row for _, row in body], commas):
        header = ["", *header]
    _check_widths(header, body)
    names: list[str] = []
    for column, name in enumerate(header, 1):
        name = name or f"column {column}"
        names.append(f"{name} (column {column})" if name in names else name)
    padded = [(row + [""] * len(names))[: len(names)] for _, row in body]
    return pd.DataFrame(padded, columns=names, dtype=object)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(row[1:])


def _holds_values(first: list[str], below: Rows) -> bool:
    """Tell whether each cell of a row is, but for its numbers, like some cell below it."""
    return all(
        without_numbers(cell) in (without_numbers(row[column]) for _, row in below if row[column:])
        for column, cell in enumerate(first)
    )


def _has_row_names(header: list[str], body: list[list[str]], commas: bool) -> bool:
    """Recognise R's ``write.table``, which begins each row with a name that has no heading."""
    if any(len(row) != len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    if names == [str(number + 1) for number in range(len(body))]:
        return True
    cut_in_two = commas and all(
        any(left.isdecimal() and right.isdecimal() for left, right in pairwise(row[1:]))
        for row in body
    )
    return len(set(names)) == len(names) and not cut_in_two


def _check_widths(header: list[str], body: Rows) -> None:
    """Refuse rows with more cells than the header, or with fewer than it has names."""
    n_named = max(column for column, name in enumerate(header, 1) if name)
    ragged = [
        (line, row) for line, row in body if any(row[len(header) :]) or 1 < len(row) < n_named
    ]
    if ragged:
        line, row = ragged[0]
        cause = "a decimal comma needs quotes" if len(row) > n_named else "the file is truncated"
        raise InputError(
            f"is ragged: the header has {n_named} cells, but line {line} has {len(row)} "
            f"(lines that differ: {some(line for line, _ in ragged)}). Perhaps {cause}."
        )
