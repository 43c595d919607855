"""Connectivity matrices, however they were saved, become Pearson correlations."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.readers.context import Context, Recording
from edgequad_lib.cohorts.readers.grids import from_long
from edgequad_lib.errors import InputError, some

_ROUNDING = 2e-3  # what rounding to three decimals can do
_LARGEST_Z = 20  # arctanh of the largest float below 1 is 18.7
_SAMPLE = 8  # subjects whose eigenvalues are looked at
_SCALES = {"r": "Pearson's r", "z": "Fisher's z", "covariance": "covariances"}
_JOINS = ("--", "__", "_to_", "-", "~", ":", "|", "/", " ", "_", ".")  # as in Insula_L-Insula_R
TANGENT = (
    "as that of tangent matrices is. Those were fitted on a group, which would let test subjects "
    "into training. Give time series or correlations, and set connectivity=tangent."
)


def looks_like_matrix(values: np.ndarray) -> bool:
    """Tell whether an array is square, and symmetric or triangular."""
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        return False
    return not _gaps(values).any() or _mirrored(values) is not None


def negativity(matrix: np.ndarray) -> float:
    """Return the sum of the negative eigenvalues for each region, given a unit diagonal.

    It is 0 for correlations, and grows as edges are moved, scaled up or replaced by distances.
    """
    corner = np.nan_to_num(matrix[:300, :300].astype(float), posinf=0, neginf=0)
    np.fill_diagonal(corner, 1)
    return float(-np.linalg.eigvalsh(corner).clip(max=0).mean())


def stop_at_zero(networks: Iterable[np.ndarray]) -> bool:
    """Tell whether values reach down to zero but never pass it. Flat regions do not count."""
    n_near_zero = 0
    for network in networks:
        live = np.count_nonzero(network, axis=0) > (np.diag(network) != 0)
        edges = network[np.ix_(live, live)][np.triu_indices(live.sum(), 1)]
        if (edges < 0).any():
            return False
        n_near_zero += int(np.count_nonzero(edges < 0.03))
    return n_near_zero >= 20


def find_layout(vectors: np.ndarray) -> str | None:
    """Work out which part of a matrix the rows of edges fill; see :func:`_cells` for the names.

    Returns ``""`` if they fit a triangle but nothing shows which, and None if they fit nothing.
    """
    vectors, width = np.nan_to_num(vectors[:_SAMPLE].astype(float), posinf=99), vectors.shape[1]
    side, size = math.isqrt(width), math.isqrt(2 * width)
    if side > 1 and side * side == width and looks_like_matrix(vectors[0].reshape(side, side)):
        return "whole"
    if size < 3 or size * (size + 1) != 2 * width:
        return None
    same = np.isclose(vectors, vectors[0, 0], rtol=0, atol=1e-6)
    for layout in ("lower half and diagonal", "upper half and diagonal"):
        if same[:, np.diag(_cells(layout, width))].all() and same.mean() < size / width + 0.25:
            return layout
    # Correlations in the wrong cells have negative eigenvalues.
    edges = vectors if np.abs(vectors).max() <= 1 + _ROUNDING else np.tanh(vectors)
    halves = (edges[:, _cells(half, width)] for half in ("upper half", "lower half"))
    upper, lower = (np.mean(list(map(negativity, matrices))) for matrices in halves)
    clear = max(upper, lower) > max(0.002, 10 * min(upper, lower))
    return "" if not clear else "upper half" if upper < lower else "lower half"


def _cells(layout: str, width: int) -> np.ndarray:
    """Return each cell's position in a vector that lists ``layout`` row by row; -1 if absent."""
    if layout == "whole":
        return np.arange(width).reshape(math.isqrt(width), -1)
    offset = int("diagonal" not in layout)
    cells = np.full((size := math.isqrt(2 * width) + offset, size), -1)
    i, j = np.triu_indices(size, offset) if "upper" in layout else np.tril_indices(size, -offset)
    cells[i, j] = cells[j, i] = np.arange(width)
    return cells


def unfold(recordings: list[Recording], context: Context) -> None:
    """Turn vectors of edges into matrices."""
    width = Counter(r.values.size for r in recordings).most_common(1)[0][0]
    usual = [recording for recording in recordings if recording.values.size == width]
    layout = find_layout(np.array([recording.values.ravel() for recording in usual[:_SAMPLE]]))
    named, triangle = _by_names(usual[0].columns), context.options.triangle
    if layout is None or not (layout or named or triangle):
        raise InputError(
            f"Each subject has a single row of {width} values. If they are N(N − 1)/2 edges, set "
            "the data option triangle: upper for NumPy's triu_indices; lower for tril_indices, for "
            "nilearn, and for the upper triangle of MATLAB and R, which go down the columns."
        )
    if layout and triangle and not layout.startswith((triangle, "whole")):
        context.warnings.append(
            f"With triangle={triangle} the matrices are not positive semi-definite, so the "
            f"{layout} was read, with which they are. The upper half of MATLAB and R is our lower."
        )
    layout = layout or f"{triangle} half"
    cells = named.values.astype(int) - 1 if named else _cells(layout, width)
    how = "the cells that their names give" if named else f"the matrix's {layout}, row by row"
    context.notes.append(f"The vectors of edges fill {how}.")

    def fill(recording: Recording) -> None:
        if recording.values.size != width:
            raise InputError(f"has {recording.values.size} edges, where most have {width}.")
        recording.values = np.append(recording.values, 0)[cells]
        recording.columns = recording.rows = named.columns if named and not triangle else ()
        if np.allclose(np.diag(recording.values), math.sqrt(0.5), atol=1e-3):
            np.fill_diagonal(recording.values, 1)  # nilearn divides the diagonal by √2

    context.each(recordings, fill)


