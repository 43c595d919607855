"""fMRIPrep's images, with quality limits and cached extraction, and XCP-D's side files."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from edgequad_lib.cohorts.columns import id_key
from edgequad_lib.cohorts.readers import cache
from edgequad_lib.cohorts.readers.context import Context, Recording, count, unreadable
from edgequad_lib.cohorts.readers.data_options import Options
from edgequad_lib.cohorts.readers.discovery import Entry, entities, split_ending
from edgequad_lib.connectomes import extraction
from edgequad_lib.connectomes.atlases import clustering_of
from edgequad_lib.connectomes.extraction import PREPROCESSING
from edgequad_lib.connectomes.label_images import LabelImage, cubes, label_image
from edgequad_lib.errors import InputError, some
from edgequad_lib.memory import memory_limit, require_memory

MAX_MOTION = 0.5  # mm
#: Denoising must leave half of a run's degrees of freedom, but within these limits. With 15 left,
#: the correlation of two independent regions already has a standard deviation of 0.26.
_FEWEST_FREE = (4, 15)
_FINEST_UNIT = 6  # mm
_WORTH_A_PROCESS = 5e8  # bytes of voxels; with less, starting a process costs more than it saves
_OWN_SPACES = {"T1w", "T2w", "anat", "func", "boldref", "run", "native", "the scanner's space"}


@dataclass(eq=False)
class _Run:
    subject: str
    source: str
    bold: Path
    shape: tuple[int, ...]
    voxel_mm: float
    mask: Path | None = None
    confounds: pd.DataFrame | None = None
    kept: np.ndarray | None = None
    seconds: float = math.nan
    motion: float = math.nan
    unfit: str = ""  # the quality limit that it fails


def read_images(entries: list[Entry], context: Context) -> tuple[LabelImage, list[Recording]]:
    """Return the regions, and the denoised series of every run that passes the quality limits."""
    atlas, options, note = context.atlas or "aal116", context.options, context.notes.append
    regions = None if clustering_of(atlas) else label_image(atlas)
    if regions and len(regions.labels) > options.max_regions:
        raise InputError(
            f"{atlas} has {len(regions.labels)} regions, more than max_regions allows."
        )
    context.unread.pop(Path(atlas), None)
    note(f"{PREPROCESSING}Voxels were averaged by region. {options.describe()}")
    _check_spaces(entries, regions, context)
    runs = context.each(entries, lambda entry: _inspect(entry, context))
    passed = {run.subject for run in runs if not run.unfit}
    context.unread |= {r.bold: r.unfit.partition(" (")[0] for r in runs if r.unfit}
    context.excluded |= {run.subject: run.unfit for run in runs if run.subject not in passed}
    runs = [run for run in runs if not run.unfit]
    if regions is None:
        coarsest = max((math.ceil(run.voxel_mm - 1e-3) for run in runs), default=0)
        regions = cubes(options.unit_mm or max(_FINEST_UNIT, coarsest))
        note(f"{atlas} clusters {len(regions.labels)} grey-matter {regions.name}.")
    needed = 8.0 * len(regions.labels) * sum(run.shape[3] for run in runs)
    require_memory(needed, f"Reading {regions.name}", "Use a coarser atlas, or raise unit_mm.")
    if unmasked := sum(run.mask is None for run in runs):
        note(f"No brain mask was found for {count(unmasked, 'run')}; all voxels count.")
    if unknown := [run.source for run in runs if math.isnan(run.motion)]:
        context.warnings.append(f"Motion is unknown, so not limited, in {some(unknown, 2)}.")
    averages = _averages(runs, regions, options.jobs)

    def denoised(run: _Run) -> Recording:
        if isinstance(averaged := averages[run], InputError):
            raise averaged
        seconds = None if math.isnan(run.seconds) else run.seconds
        series = extraction.denoise(
            averaged.astype(float), run.confounds, run.kept, options, seconds
        )
        return Recording(series, subject=run.subject, motion=run.motion, seconds=run.seconds)

    return regions, context.each(runs, denoised)


def _check_spaces(entries: list[Entry], regions: LabelImage | None, context: Context) -> None:
    remedy = "Run fMRIPrep with --output-spaces MNI152NLin6Asym"
    for space in sorted({entities(e.variant).get("space", "the scanner's space") for e in entries}):
        if (regions is None or regions.template) and not re.match("MNI(?!Infant|Pediatric)", space):
            raise InputError(
                f"The images are in {space}, and the atlas is in the adult MNI space. {remedy}, or "
                "give a label image in their template's space as the atlas."
            )
        if space in _OWN_SPACES and len({entry.subject for entry in entries}) > 1:
            context.doubt(
                f"The images are in {space}, which differs for each subject, so one label image "
                f"cannot fit them all. {remedy}."
            )
        if regions and regions.template not in ("", space):
            context.warnings.append(
                f"The images are in {space}, but {regions.name} was drawn on {regions.template}. "
                "Resampling does not convert between templates, so its borders are slightly off."
            )


def _inspect(entry: Entry, context: Context) -> _Run:
    """Check everything about a run that can be checked without reading its voxels."""
    (limit := context.options.limit(whole=True)).check_file(bold := entry.path)
    with unreadable("a NIfTI image"):
        image: Any = nib.load(bold)
    if len(image.shape) != 4:
        raise InputError(f"has the wrong size: its shape is {image.shape}, and BOLD has four axes.")
    limit.check(4 * math.prod(image.shape), "unpacks to")
    run = _Run(entry.subject, entry.source, bold, image.shape, max(image.header.get_zooms()[:3]))
    stem = split_ending(bold.name)[0]
    masks = (f"{stem.partition('_desc-')[0]}_desc-brain_mask{end}" for end in (".nii.gz", ".nii"))
    run.mask = next((path for name in masks if (path := bold.with_name(name)).exists()), None)
    if (table := _side_file(bold, "desc-confounds_*")) is not None:
        if len(moved := _displacement(table)) != image.shape[3]:
            raise InputError(
                f"has {run.shape[3]} volumes, but its confounds file has {len(moved)}."
            )
        run.motion = float(moved.mean())
        run.confounds, run.kept = extraction.confounds_of(table, context.options)
    elif context.options.arguments()["strategy"]:
        near = some((file.name for file in sorted(bold.parent.glob("*confounds*.tsv"))), 2)
        raise InputError(
            "has no confounds file (_desc-confounds_timeseries.tsv) of its own run beside it"
            + (f", only {near}." if near else ". If it is denoised already, set denoise=none.")
        )
    # In BIDS, a file further up speaks for all runs of its task.
    above = (folder / f"task-{entry.task}_bold.json" for folder in bold.parents[:4])
    sidecar = next(filter(Path.is_file, [bold.with_name(f"{stem}.json"), *above]), None)
    run.seconds = context.options.t_r or _repetition_time(sidecar, image.header)
    run.unfit = _unfit(run, context.options)
    for used in filter(None, (run.mask, table, table and table.with_suffix(".json"), sidecar)):
        context.unread.pop(used, None)
    return run


def _side_file(scan: Path, suffix: str) -> Path | None:
    """Return the ``<suffix>.tsv`` that a BIDS tool wrote beside a scan, for the same run."""

    def run_of(path: Path) -> list[tuple[str, ...]]:
        found = entities(split_ending(path.name)[0])
        return [id_key(found.get(k, "")) for k in ("ses", "task", "acq", "ce", "rec", "dir", "run")]

    files = scan.parent.glob(f"{scan.name.partition('_')[0]}_*{suffix}.tsv")
    return next((file for file in sorted(files) if run_of(file) == run_of(scan)), None)


def _displacement(path: Path) -> pd.Series:
    """Return a table's framewise displacement: the filtered one if XCP-D made that; else NaN."""
    with unreadable(f"matched by a sound {path.name}"):
        table = pd.read_csv(path, sep="\t").rename(columns=extraction.current_name)
        names = ["framewise_displacement_filtered", "framewise_displacement"]
        return table.reindex(columns=names).astype(float).bfill(axis=1).iloc[:, 0]


