"""``with_covariates``: a second, small model of the scans' score and the covariates.

Fitted beside thousands of edges, a covariate would share their penalty, and be either ignored or
trusted far too much. Here the scans are fitted alone, and a covariate is then asked what it adds.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.optimize import minimize
from scipy.stats import chi2

from edgequad_lib.evaluation.task import Task

#: The chance that any covariate which has nothing to do with the outcome is used.
_FALSE_ALARM = 0.05
_LEAST_SLOPE = 0.01


class Stack(NamedTuple):
    """The raw outputs are ``slope * scans' raw outputs + covariates @ weights.T + intercept``."""

    slope: float
    weights: np.ndarray
    intercept: np.ndarray


def telling_columns(
    task: Task, blocks: list[np.ndarray], targets: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Mark the columns of those covariates that go with the outcome.

    ``blocks`` has each covariate's columns. The test is that of n R² against χ², where n counts
    persons or families. It is there because the scans' score is noisy in a small cohort, so that a
    covariate of pure noise can take its place.
    """
    outcome = _basis(_as_outputs(task, targets))
    n_units = len(targets) if groups is None else len(set(groups))
    marks = []
    for block in blocks:
        covariate = _basis(block)
        statistic = n_units * np.square(covariate.T @ outcome).sum()
        p = chi2.sf(statistic, max(covariate.shape[1] * outcome.shape[1], 1))
        marks += [p < _FALSE_ALARM / len(blocks)] * block.shape[1]
    return np.array(marks, dtype=bool)


def fit_stack(
    task: Task, held_out: np.ndarray, covariates: np.ndarray, targets: np.ndarray
) -> Stack:
    """Fit the stack to the scans' raw outputs for subjects whom their model had not seen.

    A unit L2 penalty draws the weights towards 0 and the slope towards 1, which is the scans alone.
    """
    origin, unit = task.standardisation(targets) or (0.0, 1.0)
    scaled = targets if task.classes else (targets - origin) / unit
    truth, scores = _as_outputs(task, scaled), (held_out - origin) / unit
    n_weights = task.n_outputs * covariates.shape[1]

    def unpack(values: np.ndarray) -> Stack:
        weights = values[1 : 1 + n_weights].reshape(task.n_outputs, -1)
        return Stack(values[0], weights, values[1 + n_weights :])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        slope, weights, intercept = unpack(values)
        outputs = task.link(slope * scores + covariates @ weights.T + intercept)
        # The gradient of the cross-entropy, and of half the squared error, in the raw outputs.
        errors = outputs - truth
        misfit = len(targets) * task.loss(scaled, outputs) / (1 if task.classes else 2)
        penalty = ((slope - 1) ** 2 + np.square(weights).sum()) / 2
        of_slope = (errors * scores).sum() + slope - 1
        of_weights = errors.T @ covariates + weights
        return misfit + penalty, np.r_[of_slope, of_weights.ravel(), errors.sum(axis=0)]

    start = np.r_[1.0, np.zeros(n_weights + task.n_outputs)]
    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * (len(start) - 1)
    slope, weights, intercept = unpack(
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10).x
    )
    return Stack(float(slope), unit * weights, unit * intercept + (1 - slope) * origin)


def _as_outputs(task: Task, targets: np.ndarray) -> np.ndarray:
    """Return what a perfect model would output."""
    return np.eye(task.n_outputs)[targets] if task.classes else targets[:, None]


def _basis(columns: np.ndarray) -> np.ndarray:
    return orth(columns - columns.mean(axis=0), rcond=1e-8)
