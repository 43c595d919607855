"""``dataset=a+b``, and ``leave-cohort-out``."""

import numpy as np
import pandas as pd
import pytest

from edgequad_lib import InputError, benchmark, load_cohort, train
from edgequad_lib.cohorts.audit import audit
from edgequad_lib.evaluation.splits import make_splits
from tests.people import People, fit

N = 20
REGIONS = [f"region_{letter}" for letter in "abcdefghijklmnopqrstuvwx"]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, scans, labels=("control", "patient"), regions=None, prefix="sub-", **columns):
    ids = [f"{prefix}{row:02}" for row in range(len(scans))]
    folder.mkdir(parents=True)
    for subject, scan in zip(ids, scans, strict=True):
        header = ",".join(regions or ())
        np.savetxt(folder / f"{subject}.csv", scan, "%.4f", ",", header=header, comments="")
    columns = {name: np.resize(v, len(ids)) for name, v in {"group": labels, **columns}.items()}
    pd.DataFrame({"subject": ids, **columns}).to_csv(folder / "participants.csv", index=False)


@pytest.fixture
def two(tmp_path):
    """Write two cohorts of strangers under the same ids, and return their scans."""

    def make(first=None, second=None):
        scans = People(1).strangers(N), People(2).strangers(N)
        write(tmp_path / "a", scans[0], **first or {})
        write(tmp_path / "b", scans[1], **second or {})
        return scans

    return make


