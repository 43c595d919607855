"""CSV files in which text stays text, whether pandas or a spreadsheet program opens them."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

# A spreadsheet would run such a cell as a formula. An apostrophe in front disarms it.
_FORMULA = re.compile(r"'*(?![-+]?\d+\.?\d*$)[=+\-@\t\r]")


def to_csv(table: pd.DataFrame) -> str:
    """Write a table without its index. Text that looks like a formula gets an apostrophe."""
    safe = table.rename(columns=_guarded)
    for name in safe.columns:
        if not pd.api.types.is_numeric_dtype(safe[name]):
            safe[name] = safe[name].map({value: _guarded(value) for value in safe[name].unique()})
    return safe.to_csv(index=False, lineterminator="\n")


def read_csv(source: Path | bytes, text: Collection[str]) -> pd.DataFrame:
    """Read what ``to_csv`` wrote. Columns named in ``text`` stay text, even ``NA`` or ``007``."""
    content = source if isinstance(source, bytes) else source.read_bytes()
    columns = next(csv.reader(io.StringIO(content.decode())), [])
    table = pd.read_csv(
        io.BytesIO(content),
        dtype=dict.fromkeys(text, str),
        keep_default_na=False,
        na_values={name: [""] for name in columns if name not in text},
    )
    for name in set(text) & set(columns):
        if table[name].str.startswith("'").any():
            table[name] = table[name].map(_unguarded)
    return table.rename(columns=_unguarded)


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _unguarded(value: str) -> str:
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value
