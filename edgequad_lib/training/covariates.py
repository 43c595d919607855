"""Columns of the subjects' table as features, for ``confounds`` and ``with_covariates``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import COVARIATES
from edgequad_lib.encoding import check_columns, design, levels_of
from edgequad_lib.errors import InputError, some


def available(subjects: pd.DataFrame, columns: Sequence[str] = ()) -> list[str]:
    """Name those of the columns that exist and vary; by default, of age, sex, motion and site."""
    wanted = columns or (*COVARIATES, "site")
    return [name for name in wanted if name in subjects and subjects[name].nunique() > 1]


def check(subjects: pd.DataFrame, columns: Sequence[str], model: str) -> None:
    """Refuse columns that cannot serve as covariates. ``subjects`` has no label or target."""
    check_columns(subjects, columns, "covariates")
    if not available(subjects, columns):
        raise InputError(
            f"{model} needs {some(columns) or 'age, sex, motion or site'}, and this cohort has "
            "none that varies. Add one to the participants table, or choose another model."
        )


def learn(subjects: pd.DataFrame, columns: Sequence[str] = ()) -> dict[str, Any]:
    """Return each covariate's levels, or its mean and standard deviation, in the training part."""
    return {
        name: {"levels": levels}
        if levels
        else {"mean": float(subjects[name].mean()), "sd": float(subjects[name].std())}
        for name, levels in levels_of(subjects, available(subjects, columns)).items()
    }


def levels(encoding: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the levels of each covariate that ``learn`` found; none for a quantity."""
    return {name: known.get("levels", []) for name, known in encoding.items()}


def blocks(subjects: pd.DataFrame, encoding: Mapping[str, Any]) -> list[np.ndarray]:
    """Return each covariate's indicators or z-score. A missing value or an unseen level gives 0."""
    columns = design(subjects, levels(encoding))
    return [
        ((columns[[name]] - known.get("mean", 0)) / known.get("sd", 1)).fillna(0).to_numpy()
        for name, known in encoding.items()
    ]


def encode(subjects: pd.DataFrame, encoding: Mapping[str, Any]) -> np.ndarray:
    """Return all the ``blocks``, after a column of zeros that serves if there is no covariate."""
    return np.hstack([np.zeros((len(subjects), 1)), *blocks(subjects, encoding)])
