"""Age, sex, motion and site as features, for the ``confounds`` baseline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import COVARIATES
from edgequad_lib.errors import InputError, some

_CATEGORIES = ("sex", "site")


def available(subjects: pd.DataFrame) -> list[str]:
    """Name the covariates that exist and differ between subjects."""
    return [n for n in (*COVARIATES, "site") if n in subjects and subjects[n].nunique() > 1]


def learn(subjects: pd.DataFrame) -> dict[str, Any]:
    """Return each covariate's levels, or its mean and standard deviation, in the training part."""
    return {
        name: {"levels": sorted(subjects[name].dropna().unique())}
        if name in _CATEGORIES
        else {"mean": float(subjects[name].mean()), "sd": float(subjects[name].std())}
        for name in available(subjects)
    }


def encode(subjects: pd.DataFrame, encoding: Mapping[str, Any]) -> np.ndarray:
    """Return indicators and z-scores. A missing value or an unseen site counts as 0."""
    if absent := [name for name in encoding if name not in subjects]:
        raise InputError(f"confounds needs {some(absent)}. Add that to the participants table.")
    columns = [np.zeros(len(subjects))]  # so that there is a model, the class rates, without any
    for name, known in encoding.items():
        if "levels" in known:
            columns += [subjects[name].isin([level]).to_numpy(float) for level in known["levels"]]
        else:
            scores = (subjects[name].astype(float) - known["mean"]) / known["sd"]
            columns.append(scores.fillna(0).to_numpy())
    return np.column_stack(columns)
