"""``Run.results``, against scores computed from the stored predictions."""

import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from edgequad_lib import InputError, load_model, reports
from edgequad_lib.analysis.explain import explain
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.figures import roc_curves
from edgequad_lib.reports.publishing import publish_tables
from tests.reports.fitted import random_run, regression_run, site_run

COVERED = {
    "validation": "checkpoint == 'ood' and part == 'validation'",
    "test": "checkpoint == 'ood' and part != 'validation'",
    "id": "checkpoint == 'id' and part == 'test-id'",
    "ood": "checkpoint == 'ood' and part == 'test-ood'",
}
COVERED["mixed"] = f"({COVERED['id']}) or ({COVERED['ood']})"


def test_each_score_covers_the_subjects_that_it_names():
    run = site_run()
    assert len(run.results) == len(COVERED) * len(run.fits)
    for row in run.results.itertuples():
        stored = pd.read_csv(run.out / "fits" / row.fit_id / "predictions.csv")
        covered = stored.query(COVERED[row.subjects])
        right = accuracy_score(covered["label"] == "control", covered["p_control"] >= 0.5)
        assert (row.n, row.accuracy) == (len(covered), pytest.approx(right))


def test_a_published_folder_gives_the_same_table(tmp_path):
    publish_tables(site_run(), tmp_path, public_labels=True)
    ours, theirs = (
        run.results.set_index(["fit_id", "subjects"]).sort_index()
        for run in (site_run(), Run(tmp_path))
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_the_flags_give_each_fits_role():
    flags = ["reads_scans", "with_covariates", "shuffled", "like_reference", "usual_baseline"]
    rows = regression_run().results.set_index(["model", "connectivity", "options"])[flags]
    assert {key: list(row.index[row]) for key, row in rows.iterrows()} == {
        ("ridge", "pearson", ""): ["reads_scans"],
        ("ridge", "pearson", "with_covariates=true"): ["reads_scans", "with_covariates"],
        ("ridge", "tangent", ""): ["reads_scans", "like_reference", "usual_baseline"],
        ("confounds", "none", ""): ["usual_baseline"],
        ("mean", "none", ""): ["usual_baseline"],
    }


def test_some_fits_beside_their_baselines_have_their_own_results():
    run = random_run()
    assert "readout" in set(run.results["model"])
    asked = run.fits.query("model == 'logistic' and not baseline and seed == 1")["fit_id"]
    results = run.beside(asked).results
    assert set(results["model"]) == {"logistic", "confounds"} and set(results["seed"]) == {1}


def test_what_needs_the_fits_says_that_a_published_folder_has_none(tmp_path):
    publish_tables(random_run(), tmp_path)
    run = Run(tmp_path)
    for needs_fits in (
        lambda: explain(run, model="logistic"),
        lambda: load_model(tmp_path, "logistic"),
        lambda: roc_curves(run, run.fits["fit_id"]),
    ):
        with pytest.raises(InputError, match="holds tables only"):
            needs_fits()


def test_the_reports_parse_no_label():
    sources = {p.name: p.read_text("utf-8") for p in Path(reports.__file__).parent.glob("*.py")}
    assert "findings.py" in sources
    assert [n for n, text in sources.items() if re.search("parse_options|has_option", text)] == []
