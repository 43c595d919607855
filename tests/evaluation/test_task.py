from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import pearsonr
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score

from edgequad_lib.evaluation.task import Classification, Regression, task_from
from tests.small import planted_cohort

TWO, AGE = Classification(("control", "patient")), Regression("age")


def drawn(task, seed, n=30):
    rng = np.random.default_rng(seed)
    targets = rng.permutation(n) % task.n_outputs if task.classes else rng.normal(size=n)
    return targets, rng.normal(size=(n, task.n_outputs))


@given(st.integers(0, 999))
def test_regression_scores_are_scikit_learns_and_scipys(seed):
    targets, outputs = drawn(AGE, seed)
    expected = {
        "mae": mean_absolute_error(targets, outputs),
        "r": pearsonr(targets, outputs[:, 0])[0],
        "r2": r2_score(targets, outputs),
    }
    assert AGE.score(targets, outputs) == pytest.approx(expected)


def test_a_constant_has_no_correlation():
    scores = AGE.score(np.array([1.0, 2, 6]), np.full((3, 1), 0.1))
    assert np.isnan(scores["r"]) and scores["r2"] < 0


@pytest.mark.parametrize("task", [TWO, Classification(("a", "b", "c")), AGE])
def test_the_loss_and_its_gradient_agree_between_numpy_and_torch(task):
    targets, raw = drawn(task, 0)
    tensor = torch.tensor(raw, requires_grad=True)
    losses = task.training_loss(tensor, torch.tensor(targets), "none")
    assert losses.mean().item() == pytest.approx(task.loss(targets, task.link(raw)))
    losses.sum().backward()
    torch.testing.assert_close(task.loss_gradient(tensor, torch.tensor(targets)), tensor.grad)


@pytest.mark.parametrize("task", [TWO, AGE])
def test_a_task_survives_its_tables_and_records(task):
    targets, outputs = drawn(task, 1)
    table = task.table(outputs, targets)
    found = task.from_table(table)
    assert np.array_equal(found[0], targets) and np.array_equal(found[1], outputs)
    assert task_from(task.describe()) == task
    assert np.array_equal(task.targets(task.with_targets(planted_cohort(30), targets)), targets)


@pytest.mark.parametrize("task", [TWO, Classification(("a", "b", "c")), AGE])
def test_many_fits_are_scored_as_each_alone(task):
    targets, outputs = map(np.array, zip(*(drawn(task, seed) for seed in range(4)), strict=True))
    alone = [task.score(*one)[task.headline] for one in zip(targets, outputs, strict=True)]
    np.testing.assert_allclose(task.headline_of_many(targets, outputs), alone)


def test_within_site_auc_weighs_each_site_by_its_pairs():
    labels, raw = drawn(TWO, 2, 60)
    p, sites = softmax(raw, axis=1), np.repeat([0, 1, 2], [40, 15, 5])
    labels[sites == 2] = 0
    aucs = [roc_auc_score(labels[sites == site], p[sites == site, 1]) for site in (0, 1)]
    pairs = [np.bincount(labels[sites == site]).prod() for site in (0, 1)]
    assert TWO.within_site(labels, p, sites) == pytest.approx(np.average(aucs, weights=pairs))


def test_knowing_the_site_alone_gives_no_correlation_within_sites():
    noise, other = np.random.default_rng(0).normal(size=(2, 2000))
    sites = np.arange(2000) % 4
    targets, outputs = 10 * sites + noise, (10 * sites + other)[:, None]
    assert AGE.score(targets, outputs)["r"] > 0.95
    assert abs(AGE.within_site(targets, outputs, sites)) < 0.07
    assert np.isnan(AGE.within_site(targets, 0.1 * sites[:, None], sites))


def test_calibration_finds_a_planted_temperature_and_never_reverses():
    rng = np.random.default_rng(0)
    raw = rng.normal(size=(5000, 2))
    labels = (rng.random(5000) < softmax(raw, axis=1)[:, 1]).astype(int)
    assert TWO.calibration_slope(labels, 4 * raw) == pytest.approx(0.25, rel=0.08)
    assert 0 < TWO.calibration_slope(1 - labels, raw) < 0.02
    assert TWO.calibration_slope(np.array([0, 1]), np.eye(2)) == pytest.approx(np.log(3), rel=1e-3)
    assert AGE.calibration_slope(raw[:, 0], 4 * raw[:, :1]) == pytest.approx(0.25)
    assert 0 < AGE.calibration_slope(-raw[:, 0], raw[:, :1]) < 0.02


def test_each_rule_prefers_its_own_outputs():
    labels = np.array([0, 0, 0, 1, 1, 1])
    candidates = {
        "loss": [0.01, 0.01, 0.56, 0.45, 0.99, 0.99],
        "auc": [0.6, 0.6, 0.6, 0.7, 0.7, 0.7],
        "accuracy": [0.4, 0.4, 0.7, 0.6, 0.6, 0.6],
    }
    outputs = {name: np.c_[1 - np.array(p), p] for name, p in candidates.items()}
    for rule, expected in {None: "loss", "last": "auc", **{n: n for n in outputs}}.items():
        assert min(outputs, key=lambda n: TWO.selection_key(labels, outputs[n], rule)) == expected


def test_the_reference_is_the_tangent_model_of_its_task_without_options():
    rows = [
        ("logistic", "tangent", ""),
        ("logistic", "tangent", "C=2.0"),
        ("logistic", "pearson", ""),
        ("ridge", "tangent", ""),
        ("confounds", "none", "covariates=age+iq"),
        ("mean", "none", ""),
    ]
    fits = pd.DataFrame(rows, columns=["model", "connectivity", "options"])
    assert list(fits.index[TWO.is_reference(fits)]) == [0]
    assert list(fits.index[TWO.is_baseline(fits)]) == [0, 4]
    assert list(fits.index[AGE.is_baseline(fits)]) == [3, 4, 5]


def test_subjects_without_a_truth_have_unknown_targets():
    cohort = planted_cohort(4)
    bare = replace(cohort, subjects=cohort.subjects.drop(columns="age").assign(label=None))
    assert np.isnan(AGE.targets(bare)).all() and (TWO.targets(bare) == -1).all()
