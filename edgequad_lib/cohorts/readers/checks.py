"""The check after every reader: could these scans be a cohort of connectomes?"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from edgequad_lib.cohorts.columns import plain_name
from edgequad_lib.cohorts.readers.context import Context
from edgequad_lib.cohorts.readers.grids import LONG_TABLES
from edgequad_lib.cohorts.readers.matrices import TANGENT, negativity, stop_at_zero
from edgequad_lib.cohorts.readers.table_files import role_of
from edgequad_lib.connectomes.scans import Scans
from edgequad_lib.errors import some

_NOT_BRAIN = re.compile(
    r"(mean)?(background|csf|(white|gr[ae]y)matter|wmmean|(trans|rot)[xyz]|framewisedisplacement).*"
    r"|unknown|global(signal.*)?|[tr][xyz]|roll|pitch|yaw|mot(ion)?\d+|rmsd|.*dvars|cosine\d+"
    r"|[atcw]compcor\d*|motionoutlier\d*|nonsteadystate.*|effectof.*|realignment|scrubbing|qc[a-z]*"
    r"|run(id|number)?|task|scan|trial"
)
_IN_COMPANY = {"x", "y", "z", "wm", "gs", "ds", "dl", "dp"}  # alone, these could be regions
_SUBJECTS, _REGIONS = 24, 200  # how much of the cohort is looked at
_REMEDY = "Give time series, or whole matrices of Pearson's r or Fisher's z."
_INDEFINITE = "The matrices are not positive semi-definite, as correlations are."


@lru_cache(4)  # most files have the same header
def not_brain(names: tuple[str, ...]) -> list[str]:
    """Return the column names that stand for a confound, a covariate or the background."""
    plain = {name: plain_name(name) for name in names}
    strangers = {key for key in plain.values() if role_of(key) not in ("", "id", "split")}
    strangers -= {"y", "center", "centre"}  # these could be regions
    if confounds := set(filter(_NOT_BRAIN.fullmatch, plain.values())):
        strangers |= confounds | _IN_COMPANY
    return [name for name, key in plain.items() if key in strangers]


def are_region_names(names: tuple[str, ...]) -> bool:
    """Tell names of regions from a count such as ``t1 t2 t3``, which could number anything."""
    return len({name.strip("0123456789.-+_ ") for name in names}) > 2


def objections(scans: Scans, context: Context, *, extracted: bool) -> Iterator[str]:
    """Yield each reason why the scans cannot be brain connectivity.

    The columns of series that were ``extracted`` from images here are known to be regions.
    """
    if (size := len(scans.regions)) < 4:
        yield f"{size} regions are too few for a connectome. {LONG_TABLES}"
        return
    sample = scans.arrays[:: max(1, len(scans) // _SUBJECTS)]
    with np.errstate(all="ignore"):
        parts = (np.corrcoef(a[:, :_REGIONS].T) if scans.series else a[:_REGIONS] for a in sample)
        networks = np.nan_to_num([part[:, :_REGIONS] for part in parts]).astype(float)
    edges = networks[:, *np.triu_indices(networks.shape[1], 1)]
    if not scans.series:
        yield from _odd_matrices(networks, edges)
    elif not extracted:
        yield from _odd_columns(sample, scans, context)
    fixed = (np.ptp(edges, axis=0) < 1e-6) & (edges[0] != 0)
    if len(sample) >= 5 and fixed.sum() >= networks.shape[1] / 2:
        yield (
            f"{fixed.mean():.0%} of the edges have the same value in every subject. The files may "
            "be copies of one scan, a group mean or a design matrix, or vectors with a diagonal."
        )


def _odd_columns(sample: Sequence[np.ndarray], scans: Scans, context: Context) -> Iterator[str]:
    """Look for columns that count or describe, and for head motion."""
    counting = _counting(sample) if len(sample) >= 3 else np.zeros(scans.n_regions, bool)
    slow, (brief, lasting) = drifting(sample) & ~counting, _memory(sample)
    if slow.mean() > 0.5 and len(slow) in (6, 12, 24):
        yield f"The {len(slow)} columns drift like head motion. Choose other files with files."
        return
    # In series that were not detrended, all regions drift somewhat.
    if slow.all() or np.median(lasting[~slow]) > 0.15:
        if slow.any():
            context.warnings.append("The series drift slowly. Were they detrended or filtered?")
        slow[:] = False
    if slow.any():  # then one that drifts a little less is of their kind
        slow |= (brief > 0.85) & (lasting > 0.15) & ~counting
    slow |= (brief > max(0.85, np.median(brief) + 0.5)) & ~counting  # far smoother than the rest
    out_of_scale = _out_of_scale(sample) & ~counting & ~slow
    if not (is_odd := counting | slow | out_of_scale).any():
        return
    places = np.array(context.options.chosen_columns() or [], int) + 1
    if len(places) != scans.n_regions:
        places = np.arange(scans.n_regions) + 1
    findings = []
    for marked, what in (
        (counting, "is constant, rises evenly or holds whole numbers, as an age or a time does"),
        (slow, "drifts as head motion does, unlike the other columns"),
        (out_of_scale, "varies far more, or far less, than the others, as a confound may"),
    ):
        if listed := some(f"{places[n]} ({scans.regions[n]!r})" for n in np.flatnonzero(marked)):
            findings.append(f"column {listed} {what}")
    # Confounds come in a block, and some of them may look like regions.
    first, last = np.flatnonzero(is_odd)[[0, -1]]
    if is_odd[first : last + 1].mean() >= 0.5:
        is_odd[first : last + 1] = True
    yield (
        f"In every subject, {'; '.join(findings)}. Leave out every confound: pick the regions with "
        f"the data option columns, as in {_ranges(places[~is_odd]) or '1-116'}."
    )


def _ranges(numbers: np.ndarray) -> str:
    """Write rising numbers as the option ``columns`` takes them.

    >>> _ranges(np.array([1, 2, 3, 5, 8, 9]))
    '1-3+5+8-9'
    """
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if numbers.size else []
    return "+".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def _counting(sample: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the columns that are a straight line, or whole numbers among fractions, in everyone."""
    whole = np.array([(series == series.round()).all(axis=0) for series in sample])
    steps = [np.diff(series.astype(float), axis=0) for series in sample]
    straight = np.array([np.ptp(s, axis=0) <= 0.01 * np.abs(s.mean(axis=0)) for s in steps])
    nonzero = np.mean([series.any(axis=0) for series in sample], axis=0) > 0.25
    return (straight | (whole & (whole.mean() < 0.5))).all(axis=0) & nonzero


