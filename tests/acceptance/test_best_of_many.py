"""What a report's headline says of nine pipelines, when the labels are random.

Each simulated cohort goes through a whole run, and the p-value is read from the findings' text.
The nine pipelines are three atlases by three connectivities. They are tried as a search, whose
score is nested, and as a grid, whose best score is picked on the test subjects.
"""

import re
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

from edgequad_lib import benchmark
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.configurations import studies
from edgequad_lib.reports.findings import findings

N_COHORTS = 200
PIPELINES = {
    "atlas": ["custom8", "custom10", "custom12"],
    "connectivity": ["pearson", "partial", "whitened-root"],
}
#: Nine rivals need 179 shuffles to reach a p of 0.05.
SETTINGS = {"model": "ridge", "protocol": "kfold", "folds": 2, "permutations": 199}


def headline(seed, pipelines):
    """Return the best mean AUC, the p that the findings give it, and the smallest p in the run."""
    null = f"n_subjects=40,n_volumes=30,n_sites=1,effect=0,confounding=0,seed={seed}"
    quiet = {"baselines": False, "progress": False, "workers": 1}
    with TemporaryDirectory() as out:
        benchmark(SETTINGS | pipelines, data_options=null, out=out, **quiet)
        run = Run(out)
        (study,) = studies(run)
        text = " ".join(findings(run, study, compare(run)))
    stated = re.search(r"permutation test .*? p = (\d(?:\.\d+)?)", text)
    assert stated or "learned in most of its fits" in text
    p = float(stated[1]) if stated else 1.0
    return {"auc": 100 * study.ranking.iloc[0], "p": p, "least_p": run.permutations["p"].min()}


def headlines(pipelines):
    table = pd.DataFrame([headline(seed, pipelines) for seed in range(N_COHORTS)])
    shares = (table[["p", "least_p"]] <= 0.05).mean()
    print(
        f"\nAUC {table['auc'].mean():.1f} (standard error {table['auc'].sem():.1f}); p ≤ 0.05 in "
        f"{shares['p']:.1%} of the headlines, and for some pipeline in {shares['least_p']:.1%}"
    )
    return table


@pytest.mark.acceptance
def test_a_search_scores_at_chance_and_is_seldom_significant():
    table = headlines({"tune": PIPELINES})
    assert 47 <= table["auc"].mean() <= 53
    assert 0 < (table["p"] <= 0.05).mean() <= 0.08


@pytest.mark.acceptance
def test_the_best_of_a_grid_scores_too_well_but_its_p_allows_for_that():
    table = headlines(PIPELINES)
    assert table["auc"].mean() > 53 and (table["least_p"] <= 0.05).mean() > 0.08
    assert (table["p"] <= 0.05).mean() <= 0.08
