from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection

from edgequad_lib import InputError
from edgequad_lib.evaluation.given_splits import read_splits
from edgequad_lib.evaluation.splits import PROTOCOLS, inner_folds, make_splits
from edgequad_lib.spreadsheets import to_csv
from tests.small import planted_cohort

ABIDE_SIZES = [172, 120, 85, 67, 56, 50, 46, 44, 41, 33, 28, 27, 26, 25, 25, 15, 11]


def table(sizes, n_classes=2, seed=0):
    sites = np.repeat([f"site{site:02}" for site in range(len(sizes))], sizes)
    labels = np.random.default_rng(seed).permutation(np.arange(len(sites)) % n_classes)
    ids = [f"s{row:04}" for row in range(len(sites))]
    return pd.DataFrame({"label": labels.astype(str), "site": sites, "cohort": sites}, ids)


@given(
    st.sampled_from(PROTOCOLS),
    st.lists(st.integers(10, 50), min_size=3, max_size=13).map(lambda sizes: [30, *sizes]),
    st.integers(2, 4),
    st.integers(0, 10_000),
)
def test_parts_cover_the_cohort_once_and_held_out_sites_never_train(
    protocol, sizes, n_classes, seed
):
    subjects = table(sizes, n_classes, seed)
    splits = make_splits(subjects, protocol, [seed], folds=4)
    shuffled = make_splits(subjects.sample(frac=1, random_state=0), protocol, [seed], folds=4)
    assert [split.digest for split in splits] == [split.digest for split in shuffled]
    for split in splits:
        assert all(split.parts.values())
        assert sorted(s for ids in split.parts.values() for s in ids) == list(subjects.index)
        sites = {part: set(subjects.loc[ids, "site"]) for part, ids in split.parts.items()}
        if "site" in protocol:
            assert sites.pop(split.tests[-1]) == {split.held_out}
            assert not any(split.held_out in others for others in sites.values())
        if protocol == "site-holdout":
            assert not sites["validation-ood"] & sites["train"]
            assert sites["test-id"] | sites["validation-id"] <= sites["train"]


def test_random_splits_are_70_10_20_in_every_class_and_site():
    subjects = table(ABIDE_SIZES)
    splits = make_splits(subjects, "random")
    assert [split.seed for split in splits] == [42, 1042, 2042, 3042, 4042]
    assert len({split.digest for split in splits}) == 5
    assert [len(ids) for ids in splits[0].parts.values()] == [609, 87, 175]
    for ids, share in zip(splits[0].parts.values(), (0.7, 0.1, 0.2), strict=True):
        counts = subjects.loc[ids].value_counts().sub(share * subjects.value_counts(), fill_value=0)
        assert counts.abs().max() < 2


@given(st.integers(3, 30), st.integers(0, 1000))
def test_a_class_of_three_reaches_every_part(n_controls, seed):
    subjects = table([n_controls + 3]).assign(label=["a"] * n_controls + ["b"] * 3)
    for ids in make_splits(subjects, "random", [seed])[0].parts.values():
        assert set(subjects.loc[ids, "label"]) == {"a", "b"}


def test_site_holdout_has_brainoods_shape():
    subjects = table(ABIDE_SIZES)
    splits = make_splits(subjects, "site-holdout")
    assert {split.held_out for split in splits} == {f"site{site:02}" for site in range(7, 17)}
    tests = [[*split.parts["test-id"], *split.parts["test-ood"]] for split in splits]
    assert Counter(s for ids in tests for s in ids) == Counter(subjects.index)
    assert all(abs(len(ids) - 87.1) < 2 for ids in tests)
    for split, other in zip(splits, make_splits(subjects, "site-holdout", [7]), strict=True):
        assert [*split.parts["validation-id"], *split.parts["validation-ood"]] in tests
        assert split.parts == other.parts


