"""What a report's headline says of a search among nine pipelines, when the labels are random.

Each simulated cohort goes through a whole run, and the p-value is read from the findings' text.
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

#: A valid test exceeds 8% by chance in one set of 200 cohorts in 40, and in one of 400 in 250.
N_COHORTS = 400
PIPELINES = {
    "atlas": ["custom8", "custom10", "custom12"],
    "connectivity": ["pearson", "partial", "whitened-root"],
}
SETTINGS = {"model": "ridge", "protocol": "kfold", "folds": 2, "permutations": 199}


def headline(seed):
    """Return the nested AUC, and the p that the findings give it; 1 if they name no model."""
    null = f"n_subjects=40,n_volumes=30,n_sites=1,effect=0,confounding=0,seed={seed}"
    quiet = {"baselines": False, "progress": False, "workers": 1}
    with TemporaryDirectory() as out:
        benchmark(SETTINGS, tune=PIPELINES, data_options=null, out=out, **quiet)
        run = Run(out)
        (study,) = studies(run)
        text = " ".join(findings(run, study, compare(run)))
    stated = re.search(r"permutation test .*? p = (\d(?:\.\d+)?)", text)
    assert stated or "learned in most of its fits" in text
    return {"auc": 100 * study.ranking.iloc[0], "p": float(stated[1]) if stated else 1.0}


@pytest.mark.acceptance
def test_a_search_scores_at_chance_and_is_seldom_significant():
    table = pd.DataFrame(map(headline, range(N_COHORTS)))
    auc, significant = table["auc"].mean(), (table["p"] <= 0.05).mean()
    print(f"\nNested AUC {auc:.1f}; p ≤ 0.05 in {significant:.1%} of {N_COHORTS} headlines")
    assert 47 <= auc <= 53
    assert 0 < significant <= 0.08
