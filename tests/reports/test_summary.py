import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut

from edgequad_lib import InputError
from edgequad_lib.analysis.explain import explain
from edgequad_lib.evaluation.task import NOT_LEARNED
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.store import Store
from edgequad_lib.experiments.tables import write_tables
from edgequad_lib.reports.aggregates import aggregate, reliability
from edgequad_lib.reports.summary import caption, summary_numbers, summary_table
from tests.reports.fitted import ODD, fit, random_run, site_run, three_class_run, weak_cohort
from tests.reports.logged import fits_of, write_logs


def predictions_of(run, model):
    ids = run.fits.query("model == @model and not baseline")["fit_id"]
    return [run.predictions(fit_id).query("part != 'validation'") for fit_id in ids]


def test_the_summary_agrees_with_scikit_learn_and_shows_the_baselines():
    run = random_run()
    table = summary_table(run).reset_index().set_index("model")
    names = ["readout", "logistic", "confounds (age, site)", "tangent logistic", "chance"]
    assert list(table.index) == names
    assert "atlas" not in table
    aucs = [
        100 * roc_auc_score(p["label"], p["p_patient"]) for p in predictions_of(run, "logistic")
    ]
    assert table.loc["logistic", "AUC"] == f"{np.mean(aucs):.1f} ± {np.std(aucs, ddof=1):.1f}"
    assert caption(run).startswith("Simulated data, n = 60; 3 splits drawn at random")


def test_site_holdout_has_each_kind_of_subject_by_fold_and_pooled():
    run = site_run()
    table = summary_table(run)
    rows = table.loc["readout"]
    assert list(rows.index) == ["ID", "OOD", "overall", "mixed"]
    unseen = pd.concat(predictions_of(run, "readout")).query("part == 'test-ood'")
    auc = roc_auc_score(unseen["label"] == ODD, unseen[f"p_{ODD}"])
    assert rows.loc["OOD", "pooled AUC"] == f"{100 * auc:.1f}"
    linear = table.loc["tangent logistic"]  # whose two checkpoints are one model
    assert linear.loc["mixed", "accuracy"] == linear.loc["overall", "accuracy"]
    assert table.loc["chance", "accuracy"].item() == f"{100 * 50 / 80:.1f}"


def test_chance_follows_the_number_of_classes():
    assert summary_table(three_class_run()).loc["chance", "balanced accuracy"] == "33.3"


def test_the_terminal_summary_needs_neither_matplotlib_nor_torch():
    code = (
        "import sys; from edgequad_lib.reports.summary import Run, summary_text;"
        "print(summary_text(Run(sys.argv[1]))); assert not {'matplotlib', 'torch'} & {*sys.modules}"
    )
    command = [sys.executable, "-X", "utf8", "-c", code, str(random_run().out)]
    assert b"tangent logistic" in subprocess.run(command, check=True, capture_output=True).stdout


def test_reliability_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    p = np.append(rng.beta(2, 2, 300), [0.0, 1.0])
    labels = (rng.random(len(p)) < p**2).astype(int)
    bins = reliability(labels, np.column_stack([1 - p, p]))
    np.testing.assert_allclose(
        bins[["observed", "predicted"]].T, calibration_curve(labels, p, n_bins=10)
    )


def test_a_sites_score_pools_the_fits_and_counts_subjects_once():
    run = random_run()
    row = aggregate(run, "sites").query("model == 'logistic' and site == 'site1'").iloc[0]
    tested = pd.concat(predictions_of(run, "logistic")).query("site == 'site1'")
    assert row["n"] == tested["subject_id"].nunique() < len(tested)
    right = accuracy_score(tested["label"] == "patient", tested["p_patient"] > 0.5)
    assert row["accuracy"] == pytest.approx(right)


def test_within_site_auc_counts_the_pairs_that_share_a_fit_and_a_site():
    run = random_run()
    wins = [
        np.subtract.outer(
            *(rows["p_patient"][rows["label"] == c].to_numpy() for c in ("patient", "control"))
        )
        > 0
        for predictions in predictions_of(run, "logistic")
        for _, rows in predictions.groupby("site")
    ]
    expected = np.concatenate([pairs.ravel() for pairs in wins]).mean()
    table = summary_table(run).reset_index().set_index("model")
    assert table.loc["logistic", "within-site AUC"] == f"{100 * expected:.1f}"


