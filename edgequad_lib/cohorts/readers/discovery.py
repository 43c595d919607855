"""Finding the files to read: what their names say, and which to take where there are several."""

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.columns import id_key, id_order
from edgequad_lib.cohorts.readers.checks import are_region_names, not_brain
from edgequad_lib.cohorts.readers.containers import read_file
from edgequad_lib.cohorts.readers.context import Context, Recording, count, grouped, without_numbers
from edgequad_lib.cohorts.readers.matrices import looks_like_matrix
from edgequad_lib.cohorts.readers.table_search import (
    possible_tables,
    refuse_several_cohorts,
    tables_of_subjects,
)
from edgequad_lib.connectomes.atlases import atlas_size, canonical, clustering_of
from edgequad_lib.errors import InputError, some

MAX_FILES = 200_000
# Of two files that differ only in their ending, the one that comes first here is read.
ENDINGS: tuple[str, ...] = (".mat", ".npy", ".npz", ".1d", ".tsv", ".csv", ".txt", ".netts")
ENDINGS += (".ptseries.nii", ".pconn.nii", ".nii.gz", ".nii")
_ATHENA = r"(?P<variant>sf?nwmrda)(?P<subject>\d+)_session_(?P<session>\d+)_rest_(?P<run>\d+)"
_TOOLS = (  # form, kind, scale, pattern of the name
    ("Xu et al.", "series", "", r"sub-(?P<subject>[a-z0-9]+)_(?P<atlas>\w+?)_features_timeseries"),
    ("Xu et al.", "matrix", "r", r"sub-(?P<subject>[a-z0-9]+)_(?P<atlas>\w+?)_correlation_matrix"),
    ("Athena", "series", "", _ATHENA + r"_(?P<atlas>\w+)_TCs"),
    ("PCP", "series", "", r"(?P<subject>.+)_rois_(?P<atlas>[a-z]+\d*)(?=\.1d)"),
    ("DPABI", "series", "", r"ROISignals_(?P<subject>.+?)"),
    ("DPABI", "matrix", "z", r"ROICorrelation_(?P<variant>FisherZ)_(?P<subject>.+?)"),
    ("DPABI", "matrix", "r", r"ROICorrelation_(?P<subject>.+?)"),
    ("CONN", "matrix", "z", r"resultsROI_(?P<subject>Subject\d+)_(?P<variant>Condition\d+)"),
    ("CONN", "matrix", "z", r"resultsROI_(?P<subject>)(?P<variant>Condition\d+)"),
    ("CONN", "series", "", r"ROI_(?P<subject>Subject\d+)_(?P<variant>Condition\d+)"),
    ("FSLNets", "series", "", r"dr_stage1_(?P<subject>subject\d+)"),
)
_GRETNA = {  # by folder: kind, scale, and the letter before each id
    "gretnatimecourse": ("series", "", ""),
    "gretnasfcmatrixr": ("matrix", "r", "r"),
    "gretnasfcmatrixz": ("matrix", "z", "z"),
}
_SIDE_FILES = re.compile(
    r"(?i)^(readme|licen[cs]e|changes|citation|ROI_OrderKey|ROI_CenterOfMass|NodalIndex)|desc-confounds"
    r"|_(outliers|motion|design|dseg|events|scans|sessions|qc|coverage|mixing|reho|alff)$"
    r"|_node(indices|labels)$|stat-coverage|desc-\d+volumes"
)
_KINDS = {
    "series": "time[ _-]?series|series|time[ _-]?courses?|signals",
    "matrix": "matri(?:x|ces)|corr(?:elations?)?|connectivity|connectome|(?:con|rel|net)mats?",
}
_ATLAS = (
    r"aal(?:[_-]?116|90)?|(?:cc|craddock)[_-]?[24]00|ho111|dosenbach160|(?:ward|kmeans)[_-]?\d+"
    r"|schaefer[_-]?\d+00|harvard[_-]?(?:oxford[_-]?)?48"
)
_BIDS_SUFFIXES = ("timeseries", "relmat", "conmat", "boldmap")
_MARKS = (r"task-([a-z0-9]+)", r"ses(?:sion)?(?:-|_?(?=\d))([a-z0-9]+)", r"run[_-]?(\d+)")
_NUISANCE = re.compile(
    r"(?i)confound|regressor|nuis|covariate|covs?/|motion|movement|realign|physio|censor"
    r"|(?<![a-z])(rp|fd|dvars|dfile|mcf|csf|wm|global)(?![a-z])"
)
_MOST_CONFOUNDS = 36  # six motion parameters and three tissues, with derivatives and squares
_OTHER_MEASURES = re.compile(
    r"(?i)partial|precision|tangent|coherence|mutual[_ -]?inf|granger|streamline|fib(?:er|re)"
    r"|(?<![a-z])(?<!sub-)(?:pcorr?|plv|w?pli|sift2?|dti|dwi|tracto[a-z]*)(?![a-z0-9])"
    r"|(?<![a-z])meas(?:ure)?-(?!pearson|corr|cov|fisher)[a-z0-9]+"
)
_ABOUT_MATRICES = rf"(?i)[_ -]?(?:{_KINDS['matrix']})"
_SKIPPED_FOLDERS = {"__MACOSX", "sourcedata", "figures", "log", "logs", "anat", "fmap", "code"}


