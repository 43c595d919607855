"""Recordings are recognised as series or matrices, brought to the same regions, and joined."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edgequad_lib.cohorts.columns import MISSING_CODES
from edgequad_lib.cohorts.readers import matrices
from edgequad_lib.cohorts.readers.checks import are_region_names, drifting, not_brain
from edgequad_lib.cohorts.readers.context import Context, Recording, count, grouped
from edgequad_lib.cohorts.readers.data_options import Reading
from edgequad_lib.cohorts.readers.discovery import Entry, atlas_in, other_measure
from edgequad_lib.connectomes.atlases import atlas_size, canonical, clustering_of, region_table
from edgequad_lib.connectomes.extraction import PREPROCESSING
from edgequad_lib.connectomes.scans import numbered
from edgequad_lib.errors import InputError, some

Names = tuple[str, ...]
_SUBJECTS, _ITEMS, _SAMPLES = 24, 60, 500  # how much of the data the test of agreement looks at
_17_NETWORKS = re.compile(r"(?i)(?<!\d)17[ _-]?net|yeo.?17")
_RECOGNISED = ("aal116", "ho111", "harvard48", "schaefer100")  # by their labels or names alone


def interpret(
    recordings: list[Recording], named: Entry, context: Context
) -> tuple[str, str, Names]:
    """Turn recordings into time-by-region series, or correlation matrices, of the same regions.

    ``named`` is what the names and the layout of the files say. Returns the kind (``series`` or
    ``matrix``), the atlas, and the names of the regions.
    """
    stated = "" if clustering_of(context.atlas) else canonical(context.atlas)
    atlas = named.atlas if named.atlas and not context.options.columns else stated
    if 2 * sum(min(r.values.shape) == 1 for r in recordings) > len(recordings):
        matrices.unfold(recordings, context)
    context.each(recordings, _two_dimensional)
    kind = _kind([recording.values for recording in recordings], named, context.options)
    if kind == "series":
        upright, evidence = _rows_are_time(recordings, named, context.options, atlas)
        layout = "rows are volumes" if upright else "rows are regions"
        context.notes.append(f"The files hold time series whose {layout}, going by {evidence}.")
        for recording in () if upright else recordings:
            recording.values, recording.columns = recording.values.T, recording.rows
        _crop_all(recordings, context, square=False)
        context.each(recordings, lambda recording: _clean_series(recording, context))
    else:
        if measure := other_measure(named):
            context.doubt(
                f"By the word {measure!r} in {named.source}, these matrices are no Pearson "
                "correlations. Give time series or correlations; the setting connectivity derives "
                "partial correlations and tangents from them."
            )
        _crop_all(recordings, context, square=True)
        context.each(recordings, matrices.make_symmetric)
        matrices.to_correlations(recordings, named.form, named.scale, context)
    return kind, *_align(recordings, atlas, bool(named.atlas), context, square=kind == "matrix")


def _two_dimensional(recording: Recording) -> None:
    if min(recording.values.shape) < 2:
        raise InputError("has the wrong size: a single row or column. It may be truncated.")


def _kind(arrays: list[np.ndarray], named: Entry, reading: Reading) -> str:
    if reading.kind != "auto":
        return reading.kind
    if named.form != "plain":
        return named.kind
    # A matrix that lost or gained a row is still symmetric in its corner.
    corners = [a[: min(a.shape), : min(a.shape)] for a in arrays[:: max(1, len(arrays) // 20)]]
    symmetric = [matrices.looks_like_matrix(corner) and corner.any() for corner in corners]
    if 2 * sum(symmetric) > len(symmetric):
        return "matrix"
    if 2 * sum(array.shape[0] == array.shape[1] for array in arrays) <= len(arrays):
        return "series"
    if any(symmetric) or named.kind == "matrix":
        return "matrix"
    if named.kind == "series" or reading.orientation != "auto":
        return "series"
    raise InputError("The files are square but asymmetric. If they are series, set kind=series.")


def _rows_are_time(
    recordings: list[Recording], named: Entry, reading: Reading, atlas: str
) -> tuple[bool, str]:
    """Work out the orientation of a cohort's series, and say what shows it."""
    if reading.orientation != "auto":
        return reading.orientation == "time-by-region", "the data options"
    if named.form != "plain" or named.path.suffix.lower() in (".nii", ".netts"):
        return named.form != "BNT" and named.path.suffix.lower() != ".netts", "the format"
    rows, n_rows = Counter(r.values.shape[0] for r in recordings).most_common(1)[0]
    columns, n_columns = Counter(r.values.shape[1] for r in recordings).most_common(1)[0]
    n_regions = None if reading.columns else atlas_size(atlas)
    if (rows == n_regions) != (columns == n_regions):
        return columns == n_regions, "the size of the atlas"
    first = next(r for r in recordings if r.values.shape[1] == columns)
    if are_region_names(first.columns) != are_region_names(first.rows):
        return are_region_names(first.columns), "the names of the regions"
    with np.errstate(all="ignore"):  # motion parameters would mislead the test of agreement
        if rows > columns and drifting([(first.values.T - first.values.mean(1)).T]).mean() > 0.5:
            return True, "their slow drift"
    across = _agreement([recording.values for recording in recordings])
    down = _agreement([recording.values.T for recording in recordings])
    if max(across, down) > 3 * min(across, down):
        return across > down, "the axis along which subjects' correlations agree"
    if n_columns > n_rows:
        return True, "the number of rows, which varies between subjects"
    if n_rows == len(recordings) >= 4 and n_columns < 0.75 * len(recordings):
        return False, "the number of columns, which varies between subjects"
    if rows > columns:
        return True, "convention, as there are more rows than columns"
    raise InputError(
        f"The series have {rows} rows and {columns} columns, and nothing shows which are the "
        "regions. Set the data option orientation=time-by-region or orientation=region-by-time."
    )


