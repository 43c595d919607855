"""What is kept of a cohort's scans, to tell whether new ones are other people's.

It also tells whether new scans have their regions in the same order.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform

from edgequad_lib.cohorts import fingerprints as prints
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.ties import alike_scans, cells_of
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.connectomes.scans import Scans

#: A scan is a known person's if everybody else's is this many standard deviations less like it.
_CLEAR_GAP = 4
#: So it is, in a cohort of any size, if the two fingerprints correlate above this.
_COPY = 0.999
#: Two cohorts' usual scans reach at least this share of the correlation that their sizes allow.
#: Five real cohorts from four pipelines reach 0.74 or more, and none of seven reorderings 0.45.
_LEAST_LIKENESS = 0.6
_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class UsualScan:
    """A cohort's median ``edges``, and their ``reliability`` in one subject. It is nobody's own."""

    edges: np.ndarray
    reliability: float
    n_subjects: int

    def disorder(self, scans: Scans, whose: str = "the training cohort's") -> str:
        """Say why the regions of new scans seem to be in another order; empty if they do not."""
        usual = prints.usual(prints.inverse_edges(prints.correlations(scans)))
        likeness = _correlation(self.edges, usual)
        expected = np.sqrt(self._reliability(self.n_subjects) * self._reliability(len(scans)))
        noise = 1 / np.sqrt(len(usual))
        if likeness < min(_LEAST_LIKENESS * expected, expected - 4 * noise):
            return (
                f"their usual connectivity correlates with {whose} at only "
                f"{likeness:z.2f}, where about {expected:.2f} is to be expected"
            )
        # If only some regions have moved, matching each to its likest puts them back.
        theirs = squareform(usual)
        order = linear_sum_assignment(squareform(self.edges) @ theirs, maximize=True)[1]
        reordered = _correlation(self.edges, upper_triangle(theirs[np.ix_(order, order)]))
        if reordered - likeness > max(_LEAST_GAIN, 2 * (1 - expected), 2 * noise):
            return (
                f"their usual connectivity correlates with {whose} at {likeness:z.2f}"
                f", and at {reordered:.2f} once some regions change places"
            )
        return ""

    def _reliability(self, n_subjects: int) -> float:
        """Apply Spearman and Brown's formula to a median, which is worth 2/3 as many subjects."""
        n, single = max(1, 2 * n_subjects / 3), self.reliability
        return n * single / (1 + (n - 1) * single)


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
        _, alike, vectors, some = alike_scans(cohort.views[0], cells_of(cohort))
        if vectors is None or some is None:
            return None
        persons, usual = np.arange(len(cohort)), prints.usual(some)
        for rows in alike:
            persons[rows] = rows[0]
        vectors *= 127 / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-12)
        units = prints.standardised_rows(some)
        reliability = np.median(upper_triangle(units @ units.T)).clip(0, 1)
        return cls(vectors.round().astype(np.int8), persons, usual, np.array([reliability]))

    @property
    def usual_scan(self) -> UsualScan:
        """What the order of new scans' regions is checked against."""
        return UsualScan(self.usual, float(self.reliability[0]), len(self.persons))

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


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(prints.standardised_rows(np.array([first, second])).prod(axis=0).sum())
