"""One table of subjects from those of several cohorts, with one reading of each column."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from edgequad_lib.cohorts.cohort import COVARIATES, Cohort
from edgequad_lib.cohorts.column_types import ColumnType, near_misses
from edgequad_lib.cohorts.columns import COHORT_COLUMN, is_number, plain_name, value_key
from edgequad_lib.errors import some

_ROLES = ("label", "site", *COVARIATES)
#: A cohort's values in one column, and how they were read.
_Column = tuple[pd.Series, ColumnType]


def joined_tables(members: Mapping[str, Cohort]) -> tuple[pd.DataFrame, dict[str, ColumnType]]:
    """Return all the subjects, and the type of each column. A cohort may lack a column."""
    columns: dict[str, dict[str, _Column]] = {}
    for member, cohort in members.items():
        for name, values in cohort.subjects.items():
            how = cohort.column_types.get(str(name), ColumnType("category"))
            if name not in cohort.column_types and pd.api.types.is_numeric_dtype(values):
                how = ColumnType("number")
            shared = _shared_name(str(name), cohort, member, columns)
            columns.setdefault(shared, {})[member] = values, how
    origins = [pd.Series(name, one.subjects.index) for name, one in members.items()]
    origin, table, types = pd.concat(origins).rename_axis("subject_id"), {}, {}
    for name, parts in columns.items():
        known = {member: part for member, part in parts.items() if part[0].notna().any()}
        values, types[name] = _joined(name, known or parts)
        table[name] = values.reindex(origin.index)
    types[COHORT_COLUMN] = ColumnType("category", sorted(members))
    return pd.DataFrame(table | {COHORT_COLUMN: origin}), types


def _shared_name(
    name: str, cohort: Cohort, member: str, columns: Mapping[str, Mapping[str, _Column]]
) -> str:
    """Return the name that an earlier cohort gave a column, whatever its case and punctuation."""
    if name == COHORT_COLUMN:
        return f"{name} (table)"
    if name in _ROLES or name in columns:
        return name
    free = (
        other
        for other, parts in columns.items()
        if member not in parts and other not in (*_ROLES, *cohort.subjects)
    )
    return next((other for other in free if plain_name(other) == plain_name(name)), name)


def _joined(name: str, parts: Mapping[str, _Column]) -> _Column:
    types = [how for _, how in parts.values()]
    doubts = {member: how for member, (_, how) in parts.items() if how.doubt}
    only_some_values = all(how.odd for how in doubts.values())
    joined = ColumnType(
        types[0].kind,
        missing=sorted({code for how in types for code in how.missing}),
        ranges=sorted({one for how in types for one in how.ranges}),
        doubt=next((f"of {member} {how.doubt}" for member, how in doubts.items()), ""),
        odd=[value for how in doubts.values() for value in how.odd] if only_some_values else (),
        overruled=any(how.overruled for how in types),
    )
    amounts = [how.kind in ("number", "range") for how in types]
    numeric = all(pd.api.types.is_numeric_dtype(values) for values, _ in parts.values())
    if all(amounts) or (numeric and any(amounts)):
        kind = "range" if joined.ranges else "number"
        may_be_codes = all(how.may_be_codes or how.kind == "category" for how in types)
        values = pd.concat([values for values, _ in parts.values()])
        return values, replace(joined, kind=kind, may_be_codes=may_be_codes)

    texts = {member: how.as_levels(values) for member, (values, how) in parts.items()}
    if any(how.kind == "id" for how in types) and not any(amounts):
        return pd.concat(texts.values()), replace(joined, kind="id")
    spelling: dict[str, str] = {}
    for member, values in texts.items():
        usual = {v: spelling.setdefault(value_key(v).rstrip("."), v) for v in values.dropna()}
        texts[member] = values.map(usual).astype(object)
    levels = {member: sorted(set(values.dropna())) for member, values in texts.items()}
    names = {code: level for how in types for code, level in how.names.items()}
    joined = replace(joined, kind="category", levels=sorted(spelling.values()), names=names)
    # Labels and sites are reconciled by rules of their own.
    if name not in ("label", "site") and not joined.overruled and not joined.doubt:
        joined = replace(joined, doubt=_disagreement(name, levels, any(amounts)))
    return pd.concat(texts.values()), joined


def _disagreement(name: str, levels: Mapping[str, list[str]], has_amounts: bool) -> str:
    """Return the doubt about a category that the cohorts seem to write in different ways."""
    sets = [set(own) for own in levels.values()]
    every = set().union(*sets)
    if every in sets and not has_amounts:
        return ""
    is_respelt = name == "sex" or (len(every) <= 100 and bool(near_misses(every)))
    if not (has_amounts or is_respelt or any(map(is_number, every))):
        return ""
    each = "; ".join(f"{member} has {some(map(repr, own), 4)}" for member, own in levels.items())
    return (
        f"is written differently in the cohorts: {each}. Correct a table, or translate its values, "
        f'as in column_types="{name}=category with old:new". If they do differ, set '
        f'column_types="{name}=category".'
    )
