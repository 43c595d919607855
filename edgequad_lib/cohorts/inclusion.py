"""The ``include`` setting: conditions on the subjects' table, parsed and never evaluated."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.column_types import ColumnType
from edgequad_lib.cohorts.columns import as_numbers, find_column, is_number, value_key
from edgequad_lib.cohorts.quantities import read_quantities
from edgequad_lib.errors import InputError, some, unknown

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|==|!=|<|>|=)([^<>=]+)")
_COMMA_BEFORE_A_CONDITION = re.compile(r",(?=[^,<>=]*[<>=])")


class Condition(NamedTuple):
    """One comparison of a column with a value, such as ``age>=6`` or ``site=NYU+UM``."""

    column: str
    sign: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{self.value}"

    def met_by(self, values: pd.Series, how: ColumnType) -> pd.Series:
        """Mark the values that meet the condition. A missing value is marked as missing."""
        if self.sign in _ORDERINGS:
            return self._compare(values, how)
        keys = values.dropna().map(lambda value: _key(value, how))
        wanted = {_key(self.value, how)}
        if not keys.isin(wanted).any():  # so a plus sign is "or", and not part of a value
            wanted = {_key(value, how) for value in self.value.split("+")}
        for key in sorted(wanted - set(keys)):
            if not is_number(key) or as_numbers(values).isna().all():
                spellings = sorted(values.dropna().astype(str).unique())
                raise unknown(f"value of {self.column} (in include)", key, spellings[:50])
        met = keys.isin(wanted) if self.sign == "=" else ~keys.isin(wanted)
        return met.astype("boolean").reindex(values.index)

    def _compare(self, values: pd.Series, how: ColumnType) -> pd.Series:
        limit = as_numbers(pd.Series([self.value])).iloc[0]
        if pd.isna(limit):
            raise InputError(f"include has {self}, but {self.sign} needs one number after it.")
        numbers = as_numbers(values)
        if len(words := values[numbers.isna()].dropna()):
            raise InputError(
                f"include has {self}, but {self.column} holds values that are no numbers: "
                f"{some(map(repr, words.unique()), 4)}. Correct them, or compare with = or !=."
            )
        if not how.odd:  # a limit is one way to leave out odd values
            how.settle(self.column, values)
        for low, high in how.ranges:
            # A limit at the end of a range takes it whole or not at all, as its midpoint says.
            if low < limit < high:
                raise InputError(
                    f"include has {self}, but some subjects have the range {low:g} to {high:g}, "
                    "which lies on both sides. Put the limit between two ranges."
                )
        return _ORDERINGS[self.sign](numbers.astype("Float64"), limit)


def _key(value: object, how: ColumnType) -> str:
    """Return what a value shares with its other spellings, its code and its midpoint."""
    if how.ranges:
        value = read_quantities([str(value)], whole=False, in_years=False).values.get(
            str(value), value
        )
    return value_key(how.names.get(value_key(value), value))


def parse_include(include: object) -> list[Condition]:
    """Read conditions from text, a list of texts, or a mapping of columns to allowed values.

    >>> [str(condition) for condition in parse_include("age >= 6, site == NYU+UM")]
    ['age>=6', 'site=NYU+UM']
    """
    if include is None:
        return []
    if isinstance(include, Mapping):
        return [
            Condition(str(column), "=", "+".join(map(str, _listed(allowed))))
            for column, allowed in include.items()
        ]
    text = ",".join(map(str, _listed(include))).replace("≥", ">=").replace("≤", "<=")
    conditions = []
    for written in filter(None, _COMMA_BEFORE_A_CONDITION.split(text.strip(", "))):
        match = _CONDITION.fullmatch(written.strip(", "))
        if not match:
            raise InputError(
                f"include cannot read {written.strip()!r}. Write each condition as a column, one "
                "of = != < <= > >=, and a value, with commas between conditions: "
                "age>=6,age<=18,site=NYU+UM."
            )
        column, sign, value = (part.strip(" '\"") for part in match.groups())
        conditions.append(Condition(column, "=" if sign == "==" else sign, value))
    return conditions


def included(cohort: Cohort, conditions: Sequence[Condition]) -> Cohort:
    """Keep the subjects who meet every condition. The others are counted under their first miss."""
    if not conditions:
        return cohort
    table = cohort.subjects.assign(subject_id=cohort.subjects.index)
    reasons: dict[str, str] = {}
    steps = []
    for condition in conditions:
        name = find_column(table, condition.column, "include")
        met = condition.met_by(table[name], cohort.column_types.get(name, ColumnType("id")))
        for subject in met.index[met.isna()]:
            reasons.setdefault(subject, f"no value of {condition.column}")
        for subject in met.index[~met.fillna(True)]:
            reasons.setdefault(subject, f"not meeting {condition}")
        steps.append(f"{condition} leaves {len(cohort) - len(reasons)}")
    flow = f"Of {len(cohort)} subjects, {', then '.join(steps)}."
    if len(reasons) == len(cohort):
        raise InputError(f"include keeps nobody of {cohort.name}. {flow} Loosen the conditions.")
    written = ",".join(map(str, conditions))
    return replace(cohort.without(reasons), include=written, notes=(*cohort.notes, flow))


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]
