"""The protocols: which subjects train, which select, and which are scored.

A split depends on the subjects' ids, labels, sites and groups and on the seed, never on a model or
on the order in which the subjects were read.
"""

import copy
import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from edgequad_lib.cohorts.columns import COHORT_COLUMN
from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.evaluation.sampling import (
    sampling_table,
    scarcest_class,
    stratified_folds,
    stratified_sample,
    with_every_class,
)
from edgequad_lib.options import Range, convert

PROTOCOLS = ("random", "kfold", "site-holdout", "leave-site-out", "leave-cohort-out")
SEEDS = (42, 1042, 2042, 3042, 4042)
#: Under ``site-holdout``: the most sites that are held out, and the fewest subjects in each.
MOST_FOLDS = 10
SMALLEST_SITE = 10
SITE_HOLDOUT_PARTS = ("train", "validation-id", "validation-ood", "test-id", "test-ood")


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn splitter, such as ``StratifiedGroupKFold(5)``."""

    def split(self, features: Any, outcomes: Any, groups: Any, /) -> Iterable[tuple[Any, Any]]:
        """Yield the training rows and the test rows of each fold."""

    def get_n_splits(self) -> int:
        """Return the number of folds."""


@dataclass(frozen=True, eq=False)
class Split:
    """The subject ids of each part.

    Attributes
    ----------
    parts : mapping
        ``train``, ``validation`` and ``test``. Under ``site-holdout`` the last two each come as
        ``-id``, from sites that also train, and ``-ood``, from a site that does not.
    held_out : str
        The site or cohort that is tested unseen, if any.
    """

    protocol: str
    seed: int
    fold: int
    parts: Mapping[str, Sequence[str]]
    held_out: str = ""

    @cached_property
    def digest(self) -> str:
        """A short hash of the parts. Fits that share it can be compared in pairs."""
        return hashlib.sha256(json.dumps(self.parts, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def checkpoints(self) -> dict[str, str]:
        """The part that selects each checkpoint. The last checkpoint gives the ``test`` score."""
        if "validation" in self.parts:
            return {"best": "validation"}
        return {"id": "validation-id", "ood": "validation-ood"}

    @property
    def tests(self) -> list[str]:
        """The names of the test parts."""
        return [part for part in self.parts if part.startswith("test")]

    @property
    def cross_validated(self) -> bool:
        """Whether this is a fold of ``kfold`` or of a scikit-learn splitter.

        A model that selects no checkpoint then trains on the validation part too.
        """
        return self.protocol == "kfold" or self.protocol not in (*PROTOCOLS, "given")

    def table(self) -> pd.DataFrame:
        """Return ``seed, fold, subject_id, part``, which the ``splits`` setting reads."""
        rows = [(self.seed, self.fold, s, part) for part, ids in self.parts.items() for s in ids]
        return pd.DataFrame(rows, columns=["seed", "fold", "subject_id", "part"])


def make_splits(
    subjects: pd.DataFrame,
    protocol: str | Splitter,
    seeds: Sequence[int] | None = None,
    *,
    folds: int = 10,
    groups: ArrayLike | None = None,
    targets: ArrayLike | None = None,
) -> list[Split]:
    """Return every split of a protocol.

    Parameters
    ----------
    subjects : DataFrame
        With ``label`` and ``site``, indexed by id. ``leave-cohort-out`` also reads ``cohort``.
    protocol : one of ``PROTOCOLS``, or a scikit-learn splitter
        A splitter sees the subjects in the table's order. If it shuffles and has no
        ``random_state``, it is given the seed.
    seeds : sequence of int, optional
        Each is one repeat. By default five for ``random``, and otherwise only 42.
    folds : int
        The number of folds of ``kfold``.
    groups : array of shape (n_subjects,), optional
        Subjects of one group are never in two parts. Where a group has members at a held-out site
        and elsewhere, those elsewhere are in no part of that split.
    targets : array of shape (n_subjects,), optional
        A regression's targets. The parts are then stratified by their quantiles, not by label.

    Examples
    --------
    >>> subjects = pd.DataFrame({"label": ["control", "patient"] * 20, "site": "one"})
    >>> splits = make_splits(subjects, "kfold", folds=5)
    >>> len(splits), {part: len(ids) for part, ids in splits[0].parts.items()}
    (5, {'train': 28, 'validation': 4, 'test': 8})
    """
    table = sampling_table(subjects, groups, targets)
    if isinstance(protocol, Splitter):
        outcomes = subjects["label"] if targets is None else targets
        splits = [
            _with_validation(table, type(protocol).__name__, seed, fold, train, test)
            for seed in seeds or SEEDS[:1]
            for fold, (train, test) in enumerate(
                _ask_splitter(protocol, seed, subjects.index, outcomes, groups)
            )
        ]
    elif choose("protocol", protocol, PROTOCOLS) == "random":
        splits = [_random(table, seed) for seed in seeds or SEEDS]
    elif protocol == "kfold":
        splits = [split for seed in seeds or SEEDS[:1] for split in _kfold(table, seed, folds)]
    elif protocol == "leave-cohort-out":
        cohorts = _cohorts(subjects)[table.index]
        splits = [
            split
            for seed in seeds or SEEDS[:1]
            for split in _leave_each_out(table, cohorts, "leave-cohort-out", seed)
        ]
    else:
        by_site = _site_holdout if protocol == "site-holdout" else _leave_site_out
        splits = [split for seed in seeds or SEEDS[:1] for split in by_site(table, seed)]
    for split in splits:
        check_split(table, split)
    return splits


def inner_folds(
    subjects: pd.DataFrame,
    seed: int,
    *,
    folds: int = 5,
    groups: ArrayLike | None = None,
    targets: ArrayLike | None = None,
) -> list[tuple[list[str], list[str]]]:
    """Return the training and validation ids of each fold of a training part, for tuning.

    The arguments are those of :func:`make_splits`, for the training subjects alone. There are
    fewer than ``folds`` folds if a class is too small to appear in each.
    """
    table = sampling_table(subjects, groups, targets)
    count, what = scarcest_class(table)
    if count < 2:
        raise InputError(
            f"Too few subjects to tune on inner folds: the training part has {what}. "
            "Leave tune out, or add subjects."
        )
    held_out = stratified_folds(table, min(folds, count), np.random.default_rng(seed))
    return [(list(table.index.difference(ids)), ids) for ids in held_out]


def training_and_validation(
    subjects: pd.DataFrame,
    rng: np.random.Generator,
    *,
    groups: ArrayLike | None = None,
    targets: ArrayLike | None = None,
) -> list[list[Any]]:
    """Set a stratified eighth aside for validation: 10 to 70, as in the random protocol."""
    return _set_aside(sampling_table(subjects, groups, targets), rng)


def check_split(table: pd.DataFrame, split: Split) -> None:
    """Refuse a split that leaves a class untrained, a part empty, or a group in two parts.

    ``table`` is the cohort's :func:`~edgequad_lib.evaluation.sampling.sampling_table`.
    """
    where = f"For seed {split.seed}, fold {split.fold}"
    where = f"With {split.held_out} held out" if split.held_out else where
    if empty := [part for part, ids in split.parts.items() if not len(ids)]:
        raise InputError(
            f"{where}, nobody is left for the {empty[0]} part: there are too few subjects, or too "
            "few groups outside the test part. Check group_column, or use another protocol."
        )
    trained = set(table.loc[list(split.parts["train"]), "label"])
    if absent := sorted(set(table["label"]) - trained):
        raise InputError(
            f"{where}, no training subject is of class {some(absent)}. "
            "Merge or leave out that class with classes, or split another way."
        )
    if twice := [s for s, n in Counter(chain(*split.parts.values())).items() if n > 1]:
        raise InputError(f"{where}, the parts list {some(twice)} twice. A subject belongs to one.")
    first_seen: dict[int, tuple[str, str]] = {}
    group_of = table["group"].to_dict()
    for part, ids in split.parts.items():
        for subject in ids:
            other, other_part = first_seen.setdefault(group_of[subject], (subject, part))
            if other_part != part:
                raise InputError(
                    f"{where}, {other} is in the {other_part} part and {subject} in the {part} "
                    "part, but they belong to one group. Use splits that keep groups "
                    "whole, such as those of protocol=kfold."
                )


def _set_aside(table: pd.DataFrame, rng: np.random.Generator) -> list[list[Any]]:
    n_groups = table["group"].nunique()
    if n_groups < 2:
        return [list(table.index), []]
    n_validation = max(1, n_groups // 8)
    drawn = stratified_sample(table, [n_groups - n_validation, n_validation], rng)
    return with_every_class(table, drawn, rng)


def _with_validation(
    table: pd.DataFrame, protocol: str, seed: int, fold: int, rest: Sequence[str], test: list[str]
) -> Split:
    """Make a split of one fold, by drawing its validation part from the rest."""
    rng = np.random.default_rng([seed, fold])
    train, validation = _set_aside(table[table.index.isin(rest)], rng)
    return Split(protocol, seed, fold, {"train": train, "validation": validation, "test": test})


def _random(table: pd.DataFrame, seed: int) -> Split:
    count, what = scarcest_class(table)
    if count < 3:
        raise InputError(
            f"Too few subjects to split: there are {what}, and training, validation and test need "
            "one each. Add subjects, or merge or leave out a small class with classes."
        )
    n_groups = table["group"].nunique()
    sizes = [7 * n_groups // 10, n_groups // 10]
    rng = np.random.default_rng(seed)
    drawn = stratified_sample(table, [*sizes, n_groups - sum(sizes)], rng)
    train, validation, test = with_every_class(table, drawn, rng)
    return Split("random", seed, 0, {"train": train, "validation": validation, "test": test})


def _kfold(table: pd.DataFrame, seed: int, folds: int) -> list[Split]:
    folds = convert("folds", folds, Annotated[int, Range(2)])
    count, what = scarcest_class(table)
    if count < folds:
        raise InputError(
            f"Too few subjects for {folds} folds: there are {what}, and each fold needs one. "
            + (f"Set folds to {count} or fewer." if count > 2 else "Add subjects.")
        )
    tests = stratified_folds(table, folds, np.random.default_rng(seed))
    return [
        _with_validation(table, "kfold", seed, fold, table.index.difference(test), test)
        for fold, test in enumerate(tests)
    ]


def _ask_splitter(
    splitter: Splitter, seed: int, ids: pd.Index, outcomes: ArrayLike, groups: ArrayLike | None
) -> list[tuple[list[str], list[str]]]:
    """Return the training and test ids of each of a scikit-learn splitter's folds."""
    if isinstance(splitter, type):
        raise InputError(
            f"protocol must be a splitter, such as KFold(5), not the class {splitter.__name__}."
        )
    name = type(splitter).__name__
    splitter = copy.deepcopy(splitter)  # a RandomState in it must not advance between cohorts
    if getattr(splitter, "shuffle", True) and getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed  # type: ignore[attr-defined]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            rows = list(splitter.split(np.zeros((len(ids), 1)), np.asarray(outcomes), groups))
        folds = [(sorted(ids[train]), sorted(ids[test])) for train, test in rows]
    except (ValueError, IndexError, TypeError) as error:
        hint = " Name the groups with group_column." if "groups" in str(error) else ""
        raise InputError(f"{name} cannot split these {len(ids)} subjects: {error}{hint}") from error
    if not folds:
        raise InputError(f"{name} gave no split. Check its settings.")
    return folds


