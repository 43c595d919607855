"""Nothing that is published by default gives away a subject's label."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

from edgequad_lib.cli import main
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.formats import METRICS
from edgequad_lib.reports.publishing import publish_tables
from edgequad_lib.reports.report import Report, write_report
from edgequad_lib.reports.summary import summary_numbers
from tests.reports.fitted import fit, random_run, site_run, weak_cohort

QUICK = {"model": "logistic", "baselines": False}


def contents(folder):
    return {path.name: path.read_text("utf-8") for path in folder.rglob("*.*")}


def has_no_scores(folder):
    return Run(folder).scores.filter(list(METRICS)).isna().all(axis=None)


def relabelled(cohort, is_patient):
    labels = np.where(is_patient, "patient", "control")
    return replace(cohort, subjects=cohort.subjects.assign(label=labels))


def test_no_id_or_hash_of_a_split_is_published_and_fits_are_still_paired(tmp_path):
    run = random_run()
    publish_tables(run, tmp_path)
    text = "".join(contents(tmp_path).values())
    assert not [
        word for word in [*weak_cohort().subjects.index, *run.fits["split"]] if word in text
    ]
    ours, theirs = (compare(one).query("family == 'baseline'") for one in (Run(tmp_path), run))
    assert sorted(ours["p"]) == pytest.approx(sorted(theirs["p"])) and len(ours)


@pytest.mark.parametrize(
    ("n_subjects", "n_patients", "published"), [(60, 30, False), (100, 50, True), (100, 10, False)]
)
def test_resamples_are_published_only_if_the_labels_are_too_many_to_try(
    n_subjects, n_patients, published, tmp_path
):
    cohort = weak_cohort(n_subjects=n_subjects, n_sites=1)
    cohort = relabelled(cohort, np.arange(n_subjects) < n_patients)
    publish_tables(fit(tmp_path / "run", cohort, seeds=1, **QUICK), tmp_path / "published")
    assert (tmp_path / "published/resamples.csv").exists() == published


@pytest.mark.parametrize(
    "protocol", [LeaveOneOut(), KFold(4), ShuffleSplit(12, test_size=10, random_state=0)], ids=str
)
def test_known_test_parts_that_would_give_labels_away_have_no_scores(protocol, tmp_path):
    # In its first quarter the cohort has only patients.
    cohort = relabelled(weak_cohort(n_subjects=24, n_sites=1), np.r_[[1] * 6, [0, 1] * 9])
    run = fit(tmp_path / "run", cohort, protocol=protocol, **QUICK)
    publish_tables(run, tmp_path / "published")
    assert has_no_scores(tmp_path / "published")
    report = Report.of(tmp_path / "published")
    pooled = run.pooled.query("part == 'test'")["auc"].mean()
    assert f"a pooled AUC of {100 * pooled:.1f}%" in report.findings[""][1]


def test_a_regressions_errors_are_not_published_subject_by_subject(tmp_path):
    cohort = replace(weak_cohort(n_subjects=12, n_sites=1), target_column="age", classes=())
    run = fit(tmp_path / "run", cohort, model="ridge", protocol=LeaveOneOut(), baselines=False)
    publish_tables(run, tmp_path / "published")
    assert has_no_scores(tmp_path / "published")
    assert summary_numbers(Run(tmp_path / "published"))["r"][0] == summary_numbers(run)["r"][0]


def test_no_table_tells_which_class_a_site_of_one_class_has(tmp_path):
    run = site_run()
    publish_tables(run, tmp_path)
    counts = pd.read_csv(tmp_path / "cohorts.csv")
    assert (counts["site"].isna() != counts["label"].isna()).all()
    assert has_no_scores(tmp_path) and not (tmp_path / "sites.csv").exists()
    assert Run(tmp_path).pooled.query("part != 'test'")["accuracy"].isna().all()
    assert "confounds" not in contents(tmp_path)["calibration.csv"]
    report = Report.of(tmp_path)
    assert "80 simulated subjects from 4 sites" in report.findings[""][0]
    assert "from 4 sites" in report.methods[0] and "(30 " in report.methods[0]


def test_held_out_sites_of_both_classes_keep_their_scores(tmp_path):
    run = fit(tmp_path / "run", weak_cohort(), protocol="leave-site-out", **QUICK)
    publish_tables(run, tmp_path / "published")
    assert list(Run(tmp_path / "published").scores["auc"]) == list(run.scores["auc"])
    assert (tmp_path / "published/sites.csv").exists()


def test_publishing_again_removes_what_an_earlier_version_revealed(tmp_path):
    earlier, fresh = tmp_path / "earlier", tmp_path / "fresh"
    main(["report", str(random_run().out), "--publish", str(earlier), "--public-labels"])
    assert (earlier / "splits.csv").exists()
    publish_tables(site_run(), earlier, public_labels=True)
    write_report(earlier)
    publish_tables(random_run(), earlier)
    for run in (random_run(), site_run(), random_run()):
        publish_tables(run, fresh)
    ours, theirs = (
        {name: sorted(text.splitlines()) for name, text in contents(folder).items()}
        for folder in (earlier, fresh)
    )
    assert ours | {".edgequad": []} == theirs | {".edgequad": []}


def test_a_within_site_auc_of_the_earlier_definition_is_not_shown(tmp_path):
    publish_tables(random_run(), tmp_path)
    assert "within_site_auc" in summary_numbers(Run(tmp_path))
    table = pd.read_csv(tmp_path / "within_site.csv", keep_default_na=False)
    table.loc[:, :"within"].to_csv(tmp_path / "within_site.csv", index=False)
    assert "within_site_auc" not in summary_numbers(Run(tmp_path))
