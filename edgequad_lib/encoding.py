"""The one way in which columns of the subjects' table become numbers that a model can use.

A cohort's columns were typed when it was loaded: a quantity is numeric, and a category is text.
"""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from edgequad_lib.errors import InputError, some

#: For each column, the levels of a category; none for a quantity.
Levels = Mapping[str, Sequence[str]]
_MOST_LEVELS = 100


def levels_of(subjects: pd.DataFrame, columns: Iterable[str]) -> dict[str, list[str]]:
    """Return the levels that each column has among these subjects."""
    return {
        name: []
        if pd.api.types.is_numeric_dtype(subjects[name])
        else sorted(set(map(str, subjects[name].dropna())))
        for name in columns
    }


def design(subjects: pd.DataFrame, levels: Levels) -> pd.DataFrame:
    """Return a column (name, "") for each quantity, and (name, level) for each level of a category.

    A missing value, or a level that is not listed, gives NaN.

    >>> table = pd.DataFrame({"sex": ["female", "male", None]})
    >>> design(table, levels_of(table, ["sex"]))["sex", "male"].tolist()
    [0.0, 1.0, nan]
    """
    if absent := [name for name in levels if name not in subjects]:
        raise InputError(f"The model needs {some(absent)}. Add that to the participants table.")
    columns = {}
    for name, known in levels.items():
        if not known:
            columns[name, ""] = _quantity(name, subjects[name])
        texts = subjects[name].astype(str)
        for level in known:
            columns[name, level] = texts.isin([level]).astype(float).where(texts.isin(known))
    return pd.DataFrame(columns, subjects.index)


def check_columns(subjects: pd.DataFrame, columns: Sequence[str], setting: str) -> None:
    """Refuse a column that is absent, empty, or as good as an id. ``subjects`` has no outcome."""
    if absent := [name for name in columns if name not in subjects]:
        raise InputError(
            f"{setting} cannot use {some(absent)}: the subjects' table has no such column, or it "
            f"is what is being predicted. Choose from: {some(subjects.columns, 20)}."
        )
    for name, levels in levels_of(subjects, columns).items():
        n_values = subjects[name].count()
        if not n_values:
            raise InputError(f"{setting}: nobody has a value for {name!r}. Leave it out.")
        if name != "site" and len(levels) > min(_MOST_LEVELS, max(2, n_values / 2)):
            raise InputError(
                f"{setting}: {name!r} is text with {len(levels)} different values, such as "
                f"{some(levels[:3])}. Make it a number, or leave it out."
            )


def _quantity(name: str, values: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if len(text := values[numbers.isna() & values.notna()]):
        raise InputError(
            f"{name!r} was a number in training, but here it holds {some(text.unique()[:3])}. "
            "Correct the participants table."
        )
    return numbers