def _by_names(names: tuple[str, ...]) -> Recording | None:
    """Return the matrix of each edge's position, from 1, if edges are named after two regions."""
    for join in _JOINS if names else ():
        if all(name.count(join) == 1 for name in names):
            pairs = ([*name.split(join), place] for place, name in enumerate(names, 1))
            return from_long(pd.DataFrame(pairs))
    return None


def make_symmetric(recording: Recording) -> None:
    """Check a matrix, and fill in an empty half. Regions without values get zeros."""
    values, rows, columns = recording.values.astype(float), recording.rows, recording.columns
    if values.shape[0] != values.shape[1]:
        raise InputError(f"is {len(values)} × {values.shape[1]}, but a matrix must be square.")
    if rows != columns and sorted(rows) == sorted(columns):
        values = values[[rows.index(name) for name in columns]]
    recording.values, recording.columns = values, columns or rows
    if np.isfinite(values).all() and np.array_equal(values, values.T):
        return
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
    recording.values = np.where(off, (values + values.T) / 2, values)


def to_correlations(recordings: list[Recording], form: str, scale: str, context: Context) -> None:
    """Convert symmetric matrices. ``scale`` is what the names or the format say, or ``""``."""
    what, evidence = "edge lists" if form == "edge list" else "matrices", "their names or format"
    if context.options.scale != "auto":
        scale, evidence = context.options.scale, "the data options"
    diagonals = {recording: _diagonal(recording.values) for recording in recordings}
    usual = Counter(sorted(diagonals.values())).most_common(1)[0][0]
    if usual == "negative in places":
        context.doubt(f"The diagonal of the {what} is {usual}, {TANGENT}")
    if inferred := not scale:
        scale, evidence = _work_out_scale(recordings, usual, what)
    context.notes.append(f"The {what} hold {_SCALES[scale]}, going by {evidence}.")
    if (scale, usual) != ("r", "unit"):
        context.notes.append(f"They are read as r, with a unit diagonal; the diagonal was {usual}.")

    def step(recording: Recording) -> None:
        if inferred and diagonals[recording] != usual:
            raise InputError(
                f"has a diagonal that is {diagonals[recording]}, while that of the others is "
                f"{usual}, so it may be on another scale. If it is not, set the data option scale."
            )
        recording.values = _correlations(recording.values, scale).astype(np.float32)

    context.each(recordings, step)


def _work_out_scale(recordings: list[Recording], diagonal: str, what: str) -> tuple[str, str]:
    """Return ``r``, ``z`` or ``covariance`` for a cohort's matrices, and what shows it."""
    beyond, n_near = [], 0
    for recording in recordings:
        sizes = np.abs(np.triu(recording.values, 1))
        n_near += int(np.count_nonzero(sizes > 0.9))
        if sizes.max() > 1 + _ROUNDING:
            beyond.append(recording.source)
    most_beyond = 2 * len(beyond) > len(recordings)
    if diagonal == "unit" and not most_beyond:
        return "r", "their unit diagonal"
    if diagonal == "infinite":
        return "z", "their diagonal"
    if diagonal == "varying":
        spectra = [np.linalg.eigvalsh(np.nan_to_num(r.values, posinf=0)) for r in recordings[:5]]
        if all(spectrum[0] > -1e-4 * spectrum[-1] for spectrum in spectra):
            return "covariance", "their varying diagonal and their eigenvalues"
    if most_beyond and diagonal != "unit":
        return "z", "their values beyond ±1"
    # Fisher's z has no bound at 1: if many values came near it, some would pass it.
    if not beyond and n_near >= 20:
        return "r", "their values, which come near ±1 and never pass it"
    if not beyond and stop_at_zero(recording.values for recording in recordings[:_SAMPLE]):
        return "r", "their values, from 0 to 1"  # they are neither, which the check will say
    evidence = f"values pass ±1 in {some(beyond, 4)}" if beyond else "few values come near ±1"
    raise InputError(
        f"The {what} could hold Pearson's r or Fisher's z: their diagonal is {diagonal}, "
        f"and {evidence}. Set the data option scale=r, scale=z or scale=covariance."
    )


def _correlations(matrix: np.ndarray, scale: str) -> np.ndarray:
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
            f"holds {matrix[row, column]:g} in row {row + 1}, column {column + 1}, which cannot be "
            f"{what}. Test statistics, distances and fibre counts cannot be used."
        )
    matrix = np.tanh(matrix) if scale == "z" else matrix.clip(-1, 1)
    np.fill_diagonal(matrix, 1)
    return matrix


def _diagonal(matrix: np.ndarray) -> str:
    """Describe the diagonal of the regions that have edges."""
    connected = np.count_nonzero(matrix, axis=1) > (np.diag(matrix) != 0)
    diagonal = np.diag(matrix)[connected] if connected.any() else np.diag(matrix)
    if np.isnan(diagonal).all():
        return "missing"
    for kind, value in (("unit", 1), ("zero", 0)):
        if (np.abs(diagonal - value) <= _ROUNDING * value + 1e-12).all():
            return kind
    # arctanh(1) is infinite; tools that clip r first leave one large value instead.
    if not np.isfinite(diagonal).all() or (diagonal.min() > 2.5 and np.ptp(diagonal) < 1e-6):
        return "infinite"
    return "negative in places" if (diagonal < -_ROUNDING).mean() > 0.1 else "varying"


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
