"""Removing the shift that a new scanner gives to all of its subjects' scores, without labels."""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from edgequad_lib.errors import InputError, some
from edgequad_lib.evaluation.splits import SMALLEST_SITE
from edgequad_lib.evaluation.task import Task


def centred(task: Task, outputs: np.ndarray, sites: pd.Series, usual: np.ndarray) -> np.ndarray:
    """Shift each site's logits or predicted values, so that its mean output is ``usual``.

    ``usual`` has the training subjects' share of each class, or their mean target. A site of fewer
    than ``SMALLEST_SITE`` subjects is left as it is.

    Examples
    --------
    >>> from edgequad_lib.evaluation.task import Regression
    >>> ages = np.arange(50.0, 61.0)[:, None]
    >>> centred(Regression("age"), ages, pd.Series(["new"] * 11), np.array([30.0]))[:3, 0]
    array([25., 26., 27.])
    """
    rows_of = sites.groupby(sites.to_numpy()).indices
    small = [site for site, rows in rows_of.items() if len(rows) < SMALLEST_SITE]
    if len(small) == len(rows_of):
        raise InputError(
            f"centre_scores needs a site of at least {SMALLEST_SITE} subjects, and there is none. "
            "Leave it out, or predict all of a site's subjects together."
        )
    if small:
        warnings.warn(
            f"These sites have fewer than {SMALLEST_SITE} subjects, so their scores were not "
            f"centred: {some(small)}.",
            stacklevel=4,
        )
    result = outputs.astype(float)
    for rows in (rows for site, rows in rows_of.items() if site not in small):
        own = result[rows]
        result[rows] = _with_shares(own, usual) if task.classes else own - own.mean() + usual
    return result


def assumption(classifies: bool) -> str:
    """Say what centring does, and what it takes for granted."""
    what = "share of each class" if classifies else "mean target"
    return (
        "Each new site's scores were centred without its labels, which assumes that the site has "
        f"about the training subjects' {what}. Each prediction then depends on the site's other "
        "subjects."
    )


def _with_shares(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Add to each class's logit the constant that makes its mean probability its share."""
    logits = np.log(probabilities.clip(1e-300))

    def loss(shift: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = softmax(logits + shift, axis=1).mean(axis=0) - shares
        return logsumexp(logits + shift, axis=1).mean() - shares @ shift, gradient

    shift = minimize(loss, -logits.mean(axis=0), jac=True, tol=1e-9).x
    return softmax(logits + shift, axis=1)