@pytest.mark.parametrize(
    ("subjects", "protocol", "message"),
    [
        (table([5]), "random", "Too few subjects"),
        (table([40]), "leave-site-out", "needs two sites"),
        (table([40, 30, 9]), "site-holdout", "three sites of at least 10"),
        (
            table([9, 9]).assign(label=["a"] * 9 + ["b"] * 9),
            "leave-site-out",
            "no training subject",
        ),
    ],
)
def test_a_cohort_that_cannot_be_split_says_why(subjects, protocol, message):
    with pytest.raises(InputError, match=message):
        make_splits(subjects, protocol)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_written_splits_are_read_back(protocol, tmp_path):
    cohort, path = planted_cohort(), tmp_path / "splits.csv"
    splits = make_splits(cohort.subjects.assign(cohort=cohort.subjects["site"]), protocol)
    path.write_text(to_csv(pd.concat(split.table() for split in splits)).replace(",s0", ",sub-s0"))
    assert [s.digest for s in read_splits(path, cohort, None)] == [s.digest for s in splits]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("s001", "s000", "list s000 twice"),
        ("s001", "nobody", "does not have: nobody"),
        ("test", "holdout", "needs exactly train, validation, test"),
        ("seed", "run", "no column seed"),
        ("42,0,s001", "x,0,s001", "whole number"),
        ("42,", "43,", "no split for seed 42"),
    ],
)
def test_a_bad_splits_file_is_refused(old, new, message, tmp_path):
    cohort, path = planted_cohort(), tmp_path / "splits.csv"
    path.write_text(to_csv(make_splits(cohort.subjects, "random")[0].table()).replace(old, new))
    with pytest.raises(InputError, match=rf"splits\.csv.*{message}"):
        read_splits(path, cohort, [42])


def families(subjects, seed, across_sites):
    """Groups of one to a few rows, of mixed classes."""
    numbers = np.random.default_rng(seed).integers(len(subjects) // 2, size=len(subjects))
    return (
        numbers.astype(str)
        if across_sites
        else subjects["site"].to_numpy() + (numbers % 15).astype(str)
    )


@given(
    st.sampled_from(PROTOCOLS),
    st.lists(st.integers(12, 40), min_size=2, max_size=5).map(lambda sizes: [90, *sizes]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 10_000),
)
def test_no_protocol_parts_a_group(protocol, sizes, across_sites, regression, seed):
    subjects = table(sizes, seed=seed)
    subjects["kin"] = families(subjects, seed, across_sites)
    subjects["age"] = np.random.default_rng(seed).integers(8, 30, len(subjects))

    def arguments(rows):
        return {"folds": 3, "groups": rows["kin"], "targets": rows["age"] if regression else None}

    splits = make_splits(subjects, protocol, [seed], **arguments(subjects))
    shuffled = subjects.sample(frac=1, random_state=0)
    again = make_splits(shuffled, protocol, [seed], **arguments(shuffled))
    assert [split.digest for split in splits] == [split.digest for split in again]
    for split in splits:
        rows = split.table().join(subjects, on="subject_id")
        assert rows["subject_id"].is_unique and rows.groupby("kin")["part"].nunique().max() == 1
        assert len(rows) == len(subjects) or (across_sites and split.held_out)
        if split.held_out:
            held_out = subjects.index[subjects["site"] == split.held_out]
            assert split.parts[split.tests[-1]] == list(held_out)
    train = subjects.loc[splits[0].parts["train"]]
    inner = inner_folds(train, seed, **arguments(train))
    assert sorted(s for _, ids in inner for s in ids) == list(train.index)
    for fitted, scored in inner:
        assert len(fitted) + len(scored) == len(train)
        assert not set(train.loc[fitted, "kin"]) & set(train.loc[scored, "kin"])


@given(st.integers(2, 10), st.integers(2, 3), st.integers(0, 10_000))
def test_kfold_tests_everyone_once_in_folds_that_mirror_the_cohort(folds, n_classes, seed):
    subjects = table([41, 25, 13], n_classes, seed)
    splits = make_splits(subjects, "kfold", [seed], folds=folds)
    tested = pd.concat(subjects.loc[s.parts["test"]].assign(fold=s.fold) for s in splits)
    assert sorted(tested.index) == list(subjects.index)
    for by in (np.zeros(len(tested)), tested["label"], [tested["label"], tested["site"]]):
        counts = pd.crosstab(by, tested["fold"])
        assert (counts.max(axis=1) - counts.min(axis=1)).max() <= 1


def test_kfold_has_ten_folds_of_seed_42_and_each_seed_is_a_new_repeat():
    subjects = table(ABIDE_SIZES)
    splits = make_splits(subjects, "kfold")
    assert [(split.seed, split.fold) for split in splits] == [(42, fold) for fold in range(10)]
    assert splits[0].cross_validated and not make_splits(subjects, "random")[0].cross_validated
    repeats = make_splits(subjects, "kfold", [42, 7])
    assert len({tuple(split.parts["test"]) for split in repeats}) == 20


def test_a_regressions_folds_each_span_the_target():
    subjects = table([100]).assign(label=None, age=np.random.default_rng(0).lognormal(size=100))
    fifths = pd.qcut(subjects["age"], 5)
    for split in make_splits(subjects, "kfold", targets=subjects["age"]):
        assert list(fifths[split.parts["test"]].value_counts()) == [2] * 5


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.StratifiedKFold(3),
        model_selection.GroupKFold(4),
        model_selection.ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=1),
        model_selection.PredefinedSplit(np.arange(60) // 2 % 3 - 1),
    ],
)
def test_a_scikit_learn_splitter_gives_its_own_folds(splitter):
    subjects = table([60]).sample(frac=1, random_state=0)
    groups = np.arange(60) // 3 if "Group" in str(splitter) else None
    expected = splitter.split(subjects, subjects["label"], groups)
    for split, (train, test) in zip(
        make_splits(subjects, splitter, groups=groups), expected, strict=True
    ):
        assert split.parts["test"] == sorted(subjects.index[test])
        assert {*split.parts["train"], *split.parts["validation"]} == set(subjects.index[train])


