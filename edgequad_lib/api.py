"""The functions that the package exports."""

from collections.abc import Iterable

import numpy as np

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.loading import load_cohort

__all__ = ["connectivity", "load_cohort"]


def connectivity(
    cohort: Cohort, kind: str = "pearson", *, fit_on: Iterable[str] | None = None
) -> np.ndarray:
    """Return each subject's connectivity."""
    return cohort.matrices(kind, fit_on=fit_on)
