"""One subject's file, whatever its format, becomes a recording."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.readers import cache, grids
from edgequad_lib.cohorts.readers.context import Recording, unreadable
from edgequad_lib.cohorts.readers.data_options import Limit, Options
from edgequad_lib.cohorts.readers.variables import (
    BINARY,
    Variables,
    as_array,
    as_texts,
    choose_variable,
    is_scan,
    read_variables,
)
from edgequad_lib.errors import InputError

_WORTH_CACHING = 30_000  # bytes of text; a smaller file is parsed as fast as it is looked up
_NAMES_REGIONS = re.compile("(?i)roi|region|label|name|parcel|node")


def read_file(path: Path, options: Options) -> Recording:
    """Read a file that holds one series, one matrix or one vector of edges."""
    size = options.limit().check_file(path)
    if path.suffix.lower() == ".nii":
        return read_cifti(path, options.limit())
    if path.suffix.lower() in BINARY:
        return _binary(path, options)
    return _cached_text(path, options) if size > _WORTH_CACHING else _text(path, options)


def _text(path: Path, options: Options) -> Recording:
    return grids.as_recording(grids.read_columns(path, options.header), options)


def _cached_text(path: Path, options: Options) -> Recording:
    entry = cache.cache_path([path], [options.header, options.index, options.variable])
    if kept := cache.recall(entry):
        columns, rows, unused = (tuple(kept[key].tolist()) for key in ("columns", "rows", "unused"))
        return Recording(kept["values"], columns, rows, unused)
    recording = _text(path, options)
    if not recording.layout:  # which the cache does not hold
        parts = ("values", "columns", "rows", "unused")
        cache.remember(entry, {part: getattr(recording, part) for part in parts})
    return recording


def _binary(path: Path, options: Options) -> Recording:
    variables = read_variables(path, options.limit(), options.allow_pickle)
    chosen = choose_variable(variables, options)
    recording = from_variable(variables[chosen], chosen, variables, options)
    others = [name for name in variables if name not in (chosen, "names")]
    recording.unused += tuple(f"variable {name}" for name in others)
    for name, value in variables.items():
        if _NAMES_REGIONS.search(name) and not is_scan(value):
            names = as_texts(value)
            if len(set(names)) in recording.values.shape:
                recording.beside = names
                break
    return recording


def read_cifti(path: Path, limit: Limit) -> Recording:
    """Read a parcellated CIFTI file: a ``ptseries`` or a ``pconn``."""
    from nibabel import cifti2

    with unreadable("a CIFTI file"):
        image = cifti2.Cifti2Image.from_filename(path)
        limit.check(4 * math.prod(image.shape), "declares")
        parcels = image.header.get_axis(1)
        if not isinstance(parcels, cifti2.ParcelsAxis):
            raise InputError("has no parcels. Parcellate it, e.g. with wb_command.")
        return Recording(image.get_fdata(), tuple(map(str, parcels.name)))


def from_variable(value: Any, name: str, variables: Variables, options: Options) -> Recording:
    """Convert one subject's value of the variable ``name``. Others may name its regions."""
    if isinstance(value, pd.DataFrame):
        return grids.as_recording(value, options)
    if name == "data" and isinstance(value, list) and "names" in variables:
        return _conn_series(value, variables)
    values = np.atleast_2d(as_array(value).squeeze())
    if values.ndim > 2:
        raise InputError(f"has the shape {values.shape}. Give a stack of all subjects as dataset.")
    if name == "Z" and "names" in variables:
        return _conn_matrix(values, variables)
    # A long table has few columns, and the first two number its regions or volumes.
    may_be_long = values.shape[1] <= 6 and (values[:, :2].round() == values[:, :2]).all()
    if may_be_long and (pivoted := grids.from_long(pd.DataFrame(values))):
        return pivoted
    return Recording(values)


def _conn_series(cells: list[Any], variables: Variables) -> Recording:
    """CONN has a cell for each region. Those of tissues hold further components."""
    with unreadable("CONN's series"):
        series = np.column_stack([np.reshape(cell, (len(cell), -1))[:, 0] for cell in cells])
    return Recording(series, as_texts(variables["names"]))


def _conn_matrix(values: np.ndarray, variables: Variables) -> Recording:
    """CONN's rows are sources, and its columns are targets, of which there may be more."""
    sources = as_texts(variables["names"])
    targets = as_texts(variables.get("names2", variables["names"]))
    if values.shape != (len(sources), len(targets)) or not set(sources) <= set(targets):
        raise InputError("has a Z that does not fit its names, or sources that are no targets.")
    return Recording(values[:, [targets.index(source) for source in sources]], sources)
