"""What a file's name says: the tool that wrote it, its subject, run and atlas."""

import re
from dataclasses import dataclass
from pathlib import Path

# Of two files that differ only in their ending, the one that comes first here is read.
ENDINGS = (
    *(".mat", ".npy", ".npz", ".1d", ".tsv", ".csv", ".txt"),
    *(".ptseries.nii", ".pconn.nii", ".nii.gz", ".nii"),
)
TITLES = {
    "fmriprep": "fMRIPrep images",
    "bids": "XCP-D or giga_connectome",
    "xu": "the layout of Xu et al.",
    "athena": "ADHD-200 Athena",
    "pcp": "PCP's format",
    "dpabi": "DPABI",
    "conn": "CONN",
    "fslnets": "FSLNets",
    "plain": "plain arrays",
}
_TOOLS = (  # form, kind, scale, pattern of the name
    ("xu", "series", "", r"sub-(?P<subject>[a-z0-9]+)_(?P<atlas>\w+?)_features_timeseries"),
    ("xu", "matrix", "r", r"sub-(?P<subject>[a-z0-9]+)_(?P<atlas>\w+?)_correlation_matrix"),
    (
        "athena",
        "series",
        "",
        r"(?P<variant>sf?nwmrda)(?P<subject>\d+)_session_(?P<session>\d+)"
        r"_rest_(?P<run>\d+)_(?P<atlas>\w+)_TCs",
    ),
    ("pcp", "series", "", r"(?P<subject>.+)_rois_(?P<atlas>[a-z]+\d*)(?=\.1d)"),
    ("dpabi", "series", "", r"ROISignals_(?P<subject>.+?)"),
    ("dpabi", "matrix", "z", r"ROICorrelation_(?P<variant>FisherZ)_(?P<subject>.+?)"),
    ("dpabi", "matrix", "r", r"ROICorrelation_(?P<subject>.+?)"),
    ("conn", "matrix", "z", r"resultsROI_(?P<subject>Subject\d+)_(?P<variant>Condition\d+)"),
    ("conn", "matrix", "z", r"resultsROI_(?P<subject>)(?P<variant>Condition\d+)"),
    ("fslnets", "series", "", r"dr_stage1_(?P<subject>subject\d+)"),
)
_SIDE_FILES = re.compile(
    r"(?i)^(readme|licen[cs]e|changes|citation|ROI_OrderKey|ROI_CenterOfMass)|desc-confounds"
    r"|_(outliers|motion|design|dseg|events|scans|sessions|qc|coverage|mixing|reho|alff)$"
    r"|stat-coverage|desc-\d+volumes"
)
_KINDS = {
    "series": "time[ _-]?series|series|time[ _-]?courses?|signals",
    "matrix": "matri(?:x|ces)|corr(?:elations?)?|connectivity|connectome|(?:con|rel|net)mats?",
}
_ATLAS = (
    r"aal(?:[_-]?116|90)?|(?:cc|craddock)[_-]?[24]00|ho111|dosenbach160|(?:ward|kmeans)[_-]?\d+"
    r"|schaefer[_-]?\d+00|harvard[_-]?(?:oxford[_-]?)?48"
)
_PCP_ATLASES = {"aal": "aal116", "ho": "ho111", "craddock200": "cc200"}


@dataclass(frozen=True)
class Entry:
    """A file that may hold a scan. What its name does not say is ``""``.

    Attributes
    ----------
    subject : str
        The id; for a plain file, its path without the words that say something else.
    variant : str
        What else sets it apart from the same subject's other files, such as a space or a pipeline.
    scale : {"r", "z", ""}
    """

    path: Path
    form: str
    subject: str
    kind: str = ""
    atlas: str = ""
    scale: str = ""
    task: str = ""
    session: str = ""
    run: str = ""
    variant: str = ""


def split_ending(name: str) -> tuple[str, str]:
    """Split a file name into its stem and its ending, which is ``""`` if no reader knows it."""
    ending = next((ending for ending in ENDINGS if name.lower().endswith(ending)), "")
    return name[: len(name) - len(ending)], ending


def entities(stem: str) -> dict[str, str]:
    """Return the ``key-value`` pairs of a BIDS name."""
    return dict(part.split("-", 1) for part in stem.split("_") if "-" in part)


