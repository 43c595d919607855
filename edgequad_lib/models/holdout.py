"""How a linear model leaves out training subjects, and calibrates itself on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

#: Platt scaling with this slope keeps a machine's ranking, and claims next to no confidence.
_LEAST_SLOPE = 0.01


class Fold(NamedTuple):
    """The rows and the features of the two parts of an inner fold."""

    train: np.ndarray
    held_out: np.ndarray
    train_features: np.ndarray
    held_out_features: np.ndarray


class Holdout(NamedTuple):
    """How to leave training subjects out, to choose a penalty or to calibrate.

    Attributes
    ----------
    groups : ndarray of shape (n_subjects,), optional
        The rows of one group are left out together.
    folds : sequence of Fold
        If the features were adjusted across subjects: folds in which that was done again without
        the held-out subjects. These then take the place of leaving out rows of the features.
    """

    groups: np.ndarray | None = None
    folds: Sequence[Fold] = ()


def stratified_rows(
    strata: np.ndarray, groups: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and held-out rows of up to five folds that keep groups whole.

    There are none if a stratum has a single group.
    """
    units = np.arange(len(strata)) if groups is None else groups
    n_folds = min(5, *(len(set(units[strata == one])) for one in np.unique(strata)))
    if n_folds < 2:
        return []
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = splitter(n_folds, shuffle=True, random_state=0).split(units, strata, groups)
    return [(train, held_out) for train, held_out in folds if len(held_out)]


def calibrated(
    weights: np.ndarray,
    intercept: np.ndarray,
    margins: np.ndarray,
    labels: np.ndarray,
    balanced: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn one-against-the-rest machines, and their margins on held-out subjects, into logits."""
    # Two classes share one machine, and so one slope.
    owners = np.array([[-0.5], [0.5]]) if len(weights) == 1 else np.eye(len(weights))
    slopes, offsets = _platt(margins, labels, owners)
    if balanced:
        offsets = offsets - class_logits(labels)
    to_logits = owners * slopes
    return to_logits @ weights, to_logits @ intercept + offsets, margins @ to_logits.T + offsets


def class_logits(labels: np.ndarray) -> np.ndarray:
    """Return what the classes' shares add to calibrated logits. Taking it off balances them."""
    logs = np.log(np.bincount(labels).clip(1))
    return logs - logs.mean()


def _platt(
    margins: np.ndarray, labels: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a positive, L2-penalised slope for each machine, and an offset for each class.

    ``owners`` (n_classes, n_machines) says how each machine's margin enters each class's logit.
    """
    n_classes, n_machines = owners.shape
    truth = np.eye(n_classes)[labels]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, offsets = values[:n_machines], values[n_machines:]
        logs = log_softmax((margins * slopes) @ owners.T + offsets, axis=1)
        errors = np.exp(logs) - truth
        gradient = np.r_[(errors @ owners * margins).sum(axis=0) + slopes, errors.sum(axis=0)]
        return slopes @ slopes / 2 - (truth * logs).sum(), gradient

    start = np.r_[np.ones(n_machines), np.zeros(n_classes)]
    bounds = [(_LEAST_SLOPE, None)] * n_machines + [(None, None)] * n_classes
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return found[:n_machines], found[n_machines:]
