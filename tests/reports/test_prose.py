"""The findings and the table of subjects give the right names, numbers and verdicts."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.configurations import studies
from edgequad_lib.reports.findings import findings
from edgequad_lib.reports.subjects import demographics
from edgequad_lib.reports.summary import summary_numbers
from tests.reports.fitted import fit, random_run, regression_run, site_run, weak_cohort
from tests.reports.logged import TANGENT, fits_of, near, write_logs


def paragraphs(run):
    """The question, the best model's score, and its comparisons."""
    return findings(run, next(studies(run)), compare(run))


def opening(run):
    return " ".join(paragraphs(run))


def numbers(text):
    return [float(found.replace("−", "-")) for found in re.findall(r"[−+]?\d+(?:\.\d+)?", text)]


def percentages(text):
    """The scores in a text, without the level of its intervals."""
    return [float(found) for found in re.findall(r"(\d+\.\d)%", text)]


def intervals(text):
    return [tuple(map(float, ends)) for ends in re.findall(r"(\d+\.\d) to (\d+\.\d)", text)]


def verdicts(text):
    return re.findall("better|worse|inconclusive", text)


@pytest.mark.parametrize(("mean", "finding"), [(0.8, "better"), (0.7, "inconclusive")])
def test_the_findings_name_the_best_model_that_learned(mean, finding, tmp_path):
    run = write_logs(
        tmp_path,
        fits_of(near(0.9, 1), model="gin", not_learned="it predicts one class for everybody"),
        fits_of(near(mean + 0.001, 2, noise=0)),
        fits_of(near(np.array([0.71, 0.69, 0.7, 0.7, 0.7]), 3, noise=0), **TANGENT, baseline=True),
    )
    _, best, compared = paragraphs(run)
    assert "edgequad" in best and not re.search(r"\bgin\b", best)
    assert percentages(best)[0] == pytest.approx(100 * mean + 0.1)
    assert verdicts(compared) == [finding]


def test_covariates_that_beat_the_best_model_are_said_to(tmp_path):
    confounds = {"model": "confounds", "connectivity": "none", "covariates": "age+site"}
    run = write_logs(tmp_path, fits_of(near(0.7, 1)), fits_of(near(0.8, 2), **confounds))
    compared = paragraphs(run)[-1]
    assert "age, site" in compared and verdicts(compared) == ["worse"]
    assert numbers(compared)[0] == pytest.approx(-10, abs=0.5)


def test_the_model_that_was_asked_for_is_judged_even_if_the_reference_wins(tmp_path):
    reference = fits_of(near(0.8, 2), **TANGENT, baseline=True)
    run = write_logs(tmp_path, fits_of(near(0.6, 1, noise=0)), reference)
    _, best, compared = paragraphs(run)
    assert best.index("tangent logistic") < best.index("edgequad")
    assert percentages(best) == pytest.approx([80, 60], abs=0.2)
    assert "edgequad" in compared and verdicts(compared) == ["worse"]


def test_site_holdout_is_judged_on_the_unseen_sites():
    run = site_run()
    unseen = run.scores.query("part == 'test-ood' and checkpoint == 'ood' and model != 'confounds'")
    means = 100 * unseen.groupby("model")["auc"].mean()
    assert 100 * next(studies(run)).ranking["readout"] == pytest.approx(means["readout"])


def test_a_regression_names_its_target_and_the_lowest_error():
    run = regression_run()
    errors = run.scores.query("part == 'test' and model == 'ridge' and options == ''")
    lowest = errors.groupby("connectivity")["mae"].mean().min()
    question, best, _ = paragraphs(run)
    assert re.search(r"\bage\b", question) and "MAE" in best
    constant = run.scores.query("part == 'test' and model == 'mean'")["mae"].mean()
    assert {float(f"{error:.3g}") for error in (lowest, constant)} <= set(numbers(best))


def test_what_the_scans_add_is_measured_against_the_same_covariates():
    run = regression_run()
    errors = run.scores.query("part == 'test'").groupby(["model", "options"])["mae"].mean()
    gain = errors["ridge", "with_covariates=true"] - errors["confounds", ""]
    (said,) = [one for one in paragraphs(run)[-1].split(". ") if "together" in one]
    assert numbers(said)[0] == pytest.approx(gain, abs=0.01)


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
    best, row = paragraphs(run)[1], summary_numbers(run).iloc[0]
    expected = [100 * row["within_site_auc"], 100 * 5 / 6, 100 * row["auc"]]
    assert percentages(best) == pytest.approx(expected, abs=0.05) and expected[-1] > 70
    low, high = intervals(best)[0]
    assert low < 50 < high and "includes chance" in best
    assert "within-site" not in opening(random_run())


def test_an_interval_below_chance_is_said_to_be(tmp_path):
    labels, site = np.arange(80) % 2 == 1, np.arange(80) >= 40
    cohort = cohort_with(labels, scans=0.2 * (labels ^ site))  # the sites disagree on the effect
    run = fit(tmp_path, cohort, model="logistic", protocol="leave-site-out", baselines=False)
    assert "below chance" in opening(run)


def test_the_best_of_several_has_an_interval_and_a_p_value_that_allow_for_the_choice(tmp_path):
    grid = {"options": {"alpha": [0.1, 1, 10]}, "permutations": 39, "baselines": False}
    cohort = cohort_with(np.arange(60) % 2 == 1, scans=0.2 * (np.arange(60) % 2))
    run = fit(tmp_path, cohort, model="ridge", protocol="kfold", folds=3, **grid)
    best, text = summary_numbers(run).nlargest(1, "auc").iloc[0], opening(run)
    # With three models, 59 shuffles are the fewest that could give p = 0.05.
    assert {float(f"{3 * best['permutation_p']:.2g}"), 59} <= set(numbers(text))
    low, high = intervals(text)[0]
    logits = np.diff(special.logit([[low / 100, high / 100], [best["auc_low"], best["auc_high"]]]))
    wider = stats.t.isf(0.025 / 3, 59) / stats.t.isf(0.025, 59)
    assert logits[0] / logits[1] == pytest.approx(wider, rel=0.02)


def test_an_error_and_a_low_accuracy_are_set_against_a_guess(tmp_path):
    cohort = replace(weak_cohort(n_sites=1), target_column="age", classes=())
    run = fit(tmp_path / "age", cohort, model="ridge", seeds=1, baselines=False)
    parts = run.split(run.fits["fit_id"].item()).set_index("subject_id")["part"]
    ages = cohort.subjects["age"]
    error = (ages[parts.index[parts == "test"]] - ages[parts.index[parts == "train"]].mean()).abs()
    assert numbers(paragraphs(run)[1])[-1] == pytest.approx(error.mean(), rel=0.005)

    labels, site = np.arange(80) % 2 == 1, np.arange(80) >= 40
    cohort = cohort_with(labels, scans=0.2 * (labels ^ site))
    run = fit(
        tmp_path / "low", cohort, model="logistic", protocol="leave-site-out", baselines=False
    )
    assert "is below the 50.0% of always naming" in opening(run)
    assert "always naming" not in opening(random_run())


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
