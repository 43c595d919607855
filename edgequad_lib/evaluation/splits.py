"""The protocols: which subjects train, which select, and which are scored.

A split depends on the subjects' ids, labels and sites and on the seed, never on a model or on the
order in which the subjects were read.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.errors import InputError, choose, some

PROTOCOLS = ("random", "site-holdout", "leave-site-out")
SEEDS = (42, 1042, 2042, 3042, 4042)
#: Under ``site-holdout``: the most sites that are held out, and the fewest subjects in each.
MOST_FOLDS = 10
SMALLEST_SITE = 10


@dataclass(frozen=True, eq=False)
class Split:
    """The subject ids of each part.

    Attributes
    ----------
    parts : mapping
        ``train``, ``validation`` and ``test``. Under ``site-holdout`` the last two each come as
        ``-id``, from sites that also train, and ``-ood``, from a site that does not.
    held_out : str
        The site that is tested unseen, if any.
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

    def table(self) -> pd.DataFrame:
        """Return ``seed, fold, subject_id, part``, which the ``splits`` setting reads."""
        rows = [(self.seed, self.fold, s, part) for part, ids in self.parts.items() for s in ids]
        return pd.DataFrame(rows, columns=["seed", "fold", "subject_id", "part"])


def make_splits(
    subjects: pd.DataFrame, protocol: str, seeds: Sequence[int] | None = None
) -> list[Split]:
    """Return every split of a protocol, for a table of ``label`` and ``site`` indexed by id."""
    subjects = subjects.sort_index()
    if choose("protocol", protocol, PROTOCOLS) == "random":
        return [_random(subjects, seed) for seed in seeds or SEEDS]
    by_site = _site_holdout if protocol == "site-holdout" else _leave_site_out
    splits = [split for seed in seeds or SEEDS[:1] for split in by_site(subjects, seed)]
    for split in splits:
        check_training_part(subjects, split)
    return splits


def check_training_part(subjects: pd.DataFrame, split: Split) -> None:
    """Refuse a split that leaves a class untrained."""
    trained = set(subjects.loc[list(split.parts["train"]), "label"])
    if absent := sorted(set(subjects["label"]) - trained):
        where = f"With {split.held_out} held out" if split.held_out else f"For seed {split.seed}"
        raise InputError(
            f"{where}, no training subject is of class {some(absent)}. "
            "Merge or leave out that class with classes, or split another way."
        )


def stratified(
    subjects: pd.DataFrame, sizes: Sequence[int], rng: np.random.Generator
) -> list[list[str]]:
    """Divide subjects into parts of the given sizes, each a small copy of the whole.

    Subjects are lined up by label, then by site, then at random, and the parts take turns at
    their own even pace. So every label, and every site within it, is shared out in proportion as
    nearly as whole subjects allow.
    """
    sites = pd.factorize(subjects["site"], sort=True)[0]
    labels = pd.factorize(subjects["label"], sort=True)[0]
    line = np.lexsort((rng.random(len(sites)), rng.permutation(sites.max() + 1)[sites], labels))
    turns = np.concatenate([(np.arange(size) + rng.random()) / max(size, 1) for size in sizes])
    parts = np.repeat(np.arange(len(sizes)), sizes)[turns.argsort()]
    return [sorted(subjects.index[line[parts == part]]) for part in range(len(sizes))]


