"""Each configuration's test scores on bootstrap resamples of its cohort.

The resamples depend only on who is in the cohort. So two configurations that were run on different
machines can be compared subject by subject later, from a table that lists no subject.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.statistics import (
    ALPHA,
    Estimate,
    effective_share,
    resample_counts,
    resampled_error,
    resampled_t,
    t_estimate,
)
from edgequad_lib.reports.formats import METRICS

N_RESAMPLES = 200


def weighted_scores(
    targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Score the same predictions on many resamples at once.

    Parameters
    ----------
    targets : ndarray of shape (n_subjects,)
        Class numbers, or the values of a regression's target.
    predictions : ndarray of shape (n_subjects, n_classes), or (n_subjects, 1) in a regression
    counts : ndarray of shape (n_subjects, n_resamples)
        How often each subject is in each resample.

    Returns
    -------
    dict of ndarray of shape (n_resamples,)
        ``auc`` and ``accuracy``, or ``mae``, ``r`` and ``r2``. An undefined score is missing.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        if (n_classes := predictions.shape[1]) == 1:
            return _weighted_errors(targets, predictions[:, 0], counts / counts.sum(axis=0))
        scored = [1] if n_classes == 2 else range(n_classes)
        aucs = [
            np.divide(*_wins_and_pairs(targets == k, predictions[:, k], counts)) for k in scored
        ]
        right = predictions.argmax(axis=1) == targets
        return {"auc": np.mean(aucs, axis=0), "accuracy": right @ counts / counts.sum(axis=0)}


def weighted_within_site(
    targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray, sites: np.ndarray
) -> np.ndarray:
    """Return the within-site AUC, or r, of each resample. See :func:`weighted_scores`."""
    parts = [(targets[h], predictions[h], counts[h]) for h in _rows_of_each(sites)]
    with np.errstate(invalid="ignore", divide="ignore"):
        if (n_classes := predictions.shape[1]) == 1:
            product, *squares = np.sum([_centred_sums(y, p[:, 0], n) for y, p, n in parts], axis=0)
            return product / np.sqrt(np.prod(squares, axis=0))
        aucs = [
            np.divide(*np.sum([_wins_and_pairs(y == k, p[:, k], n) for y, p, n in parts], axis=0))
            for k in ([1] if n_classes == 2 else range(n_classes))
        ]
        return np.mean(aucs, axis=0)


def _rows_of_each(values: np.ndarray) -> Iterable[np.ndarray]:
    return pd.Series(values).groupby(values).indices.values()


def _centred_sums(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Return the sum of products, and the two sums of squares, about each resample's means."""
    sizes = counts.sum(axis=0).clip(min=1)
    a, b = (values[:, None] - values @ counts / sizes for values in (first, second))
    return [(product * counts).sum(axis=0) for product in (a * b, a * a, b * b)]


