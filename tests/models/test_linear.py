import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import linregress
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import (
    LeaveOneGroupOut,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.svm import SVC

from edgequad_lib.models.holdout import Holdout
from edgequad_lib.models.linear import cpm, logistic, mean, ridge, svm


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


def continuous(seed, n_subjects=40, n_features=60):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_subjects, 3))
    noise = rng.normal(size=(n_subjects, n_features))
    features = factors @ rng.normal(size=(3, n_features)) + noise + 2
    return features, 30 + 3 * factors[:, 0] + rng.uniform(0, 5) * rng.normal(size=n_subjects)


@given(st.integers(0, 1000), st.sampled_from([5, 60]), st.sampled_from([None, 1.0]))
def test_ridge_is_scikit_learns_with_the_best_leave_one_out_penalty(seed, n_features, alpha):
    features, targets = continuous(seed, n_features=n_features)
    penalties = [alpha] if alpha else features.var(axis=0).sum() * np.logspace(-3, 2, 11)
    theirs = RidgeCV(penalties).fit(features, targets)
    weights, intercept = ridge(alpha=alpha).regress(features, targets)
    np.testing.assert_allclose(weights[0], theirs.coef_, atol=1e-8)
    np.testing.assert_allclose(intercept, theirs.intercept_)


def test_ridges_probabilities_are_a_logistic_regression_on_left_out_predictions():
    features, labels = problem(2)
    machine, signs = Ridge(alpha=50), 2.0 * labels - 1
    margins = cross_val_predict(machine, features, signs, cv=LeaveOneOut())
    platt = LogisticRegression(tol=1e-9).fit(margins[:, None], labels)
    theirs = platt.predict_proba(machine.fit(features, signs).predict(features)[:, None])
    weights, intercept = ridge(alpha=50).solve(features, labels)
    np.testing.assert_allclose(softmax(features @ weights.T + intercept, axis=1), theirs, atol=2e-3)


def test_ridge_tells_several_planted_classes_apart():
    labels = np.arange(120) % 3
    features = np.random.default_rng(0).normal(size=(120, 20)) + 4 * np.eye(20)[labels]
    weights, intercept = ridge().solve(features[:60], labels[:60])
    assert ((features[60:] @ weights.T + intercept).argmax(axis=1) == labels[60:]).mean() > 0.9


def test_many_targets_at_once_are_as_many_fits():
    features, targets = continuous(0)
    shuffled = [np.random.default_rng(seed).permutation(targets[:30]) for seed in range(5)]
    columns = np.column_stack([targets[:30], *shuffled])
    at_once = ridge().predict_many(features[:30], columns, features[30:])
    for column, predicted in zip(columns.T, at_once.T, strict=True):
        weights, intercept = ridge().regress(features[:30], column)
        np.testing.assert_allclose(predicted, features[30:] @ weights[0] + intercept)


def test_cpm_regresses_on_the_strengths_of_two_networks():
    features, targets = continuous(1)
    tests = [linregress(edge, targets) for edge in features.T]
    signs = np.array([np.sign(test.rvalue) * (test.pvalue < 0.01) for test in tests])
    assert set(signs) == {-1, 0, 1}
    strengths = np.column_stack([features[:, signs == sign].sum(axis=1) for sign in (1, -1)])
    with_flat = np.column_stack([features, np.zeros(40)])
    weights, intercept = cpm().regress(with_flat, targets)
    expected = LinearRegression().fit(strengths, targets).predict(strengths)
    np.testing.assert_allclose(with_flat @ weights[0] + intercept, expected)


@pytest.mark.parametrize("model", [cpm(threshold=0), mean()])
def test_without_an_edge_the_prediction_is_the_training_mean(model):
    features, targets = continuous(2)
    weights, intercept = model.regress(features, targets)
    np.testing.assert_allclose(features @ weights[0] + intercept, targets.mean())


def test_mean_gives_the_classes_shares():
    _, intercept = mean().solve(np.zeros((4, 1)), np.array([0, 1, 1, 1]))
    np.testing.assert_allclose(softmax(intercept), [0.25, 0.75])


@pytest.mark.parametrize("n_features", [8, 39, 60])
def test_ridge_is_the_same_with_more_edges_than_subjects_or_fewer(n_features):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, n_features)) * (np.arange(n_features) > 0)
    targets, groups = features[:, 1] + rng.normal(size=40), rng.integers(0, 25, 40)
    weights, _, held_out = ridge(alpha=3).tuned_regress(features, targets, Holdout(groups))
    np.testing.assert_allclose(weights[0], Ridge(3).fit(features, targets).coef_, atol=1e-9)
    expected = cross_val_predict(Ridge(3), features, targets, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(held_out[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("model", [logistic, svm, ridge])
def test_balanced_class_weights_treat_a_small_class_like_a_large_one(model):
    rng = np.random.default_rng(0)
    labels = (np.arange(12000) % 6 == 0).astype(int)
    features = rng.normal(size=(12000, 5)) + 0.5 * labels[:, None]

    def gap_in_recall(**options):
        weights, intercept = model(**options).solve(features[:3000], labels[:3000])
        right = (features[3000:] @ weights.T + intercept).argmax(axis=1) == labels[3000:]
        return abs(right[labels[3000:] == 0].mean() - right[labels[3000:] == 1].mean())

    assert gap_in_recall(class_weight="balanced") < 0.1 and gap_in_recall() > 0.5
