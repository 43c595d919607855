"""Whose scans a stack holds: finding its ids, and checking what it says against the table."""

from contextlib import suppress
from itertools import product

import pandas as pd

from edgequad_lib.cohorts.column_types import is_missing
from edgequad_lib.cohorts.columns import is_number, plain_name, value_key
from edgequad_lib.cohorts.readers.context import Context
from edgequad_lib.cohorts.readers.discovery import Entry
from edgequad_lib.cohorts.readers.ids import counts_up, match_ids
from edgequad_lib.cohorts.readers.linking import ADD_POSITIONS
from edgequad_lib.cohorts.readers.matching import contradictions
from edgequad_lib.cohorts.readers.table_files import read_table, role_of, tidy
from edgequad_lib.errors import InputError, some

_MOST_FILES, _LARGEST_FILE = 20, 1e6  # of those beside the stack that are tried as lists of ids


def with_ids(own: pd.DataFrame, people: pd.DataFrame, context: Context) -> pd.DataFrame:
    """Find a stack's ids by their values: among its own vectors, or in a bare column beside it."""
    names = sorted(own, key=lambda name: name != "subject_id")
    vectors = {name: list(own[name]) for name in names if role_of(name) in ("id", "")}
    vectors |= _columns_beside(len(own), context)
    for column, (name, values) in product(_identifying_columns(people), vectors.items()):
        ids = list(people[column].map(tidy))
        is_text = any(map(str.isalpha, "".join(values)))
        hits = match_ids(values, ids, within=is_text and not all(map(is_number, values)))
        share = 0.5 if is_text or len(set(values)) == len(own) else 0.95  # ages can resemble ids
        if len(set(hits.values())) <= share * max(2, min(len(own), len(set(ids)))):
            continue
        if name == "subject_id":
            return own
        all_match = len(hits) == len(set(values))
        sure = all_match or (column == "subject_id" and not counts_up(values))
        if sure and not _is_a_tools_counter(name, values):
            context.notes.append(f"The ids of the scans are in {name}.")
            context.unread.pop(context.root / name, None)
            others = own.drop(columns=name, errors="ignore")
            return others.assign(subject_id=[hits.get(value, value) for value in values])
    return own


def _columns_beside(n_scans: int, context: Context) -> dict[str, list[str]]:
    """Read the files beside a stack that hold one value for each of its scans."""
    files = [file for file in context.unread if file.suffix in (".txt", ".csv", ".tsv", ".npy")]
    columns = {}
    for file in files[:_MOST_FILES]:
        with suppress(InputError, OSError):
            if file.stat().st_size < _LARGEST_FILE:
                table = read_table(file)
                if table.shape == (n_scans, 1):
                    columns[file.name] = list(table.iloc[:, 0])
    return columns


def _identifying_columns(people: pd.DataFrame) -> list[str]:
    """Return the table's ids, and any other column that tells all rows apart without counting."""
    return [
        name
        for name, values in people.items()
        if name == "subject_id"
        or (not role_of(name) and values.is_unique and not counts_up(values.map(tidy)))
    ]


def _is_a_tools_counter(name: str, values: list[str]) -> bool:
    """Tell whether numbers merely count in their own order, under no name that says subjects."""
    return counts_up(values) and values == sorted(values, key=int) and "sub" not in name.lower()


def check_against_table(
    own: pd.DataFrame,
    subjects: pd.DataFrame,
    entries: list[Entry],
    order_in_doubt: bool,
    context: Context,
) -> None:
    """Stop unless each scan has certainly been given its own row of the table.

    ``own`` is what the stack says of its scans. ``order_in_doubt`` means that nothing but their
    order joined them to a table which may have been sorted since. The stack's own copy of what is
    predicted then has to confirm that order, or the user must.
    """
    file, confirmed = entries[0].path.name, False
    said = own.iloc[[entry.position - 1 for entry in entries]].reset_index(drop=True)
    rows = subjects.loc[[entry.subject for entry in entries]].reset_index(drop=True)
    outcome = plain_name(context.columns.get("target", "label"))
    for name, column in _shared_columns(said, rows, context):
        present = rows[column].notna() & ~said[name].map(is_missing).astype(bool)
        ours, theirs = said[name][present].map(value_key), rows[column][present].map(tidy)
        theirs = theirs.map(value_key)
        if column in ("label", "site", "sex"):  # each may have its own codes
            strays = contradictions(ours, theirs)
            reordered = sorted(ours.value_counts()) == sorted(theirs.value_counts())
            # Two lists that are sorted by class agree whatever the order within each class.
            n_blocks = (ours != ours.shift()).sum()
            agree = not strays and n_blocks > ours.nunique()
        else:
            strays = list(ours.index[ours != theirs])
            reordered, agree = sorted(ours) == sorted(theirs), not strays
        label_in_doubt = column == "label" and context.needs_label and not context.labels_chosen
        if strays and (reordered or label_in_doubt):
            remedy = "Correct one" if reordered else "Correct one, or set label_column"
            raise InputError(
                f"The table's {column} contradicts {name!r} in {file}, for the subjects "
                f"{some(entries[int(row)].subject for row in strays)}. {remedy}. Is the table in "
                f"another order than the scans? {ADD_POSITIONS}."
            )
        confirmed |= agree and plain_name(column) == outcome
    if order_in_doubt and not confirmed:
        raise InputError(
            f"{file} has no ids{_strange_ids(own)}, so nothing shows that the table's rows are in "
            f"the order of its scans. {ADD_POSITIONS}, or state with the data option order=table "
            "that they are."
        )


def _shared_columns(
    said: pd.DataFrame, rows: pd.DataFrame, context: Context
) -> list[tuple[str, str]]:
    """Pair the stack's vectors with the table's columns of the same role or name."""
    by_name = {plain_name(column): column for column in rows}
    pairs = []
    for name in said.columns.drop("subject_id", errors="ignore"):
        column = by_name.get(role_of(name)) or by_name.get(plain_name(name))
        if column == "label" and "target" in context.columns and name in ("label", "y"):
            column = by_name.get(plain_name(context.columns["target"]))
        if column:
            pairs.append((name, column))
    return pairs


def _strange_ids(own: pd.DataFrame) -> str:
    """Mention the vectors that look like ids, although no column of the table has them."""
    names = [
        repr(name)
        for name, values in own.items()
        if values.is_unique and not counts_up(values) and "." not in "".join(values)
    ]
    return f" ({some(names)} may be ids, but fits no column of the table)" if names else ""