def _leave_site_out(table: pd.DataFrame, seed: int) -> list[Split]:
    sites = sorted(set(table["site"]))
    if len(sites) < 2:
        raise InputError(
            f"leave-site-out needs two sites, and this cohort has one ({sites[0]}). "
            "Name the site_column, or use protocol=random."
        )
    return _leave_each_out(table, table["site"], "leave-site-out", seed)


def _cohorts(subjects: pd.DataFrame) -> pd.Series:
    cohorts = subjects.get(COHORT_COLUMN, pd.Series())
    if cohorts.nunique() < 2 or cohorts.isna().any():
        raise InputError(
            "leave-cohort-out needs subjects from two cohorts. Pool them, as in dataset=a+b, or "
            "use protocol=leave-site-out for the sites of one."
        )
    return cohorts.astype(str)


def _leave_each_out(table: pd.DataFrame, units: pd.Series, protocol: str, seed: int) -> list[Split]:
    """Test each site or cohort in turn. ``units`` names each subject's."""
    splits = []
    for fold, unit in enumerate(sorted(set(units))):
        test = list(table.index[units == unit])
        rest = _unrelated(table, table.index, test)
        split = _with_validation(table, protocol, seed, fold, rest, test)
        splits.append(replace(split, held_out=unit))
    return splits