def side_file(scan: Path, suffix: str) -> Path | None:
    """Return the ``<suffix>.tsv`` that a BIDS tool wrote beside a scan, for the same run."""

    def run_of(path: Path) -> list[str | None]:
        found = entities(split_ending(path.name)[0])
        return [found.get(key) for key in ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")]

    files = scan.parent.glob(f"{scan.name.partition('_')[0]}_*{suffix}.tsv")
    return next((file for file in sorted(files) if run_of(file) == run_of(scan)), None)


def atlas_in(text: str) -> str:
    """Return the atlas that a file's or a folder's name mentions."""
    found = re.search(_word(_ATLAS), text)
    return atlas_name(found[0]) if found else ""


def atlas_name(written: str) -> str:
    """Return our name for an atlas that a tool wrote in a file name."""
    name = re.sub("[^a-z0-9]", "", written.lower()).replace("oxford48", "48")
    for pattern in (
        r"schaefer(?:2018)?(?P<size>\d+00)(?:parcels)?(?:(?P<networks>1?7)networks)?",
        r"schaefer(?:2018)?(?P<networks>1?7)networks(?P<size>\d+00)parcels",
    ):
        if found := re.fullmatch(pattern, name):
            return f"schaefer{found['size']}{'x17' if found['networks'] == '17' else ''}"
    if found := re.fullmatch(r"schaefer(\d+)17", name):  # XCP-D's Schaefer117 has 100 parcels
        return f"schaefer{found[1]}00x17"
    return _PCP_ATLASES.get(name, name)


def parse(path: Path, root: Path) -> Entry | None:
    """Describe a file under ``root``; None if it cannot hold a scan."""
    stem, ending = split_ending(path.name)
    if not ending or _SIDE_FILES.search(stem):
        return None
    folder = path.parent.relative_to(root).as_posix().removeprefix(".")
    if stem.startswith("sub-") and (entry := _bids(path, stem, ending)):
        return entry
    if ending in (".nii", ".nii.gz"):
        return None
    for form, kind, scale, pattern in _TOOLS:
        if found := re.fullmatch(pattern + re.escape(ending), path.name, re.IGNORECASE):
            parts = found.groupdict()
            parts["atlas"] = atlas_name(parts["atlas"]) if "atlas" in parts else atlas_in(folder)
            if form == "dpabi":  # it keeps the second session's results under S2_Results
                later = re.search(r"\bS(\d+)_", folder)
                parts["session"] = later[1] if later else "1"
            return Entry(path, form, kind=kind, scale=scale, **parts)
    return _plain(path, f"{folder}/{stem}".lstrip("/"), ending)


def _bids(path: Path, stem: str, ending: str) -> Entry | None:
    found = entities(stem)
    suffix = stem.rpartition("_")[2]
    atlas = found.pop("seg", "") or found.pop("atlas", "")
    if ending in (".nii", ".nii.gz"):
        if suffix != "bold" or found.get("desc") not in ("preproc", "smoothAROMAnonaggr"):
            return None
        form, kind = "fmriprep", "series"
    elif atlas and suffix in ("timeseries", "relmat", "conmat", "boldmap"):
        form, kind = "bids", "series" if suffix == "timeseries" else "matrix"
    else:
        return None
    pearson = any("pearson" in value.lower() for value in found.values())
    subject, task, session = (found.pop(key, "") for key in ("sub", "task", "ses"))
    run = "_".join(f"{key}-{found.pop(key)}" for key in ("acq", "dir", "run") if key in found)
    variant = "_".join(f"{key}-{value}" for key, value in found.items())
    scale = "r" if pearson and kind == "matrix" else ""
    return Entry(
        path, form, f"sub-{subject}", kind, atlas_name(atlas), scale, task, session, run, variant
    )


def _word(pattern: str) -> str:
    return rf"(?i)(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


def _plain(path: Path, name: str, ending: str) -> Entry:
    parts = {}
    for part, pattern in (
        ("run", r"run[_-]?(\d+)"),
        ("session", r"ses(?:sion)?(?:-|_?(?=\d))([a-z0-9]+)"),
        ("task", r"task-([a-z0-9]+)"),
    ):
        parts[part] = found[1] if (found := re.search(_word(pattern), name)) else ""
        name = re.sub(_word(pattern), "", name)
    atlas = atlas_in(path.name) or atlas_in(name)
    said = [
        (found.start(), kind)
        for kind, words in _KINDS.items()
        for found in re.finditer(_word(words), name)
    ]
    kind = {".ptseries.nii": "series", ".pconn.nii": "matrix"}.get(ending, "")
    kind = kind or (max(said)[1] if said else "")
    scale = "z" if re.search(_word("fisher(?:[_-]?z)?"), name) else ""
    name = re.sub(_word("|".join([_ATLAS, *_KINDS.values()])), "", name)
    steps = (re.sub(r"([_ .-])[_ .-]+", r"\1", step).strip("_ .-") for step in name.split("/"))
    subject = "/".join(dict.fromkeys(filter(None, steps))) or split_ending(path.name)[0]
    return Entry(path, "plain", subject, kind, atlas, scale, **parts)