def censor(recording: Recording, path: Path, context: Context) -> None:
    """Apply XCP-D's side files: drop the volumes that it interpolated, and take the mean motion."""
    if (outliers := _side_file(path, "outliers")) is not None:
        flagged, n_volumes = _displacement(outliers).to_numpy() > 0, len(recording.values)
        if n_volumes == len(flagged) and flagged.any():
            recording.values = recording.values[~flagged]
            context.notes.append(f"{PREPROCESSING}XCP-D's outlier volumes were dropped.")
        elif n_volumes != (~flagged).sum():  # else it is censored already
            raise InputError(f"has {n_volumes} volumes, unlike {outliers.name}. One is truncated.")
        context.unread.pop(outliers, None)
    if (motion := _side_file(path, "motion")) is not None:
        recording.motion = float(_displacement(motion).mean())
        if not math.isnan(recording.motion):  # C-PAC's file of this name has no displacement
            context.unread.pop(motion, None)


def _repetition_time(sidecar: Path | None, header: Any) -> float:
    with unreadable("matched by a sound JSON file"):
        seconds = float(json.loads(sidecar.read_bytes()).get("RepetitionTime", 0)) if sidecar else 0
    scale = {"sec": 1.0, "msec": 1e-3}.get(header.get_xyzt_units()[1], math.nan)
    return max(seconds, 0) or round(float(header.get_zooms()[3]) * scale, 6) or math.nan


