from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from edgequad_lib import InputError, connectivity, train
from edgequad_lib.analysis.explain import Explanation, Pattern, explain
from edgequad_lib.analysis.region_maps import layout_regions, subjects_of
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.connectomes.scans import Layout
from edgequad_lib.experiments.runs import Run
from edgequad_lib.training.patterns import edge_pattern
from tests import small
from tests.analysis.interpreted import PLANTED, fit, planted_cohort

FIRST_RELEASE = Path(__file__).parents[1] / "released" / "every-model"


def strongest(edges):
    return edges["region_a"].iloc[0], edges["region_b"].iloc[0]


def test_an_edge_that_only_cancels_noise_has_a_weight_but_no_pattern():
    signal, noise = np.random.default_rng(0).normal(size=(2, 5000))
    matrices = np.zeros((5000, 3, 3))
    matrices[:, 0, 1], matrices[:, 0, 2] = signal + noise, noise
    outputs = matrices[:, 0, 1] - matrices[:, 0, 2]
    np.testing.assert_allclose(edge_pattern(matrices, outputs[:, None]), [[1, 0, 0]], atol=0.05)


def test_a_linear_fits_pattern_is_its_weights_times_the_edges_covariance_within_sites(tmp_path):
    cohort = planted_cohort()
    run, fit_id, predictor = fit(cohort, tmp_path, model="logistic")
    training = subjects_of(run, fit_id, cohort, "train")
    edges = pd.DataFrame(connectivity(training, "pearson")[:, *np.triu_indices(8, 1)])
    edges -= edges.groupby(training.subjects["site"].to_numpy()).transform("mean")
    covariance = np.cov(edges.T, bias=True)
    weights = predictor.checkpoint().arrays["weights"][1]
    haufe = covariance @ weights / np.sqrt(weights @ covariance @ weights)
    np.testing.assert_allclose(explain(run).patterns[0].by_fit[0], haufe, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "positive", "sign"),
    [
        ({"model": "ridge", "connectivity": "tangent"}, "patient", 1),
        ({"model": "svm"}, "control", -1),
        ({"model": "readout", "epochs": 15, "options": "lr=0.01"}, "patient", 1),
    ],
)
def test_the_planted_edge_is_the_strongest_with_its_sign(settings, positive, sign, tmp_path):
    cohort = planted_cohort()
    cohort = replace(cohort, classes=cohort.classes[::sign])
    edges = explain(fit(cohort, tmp_path, seeds="1,2", **settings)[0]).edges
    assert strongest(edges) == PLANTED and len(edges) == 28
    assert sign * edges["weight"][0] > 3 * abs(edges["weight"][1])
    assert list(edges.loc[0, ["same_sign", "in_top", "towards"]]) == [1, 1, positive]


def test_each_of_three_classes_has_a_pattern(tmp_path):
    edges = explain(fit(planted_cohort(n_classes=3), tmp_path, model="logistic")[0]).edges
    planted = edges[(edges["region_a"] == "b") & (edges["region_b"] == "g")]
    signs = dict(zip(planted["towards"], np.sign(planted["weight"]), strict=True))
    assert signs == {"control": -1, "patient": -1, "other": 1}


