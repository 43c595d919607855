"""Reading what a run has written."""

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from safetensors import SafetensorError

from edgequad_lib import migrations
from edgequad_lib.cohorts.known_scans import KnownScans
from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.evaluation.task import Task, task_from
from edgequad_lib.experiments.jobs import CONFIGURATION, IDENTITY
from edgequad_lib.experiments.results import long_table, task_of_fit, with_roles
from edgequad_lib.experiments.store import Store
from edgequad_lib.experiments.tables import (
    CURVE_KEYS,
    FAILURE_COLUMNS,
    FIT_COLUMNS,
    PERMUTATION_COLUMNS,
    POOLED_KEYS,
    PREDICTION_TEXT,
    SCORE_KEYS,
    last_checkpoint,
    make_tables,
)
from edgequad_lib.spreadsheets import read_csv, to_csv

if TYPE_CHECKING:
    from edgequad_lib.training.predictor import Predictor

#: The columns that tell one cohort of a run from another.
COHORT = ("dataset", "atlas", "parcels")
_TEXT = (
    *("fit_id", *CONFIGURATION, "checkpoint", "part", "split", "held_out", "positive"),
    *("covariates", "chosen", "version", "cause", "target", "not_learned", "metric"),
)
#: The tables that are read, and the columns that each must have.
_REQUIRED = {
    "fits": FIT_COLUMNS,
    "scores": SCORE_KEYS,
    "baselines": SCORE_KEYS,
    "pooled": POOLED_KEYS,
    "failures": FAILURE_COLUMNS,
    "permutations": PERMUTATION_COLUMNS,
    "learning_curve": CURVE_KEYS,
}