def _unfit(run: _Run, options: Options) -> str:
    """Return the quality limit that a run fails, or ``""``."""
    left = run.shape[3] if run.kept is None else len(run.kept)
    n_regressors = 0 if run.confounds is None else run.confounds.shape[1]
    if run.motion > (max_motion := options.max_motion or MAX_MOTION):
        return f"too much motion (mean {run.motion:.2f} mm; max_motion={max_motion:g})"
    if left < options.min_kept * run.shape[3]:
        return f"too few volumes kept ({left} of {run.shape[3]}; min_kept={options.min_kept:g})"
    if (minutes := left * run.seconds / 60) < options.min_minutes:
        return f"too short ({minutes:.1f} minutes; min_minutes={options.min_minutes:g})"
    if options.min_minutes and math.isnan(minutes):
        raise InputError("has no repetition time for min_minutes. Set the data option t_r.")
    # Without a repetition time a filter leaves NaN here, and is refused when it is applied.
    free = extraction.degrees_of_freedom(run.shape[3], left, n_regressors, options, run.seconds)
    if free < (needed := np.clip(left // 2, *_FEWEST_FREE)):
        causes = count(n_regressors, "regressor")
        causes += " and the filter" if options.low_pass or options.high_pass else ""
        return (
            f"too short to denoise ({left} volumes keep {max(int(free), 0)} degrees of freedom "
            f"after {causes}, and need {needed}; use fewer regressors or a wider band)"
        )
    return ""


def _averages(runs: list[_Run], regions: LabelImage, jobs: int | None) -> dict[_Run, Any]:
    """Return each run's regional means, or its error. They are cached; denoising is cheap."""
    digest = regions.digest()
    entries = {run: cache.cache_path(filter(None, (run.bold, run.mask)), digest) for run in runs}
    results = {run: (cache.recall(entry) or {}).get("series") for run, entry in entries.items()}
    if not (pending := [run for run in runs if results[run] is None]):
        return results
    sizes = [4 * math.prod(run.shape) for run in pending]
    fitting = int(memory_limit() / (6 * max(sizes)))  # nilearn holds a few copies, some in float64
    jobs = jobs or max(1, min(cpu_count(), fitting, int(sum(sizes) / _WORTH_A_PROCESS)))
    tasks = (delayed(_average)(run.bold, run.mask, regions) for run in pending)
    finished = Parallel(min(jobs, len(pending)), return_as="generator", max_nbytes=None)(tasks)
    progress = tqdm(finished, "Reading images", len(pending), mininterval=5, delay=5)
    for run, result in zip(pending, progress, strict=True):
        results[run] = result
        if not isinstance(result, InputError):
            cache.remember(entries[run], {"series": result})
    return results


def _average(bold: Path, mask: Path | None, regions: LabelImage) -> np.ndarray | InputError:
    """Read one image. An error is returned, not raised, so that the other images go on."""

    def loaded(path: Path, what: str) -> nib.Nifti1Image:
        with unreadable(what):
            image: Any = nib.load(path)
            return nib.Nifti1Image(image.get_fdata(dtype=np.float32), image.affine)

    try:
        image = loaded(bold, "a NIfTI image")
        inside = mask and nib.squeeze_image(loaded(mask, "matched by a sound brain mask"))
        return extraction.average_regions(image, regions, inside).astype(np.float32)
    except InputError as error:
        return InputError(str(error))
