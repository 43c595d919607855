import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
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
