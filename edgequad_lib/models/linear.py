"""The linear models. Each ends as ``features @ weights.T + intercept``.

In a classification these are the logits, and in a regression the prediction.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.stats import pearsonr
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from edgequad_lib.models.holdout import Fold, Holdout, calibrated, stratified_rows
from edgequad_lib.models.ridge_solver import ridge_classifier, ridge_predictions, ridge_regressor
from edgequad_lib.models.traits import Axis, Traits
from edgequad_lib.options import Fraction, Positive

Coefficients = tuple[np.ndarray, np.ndarray]
Solver = Callable[[np.ndarray, np.ndarray], Coefficients]
_PLATT = "Platt scaling on held-out training subjects"


#: Under ``balanced``, each class weighs as much as any other, however few subjects it has.
ClassWeight = Literal["none", "balanced"]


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
    solve = partial(ridge_classifier, alpha=alpha, balanced=balanced)
    regress = partial(ridge_regressor, alpha=alpha)
    return LinearModel(
        traits,
        partial(_for_strangers, solve),
        regress=partial(_for_strangers, regress),
        predict_many=partial(ridge_predictions, alpha=alpha),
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
    return calibrated(weights, intercept, margins.reshape(len(labels), -1), labels, balanced)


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
