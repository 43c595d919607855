"""The columns of a subjects' table: finding one by name, and reading its values."""

import re
import unicodedata

import numpy as np
import pandas as pd

from edgequad_lib.errors import InputError, some, unknown

#: Numbers that stand for "not measured" in ABIDE, ADHD-200 and many other studies.
MISSING_CODES = (-999, -9999)
#: In a pooled cohort, this column says which cohort each subject is from.
COHORT_COLUMN = "cohort"
#: A name that any study might give any of its sites: 2, S02, Site B, scanner_1.
_ONLY_NUMBERED = re.compile(
    r"(?i)((site|cent(er|re)|scanner|hospital|clinic|lab|location|cohort|study|batch|[a-z])[\W_]*)?"
    r"(\d+|[a-z]|[ivx]+)"
)


def find_column(subjects: pd.DataFrame, name: str, setting: str) -> str:
    """Return the column that a setting names, whatever its letter case and punctuation.

    >>> find_column(pd.DataFrame(columns=["age", "Family ID"]), "family_id", "group_column")
    'Family ID'
    """
    for spelling in (name, name.lower()):  # our own columns, such as age, are in lower case
        if spelling in subjects:
            return spelling
    matches = [column for column in subjects if plain_name(column) == plain_name(name)]
    if len(matches) > 1:
        raise InputError(
            f"{setting} names {name!r}, which could be {some(map(repr, matches))}. "
            "Write it exactly as the table does."
        )
    if not matches:
        raise unknown(f"column (in {setting})", name, subjects.columns)
    return matches[0]


def has_column(subjects: pd.DataFrame, name: str) -> bool:
    """Say whether a column has this name, whatever its letter case and punctuation."""
    return plain_name(name) in map(plain_name, subjects.columns)


def value_key(value: object) -> str:
    """Return what two spellings of one value share.

    >>> value_key(" Control") == value_key("control"), value_key("1.0") == value_key(1)
    (True, True)
    """
    text = " ".join(str(value).split()).casefold()
    whole = re.fullmatch(r"(-?)0*([0-9]+)(\.0*)?", text)
    if whole:  # not through a float, which would merge long ids
        return whole[1] + whole[2]
    return repr(float(text)).removesuffix(".0") if is_number(text) else text


def without_decimals(text: str) -> str:
    """Undo a spreadsheet's ``1.0`` for 1."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def tokens(text: str) -> tuple[str, ...]:
    """Split text into runs of letters, in lower case, and of digits, without leading zeros."""
    runs = re.findall(r"[0-9]+|[^\W0-9_]+", unicodedata.normalize("NFKC", text).casefold())
    return tuple(run.lstrip("0") or "0" for run in runs)


def id_key(subject: str) -> tuple[str, ...]:
    """Return what two spellings of one id, or of one session, share.

    >>> id_key("sub-007") == id_key("7.0")
    True
    """
    key = tokens(without_decimals(subject.strip()))
    return key[1:] if key[:1] in (("sub",), ("ses",)) and len(key) > 1 else key


def person_key(subject_id: str) -> tuple[str, ...]:
    """Return what spellings of an id share. A long number is a registry's, whatever its prefix."""
    key = id_key(subject_id)
    numbers = [word for word in key if word.isdigit()]
    return tuple(numbers) if len(numbers) == 1 and len(numbers[0]) >= 5 else key


def only_numbered(site: str) -> bool:
    """Say whether a site's name, such as ``Site 2``, could be that of any study's site."""
    return bool(_ONLY_NUMBERED.fullmatch(site))


def id_order(subject: str) -> list[tuple[int, str]]:
    """Sort ids so that 2 comes before 10, however they are spelt."""
    return [(len(run) if run.isdigit() else 0, run) for run in id_key(subject)]


def is_number(text: str) -> bool:
    """Say whether text spells a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def as_numbers(values: pd.Series) -> pd.Series:
    """Read a column as floats, with NaN for what is no number or is a code for "missing".

    >>> as_numbers(pd.Series(["7", "6,5", "-9999", "n/a"])).tolist()
    [7.0, 6.5, nan, nan]
    """
    if not pd.api.types.is_numeric_dtype(values):
        values = values.astype(str).str.replace(",", ".").str.replace("−", "-")
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers) & ~numbers.isin(MISSING_CODES))


def plain_name(name: object) -> str:
    """Reduce a column's name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())
