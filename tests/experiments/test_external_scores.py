"""The setting ``external``, and centring a new site's scores."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from edgequad_lib import InputError, cli, load_model, train
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.evaluation.centring import centred
from edgequad_lib.evaluation.task import Classification
from edgequad_lib.experiments.external_scores import external_scores
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.report import Report
from tests.cohorts.readers.writers import write_tree
from tests.cohorts.test_pooling import write
from tests.people import People, cohort_of, fit

N = 40


def scans(seed, offset=0.0):
    """Patients have five stronger edges, and another scanner strengthens them in everybody."""
    people = People(seed)
    return [people.scan(effect=offset + 0.4 * (row % 2)) for row in range(N)]


@given(st.integers(0, 1000), st.integers(2, 4))
def test_centring_gives_each_site_the_shares_whatever_its_shift(seed, n_classes):
    rng, task = np.random.default_rng(seed), Classification(tuple("abcd"[:n_classes]))
    logits, sites = rng.normal(size=(30, n_classes)), np.repeat([0, 1], 15)
    shifts, shares = 5 * rng.normal(size=(2, n_classes)), rng.dirichlet([9] * n_classes)
    plain, shifted = (
        centred(task, softmax(one, axis=1), pd.Series(sites), shares)
        for one in (logits, logits + shifts[sites])
    )
    np.testing.assert_allclose(shifted, plain, atol=1e-5)
    np.testing.assert_allclose(shifted[:15].mean(axis=0), shares, atol=1e-5)


def test_small_sites_are_not_centred():
    task, outputs, shares = (
        Classification(("a", "b")),
        np.tile([0.1, 0.9], (12, 1)),
        np.full(2, 0.5),
    )
    with pytest.warns(UserWarning, match="not centred: small"):
        result = centred(task, outputs, pd.Series(["large"] * 10 + ["small"] * 2), shares)
    np.testing.assert_allclose(result[:, 1], [0.5] * 10 + [0.9] * 2, atol=1e-6)
    with pytest.raises(InputError, match="at least 10"):
        centred(task, outputs[:3], pd.Series(["small"] * 3), shares)


def test_centring_is_off_by_default_reads_no_label_and_mends_a_shift(tmp_path):
    fit(cohort_of(scans(0)), tmp_path, folds=3)
    model, ids = load_model(tmp_path), [f"n{row}" for row in range(N)]
    other = cohort_of(scans(1, offset=0.7), ids=ids)
    with pytest.warns(UserWarning, match="calls all these subjects patient.*centre_scores"):
        model.score(model.predict(other))
    table = model.predict(other, centre_scores=True)
    assert np.mean((table["p_patient"] > 0.5) == other.labels) > 0.7
    relabelled = cohort_of(scans(1, offset=0.7), np.arange(N) < 5, ids)
    assert model.predict(relabelled, centre_scores=True)["p_patient"].equals(table["p_patient"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_external_scores_reach_the_report_and_leave_with_their_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "ours", scans(0))
    write(tmp_path / "theirs", [scans(0)[0], *scans(1)[1:]], ("HC", "PD"), prefix="x")
    command = "train --dataset ours --model ridge --protocol kfold --baselines false --out run"
    reading = "{classes: 'control=HC,patient=PD', centre_scores: true}"
    testing = ["--external", "theirs", "--external-settings", reading]
    assert cli.main([*command.split(), "--folds", "3", *testing]) == 0

    table = load_model("run").predict("theirs", classes="control=HC,patient=PD")[1:]
    auc = f"{100 * roc_auc_score(table['label'], table['p_patient']):.1f}"
    report = Report.of("run")
    methods = " ".join(report.methods)
    assert "theirs (39 subjects, without 1 found in training)" in methods
    assert "assumes that the site has about the training subjects' share" in methods
    findings = " ".join(text for texts in report.findings.values() for text in texts)
    assert f"theirs (scores centred), of 39 subjects, ridge had an AUC of {auc}%" in findings
    (shown,) = (one.tables["external"] for one in report.sections if "external" in one.tables)
    assert shown.cells["AUC"][0].startswith(auc)

    assert cli.main([*command.split(), "--folds", "4"]) == 0
    assert external_scores(Run("run")).empty


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"external": "absent"}, "external cohort 'absent' was not found"),
        ({"external": "simulated", "external_settings": "center_scores=true"}, "centre_scores"),
        ({"external_settings": "centre_scores=true"}, "Set that too"),
    ],
)
def test_a_wrong_external_cohort_stops_the_run_before_any_fit(settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(model="ridge", out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_images_are_not_denoised_otherwise_than_in_training_unasked(tmp_path):
    tree, atlas = write_tree(tmp_path, Simulation(8, n_sites=1, n_volumes=100), "custom8")
    reading = {"atlas": atlas, "data_options": "denoise=motion"}
    fit(tree, tmp_path / "run", folds=2, **reading)
    model = load_model(tmp_path / "run")
    assert len(model.load(tree, **reading))
    with pytest.raises(InputError, match=r"six motion parameters.*data_options"):
        model.load(tree, atlas=atlas)
