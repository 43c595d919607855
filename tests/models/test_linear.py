import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC

from edgequad_lib.models.linear import logistic, svm


def problem(n_classes):
    features, labels = make_classification(
        90, 30, n_informative=8, n_classes=n_classes, random_state=0
    )
    return features + 3, labels


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_is_scikit_learns(n_classes):
    features, labels = problem(n_classes)
    weights, intercept = logistic(C=0.3).solve(features, labels)
    theirs = LogisticRegression(C=0.3, solver="newton-cg", tol=1e-9).fit(features, labels)
    ours = softmax(features @ weights.T + intercept, axis=1)
    np.testing.assert_allclose(ours, theirs.predict_proba(features), atol=1e-3)


def test_the_svm_keeps_the_margins_of_scikit_learns():
    features, labels = problem(2)
    weights, _ = svm(C=0.1).solve(features, labels)
    theirs = SVC(C=0.1, kernel="linear").fit(features, labels).decision_function(features)
    assert np.corrcoef(features @ (weights[1] - weights[0]), theirs)[0, 1] > 0.9999


def test_the_svm_takes_a_class_of_one():
    features, labels = problem(2)
    assert svm().solve(features, np.r_[2, labels[1:]])[0].shape == (3, 30)


def noise(seed, n_classes):
    """So few subjects that cross-validated margins often point the wrong way."""
    return np.random.default_rng(seed).normal(size=(24, 60)), np.arange(24) % n_classes


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_platt_scaling_never_reverses_a_machine(seed, n_classes):
    features, labels = noise(seed, n_classes)
    weights, _ = svm().solve(features, labels)
    for label in range(n_classes):
        theirs = SVC(kernel="linear").fit(features, labels == label).coef_[0]
        assert np.corrcoef(weights[label], theirs)[0, 1] > 0.999


def test_the_svms_probabilities_are_a_logistic_regression_on_held_out_margins():
    features, labels = problem(2)
    machine, folds = SVC(C=0.1, kernel="linear"), StratifiedKFold(5, shuffle=True, random_state=0)
    margins = cross_val_predict(machine, features, labels, cv=folds, method="decision_function")
    platt = LogisticRegression(tol=1e-9).fit(margins[:, None], labels)
    theirs = platt.predict_proba(machine.fit(features, labels).decision_function(features)[:, None])
    weights, intercept = svm(C=0.1).solve(features, labels)
    np.testing.assert_allclose(softmax(features @ weights.T + intercept, axis=1), theirs, atol=2e-3)


def test_margins_that_mislead_give_about_the_classes_shares():
    features, labels = noise(0, 2)
    labels[:6] = 1
    twins = np.vstack([features, features[:9]]), np.r_[labels, 1 - labels[:9]]
    weights, intercept = svm().solve(*twins)
    ours = softmax(features @ weights.T + intercept, axis=1)
    np.testing.assert_allclose(ours[:, 1], twins[1].mean(), atol=0.02)
