"""Binary files that hold named arrays: npy, npz and MATLAB's formats, v7.3 included."""

import math
import warnings
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from edgequad_lib.cohorts.readers.findings import file_size, unreadable
from edgequad_lib.cohorts.readers.settings import Limit
from edgequad_lib.cohorts.readers.tables import plain_name
from edgequad_lib.errors import InputError, some, unknown

SUFFIXES = (".npy", ".npz", ".mat")
# Variables by their usual names, the preferred first. "timeseires" is how BNT spells it.
_SERIES = ("timeseries", "timeseires", "series", "roisignals", "ts")
_MATRICES = ("roicorrelation", "roicorrelationfisherz", "corr", "connectivity", "matrices")


def read_container(path: Path, limit: Limit, *, allow_pickle: bool) -> dict[str, Any]:
    """Return a file's variables by name. The declared sizes are checked before any is loaded.

    A cell array of MATLAB's, or a pickled list, comes back as a list.
    """
    limit.check(file_size(path))
    if path.suffix.lower() == ".mat":
        with unreadable("a MATLAB file"):
            return _matlab(path, limit)
    with unreadable("a NumPy file"), path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(file) as archive:
                limit.check(sum(member.file_size for member in archive.infolist()), "unpacks to")
                return {
                    name.removesuffix(".npy"): _npy(archive.open(name), limit, allow_pickle)
                    for name in archive.namelist()
                }
        content = _npy(file, limit, allow_pickle)
    return {str(k): v for k, v in content.items()} if isinstance(content, dict) else {"": content}


def choose_variable(variables: dict[str, Any], wanted: str | None, kind: str) -> str:
    """Return the name of the variable that holds the series or the matrices."""
    if wanted is not None:
        if wanted not in variables:
            raise unknown("variable", wanted, filter(None, variables))
        return wanted
    if len(variables) == 1:
        return next(iter(variables))
    if {"Z", "names"} <= set(variables):  # CONN
        return "Z"
    arrays = [name for name, value in variables.items() if is_scan(value)]
    if len(arrays) == 1:
        return arrays[0]
    by_plain = {plain_name(name): name for name in arrays}
    for name in (*(() if kind == "matrix" else _SERIES), *_MATRICES, "data"):
        if name in by_plain:
            return by_plain[name]
    if not arrays:
        raise InputError(f"holds no array of numbers, only: {some(variables) or 'nothing'}.")
    raise InputError(f"holds several arrays: {some(arrays)}. Choose with the data option variable.")


def is_scan(value: Any) -> bool:
    """Tell a series, a matrix or a stack of them from a vector, a scalar or text."""
    if isinstance(value, list):
        return bool(value) and is_scan(value[0])
    numeric = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
    return numeric and sum(size > 1 for size in value.shape) >= 2


def numbers(value: Any) -> np.ndarray:
    """Return an array of real numbers, or say what the value is instead."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        what = value.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise InputError(f"holds non-numeric values ({what}), where real numbers are needed.")
    if not value.size:
        raise InputError(f"is empty: its array has the shape {value.shape}.")
    return value


def texts(value: Any) -> list[str]:
    """Return a vector of ids, labels or names as text."""
    items = value if isinstance(value, list) else np.ravel(value).tolist()
    items = [np.ravel(i)[0].item() if isinstance(i, np.ndarray) and i.size else i for i in items]
    items = [int(i) if isinstance(i, float) and i.is_integer() else i for i in items]
    return [(i.decode(errors="replace") if isinstance(i, bytes) else str(i)).strip() for i in items]


def _npy(file: IO[bytes], limit: Limit, allow_pickle: bool) -> Any:
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    limit.check(math.prod(shape) * dtype.itemsize, "declares")
    if dtype.hasobject and not allow_pickle:
        raise InputError(
            "is pickled, and loading it would run any code that it contains. "
            "If you trust its source, set the data option allow_pickle=true."
        )
    file.seek(0)
    array = npy.read_array(file, allow_pickle=allow_pickle)
    return array.tolist() if dtype.hasobject else array


def _matlab(path: Path, limit: Limit) -> dict[str, Any]:
    import h5py
    from scipy import io, sparse

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            sizes: list[int] = []
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
            limit.check(sum(sizes), "unpacks to")
            return _flattened({k: _hdf5(v, file) for k, v in file.items() if k[0] != "#"})
    limit.check(sum(8 * math.prod(shape) for _, shape, _ in io.whosmat(path)), "unpacks to")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded = io.loadmat(path, simplify_cells=True)

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: plain(v) for k, v in value.items() if not k.startswith("__")}
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return list(value.ravel())
        return value.toarray() if sparse.issparse(value) else value

    return _flattened(plain(loaded))


def _hdf5(item: Any, file: Any) -> Any:
    """Convert a variable of a v7.3 file, which stores its axes in reverse."""
    if hasattr(item, "items"):
        return {name: _hdf5(member, file) for name, member in item.items()}
    array = np.asarray(item[()]).T
    if array.dtype.hasobject:
        return [_hdf5(file[reference], file) for reference in array.ravel()]
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if item.attrs.get("MATLAB_class") in (b"char", "char"):
        rows = ["".join(map(chr, row)) for row in np.atleast_2d(array)]
        return rows[0] if len(rows) == 1 else rows
    return array.squeeze()


def _flattened(variables: dict[str, Any]) -> dict[str, Any]:
    """Lift the fields of a struct to the top, unless their names are taken."""
    flat = {name: value for name, value in variables.items() if not isinstance(value, dict)}
    for name, struct in variables.items():
        if isinstance(struct, dict):
            flat |= {f"{name}.{k}" if k in flat else k: v for k, v in _flattened(struct).items()}
    return flat
