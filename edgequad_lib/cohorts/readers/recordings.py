"""One subject's file, of any format, becomes a grid of numbers."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.readers import cache, containers
from edgequad_lib.cohorts.readers.findings import file_size, unreadable
from edgequad_lib.cohorts.readers.grids import Grid, read_grid
from edgequad_lib.cohorts.readers.settings import Limit, Reading
from edgequad_lib.cohorts.readers.tables import read_table
from edgequad_lib.errors import InputError, some
from edgequad_lib.memory import require_memory

_WORTH_CACHING = 30_000  # bytes of text; a smaller file is parsed as fast as it is looked up


@dataclass(frozen=True, eq=False)
class Recording:
    """One run of one subject, and what messages call its file."""

    subject: str
    source: str
    grid: Grid
    motion: float = math.nan
    seconds: float = math.nan  # between volumes

    def holding(self, values: np.ndarray, columns: tuple[str, ...] = ()) -> "Recording":
        """Return the same run with other numbers."""
        return replace(self, grid=Grid(values, columns))


def read_file(path: Path, reading: Reading, limit: Limit, *, unfold: bool = True) -> Grid:
    """Read a file that holds one series, one matrix or, with ``unfold``, one vector of edges."""
    if path.suffix.lower() == ".nii":
        return _cifti(path, limit)
    binary = path.suffix.lower() in containers.SUFFIXES
    grid = (_binary if binary else _text)(path, reading, limit)
    if unfold and reading.triangle and min(grid.values.shape) == 1:
        return Grid(unfolded(grid.values.ravel(), reading.triangle))
    return grid


def unfolded(edges: np.ndarray, triangle: str) -> np.ndarray:
    """Return the matrix whose ``upper`` or ``lower`` half, row by row, is ``edges``."""
    size = (1 + math.isqrt(1 + 8 * len(edges))) // 2
    if size * (size - 1) != 2 * len(edges):
        raise InputError(f"has {len(edges)} edges, which is not N(N − 1)/2 for any N regions.")
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size, 1) if triangle == "upper" else np.tril_indices(size, -1)] = edges
    return matrix + matrix.T


def _binary(path: Path, reading: Reading, limit: Limit) -> Grid:
    variables = containers.read_container(path, limit, allow_pickle=reading.allow_pickle)
    name = containers.choose_variable(variables, reading.variable, reading.kind)
    values = containers.numbers(variables[name]).squeeze()
    if values.ndim > 2:
        raise InputError(
            f"has the shape {values.shape}, where one series or matrix is expected. "
            "If it is a stack of all subjects, give this file as the dataset."
        )
    if name == "Z" and "names" in variables:
        return conn_grid(values, variables)
    return Grid(np.atleast_2d(values))


def conn_grid(values: np.ndarray, variables: dict[str, Any]) -> Grid:
    """Select the targets (columns) of CONN's matrix that are also its sources (rows), by name."""
    sources = containers.texts(variables["names"])
    targets = containers.texts(variables.get("names2", variables["names"]))
    if values.shape != (len(sources), len(targets)):
        raise InputError(
            f"names {len(sources)} sources and {len(targets)} targets, "
            f"but its Z has the shape {values.shape}."
        )
    if absent := [name for name in sources if name not in targets]:
        raise InputError(f"has sources that are not among its targets: {some(absent)}.")
    return Grid(values[:, [targets.index(name) for name in sources]], tuple(sources))


def censor(recording: Recording, outliers: Path | None, motion: Path | None) -> Recording:
    """Apply XCP-D's side files: drop the volumes that it interpolated, and take the mean motion."""
    values = recording.grid.values
    if outliers is not None:
        flagged = displacement(outliers) > 0
        if len(values) == len(flagged):
            recording = recording.holding(values[~flagged], recording.grid.columns)
        elif len(values) != (~flagged).sum():  # else it is censored already
            raise InputError(
                f"has {len(values)} volumes, but {outliers.name} describes {len(flagged)}, "
                f"of which it keeps {(~flagged).sum()}. One of them is truncated."
            )
    if motion is not None:
        recording = replace(recording, motion=float(pd.Series(displacement(motion)).mean()))
    return recording


def displacement(path: Path) -> np.ndarray:
    """Return the ``framewise_displacement`` column of a table, with NaN where it is missing."""
    table = read_table(path)
    if "framewise_displacement" not in table:
        raise InputError(f"comes with {path.name}, which has no column framewise_displacement.")
    return pd.to_numeric(table["framewise_displacement"], errors="coerce").to_numpy(float)


def _text(path: Path, reading: Reading, limit: Limit) -> Grid:
    limit.check(size := file_size(path))
    entry = cache.cache_path([path], [reading.header, reading.index])
    if size > _WORTH_CACHING and (kept := cache.recall(entry)):
        return Grid(kept["values"], tuple(kept["columns"].tolist()), tuple(kept["rows"].tolist()))
    require_memory(12 * size, "Parsing this text", "Save it as npy, or as a file for each subject.")
    grid = read_grid(path, limit, header=reading.header, index=reading.index)
    if size > _WORTH_CACHING:
        cache.remember(entry, vars(grid))
    return grid


def _cifti(path: Path, limit: Limit) -> Grid:
    from nibabel import cifti2

    limit.check(file_size(path))
    with unreadable("a CIFTI file"):
        image = cifti2.Cifti2Image.from_filename(path)
        limit.check(4 * math.prod(image.shape), "declares")
        parcels = image.header.get_axis(1)
        if not isinstance(parcels, cifti2.ParcelsAxis):
            raise InputError("has no parcels. Parcellate it, e.g. with wb_command.")
        return Grid(image.get_fdata(), tuple(map(str, parcels.name)))
