"""The subjects of a study and what was measured for each."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from edgequad_lib.cohorts.column_types import ColumnType
from edgequad_lib.cohorts.columns import value_key
from edgequad_lib.connectomes.measures import UserMeasure
from edgequad_lib.connectomes.scans import Scans
from edgequad_lib.errors import InputError, some

if TYPE_CHECKING:
    from torch_geometric.data import Data

COVARIATES = ("age", "sex", "motion")
ONE_SITE = "unknown"
SAME_SCAN = "one scan under several ids"


class Tie(NamedTuple):
    """Sets of ids that are not separate people, and what shows it, such as a column."""

    cause: str
    sets: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Subjects and their scans. Nothing in it is learned across subjects.

    Attributes
    ----------
    name : str
        What results call the dataset; never a path.
    subjects : DataFrame
        Indexed by ``subject_id`` (text). ``label`` is a class name, missing in an unlabelled
        cohort. ``site`` is text, ``"unknown"`` for all when none is given. Where known: ``age``
        (years), ``sex`` (text) and ``motion`` (mean framewise displacement in mm). The other
        columns of the participants table follow under their own names.
    views : tuple of Scans
        The scans on each atlas, in the order of ``subjects``. Usually there is one.
    classes : tuple of str
        Class names; of two, the second is the positive one. Empty in a regression, and
        in an unlabelled cohort.
    simulated : bool
    excluded : mapping
        The reason for each subject who was left out. What is particular to one subject stands in
        brackets at the end, so that reasons can be counted by the words before them.
    notes : tuple of str
        What was worked out while reading, one sentence each.
    group_column : str, optional
        The column of ``subjects`` whose equal values (a person, a family) stay in one part.
    ties : tuple of Tie
        The other rows that were found to belong together: copies, visits and relatives.
    keeps_ties : bool
        Whether those stay in one part too. False under ``group_column=none``.
    target_column : str, optional
        The column of ``subjects`` that a regression predicts.
    outcome_copies : tuple of str
        Other columns that repeat the label or the target, such as ABIDE's ``DX_GROUP``.
    column_types : mapping
        How each column of ``subjects`` was read.
    include : str
        The conditions that the subjects were chosen by, such as ``"age>=6,sex=male"``.
    unused : tuple of str
        The files, sheets, variables, tasks, runs and columns that were there but not used.
    warnings : tuple of str
        What was seen while reading that could mislead. The audit adds its own to these.
    """

    name: str
    subjects: pd.DataFrame
    views: tuple[Scans, ...]
    classes: tuple[str, ...]
    simulated: bool = False
    excluded: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    group_column: str | None = None
    target_column: str | None = None
    outcome_copies: tuple[str, ...] = ()
    include: str = ""
    unused: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    ties: tuple[Tie, ...] = ()
    keeps_ties: bool = True
    column_types: Mapping[str, ColumnType] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.subjects)

    def __repr__(self) -> str:
        kind = "simulated" if self.simulated else "real"
        return f"Cohort({self.name!r}: {len(self)} {kind} subjects on {self.atlas})"

    @property
    def scans(self) -> Scans:
        """The scans of a cohort that has one atlas."""
        if len(self.views) > 1:
            raise InputError(f"This needs one atlas, but the cohort has {self.atlas}. Load one.")
        return self.views[0]

    @property
    def atlas(self) -> str:
        """The atlas's name, or several joined by ``+``."""
        return "+".join(view.atlas for view in self.views)

    @property
    def parcels(self) -> str:
        """How the parcels come about: ``given``, ``group`` or ``subject``."""
        return next((v.parcels for v in self.views if v.parcels != "given"), "given")

    @property
    def regions(self) -> tuple[str, ...]:
        """The name of each column of the scans."""
        return self.scans.regions

    @property
    def series(self) -> tuple[np.ndarray, ...] | None:
        """Each subject's (n_volumes, n_regions) series; None for a cohort of matrices."""
        return self.scans.series

    @property
    def labels(self) -> np.ndarray:
        """Each subject's class, as a position in ``classes``; -1 where it is missing."""
        return pd.Index(self.classes).get_indexer(self.subjects["label"]).astype(np.int64)

    @property
    def targets(self) -> np.ndarray | None:
        """Each subject's value of ``target_column``, as floats; None without that column."""
        if self.target_column is None:
            return None
        return self.subjects[self.target_column].to_numpy(float)

    @cached_property
    def groups(self) -> np.ndarray | None:
        """Each subject's person or family, as text; None if nothing ties any rows together.

        Rows share a group through ``group_column``, in any letter case, or through ``ties``.
        """
        if self.group_column is None and not self.kept_ties:
            return None
        group_of = self._named_groups()
        merged = DisjointSet(group_of.values())
        for tie in self.kept_ties:
            for first, *others in tie.sets:
                for other in others:
                    merged.merge(group_of[first], group_of[other])
        name_of = {group: min(one) for one in merged.subsets() for group in one}
        return np.array([name_of[group] for group in group_of.values()], dtype=object)

    @cached_property
    def kept_ties(self) -> tuple[Tie, ...]:
        """The ties that join rows of this cohort which ``group_column`` alone would leave apart."""
        if not (self.ties and self.keeps_ties):
            return ()
        group_of, kept = self._named_groups(), []
        for cause, sets in self.ties:
            present = (tuple(subject for subject in ids if subject in group_of) for ids in sets)
            joining = tuple(ids for ids in present if len({group_of[s] for s in ids}) > 1)
            if joining:
                kept.append(Tie(cause, joining))
        return tuple(kept)

    @property
    def has_relatives(self) -> bool:
        """Whether any two rows share a group."""
        return self.groups is not None and len(set(self.groups)) < len(self)

    def _named_groups(self) -> dict[str, str]:
        """Return each id's value of ``group_column``. A subject without one is a group of one."""
        values = self.subjects.get(self.group_column, pd.Series(np.nan, self.subjects.index))
        return {
            s: f"Only {s}" if pd.isna(value) else value_key(value) for s, value in values.items()
        }

    @cached_property
    def subjects_without_outcome(self) -> pd.DataFrame:
        """The table that a model may see: ``subjects`` without the label, target or their copies.

        ``site`` stays a column even when it is the label, but is then ``"unknown"`` for all.
        A category that is written in numbers is text here.
        """
        hidden = {"label", self.target_column, *self.outcome_copies}
        table = self.subjects[[name for name in self.subjects if name not in hidden]]
        table = table.assign(
            **{name: self.column_types[name].as_levels(table[name]) for name in self.coded(table)}
        )
        return table if "site" in table else table.assign(site=ONE_SITE)

    def coded(self, columns: Iterable[str]) -> list[str]:
        """Name those of the columns that are categories or ids, but are written in numbers."""
        types = self.column_types
        categories = (n for n in columns if n in types and types[n].kind in ("category", "id"))
        return [name for name in categories if pd.api.types.is_numeric_dtype(self.subjects[name])]

    def settle(self, columns: Iterable[str], *, as_covariates: bool = False) -> None:
        """Stop if it is not known what one of these columns means."""
        for name in columns:
            if name in self.column_types and name in self.subjects:
                self.column_types[name].settle(
                    name, self.subjects[name], as_covariate=as_covariates
                )

    def select(self, ids: Iterable[str]) -> "Cohort":
        """Return the named subjects, in the given order. The others count as excluded."""
        wanted = [str(subject) for subject in ids]
        rows = self.subjects.index.get_indexer(wanted)
        if absent := [subject for subject, row in zip(wanted, rows, strict=True) if row < 0]:
            raise InputError(
                f"{self.name} has no subject {some(absent)}. "
                f"Its ids are written like {some(self.subjects.index[:2])}."
            )
        views = tuple(view.take(rows) for view in self.views)
        others = dict.fromkeys(self.subjects.index.delete(rows).tolist(), "not being selected")
        excluded = {**self.excluded, **others}
        return replace(self, subjects=self.subjects.iloc[rows], views=views, excluded=excluded)

    def without(self, reasons: Mapping[str, str]) -> "Cohort":
        """Leave out subjects, and record why."""
        if not reasons:
            return self
        kept = self.select(subject for subject in self.subjects.index if subject not in reasons)
        return replace(kept, excluded={**self.excluded, **reasons})

    @cached_property
    def scan_hashes(self) -> list[str]:
        """A SHA-256 of each subject's data."""
        hashes = []
        for arrays in zip(*(view.arrays for view in self.views), strict=True):
            content = hashlib.sha256()
            for array in arrays:
                content.update(str(array.shape).encode())
                content.update(np.ascontiguousarray(array).data)
            hashes.append(content.hexdigest())
        return hashes

    def digest(self, columns: Iterable[str] = ()) -> str:
        """Return a SHA-256 of everything here that a fit can depend on.

        Of ``subjects``, that is the label, site, age, sex, motion, target and group. ``columns``
        names any others that the fit reads, such as its covariates.
        """
        roles = {"target": self.target_column, "group": self.group_column}
        roles = {role: column for role, column in roles.items() if column is not None}
        wanted = ("label", "site", *COVARIATES, *roles.values(), *sorted(columns))
        used = [column for column in dict.fromkeys(wanted) if column in self.subjects]
        content = hashlib.sha256(self.subjects[used].to_csv(lineterminator="\n").encode())
        content.update(json.dumps([self.classes, self.scan_hashes]).encode())
        if roles:
            content.update(json.dumps(roles).encode())
        if coded := self.coded(sorted(columns)):
            content.update(self.subjects_without_outcome.filter(coded).to_csv().encode())
        if self.kept_ties and self.groups is not None:
            content.update(json.dumps(self.groups.tolist()).encode())
        for view in self.views:
            content.update(json.dumps([view.atlas, view.parcels, view.regions]).encode())
            if view.clustering and view.clustering.neighbours is not None:
                content.update(view.clustering.neighbours.astype("<i8").tobytes())
        return content.hexdigest()

    def to_pyg(
        self,
        connectivity: str = "pearson",
        *,
        density: float = 0.2,
        fit_on: Iterable[str] | None = None,
    ) -> "list[Data]":
        """Return a PyTorch Geometric ``Data`` object for each subject.

        Node features ``x`` are the rows of the connectivity matrix. ``edge_index`` and
        ``edge_weight`` hold the highest ``density`` share of its edges, in both directions. Each
        object also has ``subject_id``, ``site`` and, if labelled, ``y``. ``fit_on`` is as in
        :func:`edgequad_lib.connectivity`.
        """
        graphs = [_to_graph(m, density) for m in self.matrices(connectivity, fit_on=fit_on)]
        for graph, subject, site, label in zip(
            graphs, self.subjects.index, self.subjects["site"], self.labels, strict=True
        ):
            graph.subject_id, graph.site = subject, site
            if label >= 0:
                graph.y = graph.edge_index.new_tensor([label])
        return graphs

    def matrices(
        self, connectivity: str | UserMeasure = "pearson", *, fit_on: Iterable[str] | None = None
    ) -> np.ndarray:
        """Return each subject's connectivity; see :func:`edgequad_lib.connectivity`."""
        from edgequad_lib.connectomes.representation import Representation

        representation = Representation(connectivity)
        if fit_on is None and (learned := representation.learns(self.scans)):
            raise InputError(
                f"{learned} must be learned, from training subjects only. "
                "Pass their ids as fit_on=train_ids."
            )
        fitted_on = self if fit_on is None else self.select(fit_on)
        return representation.fit(fitted_on.scans).transform(self.scans)


def _to_graph(matrix: np.ndarray, density: float) -> "Data":
    """Keep the highest ``density`` share of the edges, in both directions; rows are features."""
    import torch  # loading a cohort should not wait for it
    from torch_geometric.data import Data

    if not 0 < density <= 1:
        raise InputError(f"density must be above 0 and at most 1; got {density!r}.")
    pairs = np.array(np.triu_indices(len(matrix), 1))
    strongest = np.argsort(-matrix[tuple(pairs)], kind="stable")[: round(density * pairs.shape[1])]
    kept = pairs[:, np.sort(strongest)]
    edges = torch.from_numpy(np.hstack([kept, kept[::-1]]))
    features = torch.tensor(matrix)
    return Data(x=features, edge_index=edges, edge_weight=features[edges[0], edges[1]])
