from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from edgequad_lib.cohorts.audit import audit
from edgequad_lib.cohorts.loading import load_cohort
from edgequad_lib.cohorts.ties import with_ties
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.connectomes.scans import Scans
from tests.small import planted_cohort


def simulated(options="", atlas="custom20", **keywords):
    return load_cohort(
        data_options=f"n_subjects=60,n_volumes=60,{options}", atlas=atlas, **keywords
    )


@pytest.fixture(scope="module")
def cohort():
    return simulated()


def with_series(cohort, changes):
    series = tuple(changes.get(row, one) for row, one in enumerate(cohort.series))
    return replace(cohort, views=(replace(cohort.scans, series=series),))


def warned(cohort, words):
    return any(words in warning for warning in audit(cohort).warnings)


def test_a_sound_cohort_is_described_without_warnings(cohort):
    report = audit(cohort)
    assert report.warnings == [] and report.duplicates == []
    assert "60 simulated subjects on custom20" in str(report)
    assert "control 30, patient 30; the positive class is patient" in str(report)
    assert max(map(len, report.text(full=True).split("\n"))) <= 100


def test_agreement_is_the_mean_correlation_between_subjects_edges(cohort):
    pairs = upper_triangle(np.corrcoef(upper_triangle(cohort.matrices())))
    assert audit(cohort).agreement["custom20"] == pytest.approx(pairs.mean(), abs=1e-5)


def test_regions_in_another_order_for_each_subject_are_noticed(cohort):
    rng = np.random.default_rng(0)
    shuffled = {row: series[:, rng.permutation(20)] for row, series in enumerate(cohort.series)}
    assert warned(with_series(cohort, shuffled), "do not correspond")


def test_copies_are_found_even_when_rescaled_and_rounded(cohort):
    first = cohort.series[0]
    changes = {7: first, 9: (3 * first + 5).round(2), 30: cohort.series[20]}
    copies = with_ties(with_series(cohort, changes))
    expected = [("sim001", "sim008", "sim010"), ("sim021", "sim031")]
    assert audit(copies).duplicates == expected and "sim021 = sim031" in str(audit(copies))
    matrices = Scans("custom20", cohort.regions, matrices=copies.matrices().round(3))
    assert audit(with_ties(replace(copies, views=(matrices,), ties=()))).duplicates == expected


def test_confounding_by_site_and_motion_is_noticed():
    confounded = simulated("confounding=1")
    assert chi2_contingency(audit(confounded).counts).pvalue < 0.01
    assert warned(confounded, "Site predicts") and warned(confounded, "Motion differs")


def test_a_site_with_one_class_is_named(cohort):
    subjects = cohort.subjects
    patients = subjects.index[(subjects["site"] == "site5") & (subjects["label"] == "patient")]
    assert warned(cohort.without(dict.fromkeys(patients, "moved")), "undefined: site5")


def test_the_full_text_lists_every_exclusion_and_flat_region(cohort):
    flat = cohort.series[50] * (np.arange(20) != 3)
    reasons = {f"sim00{n}": f"too much motion (mean 0.{n} mm)" for n in range(5, 10)}
    report = audit(with_series(cohort, {50: flat}).without(reasons))
    assert "5 for too much motion" in str(report) and "sim009" not in str(report)
    assert "too much motion (mean 0.9 mm): sim009" in report.text(full=True)
    assert "4 (custom20): sim051" in report.text(full=True)


def test_a_label_that_one_subject_has_is_named(cohort):
    labels = ["contorl", *cohort.subjects["label"][1:]]
    assert warned(
        replace(cohort, subjects=cohort.subjects.assign(label=labels)), "misspelt: 'contorl'"
    )


def test_a_scan_that_is_far_shorter_than_its_sites_is_named(cohort):
    assert warned(with_series(cohort, {2: cohort.series[2][:15]}), "truncated: sim003")