class Run:
    """An ``out`` folder, or a published copy of one that keeps only its tables.

    ``results`` has every fit's scores in one long table. The report is drawn from it.

    The tables on disk lag behind a run that is still going, or was killed. Those that are given
    here cover every stored fit all the same, and ``remaining`` lists the rest.

    Attributes
    ----------
    out : Path

    Raises
    ------
    InputError
        If the folder holds no finished fit, or one of its tables is damaged.
    """

    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.out = Path(out)
        self.store = Store(self.out)
        with self.store.held_still():
            self._tables = {name: self._read(name) for name in _REQUIRED}
            self._listed = self.store.manifest() if self.has_fits else {}
        self._check_tables()
        if self.has_fits and set(self._listed) != set(self._tables["fits"]["fit_id"]):
            for name, table in make_tables(self.store).items():
                if name in _REQUIRED:  # through text, to have the types of a table that was read
                    self._tables[name] = read_csv(to_csv(table).encode(), _TEXT)
        if self._tables["fits"].empty:
            raise InputError(
                f"{self.out} holds no finished fit. Give the out folder of a run; "
                "if that run was cut short, start it again to finish it."
            )
        if self.outdated:
            warnings.warn(f"{self.out}: {self.outdated}", stacklevel=2)

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each fit and kind of scored subject, baselines included.

        It has the columns of ``fits``, and then ``subjects``, their number ``n`` and the scores.
        ``subjects`` is ``validation`` or ``test``. Under ``site-holdout`` it is also ``id`` (seen
        sites), ``ood`` (the unseen site) and ``mixed`` (both, each under its own checkpoint),
        which has only the scores that are means over subjects.

        Five flags give a fit's role: it ``reads_scans``; it reads them ``with_covariates``; its
        targets were ``shuffled``; it has the reference's model and input, ``like_reference``; or
        it is a ``usual_baseline``, even if it was asked for.
        """
        return long_table(self.fits, self.scores)

    @cached_property
    def fits(self) -> pd.DataFrame:
        """Each fit's settings, split, sizes and timing, baselines included."""
        return self._tables["fits"]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """``scores.csv`` and ``baselines.csv``, with each fit's ``baseline`` and ``split``."""
        tables = [self._tables[name] for name in ("scores", "baselines") if len(self._tables[name])]
        return pd.concat(tables).merge(self.fits[["fit_id", "baseline", "split"]], on="fit_id")

    @cached_property
    def pooled(self) -> pd.DataFrame:
        """Scores of each seed's folds taken together; empty where there are no folds."""
        pooled = self._tables["pooled"]
        return pooled if len(pooled) else pd.DataFrame(columns=[*POOLED_KEYS, *self.task().metrics])

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The fits that failed, with their ``cause``."""
        return self._tables["failures"]

    @cached_property
    def permutations(self) -> pd.DataFrame:
        """Each configuration's permutation test, with its ``p``; empty if none was asked for."""
        return self._tables["permutations"]

    @cached_property
    def learning_curve(self) -> pd.DataFrame:
        """Test scores by ``train_size``, a row for each refit; empty if none was asked for."""
        return self._tables["learning_curve"]

    @cached_property
    def remaining(self) -> pd.DataFrame:
        """The fits that were asked for, but are neither stored nor failed."""
        ended = {*self._tables["fits"]["fit_id"], *self._tables["failures"]["fit_id"]}
        rows = [
            {"fit_id": fit_id, **entry["labels"], "baseline": entry["baseline"]}
            for fit_id, entry in self._listed.items()
            if fit_id not in ended and not self.store.has(fit_id)
        ]
        return pd.DataFrame(rows, columns=["fit_id", *IDENTITY, "baseline"])

    def task(self, fit_id: str | None = None) -> Task:
        """Return the task of a fit, or of the first. A published folder names no classes."""
        fit = self.fits.iloc[0] if fit_id is None else self.fits.set_index("fit_id").loc[fit_id]
        record = self.store.record(fit_id or fit["fit_id"])
        return task_from(record) if record else task_of_fit(fit)

    def beside(self, fit_ids: Iterable[str]) -> "Run":
        """Return a run of only some fits, and of the baselines on their splits."""
        fits, subset = self.fits, copy(self)
        asked = fits["fit_id"].isin(list(fit_ids))
        alike = among(fits, fits[asked], [*COHORT, "split"])
        usual = with_roles(fits)["usual_baseline"]
        subset.fits = fits.assign(baseline=~asked)[asked | (usual & alike)]
        flags = subset.fits[["fit_id", "baseline"]]
        subset.scores = self.scores.drop(columns="baseline").merge(flags, on="fit_id")
        subset.results = long_table(subset.fits, subset.scores)
        for name, key in [
            ("pooled", [*CONFIGURATION, "seed"]),
            ("learning_curve", IDENTITY),
            ("permutations", CONFIGURATION),
            ("remaining", CONFIGURATION),
        ]:
            table = getattr(self, name)
            setattr(subset, name, table[among(table, subset.fits, key)])
        return subset

    @property
    def cohorts(self) -> dict[tuple[str, ...], dict[str, Any]]:
        """Each ``cohort``, by its dataset, atlas and parcels. A published folder describes none."""
        stored = self.fits[self.fits["fit_id"].isin(list(self._listed))]
        firsts = stored.groupby(list(COHORT), sort=False)["fit_id"].first()
        return dict(zip(firsts.index, map(self.cohort, firsts), strict=True))

    @property
    def has_fits(self) -> bool:
        """Whether the fits themselves are here, which all methods below need."""
        return (self.out / "fits").is_dir()

    def record(self, fit_id: str) -> dict[str, Any]:
        """Return a fit's ``fit.json``: its full configuration, package versions and scores."""
        if (record := self.store.record(fit_id)) is None:
            raise self._damaged(fit_id)
        return migrations.record(record, lambda: self.epochs(fit_id))

    def cohort(self, fit_id: str) -> dict[str, Any]:
        """Describe a fit's cohort.

        The keys are ``classes``, ``simulated``, ``notes``, ``excluded``, ``warnings``, ``unused``,
        ``include``, ``group_column`` and ``target_column``, as in a cohort, and ``audit``, which
        lists the audit's warnings. ``ties`` has the causes of the groups that were found,
        ``left_out`` the regions that no model read, and ``columns`` each column's type.
        """
        return self._cohort(self.record(fit_id)["data"])

    def subjects(self, fit_id: str) -> pd.DataFrame:
        """Return the subjects of a fit's cohort, indexed by id.

        The columns are ``label`` or ``target``, ``site``, the ``sha256`` of the scans, and where
        they are known ``group``, ``age``, ``sex`` and ``motion``.
        """
        record = self.record(fit_id)
        path = self.store.cohort_path(record["data"])
        text = ("subject_id", "label", "site", "group", "sha256")
        table = self._read_whole(path, text, ("subject_id", "site", "sha256"))
        if len(table) != record["n_subjects"]:
            raise self._damaged_table(path)
        return table.set_index("subject_id")

    def known_scans(self, fit_id: str) -> KnownScans | None:
        """Return the fingerprints of a fit's cohort, if they were stored."""
        path = self.store.cohort_path(self.record(fit_id)["data"]).with_suffix(".safetensors")
        try:
            return KnownScans.from_bytes(path.read_bytes()) if path.exists() else None
        except (SafetensorError, TypeError) as error:
            raise self._damaged_table(path) from error

    def split(self, fit_id: str) -> pd.DataFrame:
        """Return a fit's ``seed, fold, subject_id, part``."""
        return read_csv(self.files(fit_id, "split.csv")["split.csv"], ("subject_id",))

    def predictions(self, fit_id: str) -> pd.DataFrame:
        """Return a fit's rows of ``predictions.csv``, with each subject's ``site``."""
        table = read_csv(self.files(fit_id, "predictions.csv")["predictions.csv"], PREDICTION_TEXT)
        return last_checkpoint(table).join(self.subjects(fit_id)["site"], on="subject_id")

    def epochs(self, fit_id: str) -> pd.DataFrame:
        """Return a fit's epoch log, which is empty for a model that is no network."""
        files = self.files(fit_id, "epochs.csv")
        return read_csv(files["epochs.csv"], ("atlas",)) if files else pd.DataFrame()

    def predictor(
        self, fit_id: str, model: object = None, device: str = "cpu", connectivity: object = None
    ) -> "Predictor":
        """Return a fit's predictor. The other arguments are as in ``load_model``."""
        from edgequad_lib.training.predictor import Predictor  # reading tables needs no torch

        if not (files := self.files(fit_id, "predictor.json", "predictor.safetensors")):
            raise InputError(
                f"{self.record(fit_id)['labels']['model']} is a scikit-learn estimator, which can "
                f"be stored only as a pickle, so {self.out} has its scores and predictions alone. "
                "Fit it yourself on edgequad_lib.connectivity(cohort)."
            )
        return Predictor.load(files, model, device, self.out, connectivity)

    def files(self, fit_id: str, *names: str) -> dict[str, bytes]:
        """Return the content of those of the named files that a fit has, checked for damage."""
        if (files := self.store.files(fit_id, names)) is None:
            raise self._damaged(fit_id)
        return files

    def _cohort(self, digest: str) -> dict[str, Any]:
        path = self.store.cohort_path(digest).with_suffix(".json")
        try:
            return migrations.cohort(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError, KeyError) as error:
            raise self._damaged_table(path) from error

    def _read(self, name: str) -> pd.DataFrame:
        path = self.out / f"{name}.csv"
        if not path.exists():
            return pd.DataFrame(columns=_REQUIRED[name])
        return self._read_whole(path, _TEXT, _REQUIRED[name])

    def _read_whole(self, path: Path, text: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
        """Read a table, unless it was cut within a line or lacks one of ``columns``."""
        try:
            content = path.read_bytes()
            table = migrations.table(path.stem, read_csv(content, text))
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged_table(path) from error
        if not content.endswith(b"\n") or not set(columns) <= set(table):
            raise self._damaged_table(path)
        return table

    def _check_tables(self) -> None:
        """Notice a table that has lost whole lines, by comparing it with the others."""
        fits, pooled = self._tables["fits"], self._tables["pooled"]
        scores = pd.concat([self._tables[n][["fit_id", "part"]] for n in ("scores", "baselines")])
        if not scores["fit_id"].isin(fits["fit_id"]).all():
            raise self._damaged_table(self.out / "fits.csv")
        # A fit's test score is its last row, so a cut anywhere in its rows loses that one.
        unscored = fits[~fits["fit_id"].isin(scores.loc[scores["part"] == "test", "fit_id"])]
        if len(unscored):
            name = "baselines.csv" if unscored["baseline"].all() else "scores.csv"
            raise self._damaged_table(self.out / name)
        key = [*CONFIGURATION, "seed"]
        folds = fits[fits.duplicated(key)]
        if self.has_fits and not among(folds, pooled[pooled["part"] == "test"], key).all():
            raise self._damaged_table(self.out / "pooled.csv")

    @cached_property
    def outdated(self) -> str:
        """Why the stored scores must not be used; empty if nothing is known against them."""
        for digest in {entry["data"] for entry in self._listed.values()}:
            with suppress(InputError):  # a damaged description is reported where it is needed
                if reason := self._cohort(digest)["outdated"]:
                    return str(reason)
        return ""

    def _damaged_table(self, path: Path) -> InputError:
        if self.has_fits:
            return InputError(f"{path} is damaged. Repeat the run, which rewrites it.")
        return InputError(
            f"{path} is damaged, or is not EdgeQuad's. Restore it from a copy, "
            "or publish the runs again, to a new folder."
        )

    def _damaged(self, fit_id: str) -> InputError:
        if not self.has_fits:
            return InputError(f"{self.out} holds tables only. Give the run's own out folder.")
        return InputError(
            f"The fit {self.store.folder(fit_id)} is missing or damaged. "
            "Repeat the run, which redoes only such fits."
        )


def chosen_fits(run: Run, **which: Any) -> pd.DataFrame:
    """Return the rows of ``run.fits`` of one configuration, picked by values of their columns.

    A baseline is picked only if nothing else matches. A value of None picks nothing out.
    ``name`` stands for the ``dataset`` column, as it does when training.
    """
    fits, which = run.fits, {"dataset": which.pop("name", None)} | which
    for name, value in which.items():
        column = fits[choose("column", name, ("fit_id", *IDENTITY))].astype(str)
        if value is not None:
            fits = fits[column == choose(f"{name} in {run.out}", str(value), column.unique())]
    if not fits["baseline"].all():
        fits = fits[~fits["baseline"]]
    if varying := [name for name in CONFIGURATION if fits[name].nunique() > 1]:
        choices = "; ".join(f"{name} ({some(map(repr, fits[name].unique()))})" for name in varying)
        raise InputError(f"{run.out} holds several configurations. Choose one by {choices}.")
    return fits


def among(rows: pd.DataFrame, others: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Mark the rows whose values in these columns occur in ``others``."""
    known = set(others[list(columns)].itertuples(index=False))
    found = [row in known for row in rows[list(columns)].itertuples(index=False)]
    return pd.Series(found, rows.index, dtype=bool)
