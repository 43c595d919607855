"""ABIDE I, as preprocessed by the Preprocessed Connectomes Project (PCP)."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.columns import MISSING_CODES
from edgequad_lib.cohorts.readers.cache import cache_path, recall, remember
from edgequad_lib.connectomes.atlases import clustering_of, merge_hemispheres, region_table
from edgequad_lib.connectomes.clustering import clustered
from edgequad_lib.connectomes.extraction import PREPROCESSING
from edgequad_lib.connectomes.scans import Scans
from edgequad_lib.errors import InputError, some, unknown

ATLASES = ("aal116", "ho111", "cc200", "harvard48", "ward100", "kmeans100")
_DERIVATIVES = {"aal116": "rois_aal", "ho111": "rois_ho", "cc200": "rois_cc200"}
_TABLE = "Phenotypic_V1_0b_preprocessed1.csv"


@dataclass(frozen=True)
class Preprocessing:
    """PCP's choices, which are the data options of ``abide``."""

    quality_checked: bool = True
    pipeline: Literal["cpac", "ccs", "dparsf", "niak"] = "cpac"
    band_pass: bool = True
    global_signal: bool = False

    @property
    def folder(self) -> str:
        """Where PCP and nilearn keep these series."""
        filtered, regressed = ("" if on else "no" for on in (self.band_pass, self.global_signal))
        return f"{self.pipeline}/{filtered}filt_{regressed}global"

    def __str__(self) -> str:
        return (
            f"PCP's {'C-PAC' if self.pipeline == 'cpac' else self.pipeline.upper()} pipeline, "
            f"{'band-passed' if self.band_pass else 'unfiltered'}, "
            f"{'with' if self.global_signal else 'without'} global signal regression."
        )


def load_abide(atlas: str, parcels: str | None, choices: Preprocessing | None = None) -> Cohort:
    """Return ABIDE's subjects, through nilearn's fetcher.

    The series are fetched into ``$NILEARN_DATA`` on first use.
    """
    choices = choices or Preprocessing()
    source = "cc200" if clustering_of(atlas) else "ho111" if atlas == "harvard48" else atlas
    if source not in _DERIVATIVES:
        raise unknown("atlas for abide", atlas, ATLASES)
    series = _series(source, choices)
    everyone = _subjects()
    table = region_table(source)
    assert table is not None
    scans = Scans(source, tuple(table["name"]), tuple(series.values()))
    notes = [f"{PREPROCESSING}{choices}"]
    if atlas == "harvard48":
        scans = merge_hemispheres(scans)
        notes.append(f"{PREPROCESSING}The left and right cortical parcels of ho111 were averaged.")
    elif atlas != source:
        scans = clustered(scans, atlas, parcels)
        notes.append(f"{PREPROCESSING}{atlas} clusters the CC200 parcels, wherever they lie.")
    return Cohort(
        "abide",
        everyone.loc[list(series)],
        (scans,),
        ("control", "autism"),
        excluded=_exclusions(everyone.drop(index=list(series))),
        notes=tuple(notes),
    )


def _folder() -> Path:
    """Return where nilearn keeps ABIDE, or would put it."""
    from nilearn.datasets import get_data_dirs

    folders = [Path(parent) / "ABIDE_pcp" for parent in get_data_dirs()]
    return next((folder for folder in folders if folder.is_dir()), folders[0])


def _cache_entry(atlas: str, choices: Preprocessing) -> Path:
    folder = _folder()
    series = folder.glob(f"{choices.folder}/*{_DERIVATIVES[atlas]}.1D")
    return cache_path(sorted([*folder.glob("*.csv"), *series]), ["ABIDE", atlas, repr(choices)])


def _series(atlas: str, choices: Preprocessing) -> dict[str, np.ndarray]:
    """Return the series by subject id, from the cache if the files have not changed."""
    if (arrays := recall(_cache_entry(atlas, choices))) is None:
        arrays = _fetch(atlas, choices)
        remember(_cache_entry(atlas, choices), arrays)
    series = np.split(arrays["series"], np.cumsum(arrays["lengths"])[:-1])
    return dict(zip(arrays["ids"].tolist(), series, strict=True))


def _subjects() -> pd.DataFrame:
    """Return all of PCP's table: our usual columns first, and then ABIDE's own."""
    table = pd.read_csv(_folder() / _TABLE, na_values=MISSING_CODES)
    table = table.drop(columns=table.filter(regex=r"^(Unnamed: .*|X|subject)$").columns)
    usual = {
        "label": np.where(table["DX_GROUP"] == 1, "autism", "control"),
        "site": table["SITE_ID"].str.replace(r"_\d$", "", regex=True),
        "age": table["AGE_AT_SCAN"].astype(float),
        "sex": np.where(table["SEX"] == 1, "male", "female"),
        "motion": table["func_mean_fd"].astype(float),
    }
    subjects = pd.concat([pd.DataFrame(usual), table], axis=1)
    return subjects.set_index(table["SUB_ID"].astype(str).rename("subject_id"))


def _exclusions(absent: pd.DataFrame) -> dict[str, str]:
    """Say why nilearn's fetcher passed over each of these subjects."""
    return {
        str(subject): "no preprocessed scan at PCP"
        if file == "no_filename"
        else "not passing PCP's visual quality check"
        for subject, file in absent["FILE_ID"].items()
    }


def _fetch(atlas: str, choices: Preprocessing) -> dict[str, np.ndarray]:
    from nilearn.datasets import fetch_abide_pcp

    derivative, folder = _DERIVATIVES[atlas], _folder()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*input contained no data")
            fetched = fetch_abide_pcp(
                derivatives=[derivative],
                pipeline=choices.pipeline,
                band_pass_filtering=choices.band_pass,
                global_signal_regression=choices.global_signal,
                quality_checked=choices.quality_checked,
                verbose=0,
            )
    except (OSError, ValueError) as error:
        if damaged := [p for p in folder.rglob(f"*_{derivative}.1D") if not _readable(p)]:
            raise _damaged([path.name for path in damaged], folder) from error
        raise InputError(
            f"ABIDE is not complete in {folder}, and fetching it failed ({type(error).__name__}). "
            "Run again when online: the download continues where it stopped. Or set NILEARN_DATA "
            "to a folder that holds ABIDE_pcp, as nilearn's fetch_abide_pcp writes it."
        ) from error
    table, series = fetched.phenotypic, fetched[derivative]
    names = table["FILE_ID"] + f"_{derivative}.1D"
    width = len(region_table(atlas))  # type: ignore[arg-type]
    sound = [s.ndim == 2 and s.shape[1] == width and np.isfinite(s).all() for s in series]
    if not all(sound):
        raise _damaged(list(names[~np.array(sound)]), folder)
    return {
        "ids": table["SUB_ID"].to_numpy(str),
        "lengths": np.array([len(one) for one in series]),
        "series": np.concatenate(series, dtype=np.float32),
    }


def _readable(path: Path) -> bool:
    try:
        np.loadtxt(path)
    except ValueError:
        return False
    return True


def _damaged(names: list[str], folder: Path) -> InputError:
    return InputError(
        f"These files under {folder} are cut short or damaged: {some(sorted(names))}. "
        "Delete them and run again, which fetches them anew."
    )
