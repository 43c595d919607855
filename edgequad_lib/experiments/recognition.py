"""What a run keeps of its cohort's scans, to tell whether new ones are other people's.

It also tells whether new scans have their regions in the same order.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import squareform

from edgequad_lib.cohorts import fingerprints as prints
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.ties import alike_scans, cells_of
from edgequad_lib.connectomes.measures import pearson, upper_triangle
from edgequad_lib.connectomes.scans import Scans

#: A scan is a known person's if everybody else's is this many standard deviations less like it.
_CLEAR_GAP = 4
#: So it is, in a cohort of any size, if the two fingerprints correlate above this.
_COPY = 0.999
#: Two cohorts' usual scans reach at least this share of the correlation that their sizes allow.
#: Five real cohorts from four pipelines reach 0.74 or more, and none of seven reorderings 0.45.
_LEAST_LIKENESS = 0.6
_LEAST_GAIN = 0.05
#: The columns in which format 2 summarised each scan.
_TENTHS = [f"fingerprint_{tenth}" for tenth in range(10)]


@dataclass(frozen=True, eq=False)
class KnownScans:
    """The fingerprints of a cohort's scans on its first atlas.

    Attributes
    ----------
    fingerprints : ndarray of shape (n_subjects, n_edges)
        In single bytes, and so without their scale.
    persons : ndarray of shape (n_subjects,)
        A number that the scans of one person share.
    usual : ndarray of shape (n_edges,)
        The median that was taken off each fingerprint.
    reliability : ndarray of shape (1,)
        The share of one subject's variance over edges that everybody has in common.
    """

    fingerprints: np.ndarray
    persons: np.ndarray
    usual: np.ndarray
    reliability: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort) -> Self | None:
        """Describe a cohort; None if it has too few regions or subjects."""
        scans = cohort.views[0]
        if len(scans.regions) < prints.FEWEST_REGIONS or len(scans) < prints.FEWEST_SUBJECTS:
            return None
        persons = np.arange(len(scans))
        for rows in alike_scans(scans, cells_of(cohort)).persons:
            persons[rows] = rows[0]
        inverses = prints.inverse_edges(prints.correlations(scans))
        usual, some = prints.usual(inverses), prints.sample(inverses)
        vectors = prints.fingerprints(inverses, usual)
        vectors *= 127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)
        units = prints.standardised_rows(some)
        reliability = np.median(upper_triangle(units @ units.T)).clip(0, 1)
        return cls(vectors.round().astype(np.int8), persons, usual, np.array([reliability]))

    def to_bytes(self) -> bytes:
        """Return the content of the file that ``from_bytes`` reads."""
        return safetensors.numpy.save(vars(self))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Undo ``to_bytes``."""
        return cls(**safetensors.numpy.load(content))

    def matches(self, scans: Scans) -> np.ndarray:
        """Return, for each new scan, the number in ``persons`` of whose it is; -1 for a stranger.

        Another pipeline shifts all of a cohort's scans alike, so each cohort is centred on its own
        median. One that is too small to have a median is centred on the known cohort's.
        """
        known = prints.standardised_rows(self.fingerprints.astype(np.float32))
        inverses = prints.inverse_edges(prints.correlations(scans))
        alike = prints.fingerprints(inverses, self.usual) @ known.T
        found = np.where(alike.max(axis=1) > _COPY, self.persons[alike.argmax(axis=1)], -1)
        if len(scans) >= prints.FEWEST_SUBJECTS:
            alike = prints.fingerprints(inverses, prints.usual(inverses)) @ known.T
        alike = prints.similarity(alike)
        best = self.persons[alike.argmax(axis=1)]
        runner_up = np.where(self.persons == best[:, None], alike.min(), alike).max(axis=1)
        spread = prints.spread(alike, axis=1)
        gap = (alike.max(axis=1) - runner_up) / np.maximum(spread, np.median(spread))
        return np.where((found < 0) & (gap > _CLEAR_GAP), best, found)

    def disorder(self, scans: Scans) -> str:
        """Say why the regions of new scans seem to be in another order; empty if they do not."""
        usual = prints.usual(prints.inverse_edges(prints.correlations(scans)))
        likeness = _correlation(self.usual, usual)
        expected = np.sqrt(self._reliability(len(self.persons)) * self._reliability(len(scans)))
        noise = 1 / np.sqrt(len(usual))
        if likeness < min(_LEAST_LIKENESS * expected, expected - 4 * noise):
            return (
                f"their usual connectivity correlates with the training cohort's at only "
                f"{likeness:z.2f}, where about {expected:.2f} is to be expected"
            )
        # If only some regions have moved, matching each to its likest puts them back.
        theirs = squareform(usual)
        order = linear_sum_assignment(squareform(self.usual) @ theirs, maximize=True)[1]
        reordered = _correlation(self.usual, upper_triangle(theirs[np.ix_(order, order)]))
        if reordered - likeness > max(_LEAST_GAIN, 2 * (1 - expected), 2 * noise):
            return (
                f"their usual connectivity correlates with the training cohort's at {likeness:z.2f}"
                f", and at {reordered:.2f} once some regions change places"
            )
        return ""

    def _reliability(self, n_subjects: int) -> float:
        """Apply Spearman and Brown's formula to a median, which is worth 2/3 as many subjects."""
        n, single = max(1, 2 * n_subjects / 3), float(self.reliability[0])
        return n * single / (1 + (n - 1) * single)


def same_tenths(seen: pd.DataFrame, scans: Scans) -> np.ndarray:
    """Mark the scans that a table of format 2 lists, by the tenths of their sorted correlations."""
    if _TENTHS[0] not in seen or scans.clustering or scans.n_regions < prints.FEWEST_REGIONS:
        return np.zeros(len(scans), dtype=bool)
    matrices = scans.arrays if scans.series is None else map(pearson, scans.series)
    tenths = (np.array_split(np.sort(upper_triangle(one)), len(_TENTHS)) for one in matrices)
    means = np.array([[tenth.mean(dtype=float) for tenth in each] for each in tenths])
    nearest, _, third = KDTree(seen[_TENTHS]).query(means, k=3, p=np.inf)[0].T
    return nearest < np.minimum(1e-4, third / 10)  # binary matrices can all have the same tenths


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(prints.standardised_rows(np.array([first, second])).prod(axis=0).sum())
