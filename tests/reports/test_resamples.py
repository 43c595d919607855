import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from edgequad_lib.evaluation.metrics import within_site_auc, within_site_r
from edgequad_lib.reports.resamples import (
    Resamples,
    difference,
    own_score,
    weighted_scores,
    weighted_within_site,
)

seeds = st.integers(0, 2**31)


def cohort(n=200, **columns):
    return pd.DataFrame({"label": np.arange(n) % 2, **columns}, [f"s{i:03}" for i in range(n)])


def auc_row(subjects, values, parts=None):
    labels = subjects["label"].to_numpy()
    parts = [np.arange(len(subjects))] if parts is None else parts
    fits = [(part, labels[part], np.outer(values[part], [-1, 1])) for part in parts]
    return next(Resamples(subjects).rows(fits))


def noisy(subjects, seed, distance=1.0):
    return distance * subjects["label"].to_numpy() + np.random.default_rng(seed).normal(
        size=len(subjects)
    )


@settings(max_examples=15)
@given(seeds, st.integers(2, 4))
def test_weighted_scores_of_classes_are_scikit_learns_even_with_ties(seed, n_classes):
    rng = np.random.default_rng(seed)
    labels, counts = np.arange(30) % n_classes, rng.poisson(2.0, size=(30, 2)) + 0.0
    counts[:n_classes] += 1
    probabilities = rng.integers(1, 4, size=(30, n_classes)) / 1.0
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    ours = weighted_scores(labels, probabilities, counts)
    for column, weights in enumerate(counts.T):
        theirs = probabilities[:, 1] if n_classes == 2 else probabilities
        auc = metrics.roc_auc_score(labels, theirs, sample_weight=weights, multi_class="ovr")
        right = metrics.accuracy_score(labels, probabilities.argmax(axis=1), sample_weight=weights)
        assert (ours["auc"][column], ours["accuracy"][column]) == pytest.approx((auc, right))


@settings(max_examples=15)
@given(seeds)
def test_weighted_scores_of_a_regression_are_those_of_the_repeated_subjects(seed):
    rng = np.random.default_rng(seed)
    targets, predicted = 1000 + rng.normal(size=(2, 30))
    counts = rng.poisson(1.0, size=30)
    ours = weighted_scores(targets, predicted[:, None], counts[:, None])
    drawn = targets.repeat(counts), predicted.repeat(counts)
    theirs = (
        metrics.mean_absolute_error(*drawn),
        np.corrcoef(*drawn)[0, 1],
        metrics.r2_score(*drawn),
    )
    assert np.concatenate(list(ours.values())) == pytest.approx(theirs)


@settings(max_examples=15)
@given(seeds, st.integers(1, 3))
def test_a_weighted_within_site_score_is_that_of_the_repeated_subjects(seed, n_outputs):
    rng = np.random.default_rng(seed)
    counts, sites, outputs = (
        rng.poisson(2.0, 60),
        rng.integers(0, 4, 60),
        rng.random((60, n_outputs)),
    )
    targets = rng.normal(size=60) + sites if n_outputs == 1 else rng.integers(0, n_outputs, 60)
    y, p, site = (values.repeat(counts, axis=0) for values in (targets, outputs, sites))
    expected = within_site_r(y, p[:, 0], site) if n_outputs == 1 else within_site_auc(y, p, site)
    assert weighted_within_site(targets, outputs, counts[:, None], sites) == pytest.approx(
        [expected]
    )


def test_an_interval_near_100_is_not_cut_there_but_reaches_further_down():
    subjects = cohort(30)
    estimate = own_score(auc_row(subjects, noisy(subjects, 0, 1.7)))
    assert estimate.high < 1 < 2 * estimate.mean - estimate.low


def test_a_constant_prediction_has_no_correlation():
    scores = weighted_scores(np.arange(7.0), np.full((7, 1), 0.1), np.ones((7, 1)))
    assert np.isnan(scores["r"]) and np.isfinite(scores["mae"])


def test_the_resamples_depend_on_the_subjects_and_their_labels_alone():
    subjects = cohort(20)
    same = Resamples(subjects.assign(age=range(20)).iloc[::-1])
    np.testing.assert_array_equal(same.counts, Resamples(subjects).counts)
    assert same.digest.startswith("4940b5db6399446b")  # on every machine, and in every release
    subjects.iloc[0, 0] = 1
    assert Resamples(subjects).digest != same.digest


def test_the_interval_of_an_auc_has_delongs_variance_doubled_for_the_training_subjects():
    subjects = cohort(400)
    values = noisy(subjects, 0)
    wins = values[1::2, None] > values[::2]
    delong = wins.mean(axis=0).var(ddof=1) / 200 + wins.mean(axis=1).var(ddof=1) / 200
    estimate = own_score(auc_row(subjects, values))
    assert estimate.mean == pytest.approx(wins.mean(), abs=1e-6)
    assert (estimate.high - estimate.low) / 2 == pytest.approx(1.96 * np.sqrt(2 * delong), rel=0.1)


def test_pairing_finds_a_gap_that_lies_within_each_models_own_interval():
    subjects = cohort()
    better, worse = (auc_row(subjects, noisy(subjects, 0, distance)) for distance in (1.1, 1))
    assert own_score(worse).high > better["score"]
    assert difference(better, worse).p < 0.001
    assert difference(better, better).p == 1


def test_rows_of_other_test_parts_are_not_paired():
    subjects = cohort()
    first, second = (auc_row(subjects, noisy(subjects, 0), [np.arange(n)]) for n in (100, 102))
    assert np.isnan(difference(first, second).mean)


def test_copies_of_a_subject_add_nothing_when_they_form_a_group():
    subjects = cohort(100)
    values = noisy(subjects, 0)
    copies = cohort(400, group=np.arange(400) % 100)
    widths = [
        np.ptp(own_score(auc_row(table, np.resize(values, len(table))))[1:3])
        for table in (subjects, copies, copies.drop(columns="group"))
    ]
    assert widths[1:] == pytest.approx([widths[0], widths[0] / 2], rel=0.15)


def test_fits_that_disagree_more_than_their_subjects_explain_widen_the_interval():
    subjects, halves = cohort(), np.split(np.arange(200), 2)
    steady = noisy(subjects, 0, 3)
    erratic = np.where(np.arange(200) < 100, steady, -steady)
    assert own_score(auc_row(subjects, steady, halves)).low > 0.9
    assert own_score(auc_row(subjects, erratic, halves)).low < 0.05
