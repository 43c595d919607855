"""A stack, which is one file or array with all subjects, is split into their recordings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.columns import plain_name
from edgequad_lib.cohorts.readers import grids, matrices
from edgequad_lib.cohorts.readers.containers import from_variable, read_cifti
from edgequad_lib.cohorts.readers.context import Context, Recording, without_numbers
from edgequad_lib.cohorts.readers.data_options import Options
from edgequad_lib.cohorts.readers.table_files import role_of, tidy
from edgequad_lib.cohorts.readers.variables import (
    BINARY,
    Variables,
    as_array,
    as_texts,
    choose_variable,
    is_scan,
    read_variables,
)
from edgequad_lib.errors import InputError, some

#: The recordings, and a table of text with what else the stack says of each.
Stack = tuple[list[Recording], pd.DataFrame]


def read_stack(source: Any, people: pd.DataFrame, context: Context) -> Stack:
    """Split a file, or arrays, into subjects. ``people`` is the table as text, and may be empty."""
    try:
        if isinstance(source, Path):
            return _split_file(source, people, context)
        if isinstance(source, pd.DataFrame):
            return _split_table(source, people, context)
        if isinstance(source, Mapping):
            return _split_by_id(source, context)
        return _split_variable({"": source}, "", len(people), context)
    except InputError as error:
        name = source if isinstance(source, Path) else "The data"
        raise InputError(f"{name}: {error}") from error


def _split_file(path: Path, people: pd.DataFrame, context: Context) -> Stack:
    options, limit = context.options, context.options.limit(whole=True)
    limit.check_file(path)
    if path.suffix.lower() == ".nii":
        return _one_subject(read_cifti(path, limit))
    if path.suffix.lower() not in BINARY:
        return _split_table(grids.read_columns(path, options.header), people, context)
    variables = read_variables(path, limit, options.allow_pickle)
    scans = {name: value for name, value in variables.items() if is_scan(value)}
    one_each = all(isinstance(scan, np.ndarray) and scan.ndim == 2 for scan in scans.values())
    if options.variable is None and one_each and len(scans) > 2 and "Z" not in scans:
        context.leave("Variables", (name for name in variables if name not in scans))
        return _split_by_id(scans, context)
    return _split_variable(variables, choose_variable(variables, options), len(people), context)


def _one_subject(recording: Recording) -> Stack:
    return [recording], pd.DataFrame(index=[0])


def _split_by_id(scans: Mapping[Any, Any], context: Context) -> Stack:
    return _split_variable({"": list(scans.values()), "id": list(scans)}, "", len(scans), context)


def _split_variable(variables: Variables, name: str, n_rows: int, context: Context) -> Stack:
    """Split the variable ``name``, which holds all subjects. Vectors beside it describe them."""
    others = {other: value for other, value in variables.items() if other != name}
    vectors = {
        _column_name(other, context): as_texts(value)
        for other, value in others.items()
        if isinstance(value, list | np.ndarray) and not is_scan(value)
    }
    regions = vectors.pop("regions", ())
    certain = [len(vectors[column]) for column in ("subject_id", "label", "y") if column in vectors]
    likely_counts = [*certain, n_rows, *map(len, vectors.values())]
    is_conn = name == "Z" and "names" in variables
    items = _items(variables[name], likely_counts, is_conn, context)
    recordings = [from_variable(item, name, variables, context.options) for item in items]
    if not recordings:
        raise InputError("is empty.")
    if wrong := [length for length in certain if length != len(recordings)]:
        raise InputError(f"holds {len(recordings)} scans, but {wrong[0]} ids or labels.")

    for recording in recordings if regions else ():
        recording.name_regions(regions)
    if is_conn:
        recordings[0].layout = {"form": "CONN", "kind": "matrix", "scale": "z"}
    elif name == "timeseires":
        recordings[0].layout = {"form": "BNT", "kind": "series"}
    _warn_of_matrices(name, others, recordings[0], context)
    table = {column: cells for column, cells in vectors.items() if len(cells) == len(recordings)}
    used = (*table, "regions")
    context.leave("Variables", (v for v in others if _column_name(v, context) not in used))
    return recordings, pd.DataFrame(table, range(len(recordings)))


def _column_name(variable: str, context: Context) -> str:
    """Give the variables of ids, labels, sites and regions one name each. They may be plurals."""
    singular = plain_name(variable).removesuffix("s")
    target = plain_name(context.columns.get("target", ""))
    if plain_name(variable) == target:
        return variable
    if singular == "y" and target == "label":  # which is what the audit calls it
        return "label"
    if role_of(singular) == "id" and not singular.startswith("file"):
        return "subject_id"
    if singular in ("region", "regionname", "roi", "roiname"):
        return "regions"
    return singular if singular in ("label", "y", "site") else variable


def _items(value: Any, likely_counts: list[int], is_conn: bool, context: Context) -> Any:
    """Return each subject's part of a variable. The likeliest number of subjects comes first."""
    if isinstance(value, list):
        return [item if isinstance(item, pd.DataFrame) else np.asarray(item) for item in value]
    array = as_array(value).squeeze()
    if array.ndim > 2:
        axis = 2 if is_conn else _subject_axis(array, likely_counts, context.options)
        return np.moveaxis(array, axis, 0)
    if array.ndim < 2 or is_conn:
        return [array]
    if context.options.subject_axis is None:
        fitting = next((count for count in likely_counts if count in array.shape), None)
        in_columns = fitting not in (None, len(array)) and matrices.find_layout(array.T) is not None
    else:
        in_columns = context.options.subject_axis == 1
    edges = array.T if in_columns else array
    return edges if _rows_are_edges(edges, context, guess=context.labelled) else [array]


