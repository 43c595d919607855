"""Ridge regression for many penalties and many targets, from one eigendecomposition."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from edgequad_lib.models.holdout import Fold, Holdout, calibrated

#: Eigenvalues, eigenvectors, and the mean of the diagonal.
Spectrum = tuple[np.ndarray, np.ndarray, float]
#: The penalties that ``ridge`` tries, as multiples of the centred features' mean squared norm.
_RIDGE_PENALTIES = np.logspace(-3, 2, 11)
#: The spectra of a training part and of its five inner folds. Permutations ask for them again.
_SPECTRA: dict[tuple[tuple[int, ...], bytes], Spectrum] = {}
_MOST_SPECTRA = 6


def _spectrum(centred: np.ndarray) -> Spectrum:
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


def _fresh_spectrum(centred: np.ndarray, holdout: Holdout) -> Spectrum:
    """Return a training part's spectrum, and forget those of earlier parts."""
    if len(_SPECTRA) > (_MOST_SPECTRA if holdout.folds else 1):
        _SPECTRA.clear()
    return _spectrum(centred)


def _penalties(
    spectrum: Spectrum, targets: np.ndarray, holdout: Holdout, alpha: float | None, shared: bool
) -> np.ndarray:
    """Return the penalty with the lowest held-out error: for each column, or one ``shared``."""
    if alpha is not None:
        return np.array([alpha])
    penalties = spectrum[2] * _RIDGE_PENALTIES
    errors = _held_out_errors(spectrum, targets, holdout, penalties)
    squares = np.array([np.einsum("ij,ij->j", one, one) for one in errors])
    return penalties[(squares.sum(axis=1, keepdims=True) if shared else squares).argmin(axis=0)]


def _duals(spectrum: Spectrum, targets: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the dual coefficients (K + alpha I)⁻¹ y, where K is the features' Gram matrix.

    One eigendecomposition of K gives that inverse for every penalty and every column of targets.
    """
    values, vectors, _ = spectrum
    return vectors @ (vectors.T @ targets / (values[:, None] + penalties))


def _ridge_fit(
    centred: np.ndarray, targets: np.ndarray, holdout: Holdout, alpha: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dual coefficients and the held-out predictions, under one penalty for all."""
    spectrum = _fresh_spectrum(centred, holdout)
    penalty = _penalties(spectrum, targets, holdout, alpha, shared=True)
    (errors,) = _held_out_errors(spectrum, targets, holdout, penalty)
    return _duals(spectrum, targets, penalty), targets - errors


def _held_out_errors(
    spectrum: Spectrum, targets: np.ndarray, holdout: Holdout, penalties: np.ndarray
) -> Iterator[np.ndarray]:
    if holdout.folds:
        return _fold_errors(holdout.folds, targets, penalties)
    values, vectors, _ = spectrum
    return _left_out_errors(values, vectors, targets, penalties, holdout.groups)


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
        residuals = (basis * kept.astype(precision)) @ projected
        residuals += outside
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
    dual, held_out = _ridge_fit(features - centre, signs, holdout, alpha)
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
    holdout = holdout or Holdout()
    spectrum = _fresh_spectrum(centred, holdout)
    penalties = _penalties(spectrum, targets, holdout, alpha, shared=False)
    dual = _duals(spectrum, targets, penalties)
    return np.linalg.multi_dot([test - centre, centred.T, dual]) + targets.mean(axis=0)
