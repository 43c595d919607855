"""Giving columns of the subjects' table their roles: label, site, target and group."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import COVARIATES, ONE_SITE, Cohort
from edgequad_lib.cohorts.column_types import ColumnType, Rule, read_column, rule_for
from edgequad_lib.cohorts.columns import as_numbers, find_column, has_column, value_key
from edgequad_lib.errors import InputError, some


def with_column_types(cohort: Cohort, rules: Mapping[str, Rule]) -> Cohort:
    """Type the columns of a built-in cohort, as a reader does those of a table."""
    table, types = cohort.subjects.copy(), {}
    for name, column in cohort.subjects.items():
        role = name if name in ("label", "site", *COVARIATES) else ""
        rule = rule_for(rules, name)
        values, how = read_column(name, [str(value) for value in column.tolist()], role, rule)
        if role and not rule:  # these are ours, and hold no surprise
            how = ColumnType(how.kind, how.levels)
        elif rule or pd.notna(values).sum() < column.count():
            table[name] = values
        types[name] = how
    return replace(cohort, subjects=table, column_types=types)


def with_label_and_site(
    cohort: Cohort, label_column: str | None, site_column: str | None
) -> Cohort:
    """Take the label or the site of a built-in cohort from another of its columns."""
    table = cohort.subjects
    if site_column is not None and site_column.lower() == "none":
        table = table.assign(site=ONE_SITE)
    elif site_column is not None:
        sites = _as_text(table[find_column(table, site_column, "site_column")])
        table = table.assign(site=sites.fillna(ONE_SITE))
    if (
        label_column is None
        or (name := find_column(table, label_column, "label_column")) == "label"
    ):
        return replace(cohort, subjects=table)
    table = table.assign(diagnosis=table["label"], label=_as_text(table[name]))
    return replace(cohort, subjects=table, classes=())


def with_target(cohort: Cohort, target_column: str, *, required: bool) -> Cohort:
    """Make a cohort a regression's. If the target is ``required``, those without one are left out.

    A label that the cohort came with, such as ABIDE's, stays available as ``diagnosis``.
    """
    table = cohort.subjects
    if not required and not has_column(table, target_column):  # new subjects, to be predicted
        table = table.assign(**{target_column: np.nan})
    name = find_column(table, target_column, "target_column")
    name = "label (table)" if name == "label" and "label (table)" in table else name
    if name == "label" or not pd.api.types.is_numeric_dtype(table[name]):
        words = table[name][as_numbers(table[name]).isna()].dropna().unique()
        raise InputError(
            f"target_column needs numbers, but {name!r} holds "
            f"{some(map(repr, words if len(words) else table[name].dropna().unique()), 4)}. "
            "Correct those cells, leave them empty, or count them as missing with column_types; "
            "to predict categories, use label_column."
        )
    cohort.settle([name])
    targets = table[name].astype(float)
    if required and targets.nunique() < 2:
        raise InputError(
            f"{name!r} does not vary among the {len(table)} subjects of {cohort.name}, so there "
            "is nothing to predict. Check target_column and include."
        )
    if table["label"].notna().any() and "diagnosis" not in table:
        table = table.assign(diagnosis=table["label"])
    table = table.assign(**{"label": None, name: targets})
    cohort = replace(cohort, subjects=table, classes=(), target_column=name)
    lacking = table.index[targets.isna()] if required else ()
    return cohort.without(dict.fromkeys(lacking, f"no value of {name}"))


def with_groups(cohort: Cohort, group_column: str) -> Cohort:
    """Name the column whose equal values stay in one part of every split."""
    name = find_column(cohort.subjects, group_column, "group_column")
    few_values = cohort.subjects[name].nunique() <= len(cohort.classes)
    if name == "label" or (name in cohort.outcome_copies and few_values):
        raise InputError(
            f"group_column names {name!r}, which is what is predicted. It is for the column that "
            "identifies a person or a family; the classes are in label_column."
        )
    if cohort.subjects[name].isna().all():
        raise InputError(f"group_column names {name!r}, which is empty. Name another column.")
    return replace(cohort, group_column=name)


def _as_text(values: pd.Series) -> pd.Series:
    spell = value_key if pd.api.types.is_numeric_dtype(values) else str
    return values.map(spell, na_action="ignore").astype(object)
