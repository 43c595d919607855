"""Which axis of a series is time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from edgequad_lib.cohorts.readers.grids import Grid
from edgequad_lib.errors import InputError

_SUBJECTS, _ITEMS, _SAMPLES = 24, 60, 500  # how much of the data the test of agreement looks at


def rows_are_time(grids: Sequence[Grid], n_regions: int | None) -> tuple[bool, str]:
    """Work out the orientation of a cohort's series, and say what shows it.

    Parameters
    ----------
    n_regions : int, optional
        The size of the atlas, if it is known.
    """
    (rows, n_rows), (columns, n_columns) = (
        Counter(grid.values.shape[axis] for grid in grids).most_common(1)[0] for axis in (0, 1)
    )
    if (rows == n_regions) != (columns == n_regions):
        return columns == n_regions, "the size of the atlas"
    first = next(grid for grid in grids if grid.values.shape[1] == columns)
    if _region_names(first.columns) != _region_names(first.rows):
        return _region_names(first.columns), "the names of the regions"
    across, down = (
        _agreement([g.values.T if flip else g.values for g in grids]) for flip in (0, 1)
    )
    if max(across, down) > 3 * min(across, down):
        return across > down, "the axis along which subjects' correlations agree"
    if n_columns > n_rows:
        return True, "the number of rows, which varies between subjects"
    if n_rows == len(grids) >= 4 and n_columns < 0.75 * len(grids):
        return False, "the number of columns, which varies between subjects"
    if rows > columns:
        return True, "convention, as there are more rows than columns"
    raise InputError(
        f"The series have {rows} rows and {columns} columns, and nothing shows which are the "
        "regions. Set the data option orientation=time-by-region or orientation=region-by-time."
    )


def _region_names(names: tuple[str, ...]) -> bool:
    """Tell names of regions from a count such as ``t1 t2 t3``, which could number anything."""
    return len({name.strip("0123456789.-+_ ") for name in names}) > 2


def _agreement(arrays: Sequence[np.ndarray]) -> float:
    """Measure how alike the subjects' correlations between columns are; 0 if within chance.

    Pairs of regions are coupled alike in everyone. Pairs of moments at rest are alike only through
    their distance in time, so the mean of each diagonal is removed first.
    """
    arrays = [array for array in arrays if min(array.shape) >= 5]
    arrays = arrays[:: max(1, len(arrays) // _SUBJECTS)]
    if len(arrays) < 3:
        return 0.0
    size = min(_ITEMS, *(array.shape[1] for array in arrays))
    i, j = np.triu_indices(size, 1)
    patterns = []
    for array in arrays:
        part = np.nan_to_num(array[:_SAMPLES, :_SAMPLES].astype(float)).clip(-1e30, 1e30)
        part = part - part.mean(axis=1, keepdims=True)
        part = (part - part.mean(axis=0))[:, :size]
        part /= np.maximum(np.linalg.norm(part, axis=0), 1e-30)
        edges = (part.T @ part)[i, j]
        edges -= (np.bincount(j - i - 1, edges) / np.bincount(j - i - 1))[j - i - 1]
        patterns.append(edges / max(float(np.linalg.norm(edges)), 1e-30))
    pairs = (np.array(patterns) @ np.array(patterns).T)[np.triu_indices(len(arrays), 1)]
    chance = max(0.05, 5 / np.sqrt(len(i) * len(pairs)))
    return float(pairs.mean()) if pairs.mean() > chance else 0.0