def _subject_axis(stack: np.ndarray, likely_counts: list[int], options: Options) -> int:
    if options.subject_axis is not None:
        return options.subject_axis
    of_matrices = [axis for axis in (0, 2) if matrices.looks_like_matrix(stack.take(0, axis))]
    if len(of_matrices) == 1:
        return of_matrices[0]
    count = next((count for count in likely_counts if count), 0)
    fitting = [axis for axis in range(3) if stack.shape[axis] == count] or [0]
    if len(fitting) == 1:
        return fitting[0]
    raise InputError(f"has the shape {stack.shape}. Say which are the subjects with subject_axis.")


def _rows_are_edges(values: np.ndarray, context: Context, *, guess: bool) -> bool:
    """Tell rows of edges from the volumes of a series. To ``guess``, their number suffices."""
    layout = matrices.find_layout(values)
    return bool(layout or context.options.triangle or (guess and layout is not None))


def _warn_of_matrices(name: str, others: Variables, first: Recording, context: Context) -> None:
    square = [
        other
        for other, value in others.items()
        if is_scan(value) and matrices.looks_like_matrix(value[0])
    ]
    if square and not matrices.looks_like_matrix(first.values):
        context.warnings.append(
            f"The series in {name!r} were read. The file also holds matrices ({some(square)}), "
            "which differ from the series' own if those were cut. Set kind=matrix to read them."
        )


def _split_table(frame: pd.DataFrame, people: pd.DataFrame, context: Context) -> Stack:
    """Split a table in which each subject has a row of edges, a column of them, or many rows."""
    header = [name if isinstance(name, str) else "" for name in frame]
    names = [name or f"column {place}" for place, name in enumerate(header, 1)]
    table = frame.set_axis(names, axis=1).reset_index(drop=True)
    if by_column := _split_columns(table, any(header), people, context):
        return by_column
    id_column = _id_column(frame, table, people, context)
    asked_for = {plain_name(name) for name in context.columns.values()}
    is_key = np.array([name == id_column or plain_name(name) in asked_for for name in names])
    describes = _describing_columns(table, is_key)
    edges = table.loc[:, ~describes].to_numpy(float)
    keys = _comparable(table)
    blocks = _blocks(keys, id_column)
    has_blocks = 1 < len(blocks) <= len(table) / 5

    if _rows_are_edges(edges, context, guess=context.labelled and not has_blocks):
        edge_names = tuple(filter(None, np.array(header)[~describes].tolist()))
        recordings = [Recording(row[None], edge_names) for row in edges]
    elif has_blocks:
        describes &= np.all([keys.iloc[rows].nunique() <= 1 for rows in blocks], axis=0)
        signals = frame.loc[:, ~(describes & is_key)]
        recordings = [grids.as_recording(signals.iloc[rows], context.options) for rows in blocks]
        table = table.iloc[[rows[0] for rows in blocks]].reset_index(drop=True)
    else:
        return _one_subject(grids.as_recording(frame, context.options))
    return recordings, table.loc[:, describes].map(tidy).rename(columns={id_column: "subject_id"})


