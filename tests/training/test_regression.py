"""Regression, covariates, tuning by inner folds, and refits on many targets."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import sym_matrix_to_vec
from scipy.stats import spearmanr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict

from edgequad_lib import InputError, load_cohort, train
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.evaluation.splits import inner_folds
from edgequad_lib.evaluation.task import task_of
from edgequad_lib.experiments.fitting import run_job
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.models.registry import NETWORKS, network_class
from edgequad_lib.training.building import checked_learners
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import Factory, find_factory
from edgequad_lib.training.objectives import OBJECTIVES
from edgequad_lib.training.predictor import Predictor
from edgequad_lib.training.revisions import revisions_of
from tests.small import planted_cohort


def scored_cohort(n_subjects, seed, unit=10.0):
    """The planted wave's strength, in four steps, gives a score of 100 to 130."""
    cohort = planted_cohort(n_subjects, 8, n_classes=4, strength=0.25, seed=seed)
    subjects = cohort.subjects.assign(score=unit * (10 + cohort.labels), label=None)
    return replace(cohort, subjects=subjects, classes=(), target_column="score")


TRAIN, VALIDATION, TEST = scored_cohort(64, 0), scored_cohort(16, 1), scored_cohort(32, 2)
TASK = task_of(TRAIN)
REGRESSING = [name for name in NETWORKS if not network_class(name).needs_classes]


def configured(model, objective="erm", connectivity="pearson", tune=None, **options):
    settings = {"connectivity": connectivity, "objective": objective, "recipe": "unified"}
    return Configuration.of(find_factory(model), options=options, tune=tune, **settings)


def revisions(one, cohort):
    return revisions_of(one, cohort, checked_learners(one, cohort)[0])


def fitted(one, train=TRAIN, validation=VALIDATION):
    checked_learners(one, train)
    return Predictor(one).fit(train, validation)


@pytest.mark.parametrize("model", REGRESSING)
def test_every_network_that_needs_no_classes_regresses_and_is_stored(model):
    few = TRAIN.select(TRAIN.subjects.index[:8])
    predictor = fitted(configured(model, epochs=1, module_steps=2), few, few)
    outputs = predictor.predict(few)
    assert outputs.shape == (8, 1) and 50 < outputs.mean() < 180
    np.testing.assert_array_equal(Predictor.load(predictor.save()).predict(few), outputs)
    pickle.dumps(predictor.checkpoint())  # as scikit-learn does with a fitted estimator


@pytest.mark.parametrize(
    "one",
    [
        *(configured("readout", name, epochs=15, lr=0.003, penalty=0.1) for name in OBJECTIVES),
        configured("readout", epochs=15, lr=0.003, select="average", input_mixup="soft"),
        configured("ridge"),
        configured("cpm"),
        configured(Ridge()),
    ],
)
def test_a_planted_score_is_found(one):
    predictor = fitted(one)
    assert TASK.score(TEST.targets, predictor.predict(TEST))["r2"] > 0.6
    assert "not_learned" not in predictor.record()["details"]


def test_a_network_does_not_mind_the_targets_unit():
    one = configured("readout", epochs=2, lr=0.003)
    small = fitted(one, scored_cohort(64, 0, unit=0.001), scored_cohort(16, 1, unit=0.001))
    np.testing.assert_allclose(1e4 * small.predict(TEST), fitted(one).predict(TEST), rtol=1e-5)


def test_mean_is_the_training_mean_and_computes_no_matrices(monkeypatch):
    for name in ("fit", "fit_transform", "transform"):
        monkeypatch.delattr(Representation, name)
    np.testing.assert_allclose(fitted(configured("mean")).predict(TEST), TRAIN.targets.mean())
    assert np.isfinite(fitted(configured("confounds")).predict(TEST)).all()


