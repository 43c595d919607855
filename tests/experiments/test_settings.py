"""A setting means what its user typed, whichever way it arrives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from torch import nn

from edgequad_lib import benchmark, load_model, train
from edgequad_lib.cli import main
from edgequad_lib.experiments.settings import read_config
from tests.small import SMALL, planted_cohort

COHORT = planted_cohort(30, 6)
QUIET = {"seeds": 1, "baselines": False, "progress": False, "workers": 1}


def planned(**settings):
    return benchmark(dataset=COHORT, dry_run=True, **QUIET, **settings)


def test_another_question_gets_another_default_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEQUAD_RUNS", str(tmp_path))
    questions = [
        {},
        {"label_column": "sex", "positive": "male"},
        {"classes": "control=patient,patient=control", "positive": "patient"},  # the same names
    ]

    def folders():
        return [train(model="logistic", seeds=1, **SMALL, **one).attrs["out"] for one in questions]

    first = folders()
    assert first[0].endswith("simulated-custom12-logistic") and len(set(first)) == 3
    assert load_model(first[0]).classes == ("control", "patient")
    assert load_model(first[1]).classes == ("female", "male")
    assert folders() == first
    Path(first[0]).rename(f"{first[0]}-study")  # as the study notebook names its folder
    assert train(model="logistic", seeds=1, **SMALL, **questions[1]).attrs["out"] == first[1]


def test_changed_scans_keep_their_folder_with_a_warning_even_without_progress(tmp_path):
    out = train(COHORT, model="logistic", name=tmp_path.name, **QUIET).attrs["out"]
    rescanned = planted_cohort(30, 6, seed=1)
    with pytest.warns(UserWarning, match="Earlier fits of logistic leave the tables"):
        assert train(rescanned, model="logistic", name=tmp_path.name, **QUIET).attrs["out"] == out


class Layers(MLPClassifier):
    """Fails unless it has two hidden layers."""

    def fit(self, X, y):
        assert [len(biases) for biases in super().fit(X, y).intercepts_] == [8, 4, 1]
        return self


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": (8, 4)},
        "hidden_layer_sizes=(8,4)",
        {"hidden_layer_sizes": [["8", "4"]]},  # as it comes from YAML
    ],
)
def test_a_tuple_is_one_value(options, tmp_path):
    scores = train(COHORT, model=Layers(max_iter=2), options=options, out=tmp_path, **QUIET)
    assert scores["fit_id"].nunique() == 1


def test_a_list_of_tuples_is_an_axis():
    labels = planned(model=MLPClassifier(), options={"hidden_layer_sizes": [(8, 4), (2,)]})
    assert list(labels["options"]) == ["hidden_layer_sizes=(8, 4)", "hidden_layer_sizes=(2,)"]


@pytest.mark.parametrize(
    "model", [RandomForestClassifier(max_depth=1), "sklearn.ensemble:RandomForestClassifier"]
)
def test_none_reaches_scikit_learn_as_none(model, tmp_path):
    def predicted(name, options):
        train(COHORT, model=model, options=options, out=tmp_path / name, **QUIET)
        return pd.read_csv(tmp_path / name / "predictions.csv")["p_patient"]

    typed = predicted("typed", "n_estimators=3,max_depth=none,max_features=None")
    given = predicted("given", {"n_estimators": 3, "max_depth": None, "max_features": None})
    np.testing.assert_array_equal(typed, given)


def test_none_stays_a_word_among_a_users_words():
    seen = []

    def network(n_regions, n_classes, norm="batch", limit=3, sizes: tuple[int] = (1,)):
        seen.append((norm, limit, sizes))
        return nn.Sequential(nn.Flatten(), nn.Linear(n_regions**2, n_classes))

    planned(model=network, options="norm=none,limit=none,sizes=(8,4)")
    assert seen[-1] == ("none", None, (8, 4))


def test_a_folder_beside_a_config_is_no_atlas(tmp_path):
    (tmp_path / "aal116").mkdir()
    (tmp_path / "labels.nii").touch()
    (tmp_path / "grid.yml").write_text("dataset: aal116\natlas: [aal116, labels.nii]\n")
    config = read_config(tmp_path / "grid.yml")
    assert config["atlas"] == ["aal116", str(tmp_path / "labels.nii")]
    assert config["dataset"] == [str(tmp_path / "aal116")]


@pytest.mark.parametrize(
    "spelling",
    [
        {"deconfound": "age,site"},
        {"deconfound": ["Age", "site"]},
        {"options": "deconfound=age,site"},
        {"options": "deconfound=AGE, site"},
        {"options": {"deconfound": ("age", "site")}},
    ],
)
def test_columns_are_the_same_in_any_spelling(spelling):
    expected = planned(model="svm", deconfound="age+site")["fit_id"].item()
    assert planned(model="svm", **spelling)["fit_id"].item() == expected


def test_a_renamed_model_is_the_same_model(tmp_path):
    settings = {"model": ["ridge", {"mine": "ridge"}], "tune": "paper", "out": tmp_path}
    train(COHORT, **settings, **QUIET)
    chosen = pd.read_csv(tmp_path / "fits.csv")["chosen"]
    assert len(chosen) == 2 and chosen.nunique() == 1 and chosen[0].startswith("alpha=")


def test_a_flag_takes_the_place_of_a_setting_within_grids(tmp_path, capsys):
    config = tmp_path / "grid.yml"
    config.write_text(
        "atlas: custom6\nbaselines: no\ndata_options: {n_subjects: 20}\n"
        "grids:\n  - {model: [ridge], seeds: [1, 2]}\n  - {model: mean, connectivity: tangent}\n"
    )
    assert main(["benchmark", str(config), "--model", "svm", "--seeds", "3", "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert "2 fits" in printed and printed.count(" svm ") == 2 and "ridge" not in printed


def test_keywords_are_the_defaults_of_grids_that_are_keywords_too():
    assert list(planned(model="svm", grids=[{}, {"model": "ridge"}])["model"]) == ["svm", "ridge"]
