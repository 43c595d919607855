"""Connectivity matrices, on whatever scale they were saved, become Pearson correlations."""

from collections.abc import Sequence

import numpy as np

from edgequad_lib.errors import InputError, some

_ROUNDING = 2e-3  # what rounding to three decimals can do
_LARGEST_Z = 20  # arctanh of the largest float below 1 is 18.7


def looks_like_matrix(values: np.ndarray) -> bool:
    """Tell whether an array is square, and symmetric or triangular."""
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        return False
    return _mirrored(values) is not None or not _gaps(values).any()


def symmetric(values: np.ndarray) -> np.ndarray:
    """Check a matrix, and fill in an empty half. Regions without values get zeros."""
    if values.shape[0] != values.shape[1]:
        raise InputError(
            f"is {values.shape[0]} × {values.shape[1]}, but a matrix must be square. "
            "It may be truncated."
        )
    values = values.astype(float)
    values = values if (whole := _mirrored(values)) is None else whole
    off = ~np.eye(len(values), dtype=bool)
    unknown = ~np.isfinite(values) & off
    empty = unknown.sum(axis=1) == len(values) - 1
    if empty.all():
        raise InputError("holds only missing values.")
    if (stray := np.argwhere(unknown & ~empty & ~empty[:, None])).size:
        row, column = stray[0]
        raise InputError(
            f"has a missing or infinite value in row {row + 1}, column {column + 1}. "
            "Only whole regions may be missing."
        )
    if (gaps := _gaps(values)).any():
        row, column = np.argwhere(gaps)[0]
        raise InputError(
            f"is asymmetric: row {row + 1}, column {column + 1} holds {values[row, column]:g}, "
            f"and its mirror image {values[column, row]:g}. Directed measures cannot be used."
        )
    values = np.where(unknown, 0, values)
    return np.where(off, (values + values.T) / 2, values)


def work_out_scale(matrices: Sequence[np.ndarray], sources: Sequence[str]) -> tuple[str, str]:
    """Return ``r``, ``z`` or ``covariance`` for a cohort's matrices, and what shows it."""
    diagonals = [_diagonal(matrix) for matrix in matrices]
    unit, infinite, varying = (
        _most([diagonal == kind for diagonal in diagonals])
        for kind in ("unit", "infinite", "varying")
    )
    sizes = [np.abs(_edges(matrix)) for matrix in matrices]
    beyond = [bool(size.max() > 1 + _ROUNDING) for size in sizes]
    if unit and not _most(beyond):
        return "r", "their unit diagonal"
    if infinite:
        return "z", "their diagonal"
    if varying and all(_could_be_covariance(matrix) for matrix in matrices[:5]):
        return "covariance", "their varying diagonal and their eigenvalues"
    if _most(beyond) and not unit:
        return "z", "their values beyond ±1"
    # Fisher's z has no bound at 1: if many values came near it, some would pass it.
    if not any(beyond) and sum(int((size > 0.9).sum()) for size in sizes) >= 20:
        return "r", "their values, which come near ±1 and never pass it"
    passing = [source for source, past in zip(sources, beyond, strict=True) if past]
    evidence = f"values pass ±1 in {some(passing, 4)}" if passing else "no value comes near ±1"
    raise InputError(
        f"The matrices could hold Pearson's r or Fisher's z: their diagonal is {diagonals[0]}, "
        f"and {evidence}. Set the data option scale=r, scale=z or scale=covariance."
    )


def to_correlation(matrix: np.ndarray, scale: str) -> np.ndarray:
    """Convert a symmetric matrix to correlations with a unit diagonal."""
    matrix = matrix.copy()
    if scale == "covariance":
        spread = np.sqrt(np.nan_to_num(np.diag(matrix), posinf=0).clip(0))
        product = np.outer(spread, spread)
        if not product.any():
            raise InputError("has no variances on its diagonal, so it is no covariance matrix.")
        matrix = np.divide(matrix, product, out=np.zeros_like(matrix), where=product > 0)
    np.fill_diagonal(matrix, 0)
    row, column = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
    if abs(matrix[row, column]) > (_LARGEST_Z if scale == "z" else 1 + _ROUNDING):
        what = "Fisher's z of a correlation" if scale == "z" else "a correlation"
        raise InputError(
            f"holds {matrix[row, column]:g} in row {row + 1}, column {column + 1}, "
            f"which cannot be {what}."
        )
    matrix = np.tanh(matrix) if scale == "z" else matrix.clip(-1, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


def like_the_rest(matrix: np.ndarray, usual: str) -> np.ndarray:
    """Return the matrix, unless its diagonal shows that it was saved otherwise than the rest."""
    if (kind := _diagonal(matrix)) != usual:
        raise InputError(
            f"has a diagonal that is {kind}, while that of the others is {usual}, so it may be on "
            "another scale. If it is not, state the scale with the data option scale."
        )
    return matrix


def usual_diagonal(matrices: Sequence[np.ndarray]) -> str:
    """Describe the diagonal of most matrices: unit, zero, missing, infinite or varying."""
    kinds = [_diagonal(matrix) for matrix in matrices]
    return max(sorted(set(kinds)), key=kinds.count)


def _most(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _edges(matrix: np.ndarray) -> np.ndarray:
    return matrix[np.triu_indices(len(matrix), 1)]


def _diagonal(matrix: np.ndarray) -> str:
    connected = np.count_nonzero(matrix, axis=1) > (np.diag(matrix) != 0)
    diagonal = np.diag(matrix)[connected] if connected.any() else np.diag(matrix)
    if np.isnan(diagonal).all():
        return "missing"
    for kind, value in (("unit", 1), ("zero", 0)):
        if np.allclose(diagonal, value, rtol=0, atol=_ROUNDING * value + 1e-12):
            return kind
    # arctanh(1) is infinite; tools that clip r first leave one large value instead.
    clipped = diagonal.min() > 2.5 and np.isfinite(diagonal).all() and np.ptp(diagonal) < 1e-6
    return "infinite" if clipped or not np.isfinite(diagonal).all() else "varying"


def _could_be_covariance(matrix: np.ndarray) -> bool:
    eigenvalues = np.linalg.eigvalsh(np.nan_to_num(matrix, posinf=0, neginf=0))
    return bool(eigenvalues[0] > -1e-4 * eigenvalues[-1])


def _gaps(values: np.ndarray) -> np.ndarray:
    finite = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    np.fill_diagonal(finite, 0)
    return np.abs(finite - finite.T) > _ROUNDING * np.abs(finite).max()


def _mirrored(values: np.ndarray) -> np.ndarray | None:
    """Return the whole matrix if exactly one half of it was saved."""
    upper = np.triu(np.ones(values.shape, dtype=bool), 1)
    blank = (values == 0) | np.isnan(values)
    if blank[upper].all() == blank[upper.T].all():
        return None
    return np.where(upper if blank[upper].all() else upper.T, values.T, values)
