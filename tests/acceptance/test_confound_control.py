"""On simulated cohorts, confound control removes a spurious effect and leaves a true one.

``pytest -m acceptance -s tests/acceptance/test_confound_control.py`` prints the scores, and
compares them with the table in the guide to a study.
"""

import pytest

from edgequad_lib import load_cohort, train
from tests.quoted import assert_quoted

pytestmark = pytest.mark.acceptance
CONTROLS = {"site": "harmonize=combat", "motion": "deconfound=motion"}


def aucs_without_and_with(control, simulation, out):
    options = f"n_subjects=600,n_sites=4,site_effect=2,{simulation}"
    cohort = load_cohort("simulated", atlas="custom32", data_options=options)
    settings = {"model": "ridge", "protocol": "kfold", "options": [None, control], "workers": 1}
    scores = train(cohort, baselines=False, progress=False, out=out, **settings)
    before, after = 100 * scores.groupby("options")["auc"].mean()
    print(f"\n{simulation}: AUC {before:.1f}, and {after:.1f} with {control}")
    assert_quoted("study", f"| `{control}` | {before:.1f} | {after:.1f} |")
    return before, after


@pytest.mark.parametrize("cause", CONTROLS)
def test_an_effect_of_the_confound_alone_falls_to_chance(cause, tmp_path):
    simulation = f"effect=0,confounding=1,confounded_by={cause}"
    before, after = aucs_without_and_with(CONTROLS[cause], simulation, tmp_path)
    assert before > 70 and after == pytest.approx(50, abs=7)


@pytest.mark.parametrize("cause", CONTROLS)
def test_a_planted_effect_survives(cause, tmp_path):
    before, after = aucs_without_and_with(CONTROLS[cause], "effect=3", tmp_path)
    assert before > 70 and after > before - 3
