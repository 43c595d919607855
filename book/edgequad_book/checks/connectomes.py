"""The checks of Lab 1: From voxels to a connectome."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression

from edgequad_book.checks.verdicts import Attempt, call, check, compare, forbid, require_shape


def _signals(n_volumes: int, n_regions: int) -> np.ndarray:
    """Return correlated columns that differ in their means and in their variances."""
    rng = np.random.default_rng(0)
    mixed = rng.normal(size=(n_volumes, n_regions)) @ rng.normal(size=(n_regions, n_regions))
    return mixed + rng.uniform(5, 20, n_regions)


def _residuals(columns: np.ndarray, regressors: np.ndarray, constant: bool = True) -> np.ndarray:
    fitted = LinearRegression(fit_intercept=constant).fit(regressors, columns)
    return columns - fitted.predict(regressors)


@check
def region_signals(attempt: Attempt) -> str:
    labels = np.array([2, 0, 1, 2, 0, 2, 1, 2, 0])
    voxels = _signals(7, len(labels))
    answer = call(attempt, voxels, labels)
    require_shape(answer, (7, 3), "Return a row for each volume and a column for each region.")
    regions = pd.DataFrame(voxels.T).groupby(labels)
    means = regions.mean().to_numpy().T
    slips = {
        "Take the mean of a region's voxels, not the sum.": regions.sum().T,
        "Take the mean of a region's voxels, not the median.": regions.median().T,
        "Put the regions in the order of their numbers.": means[:, pd.unique(labels)],
    }
    hint = "Column r is the mean of the voxels whose label is r. Regions differ in size."
    compare(answer, means, hint, slips)
    return "each column is the mean of one region's voxels."


@check
def connectome(attempt: Attempt) -> str:
    forbid(attempt, "corrcoef")
    signals = _signals(30, 5)
    answer = call(attempt, signals)
    require_shape(answer, (5, 5), "Correlate the regions (columns), not the volumes (rows).")
    expected, scaled = np.corrcoef(signals.T), signals / signals.std(axis=0)
    slips = {
        "These are covariances. Scale each column to variance 1.": np.cov(signals.T, ddof=0),
        "Subtract each column's mean.": scaled.T @ scaled / 30,
        "These are cosines. Subtract each column's mean.": 1 - cdist(*[signals.T] * 2, "cosine"),
        "Divide the product by the number of volumes, T.": expected * 30,
        "Your standard deviation divides by T, so divide the product by T too.": expected * 30 / 29,
        "Your standard deviation divides by T - 1, so the product must too.": expected * 29 / 30,
    }
    hint = "Give each column its own mean of 0 and variance of 1. The diagonal should then be 1."
    compare(answer, expected, hint, slips)
    return "this equals np.corrcoef."


@check
def clean(attempt: Attempt) -> str:
    columns = _signals(30, 5)
    signals, motion = columns[:, 1:], columns[:, :1]
    answer = call(attempt, signals, motion[:, 0])
    require_shape(answer, signals.shape, "Return the signals, not the slopes.")
    expected, means = _residuals(signals, motion), signals.mean(axis=0)
    slips = {
        "Include a constant column in the fit.": _residuals(signals, motion, constant=False),
        "This is the fitted part. Return what is left without it.": signals - expected,
        "You removed the constant, but not the motion.": signals - means,
        "Remove the constant too, so that each column's mean is 0.": expected + means,
    }
    hint = "Fit the motion and the constant together, to each column, and subtract that fit."
    compare(answer, expected, hint, slips)
    return "the signals are now uncorrelated with the motion."


@check
def partial_correlation(attempt: Attempt) -> str:
    signals = _signals(40, 6)
    precision = np.linalg.inv(np.corrcoef(signals.T))
    for i, j in (1, 3), (4, 0):
        answer = call(attempt, signals, i, j)
        require_shape(answer, (), "Return one number.")
        expected = -precision[i, j] / np.sqrt(precision[i, i] * precision[j, j])
        pair, others = signals[:, [i, j]], np.delete(signals, [i, j], axis=1)
        left, uncentred = _residuals(pair, others), _residuals(pair, others, constant=False)
        slips = {
            "This is the plain correlation. First regress the others out.": _correlation(*pair.T),
            "Include a constant among the regressors.": _correlation(*uncentred.T),
            "Regress the others out of region j too.": _correlation(left[:, 0], pair[:, 1]),
            "Regress the others out of region i too.": _correlation(pair[:, 0], left[:, 1]),
            "This is the covariance of what is left. Return its correlation.": np.cov(left.T)[0, 1],
            "The sign is wrong. Only the formula with the inverse has a minus.": -expected,
        }
        hint = "The regressors are a constant and every region except i and j."
        compare(answer, expected, hint, slips)
    return "the regressions agree with the inverse."


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1])


@check
def identify(attempt: Attempt, first_halves: np.ndarray, second_halves: np.ndarray) -> str:
    # Rows of different means and scales, on which the measures of similarity disagree.
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(32, 15)) * rng.uniform(0.2, 5, (32, 1)) + rng.normal(0, 3, (32, 1))
    first, second = rows[:12], rows[12:]
    answer = call(attempt, first, second)
    require_shape(answer, (len(second),), "Give one answer for each row of second.")
    correlations = 1 - cdist(second, first, "correlation")
    slips = {
        "Compare by correlation, not by distance.": cdist(second, first).argmin(axis=1),
        "Compare by correlation, not by the dot product.": (second @ first.T).argmax(axis=1),
        "These are cosines. Subtract each row's mean.": cdist(second, first, "cosine").argmin(1),
        "These are covariances. Scale each row.": (correlations * first.std(axis=1)).argmax(axis=1),
        "Take the highest correlation, not the lowest.": correlations.argmin(axis=1),
        "Keep the sign: opposite rows are not alike.": np.abs(correlations).argmax(axis=1),
        "Return the row's number, not its correlation.": correlations.max(axis=1),
    }
    hint = "Correlate each row of second with every row of first, and take the highest."
    compare(answer, correlations.argmax(axis=1), hint, slips)

    n = len(first_halves)
    found = np.mean(call(attempt, first_halves, second_halves) == np.arange(n))
    return f"you recognised {found:.0%} of the subjects, where guessing finds {1 / n:.0%}."
