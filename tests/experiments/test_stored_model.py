import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edgequad_lib import InputError, load_cohort, load_model, train
from edgequad_lib.experiments.runs import Run
from tests.small import SMALL, planted_cohort

DATA = "n_subjects=30,n_volumes=40"


def test_a_new_process_gives_the_stored_test_probabilities(tmp_path):
    settings = {"atlas": "ward8+custom6", "data_options": DATA, "connectivity": "tangent"}
    train(seeds=1, epochs=2, out=tmp_path, progress=False, **settings)
    command = [sys.executable, "-m", "edgequad_lib", "predict", tmp_path, "--dataset", "simulated"]
    subprocess.run([*command, "--data-options", DATA, "--out", tmp_path / "new.csv"], check=True)
    new = pd.read_csv(tmp_path / "new.csv", index_col="subject_id")
    stored = pd.read_csv(tmp_path / "predictions.csv", index_col="subject_id")
    assert list(new) == ["p_control", "p_patient"]
    np.testing.assert_allclose(new.loc[stored.index], stored[list(new)], atol=1e-6)


def test_one_configurations_fits_are_averaged(tmp_path):
    train(model=["svm", "logistic"], seeds=[1, 2], out=tmp_path, **SMALL)
    cohort = load_cohort(atlas="custom12", data_options="n_subjects=4,seed=9", labelled=False)
    each = [load_model(tmp_path, "svm", seed=seed).predict_proba(cohort) for seed in (1, 2)]
    assert not np.allclose(*each)
    np.testing.assert_allclose(load_model(tmp_path, "svm").predict_proba(cohort), np.mean(each, 0))
    with pytest.raises(InputError, match=r"several configurations.*'svm', 'logistic'"):
        load_model(tmp_path)
    with pytest.raises(InputError, match="Did you mean 'svm'"):
        load_model(tmp_path, "smv")
    with pytest.raises(InputError, match="it has 10 regions"):
        load_model(tmp_path, "svm").predict(planted_cohort(4, 10))
    with pytest.raises(InputError, match="holds no finished fit"):
        load_model(tmp_path / "nowhere")


def test_unlabelled_files_are_realigned_by_region_name(tmp_path):
    cohort, names = planted_cohort(20, 5), list("abcde")
    for folder, columns in [("old", names), ("new", names[::-1])]:
        (tmp_path / folder).mkdir()
        for subject, series in zip(cohort.subjects.index, cohort.series, strict=True):
            table = pd.DataFrame(series, columns=names)[columns]
            table.to_csv(tmp_path / folder / f"sub-{subject}.csv", index=False)
    cohort.subjects.to_csv(tmp_path / "old" / "participants.csv")
    train(tmp_path / "old", model="logistic", seeds=1, out=tmp_path / "out", progress=False)
    model = load_model(tmp_path / "out")
    new = model.predict(tmp_path / "new")
    np.testing.assert_allclose(new["p_patient"], model.predict(tmp_path / "old")["p_patient"])
    assert ((new["p_patient"] > 0.5) == cohort.labels).all()


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("stored/format-*")), ids=lambda p: p.name
)
def test_runs_of_every_released_format_open_whole(folder, tmp_path):
    """Each folder was written once, on ``planted_cohort(16, 4)``, and is never written again."""
    run, cohort = Run(shutil.copytree(folder, tmp_path / "run")), planted_cohort(16, 4)
    assert len(run.fits) == 3
    for fit_id in run.fits["fit_id"]:
        stored = run.predictions(fit_id)
        model = load_model(run.out, fit_id=fit_id)
        again = model.predict(cohort.select(stored["subject_id"]))
        np.testing.assert_allclose(again["p_patient"], stored["p_patient"], atol=1e-4)
        assert len(run.split(fit_id)) == len(run.subjects(fit_id)) == 16
        assert len(run.epochs(fit_id)) == run.record(fit_id)["epochs"]
