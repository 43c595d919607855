"""What formats 1 and 2 left out is supplied. That their fits predict is tested with the models."""

import json
from pathlib import Path

import pandas as pd
import pytest

from edgequad_lib import migrations, train
from tests.small import SMALL

STORED = Path(__file__).parent / "experiments/stored"


@pytest.mark.parametrize(
    "settings",
    [{}, {"tune": {"lr": [0.1, 0.01]}}, {"protocol": "site-holdout"}],
    ids=["one part", "a search", "two parts"],
)
def test_the_kept_epochs_are_found_again_from_the_log(settings, tmp_path):
    options = None if "tune" in settings else "lr=0.05"
    network = {"model": "readout", "recipe": "unified", "epochs": 6, "options": options}
    sites = {"data_options": "n_subjects=60,n_sites=4,n_volumes=40"}
    train(seeds=[1], out=tmp_path, **network, **settings, **SMALL | sites)
    folder = next(tmp_path.glob("fits/*"))
    today = json.loads((folder / "fit.json").read_text())
    old = {"format": 1, "classes": today["classes"]}
    found = migrations.record(old, lambda: pd.read_csv(folder / "epochs.csv"))["kept"]
    assert found == [one | {"atlas": ""} for one in today["kept"]]


def test_a_fit_without_epochs_keeps_none():
    assert migrations.record({"format": 1, "classes": "ab"}, pd.DataFrame)["kept"] == []


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_an_old_cohort_and_table_have_all_of_todays_entries(folder, tmp_path):
    def read(run):
        cohort = migrations.cohort(json.loads(next(run.glob("cohorts/*.json")).read_text()))
        return set(cohort), set(migrations.table("fits", pd.read_csv(run / "fits.csv")))

    train(model="logistic", seeds=[1], out=tmp_path, **SMALL)
    assert read(folder) == read(tmp_path)


@pytest.mark.parametrize(
    ("denoising", "outdated_formats"),
    [("scrub=0.5,low_pass=0.1", [1]), ("scrub=0.5,high_pass=0.01", [1, 2]), ("scrub=0.5", [])],
)
def test_scores_are_outdated_if_a_filter_crossed_censored_volumes(denoising, outdated_formats):
    notes = [f"Voxels were averaged by region and denoised with {denoising}.", "low_pass="]
    marked = [n for n in (1, 2, 3) if migrations.cohort({"format": n, "notes": notes})["outdated"]]
    assert marked == outdated_formats
