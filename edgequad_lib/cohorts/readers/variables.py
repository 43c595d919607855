"""The variables of a NumPy or MATLAB file: loading them, and choosing the one with the scans."""

import math
import warnings
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from edgequad_lib.cohorts.columns import plain_name
from edgequad_lib.cohorts.readers.context import unreadable
from edgequad_lib.cohorts.readers.data_options import Limit, Options
from edgequad_lib.cohorts.readers.table_files import tidy
from edgequad_lib.errors import InputError, some, unknown

Variables = dict[str, Any]
BINARY = (".npy", ".npz", ".mat")
# Variables by their usual names, the preferred first. "timeseires" is how BNT spells it.
_SERIES = ("timeseries", "timeseires", "series", "roisignals", "ts")
_MATRICES = ("roicorrelation", "roicorrelationfisherz", "corr", "connectivity", "matrices")


def read_variables(path: Path, limit: Limit, allow_pickle: bool) -> Variables:
    """Load a binary file, after checking its declared sizes. A cell array becomes a list."""
    if path.suffix.lower() == ".mat":
        with unreadable("a MATLAB file"):
            return _flattened(_matlab(path, limit))
    with unreadable("a NumPy file"), path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            content = _npy(file, limit, allow_pickle)
            return _flattened(content if isinstance(content, dict) else {"": content})
        with zipfile.ZipFile(file) as archive:
            limit.check(sum(member.file_size for member in archive.infolist()), "unpacks to")
            return {
                name.removesuffix(".npy"): _npy(archive.open(name), limit, allow_pickle)
                for name in archive.namelist()
            }


def _npy(file: IO[bytes], limit: Limit, allow_pickle: bool) -> Any:
    npy = np.lib.format
    if npy.read_magic(file) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy.read_array_header_2_0(file)
    limit.check(math.prod(shape) * dtype.itemsize, "declares")
    if dtype.hasobject and not allow_pickle:
        raise InputError(
            "is pickled, and loading it would run any code that it contains. "
            "If you trust its source, set the data option allow_pickle=true."
        )
    file.seek(0)
    array = npy.read_array(file, allow_pickle=allow_pickle)
    return array.tolist() if dtype.hasobject else array


def _matlab(path: Path, limit: Limit) -> Variables:
    import h5py
    import pymatreader
    from scipy import io

    with warnings.catch_warnings(action="ignore"):  # of objects, which hold no scans
        if h5py.is_hdf5(path):  # v7.3
            sizes: list[int] = []
            with h5py.File(path, "r") as file:
                file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
            limit.check(sum(sizes), "unpacks to")
            loaded = _in_order(pymatreader.read_mat(path))
        else:
            limit.check(sum(8 * math.prod(shape) for _, shape, _ in io.whosmat(path)), "unpacks to")
            loaded = io.loadmat(path, simplify_cells=True)
    return {name: value for name, value in loaded.items() if not name.startswith(("__", "#"))}


def _in_order(struct: Variables) -> Variables:
    """Sort the fields of structs, whose order in pymatreader changes from one run to the next."""
    return {
        name: _in_order(value) if isinstance(value, dict) else value
        for name, value in sorted(struct.items())
    }


def _flattened(variables: Mapping[Any, Any]) -> Variables:
    """Lift the fields of structs to the top. Of an array of structs, each field becomes a list."""
    flat: Variables = {}
    structs: dict[str, Variables] = {}
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            value = list(value.ravel())
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            structs[str(name)] = {key: [item.get(key) for item in value] for key in value[0]}
        elif isinstance(value, dict):
            structs[str(name)] = _flattened(value)
        else:
            flat[str(name)] = value.toarray() if hasattr(value, "toarray") else value  # sparse
    n_structs_with = Counter(field for fields in structs.values() for field in fields)
    for name, fields in structs.items():
        for field, value in fields.items():
            taken = field in flat or n_structs_with[field] > 2
            flat[f"{name}.{field}" if taken else field] = value
    return flat


def choose_variable(variables: Variables, options: Options) -> str:
    """Return the name of the variable that holds the series or the matrices."""
    if options.variable is not None:
        if options.variable not in variables:
            raise unknown("variable", options.variable, filter(None, variables))
        return options.variable
    if "names" in variables and "Z" in variables:  # CONN's matrices
        return "Z"
    if "names" in variables and isinstance(variables.get("data"), list):  # CONN's series
        return "data"
    arrays = [name for name, value in variables.items() if is_scan(value) or len(variables) == 1]
    if not arrays:
        raise InputError(f"holds no array of numbers, only: {some(variables) or 'nothing'}.")
    if len(arrays) == 1:
        return arrays[0]
    by_plain_name = {plain_name(name): name for name in arrays}
    preferred = _MATRICES if options.kind == "matrix" else _SERIES + _MATRICES
    for usual in (*preferred, "data"):
        if usual in by_plain_name:
            return by_plain_name[usual]
    raise InputError(f"holds several arrays: {some(arrays)}. Choose with the data option variable.")


def is_scan(value: Any) -> bool:
    """Tell a series, a matrix or a stack of them from a vector, a scalar or text."""
    if isinstance(value, list):
        return bool(value) and is_scan(value[0])
    numeric = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
    return numeric and sum(size > 1 for size in value.shape) >= 2


def as_array(value: Any) -> np.ndarray:
    """Return an array of real numbers, or say what the value is instead."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        what = getattr(value, "dtype", type(value).__name__)
        raise InputError(f"holds non-numeric values ({what}), where real numbers are needed.")
    if not value.size:
        raise InputError(f"is empty: its array has the shape {value.shape}.")
    return value


def as_texts(value: Any) -> tuple[str, ...]:
    """Return a vector of ids, labels or names as text."""
    items = value if isinstance(value, list) else np.ravel(value).tolist()
    return tuple(
        tidy(item.item(0) if isinstance(item, np.ndarray) and item.size else item) for item in items
    )
