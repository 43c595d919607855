"""What a linear model learns from subjects whom it leaves out: penalty, calibration, covariates."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from edgequad_lib.models.holdout import Fold, Holdout
from edgequad_lib.models.linear import ridge
from edgequad_lib.training.building import checked_learners
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.patterns import edge_pattern
from edgequad_lib.training.predictor import Predictor
from edgequad_lib.training.revisions import revisions_of
from tests.people import People, cohort_of


def fitted(model, cohort, **options):
    return Predictor(Configuration.of(find_factory(model), options=options)).fit(cohort)


def halves(cohort):
    ids = cohort.subjects.index
    return cohort.select(ids[: len(ids) // 2]), cohort.select(ids[len(ids) // 2 :])


def test_ridge_leaves_out_groups_and_folds_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(30, 50)), rng.normal(size=30)
    groups = rng.integers(0, 14, 30)
    splits = list(GroupKFold(3).split(features, groups=groups))
    folds = [Fold(a, b, features[a], features[b]) for a, b in splits]
    for holdout, cv in [(Holdout(groups), LeaveOneGroupOut()), (Holdout(groups, folds), splits)]:
        expected = cross_val_predict(Ridge(20), features, targets, groups=groups, cv=cv)
        held_out = ridge(alpha=20).tuned_regress(features, targets, holdout)[2]
        np.testing.assert_allclose(held_out[:, 0], expected, atol=1e-8)


@pytest.mark.parametrize("model", ["ridge", "svm"])
def test_a_persons_other_scan_does_not_make_a_model_confident(model):
    people = People()
    scans, person = people.families([2] * 80, apart=0)
    train, test = halves(cohort_of(scans, people.labels(80)[person]))
    probabilities = fitted(model, train).predict(test)[:, 1]
    assert brier_score_loss(test.labels, probabilities) < 0.28  # a constant has 0.25


@pytest.mark.parametrize("option", [{"harmonize": "combat"}, {"deconfound": "site"}])
def test_ridge_finds_a_good_penalty_after_an_adjustment(option):
    people, site = People(1, n_regions=40), np.arange(240) % 12
    own = people.rng.normal(size=240)
    scans = [people.scan(effect=0.3 * one) for one in own]
    columns = {"site": site, "score": own + 1.5 * (site % 2)}
    train, test = halves(cohort_of(scans, columns=columns, target_column="score"))
    chosen, *fixed = (
        r2_score(test.targets, fitted("ridge", train, **option, **alpha).predict(test))
        for alpha in ({}, {"alpha": 1.0}, {"alpha": 10.0}, {"alpha": 100.0})
    )
    assert chosen > max(fixed) - 0.04


def test_only_the_fits_whose_result_changes_get_a_revision():
    people = People()
    strangers, (twins, _) = people.strangers(20), people.families([2] * 10, apart=0)
    columns = {"site": np.arange(20) // 10}

    def new_parts(model, scans, **options):
        configuration, cohort = (
            Configuration.of(find_factory(model), options=options),
            cohort_of(scans, columns=columns),
        )
        revisions = revisions_of(configuration, cohort, checked_learners(configuration, cohort)[0])
        return set(revisions) & {"gaps", "holdout", "stacking"}

    flat = [strangers[0] * (np.arange(24) > 0), *strangers[1:]]
    assert not new_parts("ridge", flat) | new_parts("logistic", strangers, harmonize="combat")
    assert (
        new_parts("svm", twins) == new_parts("ridge", strangers, deconfound="site") == {"holdout"}
    )
    assert new_parts("logistic", flat, harmonize="combat") == {"gaps"}
    assert new_parts("logistic", twins, with_covariates=True) == {"stacking"}


def with_signal(seed, n, age_effect):
    people = People(seed)
    labels, rng = np.arange(n) % 2, people.rng
    columns = {"age": rng.normal(40 + 8 * age_effect * labels, 8), "sex": rng.choice(["M", "F"], n)}
    columns["motion"] = rng.uniform(0.05, 0.3, n)
    return cohort_of([people.scan(effect=0.2 * ill) for ill in labels], labels, columns=columns)


@pytest.mark.parametrize("model", ["ridge", "svm", "logistic", LogisticRegression()])
def test_idle_covariates_change_nothing_and_a_telling_one_helps(model):
    train, test = halves(with_signal(0, 80, 0))
    np.testing.assert_allclose(
        fitted(model, train, with_covariates=True).predict(test),
        fitted(model, train).predict(test),
        atol=1e-5,
    )
    train, test = halves(with_signal(0, 240, 1.2))
    scans, both = (
        roc_auc_score(test.labels, fitted(model, train, with_covariates=on).predict(test)[:, 1])
        for on in (False, True)
    )
    assert both > max(scans, roc_auc_score(test.labels, test.subjects["age"])) + 0.01


def test_a_regression_adds_the_scans_and_a_covariate_in_the_targets_unit():
    people = People()
    seen, told = people.rng.normal(size=(2, 200))
    columns = {"score": 500 + 50 * (seen + told), "age": 40 + 5 * told}
    scans = [people.scan(effect=0.5 * one) for one in seen]
    train, test = halves(cohort_of(scans, columns=columns, target_column="score"))
    assert r2_score(test.targets, fitted("ridge", train, with_covariates=True).predict(test)) > 0.85


def test_cpm_without_an_edge_is_marked(tmp_path):
    people = People()
    columns = {"score": people.rng.normal(size=30)}
    cohort = cohort_of(people.strangers(30), columns=columns, target_column="score")
    details = [fitted("cpm", cohort, threshold=p).record()["details"] for p in (1e-9, 0.2)]
    assert "no edge" in details[0]["not_learned"]["advice"] and "not_learned" not in details[1]


def test_unanimous_votes_do_not_dominate_a_pattern():
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(200, 6, 6))
    edges = matrices[:, *np.triu_indices(6, 1)]
    votes = KNeighborsClassifier().fit(edges, edges[:, 0] > 0).predict_proba(edges)
    plain = np.cov(edges.T, votes[:, 1])[-1, :-1]
    assert np.corrcoef(edge_pattern(matrices, votes)[1], plain)[0, 1] > 0.98


def test_a_pattern_within_sites_leaves_out_what_only_the_scanner_does():
    rng, site = np.random.default_rng(0), np.arange(400) % 2
    own, matrices = rng.normal(size=400), 0.1 * rng.normal(size=(400, 3, 3))
    matrices[:, 0, 1] += own
    matrices[:, 0, 2] += 5 * site
    outputs = (own + 4 * site)[:, None]
    assert edge_pattern(matrices, outputs)[0].argmax() == 1
    np.testing.assert_allclose(edge_pattern(matrices, outputs, site), [[1, 0, 0]], atol=0.06)


def test_stacking_keeps_the_classes_balanced():
    people, labels = People(), (np.arange(300) % 5 == 0).astype(int)
    columns = {"age": people.rng.normal(40 + 8 * labels, 8)}
    train, test = halves(cohort_of(people.strangers(300), labels, columns=columns))
    model = fitted("ridge", train, with_covariates=True, class_weight="balanced")
    assert model.predict(test).argmax(axis=1)[test.labels == 1].mean() > 0.5
