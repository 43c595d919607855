"""Grids of numbers are recognised as series or matrices, checked, and joined into scans."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edgequad_lib.cohorts.readers import matrices
from edgequad_lib.cohorts.readers.filenames import Entry
from edgequad_lib.cohorts.readers.findings import Findings, count
from edgequad_lib.cohorts.readers.grids import Grid
from edgequad_lib.cohorts.readers.orientation import rows_are_time
from edgequad_lib.cohorts.readers.recordings import Recording
from edgequad_lib.cohorts.readers.request import Request
from edgequad_lib.cohorts.readers.settings import Reading
from edgequad_lib.errors import InputError

_SCALES = {"r": "Pearson's r", "z": "Fisher's z", "covariance": "covariances"}
_SENTINELS = (-999, -9999)


def interpret(
    recordings: Sequence[Recording],
    named: Entry,
    n_regions: int | None,
    request: Request,
    findings: Findings,
) -> tuple[str, list[Recording]]:
    """Turn grids into time-by-region series, or into correlation matrices.

    Parameters
    ----------
    named : Entry
        What the file names say.
    n_regions : int, optional
        The size of the atlas, if it is known.

    Returns
    -------
    kind : {"series", "matrix"}
    recordings : list of Recording
        The sound ones; the others are entered in ``findings``.
    """
    reading, max_regions = request.reading, request.selection.max_regions

    def each(step: Callable[[Grid], Grid]) -> None:
        nonlocal recordings
        sound = []
        for recording in recordings:
            with findings.checking(recording.subject, recording.source):
                sound.append(replace(recording, grid=step(recording.grid)))
        if not sound:
            findings.nobody_left()
        recordings = sound

    each(_two_dimensional)
    kind = _kind([recording.grid.values for recording in recordings], named, reading)
    if kind == "series":
        if reading.orientation != "auto":
            upright, evidence = reading.orientation == "time-by-region", "the data options"
        elif named.form != "plain" or named.path.suffix.lower() == ".nii":
            upright, evidence = named.form != "bnt", "the format"
        else:
            size = None if reading.columns else n_regions
            upright, evidence = rows_are_time([r.grid for r in recordings], size)
        layout = "rows are volumes" if upright else "rows are regions"
        findings.note(f"The files hold time series whose {layout}, going by {evidence}.")
        each(lambda g: g if upright else Grid(g.values.T, g.rows))
        each(lambda g: _series(_cropped(g, reading, max_regions, square=False), findings))
        return kind, list(recordings)

    each(lambda g: _matrix(_cropped(g, reading, max_regions, square=True)))
    arrays = [recording.grid.values for recording in recordings]
    diagonal = matrices.usual_diagonal(arrays)
    if reading.scale != "auto":
        scale, evidence = str(reading.scale), "the data options"
    elif named.scale:
        scale, evidence = named.scale, "the format" if named.form != "plain" else "their names"
    else:
        scale, evidence = matrices.work_out_scale(arrays, [r.source for r in recordings])
        each(lambda g: Grid(matrices.like_the_rest(g.values, diagonal), g.columns))
    change = {"r": "", "z": "; they were converted to r", "covariance": "; they were scaled to r"}
    findings.note(
        f"The files hold matrices of {_SCALES[scale]}, going by {evidence}{change[scale]}."
    )
    if diagonal != "unit":
        findings.note(f"Their diagonal was {diagonal}; it was set to 1.")
    each(lambda g: Grid(matrices.to_correlation(g.values, scale).astype(np.float32), g.columns))
    return kind, list(recordings)


def combine(
    recordings: Sequence[Recording], kind: str, findings: Findings
) -> dict[str, tuple[np.ndarray, float, float]]:
    """Join each subject's runs.

    Series are standardised and concatenated; matrices are averaged as Fisher's z.

    Returns
    -------
    dict
        By subject: the array, the mean motion, and the minutes of data; NaN where unknown.
    """
    by_subject = defaultdict(list)
    for recording in recordings:
        by_subject[recording.subject].append(recording)
    if several := sum(len(runs) > 1 for runs in by_subject.values()):
        how = "standardised and concatenated" if kind == "series" else "averaged as Fisher's z"
        findings.note(f"The runs or sessions of {count(several, 'subject')} were {how}.")
    joined = {}
    for subject, runs in by_subject.items():
        arrays = [run.grid.values for run in runs]
        if len(runs) == 1:
            array = arrays[0]
        elif kind == "series":
            array = np.concatenate([_standardised(array) for array in arrays])
        else:
            z = np.arctanh(np.array(arrays, dtype=float).clip(-1 + 1e-7, 1 - 1e-7))
            array = np.tanh(z.sum(axis=0) / np.count_nonzero(z, axis=0).clip(1))
        array = np.ascontiguousarray(array, dtype=np.float32)
        if kind == "matrix":
            np.fill_diagonal(array, 1)
        motion = np.average([run.motion for run in runs], weights=list(map(len, arrays)))
        minutes = sum(run.seconds * len(run.grid.values) for run in runs) / 60
        joined[subject] = array, float(motion), minutes
    return joined


def _standardised(series: np.ndarray) -> np.ndarray:
    centred = series - series.mean(axis=0, dtype=float)
    varies = np.ptp(series, axis=0) > 0
    return np.divide(centred, centred.std(axis=0), out=np.zeros_like(centred), where=varies)


def _two_dimensional(grid: Grid) -> Grid:
    if min(grid.values.shape) < 2:
        raise InputError(
            f"has the wrong size: {' × '.join(map(str, grid.values.shape))}, a single row or "
            "column. It may be truncated; a vector of edges needs the data option triangle."
        )
    return grid


def _kind(arrays: list[np.ndarray], named: Entry, reading: Reading) -> str:
    if reading.kind != "auto":
        return reading.kind
    if named.form != "plain":
        return named.kind
    rows, columns = Counter(array.shape for array in arrays).most_common(1)[0][0]
    # A matrix that lost or gained a row is still symmetric in its corner.
    corners = [a[: min(a.shape), : min(a.shape)] for a in arrays[:: max(1, len(arrays) // 20)]]
    symmetric = [matrices.looks_like_matrix(corner) and corner.any() for corner in corners]
    if 2 * sum(symmetric) > len(symmetric):
        return "matrix"
    if 2 * sum(array.shape[0] == array.shape[1] for array in arrays) <= len(arrays):
        return "series"
    if any(symmetric) or named.kind == "matrix":
        return "matrix"
    if named.kind == "series" or reading.orientation != "auto":
        return "series"
    raise InputError(
        f"The files are square ({rows} × {columns}) but asymmetric, so they are not correlation "
        "matrices. If they are time series, set the data option kind=series."
    )


def _cropped(grid: Grid, reading: Reading, max_regions: int, *, square: bool) -> Grid:
    if (span := reading.span()) is not None:
        if span.stop > grid.values.shape[1]:
            raise InputError(
                f"has {grid.values.shape[1]} regions, too few for columns={reading.columns}."
            )
        rows = span if square and len(grid.values) == grid.values.shape[1] else slice(None)
        grid = Grid(grid.values[rows, span], grid.columns[span], grid.rows[rows])
    if grid.values.shape[1] > max_regions:
        raise InputError(
            f"has {grid.values.shape[1]} regions, past the limit of {max_regions}. "
            "Check the data option orientation, or raise max_regions."
        )
    return grid


def _matrix(grid: Grid) -> Grid:
    values = grid.values
    if grid.rows != grid.columns and sorted(grid.rows) == sorted(grid.columns):
        values = values[[grid.rows.index(name) for name in grid.columns]]
    return Grid(matrices.symmetric(values), grid.columns or grid.rows)


def _series(grid: Grid, findings: Findings) -> Grid:
    """Check the values. Regions that are missing throughout become flat."""
    with np.errstate(over="ignore"):
        values = grid.values.astype(np.float32)
    if len(values) > 2 and matrices.looks_like_matrix(values) and np.ptp(values) != 0:
        raise InputError("holds a symmetric matrix, where time series are expected.")
    missing = np.isnan(values) | np.isin(values, _SENTINELS)
    if missing.all():
        raise InputError("holds only missing values.")
    empty, censored = missing.all(axis=0), missing.all(axis=1)
    stray = np.isnan(values) | np.isinf(values)
    if (missing & ~stray).any():  # a sentinel, unless the signal itself runs near that value
        others = np.where(missing | stray, 0, np.abs(values)).max(axis=0)
        stray |= missing & (others < 500)
    if (places := np.argwhere(stray & ~empty & ~np.reshape(censored, (-1, 1)))).size:
        volume, region = places[0]
        raise InputError(
            f"has a missing or infinite value ({values[volume, region]:g}) at volume {volume + 1}, "
            f"region {region + 1}. Only whole regions or whole volumes may be missing."
        )
    if censored.any():
        findings.note("Volumes that are missing in every region were dropped as censored.")
    values[:, empty] = 0
    return Grid(values[~censored], grid.columns)
