"""Tables of text that describe the same subjects are joined by id and, if it is given, session."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from edgequad_lib.cohorts.column_types import is_missing
from edgequad_lib.cohorts.columns import id_key, plain_name, value_key
from edgequad_lib.cohorts.readers.context import Context
from edgequad_lib.cohorts.readers.participants import role_column
from edgequad_lib.errors import InputError

Key = tuple[str, ...]
ROLES = ("id", "session", "label", "site", "age", "sex", "motion")


def column_for(table: pd.DataFrame, role: str, context: Context) -> str:
    """Return the column that has a role, or ``""``. Not every table has the one the user named."""
    given = plain_name(context.columns.get(role, ""))
    if named := [name for name in table if given and plain_name(name) == given]:
        return named[0]
    try:
        return role_column(table, role, False, Context(context.root))
    except InputError:  # several could have it, which is asked about once the tables are merged
        return ""


def paths_of(tables: Sequence[pd.DataFrame]) -> tuple[Path, ...]:
    """Return the files that went into some tables."""
    return tuple(dict.fromkeys(path for table in tables for path in table.attrs["paths"]))


def joined(main: pd.DataFrame, others: Sequence[pd.DataFrame], context: Context) -> pd.DataFrame:
    """Add the columns of further tables to the main one. What cannot be joined is listed as unused.

    A table whose ``attrs["of_sessions"]`` is set outranks the others: its values are those of the
    day of the scan.
    """
    used, origins = [main], dict.fromkeys(main, _title(main))
    for other in others:
        if obstacle := _obstacle(main, other, context):
            context.leave("Tables that could not be joined", [f"{_title(other)} ({obstacle})"])
            continue
        used.append(other)
        main = _with_columns(_with_sessions(main, other, context), other, origins, context)
        main.attrs = used[0].attrs | {"paths": paths_of(used)}
        origins = dict.fromkeys(main, _title(other)) | origins
        context.notes.append(f"The table {_title(other)!r} was joined by id.")
    return main


def _title(table: pd.DataFrame) -> str:
    return table.attrs.get("name") or table.attrs["path"].stem


def _keys(table: pd.DataFrame, context: Context) -> list[tuple[Key, Key]]:
    """Return each row's subject and session, however they are spelt. No session is ``()``."""
    ids = table[column_for(table, "id", context)]
    session = column_for(table, "session", context)
    sessions = table[session] if session else [""] * len(table)
    return list(zip(map(id_key, ids), map(id_key, sessions), strict=True))


def _obstacle(main: pd.DataFrame, other: pd.DataFrame, context: Context) -> str:
    """Say why a table cannot be joined to the main one, or return ``""``."""
    if not column_for(main, "id", context) or not column_for(other, "id", context):
        return "no column of ids"
    keys = [key for key in _keys(other, context) if key[0]]
    if {subject for subject, _ in keys}.isdisjoint(subject for subject, _ in _keys(main, context)):
        return "other subjects"
    repeated = [subject for (subject, _), n_rows in Counter(keys).items() if n_rows > 1]
    if repeated and other.attrs.get("of_sessions"):
        raise InputError(
            f"{other.attrs['path'].name} has several rows for one session of the subject "
            f"{''.join(repeated[0])}. Give each session one row, and its name under session_id."
        )
    return "several rows for a subject" if repeated else ""


def _with_sessions(main: pd.DataFrame, other: pd.DataFrame, context: Context) -> pd.DataFrame:
    """Copy the row that speaks for all of a subject's sessions, once for each that ``other`` has.

    The row itself stays, after its copies, for scans whose session no table lists.
    """
    if not (session := column_for(other, "session", context)):
        return main
    own = column_for(main, "session", context)
    keys = _keys(main, context)
    known, n_rows = set(keys), Counter(subject for subject, _ in keys)
    new_sessions: dict[Key, list[str]] = {}
    for key, written in zip(_keys(other, context), other[session], strict=True):
        if key[1] and key not in known:
            new_sessions.setdefault(key[0], []).append(written)
    rows, sessions = [], []
    for row, (subject, its_session) in enumerate(keys):
        speaks_for_all = not its_session or n_rows[subject] == 1
        copies = new_sessions.get(subject, []) if speaks_for_all else []
        sessions += [*copies, main[own].iloc[row] if own else ""]
        rows += [row] * (len(copies) + 1)
    return main.iloc[rows].reset_index(drop=True).assign(**{own or session: sessions})


def _with_columns(
    main: pd.DataFrame, other: pd.DataFrame, origins: dict[str, str], context: Context
) -> pd.DataFrame:
    """Add another table's columns. ``origins`` names the table that gave each present column."""
    row_of = {key: row for row, key in enumerate(_keys(other, context))}
    keys = _keys(main, context)
    rows = [row_of.get(key, row_of.get((key[0], ()), -1)) for key in keys]
    aligned = other.reset_index(drop=True).reindex(rows).fillna("").reset_index(drop=True)
    listed = {subject for subject, _ in row_of}
    is_listed = pd.Series([subject in listed for subject, _ in keys])
    roles = {column_for(other, role, context): role for role in reversed(ROLES)}
    by_name = {plain_name(name): name for name in main}

    columns = {name: main[name] for name in main}
    for name, new in aligned.items():
        if (role := roles.get(name)) in ("id", "session"):
            continue
        same_name = plain_name(name) in by_name
        present = by_name.get(plain_name(name)) or (role and column_for(main, role, context))
        if not present:
            columns[name] = new
            continue
        old = main[present]
        both = _has_value(old) & _has_value(new)
        old_values, new_values = (list(map(value_key, cells[both])) for cells in (old, new))
        # A column of arms and one of diagnoses both look like labels, but share no value.
        same_thing = same_name or role != "label" or not set(old_values).isdisjoint(new_values)
        if same_thing and old_values == new_values:
            columns[present] = old.where(_has_value(old) | ~_has_value(new), new)
        elif same_thing and other.attrs.get("of_sessions"):
            columns[present] = new.where(is_listed, old)
            context.notes.append(f"{present!r} is each session's own, from {_title(other)}.")
        else:
            choices = f"{origins[present]}.{present}", f"{_title(other)}.{name}"
            if same_thing:
                _refuse_two_outcomes(present, choices, main, context)
                columns[choices[0]] = old
            columns[choices[1]] = new
    return pd.DataFrame(columns, dtype=object)


def _has_value(cells: pd.Series) -> pd.Series:
    return ~cells.map(is_missing).astype(bool)


def _refuse_two_outcomes(
    name: str, choices: tuple[str, str], main: pd.DataFrame, context: Context
) -> None:
    """Stop if two tables disagree on what is predicted, unless the user gave the first of them."""
    setting = "target" if "target" in context.columns else "label"
    outcome = context.columns.get(setting) or column_for(main, "label", context)
    given = context.table is not None and choices[0] == f"{_title(main)}.{name}"
    if context.labelled and plain_name(name) == plain_name(outcome) and not given:
        raise InputError(
            f"Two tables give different values of {name!r}. Correct one, or choose with "
            f"{setting}_column={choices[0]} or {setting}_column={choices[1]}."
        )
