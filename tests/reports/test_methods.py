"""Each step that changes a result is in the methods text, and a step that was not taken is not.

The tests look for the terms and numbers that a reader would search for, not for sentences.
"""

import re
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from edgequad_lib import connectivity
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.experiments.runs import Run
from edgequad_lib.files import runs_folder
from edgequad_lib.reports.methods_text import methods_paragraph
from edgequad_lib.reports.publishing import publish_tables
from edgequad_lib.reports.report import Report
from tests.cohorts.readers.writers import write_tree
from tests.reports.fitted import fit, random_run, regression_run, site_run, weak_cohort

FORMAT_2 = Path(__file__).parents[1] / "experiments/stored/format-2"
SEARCHED = GridSearchCV(SVC(), {"C": [0.01, 100]}, cv=2)


@cache
def cohort_of(kind):
    cohort = weak_cohort(n_subjects=48, n_regions=6, n_sites=2)
    age = cohort.subjects["age"] + 15 * (cohort.subjects["label"] == "patient")
    cohort = replace(cohort, subjects=cohort.subjects.assign(age=age))
    if kind == "matrices":
        scans = replace(cohort.scans, series=None, matrices=connectivity(cohort, "pearson"))
        return replace(cohort, views=(scans,))
    if kind == "two atlases":
        other = weak_cohort(n_subjects=48, n_regions=8, n_sites=2)
        return replace(cohort, views=cohort.views + other.views)
    if kind == "families":
        subjects = cohort.subjects.assign(family=[f"f{row // 2}" for row in range(48)])
        return replace(cohort, subjects=subjects, group_column="family")
    return cohort


def fitted(out, cohort="series", **settings):
    """Return a fit's methods text, and its test predictions."""
    run = fit(out, cohort_of(cohort), seeds=1, baselines=False, **settings)
    return methods_paragraph(run), run.predictions(run.fits["fit_id"][0])["p_patient"].to_numpy()


STARTS = {
    "linear": {"model": "logistic"},
    "folds": {"model": "logistic", "protocol": "kfold", "folds": 2},
    "ridge": {"model": "ridge"},
    "matrices": {"model": "logistic", "cohort": "matrices"},
    "network": {"model": "readout", "epochs": 4, "options": "input_mixup=none"},
    "edgequad": {"model": "edgequad", "epochs": 1},
    "estimator": {"model": SVC()},
}


@cache
def start(name):
    return fitted(runs_folder() / f"methods-{name}", **STARTS[name])


def network(options):
    return "network", {"options": f"input_mixup=none,{options}"}


