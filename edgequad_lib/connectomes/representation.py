"""From scans to the matrices that a model sees: a list of steps, fitted on the training part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import pandas as pd

from edgequad_lib.connectomes import measures, tangent
from edgequad_lib.connectomes.clustering import average_parcels, fit_parcels
from edgequad_lib.connectomes.harmonisation import ComBat, Deconfound, Learned
from edgequad_lib.connectomes.measures import UserMeasure
from edgequad_lib.connectomes.scans import Scans, numbered
from edgequad_lib.errors import InputError, choose
from edgequad_lib.options import Fraction

CONNECTIVITIES = ("pearson", "ledoit-wolf", "fisher-z", "partial", "tangent", "whitened-root")
#: A matrix with more than this share of exact zeros was thresholded, and its zeros are gaps.
_THRESHOLDED = 0.1
#: Marks a representation that leaves gaps alone. Those stored in formats 1 and 2 adjusted them too.
_KEEPS_GAPS = "keeps gaps"


class Step(Protocol):
    """One step of a representation. It sees the subjects' table, but never the target."""

    def fit(self, data: Any, subjects: pd.DataFrame) -> Learned:
        """Return the arrays that the step learns from the training subjects."""

    def transform(self, data: Any, subjects: pd.DataFrame, learned: Learned) -> Any:
        """Apply the step to any subjects. Each one's result depends on no other's data."""


