"""The functions that the package exports, other than ``load_cohort`` and ``load_model``."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.measures import UserMeasure
from edgequad_lib.experiments.grid import run_grid
from edgequad_lib.experiments.settings import (
    SETTINGS,
    Location,
    Verbosity,
    as_typed,
    overridden,
    read_config,
)
from edgequad_lib.files import runs_folder

_Function = TypeVar("_Function", bound=Callable[..., Any])


def connectivity(
    cohort: Cohort, kind: str | UserMeasure = "pearson", *, fit_on: Iterable[str] | None = None
) -> np.ndarray:
    """Return each subject's connectivity matrix.

    The edges of a flat region are 0; for ``tangent``, they are 0 in the covariance.

    Parameters
    ----------
    cohort : Cohort
    kind : {"pearson", "ledoit-wolf", "fisher-z", "partial", "tangent", "whitened-root"} or callable
        ``pearson`` equals ``np.corrcoef``; nilearn's "correlation" is ``ledoit-wolf``. ``fisher-z``
        has a zero diagonal. ``partial`` and ``tangent`` start from the Ledoit-Wolf covariance of
        the z-scored series; or, given matrices only, from ``0.9 C + 0.1 I``. Your own function,
        or its ``package.module:function``, maps a (n_volumes, n_regions) series to a matrix.
    fit_on : iterable of str, optional
        The ids of the training subjects. Required whenever something is learned: for ``tangent``
        and ``whitened-root``, and for Ward or k-means parcels fitted on the group.

    Returns
    -------
    ndarray of float32, of shape (n_subjects, n_regions, n_regions)

    Examples
    --------
    >>> from edgequad_lib import connectivity, load_cohort
    >>> cohort = load_cohort("simulated", atlas="custom12", data_options="n_subjects=20")
    >>> connectivity(cohort).shape
    (20, 12, 12)
    >>> connectivity(cohort, "tangent", fit_on=cohort.subjects.index[:15]).shape
    (20, 12, 12)
    """
    return cohort.matrices(kind, fit_on=fit_on)


def _shows_settings(function: _Function) -> _Function:
    """List each setting as a function's keyword, for ``help``, Jupyter and the reference."""
    signature = inspect.signature(function)
    dataset, progress, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in SETTINGS
        if name != dataset.name
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[dataset, *keywords, progress])
    entries = "".join(f"{name}\n    {meaning}\n" for name, meaning in SETTINGS.items())
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("**settings\n", entries)
    return function


@_shows_settings
def train(
    dataset: Location | Cohort = "simulated", *, progress: Verbosity = True, **settings: Any
) -> pd.DataFrame:
    """Fit one model on each split of a cohort, and store the fits. A rerun does what is missing.

    The settings are those of ``edgequad train``. In Python, ``dataset`` may also be a loaded
    cohort, and ``protocol`` a scikit-learn splitter. ``model`` may be a torch module or its class,
    a scikit-learn estimator, or ``{"name": any of these}``. Whatever is written ``a=1,b=2`` may be
    a dictionary. None asks for a setting's default.

    Parameters
    ----------
    **settings
    progress : bool or "fits"
        Whether the audit of the cohort and the progress of the fits are shown, or the fits alone.

    Returns
    -------
    DataFrame
        These fits' rows of ``scores.csv``. ``attrs["out"]`` is the folder, which is
        ``runs/<dataset>-<atlas>-<model>`` by default.

    Raises
    ------
    InputError
        Before any fit, for a file or a setting that cannot be used.
    FitError
        After all fits, if some failed.

    Examples
    --------
    >>> from edgequad_lib import train
    >>> small = {"atlas": "custom12", "data_options": "n_subjects=40"}
    >>> scores = train("simulated", model="logistic", seeds=[1, 2], progress=False, **small)
    >>> scores[["seed", "part", "n"]]
       seed        part  n
    0     1  validation  4
    1     1        test  8
    2     2  validation  4
    3     2        test  8
    """
    return run_grid({"dataset": dataset, **settings}, progress=progress)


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
        Take the place of the same settings in ``config``, within its ``grids`` too.

    Returns
    -------
    DataFrame
        As from :func:`train`. For a file, ``out`` is ``runs/<its name>`` by default.

    Examples
    --------
    >>> from edgequad_lib import benchmark
    >>> grid = {"model": ["logistic", "svm"], "connectivity": ["pearson", "partial"], "seeds": 1}
    >>> planned = benchmark(grid, atlas="custom12", baselines=False, dry_run=True, progress=False)
    >>> planned[["connectivity", "model", "done"]]
      connectivity     model   done
    0      pearson  logistic  False
    1      pearson       svm  False
    2      partial  logistic  False
    3      partial       svm  False
    """
    if config is None or isinstance(config, Mapping):
        merged = dict(config or {})
    else:
        path = Path(as_typed(config))
        name = path.resolve().parent.name if path.stem == "config" else path.stem
        merged = {"out": runs_folder() / name} | read_config(path)
    return run_grid(overridden(merged, settings), dry_run=dry_run, skip=skip, progress=progress)
