"""The linear models. Each ends as ``features @ weights.T + intercept``.

In a classification these are the logits, and in a regression the prediction.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import pearsonr
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from edgequad_lib.models.traits import Axis, Traits
from edgequad_lib.options import Fraction, Positive

Coefficients = tuple[np.ndarray, np.ndarray]
Solver = Callable[[np.ndarray, np.ndarray], Coefficients]
#: The penalties that ``ridge`` tries, as multiples of the centred features' mean squared norm.
_RIDGE_PENALTIES = np.logspace(-3, 2, 11)
#: Platt scaling with this slope keeps a machine's ranking, and claims next to no confidence.
_LEAST_SLOPE = 0.01
_PLATT = "Platt scaling on held-out training subjects"
#: The spectra of a training part and of its five inner folds. Permutations ask for them again.
_SPECTRA: dict[tuple[tuple[int, ...], bytes], tuple[np.ndarray, np.ndarray, float]] = {}
_MOST_SPECTRA = 6


#: Under ``balanced``, each class weighs as much as any other, however few subjects it has.
ClassWeight = Literal["none", "balanced"]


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


#: Returns the weights, the intercept, and each subject's raw outputs from when it was left out.
TunedSolver = Callable[[np.ndarray, np.ndarray, Holdout], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class LinearModel:
    """What a linear model is, and how its coefficients are found.

    Attributes
    ----------
    traits : Traits
        If it reads edges, its features are the unscaled upper triangle of each matrix.
    solve : callable, optional
        Maps (n_subjects, n_features) features and class numbers to the (n_classes, n_features)
        weights and the (n_classes,) intercept. None if the model cannot classify.
    revision : int
        Raised whenever the coefficients change, so that stored fits are not reused.
    regress : callable, optional
        The same for a continuous target, with one row of weights. None if the model cannot regress.
    predict_many : callable, optional
        Maps the training features, (n_train, n_targets) targets, the test features and perhaps a
        ``Holdout`` to (n_test, n_targets) predictions, far faster than a fit for each target would.
        Two classes are given as -1 and 1, and the predictions then rank the subjects as ``solve``
        does.
    tuned_solve, tuned_regress : callable, optional
        For a model that leaves out training subjects to tune or calibrate itself: the same as
        ``solve`` and ``regress``, given a ``Holdout``.
    balanced : bool
        Whether its probabilities are those of a population in which the classes are equally common.
    """

    traits: Traits
    solve: Solver | None
    revision: int = 1
    regress: Solver | None = None
    predict_many: Callable[..., np.ndarray] | None = None
    tuned_solve: TunedSolver | None = None
    tuned_regress: TunedSolver | None = None
    balanced: bool = False


def _for_strangers(solver: TunedSolver, features: np.ndarray, targets: np.ndarray) -> Coefficients:
    """Solve for subjects who are unrelated, and whose features are their own."""
    return solver(features, targets, Holdout())[:2]


def logistic(*, C: Positive = 1.0, class_weight: ClassWeight = "none") -> LinearModel:
    """Logistic regression on the edges, with an L2 penalty of strength ``1 / C``.

    References
    ----------
    Dadi, Rahim, Abraham, Chyzhyk, Milham, Thirion and Varoquaux (2019). Benchmarking Functional
    Connectome-Based Predictive Models for Resting-State fMRI. NeuroImage 192, 115-134.
    """
    traits = Traits("logistic regression with an L2 penalty", tasks=("classification",))
    balanced = class_weight == "balanced"
    return LinearModel(traits, partial(_logistic, C=C, balanced=balanced), balanced=balanced)


def svm(*, C: Positive = 1.0, class_weight: ClassWeight = "none") -> LinearModel:
    """A linear support vector machine on the edges, one class against the rest.

    Its margins become probabilities through a logistic regression (Platt scaling), which is fitted
    on margins cross-validated within the training part. Each slope is kept positive: in a small
    cohort those margins often point the wrong way, and would reverse the machine's ranking.

    References
    ----------
    Dadi, Rahim, Abraham, Chyzhyk, Milham, Thirion and Varoquaux (2019). Benchmarking Functional
    Connectome-Based Predictive Models for Resting-State fMRI. NeuroImage 192, 115-134.
    """
    traits = Traits(
        "a linear support vector machine",
        tasks=("classification",),
        calibration=_PLATT,
        gram="subjects",
    )
    balanced = class_weight == "balanced"
    solve = partial(_svm, C=C, balanced=balanced)
    return LinearModel(
        traits, partial(_for_strangers, solve), revision=2, tuned_solve=solve, balanced=balanced
    )


def confounds(*, C: Positive = 1.0, class_weight: ClassWeight = "none") -> LinearModel:
    """What can be told without a brain: by default, from age, sex, motion and site.

    It is a logistic regression or, for a continuous target, a ridge regression. Either has an L2
    penalty of strength ``1 / C``.

    References
    ----------
    Snoek, Miletić and Scholte (2019). How to Control for Confounds in Decoding Analyses of
    Neuroimaging Data. NeuroImage 184, 741-760.
    """
    traits = Traits("a linear model with an L2 penalty", reads="covariates")
    balanced = class_weight == "balanced"
    solve = partial(_logistic, C=C, balanced=balanced)
    return LinearModel(traits, solve, regress=partial(_small_ridge, C=C), balanced=balanced)


def ridge(*, alpha: Positive | None = None, class_weight: ClassWeight = "none") -> LinearModel:
    """Least squares on the edges, with the penalty ``alpha`` times the squared weights.

    Without ``alpha``, the penalty with the lowest leave-one-out error on the training subjects is
    chosen, from 0.001 to 100 times the mean squared norm of their centred edges. That error has a
    closed form, which scikit-learn's ``RidgeCV`` uses too, so the search costs next to nothing.
    Persons and families are left out whole. After ComBat or confound regression, five inner folds
    that repeat the adjustment take the place of leaving one out.

    To classify, it regresses -1 and 1, one class against the rest. The leave-one-out predictions
    then calibrate the probabilities (Platt scaling, with positive slopes). ``class_weight`` applies
    to that step, so it moves the threshold, and leaves the ranking of two classes as it is.

    References
    ----------
    Dadi, Rahim, Abraham, Chyzhyk, Milham, Thirion and Varoquaux (2019). Benchmarking Functional
    Connectome-Based Predictive Models for Resting-State fMRI. NeuroImage 192, 115-134.
    """
    traits = Traits(
        "ridge regression",
        search_axis=Axis("alpha", 1e-2, 1e4),
        tunes="its penalty" if alpha is None else "",
        calibration=_PLATT,
        refits_at_once=True,
        gram="smaller",
    )
    balanced = class_weight == "balanced"
    solve = partial(_ridge_classifier, alpha=alpha, balanced=balanced)
    regress = partial(_ridge_regressor, alpha=alpha)
    return LinearModel(
        traits,
        partial(_for_strangers, solve),
        regress=partial(_for_strangers, regress),
        predict_many=partial(_ridge_predictions, alpha=alpha),
        tuned_solve=solve,
        tuned_regress=regress,
        balanced=balanced,
    )


def cpm(*, threshold: Fraction = 0.01) -> LinearModel:
    """Connectome-based predictive modelling, for a continuous target.

    It keeps the edges whose correlation with the target has a two-sided p below ``threshold``,
    adds up the positively and the negatively correlated ones, and regresses the target on those
    two sums. If no edge passes, it predicts the training mean.

    References
    ----------
    Shen, Finn, Scheinost, Rosenberg, Chun, Papademetris and Constable (2017). Using
    Connectome-Based Predictive Modeling to Predict Individual Behavior from Brain Connectivity.
    Nature Protocols 12(3), 506-518.
    """
    traits = Traits(
        "connectome-based predictive modelling",
        tasks=("regression",),
        search_axis=Axis("threshold", 1e-4, 0.2),
        stacks=False,
    )
    return LinearModel(traits, None, regress=partial(_cpm, threshold=threshold))


def mean() -> LinearModel:
    """The same answer for everybody: the training mean of the target, or the classes' shares.

    References
    ----------
    scikit-learn's ``DummyRegressor`` and ``DummyClassifier`` give the same answers by default.
    """
    traits = Traits("the same answer for everybody", reads="nothing")
    return LinearModel(traits, _class_shares, regress=_training_mean)


def _logistic(features: np.ndarray, labels: np.ndarray, C: float, balanced: bool) -> Coefficients:
    # Centring is absorbed by the unpenalised intercept. It leaves the optimum where it is, and
    # L-BFGS gets there in a fraction of the steps.
    centre = features.mean(axis=0, dtype=np.float64)
    fitted = LogisticRegression(
        C=C, tol=1e-6, max_iter=5000, class_weight="balanced" if balanced else None
    )
    fitted.fit(features - centre, labels)
    weights, intercept = fitted.coef_, fitted.intercept_ - fitted.coef_ @ centre
    if len(weights) == 1:
        return np.vstack([-weights, weights]) / 2, np.hstack([-intercept, intercept]) / 2
    return weights, intercept


def _svm(
    features: np.ndarray, labels: np.ndarray, holdout: Holdout, C: float, balanced: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    features = features.astype(np.float64)
    kernel = features @ features.T
    machine = SVC(C=C, kernel="precomputed", class_weight="balanced" if balanced else None)
    machines = OneVsRestClassifier(machine).fit(kernel, labels)
    weights = np.vstack([m.dual_coef_ @ features[m.support_] for m in machines.estimators_])
    intercept = np.hstack([m.intercept_ for m in machines.estimators_])
    margins = machines.decision_function(kernel)  # kept only if a class is too small to hold out
    for train, held_out, of_train, of_held_out in _fold_kernels(kernel, labels, holdout):
        if len(np.unique(labels[train])) == len(machines.classes_):
            fitted = clone(machines).fit(of_train, labels[train])
            margins[held_out] = fitted.decision_function(of_held_out)
        else:
            margins[held_out] = 0
    return _calibrated(weights, intercept, margins.reshape(len(labels), -1), labels, balanced)


def _fold_kernels(kernel: np.ndarray, labels: np.ndarray, holdout: Holdout) -> Iterator[Fold]:
    """Yield inner folds whose features are products with those of the fold's training part."""
    for train, held_out, of_train, of_held_out in holdout.folds:
        columns = of_train.astype(np.float64).T
        yield Fold(train, held_out, of_train @ columns, of_held_out @ columns)
    if not holdout.folds:
        for train, held_out in stratified_rows(labels, holdout.groups):
            yield Fold(
                train, held_out, kernel[np.ix_(train, train)], kernel[np.ix_(held_out, train)]
            )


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