def _agreement(arrays: Sequence[np.ndarray]) -> float:
    """Measure how alike the subjects' correlations between columns are; 0 if within chance.

    Pairs of regions are coupled alike in everyone. Pairs of moments at rest are alike only through
    their distance in time, so the mean of each diagonal is removed first.
    """
    arrays = [array for array in arrays if min(array.shape) >= 5]
    arrays = arrays[:: max(1, len(arrays) // _SUBJECTS)]
    if len(arrays) < 3:
        return 0.0
    size = min(_ITEMS, *(array.shape[1] for array in arrays))
    i, j = np.triu_indices(size, 1)
    patterns = []
    for array in arrays:
        part = np.nan_to_num(array[:_SAMPLES, :_SAMPLES].astype(float)).clip(-1e30, 1e30)
        part = part - part.mean(axis=1, keepdims=True)
        part = (part - part.mean(axis=0))[:, :size]
        part /= np.maximum(np.linalg.norm(part, axis=0), 1e-30)
        edges = (part.T @ part)[i, j]
        edges -= (np.bincount(j - i - 1, edges) / np.bincount(j - i - 1))[j - i - 1]
        patterns.append(edges / max(float(np.linalg.norm(edges)), 1e-30))
    pairs = (np.array(patterns) @ np.array(patterns).T)[np.triu_indices(len(arrays), 1)]
    chance = max(0.05, 5 / np.sqrt(len(i) * len(pairs)))
    return float(pairs.mean()) if pairs.mean() > chance else 0.0


def _crop_all(recordings: list[Recording], context: Context, *, square: bool) -> None:
    background = _background(recordings, context) if context.options.check else set()
    context.each(recordings, lambda recording: _crop(recording, background, context, square=square))


def _background(recordings: list[Recording], context: Context) -> set[str]:
    """Return the headings that stand for the label 0, which an atlas gives to what is no region.

    Where the headings merely count the columns from 0, the first is a region like the others.
    """
    written = list({name for recording in recordings for name in recording.columns})
    parts = [re.fullmatch(r"(\D*)(\d+)", key) for key in _keys(tuple(written))]
    numbered = {name: part for name, part in zip(written, parts, strict=True) if part}
    if 2 * len(numbered) <= len(written) or len({part[1] for part in numbered.values()}) > 1:
        return set()
    labels = {int(part[2]) for part in numbered.values()}
    zeros = {name for name, part in numbered.items() if int(part[2]) == 0}
    if labels != set(range(len(labels))):
        return zeros
    size = len(labels) - 1
    usual_size = size > 0 and (size % 100 == 0 or size in (116, atlas_size(context.atlas)))
    if usual_size and not context.options.columns:
        context.doubt(
            f"The columns are headed 0 to {size}, so they may be an atlas's {size} regions after "
            f"its background. If they are, set the data option columns=2-{size + 1}. If the first "
            f"is a region, set columns=1-{size + 1}."
        )
    return set()


def _crop(recording: Recording, background: set[str], context: Context, *, square: bool) -> None:
    """Keep the columns that the user chose, less the background and those named like confounds."""
    values, names, options = recording.values, recording.columns, context.options
    width = values.shape[1]
    span = options.chosen_columns() or range(width)
    if span[-1] >= width:
        raise InputError(f"has {width} regions, too few for columns={options.columns}.")
    strangers = [*not_brain(names), *background.intersection(names)] if options.check else []
    kept = [place for place in span if not strangers or names[place] not in strangers]
    if len(kept) < len(span) / 2:
        raise InputError(f"holds confounds or covariates, not regions: {some(strangers, 4)}.")
    if len(kept) > (limit := options.max_regions):
        raise InputError(f"has {len(kept)} regions, past the limit of {limit} (max_regions).")
    if len(kept) < width:
        dropped = (names[p] if names else str(p + 1) for p in sorted({*range(width)} - {*kept}))
        context.leave("Columns of the scans that were not read as regions", dropped)
        if square and len(values) == width:
            values = values[kept]
            recording.rows = tuple(recording.rows[place] for place in kept if recording.rows)
        recording.values = values[:, kept]
        recording.columns = tuple(names[place] for place in kept if names)


def _clean_series(recording: Recording, context: Context) -> None:
    """Check the values. Regions that are missing throughout become flat."""
    with np.errstate(over="ignore"):
        values = recording.values.astype(np.float32)
    if len(values) > 2 and matrices.looks_like_matrix(values) and np.ptp(values) != 0:
        raise InputError("holds a symmetric matrix, where time series are expected.")
    missing = np.isnan(values) | np.isin(values, MISSING_CODES)
    if missing.all():
        raise InputError("holds only missing values.")
    empty, censored = missing.all(axis=0), missing.all(axis=1)
    stray = np.isnan(values) | np.isinf(values)
    if (missing & ~stray).any():  # a sentinel, unless the signal itself runs near that value
        others = np.where(missing | stray, 0, np.abs(values)).max(axis=0)
        stray |= missing & (others < 500)
    if (places := np.argwhere(stray & ~empty & ~np.reshape(censored, (-1, 1)))).size:
        volume, region = places[0]
        raise InputError(
            f"has a missing or infinite value ({values[volume, region]:g}) at volume {volume + 1}, "
            f"region {region + 1}. Only whole regions or whole volumes may be missing."
        )
    if censored.any():
        context.notes.append(
            f"{PREPROCESSING}Volumes that are missing in every region were dropped as censored."
        )
    values[:, empty] = 0
    recording.values = values[~censored]


def _align(
    recordings: list[Recording], atlas: str, by_name: bool, context: Context, *, square: bool
) -> tuple[str, Names]:
    """Bring every recording to the same regions in the same order; return the atlas and names.

    ``atlas`` is what the user or, if ``by_name``, the names of the files state, or ``""``.
    """
    width = Counter(r.values.shape[1] for r in recordings).most_common(1)[0][0]
    headers = Counter(r.columns for r in recordings if r.columns)
    written = _union([header for header, _ in headers.most_common()], width)
    usual = _keys(written)
    atlas = atlas or next((name for name in _RECOGNISED if _of_atlas(usual, name, whole=True)), "")
    if not atlas and atlas_size(hint := atlas_in(context.root.resolve().name)) == width:
        atlas = hint
    mentions = f"{context.root.resolve().name} {recordings[0].source} {some(written, 1)}"
    if re.fullmatch(r"schaefer\d+", atlas) and _17_NETWORKS.search(mentions):
        atlas += "x17"  # the same parcels in another order
    reference = _of_atlas(usual, atlas, whole=False) or usual
    size = len(reference) or width
    if (nominal := atlas_size(atlas) or size) != size:
        problem = f"The atlas {atlas} has {nominal} regions, but the files have {size}."
        if 0 < size - nominal <= 2 or not (by_name or (atlas, size) == ("cc200", 190)):
            raise InputError(
                f"{problem} Check atlas, or pick regions, as in columns=1-{nominal} or, if the "
                f"first column is the background, columns=2-{nominal + 1}."
            )
        context.notes.append(f"{problem} So it is another volume, which is called custom{size}.")
        atlas = ""
    _refuse_two_spellings(recordings, written)
    absent: Counter[str] = Counter()

    def step(recording: Recording) -> None:
        places, values = _places(recording, reference, size), recording.values
        if not np.array_equal(places, np.arange(size)):
            recording.values = np.zeros((size if square else len(values), size), values.dtype)
            recording.values[np.ix_(places, places) if square else np.s_[:, places]] = values
            absent.update(set(reference) - set(_keys(recording.columns)))
            context.notes.append("Columns were aligned by their labels; absent regions are flat.")

    context.each(recordings, step)
    if rare := [name for name in written if 2 * absent[_keys((name,))[0]] > len(recordings)]:
        context.warnings.append(f"Most files lack the regions {some(rare)}, which are flat there.")
    names = () if _counting(usual) and all(map(str.isdigit, usual)) else written
    anonymous = not usual or _counting(usual) or _of_atlas(usual, atlas, whole=False)
    if anonymous and (table := region_table(atlas)) is not None:
        names = tuple(table["name"])
    return atlas or f"custom{size}", names if len({*names} - {""}) == size else numbered(size)


def _refuse_two_spellings(recordings: list[Recording], union: Names) -> None:
    """Stop if every file has either of two names, and none has both: they are one region."""
    examples = {r.columns: r.source for r in recordings if r.columns}
    present = [set(_keys(header)) for header in examples]
    holders = {
        name: tuple(key in keys for keys in present)
        for name, key in zip(union, _keys(union), strict=True)
        if not key.isdecimal()  # a label is not misspelt
    }
    by_holders = {files: name for name, files in holders.items()}
    for name, files in holders.items():
        others = tuple(not held for held in files)
        if others in by_holders:
            one, another = (list(examples.values())[held.index(True)] for held in (files, others))
            raise InputError(
                f"Files such as {one} name a region {name!r}, and all others, such as {another}, "
                f"have {by_holders[others]!r} instead. Give a region one name in every file."
            )


def _union(headers: list[Names], width: int) -> Names:
    """Add to the commonest header of this width the regions that only other files name."""
    union = list(next((header for header in headers if len(header) == width), ()))
    usual = set(keys := list(_keys(tuple(union))))
    if all(_counting(_keys(header)) for header in headers) or len(usual) < width:
        return tuple(union)  # such numbers are positions, and say nothing of which region is absent
    for header in sorted(headers, key=len, reverse=True):
        if 2 * len(usual.intersection(_keys(header))) >= len(header):  # else another atlas
            place = 0
            for name, key in zip(header, _keys(header), strict=True):
                if key not in keys:
                    keys.insert(place, key)
                    union.insert(place, name)
                place = keys.index(key) + 1
    if len(union) > width and all(map(str.isdecimal, keys)):
        union.sort(key=lambda name: int(_keys((name,))[0]))
    return tuple(union)


@lru_cache(64)
def _keys(names: Names) -> Names:
    """Reduce ``#2001``, ``Mean_2001`` and ``2001.0`` to ``2001``, and names to their words."""
    words = (re.findall(r"[^\W_]+", name.casefold().removesuffix(".0")) for name in names)
    keys = (re.sub("^((nz)?mean|7networks)_", "", "_".join(parts)) for parts in words)
    return tuple(key.replace("operculum", "opercular") for key in keys)  # Harvard-Oxford has both


@lru_cache(64)
def _counting(keys: Names) -> bool:
    """Tell whether the names only number the positions, as ``0 1 2`` and ``V1 V2 V3`` do."""
    parts = [re.fullmatch(r"(\D*)(\d+)", key) for key in keys]
    numbers = [int(part[2]) for part in parts if part]
    same = len({part and part[1] for part in parts}) == 1
    return same and numbers in (list(range(len(keys))), list(range(1, len(keys) + 1)))


def _of_atlas(keys: Names, atlas: str, *, whole: bool) -> Names:
    """Return the atlas's own labels or names, if ``keys`` are (all, if ``whole``) among them."""
    if not atlas or not keys or _counting(keys) or (table := region_table(atlas)) is None:
        return ()
    for column in ("label", "name"):
        own = _keys(tuple(map(str, table[column])))
        complete = len(keys) == len(own) and not _counting(own)
        if set(keys) <= set(own) and len(set(own)) == len(own) and (complete or not whole):
            return own
    return ()


def _places(recording: Recording, reference: Names, size: int) -> np.ndarray:
    """Return the position in the cohort of each of a recording's columns."""
    width, keys = recording.values.shape[1], _keys(recording.columns)
    position = {key: place for place, key in enumerate(reference)}
    strange = [key for key in keys if key not in position]
    if keys and keys != reference and len(position) == size and not (strange and _counting(keys)):
        if strange:
            raise InputError(f"has regions that the other files lack: {some(strange, 4)}.")
        if len(set(keys)) < width:
            raise InputError(f"names a region twice: {Counter(keys).most_common(1)[0][0]}.")
        return np.array([position[key] for key in keys])
    if width != size:
        flipped = " It may be transposed." if len(recording.values) == size else ""
        raise InputError(f"has the wrong size: {width} regions, where most have {size}.{flipped}")
    return np.arange(size)


def combine(recordings: list[Recording], kind: str, context: Context) -> dict[str, Recording]:
    """Join each subject's runs, and apply the limit on their length."""
    sound = (recording for recording in recordings if recording.subject not in context.excluded)
    by_subject, joined, uneven = grouped(sound, lambda recording: recording.subject), {}, []
    if several := sum(len(runs) > 1 for runs in by_subject.values()):
        how = "standardised and concatenated" if kind == "series" else "averaged as Fisher's z"
        context.notes.append(
            f"{PREPROCESSING}The runs or sessions of {count(several, 'subject')} were {how}."
        )
    for subject, runs in by_subject.items():
        values = runs[0].values
        if len(runs) > 1 and kind == "series":
            # Zeros in one run would shrink a region's edges, so that run or that region must go.
            varies = {run: np.ptp(run.values, axis=0) > 0 for run in runs}
            whole = [run for run in runs if (varies[run] >= np.any([*varies.values()], 0)).all()]
            uneven += [subject] * (len(whole) < len(runs))
            if 2 * sum(len(run.values) for run in whole) >= sum(len(run.values) for run in runs):
                context.leave("Runs that lack a region", (r.source for r in runs if r not in whole))
                runs = whole
            kept = np.all([varies[run] for run in runs], axis=0)
            values = np.concatenate([_standardised(run.values, kept) for run in runs])
        elif len(runs) > 1:
            z = np.arctanh(np.array([run.values for run in runs], float).clip(-1 + 1e-7, 1 - 1e-7))
            values = np.tanh(z.sum(axis=0) / np.count_nonzero(z, axis=0).clip(1))
        values = np.ascontiguousarray(values, dtype=np.float32)
        if kind == "matrix":
            np.fill_diagonal(values, 1)
        elif len(values) < (least := context.options.min_volumes):
            context.excluded[subject] = f"too short ({len(values)} volumes; min_volumes={least})"
        measured = [(run.motion, run.seconds) for run in runs]
        motion, seconds = np.average(measured, 0, weights=[len(run.values) for run in runs])
        joined[subject] = Recording(values, motion=motion, seconds=seconds)
    if uneven:
        context.warnings.append(
            f"Some runs of {some(uneven)} lack a region that others have. Those runs were left out "
            "or, where that would lose more than half of the volumes, the region is flat."
        )
    return joined


def _standardised(series: np.ndarray, kept: np.ndarray) -> np.ndarray:
    centred = series - series.mean(axis=0, dtype=float)
    return np.divide(centred, centred.std(axis=0), out=np.zeros_like(centred), where=kept)