def _out_of_scale(sample: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the columns that are in other units than most, in each of at least five subjects."""
    spreads = np.array([series.std(axis=0, dtype=float) for series in sample])
    ratios = spreads / np.maximum(np.median(spreads, axis=1, keepdims=True), 1e-30)

    def beyond(factor: float) -> np.ndarray:
        small, large = (ratios > 1e-6) & (ratios < 1 / factor), (ratios > factor) & (ratios < 1e20)
        return small.all(axis=0) | large.all(axis=0)

    # Once one column is far off, those that are less far off are of its kind.
    return beyond(5) & (len(sample) >= 5 and beyond(20).any())


def drifting(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Mark the columns that drift as motion parameters do. Brain signals soon forget their past."""
    brief, lasting = _memory(arrays)
    return (brief > 0.85) & (lasting > 0.3)


def _memory(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return each column's median autocorrelation over one volume, and over a tenth of the scan."""

    def autocorrelation(array: np.ndarray, lag: int) -> np.ndarray:
        moves = array - array.mean(axis=0, dtype=float)
        return (moves[lag:] * moves[:-lag]).sum(axis=0) / ((moves**2).sum(axis=0) + 1e-30)

    long_enough = [array for array in arrays if len(array) >= 30]
    lags = [(autocorrelation(a, 1), autocorrelation(a, len(a) // 10)) for a in long_enough]
    return np.median(lags or np.zeros((1, 2, arrays[0].shape[1])), axis=0)


def _odd_matrices(networks: np.ndarray, edges: np.ndarray) -> Iterator[str]:
    """Look for values and eigenvalues that no correlations have, and name what they may be."""
    mean, chance = edges.mean(axis=0), edges.std(axis=0).mean() / np.sqrt(len(edges))
    if len(edges) >= 8 and np.abs(mean).mean() < 0.25 * chance:
        yield f"The subjects' mean of every edge is nearly zero, {TANGENT}"
    # Rounding to two decimals gives a singular matrix small negative eigenvalues.
    tolerance = 0.03 if np.allclose(edges, edges.round(2), rtol=0, atol=1e-6) else 0.01
    negative = np.median([negativity(matrix) for matrix in networks[:8]])
    if negative >= tolerance or np.median(edges) >= 0.9999:  # tanh makes ones of large values
        yield f"{_INDEFINITE} {_cause_of_negative_eigenvalues(networks[0], edges)}"
    elif stop_at_zero(networks):
        yield (
            "The matrices have many values near zero and none below it, unlike correlations. They "
            f"look like fibre counts, coherence, or absolute or thresholded values. {_REMEDY}"
        )
    elif _are_inverses(networks.mean(axis=0), mean, chance):
        yield (
            "The strongest edges, or the triangles that the edges form, are negative, as in "
            f"precision matrices, which are the inverses of covariances. {_REMEDY}"
        )


def _cause_of_negative_eigenvalues(network: np.ndarray, edges: np.ndarray) -> str:
    hollow = network - np.eye(len(network))
    centred = hollow - hollow.mean(axis=0) - hollow.mean(axis=1, keepdims=True) + hollow.mean()
    # Centred distances have no large positive eigenvalue, which any network of regions gives.
    if edges.min() >= 0 and np.median(edges) > 0.3 and np.linalg.eigvalsh(centred)[-1] < 0.6:
        return f"They look like distances, such as 1 − r. {_REMEDY}"
    if (saturated := (np.abs(edges) > 0.99).mean()) > 0.01:
        return (
            f"The values are too large for Fisher's z or r ({saturated:.0%} give an r past ±0.99), "
            f"as z statistics (FSLNets, AFNI's -zval) and binary graphs are. {_REMEDY}"
        )
    if (edges == 0).mean() > 0.25:
        return f"Many edges are zero, as in thresholded matrices or fibre counts. {_REMEDY}"
    return "They hold another measure, or the data option scale or triangle is set wrongly."


def _are_inverses(network: np.ndarray, edges: np.ndarray, chance: float) -> bool:
    """Tell the cohort's mean precision matrix from its mean correlation matrix.

    Regions that move together give correlations a few large eigenvalues, and their inverses a few
    small ones. So the eigenvalues are skewed to the right in the one, and to the left in the other.
    """
    if sum(edges[np.argsort(np.abs(edges))[-15:]] < 0) == 15:
        return True
    if len(network) < 10 or np.abs(edges).mean() < 2 * chance:
        return False
    deviations = np.linalg.eigvalsh(network) - 1
    return bool(np.mean(deviations**3) < -0.5 * np.mean(deviations**2) ** 1.5)