def test_a_regression_finds_the_edges_of_age_and_spares_a_users_file(tmp_path):
    options = {"n_subjects": 80, "n_sites": 1, "n_volumes": 80, "effect": 0, "age_effect": 4}
    settings = {"atlas": "custom60", "data_options": options, "target_column": "age"}
    run = fit("simulated", tmp_path / "run", model="ridge", connectivity="tangent", **settings)[0]
    explain(run, tmp_path / "out")
    top = pd.read_csv(tmp_path / "out" / "edges.csv").head(5)
    planted = Simulation(**options).planted_edges("custom60", "age")
    assert planted[top["region_a"] - 1, top["region_b"] - 1].all() and (top["weight"] > 0).all()
    assert (tmp_path / "out" / "brain.pdf").read_bytes().startswith(b"%PDF")

    (tmp_path / "edges.csv").write_text("my own")
    with pytest.raises(InputError, match=r"edges\.csv, which EdgeQuad did not write"):
        explain(run, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edges.csv", "out", "run"]


def test_sums_by_network_count_each_edge_once():
    regions = pd.DataFrame({"network": ["Default", "Visual", "Default"]}, list("abc"))
    pattern = Pattern("custom3", "patient", regions, np.array([[1.0, 4, -3], [3, 4, 1]]))
    table = pattern.networks().set_index(["network_a", "network_b"])
    columns = ["n_edges", "sum", "positive", "negative", "mean"]
    assert list(table.loc[("Visual", "Default"), columns]) == [2, 1, 2, -1, 0.5]
    assert list(table.loc[("Default", "Default"), columns]) == [1, 4, 4, 0, 4]
    assert list(pattern.edges()["same_sign"]) == [1, 1, 0.5]


@pytest.mark.parametrize("model", ["logistic", "bnt"])
def test_a_fit_of_the_first_release_is_explained_from_its_cohort(model):
    with pytest.raises(InputError, match="give edgequad explain the dataset"):
        explain(FIRST_RELEASE, model=model)
    cohort = small.planted_cohort(60, 8, strength=0.5)
    top = explain(FIRST_RELEASE, model=model, dataset=cohort).edges.head(6)
    assert {*top["region_a"], *top["region_b"]} == set("1234") and (top["weight"] > 0).all()


def test_what_has_no_common_edges_is_refused(tmp_path):
    with pytest.raises(InputError, match="reads no connections"):
        explain(Run(FIRST_RELEASE), model="confounds")
    settings = {**small.SMALL, "atlas": "ward10", "model": "logistic", "seeds": "1,2"}
    run = fit("simulated", tmp_path, **settings)[0]
    with pytest.raises(InputError, match="Choose one fit"):
        explain(run)
    assert len(explain(run, seed=2).edges) == 45


def test_a_name_chooses_among_a_runs_datasets(tmp_path):
    settings = {"model": "logistic", "seeds": 1, "baselines": False, "progress": False}
    for name, n_regions in [("first", 6), ("second", 8)]:
        train(small.planted_cohort(30, n_regions), name=name, out=tmp_path, workers=1, **settings)
    with pytest.raises(InputError, match="Choose one by dataset"):
        explain(tmp_path)
    assert len(explain(tmp_path, dataset="first (simulated)").edges) == 15
    assert len(explain(tmp_path, dataset="second (simulated)").edges) == 28


def test_the_edges_that_cpm_selected_are_those_that_pass_its_threshold(tmp_path):
    cohort = replace(small.planted_cohort(60, 8), target_column="age", classes=())
    run, fit_id, _ = fit(cohort, tmp_path / "run", model="cpm", options="threshold=0.2")
    training = subjects_of(run, fit_id, cohort, "train")
    rows, columns = np.triu_indices(8, 1)
    edges = connectivity(training, "pearson")[:, rows, columns]
    passed = pearsonr(edges, training.targets[:, None], axis=0).pvalue < 0.2
    explain(run, tmp_path / "out")
    listed = pd.read_csv(tmp_path / "out/selected.csv")[["region_a", "region_b"]] - 1
    assert passed.any() and not passed.all()
    assert set(map(tuple, listed.to_numpy())) == set(
        zip(rows[passed], columns[passed], strict=True)
    )
    assert explain(fit(cohort, tmp_path / "all", model="ridge")[0]).selected is None


def test_an_atlas_without_places_is_numbered_from_one_and_says_what_is_missing():
    layout = Layout("schaefer200", "given", tuple(map(str, range(200))), 200, True)
    regions = layout_regions(layout, simulated=False, fetch=False)
    assert list(regions.index[[0, -1]]) == ["1", "200"]
    pattern = Pattern("schaefer200", "patient", regions, np.ones((1, 19900)))
    assert "no glass brain of schaefer200" in Explanation([pattern], "").caption()
