"""What the notebooks ``train``, ``study`` and ``benchmark`` need besides the exported functions.

They import public names only, so a copy that you have edited keeps working in later releases.
``scores`` is always what :func:`~edgequad_lib.train` or :func:`~edgequad_lib.benchmark` returned.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.loading import load_cohort
from edgequad_lib.errors import choose
from edgequad_lib.experiments.other_cohorts import score_external
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.settings import DATA, SETTINGS, collect
from edgequad_lib.files import runs_folder, shown, write_files
from edgequad_lib.options import parse_options
from edgequad_lib.reports import figures
from edgequad_lib.reports.figures import cohort_figure
from edgequad_lib.reports.summary import caption, summary_table
from edgequad_lib.spreadsheets import to_csv
from edgequad_lib.training.pipelines import searched, with_searched_atlases

__all__ = [
    "SETTINGS",
    "cohort_figure",
    "collect",
    "fits_figure",
    "parse_options",
    "runs_folder",
    "save_tables",
    "score_external",
    "searched",
    "shown",
    "summary",
    "take_cohort",
]


def take_cohort(settings: dict[str, Any]) -> Cohort:
    """Load the cohort that the settings describe, and take those settings out."""
    data = {name: settings.pop(name) for name in DATA if name in settings}
    return load_cohort(**with_searched_atlases(data, settings.get("tune")))


def fits_figure(scores: pd.DataFrame, name: str) -> Figure | None:
    """Draw some fits; None if they have nothing for that figure.

    ``name`` is ``epochs`` for a network's training, ``predictions`` for the ROC curves or a
    regression's predicted values, ``confusion``, or ``learning_curve``.
    """
    choose("figure", name, ("epochs", "predictions", "confusion", "learning_curve"))
    run, fit_ids = _run_of(scores), list(scores["fit_id"].unique())
    classified = bool(run.task(fit_ids[0]).classes)
    if name == "epochs":
        return figures.learning_curves(run, fit_ids)
    if name == "predictions":
        draw = figures.roc_curves if classified else figures.predicted_against_observed
        return draw(run, fit_ids)
    if name == "confusion":
        return figures.confusion(run, fit_ids) if classified else None
    return figures.learning_curve_chart(run)


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the test scores of some fits and their baselines, with an ``attrs["caption"]``."""
    run = _run_of(scores)
    table = summary_table(run)
    table.attrs["caption"] = caption(run)
    return table


def save_tables(folder: str | os.PathLike[str], tables: Mapping[str, pd.DataFrame | None]) -> None:
    """Write tables under their file names; None removes one. A file of your own is not replaced."""
    files = {name: None if table is None else to_csv(table) for name, table in tables.items()}
    write_files(Path(folder), files)


def _run_of(scores: pd.DataFrame) -> Run:
    return Run(scores.attrs["out"]).beside(scores["fit_id"])