def training_and_validation(subjects: pd.DataFrame, rng: np.random.Generator) -> list[list[Any]]:
    """Set a stratified eighth aside for validation: 10 to 70, as in the random protocol."""
    n_validation = max(1, len(subjects) // 8)
    drawn = stratified(subjects, [len(subjects) - n_validation, n_validation], rng)
    return _with_every_class(subjects, drawn, rng)


def _with_every_class(
    subjects: pd.DataFrame, parts: list[list[str]], rng: np.random.Generator
) -> list[list[str]]:
    """Give each part a subject of every class, from the part that has most, if it can spare one."""
    label_of = subjects["label"].to_dict()
    for label in sorted(set(label_of.values())):
        for part in parts:
            members = [[s for s in ids if label_of[s] == label] for ids in parts]
            richest = int(np.argmax([len(ids) for ids in members]))
            if len(members[richest]) > 1 and all(label_of[s] != label for s in part):
                moved = members[richest][rng.integers(len(members[richest]))]
                parts[richest].remove(moved)
                part.append(moved)
    return [sorted(part) for part in parts]


def _random(subjects: pd.DataFrame, seed: int) -> Split:
    counts, n = subjects["label"].value_counts(), len(subjects)
    if counts.min() < 3:
        raise InputError(
            f"Too few subjects to split: class {counts.idxmin()!r} has {counts.min()}, and "
            "training, validation and test need one each. Add subjects, or merge or leave out "
            "that class with classes."
        )
    rng, sizes = np.random.default_rng(seed), [7 * n // 10, n // 10]
    parts = _with_every_class(subjects, stratified(subjects, [*sizes, n - sum(sizes)], rng), rng)
    return Split("random", seed, 0, dict(zip(("train", "validation", "test"), parts, strict=True)))


def _leave_site_out(subjects: pd.DataFrame, seed: int) -> list[Split]:
    sites = sorted(set(subjects["site"]))
    if len(sites) < 2:
        raise InputError(
            f"leave-site-out needs two sites, and this cohort has one ({sites[0]}). "
            "Name the site_column, or use protocol=random."
        )
    splits = []
    for fold, site in enumerate(sites):
        rng, seen = np.random.default_rng([seed, fold]), subjects[subjects["site"] != site]
        train, validation = training_and_validation(seen, rng)
        test = list(subjects.index[subjects["site"] == site])
        parts = {"train": train, "validation": validation, "test": test}
        splits.append(Split("leave-site-out", seed, fold, parts, site))
    return splits


def _site_holdout(subjects: pd.DataFrame, seed: int) -> list[Split]:
    """BrainOOD's folds. Each validates on the next one's test subjects, and trains on the rest."""
    sizes = subjects["site"].value_counts().sort_index().sort_values(kind="stable")
    small = sizes.iloc[:-1]  # the largest site always trains
    small = small[small >= SMALLEST_SITE].iloc[:MOST_FOLDS]
    if len(small) < 2:
        raise InputError(
            f"site-holdout needs three sites of at least {SMALLEST_SITE} subjects, and this cohort "
            f"has {some(f'{site} ({size})' for site, size in sizes[::-1].items())}. "
            "Name the site_column, or use protocol=leave-site-out or random."
        )
    seen = subjects[~subjects["site"].isin(small.index)]
    shares = _filling_sizes(small.to_numpy(), len(seen), len(subjects))
    fillers = stratified(seen, [*shares, len(seen) - sum(shares)], np.random.default_rng(0))
    unseen = [list(subjects.index[subjects["site"] == site]) for site in small.index]
    # A site with one class can test, but cannot tell a good checkpoint from a biased one.
    one_class = [subjects.loc[ids, "label"].nunique() < 2 for ids in unseen]
    splits = []
    for fold, site in enumerate(small.index):
        others = [(fold + step) % len(small) for step in range(1, len(small))]
        donor = min(others, key=one_class.__getitem__)
        parts = {
            "validation-id": fillers[donor],
            "validation-ood": unseen[donor],
            "test-id": fillers[fold],
            "test-ood": unseen[fold],
        }
        train = list(subjects.index.difference([s for ids in parts.values() for s in ids]))
        splits.append(Split("site-holdout", seed, fold, {"train": train, **parts}, site))
    return splits


def _filling_sizes(held_out: np.ndarray, n_seen: int, n_subjects: int) -> list[int]:
    """Return how many subjects of seen sites join each held-out site, to make about a tenth.

    With ten folds they are all shared out, so that every subject is tested exactly once.
    """
    complete = len(held_out) == MOST_FOLDS
    least = n_seen / (2 * MOST_FOLDS if complete else max(len(held_out), 6))
    wanted = np.maximum(n_subjects / 10 - held_out, least)
    if complete or wanted.sum() > n_seen:
        wanted *= n_seen / wanted.sum()
    spare = np.maximum(wanted - 1, 0)  # beyond the one subject that each fold is sure of
    spare *= (wanted.sum() - len(wanted)) / max(spare.sum(), 1e-9)
    return (1 + np.diff(np.round(np.cumsum(spare)), prepend=0)).astype(int).tolist()
