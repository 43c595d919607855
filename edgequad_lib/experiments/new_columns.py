"""The table of new subjects, read as the training subjects' was."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.column_types import ColumnType, near_misses
from edgequad_lib.cohorts.columns import (
    as_numbers,
    find_column,
    has_column,
    only_numbered,
    value_key,
)
from edgequad_lib.encoding import Levels
from edgequad_lib.errors import InputError, some


def as_in_training(
    cohort: Cohort, levels: Levels, types: Mapping[str, ColumnType], same_sites: bool | None
) -> Cohort:
    """Give the columns that a model reads the names, spellings and missing codes of training.

    ``levels`` has those columns, and ``types`` says how the training table was read.
    """
    columns = {}
    for name, known in levels.items():
        if not has_column(cohort.subjects, name):
            raise InputError(f"The model needs {name}. Add that to the participants table.")
        own = find_column(cohort.subjects, name, "the model")
        cohort.settle([own])
        then, now = (
            types.get(name, ColumnType("id")),
            cohort.column_types.get(own, ColumnType("id")),
        )
        values = cohort.subjects[own]
        values = values.mask(values.map(value_key).isin(then.missing))
        if not known:
            numbers = as_numbers(values)
            # Words are left for the model to refuse, by their names.
            columns[name] = numbers if numbers.count() == values.count() else values
            continue
        values = _respelt(now.as_levels(values), [*known, *then.levels], then)
        if not now.overruled:
            _refuse_strange_levels(name, values, [*known, *then.levels], cohort.name)
        columns[name] = _sites(values, known, same_sites, cohort.name) if name == "site" else values
    kept = {name: how for name, how in cohort.column_types.items() if name not in columns}
    return replace(cohort, subjects=cohort.subjects.assign(**columns), column_types=kept)


def rarest_levels(
    subjects: pd.DataFrame, groups: np.ndarray | None, levels: Levels
) -> dict[str, int]:
    """Count, for each category in the table, the persons or families who have its rarest level."""
    persons = pd.Series(subjects.index if groups is None else groups, subjects.index)
    counts = {
        name: persons.groupby(subjects[name].astype(str)).nunique().reindex(known, fill_value=0)
        for name, known in levels.items()
        if known and name in subjects
    }
    return {name: int(each.min()) for name, each in counts.items()}


def _respelt(values: pd.Series, known: Sequence[str], then: ColumnType) -> pd.Series:
    spelling = {**then.names, **{value_key(level).rstrip("."): level for level in known}}
    return values.map(lambda v: spelling.get(value_key(v).rstrip("."), v), na_action="ignore")


def _refuse_strange_levels(name: str, values: pd.Series, known: list[str], dataset: str) -> None:
    """Stop at a value that training never saw. A new site is usual, unless it looks like a slip."""
    strange = sorted(set(values.dropna()) - set(known))
    if name == "site":
        strange = [new for new in strange if any(near_misses([new, old]) for old in known)]
    if strange:
        raise InputError(
            f"In {dataset}, {name!r} holds {some(map(repr, strange), 4)}, but in training it held "
            f"{some(map(repr, sorted(set(known))), 6)}. Translate the values, as in column_types="
            f'"{name}=category with {strange[0]}:{known[0]}". If they are really new, set '
            f'column_types="{name}=category": they then count as the training average.'
        )


def _sites(sites: pd.Series, known: Sequence[str], same: bool | None, dataset: str) -> pd.Series:
    """Return the sites, renamed if they only share their names with those of training."""
    shared = sorted(set(sites) & set(known))
    if same is None and (numbered := [site for site in shared if only_numbered(site)]):
        raise InputError(
            f"The model has learned the effects of its sites, and {dataset} too has sites called "
            f"{some(map(repr, numbered), 4)}. Such names do not show whether the scanners are the "
            "same. Set same_sites to true if they are, and to false if they are not."
        )
    if same is False:
        return sites.map("another {}".format)
    if new := sorted(set(sites) - set(known)):
        warnings.warn(
            f"The model knows no site called {some(map(repr, new), 4)}, so it makes no allowance "
            f"for the site in {sites.isin(new).sum()} of the {len(sites)} subjects.",
            stacklevel=5,
        )
    return sites