@pytest.mark.parametrize(
    ("one", "message"),
    [
        (configured("dir"), "predicts a class"),
        (configured("logistic"), "predicts a class"),
        (configured(LogisticRegression()), "predicts a class"),
        (configured("readout", select="auc"), "needs classes"),
        (configured("readout", input_mixup="hard"), "needs classes"),
        (configured("confounds", covariates="age+score"), "cannot use score"),
        (configured("ridge", deconfound="score"), "cannot use score"),
        (configured("readout", with_covariates=True), "reads connectivity alone"),
        (configured("cpm", with_covariates=True), "reads connectivity alone"),
    ],
)
def test_what_makes_no_sense_is_refused(one, message):
    with pytest.raises(InputError, match=message):
        checked_learners(one, TRAIN)


def test_confounds_never_reads_the_target():
    by_age = replace(TRAIN, target_column="age")
    assert list(
        fitted(configured("confounds"), by_age, None).record()["details"]["covariates"]
    ) == ["site"]


def test_confounds_never_reads_a_column_that_is_the_label(tmp_path):
    cohort, sex = planted_cohort(40, 6), np.tile(["F", "F", "M", "M"], 10)
    for subject, series in zip(cohort.subjects.index, cohort.series, strict=True):
        np.save(tmp_path / f"{subject}.npy", series)
    cohort.subjects.drop(columns="label").assign(sex=sex).to_csv(tmp_path / "participants.csv")
    cohort = load_cohort(tmp_path, label_column="sex", positive="M")
    assert set(fitted(configured("confounds"), cohort, None).record()["details"]["covariates"]) == {
        "age",
        "site",
    }
    assert "covariates" in revisions(configured("confounds"), cohort)  # old fits are redone
    with pytest.raises(InputError, match="what is being predicted"):
        checked_learners(configured("logistic", deconfound="sex"), cohort)


def test_brain_plus_covariates_beats_either_alone():
    def with_hand(cohort):
        left = np.arange(len(cohort)) // 4 % 2 == 0
        columns = {"hand": np.where(left, "left", "right"), "score": cohort.targets + 22 * left}
        return replace(cohort, subjects=cohort.subjects.assign(**columns))

    train, test = with_hand(TRAIN), with_hand(TEST)
    configurations = (
        configured("ridge"),
        configured("confounds", covariates="hand"),
        configured("ridge", covariates="hand", with_covariates=True),
    )
    loaded = [Predictor.load(fitted(one, train, None).save()) for one in configurations]
    brain, hand, both = (TASK.score(test.targets, one.predict(test))["r2"] for one in loaded)
    assert 0.1 < brain < 0.55 and 0.4 < hand < 0.55 and both > 0.8
    other = replace(train, subjects=train.subjects.assign(hand=train.subjects["hand"].values[::-1]))
    assert revisions(configurations[1], train) != revisions(configurations[1], other)


def test_options_that_change_nothing_are_dropped():
    given = {"select": "last", "harmonize": "combat", "covariates": "age", "deconfound": ""}

    def kept(model, tune=None):
        return set(configured(model, tune=tune, **given).all_options)

    assert kept("confounds") == {"covariates"}
    assert kept("ridge") == {"harmonize"}
    assert kept("gcn") == kept("svm", "C=1+2") == {"harmonize", "select"}


def test_inner_folds_choose_as_scikit_learn_does_and_the_winner_is_refitted():
    alphas, edges = [1e-3, 0.03, 1.0, 30.0], TRAIN.matrices()
    edges = sym_matrix_to_vec(edges.astype(float), discard_diagonal=True)
    rows = TRAIN.subjects.index.get_indexer
    folds = [tuple(map(rows, ids)) for ids in inner_folds(TRAIN.subjects, 0, targets=TRAIN.targets)]
    errors = [
        np.square(cross_val_predict(Ridge(a), edges, TRAIN.targets, cv=folds) - TRAIN.targets).sum()
        for a in alphas
    ]
    best = alphas[np.argmin(errors)]
    predictor = fitted(configured("ridge", tune={"alpha": alphas}), TRAIN, None)
    assert predictor.record()["details"]["candidate"] == {"alpha": best} and best != alphas[0]
    expected = Ridge(best).fit(edges, TRAIN.targets).predict(edges)
    np.testing.assert_allclose(predictor.predict(TRAIN)[:, 0], expected, rtol=1e-5)