@dataclass(frozen=True)
class Entry:
    """A file that may hold a scan, or one scan of a stack. What is not known is ``""``."""

    path: Path
    form: str
    subject: str = ""  # the id; for a plain file, its path without the words that say other things
    kind: str = ""
    atlas: str = ""
    scale: str = ""
    task: str = ""
    session: str = ""
    run: str = ""
    variant: str = ""  # what else sets it apart from a subject's other files, such as a space
    source: str = ""  # what messages call it
    class_folder: str = ""  # the name of its folder, if each class has one
    position: int = 0  # in a stack, from 1
    recording: Recording | None = None  # of a stack, which has been read already


@dataclass(frozen=True)
class Found:
    """The files of a dataset."""

    entries: list[Entry]  # those to read, all of one form and one atlas
    others: list[Entry] = field(default_factory=list)  # of the subjects who have none to read
    tables: dict[Path, int] = field(default_factory=dict)  # possible participants tables, ranked
    small_tables: dict[Path, str] = field(default_factory=dict)  # of one subject each, and the id


def split_ending(name: str) -> tuple[str, str]:
    """Split a file name into its stem and its ending, which is ``""`` if no reader knows it."""
    ending = next((ending for ending in ENDINGS if name.lower().endswith(ending)), "")
    return name[: len(name) - len(ending)], ending


def entities(stem: str) -> dict[str, str]:
    """Return the ``key-value`` pairs of a BIDS name."""
    return dict(part.split("-", 1) for part in stem.split("_") if "-" in part)


def atlas_in(text: str) -> str:
    """Return the atlas that a file's or a folder's name mentions."""
    found = re.search(_word(_ATLAS), text)
    return atlas_name(found[0]) if found else ""


def atlas_name(written: str) -> str:
    """Return our name for an atlas that a tool wrote in a file name."""
    name = re.sub("[^a-z0-9]", "", written.lower()).replace("oxford48", "48")
    order = r"(?:1?7networks)?"  # it stands before or after the size
    if found := re.fullmatch(rf"schaefer(?:2018)?{order}(\d+00)(?:parcels)?{order}", name):
        return f"schaefer{found[1]}{'x17' if '17networks' in name else ''}"
    if found := re.fullmatch(r"schaefer(\d+)17", name):  # XCP-D's Schaefer117 has 100 parcels
        return f"schaefer{found[1]}00x17"
    return {"aal": "aal116", "ho": "ho111", "craddock200": "cc200"}.get(name, name)


