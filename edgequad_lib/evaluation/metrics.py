"""Scores of predicted probabilities and values. A score that is undefined is missing."""

import numpy as np
from scipy.stats import rankdata

METRICS = (
    "auc",
    "accuracy",
    "balanced_accuracy",
    "sensitivity",
    "specificity",
    "precision",
    "f1",
    "brier",
)
REGRESSION_METRICS = ("mae", "r", "r2")
#: Of these, the scores of two parts give the score of both together.
MEANS_OVER_SUBJECTS = ("accuracy", "brier", "mae")


def score(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Return each of ``METRICS`` for class numbers and (n_subjects, n_classes) probabilities.

    The prediction is the most probable class. Of two classes the second is positive. With more,
    each class is scored against the rest and the scores are averaged, so one absent class makes
    the average missing; the Brier score is then summed over classes.
    """
    n_classes = probabilities.shape[1]
    truth = labels[:, None] == np.arange(n_classes)
    called = probabilities.argmax(axis=1)[:, None] == np.arange(n_classes)
    hits, actual, predicted = (truth & called).sum(axis=0), truth.sum(axis=0), called.sum(axis=0)
    negatives = len(labels) - actual
    scored = slice(1, 2) if n_classes == 2 else slice(None)
    with np.errstate(invalid="ignore"):
        scores = {
            "auc": class_aucs(labels, probabilities)[scored].mean(),
            "accuracy": hits.sum() / len(labels),
            "balanced_accuracy": (hits / actual).mean(),
            "sensitivity": (hits / actual)[scored].mean(),
            "specificity": ((negatives - predicted + hits) / negatives)[scored].mean(),
            "precision": (hits / predicted)[scored].mean(),
            "f1": (2 * hits / (actual + predicted))[scored].mean(),
            "brier": np.square(probabilities - truth)[:, scored].sum() / len(labels),
        }
    return {name: float(value) for name, value in scores.items()}


def class_aucs(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each class's AUC against the rest: how often a member outranks a non-member.

    Both arguments may have further axes in front, to score many fits at once.
    """
    truth = labels[..., None] == np.arange(probabilities.shape[-1])
    members = truth.sum(axis=-2)
    wins = (rankdata(probabilities, axis=-2) * truth).sum(axis=-2) - members * (members + 1) / 2
    with np.errstate(invalid="ignore"):
        return wins / (members * (labels.shape[-1] - members))


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the mean cross-entropy."""
    return float(-np.log(probabilities[np.arange(len(labels)), labels].clip(1e-300)).mean())


def selection_key(labels: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """Return what a choice on the validation part minimises.

    That is the loss for two classes. For more it is the negative macro AUC over the classes that
    are present, and the loss breaks ties.
    """
    aucs = class_aucs(labels, probabilities)
    by_auc = len(aucs) > 2 and np.isfinite(aucs).any()
    return -float(np.nanmean(aucs)) if by_auc else 0.0, log_loss(labels, probabilities)


def within_site_auc(labels: np.ndarray, probabilities: np.ndarray, sites: np.ndarray) -> float:
    """Return the AUC over the pairs of a member and a non-member who share a site.

    Unlike the pooled AUC, it cannot be raised by knowing which sites have more patients. It is the
    mean of the sites' own AUCs, each weighted by its number of such pairs.
    """
    here = [sites == site for site in np.unique(sites)]
    each = np.array([class_aucs(labels[rows], probabilities[rows]) for rows in here])
    members = np.array([np.bincount(labels[rows], minlength=each.shape[1]) for rows in here])
    pairs = members * (members.sum(axis=1, keepdims=True) - members)
    with np.errstate(invalid="ignore"):
        aucs = (pairs * np.nan_to_num(each)).sum(axis=0) / pairs.sum(axis=0)
    return float(aucs[1] if len(aucs) == 2 else aucs.mean())


def regression_score(targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Return the mean absolute error, Pearson's r and R².

    R² compares the squared error with that of the scored subjects' own mean, so it can be negative.
    """
    errors = predictions - targets
    variance = targets.var() if np.ptp(targets) > 0 else np.nan
    return {
        "mae": float(np.abs(errors).mean()),
        "r": _correlation(targets, predictions),
        "r2": float(1 - np.square(errors).mean() / variance),
    }


def within_site_r(targets: np.ndarray, predictions: np.ndarray, sites: np.ndarray) -> float:
    """Return Pearson's r after each site's mean is taken from the targets and the predictions."""
    site = np.unique(sites, return_inverse=True)[1]

    def centred(values: np.ndarray) -> np.ndarray:
        residuals = values - (np.bincount(site, values) / np.bincount(site))[site]
        return np.where(np.isclose(residuals, 0, atol=1e-12 * np.abs(values).max()), 0, residuals)

    return _correlation(centred(targets), centred(predictions))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])
