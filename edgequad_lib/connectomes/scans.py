"""What is measured for each subject on one atlas, and what a fitted model expects of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgequad_lib.connectomes.measures import pearson
from edgequad_lib.errors import InputError, some


@dataclass(frozen=True, eq=False)
class Clustering:
    """A request for data-driven parcels.

    Attributes
    ----------
    method : {"ward", "kmeans"}
    n_parcels : int
    neighbours : ndarray of shape (n_pairs, 2), optional
        Pairs of units that touch. Ward merges only across them; without them it is unconstrained.
    """

    method: str
    n_parcels: int
    neighbours: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Scans:
    """The time series, or else the correlation matrices, of some subjects on one atlas.

    Attributes
    ----------
    atlas : str
    regions : tuple of str
        A unique name for each column. Columns without a known name are ``"1"``, ``"2"``, ...
    series : tuple of ndarray of shape (n_volumes, n_regions), optional
        float32 and finite; lengths may differ. A region without signal is a constant column.
    matrices : ndarray of shape (n_subjects, n_regions, n_regions), optional
        float32 Pearson correlations with a unit diagonal, when there are no series. A region
        without signal has zeros off the diagonal.
    parcels : {"given", "group", "subject"}
        How the parcels come about.
    clustering : Clustering, optional
        Set when ``parcels`` is ``"group"``. The columns are then finer units, such as voxels,
        which a ``Representation`` clusters on the training subjects.
    left_out : tuple of int
        The columns that were made flat in every scan, so that no model reads them.
    """

    atlas: str
    regions: tuple[str, ...]
    series: tuple[np.ndarray, ...] | None = None
    matrices: np.ndarray | None = None
    parcels: str = "given"
    clustering: Clustering | None = None
    left_out: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if (self.series is None) == (self.matrices is None):
            raise ValueError("Scans hold either series or matrices.")

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        kind = "matrices" if self.series is None else "series"
        return f"Scans({len(self)} {kind}, {self.atlas}, {self.n_regions} regions)"

    @property
    def arrays(self) -> Sequence[np.ndarray]:
        """Each subject's series, or else matrix."""
        if self.series is not None:
            return self.series
        return [] if self.matrices is None else list(self.matrices)

    @property
    def n_regions(self) -> int:
        """The number of regions that a model sees."""
        return self.clustering.n_parcels if self.clustering else len(self.regions)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Scans":
        """Return the subjects at the given positions."""
        if self.matrices is not None:
            return replace(self, matrices=self.matrices[np.asarray(rows, dtype=int)])
        arrays = self.arrays
        return replace(self, series=tuple(arrays[row] for row in rows))

    def leaving_out(self, columns: Sequence[int]) -> "Scans":
        """Make some columns flat in every scan. They keep their place in the atlas."""
        if not columns:
            return self
        kept = np.ones(len(self.regions), dtype=bool)
        kept[list(columns)] = False
        scans = replace(self, left_out=tuple(sorted({*self.left_out, *columns})))
        if self.matrices is not None:
            entries = np.outer(kept, kept) | np.eye(len(kept), dtype=bool)
            return replace(scans, matrices=np.where(entries, self.matrices, 0))
        return replace(scans, series=tuple(np.where(kept, series, 0) for series in self.arrays))

    def flat(self) -> np.ndarray:
        """Mark the columns without signal, as an array of shape (n_subjects, n_columns)."""
        if self.matrices is not None:
            return np.count_nonzero(self.matrices, axis=2) <= 1
        return np.array([np.ptp(series, axis=0) == 0 for series in self.arrays])


def numbered(n_regions: int) -> tuple[str, ...]:
    """Name regions by their position, from 1."""
    return tuple(str(number) for number in range(1, n_regions + 1))


@dataclass(frozen=True)
class Layout:
    """The atlas, columns and form of the scans that a model was fitted on."""

    atlas: str
    parcels: str
    regions: Sequence[str]
    n_regions: int
    has_series: bool
    left_out: Sequence[int] = ()

    @classmethod
    def of(cls, scans: Scans) -> "Layout":
        """Record the atlas, regions and form of the training scans."""
        has_series = scans.series is not None
        return cls(
            scans.atlas, scans.parcels, scans.regions, scans.n_regions, has_series, scans.left_out
        )

    def align(self, scans: Scans, connectivity: str) -> Scans:
        """Return the scans with their regions matched by name, or refuse them.

        Where either side has no names, the atlas must be the same and the order is trusted.
        Regions that were left out in training are left out here too.
        """
        if (scans.parcels, scans.n_regions) != (self.parcels, self.n_regions):
            raise self._refusal(scans, f"it has {scans.n_regions} regions, parcels={scans.parcels}")
        if len(scans.regions) != len(self.regions):
            raise self._refusal(
                scans, f"it has {len(scans.regions)} units, not {len(self.regions)}"
            )
        nameless = numbered(len(self.regions))
        if nameless in (scans.regions, tuple(self.regions)):
            if scans.atlas != self.atlas:
                raise self._refusal(scans, "it is another atlas")
        elif absent := sorted(set(self.regions) - set(scans.regions)):
            raise self._refusal(scans, f"it lacks the regions {some(absent, 4)}")
        if set(scans.regions) == set(self.regions) and scans.regions != tuple(self.regions):
            scans = self._reordered(scans)
        scans = scans.leaving_out(self.left_out)
        # These measures shrink series and matrices differently; the others are alike on both.
        if connectivity in ("partial", "tangent") and self.has_series != (scans.series is not None):
            if self.has_series:
                raise self._refusal(scans, f"its {connectivity} needs time series, not matrices")
            matrices = np.array([pearson(series) for series in scans.arrays], dtype=np.float32)
            return replace(scans, series=None, matrices=matrices)
        return scans

    def _reordered(self, scans: Scans) -> Scans:
        column = {name: position for position, name in enumerate(scans.regions)}
        order = [column[name] for name in self.regions]
        scans = replace(scans, regions=tuple(self.regions), left_out=())
        if scans.matrices is not None:
            return replace(scans, matrices=scans.matrices[:, order][:, :, order])
        return replace(scans, series=tuple(series[:, order] for series in scans.arrays))

    def _refusal(self, scans: Scans, cause: str) -> InputError:
        return InputError(
            f"The model was fitted on {self.atlas} ({self.n_regions} regions, "
            f"parcels={self.parcels}), and cannot use {scans.atlas}: {cause}. "
            "Prepare the new subjects as the training subjects were, or fit a new model."
        )
