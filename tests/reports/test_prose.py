"""The findings, the methods text and the table of subjects say what was run."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from edgequad_lib import connectivity
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.configurations import studies
from edgequad_lib.reports.findings import findings
from edgequad_lib.reports.methods_text import methods_paragraph
from edgequad_lib.reports.subjects import demographics
from edgequad_lib.reports.summary import summary_numbers
from tests.reports.fitted import fit, random_run, regression_run, site_run, weak_cohort
from tests.reports.logged import TANGENT, fits_of, near, write_logs


def opening(run):
    return " ".join(findings(run, next(studies(run)), compare(run)))


@pytest.mark.parametrize(
    ("mean", "finding"), [(0.8, "it is better"), (0.7, "the comparison is inconclusive")]
)
def test_the_findings_name_the_best_model_that_learned(mean, finding, tmp_path):
    run = write_logs(
        tmp_path,
        fits_of(near(0.9, 1), model="gin", not_learned="it predicts one class for everybody"),
        fits_of(near(mean + 0.001, 2, noise=0)),
        fits_of(near(np.array([0.71, 0.69, 0.7, 0.7, 0.7]), 3, noise=0), **TANGENT, baseline=True),
    )
    text = opening(run)
    assert f"the best was edgequad, with a mean AUC of {100 * mean + 0.1:.1f}%" in text
    assert text.endswith(f"{finding}.")


def test_covariates_that_beat_the_best_model_are_said_to(tmp_path):
    confounds = {"model": "confounds", "connectivity": "none", "covariates": "age+site"}
    run = write_logs(tmp_path, fits_of(near(0.7, 1)), fits_of(near(0.8, 2), **confounds))
    assert "covariates alone (age, site), the AUC of edgequad differs by −" in opening(run)
    assert opening(run).endswith("it is worse.")


def test_the_model_that_was_asked_for_is_judged_even_if_the_reference_wins(tmp_path):
    reference = fits_of(near(0.8, 2), **TANGENT, baseline=True)
    text = opening(write_logs(tmp_path, fits_of(near(0.6, 1, noise=0)), reference))
    assert "the best was the reference, tangent logistic" in text
    assert "The other was edgequad, with a mean AUC of 60.0%" in text
    assert text.endswith("it is worse.")


def test_site_holdout_is_judged_on_the_unseen_sites():
    run = site_run()
    unseen = run.scores.query("part == 'test-ood' and checkpoint == 'ood' and model != 'confounds'")
    means = 100 * unseen.groupby("model")["auc"].mean()
    assert 100 * next(studies(run)).ranking["readout"] == pytest.approx(means["readout"])


def test_a_regression_names_its_target_and_the_lowest_error():
    run = regression_run()
    errors = run.scores.query("part == 'test' and model == 'ridge' and options == ''")
    lowest = errors.groupby("connectivity")["mae"].mean().min()
    assert "to predict age in" in opening(run) and f"a mean MAE of {lowest:.3g}" in opening(run)


def test_what_the_scans_add_is_measured_against_the_same_covariates():
    run = regression_run()
    errors = run.scores.query("part == 'test'").groupby(["model", "options"])["mae"].mean()
    gain = errors["ridge", "with_covariates=true"] - errors["confounds", ""]
    said = re.search(r"together differs from the covariates alone by (\S+)", opening(run))[1]
    assert float(said.replace("−", "-")) == pytest.approx(gain, abs=0.01)


def cohort_with(labels, scans):
    """Give a small cohort other labels, and add one wave to half the regions of some ``scans``."""
    cohort = weak_cohort(n_subjects=len(labels), n_sites=2, n_classes=1)
    wave = np.sin(np.arange(60) / 2)[:, None] * (np.arange(12) < 6)
    series = tuple(x + 2 * on * wave[: len(x)] for x, on in zip(cohort.series, scans, strict=True))
    subjects = cohort.subjects.assign(label=np.where(labels, "patient", "control"))
    views = (replace(cohort.scans, series=series),)
    return replace(cohort, subjects=subjects, views=views, classes=("control", "patient"))


def test_where_the_site_predicts_the_outcome_the_score_within_sites_comes_first(tmp_path):
    site = np.arange(120) >= 60
    cohort = cohort_with(site ^ (np.arange(120) % 6 == 0), scans=site)
    run = fit(tmp_path, cohort, model="logistic", protocol="kfold", folds=3, baselines=False)
    text = opening(run)
    first = re.search(r"had a within-site AUC of (\S+)% \(95% interval (\S+) to (\S+)\)", text)
    assert float(first[2]) < 50 < float(first[3]) and "includes chance" in text
    assert "the site alone gives an AUC of 83.3%" in text
    assert float(re.search(r"a mean AUC of (\S+)%", text[first.end() :])[1]) > 70
    assert "within-site" not in opening(random_run())


def test_an_interval_below_chance_is_said_to_be(tmp_path):
    labels, site = np.arange(80) % 2 == 1, np.arange(80) >= 40
    cohort = cohort_with(labels, scans=0.2 * (labels ^ site))  # the sites disagree on the effect
    run = fit(tmp_path, cohort, model="logistic", protocol="leave-site-out", baselines=False)
    assert "That interval is below chance" in opening(run)


def test_the_best_of_several_has_an_interval_and_a_p_value_that_allow_for_the_choice(tmp_path):
    grid = {"options": {"alpha": [0.1, 1, 10]}, "permutations": 39, "baselines": False}
    cohort = cohort_with(np.arange(60) % 2 == 1, scans=0.2 * (np.arange(60) % 2))
    run = fit(tmp_path, cohort, model="ridge", protocol="kfold", folds=3, **grid)
    best, text = summary_numbers(run).nlargest(1, "auc").iloc[0], opening(run)
    assert f"p = {3 * best['permutation_p']:.2g}." in text and "at least 59 shuffles" in text
    low, high = map(float, re.search(r"interval (\S+) to (\S+)\)", text).groups())
    logits = np.diff(special.logit([[low / 100, high / 100], [best["auc_low"], best["auc_high"]]]))
    wider = stats.t.isf(0.025 / 3, 59) / stats.t.isf(0.025, 59)
    assert logits[0] / logits[1] == pytest.approx(wider, rel=0.02)


def test_the_methods_say_what_was_run():
    plain, tuned = methods_paragraph(random_run()), methods_paragraph(site_run())
    for fact in (
        "60 simulated subjects (30 control and 30 patient) from 3 sites",
        "seeds 1, 2 and 3",
        "42 training, 6 validation and 12 test",
        "at most 3 epochs",
        "No hyperparameter was searched",
        "from the regions' time series",
    ):
        assert fact in plain
    assert "chose among 2 candidates (lr: 1e-07 or 0.003) on each validation part" in tuned
    for fact in (
        "not meeting age>=22",
        "3-fold cross-validation",
        "were stacked with the scans",
        "of 20 of the",
    ):
        assert fact in methods_paragraph(regression_run())


def test_the_methods_count_a_selection_and_do_not_call_given_matrices_pearson(tmp_path):
    source = weak_cohort()
    scans = replace(source.scans, series=None, matrices=connectivity(source, "pearson"))
    cohort = replace(source, views=(scans,))
    grid = {"options": {"C": [0.1, 1], "harmonize": "combat"}, "seeds": 1, "baselines": False}
    chosen = cohort.select(cohort.subjects.index[:50])
    text = methods_paragraph(fit(tmp_path, chosen, model="logistic", **grid))
    assert "excluded 10 other subjects" in text and "Pearson" not in text
    assert "We fitted logistic regression with an L2 penalty (C: 0.1 or 1)." in text
    assert "For every model, site effects were removed by ComBat" in text


def test_demographics_describe_each_class_and_test_only_independent_subjects():
    subjects = pd.DataFrame(
        {
            "label": ["a", "a", "a", "b", "b", "b"],
            "age": [10, 20, None, 30, 40, 50],
            "sex": ["male", "female", None, "male", "male", "male"],
            "site": "one",
        }
    )
    table = demographics(subjects, ["a", "b"]).set_index("variable")
    p = stats.kruskal([10, 20], [30, 40, 50]).pvalue
    assert list(table.loc["Age (years)"]) == [
        "15.0 ± 7.1",
        "40.0 ± 10.0",
        "30.0 ± 15.8",
        f"{p:.3f}",
    ]
    assert list(table.loc["Sex: male"])[:3] == ["1 (50%)", "3 (100%)", "4 (80%)"]
    assert "p" not in demographics(subjects.assign(group="family"), ["a", "b"])
