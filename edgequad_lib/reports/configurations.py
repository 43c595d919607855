"""A run's fits as configurations: their test scores, and the names that tell them apart.

A configuration is one choice of dataset, atlas, model, options and protocol. It has a fit for each
seed and fold.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from edgequad_lib.evaluation.metrics import MEANS_OVER_SUBJECTS
from edgequad_lib.evaluation.splits import SMALLEST_SITE
from edgequad_lib.evaluation.task import Task
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.results import task_of_fit, with_subjects
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.tables import without_idle_r
from edgequad_lib.reports.formats import METRICS, Metric, counted, span

#: The column of ``Run.results`` that marks the model of ``report --reference``, if there is one.
UNDER_TEST = "under_test"


def task_of_fits(fits: pd.DataFrame) -> Task:
    """Return the kind of task of the first of some fits."""
    return task_of_fit(fits.iloc[0])


def fit_scores(run: Run, subjects: str = "test") -> pd.DataFrame:
    """Return the rows of ``Run.results`` for one kind of subject. Every fit has one for test."""
    return run.results[run.results["subjects"] == subjects].reset_index(drop=True)


def pooled_scores(run: Run, subjects: str) -> pd.DataFrame:
    """Return the scores of each seed's folds together, for one kind of subject."""
    pooled = with_subjects(run.pooled)
    return without_idle_r(pooled[pooled["subjects"] == subjects], run.fits)


def without_small_sites(fits: pd.DataFrame) -> pd.DataFrame:
    """Drop the fits whose held-out site is too small for its score to enter a test.

    Every site weighs the same in a test, so a site of two people could hide a clear difference.
    If fewer than two sites are large enough, all are kept.
    """
    large = (fits["held_out"] == "") | (fits["n_test"] >= SMALLEST_SITE)
    if large.all():
        return fits
    large_sites = fits["held_out"].where(large).groupby([fits["dataset"], fits["protocol"]])
    return fits[large | (large_sites.transform("nunique") < 2)]


def is_pooled(fits: pd.DataFrame) -> bool:
    """Whether these are folds too small for an AUC or an r of their own, as in leave-one-out."""
    return bool(fits["n_test"].median() <= 2 and fits["fold"].nunique() > 1)


def is_withheld(fits: pd.DataFrame) -> pd.Series:
    """Mark the rows of ``fit_scores`` whose scores were left out when they were published."""
    return fits.filter(MEANS_OVER_SUBJECTS).isna().all(axis=1)


def pooled_metrics(fits: pd.DataFrame) -> list[str]:
    """Name the metrics that one configuration's folds are given together, not as a mean.

    A fold's r and R² are measured against its own few subjects' spread, so their means are biased.
    """
    if is_pooled(fits):
        return list(METRICS)
    return ["r", "r2"] if fits["fold"].nunique() > 1 else []


