"""The ``data_options`` of the readers, and the limits on what they accept."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from edgequad_lib.errors import InputError
from edgequad_lib.options import Count, Fraction, Positive, Range, Weight, Whole

MAX_TABLE_MEGABYTES = 50


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which files are read and whose they are. These apply to every form.

    Attributes
    ----------
    files : str, optional
        Read only the files whose path within the folder contains this text or pattern.
    task, session : str, optional
        The BIDS task (by default the only one, else the resting one) and session (all).
    runs : {"combine", "first"}
        What to do with several runs or sessions of one person.
    id_pattern : str, optional
        A regular expression whose first group is the id in a file's path.
    order : {"table"}, optional
        States that files without ids (CONN, FSLNets) are in the order of the table's rows.
    max_motion : float, optional
        The highest mean framewise displacement, in mm. 0.5 for images; otherwise no limit.
    min_volumes : int
        Subjects with fewer volumes are excluded.
    skip_bad : bool
        Exclude the subjects whose files are bad, instead of stopping.
    simulated : bool
        The files hold simulated data, and results must say so.
    max_megabytes, max_gigabytes, max_regions
        Size limits: one subject's series or matrix; one image, one stack or all files together;
        and the number of regions.
    """

    files: str | None = None
    task: str | None = None
    session: str | None = None
    runs: Literal["combine", "first"] = "combine"
    id_pattern: str | None = None
    order: Literal["table"] | None = None
    max_motion: Positive | None = None
    min_volumes: Count = 10
    skip_bad: bool = False
    simulated: bool = False
    max_megabytes: Positive = 100
    max_gigabytes: Positive = 8
    max_regions: Count = 2000


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the numbers in a series or matrix file are. Each is worked out unless it is given.

    Attributes
    ----------
    kind : {"auto", "series", "matrix"}
    orientation : {"auto", "time-by-region", "region-by-time"}
    scale : {"auto", "r", "z", "covariance"}
    header, index : bool, optional
        Whether a text file's first row, and its first column, hold names instead of values.
    variable : str, optional
        The array to take from a ``.mat`` or ``.npz`` file.
    columns : str, optional
        The regions to keep, counted from 1, such as ``1-116``.
    subject_axis : int, optional
        The axis of a stack that runs over subjects, counted from 0.
    triangle : {"upper", "lower"}, optional
        The half of the matrix, row by row, that a vector of edges holds.
    allow_pickle : bool
        Load a pickled ``.npy`` or ``.npz``. Unpickling runs any code that the file contains.
    """

    kind: Literal["auto", "series", "matrix"] = "auto"
    orientation: Literal["auto", "time-by-region", "region-by-time"] = "auto"
    scale: Literal["auto", "r", "z", "covariance"] = "auto"
    header: bool | None = None
    index: bool | None = None
    variable: str | None = None
    columns: str | None = None
    subject_axis: Whole | None = None
    triangle: Literal["upper", "lower"] | None = None
    allow_pickle: bool = False

    def span(self) -> slice | None:
        """Return ``columns`` as a slice."""
        if self.columns is None:
            return None
        found = re.fullmatch(r"\s*(\d+)\s*[-:]\s*(\d+)\s*", self.columns)
        if not found or not 1 <= int(found[1]) < int(found[2]):
            raise InputError(
                f"columns must be a range counted from 1, such as 1-116; got {self.columns!r}."
            )
        return slice(int(found[1]) - 1, int(found[2]))


@dataclass(frozen=True, kw_only=True)
class Imaging:
    """Quality limits for a run, and how images are read.

    Attributes
    ----------
    min_kept : float
        The share of a run's volumes that scrubbing must leave.
    min_minutes : float
        The minutes of a run that must remain.
    t_r : float, optional
        The repetition time in seconds, in place of the JSON file's or the header's.
    unit_mm : int, optional
        The side of the cubes that Ward and k-means cluster: 6, or the voxel size if that is more.
    jobs : int, optional
        How many images are read at once; by default as many as the cores and the memory allow.
    """

    min_kept: Fraction = 0.5
    min_minutes: Weight = 0
    t_r: Positive | None = None
    unit_mm: Annotated[int, Range(2, 30)] | None = None
    jobs: Count | None = None


@dataclass(frozen=True)
class Limit:
    """A size limit, and the data option that sets it."""

    n_bytes: float
    option: str | None = None

    def check(self, n_bytes: float, subject: str = "is") -> None:
        """Refuse ``n_bytes`` if it is past the limit. ``subject`` begins the message."""
        if n_bytes > self.n_bytes:
            remedy = f" Raise it with the data option {self.option}." if self.option else ""
            raise InputError(
                f"{subject} {_size(n_bytes)}, past the limit of {_size(self.n_bytes)}.{remedy}"
            )


def limits(selection: Selection) -> tuple[Limit, Limit]:
    """Return the limit for one subject's file, and that for an image, a stack or a cohort."""
    return (
        Limit(selection.max_megabytes * 1e6, "max_megabytes"),
        Limit(selection.max_gigabytes * 1e9, "max_gigabytes"),
    )


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.4g} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"