def test_inner_folds_keep_groups_whole_and_refit_the_representation(monkeypatch):
    family = np.arange(len(TRAIN)) // 4
    cohort = replace(TRAIN, subjects=TRAIN.subjects.assign(family=family), group_column="family")
    seen, original = [], Representation.fit_transform

    def spy(self, scans, subjects):
        assert "score" not in subjects and "label" not in subjects
        seen.append(subjects["family"].value_counts())
        return original(self, scans, subjects)

    monkeypatch.setattr(Representation, "fit_transform", spy)
    fitted(configured("ridge", tune="alpha=1+2"), cohort, None)
    assert sorted(len(families) < 16 for families in seen) == [False] + [True] * 5
    assert all((families == 4).all() for families in seen)


class Counting(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.n_ = len(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.n_)


def test_under_kfold_a_model_without_checkpoints_trains_on_all_other_folds(tmp_path):

    settings = {"baselines": False, "progress": False, "workers": 1, "out": tmp_path}
    train(scored_cohort(40, 0), model=Counting(), protocol="kfold", **settings)
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert set(predictions["prediction"]) == {36} and predictions["subject_id"].is_unique


@pytest.mark.parametrize(
    ("one", "validation"),
    [
        (configured("ridge", connectivity="tangent"), None),
        (configured("cpm"), None),
        (configured("ridge", tune="alpha=0.01+100"), "last"),
        (configured("readout", epochs=2), "last"),
    ],
)
def test_refitting_many_targets_equals_a_fit_for_each(one, validation, monkeypatch):
    rng, ids = np.random.default_rng(0), TRAIN.subjects.index
    targets = pd.DataFrame({0: TRAIN.targets, 1: rng.permutation(TRAIN.targets)}, ids)

    def fit(column):
        cohort = TASK.with_targets(TRAIN, targets[column].to_numpy())
        return fitted(one, cohort.select(ids[:48]), validation and cohort.select(ids[48:]))

    predictors = [fit(0), fit(1)]
    expected = [predictor.predict(TEST) for predictor in predictors]
    monkeypatch.delattr(Representation, "fit_transform")
    np.testing.assert_allclose(predictors[0].refit_many(TEST, targets), expected, rtol=1e-5)
    np.testing.assert_array_equal(predictors[0].predict(TEST), expected[0])


def test_ridges_shortcut_ranks_two_classes_as_its_fit_does():
    train, test = planted_cohort(40, 8, strength=0.2), planted_cohort(20, 8, seed=1)
    predictor = fitted(configured("ridge"), train, None)
    many = predictor.refit_many(test, pd.DataFrame(train.labels, train.subjects.index))
    assert spearmanr(many[0, :, 1], predictor.predict(test)[:, 1])[0] == pytest.approx(1)


def test_a_fit_builds_its_network_once_and_embeds_each_part_once(monkeypatch):

    cohort = planted_cohort(60, 6)
    settings = {"model": "readout", "epochs": 1, "protocol": "site-holdout", "baselines": False}
    job = next(iter(make_plan({"dataset": cohort, **settings}).jobs.values()))
    calls = []

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.append(name) or original(*args))

    (
        count(Factory, "build"),
        count(Representation, "fit_transform"),
        count(Representation, "transform"),
    )
    assert not run_job(job, cohort, "cpu").cause
    assert sorted(calls) == ["build", "fit_transform", *["transform"] * 4]


def test_many_useless_edges_do_not_drown_a_covariate():
    def with_sign(seed):
        cohort = planted_cohort(100, 160, strength=0, seed=seed)
        sign = np.random.default_rng(seed).normal(size=100) + 1.5 * cohort.labels
        return replace(cohort, subjects=cohort.subjects.assign(sign=sign))

    train, test = with_sign(0), with_sign(1)
    configurations = (
        configured("confounds", covariates="sign"),
        configured("ridge", covariates="sign", with_covariates=True),
    )
    outputs = [fitted(one, train, None).predict(test) for one in configurations]
    alone, both = (task_of(train).score(test.labels, p)["auc"] for p in outputs)
    assert alone > 0.8 and both > alone - 0.02