class Representation:
    """Parcels, a connectivity measure, harmonisation and scaling, in that order.

    Parameters
    ----------
    connectivity : str or callable
        One of ``CONNECTIVITIES``, or a function (or its ``package.module:function``) that maps one
        subject's (n_volumes, n_regions) series to a symmetric (n_regions, n_regions) matrix.
    shrinkage : float
        For a cohort of matrices: the weight of the identity in the covariance that ``partial``
        and ``tangent`` start from. Series get their own Ledoit-Wolf weight instead.
    harmonize : {"none", "combat"}
        Whether ComBat removes the sites' differences in each edge's mean and variance.
    deconfound : str
        Columns of the subjects' table to regress out of each edge, as in ``"age+sex+motion"``.
    standardize : bool
        Whether each entry is scaled to mean 0 and variance 1 over the training subjects.

    Attributes
    ----------
    learned : dict of ndarray
        All that the steps have learned, by name.
    """

    def __init__(
        self,
        connectivity: str | UserMeasure,
        *,
        shrinkage: Fraction = 0.1,
        harmonize: Literal["none", "combat"] = "none",
        deconfound: str = "",
        standardize: bool = False,
    ) -> None:
        self.connectivity = connectivity
        self.learned: Learned = {}
        if callable(connectivity) or ":" in str(connectivity):
            measure = Measure(measures.user_measure(connectivity), shrinkage)
        else:
            measure = Measure(choose("connectivity", connectivity, CONNECTIVITIES), shrinkage)
        self.measure = measure
        self.steps: list[Step] = [GroupParcels(), measure]
        if connectivity == "tangent":
            self.steps.append(Tangent())
        if connectivity == "whitened-root":
            self.steps.append(WhitenedRoot())
        self.adjustments: list[ComBat | Deconfound] = []
        if choose("harmonize", harmonize, ("none", "combat")) == "combat":
            self.adjustments.append(ComBat())
        if deconfound not in ("", "none"):
            self.adjustments.append(Deconfound.of(deconfound))
        self.scaling: list[Step] = [Standardise()] if standardize else []

    def check(self, scans: Scans, subjects: pd.DataFrame | None = None) -> None:
        """Refuse, before any work, the scans or the subjects' table if a step cannot use them."""
        self.measure.check(scans)
        for step in self.adjustments if subjects is not None else ():
            step.check(subjects)

    def learns(self, scans: Scans) -> str:
        """Name the first thing that ``fit`` would learn; empty if there is nothing."""
        if scans.clustering:
            return f"The parcels of {scans.atlas}"
        steps = [*self.steps, *self.adjustments, *self.scaling]
        return next((step.learns for step in steps if hasattr(step, "learns")), "")

    def fit(self, scans: Scans, subjects: pd.DataFrame | None = None) -> Self:
        """Learn from the training subjects."""
        self.learned, table = {}, _table(scans, subjects)
        self.check(scans, table)
        if self.adjustments or self.scaling:
            self.fit_transform(scans, table)
        elif self.learns(scans):  # the last step need not be applied
            data = self._run(self.steps[:-1], scans, table, fitting=True)
            self.learned |= self.steps[-1].fit(data, table)
        return self

    def fit_transform(self, scans: Scans, subjects: pd.DataFrame | None = None) -> np.ndarray:
        """Learn from the training subjects and return their matrices, running each step once."""
        self.learned = {_KEEPS_GAPS: np.ones(1)} if self.adjustments else {}
        table = _table(scans, subjects)
        self.check(scans, table)
        return self._adjust(*self._measure(scans, table, fitting=True), table, fitting=True)

    def transform(self, scans: Scans, subjects: pd.DataFrame | None = None) -> np.ndarray:
        """Return float32 matrices of shape (n_subjects, n_regions, n_regions)."""
        table = _table(scans, subjects)
        return self._adjust(*self._measure(scans, table), table)

    def readjusted(
        self, scans: Scans, subjects: pd.DataFrame, folds: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the matrices of each fold's training and held-out rows, adjusted by the former.

        An adjustment that has seen a subject makes that subject's edges nearly minus the sum of
        the others' at the same site. To hold a subject out, it must therefore be fitted again.
        """
        matrices, flat = self._measure(scans, subjects)
        for train, held_out in folds:
            own = copy(self).restore({_KEEPS_GAPS: np.ones(1)})
            yield (
                own._adjust(matrices[train], flat[train], subjects.iloc[train], fitting=True),
                own._adjust(matrices[held_out], flat[held_out], subjects.iloc[held_out]),
            )

    def adjusts_around_gaps(self, scans: Scans) -> bool:
        """Say whether these scans may have gaps that an adjustment leaves alone."""
        given = scans.matrices
        thresholded = callable(self.measure.kind) or (
            given is not None and _thresholded(given).any()
        )
        return bool(self.adjustments and (thresholded or scans.flat().any()))

    def series(self, scans: Scans) -> Sequence[np.ndarray] | None:
        """Return each subject's (n_volumes, n_regions) series, if the scans have series."""
        return GroupParcels().transform(scans, pd.DataFrame(), self.learned).series

    def restore(self, learned: Mapping[str, np.ndarray]) -> Self:
        """Take over what an earlier ``fit`` learned."""
        self.learned = dict(learned)
        return self

    def _run(self, steps: Sequence[Step], data: Any, subjects: pd.DataFrame, fitting: bool) -> Any:
        for step in steps:
            if fitting:
                self.learned |= step.fit(data, subjects)
            data = step.transform(data, subjects, self.learned)
        return data

    def _measure(
        self, scans: Scans, subjects: pd.DataFrame, fitting: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrices before any adjustment, and each subject's flat regions."""
        parcels = self._run(self.steps[:1], scans, subjects, fitting)
        flat = parcels.flat() if self.adjustments else np.empty(0)
        return self._run(self.steps[1:], parcels, subjects, fitting), flat

    def _adjust(
        self, matrices: np.ndarray, flat: np.ndarray, subjects: pd.DataFrame, fitting: bool = False
    ) -> np.ndarray:
        """Harmonise, deconfound and scale.

        An edge that a subject lacks holds nothing of the site or the confound. Adjusting it would
        write them into it, so it is hidden from the adjustments, and put back as it was.
        """
        if _KEEPS_GAPS in self.learned:
            gaps = (matrices == 0) & _thresholded(matrices)[:, None, None]
            gaps |= flat[:, :, None] | flat[:, None, :]
            unadjusted, matrices[gaps] = matrices[gaps], np.nan
            matrices = self._run(self.adjustments, matrices, subjects, fitting)
            matrices[gaps] = unadjusted
        else:
            matrices = self._run(self.adjustments, matrices, subjects, fitting)
        return self._run(self.scaling, matrices, subjects, fitting)


def _table(scans: Scans, subjects: pd.DataFrame | None) -> pd.DataFrame:
    return pd.DataFrame(index=range(len(scans))) if subjects is None else subjects


def _thresholded(matrices: np.ndarray) -> np.ndarray:
    return np.array([np.mean(measures.upper_triangle(one) == 0) > _THRESHOLDED for one in matrices])


class GroupParcels:
    """Cluster finer units into Ward or k-means parcels, if the scans ask for that."""

    def fit(self, scans: Scans, subjects: pd.DataFrame) -> Learned:
        if scans.clustering and scans.series:
            return {"parcels": fit_parcels(scans.series, scans.clustering)}
        return {}

    def transform(self, scans: Scans, subjects: pd.DataFrame, learned: Learned) -> Scans:
        if scans.series is None or scans.clustering is None:
            return scans
        n_regions = scans.n_regions
        series = tuple(average_parcels(one, learned["parcels"], n_regions) for one in scans.series)
        return replace(scans, series=series, regions=numbered(n_regions), clustering=None)


@dataclass(frozen=True)
class Measure:
    """Compute a matrix from each subject's scan. For ``tangent`` it is the shrunk covariance."""

    kind: str | UserMeasure
    shrinkage: float

    @property
    def shrinks_matrices(self) -> bool:
        """Whether ``shrinkage`` applies, if the scans are matrices."""
        return self.kind in ("partial", "tangent")

    def check(self, scans: Scans) -> None:
        """Refuse matrices where the measure needs time series."""
        if scans.series is None and (callable(self.kind) or self.kind == "ledoit-wolf"):
            raise InputError(
                f"{getattr(self.kind, '__name__', self.kind)} works on time series, and this "
                "cohort has matrices only. Use pearson, fisher-z, partial, tangent or "
                "whitened-root."
            )

    def fit(self, scans: Scans, subjects: pd.DataFrame) -> Learned:
        return {}

    def transform(self, scans: Scans, subjects: pd.DataFrame, learned: Learned) -> np.ndarray:
        self.check(scans)
        matrices = (self._of_subject(array, scans.series is not None) for array in scans.arrays)
        return _stack(matrices, (len(scans), scans.n_regions, scans.n_regions))

    def _of_subject(self, array: np.ndarray, is_series: bool) -> np.ndarray:
        if callable(self.kind):
            return measures.apply_user_measure(self.kind, array)
        if self.kind in ("pearson", "fisher-z", "whitened-root"):
            correlation = measures.pearson(array) if is_series else array
            return measures.fisher_z(correlation) if self.kind == "fisher-z" else correlation
        if is_series:
            covariance = measures.ledoit_wolf(array)
        else:
            covariance = measures.shrunk(array, self.shrinkage)
        if self.kind == "partial":
            return measures.partial(covariance)
        return measures.unit_diagonal(covariance) if self.kind == "ledoit-wolf" else covariance


class Tangent:
    """Describe each covariance by how it departs from the training subjects' geometric mean."""

    learns = "The tangent reference"

    def fit(self, covariances: np.ndarray, subjects: pd.DataFrame) -> Learned:
        return {"whitening": tangent.reference_whitening(covariances)}

    def transform(
        self, covariances: np.ndarray, subjects: pd.DataFrame, learned: Learned
    ) -> np.ndarray:
        embedded = (tangent.embed(one, learned["whitening"]) for one in covariances)
        return _stack(embedded, covariances.shape)


class WhitenedRoot:
    """The matrix square root of W C W, where W = (mean training C + 0.02 I)^(-1/4).

    Like the tangent embedding, it shrinks the few large patterns that everybody shares, and so
    gives weight to the small ones. It needs neither an iterated mean nor an invertible C.
    """

    learns = "The whitening"

    def fit(self, correlations: np.ndarray, subjects: pd.DataFrame) -> Learned:
        mean = correlations.mean(axis=0, dtype=np.float64)
        whitening = tangent.matrix_function(mean, lambda values: (values.clip(0) + 0.02) ** -0.25)
        return {"whitening": whitening}

    def transform(
        self, correlations: np.ndarray, subjects: pd.DataFrame, learned: Learned
    ) -> np.ndarray:
        whitening = learned["whitening"]
        roots = (tangent.square_root(whitening @ one @ whitening) for one in correlations)
        return _stack(roots, correlations.shape)


class Standardise:
    """Scale each entry to mean 0 and variance 1 over the training subjects."""

    learns = "The scaling"

    def fit(self, matrices: np.ndarray, subjects: pd.DataFrame) -> Learned:
        mean, scale = matrices.mean(axis=0, dtype=np.float64), matrices.std(axis=0)
        return {"mean": mean.astype(np.float32), "scale": np.where(scale > 1e-4, scale, 1)}

    def transform(
        self, matrices: np.ndarray, subjects: pd.DataFrame, learned: Learned
    ) -> np.ndarray:
        matrices -= learned["mean"]
        matrices /= learned["scale"]
        return matrices


def _stack(matrices: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Fill one float32 array, so that only one subject is ever held in double precision."""
    stack = np.empty(shape, dtype=np.float32)
    for row, matrix in enumerate(matrices):
        stack[row] = (matrix + matrix.T) / 2
    return stack
