import numpy as np
import pytest
from scipy import stats

from edgequad_lib.reports.comparisons import (
    MOST_RIVALS,
    Finding,
    compare,
    control_table,
    rank_table,
    share_table,
)
from edgequad_lib.reports.summary import summary_table
from tests.reports.fitted import random_run, regression_run
from tests.reports.logged import LUCK, TANGENT, fits_of, near, write_logs


def auc_rows(run, family="baseline"):
    return compare(run).query("family == @family and metric == 'auc'").set_index("first")


def test_pairing_finds_a_gap_smaller_than_the_luck_of_the_splits(tmp_path):
    first, reference = near(0.72, 1), near(0.7, 2)
    run = write_logs(
        tmp_path,
        fits_of(first)[::-1],
        fits_of(near(0.7, 3), model="bqn"),
        fits_of(reference, **TANGENT, baseline=True),
    )
    rows = auc_rows(run)
    assert rows["verdict"].to_dict() == {"edgequad": "higher", "bqn": "no detectable difference"}
    gaps = first - reference
    t = gaps.mean() / (gaps.std(ddof=1) * np.sqrt(1 / 5 + 20 / 70))
    assert rows.loc["edgequad", "p_holm"] == pytest.approx(2 * 2 * stats.t.sf(t, 4))
    assert stats.ttest_ind(first, reference).pvalue > 0.3


def test_fits_with_one_seed_but_other_subjects_are_not_paired(tmp_path):
    other = fits_of(near(0.9, 1))
    for fit in other[2:]:
        fit["split"] += "-other"
    run = write_logs(tmp_path, other, fits_of(near(0.7, 2), **TANGENT))
    assert auc_rows(run)["units"].tolist() == [2]


def test_more_seeds_on_the_same_sites_add_no_units(tmp_path):
    def result(n_seeds):
        scores = ((near(0.71, 1, 0.02), {}), (near(0.7, 2), TANGENT))
        fits = [
            fits_of(values, seed=seed, protocol="leave-site-out", **settings)
            for values, settings in scores
            for seed in range(n_seeds)
        ]
        return auc_rows(write_logs(tmp_path / str(n_seeds), *fits)).iloc[0]

    once, thrice = result(1), result(3)
    assert (thrice["units"], thrice["unit"]) == (5, "site")
    assert thrice["p"] == pytest.approx(once["p"])


def test_a_site_with_one_class_is_left_out_of_the_auc(tmp_path):
    holes = np.array([np.nan, 0, 0, 0, 0])
    run = write_logs(
        tmp_path,
        fits_of(near(0.6, 1) + holes, protocol="leave-site-out"),
        fits_of(near(0.7, 2) + holes, protocol="leave-site-out", **TANGENT),
    )
    assert auc_rows(run)[["units", "verdict"]].to_numpy().tolist() == [[4, "lower"]]


def test_a_planted_atlas_effect_shows_in_comparisons_ranks_and_shares(tmp_path):
    cells = [
        fits_of(0.6 + atlas_gain + model_gain + LUCK / 10, atlas=atlas, model=model)
        for atlas, atlas_gain in (("aal116", 0.2), ("cc200", 0))
        for model, model_gain in (("bqn", 0), ("gcn", 0.1))
    ]
    run = write_logs(tmp_path, *cells, fits_of([0.99], model="gps"))
    assert auc_rows(run, "atlases")["difference"].tolist() == pytest.approx([0.2, 0.2])
    assert rank_table(run).set_index("method")["rank"].to_dict() == {"gcn": 1, "bqn": 2}
    variances = np.array([0.1**2, 0.05**2, np.var(LUCK / 10), 0])
    np.testing.assert_allclose(share_table(run)["share"], variances / variances.sum(), atol=1e-9)


def test_shuffled_fits_are_a_control_and_no_rival(tmp_path):
    shuffled = {"options": "shuffle_labels=true"}
    run = write_logs(
        tmp_path,
        fits_of(near(0.5, 1), **shuffled),
        fits_of(near(0.8, 1), model="bqn", **shuffled),
        fits_of(near(0.7, 2), **TANGENT),
    )
    assert control_table(run)["against chance"].tolist() == ["no detectable difference", "higher"]
    assert compare(run).empty


def test_tangent_logistic_with_options_is_not_named_like_the_baseline(tmp_path):
    tuned = fits_of(near(0.7, 1), **TANGENT, options="C=0.1")
    run = write_logs(tmp_path, tuned, fits_of(near(0.7, 2), **TANGENT, baseline=True))
    names = ["tangent logistic, C=0.1", "tangent logistic"]
    assert list(summary_table(run).index) == [*names, "chance"]
    assert compare(run)[["first", "second"]].iloc[0].tolist() == names


def test_a_site_of_two_people_does_not_hide_a_difference(tmp_path):
    first = fits_of([*near(0.75, 1), 0.0], protocol="leave-site-out")
    reference = fits_of([*near(0.7, 2), 1.0], protocol="leave-site-out", **TANGENT)
    assert auc_rows(write_logs(tmp_path / "large", first, reference))["p"].item() > 0.4
    first[-1]["n_test"] = reference[-1]["n_test"] = 2
    row = auc_rows(write_logs(tmp_path / "tiny", first, reference)).iloc[0]
    assert (row["units"], row["verdict"]) == (5, "higher")


def test_fits_that_did_not_learn_have_no_rank(tmp_path):
    stuck = fits_of(near(0.9, 1), model="gin", not_learned="it predicts one class for everybody")
    run = write_logs(tmp_path, stuck, fits_of(near(0.7, 2)), fits_of(near(0.6, 2), model="bqn"))
    assert rank_table(run).set_index("method")["rank"].to_dict() == {"edgequad": 1, "bqn": 2}


def test_the_lowest_error_ranks_first():
    run = regression_run()
    ranks = rank_table(run)
    assert len(ranks) == 3 and ranks["mae"].is_monotonic_increasing
    assert set(compare(run)["metric"]) == {"mae", "r"}


def test_a_large_grid_is_compared_with_the_reference_only(tmp_path):
    grid = [fits_of(near(0.7, n), options=f"rank={n}") for n in range(MOST_RIVALS + 1)]
    families = compare(write_logs(tmp_path, *grid, fits_of(near(0.7, 0), **TANGENT)))["family"]
    assert families.value_counts().to_dict() == {"baseline": 2 * (MOST_RIVALS + 1)}


def test_both_tests_estimate_the_same_difference():
    compared = compare(random_run())
    np.testing.assert_allclose(compared["resampled_difference"], compared["difference"], atol=1e-5)
    assert (compared["resampled_p_holm"] >= compared["resampled_p"]).all()


@pytest.mark.parametrize(
    ("unit", "units", "resampled", "by_subjects"),
    [
        ("split", 5, 0.01, True),
        ("site", 5, 0.01, False),
        ("site", 2, 0.01, True),
        ("split", 5, np.nan, False),
    ],
)
def test_subjects_give_the_finding_unless_enough_sites_were_held_out(
    unit, units, resampled, by_subjects
):
    row = {"difference": 0.1, "low": 0, "high": 0.2}
    row |= {f"resampled_{name}": value for name, value in row.items()}
    row |= {"metric": "auc", "unit": unit, "units": units}
    finding = Finding.of(row | {"p_holm": 0.5, "resampled_p_holm": resampled})
    assert finding.estimate.p == (0.01 if by_subjects else 0.5)