def other_measure(entry: Entry) -> str:
    """Return the words in a file's path that name another measure than correlation, or ``""``."""
    # A folder must be named after nothing else, for partial_remission is a class.
    folders = (re.sub(_ABOUT_MATRICES, "", folder) for folder in entry.source.split("/")[:-1])
    matches = [_OTHER_MEASURES.search(entry.path.name), *map(_OTHER_MEASURES.fullmatch, folders)]
    found = next(filter(None, matches), None)
    return found[0] if found else ""


def _word(pattern: str) -> str:
    return rf"(?i)(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


def _parse(path: Path, source: str) -> Entry | None:
    """Describe a file by ``source``, its path within the dataset; None if it holds no scan."""
    stem, ending = split_ending(path.name)
    if not ending or _SIDE_FILES.search(stem):
        return None
    if stem.startswith("sub-") and (entry := _bids(path, source)):
        return entry
    if ending in (".nii", ".nii.gz"):
        return None
    folder = source.rpartition("/")[0]
    if path.parent.name.lower() in _GRETNA:
        kind, scale, letter = _GRETNA[path.parent.name.lower()]
        subject, atlas = stem.removeprefix(letter), atlas_in(folder)
        return Entry(path, "GRETNA", subject, kind, atlas, scale, source=source)
    for form, kind, scale, pattern in _TOOLS:
        if found := re.fullmatch(pattern + re.escape(ending), path.name, re.IGNORECASE):
            parts: dict[str, Any] = found.groupdict()
            parts["atlas"] = atlas_name(parts["atlas"]) if "atlas" in parts else atlas_in(folder)
            if form == "DPABI":  # it keeps the second session's results under S2_Results
                later = re.search(r"\bS(\d+)_", folder)
                parts["session"] = later[1] if later else "1"
            return Entry(path, form, kind=kind, scale=scale, source=source, **parts)
    return _plain(path, source)


def _bids(path: Path, source: str) -> Entry | None:
    stem, ending = split_ending(path.name)
    found, suffix = entities(stem), re.sub(r"\.(dense|sparse)$", "", stem.rpartition("_")[2])
    atlas, desc = found.pop("seg", "") or found.pop("atlas", ""), found.get("desc", "")
    if ending in (".nii", ".nii.gz"):
        form, known = "fMRIPrep", suffix == "bold" and desc in ("preproc", "smoothAROMAnonaggr")
    else:
        form, known = "BIDS", atlas != "" and suffix in _BIDS_SUFFIXES
    if atlas.endswith("Networks") and (size := re.match(r"\d+Parcels", desc)):
        atlas += size[0]  # giga_connectome 0.5 gives the size in desc
    kind = "series" if suffix in ("bold", "timeseries") else "matrix"
    is_r = "pearson" in stem.lower() and "fisher" not in stem.lower()
    scale = "r" if kind == "matrix" and is_r else ""
    subject, task, session = (found.pop(key, "") for key in ("sub", "task", "ses"))
    run = "_".join(f"{key}-{found.pop(key)}" for key in ("acq", "dir", "run") if key in found)
    variant = "_".join(f"{key}-{value}" for key, value in found.items())
    parts = f"sub-{subject}", kind, atlas_name(atlas), scale, task, session, run, variant, source
    return Entry(path, form, *parts) if known else None