def _ridge_regressor(
    features: np.ndarray, targets: np.ndarray, holdout: Holdout, alpha: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    centre = features.mean(axis=0, dtype=np.float64)
    dual, held_out = _ridge_fit(features - centre, targets[:, None], holdout, alpha)
    weights = dual.T @ (features - centre)
    return weights, targets.mean() - weights @ centre, held_out


def _ridge_classifier(
    features: np.ndarray, labels: np.ndarray, holdout: Holdout, alpha: float | None, balanced: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    signs = 2 * np.eye(labels.max() + 1)[labels] - 1
    signs = signs[:, 1:] if signs.shape[1] == 2 else signs
    centre = features.mean(axis=0, dtype=np.float64)
    dual, held_out = _ridge_fit(features - centre, signs, holdout, alpha, one_penalty=True)
    weights = dual.T @ (features - centre)
    return _calibrated(weights, signs.mean(axis=0) - weights @ centre, held_out, labels, balanced)


def _ridge_predictions(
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


def _small_ridge(features: np.ndarray, targets: np.ndarray, C: float) -> Coefficients:
    fitted = Ridge(alpha=1 / C).fit(features, targets[:, None])
    return fitted.coef_.reshape(1, -1), fitted.intercept_


def _cpm(features: np.ndarray, targets: np.ndarray, threshold: float) -> Coefficients:
    varies = np.ptp(features, axis=0) > 0
    edges = features[:, varies].astype(np.float64)
    r, p = pearsonr(edges, targets[:, None], axis=0)
    networks = np.array([(p < threshold) & (r > 0), (p < threshold) & (r < 0)], dtype=float)
    fitted = LinearRegression().fit(edges @ networks.T, targets)
    weights = np.zeros((1, features.shape[1]))
    weights[0, varies] = fitted.coef_ @ networks
    return weights, np.array([fitted.intercept_])


def _training_mean(features: np.ndarray, targets: np.ndarray) -> Coefficients:
    return np.zeros((1, features.shape[1])), np.array([targets.mean()])


def _class_shares(features: np.ndarray, labels: np.ndarray) -> Coefficients:
    shares = np.bincount(labels) / len(labels)
    return np.zeros((len(shares), features.shape[1])), np.log(shares.clip(1e-12))


def _calibrated(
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