def _site_holdout(table: pd.DataFrame, seed: int) -> list[Split]:
    """BrainOOD's folds. Each validates on the next one's test subjects, and trains on the rest."""
    sizes = table["site"].value_counts().sort_index().sort_values(kind="stable")
    small = sizes.iloc[:-1]  # the largest site always trains
    small = small[small >= SMALLEST_SITE].iloc[:MOST_FOLDS]
    if len(small) < 2:
        raise InputError(
            f"site-holdout needs three sites of at least {SMALLEST_SITE} subjects, and this cohort "
            f"has {some(f'{site} ({size})' for site, size in sizes[::-1].items())}. "
            "Name the site_column, or use protocol=leave-site-out or random."
        )
    unseen = [list(table.index[table["site"] == site]) for site in small.index]
    seen = table[~table["site"].isin(small.index)]
    n_seen = seen["group"].nunique()
    if n_seen < len(small):
        raise InputError(
            f"site-holdout needs {len(small)} groups at the sites that always train, and there "
            f"are {n_seen}. Check group_column, or use protocol=leave-site-out."
        )
    n_unseen = np.array([table.loc[ids, "group"].nunique() for ids in unseen])
    shares = _filling_sizes(n_unseen, n_seen, table["group"].nunique())
    fillers = stratified_sample(seen, [*shares, n_seen - sum(shares)], np.random.default_rng(0))
    # A site with one class can test, but cannot tell a good checkpoint from a biased one.
    one_class = [table.loc[ids, "label"].nunique() < 2 for ids in unseen]
    splits = []
    for fold, site in enumerate(small.index):
        others = [(fold + step) % len(small) for step in range(1, len(small))]
        donor = min(others, key=lambda other: one_class[other])
        wanted = {  # a group that two parts want goes to the earlier one
            "test-ood": unseen[fold],
            "validation-ood": unseen[donor],
            "test-id": fillers[fold],
            "validation-id": fillers[donor],
            "train": list(table.index),
        }
        taken: list[str] = []
        for part, ids in wanted.items():
            wanted[part] = _unrelated(table, ids, taken)
            taken += ids
        parts = {part: wanted[part] for part in SITE_HOLDOUT_PARTS}
        splits.append(Split("site-holdout", seed, fold, parts, site))
    return splits


def _unrelated(table: pd.DataFrame, ids: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Keep the ids that share no group with a subject who is already taken."""
    groups = table.loc[list(ids), "group"]
    return list(groups.index[~groups.isin(table.loc[list(taken), "group"])])


def _filling_sizes(held_out: np.ndarray, n_seen: int, n_subjects: int) -> list[int]:
    """Return how many subjects of seen sites join each held-out site, to make about a tenth.

    With ten folds they are all shared out, so that every subject is tested exactly once.
    """
    complete = len(held_out) == MOST_FOLDS
    least = n_seen / (2 * MOST_FOLDS if complete else max(len(held_out), 6))
    wanted = np.maximum(n_subjects / 10 - held_out, least)
    if complete or wanted.sum() > n_seen:
        wanted *= n_seen / wanted.sum()
    # Each fold gets one subject for certain. The rest are shared out in proportion, and rounded
    # cumulatively, so that the sizes keep their sum.
    spare = np.maximum(wanted - 1, 0)
    spare *= (wanted.sum() - len(wanted)) / max(spare.sum(), 1e-9)
    return (1 + np.diff(np.round(np.cumsum(spare)), prepend=0)).astype(int).tolist()
