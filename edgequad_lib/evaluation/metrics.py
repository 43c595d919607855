"""Scores of predicted probabilities. A score that is undefined is missing."""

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
    """Return each class's AUC against the rest: how often a member outranks a non-member."""
    truth = labels[:, None] == np.arange(probabilities.shape[1])
    members = truth.sum(axis=0)
    wins = (rankdata(probabilities, axis=0) * truth).sum(axis=0) - members * (members + 1) / 2
    with np.errstate(invalid="ignore"):
        return wins / (members * (len(labels) - members))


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
