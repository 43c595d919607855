from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.model_selection import GroupKFold

from edgequad_lib import load_cohort, train
from edgequad_lib.evaluation.task import Classification, task_of
from edgequad_lib.experiments.fitting import run_job, training_parts
from edgequad_lib.experiments.jobs import Permutations
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.predictor import Predictor
from tests.small import SMALL, planted_cohort

QUIET = {"baselines": False, "progress": False, "workers": 1}


def scrambled(cohort, ids):
    """Give some subjects other scans, labels, targets and covariates."""
    rng, changed = np.random.default_rng(0), cohort.subjects.index.isin(ids)
    series = tuple(
        rng.normal(size=one.shape).astype(np.float32) if change else one
        for one, change in zip(cohort.series, changed, strict=True)
    )
    subjects = cohort.subjects.copy()
    if cohort.classes:
        subjects.loc[changed, "label"] = np.array(cohort.classes)[1 - cohort.labels[changed]]
    subjects.loc[changed, ["age", "motion"]] += 5
    return replace(cohort, subjects=subjects, views=(replace(cohort.scans, series=series),))


SEARCH = {
    "model": ["edgequad", "contrastpool", "svm", "confounds"],
    "connectivity": "tangent",
    "options": "standardize=true",
    "tune": "lr=0.001+0.01,C=0.1+1",
}
CLEANED = {"connectivity": "whitened-root", "options": "harmonize=combat,deconfound=motion+sex"}
RULES = {"model": "gin", "options": [f"select={rule}" for rule in Classification.rules]}
INNER = {"model": ["ridge", "cpm"], "tune": "alpha=0.1+10,threshold=0.05+0.5", **CLEANED}
BESIDE = {"model": "ridge", "options": "with_covariates=true,covariates=motion"}


