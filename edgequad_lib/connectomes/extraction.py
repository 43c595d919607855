"""A preprocessed image becomes denoised regional time series, through nilearn."""

import re
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import pandas as pd

from edgequad_lib.connectomes.label_images import LabelImage
from edgequad_lib.errors import InputError
from edgequad_lib.options import Positive

#: Arguments of nilearn's ``load_confounds``. The last four are its own named strategies.
STRATEGIES: dict[str, dict[str, Any]] = {
    "paper": {"strategy": ("motion", "wm_csf"), "motion": "basic", "wm_csf": "basic"},
    "motion": {"strategy": ("motion",), "motion": "basic"},
    "none": {"strategy": ()},
    "simple": {"strategy": ("high_pass", "motion", "wm_csf"), "motion": "full", "wm_csf": "basic"},
    "scrubbing": {
        "strategy": ("high_pass", "motion", "wm_csf", "scrub"),
        "motion": "full",
        "wm_csf": "full",
    },
    "compcor": {"strategy": ("high_pass", "motion", "compcor"), "motion": "full"},
    "ica_aroma": {"strategy": ("high_pass", "wm_csf", "ica_aroma"), "wm_csf": "basic"},
}
#: Begins each of a cohort's notes on what was done to the series. A methods text quotes them.
PREPROCESSING = "Preprocessing: "
_REGRESSORS = {
    "paper": "six motion parameters and the mean white-matter and CSF signals",
    "motion": "six motion parameters",
    "none": "",
}


@dataclass(frozen=True, kw_only=True)
class Denoising:
    """What is removed from the regional series.

    Attributes
    ----------
    denoise : str
        ``paper`` regresses out six motion parameters and the mean white-matter and CSF signals;
        ``motion`` only the former; ``none`` nothing. The others are nilearn's strategies.
    global_signal : bool
        Also regress out the global signal.
    scrub : float, optional
        Drop volumes whose framewise displacement exceeds this, in mm, and the stretches of fewer
        than five volumes that remain between them.
    low_pass, high_pass : float, optional
        Butterworth cut-offs, in Hz. With scrubbing, the high-pass filter is a regression on
        cosines instead, in every run alike.
    detrend : bool
        Remove a linear trend.
    """

    denoise: Literal["paper", "motion", "none", "simple", "scrubbing", "compcor", "ica_aroma"] = (
        "paper"
    )
    global_signal: bool = False
    scrub: Positive | None = None
    low_pass: Positive | None = None
    high_pass: Positive | None = None
    detrend: bool = False

    def __post_init__(self) -> None:
        if self.low_pass and self.high_pass and self.high_pass >= self.low_pass:
            raise InputError("high_pass must be below low_pass, as in high_pass=0.01,low_pass=0.1.")

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of nilearn's ``load_confounds``."""
        arguments = dict(STRATEGIES[self.denoise])
        if self.global_signal:
            arguments["strategy"] += ("global_signal",)
        if self.scrub is not None:
            arguments["fd_threshold"] = self.scrub
            if "scrub" not in arguments["strategy"]:
                arguments["strategy"] += ("scrub",)
                arguments["std_dvars_threshold"] = np.inf
        return arguments

    def describe(self) -> str:
        """Say what is removed, in sentences for a methods section.

        >>> Denoising(denoise="motion", low_pass=0.1).describe()
        'We regressed out six motion parameters. The series were low-pass filtered at 0.1 Hz.'
        """
        of_strategy = f"the confounds of nilearn's strategy {self.denoise}"
        regressors = [_REGRESSORS.get(self.denoise, of_strategy)]
        regressors += ["the global signal"] * self.global_signal + ["a linear trend"] * self.detrend
        sentences = [f"We regressed out {', and '.join(filter(None, regressors)) or 'nothing'}."]
        if self.scrub is not None:
            sentences.append(
                f"Volumes with a framewise displacement above {self.scrub:g} mm were dropped, as "
                "were stretches of fewer than five volumes between them."
            )
        if self.high_pass:
            how = ", by a regression on cosines" if self.regresses_cosines else ""
            sentences.append(f"The series were high-pass filtered at {self.high_pass:g} Hz{how}.")
        if self.low_pass:
            sentences.append(f"The series were low-pass filtered at {self.low_pass:g} Hz.")
        return " ".join(sentences)

    @property
    def regresses_cosines(self) -> bool:
        """Whether the high-pass filter is a regression on cosines, which needs no gap filled.

        A Butterworth filter would spread whatever fills a long gap over the volumes that are kept.
        Runs without a gap are treated alike, so that the filter does not depend on motion.
        """
        return bool(self.high_pass) and "scrub" in self.arguments()["strategy"]


