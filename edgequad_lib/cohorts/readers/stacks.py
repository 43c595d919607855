"""One file that holds every subject."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.readers import containers
from edgequad_lib.cohorts.readers.grids import Grid
from edgequad_lib.cohorts.readers.matrices import looks_like_matrix
from edgequad_lib.cohorts.readers.recordings import conn_grid, read_file, unfolded
from edgequad_lib.cohorts.readers.settings import Limit, Reading
from edgequad_lib.cohorts.readers.tables import USUAL_NAMES, plain_name
from edgequad_lib.errors import InputError

_ID_NAMES = " ".join(USUAL_NAMES["id"][:2]).split()
_REGION_NAMES = ("regions", "regionnames", "rois", "roinames")


@dataclass(frozen=True)
class Stack:
    """The subjects of one file, and whatever else it says about them.

    Attributes
    ----------
    grids : list of Grid
    ids : list of str
        Empty if the file has none.
    table : DataFrame
        Its other vectors with an item for each subject, such as labels and sites, as text.
    form : {"plain", "conn", "bnt"}
    """

    grids: list[Grid]
    ids: list[str] = field(default_factory=list)
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    form: str = "plain"


def read_stack(path: Path, reading: Reading, limit: Limit, n_rows: int | None) -> Stack:
    """Split a file into subjects. ``n_rows`` is the length of the participants table, if any."""
    try:
        if path.suffix.lower() not in containers.SUFFIXES:
            return _flat(read_file(path, reading, limit, unfold=False), reading)
        variables = containers.read_container(path, limit, allow_pickle=reading.allow_pickle)
        return _from_variables(variables, reading, n_rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _from_variables(variables: dict[str, Any], reading: Reading, n_rows: int | None) -> Stack:
    scans = {name: value for name, value in variables.items() if containers.is_scan(value)}
    single = all(isinstance(value, np.ndarray) and value.ndim == 2 for value in scans.values())
    if reading.variable is None and single and len(scans) > 2 and "Z" not in scans:
        return Stack([Grid(value) for value in scans.values()], list(scans))  # keyed by id
    name = containers.choose_variable(variables, reading.variable, reading.kind)
    vectors = {
        key: containers.texts(value)
        for key, value in variables.items()
        if key not in scans and key != name and isinstance(value, list | np.ndarray)
    }
    roles = {key: _role(key) for key in vectors}
    lengths = [len(vectors[key]) for key, role in roles.items() if role in ("id", "label")]
    conn = name == "Z" and "names" in variables
    if isinstance(content := variables[name], list):
        arrays = [containers.numbers(np.asarray(item)) for item in content]
    elif (content := containers.numbers(content).squeeze()).ndim == 3:
        axis = 2 if conn else _subject_axis(content, reading, lengths[0] if lengths else n_rows)
        arrays = list(np.moveaxis(content, axis, 0))
    elif content.ndim == 2 and not conn:
        arrays = [grid.values for grid in _flat(Grid(content), reading).grids]
    else:
        arrays = [content]
    if not arrays or any(array.ndim != 2 for array in arrays):
        shape = arrays[0].shape if arrays else (0,)
        raise InputError(f"holds arrays of the shape {shape}; each subject's must have two axes.")
    if conn:
        return Stack([conn_grid(array, variables) for array in arrays], form="conn")
    if wrong := [length for length in lengths if length != len(arrays)]:
        raise InputError(f"holds {len(arrays)} scans, but {wrong[0]} ids or labels.")
    regions = next((tuple(vectors[key]) for key in vectors if plain_name(key) in _REGION_NAMES), ())
    grids = [
        Grid(array, *(regions if len(regions) == size else () for size in array.shape[::-1]))
        for array in arrays
    ]
    ids = next((vectors[key] for key, role in roles.items() if role == "id"), [])
    table = {
        role if role in USUAL_NAMES else key: vectors[key]
        for key, role in roles.items()
        if role != "id" and len(vectors[key]) == len(arrays)
    }
    return Stack(grids, ids, pd.DataFrame(table), "bnt" if name == "timeseires" else "plain")


def _role(name: str) -> str:
    """Say what a variable is by its name, which may be a plural."""
    singular = plain_name(name).removesuffix("s")
    if singular in _ID_NAMES:
        return "id"
    return singular if singular in ("label", "site") else "label" if singular == "y" else ""


def _subject_axis(stack: np.ndarray, reading: Reading, n_subjects: int | None) -> int:
    if reading.subject_axis is not None:
        if reading.subject_axis > 2:
            raise InputError("has three axes, so subject_axis must be 0, 1 or 2.")
        return reading.subject_axis
    symmetric = [axis for axis in (0, 2) if looks_like_matrix(stack.take(0, axis))]
    fitting = [axis for axis in range(3) if stack.shape[axis] == n_subjects]
    for axes in (symmetric, fitting):
        if len(axes) == 1:
            return axes[0]
    if n_subjects is None or not fitting:
        return 0
    raise InputError(
        f"has the shape {stack.shape}, so more than one axis could be the {n_subjects} subjects. "
        "Set the data option subject_axis to 0, 1 or 2."
    )


def _flat(grid: Grid, reading: Reading) -> Stack:
    """Split a two-dimensional stack: a row for each subject, or rows that repeat each id."""
    rows = defaultdict(list)
    for position, subject in enumerate(grid.rows):
        rows[subject].append(position)
    if 1 < len(rows) <= len(grid.rows) / 2:
        return Stack([Grid(grid.values[part], grid.columns) for part in rows.values()], list(rows))
    side = math.isqrt(width := grid.values.shape[1])
    if side * side == width and looks_like_matrix(grid.values[0].reshape(side, side)):
        return Stack([Grid(row.reshape(side, side)) for row in grid.values], list(grid.rows))
    if reading.triangle:
        grids = [Grid(unfolded(row, reading.triangle)) for row in grid.values]
        return Stack(grids, list(grid.rows))
    return Stack([grid])
