"""Runs and fit ids of the released versions, against today's code."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from edgequad_lib import benchmark, load_model
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.settings import read_config, values_of
from tests.released import grids
from tests.small import planted_cohort

HERE = Path(__file__).parent
RESULTS = HERE.parents[1] / "results"
FITS = pd.read_csv(HERE / "every-model" / "fits.csv", dtype=str).set_index("model")["fit_id"]
SIMULATED_IDS = pd.read_csv(HERE / "simulated_ids.csv", dtype=str)
PUBLISHED_IDS = pd.read_csv(HERE / "published_ids.csv", dtype=str)
RAISED = (HERE / "raised.txt").read_text().split()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run(shutil.copytree(HERE / "every-model", tmp_path_factory.mktemp("released") / "run"))


@pytest.mark.parametrize("model", FITS.index)
def test_a_stored_fit_predicts_as_it_did(run, model):
    stored = run.predictions(FITS[model])
    subjects = planted_cohort(60, 8, strength=0.5).select(stored["subject_id"])
    again = load_model(run.out, model).predict(subjects)
    # Logarithms, because a confident fit's probabilities hardly move when its logits do.
    for column in ("p_control", "p_patient"):
        np.testing.assert_allclose(np.log(again[column]), np.log(stored[column]), atol=1e-3)


@pytest.mark.parametrize("grid", grids.GRIDS)
def test_a_simulated_grids_fit_ids_have_not_moved(grid):
    released = SIMULATED_IDS.loc[SIMULATED_IDS["grid"] == grid, "fit_id"]
    assert sorted(grids.planned(grid)["fit_id"]) == sorted(released)


@pytest.mark.acceptance
@pytest.mark.parametrize("grid", PUBLISHED_IDS["grid"].unique())
def test_a_published_grids_fit_ids_move_only_with_a_raised_revision(grid, request, tmp_path):
    config = RESULTS / grid / "config.yml"
    request.getfixturevalue(f"{yaml.safe_load(config.read_text())['dataset'].split('/')[0]}_folder")
    settings = read_config(config)
    # k-means parcels that are fitted for each subject depend on the CPU's rounding.
    for entry in settings.get("grids", []):
        if "subject" in values_of("parcels", entry.get("parcels")):
            entry["atlas"] = [atlas for atlas in entry["atlas"] if atlas != "kmeans100"]
    today = benchmark(settings, dry_run=True, progress=False, out=tmp_path)
    released = PUBLISHED_IDS[PUBLISHED_IDS["grid"] == grid]
    released = released[(released["atlas"] != "kmeans100") | (released["parcels"] != "subject")]
    moved = ~released["fit_id"].isin(today["fit_id"])
    assert list(moved) == list(released["model"].isin(RAISED))
