"""Mean test AUC on ABIDE's committed splits, against independent implementations' scores."""

from pathlib import Path

import pytest

from edgequad_lib import train

pytestmark = pytest.mark.acceptance
SPLITS = Path(__file__).parents[2] / "results" / "abide_splits.csv"


@pytest.mark.parametrize(
    ("settings", "lowest", "highest"),
    [
        ({"model": "logistic"}, 65.9, 66.9),
        ({"model": "logistic", "connectivity": "tangent"}, 71.4, 73.4),
        ({"model": "logistic", "connectivity": "tangent", "atlas": "aal116+ho111+cc200"}, 75, 100),
        ({"model": "edgequad"}, 62, 100),
        ({"model": "edgequad-released"}, 62, 100),
        ({"model": "bqn"}, 58.2 - 3, 100),
        ({"model": "bnt"}, 66.7 - 3, 100),
    ],
    ids=str,
)
def test_reference_score(settings, lowest, highest, abide_folder, tmp_path):
    scores = train("abide", splits=SPLITS, baselines=False, out=tmp_path, **settings)
    assert lowest <= 100 * scores.query("part == 'test'")["auc"].mean() <= highest


def test_the_default_run_finds_the_planted_effect(tmp_path):
    scores = train(seeds=[42, 1042], baselines=False, out=tmp_path)
    assert 0.65 < scores.query("part == 'test'")["auc"].mean() < 0.97
