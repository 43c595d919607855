"""A table as people save it (csv, tsv or xlsx) becomes a DataFrame of text."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import pandas as pd

from edgequad_lib.cohorts.readers.findings import file_size, unreadable
from edgequad_lib.cohorts.readers.settings import MAX_TABLE_MEGABYTES, Limit
from edgequad_lib.cohorts.readers.text import read_text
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
}
_HEADER_WORDS = {
    *(name for groups in USUAL_NAMES.values() for group in groups for name in group.split()),
    *("seed", "part", "fold"),
}
_LIMIT = Limit(MAX_TABLE_MEGABYTES * 1e6)
_TOP = 50  # the header is looked for in this many rows

Rows = list[tuple[int, list[str]]]


def plain_name(name: str) -> str:
    """Reduce a column name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def read_table(path: Path | str) -> pd.DataFrame:
    """Read a csv, tsv or xlsx table, whatever its separator and encoding.

    Titles above the header, comments, empty rows and spaces around cells are dropped.

    Returns
    -------
    DataFrame
        Every cell is text, and an empty one is ``""``. ``attrs["sheet"]`` names the sheet that
        was taken from a workbook with several.
    """
    path = Path(path)
    try:
        _LIMIT.check(file_size(path))
        with unreadable("a table"), path.open("rb") as file:
            start = file.read(4)
        if start == b"\xd0\xcf\x11\xe0" or path.suffix.lower() in (".ods", ".sav", ".dta"):
            raise InputError("is in a format that is not read. Save it as csv, tsv or xlsx.")
        if start == b"PK\x03\x04" or path.suffix.lower() == ".xlsx":
            sheets = _sheets(path)
            sheet = max(sheets, key=lambda name: (_header(sheets[name])[1], len(sheets[name])))
            table = _frame(sheets[sheet], padded=True)
            table.attrs["sheet"] = sheet if len(sheets) > 1 else None
            return table
        return _frame(_delimited(path), padded=False)
    except InputError as error:
        raise InputError(f"The table {path} {error}") from error


def _tidy(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = "" if cell is None else str(cell)
    if not text.isascii():
        text = re.sub("[\u200b-\u200f\u2060]", "", unicodedata.normalize("NFKC", text))
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\x01-\x08\x0e-\x1b\x7f]", "", text).split())


def _sheets(path: Path) -> dict[str, Rows]:
    import openpyxl

    sheets = {}
    with unreadable("an xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        Limit(4 * _LIMIT.n_bytes).check(unpacked, "unpacks to")
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs declare a wrong extent
            cells = ([_tidy(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
            if rows := [(line, row) for line, row in enumerate(cells, 1) if any(row)]:
                sheets[sheet.title] = rows
    if not sheets:
        raise InputError("is empty.")
    return sheets


def _delimited(path: Path) -> Rows:
    text, declared = read_text(path, _LIMIT)

    def split(part: str, separator: str) -> Rows:
        reader = csv.reader(io.StringIO(part), delimiter=separator, skipinitialspace=True)
        with unreadable("a table"):
            rows = [(reader.line_num, [_tidy(cell) for cell in row]) for row in reader]
        return [(line, row) for line, row in rows if any(row)]

    def evenness(separator: str) -> int:
        widths = Counter(len(row) for _, row in split(text[:50_000], separator) if len(row) > 1)
        return max(widths.values(), default=0)

    separator = declared or max("\t;|,", key=evenness)
    if not declared and evenness(separator) < 2 and evenness(" ") > max(evenness(separator), 1):
        separator = " "
    if text.count('"') % 2 and re.search(rf'(?m)(^|{re.escape(separator)}) *"[^"]*\Z', text):
        line = text.count("\n", 0, text.rindex('"')) + 1
        raise InputError(f"opens a quotation on line {line} that is never closed.")
    if not (rows := split(text, separator)):
        raise InputError("is empty.")
    return rows


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _header(rows: Rows) -> tuple[int, int]:
    """Return the position of the header, and how many usual column names it has."""
    top = [row for _, row in rows[:_TOP]]
    usual = [len(_HEADER_WORDS.intersection(map(plain_name, row))) for row in top]
    if max(usual) >= 2:
        return usual.index(max(usual)), max(usual)
    typical = sorted(map(_filled, top))[len(top) // 2]
    # The first column may be unnamed, as in a saved index.
    wide = (_filled(row) + (not row[0] and all(row[1:])) >= typical for row in top)
    position = next(position for position, enough in enumerate(wide) if enough)
    return position, usual[position]


def _frame(rows: Rows, *, padded: bool) -> pd.DataFrame:
    """Build the table. Rows of a workbook are ``padded``: a short one has lost nothing."""
    position, _ = _header(rows)
    header = rows[position][1]
    body = [
        (line, row)
        for line, row in rows[position + 1 :]
        if row != header and not (row[0].startswith("#") and _filled(row) == 1)
    ]
    if not body:
        raise InputError("has a header but no rows.")
    if not padded and all(row[0] == str(n) for n, (_, row) in enumerate(body, 1)):
        unnamed = all(len(row) == len(header) + 1 and row[-1] for _, row in body)
        header = ["", *header] if unnamed else header  # R writes row numbers without a name
    named = max(column for column, name in enumerate(header) if name) + 1
    ragged = [(line, row) for line, row in body if any(row[len(header) :]) or 1 < len(row) < named]
    if ragged and not padded:
        line, row = ragged[0]
        cause = (
            "A cell that contains the separator, such as a decimal comma, needs quotes."
            if len(row) > named
            else "The file is truncated, or a separator is missing."
        )
        raise InputError(
            f"is ragged: the header has {named} cells, but line {line} has {len(row)} "
            f"(lines that differ: {some(line for line, _ in ragged)}). {cause}"
        )
    names: list[str] = []
    for column, name in enumerate(header, 1):
        name = name or f"column {column}"
        names.append(f"{name} (column {column})" if name in names else name)
    cells = [(row + [""] * len(names))[: len(names)] for _, row in body]
    return pd.DataFrame(cells, columns=names, dtype=object)
