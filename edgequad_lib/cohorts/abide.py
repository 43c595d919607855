"""ABIDE I, as preprocessed by the Preprocessed Connectomes Project (PCP)."""

import warnings
from pathlib import Path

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
_SELECTION = {
    "pipeline": "cpac",
    "band_pass_filtering": True,
    "global_signal_regression": False,
    "quality_checked": True,
    "verbose": 0,
}
_TABLE = "Phenotypic_V1_0b_preprocessed1.csv"


def load_abide(atlas: str, parcels: str | None) -> Cohort:
    """Return the subjects who pass PCP's quality check, through nilearn's fetcher.

    The series are C-PAC's, band-passed and without global signal regression. They are fetched
    into ``$NILEARN_DATA`` on first use.
    """
    source = "cc200" if clustering_of(atlas) else "ho111" if atlas == "harvard48" else atlas
    if source not in _DERIVATIVES:
        raise unknown("atlas for abide", atlas, ATLASES)
    series = _series(source)
    everyone = _subjects()
    table = region_table(source)
    assert table is not None
    scans = Scans(source, tuple(table["name"]), tuple(series.values()))
    notes = [f"{PREPROCESSING}PCP's C-PAC pipeline, band-passed, without global signal regression."]
    if atlas == "harvard48":
        scans = merge_hemispheres(scans)
        notes.append(f"{PREPROCESSING}The left and right cortical parcels of ho111 were averaged.")
    elif atlas != source:
        scans = clustered(scans, atlas, parcels)
        notes.append(f"{PREPROCESSING}{atlas} clusters CC200's parcels, wherever they lie.")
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


def _cache_entry(atlas: str) -> Path:
    folder = _folder()
    series = folder.glob(f"cpac/filt_noglobal/*{_DERIVATIVES[atlas]}.1D")
    return cache_path(sorted([*folder.glob("*.csv"), *series]), ["ABIDE", atlas])


def _series(atlas: str) -> dict[str, np.ndarray]:
    """Return the series by subject id, from the cache if the files have not changed."""
    if (arrays := recall(_cache_entry(atlas))) is None:
        arrays = _fetch(atlas)
        remember(_cache_entry(atlas), arrays)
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


def _fetch(atlas: str) -> dict[str, np.ndarray]:
    from nilearn.datasets import fetch_abide_pcp

    derivative, folder = _DERIVATIVES[atlas], _folder()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*input contained no data")
            fetched = fetch_abide_pcp(derivatives=[derivative], **_SELECTION)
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
