"""The threshold from training and the scores of subgroups, against scikit-learn."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, mean_absolute_error, recall_score, roc_auc_score

from edgequad_lib import InputError, benchmark
from edgequad_lib.experiments.runs import Run
from edgequad_lib.files import runs_folder
from edgequad_lib.reports.configurations import studies
from edgequad_lib.reports.figures import confusion_by_rule
from edgequad_lib.reports.publishing import publish_tables
from edgequad_lib.reports.report import Report
from edgequad_lib.reports.resamples import Resamples
from edgequad_lib.reports.subgroups import Predictions, subgroup_table, threshold_table
from tests.reports.fitted import fit, regression_run, three_class_run, weak_cohort


@cache
def unequal_run():
    """Three controls to a patient; a third of the women have no age."""
    cohort = weak_cohort(n_subjects=120, n_sites=1)
    patients = cohort.subjects.index[cohort.subjects["label"] == "patient"]
    cohort = cohort.select(list(cohort.subjects.index.difference(patients[20:])))
    number = np.arange(80)
    sex, age = np.where(number % 3, "male", "female"), np.where(number % 9, 20 + number, np.nan)
    cohort = replace(cohort, subjects=cohort.subjects.assign(sex=sex, age=age))
    grids = [{}, {"options": "class_weight=balanced"}]
    settings = {"model": "logistic", "protocol": "kfold", "folds": 3, "baselines": False}
    return fit(runs_folder() / "shown-unequal", cohort, grids=grids, **settings)


def called_at_training_share(run):
    tables = []
    for fit_id in run.fits.query("options == ''")["fit_id"]:
        subjects, table = run.subjects(fit_id), run.predictions(fit_id)
        share = (subjects.drop(index=table["subject_id"])["label"] == "patient").mean()
        table["called"] = np.where(table["p_patient"] > share, "patient", "control")
        tables.append(table.join(subjects[["sex", "age"]], on="subject_id"))
    return pd.concat(tables)


def leading_number(cell):
    return float(cell.split()[0].replace("−", "-"))


def test_the_threshold_is_the_training_share_unless_the_classes_were_balanced():
    run = unequal_run()
    study, table = next(studies(run)), called_at_training_share(run)
    names = ["logistic", "logistic, class_weight=balanced"]
    plain, balanced = threshold_table(run, study, names).cells.to_dict("records")
    assert (plain["threshold"], balanced["threshold"]) == ("0.25", "0.50")
    for column, label in [("sensitivity", "patient"), ("specificity", "control")]:
        expected = 100 * recall_score(table["label"], table["called"], pos_label=label)
        assert leading_number(plain[column]) == pytest.approx(expected, abs=0.051)
    at_a_half = run.scores.query("options == ''")["sensitivity"].mean()
    assert leading_number(plain["sensitivity"]) > 100 * at_a_half + 20
    figure = confusion_by_rule(Predictions.of(run, study, "logistic"), "")
    shown = [int(text.get_text()) for text in figure.axes[0].texts]
    assert shown == confusion_matrix(table["label"], table["called"]).ravel().tolist()


def test_each_subgroup_has_its_own_auc_and_nobody_is_lost():
    run = unequal_run()
    cells = subgroup_table(run, next(studies(run)), "logistic").cells.set_index("subjects")
    table = called_at_training_share(run)
    younger = table[table["age"] <= table["age"].median()]
    label = f"age: {younger['age'].min():g} to {younger['age'].max():g} years"
    for name, rows in {"sex: female": table.query("sex == 'female'"), label: younger}.items():
        expected = 100 * roc_auc_score(rows["label"], rows["p_patient"])
        assert leading_number(cells.loc[name, "AUC"]) == pytest.approx(expected, abs=0.051)
    by_age = cells.filter(like="age:", axis=0)["n"].astype(int)
    assert by_age.sum() == 80 and by_age["age: not known"] == 9


def test_copies_of_a_person_do_not_narrow_a_subgroups_interval():
    run = unequal_run()
    once = Predictions.of(run, next(studies(run)), "logistic")
    people = once.subjects.assign(group=once.subjects.index)
    rows = np.tile(np.arange(80), 4)
    copies = people.iloc[rows].set_axis([f"scan{number}" for number in range(320)])
    arrays = {n: getattr(once, n)[rows] for n in ("targets", "outputs", "guesses", "strata")}

    def width(tested):
        estimate = tested.recall(0, (tested.subjects["sex"] == "male").to_numpy())
        return estimate.high - estimate.low

    grouped = replace(once, subjects=copies, resamples=Resamples(copies), **arrays)
    ungrouped = replace(grouped, resamples=Resamples(copies.drop(columns="group")))
    assert width(grouped) == pytest.approx(width(once), rel=0.2)
    assert width(ungrouped) < 0.65 * width(once)


def test_a_regression_has_errors_by_subgroup_and_three_classes_have_a_recall_each():
    run = regression_run()
    study = next(studies(run))
    cells = subgroup_table(run, study, "ridge").cells.set_index("subjects")
    fit_ids = study.fits.query("name == 'ridge'")["fit_id"]
    table = pd.concat(map(run.predictions, fit_ids))
    women = table[table["subject_id"].map(run.subjects(fit_ids.iloc[0])["sex"]) == "female"]
    expected = mean_absolute_error(women["target"], women["prediction"])
    assert leading_number(cells.loc["sex: female", "MAE"]) == pytest.approx(expected, rel=0.005)
    run = three_class_run()
    cells = threshold_table(run, next(studies(run)), ["readout"]).cells
    assert len(cells.filter(like="recall, ").columns) == 3


def test_nothing_about_subgroups_is_published(tmp_path):
    publish_tables(unequal_run(), tmp_path, public_labels=True)
    assert not any("female" in path.read_text("utf-8") for path in tmp_path.glob("*.csv"))
    tables = [name for one in Report.of(Run(tmp_path)).sections for name in one.tables]
    assert "summary" in tables and not {"subgroups", "threshold"} & set(tables)


def test_a_network_refuses_class_weights_even_beside_a_model_that_takes_them(tmp_path):
    with pytest.raises(InputError, match=r"^readout cannot weight the classes"):
        benchmark(model=["ridge", "readout"], options="class_weight=balanced", out=tmp_path)


def test_held_out_cohorts_follow_one_headline_with_their_own_scores(tmp_path):
    cohort = weak_cohort(n_sites=2)
    for name, rows in cohort.subjects.groupby("site"):
        (tmp_path / name).mkdir()
        for subject, series in zip(rows.index, cohort.select(rows.index).series, strict=True):
            np.savetxt(tmp_path / name / f"{subject}.csv", series, "%.4f", ",")
        rows[["label"]].to_csv(tmp_path / name / "participants.csv", index_label="subject")
    pooled = f"{tmp_path / 'site0'}+{tmp_path / 'site1'}"
    grids = [{"protocol": "leave-cohort-out"}, {"protocol": "kfold", "folds": 3}]
    run = fit(tmp_path / "out", pooled, model="ridge", grids=grids, baselines=False)
    (paragraphs,) = Report.of(run).findings.values()
    assert "3-fold" in paragraphs[0]
    for one in run.results.query("held_out != '' and subjects == 'test'").itertuples():
        assert re.search(rf"{100 * one.auc:.1f}%( \([^)]*\))? in {one.held_out}", paragraphs[-1])
    assert run.fits["held_out"].nunique() == 3
