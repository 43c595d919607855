"""The figures from real cohorts that the guide quotes are what its commands give."""

import pandas as pd
import pytest

from edgequad_lib import load_cohort, load_model, train
from edgequad_lib.cohorts.audit import audit
from edgequad_lib.reports.report import write_report
from tests.quoted import assert_quoted

pytestmark = pytest.mark.acceptance
NAMES = {"neurocon": "Neurocon", "taowu": "Tao Wu"}


def percent(share):
    return f"{100 * share:.1f}".replace("100.0", "100")


def with_interval(score, low, high):
    return f"{percent(score)} ({percent(low)} to {percent(high)})"


@pytest.mark.parametrize(("own", "other"), [("neurocon", "taowu"), ("taowu", "neurocon")])
def test_the_scores_in_another_cohort(own, other, neurocon_folder, tmp_path):
    cohort = load_cohort(own, atlas="aal116")
    settings = {"model": "ridge", "connectivity": "tangent", "protocol": "kfold"}
    train(cohort, out=tmp_path, baselines=False, workers=1, progress=False, **settings)
    (inside,) = pd.read_csv(write_report(tmp_path).with_name("summary.csv")).itertuples()
    model = load_model(tmp_path)
    others = model.load(other)
    outside = model.score(model.predict(others), others.groups).set_index("metric")
    cells = [
        f"{NAMES[own]} ({len(cohort)})",
        with_interval(inside.auc, inside.auc_low, inside.auc_high),
        f"{NAMES[other]} ({len(others)})",
        with_interval(*outside.loc["auc", ["score", "low", "high"]]),
        *map(percent, outside.loc[["sensitivity", "specificity"], "score"]),
    ]
    assert_quoted("study", f"| {' | '.join(cells)} |")


def test_the_audit_of_abide(abide_folder):
    cohort = load_cohort("abide", include="age<=18,FIQ>=70")
    assert_quoted("cohorts", f"```text {audit(cohort)} ```")


def test_the_sizes_of_the_public_cohorts(adhd200_folder, neurocon_folder, abide_folder):
    classes = "control=0,adhd=1+2+3"
    adhd = [load_cohort(adhd200_folder / name, classes=classes) for name in ("aal116", "cc200")]
    assert_quoted(
        "data-formats",
        *(f"and `phenotypic.csv` | {len(cohort)} |" for cohort in adhd),
        f"on five atlases | {len(load_cohort(neurocon_folder))} |",
        f"downloads | {len(load_cohort('abide'))} |",
    )