@pytest.mark.parametrize(
    ("protocol", "target", "settings"),
    [
        ("random", None, SEARCH),
        ("site-holdout", None, SEARCH),
        ("leave-site-out", None, SEARCH),
        ("random", None, RULES),
        ("random", None, {"model": ["ridge", "readout"], **CLEANED}),
        ("leave-site-out", None, {"model": "ridge", **CLEANED}),
        ("kfold", None, {"model": "svm", "connectivity": "tangent", "tune": "C=0.1+1"}),
        ("kfold", "age", INNER),
        ("kfold", "age", BESIDE),
        (GroupKFold(3), None, {"model": "ridge", "tune": "alpha=0.1+10", **CLEANED}),
        ("random", "age", {"model": ["ridge", "cpm", "mean", "confounds", "readout"]}),
        ("site-holdout", "age", {"model": "readout", "options": "select=average"}),
    ],
)
def test_nothing_of_the_test_subjects_reaches_a_predictor(protocol, target, settings):
    atlas = "ward8" if settings is SEARCH else "custom8"  # learning the parcels is the slow step
    sizes = "n_subjects=45,n_sites=3,n_volumes=30"
    cohort = load_cohort(atlas=atlas, data_options=sizes, target_column=target)
    if isinstance(protocol, GroupKFold):
        families = cohort.subjects.assign(family=np.arange(len(cohort)) // 3)
        cohort = replace(cohort, subjects=families, group_column="family")
    grid = {"dataset": cohort, "protocol": protocol, "seeds": 1, "baselines": False, **settings}
    jobs = [job for job in make_plan(grid | {"epochs": 2}).jobs.values() if job.split.fold == 0]
    split = jobs[0].split

    def stored(cohort):
        outcomes = [run_job(job, cohort, "cpu") for job in jobs]
        assert not any(outcome.traceback for outcome in outcomes)
        kept = ("predictor.json", "predictor.safetensors", "patterns.safetensors")
        return [[outcome.files.get(name) for name in kept] for outcome in outcomes]

    tested = [subject for part in split.tests for subject in split.parts[part]]
    original = stored(cohort)
    assert stored(scrambled(cohort, tested)) == original
    if settings is not SEARCH or protocol == "random":  # one training subject changes every fit
        changed = stored(scrambled(cohort, split.parts["train"][:1]))
        assert all(one != other for one, other in zip(changed, original, strict=True))


@pytest.mark.parametrize("protocol", ["random", "kfold"])
def test_nothing_of_the_test_subjects_reaches_a_curves_or_a_permutations_refit(protocol):
    cohort = load_cohort(atlas="custom8", data_options="n_subjects=60,n_sites=2,n_volumes=30")
    grid = {"dataset": cohort, "protocol": protocol, "seeds": 1, "baselines": False, **CLEANED}
    plan = make_plan(grid | {"model": "ridge", "permutations": 20, "train_sizes": 30})
    refits = [job for job in plan.jobs.values() if job.refit and job.split.fold == 0]
    assert len({type(job.refit) for job in refits}) == 2
    kept, *others = refits[0].split.parts["test"]

    def predicted(job, cohort):
        """What the refit says of the one test subject who is left unchanged."""
        predictor = Predictor(job.configuration).fit(*training_parts(job, cohort))
        if not isinstance(job.refit, Permutations):
            return predictor.predict(cohort.select([kept]))
        targets = job.refit.shuffle.targets(cohort, job.refit.numbers)
        return predictor.refit_many(cohort.select([kept, *others]), targets)[:, 0]

    for job in refits:
        original = predicted(job, cohort)
        np.testing.assert_array_equal(predicted(job, scrambled(cohort, others)), original)
        assert (predicted(job, scrambled(cohort, job.training_ids[:10])) != original).any()


def test_validation_subjects_only_select():
    cohort = load_cohort(atlas="ward8", data_options="n_subjects=30,n_volumes=30")
    training, ids = cohort.select(cohort.subjects.index[:20]), cohort.subjects.index[20:]
    configuration = Configuration.of(
        find_factory("edgequad"), connectivity="tangent", options={"epochs": 1}
    )
    first, second = (
        Predictor(configuration).fit(training, one.select(ids)).save()
        for one in (cohort, scrambled(cohort, ids))
    )
    assert first == second


def test_the_same_seed_gives_the_same_scores(tmp_path):
    first, second = (train(seeds=[1, 2], epochs=3, out=tmp_path / name, **SMALL) for name in "ab")
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert first["brier"].nunique() == 4


def test_several_atlases_average_their_logits():
    both = load_cohort(atlas="custom6+custom9", data_options="n_subjects=20,n_volumes=30")

    def fitted(cohort):
        return Predictor(Configuration.of(find_factory("logistic"), connectivity="tangent")).fit(
            cohort, cohort
        )

    alone = [replace(both, views=(view,)) for view in both.views]
    logits = [logit(fitted(one).predict_proba(one)[:, 1]) for one in alone]
    swapped = replace(both, views=both.views[::-1])
    for cohort in (both, swapped):
        ours = Predictor.load(fitted(both).save()).predict_proba(cohort)[:, 1]
        np.testing.assert_allclose(ours, expit(np.mean(logits, axis=0)))


def test_each_validation_part_keeps_its_own_best_candidate():
    cohort = planted_cohort()
    wrong = task_of(cohort).with_targets(cohort, 1 - cohort.labels)
    configuration = Configuration.of(find_factory("logistic"), tune="C=1e-4+1+100")
    predictor = Predictor(configuration).fit(cohort, {"id": cohort, "ood": wrong})
    assert predictor.checkpoint("id").details["candidate"] == {"C": 100.0}
    assert predictor.checkpoint().details["candidate"] == {"C": 1e-4}


def test_shuffled_labels_remove_the_effect(tmp_path):
    settings = {"model": "logistic", "options": [None, "shuffle_labels=true"], "seeds": range(30)}
    scores = train(planted_cohort(), out=tmp_path, **settings, **QUIET).query("part == 'test'")
    real, shuffled = scores.groupby("options")["auc"].mean()
    assert real > 0.99 and 0.3 < shuffled < 0.7
