"""Recognising the training scans of a run of format 2, which has no fingerprints."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from edgequad_lib.cohorts import fingerprints as prints
from edgequad_lib.connectomes.measures import pearson, upper_triangle
from edgequad_lib.connectomes.scans import Scans

#: The columns in which format 2 summarised each scan.
_TENTHS = [f"fingerprint_{tenth}" for tenth in range(10)]


def same_tenths(seen: pd.DataFrame, scans: Scans) -> np.ndarray:
    """Mark the scans that a table of format 2 lists, by the tenths of their sorted correlations."""
    if _TENTHS[0] not in seen or scans.clustering or scans.n_regions < prints.FEWEST_REGIONS:
        return np.zeros(len(scans), dtype=bool)
    matrices = scans.arrays if scans.series is None else map(pearson, scans.series)
    tenths = (np.array_split(np.sort(upper_triangle(one)), len(_TENTHS)) for one in matrices)
    means = np.array([[tenth.mean(dtype=float) for tenth in each] for each in tenths])
    nearest, _, third = KDTree(seen[_TENTHS]).query(means, k=3, p=np.inf)[0].T
    return nearest < np.minimum(1e-4, third / 10)  # binary matrices can all have the same tenths
