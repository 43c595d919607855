"""Ridge regression for many penalties and many targets, from one eigendecomposition."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from edgequad_lib.models.holdout import Fold, Holdout, calibrated

#: The penalties that ``ridge`` tries, as multiples of the centred features' mean squared norm.
_RIDGE_PENALTIES = np.logspace(-3, 2, 11)
#: The spectra of a training part and of its five inner folds. Permutations ask for them again.
_SPECTRA: dict[tuple[tuple[int, ...], bytes], tuple[np.ndarray, np.ndarray, float]] = {}
_MOST_SPECTRA = 6


def _spectrum(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the Gram matrix's eigenvalues and eigenvectors, and the mean of its diagonal.

    With fewer features than subjects, only those of the features' span are returned. They come
    from the smaller matrix of products between features, so the time grows with the subjects, and
    not with their cube.
    """
    key = centred.shape, hashlib.sha256(np.ascontiguousarray(centred).data).digest()
    if key not in _SPECTRA:
        n_subjects, n_features = centred.shape
        scale = float(np.vdot(centred, centred)) / n_subjects or 1.0
        if n_features < n_subjects - 1:
            values, axes = np.linalg.eigh(centred.T @ centred)
            spanned = values > 1e-10 * scale
            values = values[spanned]
            _SPECTRA[key] = values, centred @ (axes[:, spanned] / np.sqrt(values)), scale
        else:
            # The intercept is not penalised. Adding a constant to the Gram matrix makes the
            # constant vector its last eigenvector, which is then dropped.
            values, vectors = np.linalg.eigh(centred @ centred.T + 2 * scale)
            _SPECTRA[key] = values[:-1].clip(0), vectors[:, :-1], scale
    return _SPECTRA[key]


def _ridge_fit(
    centred: np.ndarray,
    targets: np.ndarray,
    holdout: Holdout,
    alpha: float | None,
    one_penalty: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dual coefficients and the held-out predictions, shaped like ``targets``.

    With the Gram matrix K of the centred features X, the weights are Xᵀ (K + alpha I)⁻¹ y. One
    eigendecomposition of K gives that inverse for every penalty and every column of targets.
    """
    if len(_SPECTRA) > (_MOST_SPECTRA if holdout.folds else 1):
        _SPECTRA.clear()
    values, vectors, scale = _spectrum(centred)
    penalties = scale * _RIDGE_PENALTIES if alpha is None else np.array([alpha])
    if holdout.folds:
        candidates = _fold_errors(holdout.folds, targets, penalties)
    else:
        candidates = _left_out_errors(values, vectors, targets, penalties, holdout.groups)
    best, lowest = np.zeros(targets.shape[1], dtype=int), np.full(targets.shape[1], np.inf)
    best_errors = np.zeros(targets.shape, dtype=_precision(targets))
    for number, errors in enumerate(candidates):
        squares = np.einsum("ij,ij->j", errors, errors)
        squares = np.full_like(squares, squares.sum()) if one_penalty else squares
        better = squares < lowest
        best[better], lowest[better] = number, squares[better]
        np.copyto(best_errors, errors, where=better)
    duals = vectors @ (vectors.T @ targets / (values[:, None] + penalties[best]))
    return duals, targets - best_errors


def _precision(targets: np.ndarray) -> np.dtype:
    """For many shuffles, single precision is enough to compare errors, and is twice as fast."""
    return np.dtype(np.float32 if targets.shape[1] > 100 else np.float64)


def _left_out_errors(
    values: np.ndarray,
    vectors: np.ndarray,
    targets: np.ndarray,
    penalties: np.ndarray,
    groups: np.ndarray | None,
) -> Iterator[np.ndarray]:
    """Yield each penalty's (n_subjects, n_targets) errors of leaving out one group at a time.

    The fit's residuals are R y, where R keeps the share alpha / (eigenvalue + alpha) of y along
    each eigenvector, and all that lies outside their span. A subject's error is its residual
    divided by its diagonal entry of R. For a group, that entry becomes the group's block of R, and
    the division a linear system.
    """
    n_subjects, precision, families = len(targets), _precision(targets), []
    if groups is not None:
        names, sizes = np.unique(groups, return_counts=True)
        families = [np.flatnonzero(groups == name) for name in names[sizes > 1] if len(names) > 1]
    centred = (targets - targets.mean(axis=0)).astype(precision)
    basis, squares = vectors.astype(precision, copy=False), np.square(vectors)
    projected = basis.T @ centred
    outside = centred - basis @ projected if len(values) < n_subjects - 1 else 0
    for penalty in penalties:
        kept = penalty / (values + penalty)
        residuals = outside + basis @ (kept.astype(precision)[:, None] * projected)
        diagonal = 1 - 1 / n_subjects - squares @ (1 - kept)
        errors = residuals / diagonal.astype(precision)[:, None]
        for rows in families:
            explained = vectors[rows] * (1 - kept) @ vectors[rows].T + 1 / n_subjects
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - explained, residuals[rows])
        yield errors


def _fold_errors(
    folds: Sequence[Fold], targets: np.ndarray, penalties: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield each penalty's (n_subjects, n_targets) errors on the folds' held-out subjects."""
    factorised = []
    for train, held_out, of_train, of_held_out in folds:
        centre = of_train.mean(axis=0, dtype=np.float64)
        centred = of_train - centre
        values, vectors, _ = _spectrum(centred)
        products = np.linalg.multi_dot([of_held_out - centre, centred.T, vectors])
        own = targets[train]
        factorised.append((held_out, values, products, vectors.T @ own, own.mean(axis=0)))
    for penalty in penalties:
        errors = np.array(targets, dtype=float)
        for held_out, values, products, projected, means in factorised:
            errors[held_out] -= products / (values + penalty) @ projected + means
        yield errors


def ridge_regressor(
    features: np.ndarray, targets: np.ndarray, holdout: Holdout, alpha: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    centre = features.mean(axis=0, dtype=np.float64)
    dual, held_out = _ridge_fit(features - centre, targets[:, None], holdout, alpha)
    weights = dual.T @ (features - centre)
    return weights, targets.mean() - weights @ centre, held_out


def ridge_classifier(
    features: np.ndarray, labels: np.ndarray, holdout: Holdout, alpha: float | None, balanced: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    signs = 2 * np.eye(labels.max() + 1)[labels] - 1
    signs = signs[:, 1:] if signs.shape[1] == 2 else signs
    centre = features.mean(axis=0, dtype=np.float64)
    dual, held_out = _ridge_fit(features - centre, signs, holdout, alpha, one_penalty=True)
    weights = dual.T @ (features - centre)
    return calibrated(weights, signs.mean(axis=0) - weights @ centre, held_out, labels, balanced)


def ridge_predictions(
    train: np.ndarray,
    targets: np.ndarray,
    test: np.ndarray,
    holdout: Holdout | None = None,
    *,
    alpha: float | None,
) -> np.ndarray:
    centre = train.mean(axis=0, dtype=np.float64)
    centred = train - centre
    dual, _ = _ridge_fit(centred, targets, holdout or Holdout(), alpha)
    return np.linalg.multi_dot([test - centre, centred.T, dual]) + targets.mean(axis=0)
