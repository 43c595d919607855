"""Reading what a run has written."""

import json
import os
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from edgequad_lib.errors import InputError
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.store import Store
from edgequad_lib.experiments.tables import POOLED_COLUMNS, PREDICTION_TEXT, last_checkpoint
from edgequad_lib.spreadsheets import read_csv
from edgequad_lib.training.predictor import Predictor

_TEXT = (
    *("fit_id", *CONFIGURATION, "checkpoint", "part"),
    *("split", "held_out", "positive", "covariates", "chosen", "version", "cause"),
)


class Run:
    """An ``out`` folder, or a published copy of one that keeps only its tables.

    Attributes
    ----------
    out : Path
    """

    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.out = Path(out)
        self.store = Store(self.out)
        if not (self.out / "fits.csv").is_file():
            raise InputError(
                f"{self.out} holds no finished fit. Give the out folder of a run; "
                "if that run was cut short, start it again to finish it."
            )

    @cached_property
    def fits(self) -> pd.DataFrame:
        """Each fit's settings, split, sizes and timing, baselines included."""
        return self._table("fits")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """``scores.csv`` and ``baselines.csv``, with each fit's ``baseline`` and ``split``."""
        names = [name for name in ("scores", "baselines") if (self.out / f"{name}.csv").exists()]
        tables = [table for table in map(self._table, names) if len(table)]
        return pd.concat(tables).merge(self.fits[["fit_id", "baseline", "split"]], on="fit_id")

    @cached_property
    def pooled(self) -> pd.DataFrame:
        """Scores of each seed's folds taken together; empty where there are no folds."""
        exists = (self.out / "pooled.csv").exists()
        return self._table("pooled") if exists else pd.DataFrame(columns=POOLED_COLUMNS)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The fits that failed, with their ``cause``."""
        exists = (self.out / "failures.csv").exists()
        return self._table("failures") if exists else pd.DataFrame(columns=["fit_id", "cause"])

    def beside(self, fit_ids: Iterable[str]) -> "Run":
        """Return a view of some fits and the baselines on their splits, without the others."""
        fits, view = self.fits, copy(self)
        asked = fits["fit_id"].isin(list(fit_ids))
        tangent = (fits["model"] == "logistic") & (fits["connectivity"] == "tangent")
        usual = (tangent | (fits["model"] == "confounds")) & (fits["options"] == "")
        alike = _among(fits, fits[asked], ["dataset", "atlas", "parcels", "split"])
        view.fits = fits.assign(baseline=~asked)[asked | (usual & alike)]
        flags = view.fits[["fit_id", "baseline"]]
        view.scores = self.scores.drop(columns="baseline").merge(flags, on="fit_id")
        view.pooled = self.pooled[_among(self.pooled, view.fits, [*CONFIGURATION, "seed"])]
        return view

    @property
    def has_fits(self) -> bool:
        """Whether the fits themselves are here, which all methods below need."""
        return (self.out / "fits").is_dir()

    def record(self, fit_id: str) -> dict[str, Any]:
        """Return a fit's ``fit.json``: its full configuration, package versions and scores."""
        if (record := self.store.record(fit_id)) is None:
            raise self._damaged(fit_id)
        return record

    def cohort(self, fit_id: str) -> dict[str, Any]:
        """Return the ``classes``, ``notes`` and ``excluded`` subjects of a fit's cohort."""
        path = self.store.cohort_path(self.record(fit_id)["data"])
        return json.loads(path.with_suffix(".json").read_bytes())

    def subjects(self, fit_id: str) -> pd.DataFrame:
        """Return the subjects of a fit's cohort, indexed by id."""
        path = self.store.cohort_path(self.record(fit_id)["data"])
        return read_csv(path, ("subject_id", "label", "site", "sha256")).set_index("subject_id")

    def split(self, fit_id: str) -> pd.DataFrame:
        """Return a fit's ``seed, fold, subject_id, part``."""
        return read_csv(self._files(fit_id, "split.csv")["split.csv"], ("subject_id",))

    def predictions(self, fit_id: str) -> pd.DataFrame:
        """Return ``subject_id, part, label, p_<class>, site`` under the fit's last checkpoint."""
        table = read_csv(self._files(fit_id, "predictions.csv")["predictions.csv"], PREDICTION_TEXT)
        return last_checkpoint(table).join(self.subjects(fit_id)["site"], on="subject_id")

    def epochs(self, fit_id: str) -> pd.DataFrame:
        """Return a fit's epoch log, which is empty for a model that is no network."""
        files = self._files(fit_id, "epochs.csv")
        return read_csv(files["epochs.csv"], ("atlas",)) if files else pd.DataFrame()

    def predictor(self, fit_id: str, model: object = None, device: str = "cpu") -> Predictor:
        """Return a fit's predictor. ``model`` is as in :func:`edgequad_lib.load_model`."""
        if not (files := self._files(fit_id, "predictor.json", "predictor.safetensors")):
            raise InputError(
                f"{self.record(fit_id)['labels']['model']} is a scikit-learn estimator, which can "
                f"be stored only as a pickle, so {self.out} has its scores and predictions alone. "
                "Fit it yourself on edgequad_lib.connectivity(cohort)."
            )
        return Predictor.load(files, model, device)

    def _table(self, name: str) -> pd.DataFrame:
        path = self.out / f"{name}.csv"
        try:
            return read_csv(path, _TEXT)
        except ValueError as error:
            raise InputError(f"{path} is damaged. Repeat the run, which rewrites it.") from error

    def _files(self, fit_id: str, *names: str) -> dict[str, bytes]:
        if (files := self.store.files(fit_id, names)) is None:
            raise self._damaged(fit_id)
        return files

    def _damaged(self, fit_id: str) -> InputError:
        return InputError(
            f"The fit {self.store.folder(fit_id)} is missing or damaged. "
            "Repeat the run, which redoes only such fits."
        )


def _among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Mark the rows whose values in these columns occur in ``others``."""
    known = set(others[columns].itertuples(index=False))
    found = [row in known for row in rows[columns].itertuples(index=False)]
    return pd.Series(found, rows.index, dtype=bool)