def _plain(path: Path, source: str) -> Entry:
    (name, ending), marks = split_ending(source), []
    for pattern in _MARKS:
        marks.append(found[1] if (found := re.search(_word(pattern), name)) else "")
        name = re.sub(_word(pattern), "", name)
    atlas = atlas_in(path.name) or atlas_in(name)
    said = [(m.start(), k) for k, words in _KINDS.items() for m in re.finditer(_word(words), name)]
    kind = {".ptseries.nii": "series", ".netts": "series", ".pconn.nii": "matrix"}.get(ending, "")
    kind = kind or (max(said)[1] if said else "")
    scale = "z" if re.search(_word("fisher(?:[_-]?z)?"), name) else ""
    name = re.sub(_word("|".join([_ATLAS, *_KINDS.values()])), "", name)
    steps = (re.sub(r"([_ .-])[_ .-]+", r"\1", step).strip("_ .-") for step in name.split("/"))
    subject = "/".join(dict.fromkeys(filter(None, steps))) or split_ending(path.name)[0]
    task, session, run = marks
    return Entry(path, "plain", subject, kind, atlas, scale, task, session, run, source=source)


def discover(path: Path, context: Context) -> Found:
    """Find the scans in a folder, or take one file as a stack of them."""
    if not path.is_dir():
        if not path.exists() or not (entry := _parse(path, path.name)) or entry.form == "fMRIPrep":
            raise InputError(
                f"{path} is neither a folder nor a stack of time series or matrices, whose name "
                f"would end in {', '.join(ENDINGS[:-2])}. A table of subjects goes in participants."
            )
        beside = [f for f in sorted(path.parent.glob("[!.~]*")) if f != path and f.is_file()]
        context.unread = dict.fromkeys(beside, "beside the stack")
        return Found([entry], [], possible_tables(beside))
    files = _list_files(path, context)
    context.unread = dict.fromkeys(files, "not named like a scan")
    small_tables = tables_of_subjects(files, path, context)
    files = [file for file in files if file not in small_tables]
    tables = possible_tables(files)
    files = [file for file in files if file.parent.name != "phenotype"]
    if isinstance(table := context.table, Path):
        files = [f for f in files if f.name != table.name or f.resolve() != table.resolve()]
    parsed = (_parse(f, f.relative_to(path).as_posix()) for f in files if f not in tables)
    if not (entries := (everything := list(filter(None, parsed)))):
        raise InputError(_nothing(files, path))
    for narrow, reason in (
        (requested, "not chosen by files, task or session"),
        (_without_nuisance, "confounds or motion"),
        (_stated_kind, "another kind of data"),
        (_one_atlas, "on another atlas, or on none"),
        (_one_kind, "another kind of data"),
        (_one_task, "another task"),
        (_by_class_folder, ""),
        (partial(_one_cohort, tables), ""),
        (_one_version, "another version of a run, or a concatenation of runs"),
    ):
        context.unread |= {entry.path: reason for entry in entries}
        entries = narrow(entries, context)
    for entry in entries:
        del context.unread[entry.path]
    form, chosen = entries[0].form, {entry.subject.rpartition("/")[2] for entry in entries} | {""}
    context.notes.append(f"Found {count(len(entries), 'file')} ({form} format).")
    others = [e for e in everything if e.form == form != "plain" and e.subject not in chosen]
    return Found(entries, others, tables, small_tables)


