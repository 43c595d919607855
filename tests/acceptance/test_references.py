"""Mean test scores on real cohorts, against the scores of independent implementations."""

from pathlib import Path

import pandas as pd
import pytest

from edgequad_lib import connectivity, load_cohort, train
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import aggregate

pytestmark = pytest.mark.acceptance
SPLITS = Path(__file__).parents[2] / "results" / "abide_splits.csv"


def mean_test_scores(dataset, out, **settings):
    """Return the mean test scores over ABIDE's committed splits, and show them under ``-s``."""
    settings |= {"splits": SPLITS, "group_column": "none", "baselines": False, "progress": False}
    scores = train(dataset, out=out, **settings)
    means = scores.query("part == 'test'").filter(["auc", "mae", "r", "r2"]).mean()
    print(means.round(4).to_dict())
    return means


@pytest.mark.parametrize(
    ("settings", "lowest", "highest"),
    [
        ({"model": "logistic"}, 65.9, 66.9),
        ({"model": "logistic", "connectivity": "tangent"}, 71.4, 73.4),
        ({"model": "logistic", "connectivity": "tangent", "atlas": "aal116+ho111+cc200"}, 75, 100),
        ({"model": "logistic", "connectivity": "tangent", "harmonize": "combat"}, 69.6, 71.6),
        ({"model": "edgequad"}, 62, 100),
        ({"model": "edgequad-released"}, 62, 100),
        ({"model": "bqn"}, 58.2 - 3, 100),
        ({"model": "bnt"}, 66.7 - 3, 100),
    ],
    ids=str,
)
def test_reference_score(settings, lowest, highest, abide_folder, tmp_path):
    assert lowest <= 100 * mean_test_scores("abide", tmp_path, **settings)["auc"] <= highest


@pytest.mark.parametrize(
    ("target", "mae", "r", "r2"), [("age", 3.52, 0.776, 0.576), ("FIQ", 12.18, 0.13, -0.06)]
)
def test_tangent_ridge_predicts_a_number(target, mae, r, r2, abide_folder, tmp_path):
    settings = {"model": "ridge", "connectivity": "tangent", "options": "alpha=1"}
    means = mean_test_scores("abide", tmp_path, target_column=target, **settings)
    assert means["mae"] == pytest.approx(mae, abs=0.1)
    assert list(means[["r", "r2"]]) == pytest.approx([r, r2], abs=0.02)


@pytest.mark.parametrize(("atlas", "auc"), [("aal116", 72.5), ("ho111", 74.8), ("cc200", 75.0)])
def test_ridge_on_the_whitened_root(atlas, auc, abide_folder, tmp_path):
    """The reference's penalty is 0.6 times the mean squared norm of the centred training edges."""
    cohort = load_cohort("abide", atlas=atlas, group_column="none")
    ids = pd.read_csv(SPLITS, dtype=str).query("seed == '42' and part == 'train'")["subject_id"]
    edges = upper_triangle(connectivity(cohort.select(ids), "whitened-root", fit_on=ids))
    options = {"alpha": float(0.6 * edges.var(axis=0).sum())}  # all but the same in each split
    settings = {"model": "ridge", "connectivity": "whitened-root", "options": options}
    assert 100 * mean_test_scores(cohort, tmp_path, **settings)["auc"] == pytest.approx(
        auc, abs=0.5
    )


def test_much_of_the_score_on_adhd200_is_the_site(adhd200_folder, tmp_path):
    """The reference had other random splits, so the margins are those of a split's noise."""
    train(
        adhd200_folder / "aal116",
        classes="control=0,adhd=1+2+3",
        model=["logistic", "confounds"],
        connectivity="tangent",
        covariates="site",
        baselines=False,
        progress=False,
        out=tmp_path,
    )
    aucs = 100 * aggregate(Run(tmp_path), "within_site").set_index("model")[["across", "within"]]
    print(aucs.round(1))
    assert list(aucs.loc["logistic"]) == pytest.approx([72.7, 60.2], abs=3)
    assert list(aucs.loc["confounds"]) == pytest.approx([70.6, 50], abs=3)


def test_the_default_run_finds_the_planted_effect(tmp_path):
    scores = train(seeds=[42, 1042], baselines=False, out=tmp_path)
    assert 0.65 < scores.query("part == 'test'")["auc"].mean() < 0.97
