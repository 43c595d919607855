"""Intervals and tests for scores: over splits that share subjects, and over resampled subjects."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

ALPHA = 0.05
NO_DIFFERENCE = "no detectable difference"
TOO_FEW = "too few splits to tell"


class Estimate(NamedTuple):
    """A mean, its interval, and the p-value of its being zero.

    ``units`` counts what the interval rests on: splits, sites, subjects or groups of subjects.
    """

    mean: float
    low: float
    high: float
    p: float
    units: int


def corrected_t(values: ArrayLike, test_over_train: float, alpha: float = ALPHA) -> Estimate:
    """Estimate a mean over splits, with the variance of Nadeau and Bengio (2003).

    The squared standard error of ``J`` values with variance ``s²`` is taken to be
    ``(1 / J + test_over_train) s²``. The second term stands for the subjects that splits share,
    and no number of splits removes it.

    Parameters
    ----------
    values : array-like of shape (n_splits,)
        Usually differences between two models' scores. Missing ones are left out.
    test_over_train : float
        The size of a test part over that of a training part. At 0 this is Student's test.
    alpha : float
        The interval covers ``1 - alpha``.

    Returns
    -------
    Estimate
        One value gives no interval and no p-value. Nor do equal values give an interval; their
        p-value is then that of the sign test.
    """
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if (count := len(values)) < 2:
        return Estimate(float(values[0]) if count else np.nan, np.nan, np.nan, np.nan, count)
    mean, spread = float(values.mean()), float(values.std(ddof=1))
    if spread < 1e-12:
        return Estimate(mean, np.nan, np.nan, 2.0 ** (1 - count) if abs(mean) > 1e-12 else 1, count)
    error = spread * (1 / count + test_over_train) ** 0.5
    reach = float(special.stdtrit(count - 1, 1 - alpha / 2)) * error
    p = float(2 * special.stdtr(count - 1, -abs(mean) / error))
    return Estimate(mean, mean - reach, mean + reach, p, count)


def resample_counts(groups: ArrayLike, n_resamples: int, seed: int = 0) -> np.ndarray:
    """Draw bootstrap resamples of a cohort, and count how often each subject is in each.

    Parameters
    ----------
    groups : array-like of shape (n_subjects,)
        Subjects who share a value are drawn together. Give unrelated subjects different values.
    n_resamples : int
    seed : int

    Returns
    -------
    ndarray of shape (n_resamples, n_subjects)

    Examples
    --------
    >>> resample_counts(["twins", "twins", "b", "c"], n_resamples=2).tolist()
    [[1, 1, 1, 1], [2, 2, 0, 1]]
    """
    group_of, names = pd.factorize(np.asarray(groups))
    # Unlike a Generator, RandomState gives the same numbers in every version of NumPy.
    rng = np.random.RandomState(np.random.MT19937(seed))
    drawn = rng.randint(len(names), size=(n_resamples, len(names)), dtype=np.int64)
    counts = np.array([np.bincount(row, minlength=len(names)) for row in drawn])
    return counts[:, group_of]


def score_intervals(
    score: Callable[[np.ndarray, np.ndarray], Mapping[str, float]],
    targets: np.ndarray,
    predictions: np.ndarray,
    groups: ArrayLike | None = None,
    n_resamples: int = 1000,
) -> pd.DataFrame:
    """Score one fitted model on subjects that it never saw, with 95% bootstrap intervals.

    The intervals cover the luck of the draw of these subjects. The model is taken as given, so
    they say nothing about a model that is trained afresh.

    Parameters
    ----------
    score : callable
        Gives named scores from targets and predictions, as a task's ``score`` does.
    targets : ndarray of shape (n_subjects,)
    predictions : ndarray of shape (n_subjects, ...)
    groups : array-like of shape (n_subjects,), optional
        Subjects who share a value are resampled together.
    n_resamples : int

    Returns
    -------
    DataFrame
        A row for each metric: ``metric, score, low, high, n``. The limits are missing if the score
        is the same in every resample, as a perfect one is, or undefined in most of them.

    Examples
    --------
    >>> def error(targets, predictions):
    ...     return {"error": np.abs(targets - predictions).mean()}
    >>> score_intervals(error, np.zeros(100), np.linspace(0, 2, 100)).round(1)
      metric  score  low  high    n
    0  error    1.0  0.9   1.1  100
    """
    everyone = np.arange(len(targets))
    counts = resample_counts(everyone if groups is None else groups, n_resamples)
    drawn = (np.repeat(everyone, row) for row in counts)
    resampled = pd.DataFrame([score(targets[rows], predictions[rows]) for rows in drawn])
    informative = (resampled.std() > 1e-12) & (resampled.count() > n_resamples / 2)
    table = {
        "score": pd.Series(score(targets, predictions)),
        "low": resampled.quantile(ALPHA / 2).where(informative),
        "high": resampled.quantile(1 - ALPHA / 2).where(informative),
        "n": len(targets),
    }
    return pd.DataFrame(table).reset_index(names="metric")


def resampled_t(
    by_fit: ArrayLike, resampled: ArrayLike, share: float, units: int, alpha: float = ALPHA
) -> Estimate:
    """Estimate a mean score over fits, or a mean difference, from resamples of the subjects.

    The squared standard error is ``max(B, F) + share * B``. ``B`` is the variance over bootstrap
    resamples, which is the luck of the test subjects. ``F`` is the variance over fits divided by
    their number; it exceeds ``B`` when training is erratic. The last term allows for the luck of
    the training subjects, which the fits have in common and no resample of predictions can see. It
    is taken to be as large as that of testing the whole cohort once.

    Parameters
    ----------
    by_fit : array-like of shape (n_fits,)
        Each fit's score, or the difference between two models' scores on each split.
    resampled : array-like of shape (n_resamples,)
        The mean of ``by_fit``, worked out again on each resample of the cohort.
    share : float
        The effective share of the cohort that was tested: see :func:`effective_share`.
    units : int
        How many different subjects, or groups of subjects, were tested.
    alpha : float
        The interval covers ``1 - alpha``.
    """
    by_fit = np.asarray(by_fit, float)
    by_fit = by_fit[np.isfinite(by_fit)]
    mean = float(by_fit.mean()) if len(by_fit) else np.nan
    return t_estimate(mean, resampled_error(by_fit, resampled, share), units, alpha)


def resampled_error(by_fit: np.ndarray, resampled: ArrayLike, share: float) -> float:
    """Return the standard error that :func:`resampled_t` describes."""
    resampled = np.asarray(resampled, float)
    resampled = resampled[np.isfinite(resampled)]
    if not len(by_fit) or len(resampled) < 2:
        return np.nan
    bootstrap = float(resampled.var(ddof=1))
    between_fits = float(by_fit.var(ddof=1)) / len(by_fit) if len(by_fit) > 1 else 0.0
    return float((max(bootstrap, between_fits) + share * bootstrap) ** 0.5)


def t_estimate(mean: float, error: float, units: int, alpha: float = ALPHA) -> Estimate:
    """Return Student's interval and p-value for a mean with a known standard error."""
    if units < 2 or np.isnan(error):
        return Estimate(mean, np.nan, np.nan, np.nan, units)
    if error < 1e-12:
        return Estimate(mean, np.nan, np.nan, 1.0 if abs(mean) < 1e-12 else np.nan, units)
    reach = float(special.stdtrit(units - 1, 1 - alpha / 2)) * error
    p = float(2 * special.stdtr(units - 1, -abs(mean) / error))
    return Estimate(mean, mean - reach, mean + reach, p, units)