def _wins_and_pairs(
    positive: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count the pairs in which the positive subject is higher, and all pairs. A tie counts half."""
    negatives = np.flatnonzero(~positive)[np.argsort(values[~positive])]
    # Row k counts the draws of the k lowest negatives.
    lowest = np.zeros((len(negatives) + 1, counts.shape[1]))
    np.cumsum(counts[negatives], axis=0, out=lowest[1:])
    below = np.searchsorted(values[negatives], values[positive], side="left")
    below_or_tied = np.searchsorted(values[negatives], values[positive], side="right")
    positives = counts[positive]
    wins = np.einsum("ij,ij->j", positives, lowest[below] + lowest[below_or_tied]) / 2
    return wins, positives.sum(axis=0) * lowest[-1]


def _weighted_errors(
    targets: np.ndarray, predicted: np.ndarray, shares: np.ndarray
) -> dict[str, np.ndarray]:
    def covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = a - a[0], b - b[0]  # so that equal values give exactly zero
        return (a * b) @ shares - (a @ shares) * (b @ shares)

    def variance(values: np.ndarray) -> np.ndarray:
        """Missing where a resample's values are all the same, up to rounding."""
        spread = covariance(values, values)
        return np.where(spread > 1e-10 * values.var(), spread, np.nan)

    errors = predicted - targets
    return {
        "mae": np.abs(errors) @ shares,
        "r": covariance(targets, predicted) / np.sqrt(variance(targets) * variance(predicted)),
        "r2": 1 - np.square(errors) @ shares / variance(targets),
    }


class Resamples:
    """The bootstrap resamples that all configurations on one cohort share.

    They are seeded by every subject's id and label together. Somebody who has only the published
    scores therefore does not know who was drawn, and cannot solve for one subject's result.

    Parameters
    ----------
    subjects : DataFrame
        Indexed by id, with ``label`` or ``target``, and ``group`` if some subjects belong together.
    """

    def __init__(self, subjects: pd.DataFrame) -> None:
        subjects = subjects.sort_index()
        self.ids = subjects.index
        self.groups = pd.factorize(subjects.get("group", self.ids))[0]
        outcomes = subjects["target" if "target" in subjects else "label"]
        cohort = list(self.ids), outcomes.tolist(), self.groups.tolist()
        drawn = resample_counts(self.groups, N_RESAMPLES, seed=int(_digest(cohort), 16))
        self.digest = hashlib.sha256(drawn.astype("<i8").tobytes()).hexdigest()
        # The first column is the cohort itself.
        self.counts = np.ascontiguousarray(np.column_stack([np.ones(len(subjects)), drawn.T]))

    def rows(
        self, fits: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]
    ) -> Iterator[dict[str, Any]]:
        """Yield a row of ``resamples.csv`` for each metric, without the configuration's settings.

        Parameters
        ----------
        fits : iterable of (positions, targets, predictions)
            The test part of each of a configuration's fits, in the order of seed and fold. The
            positions are those of its subjects in ``ids``.
        """
        parts, scores = [], []
        for positions, targets, predictions in fits:
            parts.append(positions)
            scores.append(weighted_scores(targets, predictions, self.counts[positions]))
        design = {
            "pairing": _digest([self.digest, [np.sort(part).tolist() for part in parts]])[:12],
            "fits": len(parts),
            "units": len(np.unique(self.groups[np.concatenate(parts)])),
            "share": round(effective_share(parts, len(self.ids)), 4),
        }
        for metric in scores[0]:
            values = np.array([fit[metric] for fit in scores])
            defined = np.isfinite(values)
            with np.errstate(invalid="ignore"):
                means = np.where(defined, values, 0).sum(axis=0) / defined.sum(axis=0)
            if np.isfinite(means[0]):
                numbers = {"by_fit": _text(values[:, 0], 6), "resampled": _text(means[1:], 4)}
                yield {"metric": metric, **design, "score": round(means[0], 6), **numbers}

    def within_site(
        self, positions: np.ndarray, targets: np.ndarray, predictions: np.ndarray, sites: np.ndarray
    ) -> dict[str, float]:
        """Return the standard ``error`` of a within-site score, and the ``units`` behind it."""
        scores = weighted_within_site(targets, predictions, self.counts[positions], sites)
        return self._error(positions, scores)

    def estimate(self, positions: np.ndarray, scores: np.ndarray) -> Estimate:
        """Estimate a score of the subjects at ``positions``, given on each column of counts."""
        found = self._error(positions, scores)
        return t_estimate(float(scores[0]), found["error"], int(found["units"]))

    def _error(self, positions: np.ndarray, scores: np.ndarray) -> dict[str, float]:
        weights = np.bincount(positions)
        share = weights.sum() ** 2 / np.square(weights).sum() / len(self.ids)
        error = resampled_error(scores[:1], scores[1:], share)
        return {"error": error, "units": len(np.unique(self.groups[positions]))}


def own_score(row: Any, alpha: float = ALPHA) -> Estimate:
    """Estimate a configuration's mean test score, from its row of ``resamples.csv``."""
    scores = _numbers(row["by_fit"]), _numbers(row["resampled"])
    estimate = resampled_t(*scores, row["share"], row["units"], alpha)
    return METRICS[row["metric"]].within_limits(estimate)


def difference(first: Any, second: Any) -> Estimate:
    """Estimate one configuration's score minus another's, from their rows of ``resamples.csv``.

    The rows must have the same ``pairing``, which means the same resamples and test parts. If they
    do not, the estimate is missing.
    """
    if (first["pairing"], first["metric"]) != (second["pairing"], second["metric"]):
        return Estimate(np.nan, np.nan, np.nan, np.nan, 0)
    by_fit = _numbers(first["by_fit"]) - _numbers(second["by_fit"])
    resampled = _numbers(first["resampled"]) - _numbers(second["resampled"])
    return resampled_t(by_fit, resampled, first["share"], first["units"])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _text(values: np.ndarray, digits: int) -> str:
    return " ".join([f"{value:.{digits}g}" for value in values.tolist()])


def _numbers(text: str) -> np.ndarray:
    return np.array(str(text).split(), float)
