"""Which edges go with a fitted model's output: the activation pattern of Haufe et al. (2014).

A linear model's weights are hard to read, because an edge may get a large weight only to cancel
noise in other edges. Its pattern, the covariance of each edge with the model's output, has no such
terms. It needs the training subjects' edges, so it is worked out during the fit and stored with it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from safetensors.numpy import load, save

PATTERN_FILE = "patterns.safetensors"
_NO_VOTES = 0.01


def raw_of(outputs: np.ndarray) -> np.ndarray:
    """Turn probabilities into centred logits. Predicted values, in one column, stay as they are."""
    values = np.array(outputs, float)
    if values.shape[1] == 1:
        return values
    # Trees and neighbours count votes, and no votes are not an infinitely strong claim.
    logarithms = np.log(np.where(values > 0, values, _NO_VOTES))
    return logarithms - logarithms.mean(axis=1, keepdims=True)


def edge_pattern(
    matrices: np.ndarray, outputs: np.ndarray, sites: ArrayLike | None = None
) -> np.ndarray:
    """Return how much each edge changes with one standard deviation of a model's output.

    Parameters
    ----------
    matrices : ndarray of shape (n_subjects, n_regions, n_regions)
        The connectivity that the model read.
    outputs : ndarray of shape (n_subjects, n_outputs)
        Its predicted values, in one column, or its probabilities, which are turned into logits.
    sites : array of shape (n_subjects,), optional
        Subjects are then compared only with others of their site. Otherwise, where the sites differ
        in the outcome, the pattern is largely that of their scanners.

    Returns
    -------
    ndarray of shape (n_outputs, n_edges)
        The edges are those above the diagonal, row by row. A constant output gives zeros.

    Examples
    --------
    >>> matrices = np.zeros((2, 3, 3))
    >>> matrices[:, 0, 2] = [0.25, 0.75]
    >>> edge_pattern(matrices, np.array([[20.0], [30.0]])).tolist()
    [[0.0, 0.25, 0.0]]
    """
    values = raw_of(outputs)
    varies = np.ptp(values, axis=0) > 0
    if sites is not None:
        values = (
            values - pd.DataFrame(values).groupby(np.asarray(sites)).transform("mean").to_numpy()
        )
    spread = np.where(varies & (values.std(axis=0) > 0), values.std(axis=0), np.inf)
    standardised = ((values - values.mean(axis=0)) / spread).astype(matrices.dtype)
    covariances = np.tensordot(standardised.T, matrices, axes=1) / len(matrices)
    rows, columns = np.triu_indices(matrices.shape[1], 1)
    return np.ascontiguousarray(covariances[:, rows, columns], np.float32)


def pattern_files(patterns: Sequence[np.ndarray]) -> dict[str, bytes]:
    """Return the file that stores each atlas's pattern; none for a model that reads no edges."""
    arrays = {str(view): pattern for view, pattern in enumerate(patterns) if pattern.size}
    return {PATTERN_FILE: save(arrays)} if arrays else {}


def stored_patterns(files: Mapping[str, bytes]) -> list[np.ndarray]:
    """Undo ``pattern_files``."""
    arrays = load(files[PATTERN_FILE]) if PATTERN_FILE in files else {}
    return [arrays[str(view)] for view in range(len(arrays))]
