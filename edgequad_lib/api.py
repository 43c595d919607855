"""The functions and classes that the package exports."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.loading import Location, load_cohort
from edgequad_lib.experiments.grid import Verbosity, run_grid
from edgequad_lib.experiments.settings import check_names, is_unset, read_config
from edgequad_lib.experiments.stored_model import load_model
from edgequad_lib.files import runs_folder
from edgequad_lib.models.base import Network
from edgequad_lib.training.estimator import ConnectomeClassifier

__all__ = [
    "ConnectomeClassifier",
    "Network",
    "benchmark",
    "connectivity",
    "load_cohort",
    "load_model",
    "train",
]

Options = str | Mapping[str, Any] | None


def connectivity(
    cohort: Cohort, kind: str = "pearson", *, fit_on: Iterable[str] | None = None
) -> np.ndarray:
    """Return each subject's connectivity matrix.

    The edges of a flat region are 0; for ``tangent``, they are 0 in the covariance.

    Parameters
    ----------
    cohort : Cohort
    kind : {"pearson", "ledoit-wolf", "fisher-z", "partial", "tangent"}
        ``pearson`` equals ``np.corrcoef``; nilearn's "correlation" is ``ledoit-wolf``. ``fisher-z``
        has a zero diagonal. ``partial`` and ``tangent`` start from the Ledoit-Wolf covariance of
        the z-scored series; or, given matrices only, from ``0.9 C + 0.1 I``.
    fit_on : iterable of str, optional
        The ids of the training subjects. Required whenever something is learned: for ``tangent``,
        and for Ward or k-means parcels fitted on the group.

    Returns
    -------
    ndarray of float32, of shape (n_subjects, n_regions, n_regions)
    """
    return cohort.matrices(kind, fit_on=fit_on)


def train(
    dataset: Location | Cohort = "simulated",
    *,
    name: str | None = None,
    participants: Location | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    site_column: str | None = None,
    classes: Options = None,
    positive: str | None = None,
    data_options: Options = None,
    atlas: Location | None = None,
    parcels: str | None = None,
    connectivity: str = "pearson",
    model: Any = "edgequad",
    objective: str = "erm",
    recipe: str = "unified",
    epochs: int | None = None,
    patience: int | None = None,
    options: Options = None,
    tune: Options = None,
    protocol: str = "random",
    splits: Location | None = None,
    seeds: int | str | Sequence[int] | None = None,
    baselines: bool = True,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    out: Location | None = None,
    progress: Verbosity = True,
    **misspelt: Any,
) -> pd.DataFrame:
    """Fit one model on each split of a cohort, and store the fits. A rerun does what is missing.

    Parameters
    ----------
    dataset, name, participants, id_column, label_column, site_column
        As in :func:`load_cohort`. ``dataset`` may also be a loaded cohort.
    classes, positive, data_options, atlas, parcels
        As in :func:`load_cohort`.
    connectivity : str
        As in :func:`connectivity`.
    model : str or object
        A registered name; ``"package.module:factory"``; a torch module or its class; a
        scikit-learn classifier; or ``{"name": any of these}``.
    objective : {"erm", "coral", "irm", "groupdro", "vrex", "mixup"}
    recipe : {"unified", "own"}
        EdgeQuad's Table 7, or the model's published optimiser, batch, schedule and epochs.
    epochs, patience : int, optional
        Override the recipe. ``unified`` has 200 and 20; ``patience=0`` never stops early.
    options : str or mapping, optional
        Other hyperparameters, as in ``"rank=8,dropout=0.1"``.
    tune : str or mapping, optional
        ``"paper"``, or a grid such as ``"rank=2+4+8"``, searched on each validation part.
    protocol : {"random", "site-holdout", "leave-site-out"}
    splits : path, optional
        A table of ``seed, subject_id, part`` (and perhaps ``fold``) to use instead.
    seeds : int, str or list, optional
        By default 42, 1042, 2042, 3042 and 4042; only 42 for the two site protocols.
    baselines : bool
        Whether ``confounds`` and tangent ``logistic`` are fitted too, into ``baselines.csv``.
    device : {"auto", "cpu", "cuda"}
    workers : int, optional
        Local processes; by default one per core or GPU, as far as memory allows.
    scheduler : str, optional
        The address of a Dask scheduler to use instead.
    out : path, optional
        By default ``runs/<dataset>-<atlas>-<model>``.
    progress : bool or "fits"
        Whether the audit of the cohort and each finished fit are printed, or the fits alone.

    Returns
    -------
    DataFrame
        These fits' rows of ``scores.csv``. ``attrs["out"]`` is the folder.

    Raises
    ------
    InputError
        Before any fit, for a file or a setting that cannot be used.
    FitError
        After all fits, if some failed.
    """
    settings = dict(locals())
    check_names(settings.pop("misspelt"))
    del settings["progress"]
    return run_grid(settings | misspelt, progress=progress)


def benchmark(
    config: Location | Mapping[str, Any] | None = None,
    *,
    dry_run: bool = False,
    skip: Location | None = None,
    progress: Verbosity = True,
    **settings: Any,
) -> pd.DataFrame:
    """Fit every combination of some settings, on the same splits. A rerun does what is missing.

    Parameters
    ----------
    config : path or mapping, optional
        A YAML file of the settings of :func:`train`. Any but ``device``, ``workers``,
        ``scheduler`` and ``out`` may hold a list, as may each entry of ``options`` and
        ``data_options``. ``grids`` may list several grids, for which the other settings are the
        defaults. Each model takes the options and objectives that apply to it.
    dry_run : bool
        Check everything, fit nothing, and return a row per fit that says whether it is ``done``.
    skip : path, optional
        Another run's ``out``, or a published copy. A configuration that has all its fits there
        counts as done, and is not fitted again.
    progress : bool or "fits"
    **settings
        Take the place of the top-level settings in ``config``.

    Returns
    -------
    DataFrame
        As from :func:`train`. For a file, ``out`` is ``runs/<its name>`` by default.
    """
    check_names(settings)
    if config is None or isinstance(config, Mapping):
        merged = dict(config or {})
    else:
        path = Path(config)
        name = path.resolve().parent.name if path.stem == "config" else path.stem
        merged = {"out": runs_folder() / name} | read_config(path)
    merged |= {name: value for name, value in settings.items() if not is_unset(value)}
    return run_grid(merged, dry_run=dry_run, skip=skip, progress=progress)