def test_unlabelled_single_and_multi_atlas_cohorts_are_audited(cohort):
    unlabelled = replace(cohort, subjects=cohort.subjects.assign(label=None), classes=())
    assert "unlabelled 60" in str(audit(unlabelled))
    assert audit(unlabelled.select(["sim001"])).warnings == []
    both = audit(simulated(atlas="ward10+custom20"))
    assert set(both.agreement) == {"ward10", "custom20"} and both.warnings == []


def with_columns(cohort, **columns):
    return replace(cohort, subjects=cohort.subjects.assign(**columns))


def test_copies_in_one_group_are_listed_and_add_no_group(cohort):
    copied = with_columns(with_series(cohort, {1: cohort.series[0]}), kin=[0, *range(59)])
    report = audit(with_ties(replace(copied, group_column="kin")))
    assert report.duplicates == [("sim001", "sim002")]
    assert report.facts["Groups"].startswith("59 by kin, of")


def test_groups_without_a_value_or_at_two_sites_are_named(cohort):
    grouped = replace(with_columns(cohort, kin=[0, None, *range(1, 58), 0]), group_column="kin")
    assert warned(grouped, "ties them: sim002") and warned(grouped, "several sites")


@pytest.mark.parametrize(
    ("who", "expected"),
    [
        ("label == 'patient'", ["the class"]),
        ("site == 'site2'", ["the site"]),
        ("index in ['sim001', 'sim020', 'sim033', 'sim050']", []),
    ],
)
def test_missing_data_is_tested_against_class_and_site(who, expected, cohort):
    chosen = cohort.subjects.eval(who.replace("index", "subject_id")).to_numpy()
    gaps = {row: cohort.series[row] * (np.arange(20) != 3) for row in np.flatnonzero(chosen)}
    flat = with_series(cohort, gaps)
    unknown = with_columns(cohort, motion=cohort.subjects["motion"].mask(chosen))
    assert warned(flat, "regions go with the site") == ("the site" in expected)
    for what in ("the class", "the site"):
        assert warned(unknown, f"Missing motion goes with {what}") == (what in expected)


def test_a_regression_is_audited_against_its_target():
    cohort = simulated(target_column="age")
    ages = cohort.subjects["age"]
    explained = ages.groupby(cohort.subjects["site"]).transform("mean").var() / ages.var()
    assert warned(cohort, f"means explain {explained:.0%} of its variance")
    assert f"mean {ages.mean():.4g}" in audit(cohort).facts["Target"]
    assert "Classes" not in audit(cohort).text(full=True) and not warned(cohort, "Motion goes")
    assert warned(with_columns(cohort, motion=1 / ages), "Motion goes with age (ρ = -1.00")


def test_what_the_reader_left_unused_or_doubted_is_shown(cohort):
    unused = tuple(f"file{number}.txt" for number in range(50))
    report = audit(replace(cohort, unused=unused, warnings=("Look at this.",)))
    assert report.warnings == ["Look at this."]
    assert "and 45 more" in str(report) and "file49" not in str(report)
    assert "file49" in report.text(full=True)


def test_many_exclusions_of_one_cause_share_a_paragraph():
    cohort = planted_cohort(60)
    reasons = {s: f"too much motion (mean 0.{n} mm)" for n, s in enumerate(cohort.subjects.index)}
    many = audit(cohort.without(dict(list(reasons.items())[:50]))).text(full=True)
    assert many.count("too much motion") == 2 and "s049" in many
    assert "(mean 0.2 mm): s002" in audit(cohort.without({"s002": reasons["s002"]})).text(full=True)


def test_sites_that_share_their_commonest_class_are_described_by_their_shares():
    cohort = planted_cohort(200, 6, n_sites=2)
    place = cohort.subjects.groupby("site").cumcount()
    is_patient = place < cohort.subjects["site"].map({"site0": 5, "site1": 45})
    cohort = with_columns(cohort, label=np.where(is_patient, "patient", "control"))
    assert warned(cohort, "from 55% to 95%") or warned(cohort, "from 5% to 45%")