#: For each step: where it starts from, the settings that add it, and what the text then gains.
STEPS = {
    "penalty": ("linear", {"options": "C=0.03"}, ["0.03"]),
    "fisher-z": ("linear", {"connectivity": "fisher-z"}, ["Fisher"]),
    "ledoit-wolf": ("linear", {"connectivity": "ledoit-wolf"}, ["Ledoit-Wolf"]),
    "partial": ("linear", {"connectivity": "partial"}, ["partial", "Ledoit-Wolf"]),
    "tangent": ("linear", {"connectivity": "tangent"}, ["geometric mean", "Ledoit-Wolf"]),
    "whitened root": ("linear", {"connectivity": "whitened-root"}, ["square root", "whitened"]),
    "shrinkage": ("matrices", {"connectivity": "tangent"}, [r"shrinkage.* 0\.1\b", "geometric"]),
    "more shrinkage": (
        "matrices",
        {"connectivity": "partial", "options": "shrinkage=0.35"},
        [r"shrinkage.* 0\.35"],
    ),
    "harmonisation": ("linear", {"harmonize": "combat"}, ["ComBat"]),
    "deconfounding": ("linear", {"deconfound": "age"}, [r"regress\w* age"]),
    "scaling": ("linear", {"options": "standardize=true"}, ["standardised"]),
    "stacking": ("linear", {"options": "with_covariates=true"}, ["stacked", r"\bage\b"]),
    "shuffling": ("linear", {"options": "shuffle_labels=true"}, ["shuffled"]),
    "ensemble": ("linear", {"cohort": "two atlases"}, ["custom8", "log-probabilities"]),
    "groups": ("linear", {"cohort": "families"}, ["same family"]),
    "search": ("linear", {"tune": "C=0.02+0.04"}, ["0.02 or 0.04", "2 candidates"]),
    "inner folds": ("folds", {"tune": "C=0.02+0.04"}, ["inner folds"]),
    "criterion": ("linear", {"tune": "C=0.02+9", "options": "select=accuracy"}, ["their accuracy"]),
    "calibration": ("linear", {"model": "svm"}, ["Platt", "support vector"]),
    "own search": ("linear", {"model": "ridge"}, ["Platt", "leave-one-out"]),
    "own inner folds": ("ridge", {"harmonize": "combat"}, ["inner folds"]),
    "soft mixup": ("network", {"options": "input_mixup=soft"}, ["mixup", "their targets"]),
    "hard mixup": ("network", {"options": "input_mixup=hard"}, ["mixup", "larger share"]),
    "default mixup": ("network", {"model": "bqn", "options": None}, ["mixup"]),
    "objective": ("network", {"objective": "vrex"}, [r"VREx\D*\b1\b"]),
    "recipe": ("edgequad", {"recipe": "own"}, ["own recipe", r"times 6\b"]),
    "learning rate": (*network("lr=0.007"), ["0.007"]),
    "weight decay": (*network("weight_decay=7"), ["decay 7"]),
    "batch": (*network("batch_size=5"), [r"batch\w* \w+ 5"]),
    "precision": (*network("precision=bfloat16"), ["bfloat16"]),
    "averaging": (*network("select=average"), ["averaged the weights", "temperature"]),
    "architecture": ("edgequad", {"options": "rank=2"}, ["rank: 2"]),
    "estimator's option": ("estimator", {"model": SVC(kernel="poly")}, ["poly"]),
    "estimator's search": ("estimator", {"model": SEARCHED}, ["GridSearchCV", "0.01, 100"]),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_step_that_changes_the_result_is_in_the_text(step, tmp_path):
    name, settings, terms = STEPS[step]
    text_before, before = start(name)
    text, after = fitted(tmp_path, **STARTS[name] | settings)
    assert not np.array_equal(before, after)
    assert [term for term in terms if not re.search(term, text)] == [], text
    assert [term for term in terms if re.search(term, text_before)] == [], text_before


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_the_denoising_of_images_is_in_the_text(tmp_path):
    tree, atlas = write_tree(tmp_path, Simulation(n_subjects=12, n_sites=1, n_volumes=80))
    settings = {"atlas": str(atlas), "model": "logistic", "seeds": 1, "baselines": False}
    more = "global_signal=true,detrend=true,scrub=0.9,high_pass=0.01,low_pass=0.2"
    usual, cleaned = (
        methods_paragraph(fit(tmp_path / name, tree, data_options=options, **settings))
        for name, options in [("usual", None), ("cleaned", more)]
    )
    assert "motion parameters" in usual and "CSF" in usual
    for term in ("global signal", "trend", "0.9 mm", "0.01 Hz", "cosines", "0.2 Hz"):
        assert term in cleaned and term not in usual


def test_a_model_that_searches_by_itself_is_not_said_to_search_nothing(tmp_path):
    assert "No hyperparameter" in start("estimator")[0]
    assert "No hyperparameter" not in fitted(tmp_path, model=SEARCHED)[0]


def test_a_model_is_described_by_what_it_is_and_not_by_its_name(tmp_path):
    text, _ = fitted(tmp_path / "run", model={"svm": SVC(kernel="rbf", C=10)})
    assert "SVC" in text and re.search(r"C: 10\b", text)
    publish_tables(Run(tmp_path / "run"), tmp_path / "published")
    for one in (text, methods_paragraph(Run(tmp_path / "published"))):
        assert not re.search(r"linear|Platt|C: 1\b", one)
    assert "ridge regression" in fitted(tmp_path / "other", model={"mine": "ridge"})[0]


def test_supplied_matrices_are_not_called_pearson_or_a_covariance(tmp_path):
    text, _ = fitted(tmp_path, **STARTS["matrices"], connectivity="tangent")
    assert not re.search("Pearson|covariance|time series", start("matrices")[0] + text)


def test_one_site_is_not_shuffled_within_site(tmp_path):
    cohort = weak_cohort(n_subjects=24, n_regions=6, n_sites=1)
    run = fit(tmp_path, cohort, model="ridge", seeds=1, permutations=3, baselines=False)
    report = Report.of(run)
    captions = [table.caption for part in report.sections for table in part.tables.values()]
    said = " ".join([*report.methods, *report.findings[""], *captions])
    assert "shuffled" in said and "within site" not in said
    assert "within site" in methods_paragraph(regression_run())


def test_a_step_of_some_models_is_said_of_those_alone(tmp_path):
    grids = [{"model": "svm", "harmonize": "combat"}, {"model": "logistic"}]
    text, _ = fitted(tmp_path, grids=grids)
    (sentence,) = [one for one in re.split(r"\.\s", text) if "ComBat" in one]
    assert "svm" in sentence and "logistic" not in sentence


def test_a_tuned_option_is_not_given_the_value_that_one_fit_chose():
    text = methods_paragraph(site_run())
    assert "1e-07 or 0.003" in text and not re.search(r"learning rate \d", text)


@pytest.mark.parametrize(
    ("make", "facts"),
    [
        (random_run, ["60 simulated", "30 control", "3 sites", "1, 2 and 3", "42 training"]),
        (regression_run, ["age>=22", "3-fold", "19 permutations", "of 20 of", "pooled"]),
    ],
)
def test_the_subjects_and_their_splits_are_counted(make, facts):
    text = methods_paragraph(make())
    assert [fact for fact in facts if fact not in text] == []
    assert not re.search(r" [.,;:)]|\( |None|nan\b|incomplete", text)


def test_tables_alone_and_earlier_records_claim_only_what_they_hold(tmp_path):
    settings = {"model": "ridge", "harmonize": "combat", "options": "alpha=3"}
    fitted(tmp_path / "run", **settings)
    publish_tables(Run(tmp_path / "run"), tmp_path / "published")
    published = methods_paragraph(Run(tmp_path / "published"))
    earlier = methods_paragraph(Run(shutil.copytree(FORMAT_2, tmp_path / "earlier")))
    assert "ComBat" in published and "alpha: 3" in published and "Adam" in earlier
    for text in (published, earlier):
        assert "incomplete" in text and not re.search("No hyperparameter|Platt", text)
