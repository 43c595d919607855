"""Telling from two scans alone whether they are of one person."""

import numpy as np

from edgequad_lib.connectomes.measures import pearson, upper_triangle
from edgequad_lib.connectomes.scans import Scans

#: With fewer regions, scans cannot be told apart. With fewer subjects, the usual scan is not known.
FEWEST_REGIONS = 5
FEWEST_SUBJECTS = 8
_MOST_REGIONS = 120
_SAMPLE = 200  # about this many subjects say what is usual in a cohort


def correlations(scans: Scans) -> np.ndarray:
    """Return each subject's Pearson matrix, among at most 120 evenly spread regions."""
    kept = np.unique(np.linspace(0, len(scans.regions) - 1, _MOST_REGIONS).round().astype(int))
    if scans.matrices is not None:
        return scans.matrices[:, kept[:, None], kept].astype(np.float32)
    return np.array([pearson(series[:, kept]).astype(np.float32) for series in scans.arrays])


def inverse_edges(matrices: np.ndarray) -> np.ndarray:
    """Return the (n_subjects, n_edges) edges of each matrix's strongly regularised inverse.

    Inverting plays down the few large components that different people share, such as the global
    signal and motion, and that differ most between two ways of processing one scan.
    """
    identity, edges = np.eye(matrices.shape[1], dtype=matrices.dtype), upper_triangle(matrices)
    try:
        for row, matrix in enumerate(matrices):  # NumPy would copy a whole stack to float64
            edges[row] = upper_triangle(np.linalg.inv(matrix + identity))
    except np.linalg.LinAlgError:  # thresholded matrices can have negative eigenvalues
        return -upper_triangle(matrices)  # the inverse, to first order
    return edges


def sample(rows: np.ndarray) -> np.ndarray:
    """Return some evenly spread rows, enough to estimate what is usual."""
    return rows[:: max(1, len(rows) // _SAMPLE)]


def usual(inverses: np.ndarray) -> np.ndarray:
    """Return a cohort's median of ``inverse_edges``."""
    return np.median(sample(inverses), axis=0)


def fingerprints(inverses: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return what sets each scan apart from the usual one. Products of rows are correlations."""
    result = np.empty_like(inverses)
    for rows in np.array_split(np.arange(len(inverses)), 10):  # a tenth at a time, to save memory
        result[rows] = standardised_rows(inverses[rows] - centre)
    return result


def standardised_rows(values: np.ndarray) -> np.ndarray:
    """Centre each row and scale it to length 1, so that products of rows are correlations."""
    centred = values - values.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def similarity(correlation: np.ndarray) -> np.ndarray:
    """Return Fisher's z of correlations between fingerprints, which is about normal."""
    return np.arctanh(correlation.clip(-0.9999, 0.9999))


def spread(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return a standard deviation that a few outliers do not move, and that is never 0."""
    deviations = np.abs(values - np.median(values, axis=axis, keepdims=True))
    return np.maximum(1.48 * np.median(deviations, axis=axis), 1e-3)