def _split_columns(
    table: pd.DataFrame, has_header: bool, people: pd.DataFrame, context: Context
) -> Stack | None:
    """Split a table with a column of edges for each subject; None if it is laid out otherwise."""
    numbers = table.select_dtypes("number")
    if context.options.subject_axis is None:
        fits = context.labelled and numbers.shape[1] == len(people) != len(numbers)
        if not fits or matrices.find_layout(numbers.to_numpy(float).T) is None:
            return None
    elif context.options.subject_axis != 1:
        return None
    labels = table.drop(columns=numbers.columns)
    edge_names = tuple(map(tidy, labels.iloc[:, 0])) if labels.shape[1] else ()
    recordings = [Recording(column[None], edge_names) for column in numbers.to_numpy(float).T]
    headings = {"header": list(numbers)} if has_header else {}  # which may be the ids
    return recordings, pd.DataFrame(headings, range(len(recordings)))


def _id_column(
    frame: pd.DataFrame, table: pd.DataFrame, people: pd.DataFrame, context: Context
) -> str | None:
    """Find the ids: by their name, by the participants table's values, or as the first column."""
    for name in table:
        if name == context.columns.get("id") or role_of(name) == "id":
            return name
    known = set(people.to_numpy().flat)
    for name in table.select_dtypes(exclude="number"):
        if 2 * len(known.intersection(table[name])) > len(people) > 4:
            return name
    name, first = table.columns[0], table.iloc[:, 0]
    has_fractions = (grids.as_floats(first) % 1 > 0).any()
    if role_of(name) or has_fractions or first.nunique() <= 1:
        return None
    return name if grids.from_long(frame) is None else None


def _describing_columns(table: pd.DataFrame, is_key: np.ndarray) -> np.ndarray:
    """Mark the columns that describe subjects, as opposed to those of edges or signals."""
    is_text = ~table.dtypes.map(grids.is_numeric).to_numpy(bool)
    describes = is_key | is_text | np.array([bool(role_of(name)) for name in table])
    rest = table.loc[:, ~describes].to_numpy(float)
    if matrices.find_layout(rest) is not None:
        return describes
    # Edges are small fractions, so whole or large numbers among them describe the subjects.
    is_whole = (rest.round() == rest).all(axis=0) & (rest != rest[0]).any(axis=0)
    sizes = np.abs(np.nan_to_num(rest, posinf=0)).mean(axis=0)
    is_large = sizes > 5 * max(1, sizes.mean() if sizes.size else 0)
    describes[~describes] = is_whole | is_large
    # So do a few words among numbered edges.
    is_word = np.array([without_numbers(name) == name for name in table])
    return describes | is_word if is_word.mean() < 0.25 else describes


def _comparable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table whose text is in lower case, without stray spaces and full stops."""
    texts = table.select_dtypes(exclude="number")
    return table.assign(**{n: texts[n].astype(str).str.strip(". ").str.lower() for n in texts})


def _blocks(table: pd.DataFrame, id_column: str | None) -> list[np.ndarray]:
    """Return the rows of each subject's each session and run."""
    if id_column is None:
        return []
    runs = [name for name in table if role_of(name) == "session" or plain_name(name) == "run"]
    return list(table.groupby([id_column, *runs], sort=False).indices.values())