def test_ids_sites_and_families_that_collide_stay_apart(two):
    columns = {"site": ["1", "1", "2", "2"], "family_id": np.arange(N) // 2}
    first, second = two(columns, columns)
    for group_column in (None, "family_id"):
        cohort = load_cohort("a+b", group_column=group_column)
        assert (cohort.name, len(cohort), len(set(cohort.groups))) == ("a+b", 2 * N, N)
    assert set(cohort.subjects["site"]) == {"a/1", "a/2", "b/1", "b/2"}
    for subject, scan in {"a/sub-03": first[3], "b/sub-03": second[3]}.items():
        np.testing.assert_allclose(cohort.select([subject]).series[0], scan, atol=1e-4)
    assert "a+b: 40 real subjects" in audit(cohort).text(full=True)


def test_distinct_ids_and_named_sites_are_kept(two):
    two({"site": ["NYU", "Yale"]}, {"prefix": "p", "site": ["nyu", "nyu", ""]})
    subjects = load_cohort("a+b").subjects
    assert {"sub-00", "p00"} <= set(subjects.index)
    assert set(subjects["site"]) == {"NYU", "Yale", "b"}


def test_each_cohort_is_tested_by_a_model_of_the_other(two, tmp_path):
    two()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/g.yml").write_text("dataset: ../a+../b\nprotocol: leave-cohort-out")
    quick = {"model": "ridge", "baselines": False, "progress": False, "workers": 1}
    benchmark("elsewhere/g.yml", out="run", **quick)
    fits, predictions = pd.read_csv("run/fits.csv"), pd.read_csv("run/predictions.csv")
    assert list(fits["held_out"]) == ["a", "b"]
    table = predictions.merge(fits[["fit_id", "held_out"]])
    assert ((table["subject_id"].str[0] == table["held_out"]) == (table["part"] == "test")).all()
    with pytest.raises(InputError, match="needs subjects from two cohorts"):
        train("a", protocol="leave-cohort-out", **quick)


def test_regions_are_matched_by_name_and_refused_in_another_order(tmp_path):
    order = np.random.default_rng(0).permutation(len(REGIONS))
    scans = People(2).strangers(N)
    write(tmp_path / "a", People(1).strangers(N), regions=REGIONS)
    write(tmp_path / "b", [one[:, order] for one in scans], regions=[REGIONS[n] for n in order])
    write(tmp_path / "c", [one[:, order] for one in scans])
    write(tmp_path / "d", [one[:, :20] for one in scans])
    np.testing.assert_allclose(load_cohort("a+b").series[N], scans[0], atol=1e-4)
    with pytest.raises(InputError, match=r"regions of c .* another order"):
        load_cohort("a+c")
    assert len(load_cohort("a+c", data_options="check_order=false")) == 2 * N
    with pytest.raises(InputError, match="must share an atlas"):
        load_cohort("a+d")


def test_series_join_matrices(tmp_path):
    series = People(1).strangers(N)
    write(tmp_path / "a", series)
    write(tmp_path / "b", [np.corrcoef(one.T) for one in People(2).strangers(N)])
    cohort = load_cohort("a+b")
    assert cohort.series is None
    np.testing.assert_allclose(cohort.matrices()[0], np.corrcoef(series[0].T), atol=1e-3)


@pytest.mark.parametrize(
    ("first", "second", "unclear", "classes"),
    [
        (("control", "patient"), ("Control", "PATIENT"), [], None),
        (("control", "patient"), ("HC", "PD"), [None], "control=control+HC,patient=patient+PD"),
        ((0, 1), (1, 2), [None, "control=0,patient=1"], "control=a:0+b:1,patient=a:1+b:2"),
    ],
)
def test_labels_are_reconciled_or_asked_about(two, first, second, unclear, classes):
    two({"labels": first}, {"labels": second})
    for wrong in unclear:
        with pytest.raises(InputError, match="label their subjects differently"):
            load_cohort("a+b", classes=wrong)
    assert load_cohort("a+b", classes=classes).labels.tolist() == [0, 1] * N


def test_columns_are_reconciled_or_asked_about(two):
    first = {"sex": ["M", "M", "F"], "Hand": ["Left", "right", "right"], "arm": ["x", "y"]}
    two(first, {"sex": [1, 1, 2], "hand": ["left", "Right", "Right"]})
    cohort = load_cohort("a+b")
    assert set(cohort.subjects["Hand"]) == {"Left", "right"}
    assert "arm" in cohort.outcome_copies
    with pytest.raises(InputError, match="'sex' is written differently"):
        fit(cohort, "run", baselines=True)
    cohort = load_cohort("a+b", column_types="sex=category with 1:male+2:female")
    cohort.settle(["sex"])
    assert list(cohort.subjects["sex"][:N]) == list(cohort.subjects["sex"][N:])


def test_each_cohort_may_name_its_own_column(two):
    two({"arm": ["patient", "control"]}, {"kind": ["patient", "control"]})
    assert load_cohort("a+b", label_column="arm+kind").labels.tolist() == [1, 0] * N


def test_somebody_in_both_cohorts_never_trains_the_model_that_tests_them(tmp_path):
    people = People(3)
    first, second = people.strangers(30), people.strangers(30)
    second[4] = first[8]
    second[6] = first[10] + 0.2 * people.rng.normal(size=first[10].shape)
    write(tmp_path / "a", first)
    write(tmp_path / "b", second)
    cohort = load_cohort("a+b")
    tied = {ids for tie in cohort.kept_ties for ids in tie.sets}
    assert tied == {("a/sub-08", "b/sub-04"), ("a/sub-10", "b/sub-06")}
    split, _ = make_splits(cohort.subjects, "leave-cohort-out", groups=cohort.groups)
    used = {*split.parts["train"], *split.parts["validation"]}
    assert used == {f"b/sub-{row:02}" for row in range(30)} - {"b/sub-04", "b/sub-06"}


def test_paths_with_a_plus_or_one_name(tmp_path):
    write(tmp_path / "x+y/data", People(1).strangers(N))
    write(tmp_path / "z/data", People(2).strangers(N))
    assert len(load_cohort("x+y/data")) == N
    assert set(load_cohort("x+y/data+z/data").subjects["cohort"]) == {"x+y-data", "z-data"}
    for dataset, cause in {"z+z": "twice", "z+": "lacks a cohort", "z+w": "'w' was not"}.items():
        with pytest.raises(InputError, match=cause):
            load_cohort(dataset)


def test_two_cohorts_in_one_folder_are_asked_about(two, tmp_path):
    two()
    with pytest.raises(InputError, match="holds several cohorts") as error:
        load_cohort(tmp_path)
    assert f"dataset={tmp_path / 'a'}+{tmp_path / 'b'}." in str(error.value)
