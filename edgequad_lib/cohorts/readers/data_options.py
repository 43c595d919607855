"""The readers' ``data_options``, which book/guide/data.md explains, and their limits."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from edgequad_lib.connectomes.extraction import Denoising
from edgequad_lib.errors import InputError
from edgequad_lib.memory import require_memory
from edgequad_lib.options import Count, Fraction, Positive, Range, Weight


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options that say what the numbers in a file are. Each is worked out if not given."""

    kind: Literal["auto", "series", "matrix"] = "auto"
    orientation: Literal["auto", "time-by-region", "region-by-time"] = "auto"
    scale: Literal["auto", "r", "z", "covariance"] = "auto"
    header: bool | None = None
    index: bool | None = None
    variable: str | None = None
    columns: str | None = None
    subject_axis: Annotated[int, Range(0, 2)] | None = None
    triangle: Literal["upper", "lower"] | None = None
    allow_pickle: bool = False

    def chosen_columns(self) -> list[int] | None:
        """Return the positions, from 0, that ``columns`` names, as in ``1-10+17-36``."""
        if self.columns is None:
            return None
        places: set[int] = set()
        for part in self.columns.split("+"):
            found = re.fullmatch(r"\s*(\d{1,6})\s*(?:[-:]\s*(\d{1,6})\s*)?", part)
            first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
            if not 1 <= first <= last or (first == last and part == self.columns):
                raise InputError(
                    f"columns={self.columns} is no range counted from 1, such as 1-116."
                )
            places.update(range(first - 1, last))
        return sorted(places)


@dataclass(frozen=True, kw_only=True)
class Imaging(Denoising):
    """The options for images: their denoising, the quality limits for a run, and their reading."""

    min_kept: Fraction = 0.5
    min_minutes: Weight = 0
    t_r: Positive | None = None
    unit_mm: Annotated[int, Range(2, 30)] | None = None
    jobs: Count | None = None


@dataclass(frozen=True, kw_only=True)
class Options(Reading, Imaging):
    """All of the options. Those below say which files are read and whose they are."""

    files: str | None = None
    task: str | None = None
    session: str | None = None
    runs: Literal["combine", "first"] = "combine"
    id_pattern: str | None = None
    order: Literal["table"] | None = None
    max_motion: Positive | None = None
    min_volumes: Count = 10
    skip_bad: bool = False
    check: bool = True
    simulated: bool = False
    max_megabytes: Positive = 100
    max_gigabytes: Positive = 8
    max_regions: Count = 2000

    def limit(self, *, whole: bool = False) -> "Limit":
        """Return the limit for one subject's file, or for a ``whole`` image, stack or cohort."""
        if whole:
            return Limit(self.max_gigabytes * 1e9, "max_gigabytes")
        return Limit(self.max_megabytes * 1e6, "max_megabytes")


@dataclass(frozen=True)
class Limit:
    """A size limit, and the data option that sets it."""

    n_bytes: float
    option: str | None = None

    def check(self, n_bytes: float, start: str = "is") -> None:
        """Refuse ``n_bytes`` past the limit, or past the memory. ``start`` begins the message."""
        size = f"{start} {_size(n_bytes)}"
        if n_bytes > self.n_bytes:
            remedy = f" Raise it with the data option {self.option}." if self.option else ""
            raise InputError(f"{size}, past the limit of {_size(self.n_bytes)}.{remedy}")
        if n_bytes > 5e6:  # the values are held as they were read, and again as float32
            require_memory(2 * n_bytes, f"{size}, which", "Read fewer subjects or regions.")

    def check_file(self, path: Path) -> int:
        """Return the size of a file that exists, is not empty, and is within the limit."""
        if not path.is_file():
            link = " It is a link whose target is missing; with DataLad, run `datalad get`."
            raise InputError(f"is not a readable file.{link if path.is_symlink() else ''}")
        if not (size := path.stat().st_size):
            raise InputError("is empty.")
        self.check(size)
        return size


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.4g} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"
