"""The linear baselines. Each ends as ``softmax(features @ weights.T + intercept)``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from edgequad_lib.options import Positive

Coefficients = tuple[np.ndarray, np.ndarray]
#: Platt scaling with this slope keeps a machine's ranking, and claims next to no confidence.
_LEAST_SLOPE = 0.01


@dataclass(frozen=True)
class LinearModel:
    """What a linear model reads, and how its coefficients are found.

    Attributes
    ----------
    reads : {"edges", "covariates"}
        The unscaled upper triangle of each matrix; or whichever of age, sex, motion and site exist.
    solve : callable
        Maps (n_subjects, n_features) features and class numbers to the (n_classes, n_features)
        weights and the (n_classes,) intercept.
    revision : int
        Raised whenever the coefficients change, so that stored fits are not reused.
    """

    reads: Literal["edges", "covariates"]
    solve: Callable[[np.ndarray, np.ndarray], Coefficients]
    revision: int = 1


def logistic(*, C: Positive = 1.0) -> LinearModel:
    """Logistic regression on the edges, with an L2 penalty of strength ``1 / C``."""
    return LinearModel("edges", partial(_logistic, C=C))


def svm(*, C: Positive = 1.0) -> LinearModel:
    """A linear support vector machine on the edges, one class against the rest.

    Its margins become probabilities through a logistic regression (Platt scaling), which is fitted
    on margins cross-validated within the training part. Each slope is kept positive: in a small
    cohort those margins often point the wrong way, and would reverse the machine's ranking.
    """
    return LinearModel("edges", partial(_svm, C=C), revision=2)


def confounds(*, C: Positive = 1.0) -> LinearModel:
    """Logistic regression on age, sex, motion and site: what can be told without a brain."""
    return LinearModel("covariates", partial(_logistic, C=C))


def _logistic(features: np.ndarray, labels: np.ndarray, C: float) -> Coefficients:
    # Centring is absorbed by the unpenalised intercept. It leaves the optimum where it is, and
    # L-BFGS gets there in a fraction of the steps.
    mean = features.mean(axis=0, dtype=np.float64)
    fitted = LogisticRegression(C=C, tol=1e-6, max_iter=5000).fit(features - mean, labels)
    weights, intercept = fitted.coef_, fitted.intercept_ - fitted.coef_ @ mean
    if len(weights) == 1:
        return np.vstack([-weights, weights]) / 2, np.hstack([-intercept, intercept]) / 2
    return weights, intercept


def _svm(features: np.ndarray, labels: np.ndarray, C: float) -> Coefficients:
    features = features.astype(np.float64)
    kernel = features @ features.T
    machines = OneVsRestClassifier(SVC(C=C, kernel="precomputed")).fit(kernel, labels)
    weights = np.vstack([m.dual_coef_ @ features[m.support_] for m in machines.estimators_])
    intercept = np.hstack([m.intercept_ for m in machines.estimators_])
    if (n_folds := min(5, np.bincount(labels).min())) > 1:
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=0)
        margins = cross_val_predict(machines, kernel, labels, cv=folds, method="decision_function")
    else:
        margins = machines.decision_function(kernel)
    # Two classes share one machine, and so one slope.
    owners = np.array([[-0.5], [0.5]]) if len(weights) == 1 else np.eye(len(weights))
    slopes, offsets = _platt(margins.reshape(len(labels), -1), labels, owners)
    return (owners * slopes) @ weights, (owners * slopes) @ intercept + offsets


def _platt(margins: np.ndarray, labels: np.ndarray, owners: np.ndarray) -> Coefficients:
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