def test_folds_keep_sensitivity_and_specificity():
    assert {"sensitivity", "specificity", "AUC interval"} <= set(summary_table(site_run()))


def test_leave_one_out_has_an_interval_around_its_pooled_score(tmp_path):
    settings = {"model": "logistic", "protocol": LeaveOneOut(), "baselines": False}
    row = summary_numbers(fit(tmp_path, weak_cohort(n_subjects=16), **settings)).iloc[0]
    assert row["auc_low"] < row["auc"] == row["pooled_auc"] <= row["auc_high"]


def age_by_folds(out, n_subjects, **settings):
    cohort = replace(weak_cohort(n_subjects=n_subjects, n_sites=1), target_column="age", classes=())
    return fit(out, cohort, protocol="kfold", baselines=False, **settings)


@pytest.mark.parametrize("n_subjects", [12, 24])
def test_r_and_r2_are_those_of_all_folds_together(n_subjects, tmp_path):
    run = age_by_folds(tmp_path, n_subjects, model="ridge", options="alpha=1", folds=6)
    truth, predicted = pd.concat(predictions_of(run, "ridge"))[
        ["target", "prediction"]
    ].T.to_numpy()
    expected = [np.corrcoef(truth, predicted)[0, 1], r2_score(truth, predicted)]
    assert summary_numbers(run).loc[0, ["r", "r2"]].tolist() == pytest.approx(expected)
    resampled = aggregate(run, "resamples").set_index("metric")["score"]
    assert resampled[["r", "r2"]].tolist() == pytest.approx(expected, abs=1e-6)


def test_a_model_that_read_nothing_has_no_r_and_no_explanation(tmp_path):
    grids = [{"model": "mean"}, {"model": "cpm", "options": "threshold=1e-9"}]
    run = age_by_folds(tmp_path, 12, folds=4, grids=grids)
    assert pd.read_csv(tmp_path / "pooled.csv")["r"].isna().all()
    assert not {"r", "pooled_r", "r_low"} & set(summary_numbers(run))
    assert "no edge passed its threshold" in caption(run)
    with pytest.raises(InputError, match="No fit of cpm learned"):
        explain(run, model="cpm")
    run.fits["not_learned"] = ""  # as an earlier version stored it
    with pytest.raises(InputError, match="selected no edge"):
        explain(run, model="cpm")


def test_fits_that_did_not_learn_are_counted_with_what_to_try(tmp_path):
    reason, advice = next(iter(NOT_LEARNED.items()))
    fits = fits_of([0.5, 0.7, 0.7])
    fits[0]["not_learned"] = reason
    run = write_logs(tmp_path, fits)
    assert summary_table(run).loc["edgequad", "did not learn"] == "1"
    assert reason in caption(run) and advice in caption(run)


def test_a_killed_run_is_called_partial(tmp_path):
    out = shutil.copytree(
        random_run().out, tmp_path / "killed", ignore=shutil.ignore_patterns("report")
    )
    fits = random_run().fits
    shutil.rmtree(out / "fits" / fits["fit_id"].iloc[0])
    write_tables(Store(out))
    notice = f"This run is partial: 1 of its {len(fits)} fits remains."
    assert caption(Run(out)).startswith(notice) and "partial" not in caption(random_run())


@pytest.mark.parametrize(("specificity", "warned"), [(0.0, True), (0.1, False)])
def test_giving_every_test_subject_one_class_is_pointed_out(specificity, warned, tmp_path):
    write_logs(tmp_path, fits_of([0.9, 0.8]))
    scores = pd.read_csv(tmp_path / "scores.csv")
    scores.assign(sensitivity=1.0, specificity=specificity).to_csv(
        tmp_path / "scores.csv", index=False
    )
    assert ("given the same class by edgequad" in caption(Run(tmp_path))) == warned