def current_name(column: str) -> str:
    """Return what fMRIPrep has called a confound since version 1.2.

    >>> [current_name(name) for name in ("X", "RotX", "WhiteMatter", "aCompCor00", "csf")]
    ['trans_x', 'rot_x', 'white_matter', 'a_comp_cor_00', 'csf']
    """
    if column in ("X", "Y", "Z"):
        return f"trans_{column.lower()}"
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=CompCor)(?=\d)", "_", column)
    return words.lower()


def confounds_of(
    table: Path, denoising: Denoising
) -> tuple[pd.DataFrame | None, np.ndarray | None]:
    """Return the regressors in an fMRIPrep confounds file, and the volumes to keep (None for all).

    ``denoise=ica_aroma`` assumes that the image is fMRIPrep's ``desc-smoothAROMAnonaggr``.
    """
    from nilearn.interfaces.fmriprep import load_confounds

    try:
        with TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # what they warn of is checked by the caller
            image = _stage_for_nilearn(table, Path(folder), denoising)
            confounds, kept = load_confounds(str(image), **denoising.arguments())
    except (ValueError, KeyError, IndexError, TypeError, OSError) as error:
        cause = " ".join(str(error).split())[:240]
        if "json file" in cause:
            cause = f"CompCor needs {table.with_suffix('.json').name}"
        raise InputError(
            f"lacks the confounds for denoise={denoising.denoise} ({cause}). "
            "Choose another with the data option denoise."
        ) from error
    if confounds is None or confounds.empty or (kept is not None and not len(kept)):
        return None, kept
    if gaps := list(confounds.columns[confounds.isna().any()]):
        raise InputError(f"has a confounds file with missing values in {gaps[0]}.")
    return confounds, kept


def _stage_for_nilearn(table: Path, folder: Path, denoising: Denoising) -> Path:
    """Copy a confounds file into an empty folder, and return the image name that finds it there.

    nilearn takes an image's name and searches for the confounds itself. Among a subject's own
    files, that search can find none or several.
    """
    if table.suffix != ".tsv":  # an image, beside which nilearn is to search
        return table if table.suffix == ".gz" else Path(f"{table}.gz")
    copy = folder / "sub-1_desc-confounds_timeseries.tsv"
    cells = pd.read_csv(table, sep="\t", dtype=str, keep_default_na=False)
    cells.rename(columns=current_name).to_csv(copy, sep="\t", index=False)
    if table.with_suffix(".json").is_file():
        shutil.copyfile(table.with_suffix(".json"), copy.with_suffix(".json"))
    kind = "smoothAROMAnonaggr" if denoising.denoise == "ica_aroma" else "preproc"
    return folder / f"sub-1_desc-{kind}_bold.nii.gz"


def average_regions(bold: Any, atlas: LabelImage, mask: Any = None) -> np.ndarray:
    """Average a 4D image's voxels within each region, and within the mask if one is given.

    Returns
    -------
    ndarray of shape (n_volumes, n_regions)
        Always as wide as the atlas: a region that the image does not cover is all zeros.
    """
    from nilearn.image import get_data, new_img_like, resample_img
    from nilearn.regions import img_to_signals_labels

    def on_grid(image: Any) -> Any:
        if image.shape == bold.shape[:3] and np.allclose(image.affine, bold.affine):
            return image
        return resample_img(image, bold.affine, bold.shape[:3], interpolation="nearest")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about uncovered regions, which the audit reports
        try:
            volume = get_data(on_grid(atlas.image))
            volume = volume if mask is None else volume * (get_data(on_grid(mask)) > 0)
        except ValueError:  # nilearn refuses two fields of view that do not meet
            volume = np.zeros(1)
        if not volume.any():
            raise InputError(f"does not overlap {atlas.name}. Are they in the same space?")
        regions = new_img_like(bold, volume.astype(np.int32))
        signals, labels, *_ = img_to_signals_labels(bold, regions)
    series = np.zeros((bold.shape[3], len(atlas.labels)))
    series[:, np.searchsorted(atlas.labels, labels)] = signals
    return series