def distinct(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep a model that reads no scans once, where the atlases share their splits."""
    fits = fits.copy()
    for _, rows in fits[~fits["reads_scans"]].groupby(["dataset", "model", "options", "protocol"]):
        if rows.groupby(["seed", "fold"])["split"].nunique().max() == 1:
            fits.loc[rows.index, ["atlas", "parcels"]] = "none"
    return fits.drop_duplicates([*CONFIGURATION, "seed", "fold"])


def asked_for(fits: pd.DataFrame) -> pd.DataFrame:
    """Drop the baselines that were added for comparison, unless there is nothing else."""
    return fits if fits["baseline"].all() else fits[~fits["baseline"]]


def varying(fits: pd.DataFrame) -> list[str]:
    """Name the settings that differ between the fits that were asked for, and always ``model``."""
    differ = {name for name in CONFIGURATION if len(set(asked_for(fits)[name]) - {"none"}) > 1}
    return [name for name in CONFIGURATION if name in differ or name == "model"]


def model_name(fit: Any, shown: Sequence[str] = ()) -> str:
    """Name a fit's model. ``shown`` lists the settings that stand beside the name."""
    # With options, one of these must not pass for the baseline of the same name.
    options = f", {fit['options']}" if fit["options"] and "options" not in shown else ""
    if not fit["reads_scans"] and fit["covariates"]:
        if fit["usual_baseline"]:  # its only option is the covariates, which the brackets name
            options = ""
        return f"{fit['model']} ({fit['covariates'].replace('+', ', ')}){options}"
    if fit["like_reference"]:
        prefix = "" if "connectivity" in shown else f"{fit['connectivity']} "
        return f"{prefix}{fit['model']}{options}"
    return fit["model"]


def named(fits: pd.DataFrame, ignore: Sequence[str] = ()) -> pd.DataFrame:
    """Add ``name``: the model, and those of the varying settings that are not to be ignored."""
    shown = [name for name in varying(fits) if name not in ignore]
    usual = ("", "none", "given", "erm", "standard")
    short = _short_searches(fits["options"].unique())

    def name(fit: Any) -> str:
        words = {key: str(fit[key]) for key in shown if key != "model"}
        if "options" in words:
            words["options"] = short.get(words["options"], words["options"])
        if words.get("recipe") in ("own", "unified"):
            words["recipe"] += " recipe"
        kept = [word for key, word in words.items() if word not in usual or key == "dataset"]
        return ", ".join([model_name(fit, shown), *kept])

    # A fold may lack a covariate that the others have, so each configuration is named once.
    firsts = fits.drop_duplicates(list(CONFIGURATION))
    names = firsts[list(CONFIGURATION)].assign(name=list(map(name, firsts.to_dict("records"))))
    return fits.drop(columns="name", errors="ignore").merge(names, on=list(CONFIGURATION))


def _short_searches(labels: Sequence[str]) -> dict[str, str]:
    """Write ``tune.atlas=a+b`` as ``tuned atlas``, unless that would make two labels alike."""
    search = re.compile(r"(,?)tune\.(atlas|connectivity|model)=[^,]*")
    short = {
        label: search.sub(lambda found: f"{found[1] and ', '}tuned {found[2]}", str(label))
        for label in labels
    }
    return short if len(set(short.values())) == len(short) else {}


def atlas_names(fits: pd.DataFrame) -> pd.Series:
    """Name each fit's atlas, with how its parcels were fitted if they were."""
    how = fits["parcels"].map({"group": " (group)", "subject": " (per subject)"})
    return fits["atlas"] + how.fillna("").astype(str)


def data_line(fits: pd.DataFrame) -> str:
    """Say whether each dataset is real or simulated, with its size."""
    lines = []
    for (name, simulated), rows in fits.groupby(["dataset", "simulated"], sort=False):
        kind = "Simulated data" if simulated else "Real data"
        label = "" if name == "simulated" and simulated else f" ({name})"
        lines.append(f"{kind}{label}, n = {span(rows['n_subjects'])}")
    return "; ".join(lines)


def split_line(fits: pd.DataFrame) -> str:
    """Describe the splits of some fits."""
    lines = []
    for protocol, rows in fits.groupby("protocol", sort=False):
        each = rows.groupby(list(CONFIGURATION))
        splits = counted(each.size(), "split")
        folds, seeds = (counted(each[name].nunique(), name) for name in ("fold", "seed"))
        tested = f"{counted(rows['n_test'], 'test subject')} each"
        if protocol == "random":
            sizes = rows[["n_train", "n_validation", "n_test"]].sum()
            shares = "/".join(f"{100 * size / sizes.sum():.0f}" for size in sizes)
            lines.append(f"{splits} drawn at random, {shares}, {tested}")
        elif protocol == "given":
            lines.append(f"{splits} read from a file, {tested}")
        else:
            lines.append(f"{protocol}, {folds}, {seeds}, {tested}")
    return "; ".join(lines)


@dataclass(frozen=True, eq=False)
class Study:
    """The fits of one dataset under one protocol. A report keeps its studies apart.

    Attributes
    ----------
    subjects : str
        Whose scores decide: ``ood``, the unseen sites, under ``site-holdout``, and else ``test``.
    fits : DataFrame
        The rows of ``fit_scores`` for those subjects, with each configuration's ``name``.
    pooled : DataFrame
        The run's pooled scores for those subjects.
    """

    dataset: str
    protocol: str
    subjects: str
    fits: pd.DataFrame
    pooled: pd.DataFrame

    @property
    def task(self) -> Task:
        """The kind of task."""
        return task_of_fits(self.fits)

    @property
    def metric(self) -> Metric:
        """The task's headline metric."""
        return METRICS[self.task.headline]

    @property
    def basis(self) -> str:
        """The sentence that begins each caption."""
        return f"{data_line(self.fits)}; {split_line(asked_for(self.fits))}."

    @property
    def whose(self) -> str:
        """The words that follow a score's name if it is not that of all the test subjects."""
        return " on the unseen sites (OOD)" if self.subjects == "ood" else ""

    @property
    def holds_out_cohorts(self) -> bool:
        """Whether each fit was tested on a whole cohort that it had not seen."""
        return self.protocol == "leave-cohort-out"

    def own_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep this study's rows of a table that has ``dataset`` and ``protocol``."""
        return table[(table["dataset"] == self.dataset) & (table["protocol"] == self.protocol)]

    def with_names(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep this study's rows of a table that has a configuration's settings, and name them."""
        return self.fits[[*CONFIGURATION, "name"]].drop_duplicates().merge(table)

    @cached_property
    def ranking(self) -> pd.Series:
        """Each name's headline score, the best first.

        It is the mean over fits, without held-out sites that are too small. Where the folds have
        only one or two subjects, or their scores were not published, it is the pooled score.
        """
        scores = without_small_sites(self.fits)
        if is_pooled(self.fits) or (len(self.pooled) and is_withheld(self.fits).all()):
            scores = (
                self.fits[["name"]].drop_duplicates().merge(self.with_names(self.pooled), "left")
            )
        means = scores.groupby("name", sort=False)[self.task.headline].mean()
        return means.sort_values(ascending=not self.task.higher_is_better, kind="stable")


def studies(run: Run) -> Iterator[Study]:
    """Divide a run by dataset and protocol."""
    for (dataset, protocol), rows in run.results.groupby(["dataset", "protocol"], sort=False):
        subjects = "ood" if (rows["subjects"] == "ood").any() else "test"
        fits = rows[rows["subjects"] == subjects]
        fits = fits.merge(named(distinct(fits))[["fit_id", "name"]], on="fit_id")
        yield Study(str(dataset), str(protocol), subjects, fits, pooled_scores(run, subjects))
