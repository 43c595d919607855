"""Stratified sampling that keeps groups whole, on which the protocols are built.

What is drawn is always a group: a person's scans, or a family. A subject whom nothing ties
to another is a group of one.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

#: A continuous target is stratified by this many quantiles.
N_QUANTILES = 5


def sampling_table(
    subjects: pd.DataFrame, groups: ArrayLike | None = None, targets: ArrayLike | None = None
) -> pd.DataFrame:
    """Return what a split may depend on, sorted by id.

    The columns are ``site``; ``label``, which is ``""`` for all in a regression; ``stratum``, the
    number of the label or of the target's quantile; and ``group``, a number.
    """
    table = subjects[["site"]].copy()
    if targets is None:
        table["label"] = subjects["label"]
        table["stratum"] = pd.factorize(subjects["label"], sort=True)[0]
    else:
        ranks = pd.Series(np.asarray(targets), subjects.index).rank(method="min") - 1
        table["label"] = ""
        table["stratum"] = (N_QUANTILES * ranks // len(ranks)).astype(int)
    table["group"] = np.arange(len(table)) if groups is None else np.asarray(groups)
    table = table.sort_index()
    numbers = pd.factorize(table["group"])[0]
    without_group = numbers < 0
    numbers[without_group] = len(table) + np.arange(without_group.sum())
    return table.assign(group=numbers)


def scarcest_class(table: pd.DataFrame) -> tuple[int, str]:
    """Count the groups of the class that has fewest, and put that count into words."""
    counts = table.groupby("label")["group"].nunique()
    unit = "subjects" if table["group"].is_unique else "groups"
    of_class = f" of class {counts.idxmin()!r}" if counts.idxmin() != "" else ""
    return int(counts.min()), f"{counts.min()} {unit}{of_class}"


def stratified_sample(
    table: pd.DataFrame, sizes: Sequence[int], rng: np.random.Generator
) -> list[list[Any]]:
    """Divide the subjects into parts with the given numbers of groups, by systematic sampling.

    The groups are sorted by stratum and site, and each part takes groups at even intervals along
    that order. Every stratum, and every site within it, is thus shared out in proportion.
    """
    ordered = _ordered_groups(table, rng)
    positions = np.concatenate([(np.arange(size) + rng.random()) / max(size, 1) for size in sizes])
    part_of_group = np.repeat(np.arange(len(sizes)), sizes)[positions.argsort()]
    return _parts(table, ordered, part_of_group, len(sizes))


def stratified_folds(table: pd.DataFrame, folds: int, rng: np.random.Generator) -> list[list[Any]]:
    """Divide the subjects into folds of about equal size, stratified as the samples are.

    Large groups go first. Each group joins the fold that has fewest subjects of its strata so far.
    """
    ordered = sorted(_ordered_groups(table, rng), key=len, reverse=True)
    strata = table["stratum"].to_numpy()
    counts = np.zeros((folds, strata.max() + 1), dtype=int)
    fold_of_group = []
    for rows in ordered:
        alike, sizes = counts[:, strata[rows]].sum(axis=1), counts.sum(axis=1)
        fold = int(np.lexsort((sizes, alike, sizes > 0))[0])  # no fold stays empty
        np.add.at(counts[fold], strata[rows], 1)
        fold_of_group.append(fold)
    return _parts(table, ordered, np.array(fold_of_group), folds)


def with_every_class(
    table: pd.DataFrame, parts: list[list[Any]], rng: np.random.Generator
) -> list[list[Any]]:
    """Give each part a group of every class, from the part that has most, if it can spare one."""
    label_of, group_of = table["label"].to_dict(), table["group"].to_dict()

    def groups_with(label: str, ids: list[Any]) -> list[int]:
        return list(dict.fromkeys(group_of[s] for s in ids if label_of[s] == label))

    for label in sorted(set(label_of.values())):
        for part in parts:
            if groups_with(label, part):
                continue
            donor = max(parts, key=lambda ids: len(groups_with(label, ids)))
            if len(candidates := groups_with(label, donor)) > 1:
                moved = candidates[rng.integers(len(candidates))]
                part += [subject for subject in donor if group_of[subject] == moved]
                donor[:] = [subject for subject in donor if group_of[subject] != moved]
    return [sorted(part) for part in parts]


def _ordered_groups(table: pd.DataFrame, rng: np.random.Generator) -> list[list[int]]:
    """Return the rows of each group, sorted by the group's strata, then site, then at random."""
    rows_of = defaultdict(list)
    for row, group in enumerate(table["group"]):
        rows_of[group].append(row)
    groups = list(rows_of.values())
    strata = table["stratum"].to_numpy()
    sites = pd.factorize(table["site"], sort=True)[0]
    chance = rng.random(len(groups))
    site_order = rng.permutation(sites.max() + 1)
    keys = [
        (len(rows), sorted(strata[rows].tolist()), site_order[sites[rows[0]]], draw)
        for rows, draw in zip(groups, chance, strict=True)
    ]
    return [groups[place] for place in sorted(range(len(groups)), key=lambda place: keys[place])]


def _parts(
    table: pd.DataFrame, groups: list[list[int]], part_of_group: np.ndarray, n_parts: int
) -> list[list[Any]]:
    part_of_row = np.empty(len(table), dtype=int)
    for rows, part in zip(groups, part_of_group, strict=True):
        part_of_row[rows] = part
    return [sorted(table.index[part_of_row == part]) for part in range(n_parts)]
