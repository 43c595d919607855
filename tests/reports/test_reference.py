import numpy as np
import pandas as pd
import pytest
from scipy import stats

from edgequad_lib import InputError, cli
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.publishing import publish_tables
from edgequad_lib.reports.reference import around
from edgequad_lib.reports.report import Report
from tests.reports.fitted import random_run
from tests.reports.logged import TANGENT, fits_of, near, write_logs

MINE = near(0.75, 0, 0.01)
OTHERS = {"gcn": near(0.6, 1, 0.01), "bqn": near(0.75, 2, 0.01), "bnt": near(0.85, 3, 0.01)}


def published(folder):
    rivals = [fits_of(scores, model=model) for model, scores in OTHERS.items()]
    elsewhere = fits_of(near(0.99, 4), model="gps", atlas="cc200")
    return write_logs(folder, *rivals, elsewhere, fits_of(MINE, model="mine"))


def test_the_p_values_are_adjusted_for_just_the_models_own_comparisons(tmp_path, capsys):
    published(tmp_path)
    assert cli.main(["report", str(tmp_path), "--reference", "mine"]) == 0
    assert "no detectable difference" in capsys.readouterr().out
    rows = pd.read_csv(tmp_path / "report/comparisons.csv").query("metric == 'auc'")
    assert set(rows["first"]) == {"mine"} and list(rows["second"]) == list(OTHERS)
    gaps = MINE - np.array(list(OTHERS.values()))
    t = gaps.mean(axis=1) / (gaps.std(axis=1, ddof=1) * np.sqrt(1 / 5 + 20 / 70))
    np.testing.assert_allclose(rows["difference"], gaps.mean(axis=1))
    expected = np.maximum.accumulate(np.sort(2 * stats.t.sf(abs(t), 4)) * [3, 2, 1])
    np.testing.assert_allclose(np.sort(rows["p_holm"]), expected)
    shown = pd.read_csv(tmp_path / "report/compared_reference.csv")
    assert list(shown["against"]) == ["bnt", "bqn", "gcn"]


def test_the_findings_are_about_the_model_even_if_another_wins(tmp_path):
    (paragraphs,) = Report.of(published(tmp_path), "mine").findings.values()
    assert f"mine, had a mean AUC of {100 * MINE.mean():.1f}%" in paragraphs[1]
    assert "better than gcn." in paragraphs[2] and "worse than bnt." in paragraphs[2]


def test_an_unknown_model_and_one_on_other_splits_are_refused(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'mine'"):
        around(published(tmp_path), "Mine")
    mine = [fit | {"split": "other"} for fit in fits_of(MINE, model="mine")]
    with pytest.raises(InputError, match="was fitted on the splits of mine"):
        around(write_logs(tmp_path, mine, fits_of(MINE, **TANGENT)), "mine")


def test_all_rows_get_the_test_over_subjects_or_none_does(tmp_path):
    assert compare(around(random_run(), "readout"))["resampled_p"].notna().all()
    publish_tables(random_run(), tmp_path, public_labels=True)
    lines = (tmp_path / "resamples.csv").read_text().splitlines(keepends=True)
    (tmp_path / "resamples.csv").write_text("".join(x for x in lines if "confounds" not in x))
    compared = Report.of(tmp_path, "readout").comparisons
    assert len(compared) == 3 * 2 and compared["resampled_p"].isna().all()