def denoise(
    series: np.ndarray,
    confounds: pd.DataFrame | None,
    kept: np.ndarray | None,
    denoising: Denoising,
    seconds: float | None,
) -> np.ndarray:
    """Filter, censor, regress and z-score (n_volumes, n_regions) series. Flat columns stay 0.

    ``seconds`` is the repetition time, which only filtering needs.
    """
    from nilearn.signal import clean

    if cutoffs := [hertz for hertz in (denoising.low_pass, denoising.high_pass) if hertz]:
        if not seconds:
            raise InputError(
                "has no repetition time, which filtering needs. Set the data option t_r."
            )
        if max(cutoffs) >= 0.5 / seconds:
            raise InputError(
                f"has a volume every {seconds:g} s, so a filter must stay below "
                f"{0.5 / seconds:.3g} Hz. Lower low_pass or high_pass."
            )
    varies = np.ptp(series if kept is None else series[kept], axis=0) > 0
    if not varies.any():
        raise InputError("has no signal in any region.")
    signals = series[:, varies]
    regressors = None if confounds is None else np.asarray(confounds)
    high_pass = denoising.high_pass
    if denoising.regresses_cosines and high_pass and seconds:
        cosines = _cosines(len(series), seconds, high_pass)
        regressors = cosines if regressors is None else np.hstack([regressors, cosines])
        regressors, high_pass = regressors if regressors.size else None, None
    try:
        if (denoising.low_pass or high_pass) and kept is not None and seconds:
            signals = _interpolate_censored(signals, kept, seconds)
            if regressors is not None:
                regressors = _interpolate_censored(regressors, kept, seconds)
            kept = kept - kept[0]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cleaned = clean(
                signals,
                detrend=denoising.detrend,
                standardize="zscore_sample",
                sample_mask=kept,
                confounds=regressors,
                low_pass=denoising.low_pass,
                high_pass=high_pass,
                t_r=seconds if cutoffs else None,
                extrapolate=False,
            )
    except ValueError as error:  # such as a run that is shorter than the filter
        raise InputError(f"cannot be denoised: {error}") from error
    full = np.zeros((len(cleaned), series.shape[1]), dtype=np.float32)
    full[:, varies] = cleaned
    return full


def degrees_of_freedom(
    n_volumes: int, n_kept: int, n_regressors: int, denoising: Denoising, seconds: float
) -> float:
    """Return about how many independent values a series has left after ``denoise``.

    A filter keeps only the share of them that its band has of all frequencies.

    Examples
    --------
    >>> round(degrees_of_freedom(150, 150, 36, Denoising(high_pass=0.01, low_pass=0.08), 2.0))
    6
    """
    nyquist = 0.5 / seconds
    below_low_pass = n_kept * min(denoising.low_pass / nyquist, 1) if denoising.low_pass else n_kept
    # The cosines span the whole run, however much of it is censored.
    filtered = n_volumes if denoising.regresses_cosines else n_kept
    below_high_pass = filtered * denoising.high_pass / nyquist if denoising.high_pass else 0
    return below_low_pass - below_high_pass - n_regressors


def _cosines(n_volumes: int, seconds: float, high_pass: float) -> np.ndarray:
    """Return the discrete cosines up to a frequency, a column each, without the constant."""
    orders = np.arange(1, int(2 * n_volumes * seconds * high_pass) + 1)
    return np.cos(np.pi * np.outer(np.arange(n_volumes) + 0.5, orders) / n_volumes)


def _interpolate_censored(values: np.ndarray, kept: np.ndarray, seconds: float) -> np.ndarray:
    """Cut off the censored volumes at both ends, and fill those between by a cubic spline.

    A filter needs evenly spaced volumes, and spreads each one into its neighbours, so no censored
    value may reach it. nilearn (0.14) means to do this itself, but misses some censored volumes.
    """
    from scipy.interpolate import CubicSpline

    censored = np.setdiff1d(np.arange(kept[0], kept[-1]), kept)
    filled = values.copy(order="K")
    filled[censored] = CubicSpline(kept * seconds, values[kept])(censored * seconds)
    return filled[kept[0] : kept[-1] + 1]