def bounded(estimate: Estimate, least: float, greatest: float) -> Estimate:
    """Redraw a symmetric interval on the logit scale, for a score that lies between two limits.

    A score near a limit is less certain on its other side, so cutting the interval at the limit
    would overstate it. This is the delta method. For a correlation the logit is Fisher's z.

    Examples
    --------
    >>> [round(end, 2) for end in bounded(Estimate(0.9, 0.75, 1.05, 0.0, 40), 0, 1)[1:3]]
    [0.63, 0.98]
    """
    width = greatest - least
    share = (estimate.mean - least) / width
    if not 0 < share < 1:
        return estimate._replace(low=np.nan, high=np.nan)
    reach = (estimate.high - estimate.mean) / (width * share * (1 - share))
    low, high = least + width * special.expit(special.logit(share) + np.array([-reach, reach]))
    return estimate._replace(low=float(low), high=float(high))


def effective_share(test_parts: Sequence[np.ndarray], n_subjects: int) -> float:
    """Return the effective number of tested subjects, as a share of the cohort.

    Subjects who are tested more often than others weigh more in a mean over fits, and the mean
    is then as noisy as that of fewer subjects of equal weight (Kish's effective sample size).

    Examples
    --------
    >>> effective_share([np.array([0, 1]), np.array([2, 3])], n_subjects=4)  # two folds
    1.0
    >>> effective_share([np.array([0, 1]), np.array([0, 1])], n_subjects=4)  # one part, twice
    0.5
    """
    weights = np.zeros(n_subjects)
    for rows in test_parts:
        weights[rows] += 1 / len(rows)
    return float(weights.sum() ** 2 / np.square(weights).sum() / n_subjects)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Adjust a family of p-values by Holm's (1979) method. A missing one is no test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def verdict(difference: float, p: float) -> str:
    """Put a difference and its adjusted p-value into words."""
    if np.isnan(p):
        return TOO_FEW
    if p > ALPHA:
        return NO_DIFFERENCE
    return "higher" if difference > 0 else "lower"


def average_ranks(scores: pd.DataFrame) -> pd.Series:
    """Average each row's rank over the columns; 1 is the highest score, and ties share a rank.

    A row with a missing score is left out, so that every column ranks the same rows.
    """
    return scores.dropna().rank(ascending=False).mean(axis=1).reindex(scores.index)


def complete_block(scores: pd.DataFrame, factors: Sequence[str], value: str) -> pd.DataFrame:
    """Drop levels of the factors until every combination of the others has a score.

    The level that is least filled goes first. The choice never depends on the scores' values.
    """
    block = scores.dropna(subset=value).groupby(list(factors))[value].mean().reset_index()
    while len(block) and len(block) < (cells := block[list(factors)].nunique().prod()):
        filled = {
            (factor, level): count * block[factor].nunique() / cells
            for factor in factors
            for level, count in block[factor].value_counts().items()
        }
        factor, level = min(filled, key=filled.__getitem__)
        block = block[block[factor] != level]
    return block


def variation_shares(block: pd.DataFrame, factors: Sequence[str], value: str) -> pd.Series:
    """Divide a complete block's sum of squares among its factors' main effects.

    What remains is called ``interactions``, and includes the noise of training. The shares sum to
    1, and describe the levels in this block alone.
    """
    centred = block[value] - block[value].mean()
    total = float(np.square(centred).sum()) or np.nan
    shares = {
        factor: np.square(centred.groupby(block[factor]).transform("mean")).sum() / total
        for factor in factors
    }
    return pd.Series(shares | {"interactions": np.maximum(1 - sum(shares.values()), 0)})