def test_a_splitter_that_shuffles_follows_the_seed():
    splitter = model_selection.KFold(2, shuffle=True)
    tests = [make_splits(table([40]), splitter, [seed])[0].parts["test"] for seed in (1, 1, 2)]
    assert tests[0] == tests[1] != tests[2] and splitter.random_state is None


@pytest.mark.parametrize(
    ("protocol", "settings", "message"),
    [
        ("kfold", {"folds": 21}, "20 subjects of class '0'.*Set folds to 20"),
        ("kfold", {"folds": 1}, "at least 2"),
        ("kfold", {"groups": np.arange(40) // 10}, "4 groups"),
        ("leave-site-out", {"groups": np.arange(40) % 20}, "nobody is left for the train part"),
        (model_selection.KFold(3), {"groups": np.arange(40) % 20}, "belong to one group"),
        (model_selection.GroupKFold(3), {}, "group_column"),
        (model_selection.KFold, {}, r"KFold\(5\)"),
        (5, {}, "Unknown protocol"),
    ],
)
def test_impossible_folds_are_refused(protocol, settings, message):
    with pytest.raises(InputError, match=message):
        make_splits(table([20, 20]), protocol, **settings)


def test_a_splits_file_may_not_part_a_group(tmp_path):
    cohort, path = planted_cohort(), tmp_path / "splits.csv"
    subjects = cohort.subjects.assign(kin=np.arange(60) // 2)
    cohort = replace(cohort, subjects=subjects, group_column="kin")
    path.write_text(to_csv(make_splits(subjects, "random", groups=cohort.groups)[0].table()))
    assert len(read_splits(path, cohort, None)) == 1
    path.write_text(to_csv(make_splits(subjects, "random")[0].table()))
    with pytest.raises(InputError, match=r"splits\.csv.*belong to one group"):
        read_splits(path, cohort, None)
