"""One person, one part: what ties rows together is found, and kept together, unasked."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from edgequad_lib import InputError, load_cohort
from edgequad_lib.cohorts.audit import audit
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.experiments.runs import Run
from tests.people import People, cohort_of, fit, partition
from tests.small import planted_cohort

#: Relatives this far apart cannot be picked out pair by pair, but a column shows them.
DISTANT = 0.35


@pytest.mark.parametrize(
    "spell",
    [
        lambda family: family * 7 + 100,
        lambda family: 20 + family / 8,
        lambda family: [f"{1 + one % 28} May {1980 + one}" for one in family],
        lambda family: [
            f"house {one}".upper() if n % 2 else f"house {one}" for n, one in enumerate(family)
        ],
    ],
)
def test_a_column_of_any_type_is_known_by_its_alike_scans(spell):
    people = People()
    scans, family = people.families([2] * 40, DISTANT)
    others = {"iq": people.rng.integers(90, 120, 80), "years": family // 4}
    cohort = cohort_of(scans, family % 2, columns={**others, "v7": spell(family)})
    assert partition(cohort.groups) == partition(family)
    assert [tie.cause for tie in cohort.ties] == ["the column v7"]
    assert cohort_of(scans, family % 2).groups is None


def test_a_filler_for_no_family_ties_nobody():
    scans, family = People().families([2] * 15 + [1] * 40)
    cohort = cohort_of(scans, columns={"family_id": np.where(family < 15, family + 1, 0)})
    assert partition(cohort.groups) == partition(family)


@pytest.mark.parametrize(
    ("form", "visits"),
    [
        ("P{:02}_v{}", "12"),
        ("sub-{}_ses-{}", ["pre", "post"]),
        ("{1}-P{0}", ["before", "after"]),
        ("k{}.{}", "12"),
        ("P{}{}", ["", "b"]),
        ("1{:02}0{}", "12"),
    ],
)
def test_ids_that_differ_by_a_visit(form, visits):
    scans, person = People(1).families([2] * 40, DISTANT)
    ids = [form.format(one + 1, visits[row % 2]) for row, one in enumerate(person)]
    assert partition(cohort_of(scans, person % 2, ids).groups) == partition(person)


def test_families_that_each_site_numbers_anew_and_twins_who_name_each_other():
    scans, family = People().families([2] * 40, DISTANT)
    for columns in (
        {"hh": family % 10, "site": family // 10},
        {"other": [f"S{row ^ 1:03}" for row in range(80)]},
    ):
        assert partition(cohort_of(scans, family % 2, columns=columns).groups) == partition(family)


@pytest.mark.parametrize("sizes", [[2] * 30, [1, 2, 3, 4] * 8, [12] * 8, [2] + [1] * 60])
def test_one_persons_scans_are_found_without_any_hint(sizes):
    people = People(2, n_regions=40)
    scans, person = people.families(sizes, apart=0)
    order = people.rng.permutation(len(scans))
    cohort = cohort_of([scans[row] for row in order], person[order] % 2)
    assert partition(cohort.groups) == partition(person[order])


def without_global_signal(series):
    design = np.column_stack([np.ones(len(series)), series.mean(axis=1)])
    return series - design @ np.linalg.lstsq(design, series)[0]


@pytest.mark.parametrize(
    "process",
    [
        lambda series: series,
        lambda series: (3 * series + 5).round(2),
        without_global_signal,
        lambda series: series[12:],
        lambda series: series[1:] + 0.5 * series[:-1],
        lambda series: series + np.random.default_rng(0).normal(0, series.std() / 4, series.shape),
    ],
)
def test_a_scan_is_recognised_after_other_processing(process):
    scans = list(load_cohort(data_options="n_subjects=40", atlas="custom50").series)
    scans[33] = process(scans[4]).astype(np.float32)
    cohort = cohort_of(scans)
    assert cohort.groups[33] == cohort.groups[4] and len(set(cohort.groups)) == 39
    assert audit(cohort).duplicates == [("s004", "s033")]
    assert "with different labels" in " ".join(audit(cohort).warnings)


def test_copies_join_the_families_that_were_named():
    scans = People().strangers(20)
    scans[5] = scans[0]
    cohort = cohort_of(scans, columns={"kin": np.arange(20) // 2}, group_column="kin")
    assert partition(cohort.groups)[:8] == [0, 0, 1, 1, 0, 0, 2, 2]


@pytest.mark.parametrize(
    ("name", "values", "ties"),
    [
        ("Family ID", [0, 0, *range(1, 39)], True),
        ("siblings", np.arange(40) % 5, False),
        ("family_history", ["yes", "no"] * 20, False),
        ("scan_date", [f"{row // 3 + 1}-Jan-2020" for row in range(40)], False),
    ],
)
def test_without_alike_scans_only_a_telling_name_ties(name, values, ties):
    assert (cohort_of(People().strangers(40), columns={name: values}).groups is not None) == ties


@settings(max_examples=8)
@given(st.integers(0, 10_000))
def test_scans_that_share_a_site_a_class_or_an_age_are_strangers(seed):
    people, n = People(seed), 80
    site, labels, age = np.arange(n) // 10, people.labels(n), people.rng.integers(10, 30, n)
    scanners, ageing = [people.person(apart=0.2) for _ in range(8)], people.person() - people.common
    scans = [
        people.scan(people.person(scanners[s]) + (years - 20) / 6 * ageing, 0.5 * ill)
        for s, ill, years in zip(site, labels, age, strict=True)
    ]
    columns = {"site": site, "age": age, "day": np.arange(n) // 2}
    columns["symptoms"] = labels * 10 + people.rng.integers(0, 10, n)
    assert cohort_of(scans, labels, columns=columns).groups is None


@pytest.mark.parametrize(
    ("n_subjects", "n_regions", "strength"), [(4, 12, 1), (9, 5, 3), (60, 12, 5), (600, 6, 1)]
)
def test_scans_that_only_share_a_class_are_no_duplicates(n_subjects, n_regions, strength):
    planted = planted_cohort(n_subjects, n_regions, strength=strength)
    assert cohort_of(planted.series, planted.labels, data_options="check=false").ties == ()


@pytest.fixture(scope="module")
def twins():
    people = People(3)
    scans, family = people.families([2] * 40)
    labels = people.labels(40)[family]
    return scans, labels, {"hh": family, "site": family % 4}


def test_random_labels_stay_at_chance_unless_groups_are_switched_off(twins, tmp_path):
    scans, labels, columns = twins
    together = cohort_of(scans, labels, columns=columns)
    apart = cohort_of(scans, labels, columns=columns, group_column="none")
    assert (
        fit(together, tmp_path / "a")["auc"].mean()
        < 0.65
        < fit(apart, tmp_path / "b")["auc"].mean()
    )
    assert "the column hh" in audit(together).facts["Groups"]
    assert "group_column=none lets" in " ".join(audit(apart).warnings)
    run = Run(tmp_path / "a")
    assert partition(run.subjects(run.fits["fit_id"][0])["group"]) == partition(columns["hh"])


@pytest.mark.parametrize("protocol", ["random", "kfold", "leave-site-out", "site-holdout"])
def test_found_groups_give_the_splits_of_named_ones(twins, protocol):
    scans, labels, columns = twins
    plans = [
        make_plan({"dataset": cohort, "model": "mean", "protocol": protocol, "baselines": False})
        for cohort in (
            cohort_of(scans, labels, columns=columns, group_column=c) for c in (None, "hh")
        )
    ]
    found, named = ([job.split for job in plan.jobs.values()] for plan in plans)
    assert [split.parts for split in found] == [split.parts for split in named]
    for table in (split.table() for split in found):
        family = table["subject_id"].str[1:].astype(int) // 2
        assert table.groupby(family)["part"].nunique().max() == 1


def test_a_splitter_that_divides_found_groups_is_refused_with_the_cause(twins):
    scans, labels, columns = twins
    settings = {"dataset": cohort_of(scans, labels, columns=columns), "model": "mean"}
    with pytest.raises(InputError, match=r"because of the column hh.*group_column=none"):
        make_plan(settings | {"protocol": KFold(5, shuffle=True)})


def test_a_cohort_without_ties_keeps_its_digest_and_one_with_ties_does_not(twins):
    scans = People().strangers(20)
    assert cohort_of(scans).digest() == cohort_of(scans, group_column="none").digest()
    assert cohort_of(twins[0]).digest() != cohort_of(twins[0], group_column="none").digest()


def test_abide_has_one_duplicate_and_no_column_of_families(abide_folder):
    groups = pd.Series((cohort := load_cohort("abide")).groups, cohort.subjects.index)
    assert list(groups.index[groups.duplicated(keep=False)]) == ["50578", "50602"]