def _list_files(root: Path, context: Context) -> list[Path]:
    """Return the files under ``root``, without hidden ones, lock files and logs."""
    files: list[Path] = []
    seen = set()

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    for folder, folders, names in os.walk(root, followlinks=True, onerror=refuse):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        context.leave("Folders with the names", sorted(_SKIPPED_FOLDERS.intersection(folders)))
        folders[:] = sorted(f for f in folders if f not in _SKIPPED_FOLDERS and f[0] != ".")
        files += [Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        if len(files) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files. Give the scans' own folder.")
    return files


def _nothing(files: list[Path], root: Path) -> str:
    if dense := [file.name for file in files if file.name.endswith(".dtseries.nii")]:
        return (
            f"{root} holds dense CIFTI series, such as {dense[0]}, which have no regions. Denoise "
            "and parcellate them first, as XCP-D or wb_command -cifti-parcellate does."
        )
    if images := [file.name for file in files if file.name.endswith((".nii", ".nii.gz"))]:
        old = any(re.search(r"_bold_.*_preproc\.nii", name) for name in images)
        advice = "This fMRIPrep is too old" if old else "Raw images must be preprocessed first"
        return (
            f"{root} holds no time series, and images that cannot be read, such as {images[0]}. "
            f"fMRIPrep's are named sub-*_space-*_desc-preproc_bold.nii.gz. {advice}."
        )
    return (
        f"{root} holds no time series, matrices or fMRIPrep images, but "
        f"{some(file.name for file in files) or 'nothing'}. Files are read if they end in "
        f"{', '.join(ENDINGS)}; unpack archives first. Give a file of all subjects as the dataset."
    )


def _people(entries: list[Entry]) -> set[str]:
    return {entry.subject for entry in entries}


def _prefer(entries: list[Entry], wanted: Callable[[Entry], object]) -> list[Entry]:
    return list(filter(wanted, entries)) or entries


def _only_one(what: str, examples: list[Entry], context: Context) -> None:
    if len(examples) > 1:
        raise InputError(
            f"{context.root} holds several {what}: {some((e.source for e in examples), 4)}. "
            "Choose with the data option files, set to a part of the path that you want."
        )


def _peek(entry: Entry, context: Context) -> Recording:
    with suppress(InputError):
        return read_file(entry.path, context.options)
    return Recording(np.empty((0, 1)))


def requested(entries: list[Entry], context: Context) -> list[Entry]:
    """Apply the data options ``files``, ``task`` and ``session``."""
    if (part := context.options.files) and not entries[0].position:
        names = some((entry.source for entry in entries), 4)
        if not (entries := [e for e in entries if fnmatch(f"/{e.source}", f"*{part}*")]):
            raise InputError(f"No file matches files={part}. There are: {names}.")
    for option in ("task", "session"):
        in_table = option == "session" and not any(entry.session for entry in entries)
        if (wanted := getattr(context.options, option)) is not None and not in_table:
            present = some(sorted({getattr(entry, option) for entry in entries} - {""})) or "none"
            key = id_key(wanted.removeprefix("task-"))
            if not (entries := [e for e in entries if id_key(getattr(e, option)) == key]):
                raise InputError(f"No file has the {option} {wanted!r}. Found: {present}.")
    return entries


def _without_nuisance(entries: list[Entry], context: Context) -> list[Entry]:
    """Pass over the families of files that are named like confounds and look like them too."""
    named = [e for e in entries if e.form in ("plain", "DPABI") and _NUISANCE.search(e.source)]
    nuisance = set()
    for family in grouped(named, lambda entry: without_numbers(entry.source)).values():
        if _looks_like_confounds(family[0], context):
            nuisance.update(family)
    if len(nuisance) < len(entries):
        return [entry for entry in entries if entry not in nuisance]
    problem = f"Files such as {entries[0].source} look like confounds, by their names and columns."
    if any(file.name.endswith((".nii", ".nii.gz")) for file in context.unread):
        raise InputError(f"{_nothing(list(context.unread), context.root)} {problem}")
    context.doubt(f"{problem} {context.root} holds no other series. Give the regions' own files.")
    return entries


def _looks_like_confounds(entry: Entry, context: Context) -> bool:
    seen = _peek(entry, context)
    if len(not_brain(seen.columns)) > len(seen.columns) / 4:
        return True
    is_matrix = looks_like_matrix(seen.values) and entry.form != "DPABI"  # which correlates all
    is_narrow = min(seen.values.shape) <= _MOST_CONFOUNDS
    return is_narrow and not is_matrix and not are_region_names(seen.columns)


def _stated_kind(entries: list[Entry], context: Context) -> list[Entry]:
    if context.options.kind == "matrix":
        return _prefer(entries, lambda e: e.kind != "series")
    # CONN's matrices are its result, and its series a step on the way.
    stated = context.options.kind == "series"
    return _prefer(entries, lambda e: stated or (e.form, e.kind) != ("CONN", "series"))


def _one_atlas(entries: list[Entry], context: Context) -> list[Entry]:
    images = [entry for entry in entries if entry.form == "fMRIPrep"]
    if any(entry.form != "plain" for entry in entries):
        entries = [e for e in entries if e.form != "plain" or (e.atlas and not images)]
    counts, wanted = Counter(entry.atlas for entry in entries), context.atlas
    unnamed = counts.pop("", 0)
    # C-PAC and HALFpipe leave their images beside the series that they made of them.
    if images and (not counts or (wanted and atlas_name(wanted) not in counts)):
        return images
    if not images and unnamed > max(counts.values(), default=0):  # an atlas marks a side file
        entries = [entry for entry in entries if not entry.atlas]
        return _prefer(entries, lambda e: f"atlas-{wanted}_".lower() in e.source.lower())
    present = sorted(counts)
    size = (atlas_size(wanted) or 0) * wanted.startswith("custom")
    # Results call an atlas that lacks some regions custom<N>, as ADHD-200's CC200 is custom190.
    near = [name for name in present if size < (atlas_size(name) or 0) < 1.15 * size]
    if atlas_name(wanted or "aal116") in present:
        atlas = atlas_name(wanted or "aal116")
    elif canonical(wanted) == "harvard48" and "ho111" in present:
        atlas = "ho111"
    elif len(near) == 1 or (len(present) == 1 and (not wanted or size or clustering_of(wanted))):
        atlas = (near or present)[0]
    else:
        problem = f"has no files on the atlas {wanted}. It has" if wanted else "has several atlases"
        raise InputError(f"{context.root} {problem}: {some(present, 30)}. Choose one with atlas.")
    return [entry for entry in entries if entry.atlas == atlas]


def _one_kind(entries: list[Entry], context: Context) -> list[Entry]:
    """Prefer series to matrices; of images, take the ones that the denoising starts from."""
    entries = _prefer(entries, lambda e: e.form != "plain")
    _only_one("kinds of data", list({e.form: e for e in entries}.values()), context)
    if entries[0].form == "fMRIPrep":
        aroma = context.options.denoise == "ica_aroma"
        if not (entries := [entry for entry in entries if ("AROMA" in entry.variant) == aroma]):
            wanted = "smoothAROMAnonaggr" if aroma else "preproc"
            raise InputError(f"This denoising needs images named desc-{wanted}_bold; none is here.")
        return entries
    entries = _prefer(entries, lambda entry: not other_measure(entry))
    entries = _prefer(entries, lambda entry: "covariance" not in entry.path.name.lower())
    series = [entry for entry in entries if entry.kind != "matrix"]
    matrices = [entry for entry in entries if entry.kind == "matrix"]
    if not series or not matrices or context.options.kind == "series":
        return series or matrices
    if context.options.kind == "matrix" or 2 * len(_people(series)) < len(_people(entries)):
        return matrices
    # A few columns beside larger matrices are not the series of those matrices' regions.
    shape, size = _peek(series[0], context).values.shape, len(_peek(matrices[0], context).values)
    return matrices if size not in shape and 0 < min(shape) < min(_MOST_CONFOUNDS, size) else series


def _one_task(entries: list[Entry], context: Context) -> list[Entry]:
    if len(tasks := sorted({entry.task for entry in entries})) == 1:
        if tasks[0] and "rest" not in tasks[0].lower():
            context.warnings.append(f"The scans are of the task {tasks[0]}, and not of rest.")
        return entries
    resting = [entry for entry in entries if "rest" in entry.task.lower()]
    # Sites may name their resting task differently, but one subject's two are two tasks.
    if not resting or len({(e.subject, e.task) for e in resting}) > len(people := _people(resting)):
        raise InputError(
            f"{context.root} holds several tasks: {some(tasks)}. Choose with the data option task."
        )
    context.notes.append(f"Of the tasks {some(filter(None, tasks))}, the resting state was read.")
    return resting + [e for e in entries if not e.task and e.subject not in people]


def _by_class_folder(entries: list[Entry], context: Context) -> list[Entry]:
    """Mark each scan's class, if each class has a folder. Ids that recur get it as a prefix."""
    asked = context.columns.get("label") == "folder"
    for depth in range(min(entry.source.count("/") for entry in entries)):
        folders = [entry.source.split("/")[depth] for entry in entries]
        if 1 < len(set(folders)) < len(entries) and (asked or names_controls(set(folders))):
            entries = [replace(e, class_folder=f) for e, f in zip(entries, folders, strict=True)]
            break
    if len({(entry.class_folder, entry.subject) for entry in entries}) > len(_people(entries)):
        return [replace(e, subject=f"{e.class_folder}/{e.subject}") for e in entries]
    return entries


def _one_cohort(tables: dict[Path, int], entries: list[Entry], context: Context) -> list[Entry]:
    if context.table is None and not entries[0].class_folder:
        refuse_several_cohorts(tables, {entry.path: entry.subject for entry in entries})
    return entries


def _one_version(entries: list[Entry], context: Context) -> list[Entry]:
    """Take one file for each run: if it can be done, the same version for everyone."""
    preferred: dict[str, Callable[[Entry], bool]] = {
        "Athena": lambda e: e.variant == "sfnwmrda",  # band-passed
        "DPABI": lambda e: e.scale != "z",
        "GRETNA": lambda e: e.scale != "z",
        "BIDS": lambda e: e.path.suffix == ".tsv",  # XCP-D writes the same numbers as CIFTI too
        "CONN": lambda e: not e.subject,  # the stack repeats the single files
        "fMRIPrep": lambda e: "space-MNI" in e.variant,
    }
    entries = _prefer(entries, preferred.get(form := entries[0].form, bool))
    twins = grouped(entries, lambda entry: split_ending(entry.source)[0]).values()
    entries = [min(of, key=lambda e: ENDINGS.index(split_ending(e.source)[1])) for of in twins]
    entries.sort(key=lambda entry: (id_order(entry.session), id_order(entry.run)))
    # The atlases are drawn in, or nearest to, NLin6Asym.
    having = Counter(entry.variant for entry in entries)
    rank = {name: (n, form == "fMRIPrep" and "NLin6Asym" in name) for name, n in having.items()}
    kept = []
    for runs in grouped(entries, lambda entry: entry.subject).values():
        runs = [e for e in runs if form != "BIDS" or not any(_joins(e, other) for other in runs)]
        for versions in grouped(runs, lambda e: (id_key(e.session), id_key(e.run))).values():
            best = max(rank[entry.variant] for entry in versions)
            chosen = [entry for entry in versions if rank[entry.variant] == best]
            _only_one("versions of a run", chosen, context)
            kept += chosen
    _check_versions(kept, context)
    return kept


def _check_versions(entries: list[Entry], context: Context) -> None:
    """Refuse scans that were processed in different ways, and warn of different grids or spaces."""
    used = Counter(entry.variant or "unmarked" for entry in entries)
    problem = (
        f"The scans are of different versions ({some(f'{n} {name}' for name, n in used.items())}), "
        "which a model may tell apart. Choose one with the data option files."
    )
    processing = {re.sub(r"(space|cohort|res|den|rec|ce)-[^_]*_?", "", e.variant) for e in entries}
    if len({name.strip("_") for name in processing}) > 1:
        context.doubt(problem)
    elif len(used) > 1:
        context.warnings.append(problem)


def _joins(entry: Entry, other: Entry) -> bool:
    """Tell whether ``entry`` concatenates ``other``. XCP-D joins over run and dir, never acq."""
    parts, others = entities(entry.run), entities(other.run)
    same = entry.session == other.session and parts.get("acq") == others.get("acq")
    return same and parts.items() < others.items()
