"""A run's fits as configurations: their test scores, and the names that tell them apart.

A configuration is one choice of dataset, atlas, model, options and protocol. It has a fit for each
seed and fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from edgequad_lib.evaluation.splits import SMALLEST_SITE
from edgequad_lib.evaluation.task import REFERENCE_CONNECTIVITY, Classification, Regression, Task
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.tables import without_idle_r
from edgequad_lib.reports.formats import METRICS, Metric, counted, span

#: Each way of scoring a fit, with the checkpoints and the part that it reads.
VIEWS = {
    "test": (("best", "ood"), "test"),
    "id": (("id",), "test-id"),
    "ood": (("ood",), "test-ood"),
    "mixed": (("mixed",), "test"),
    "validation": (("best", "ood"), "validation"),
}
#: What tables call the views under ``site-holdout``.
SITE_VIEWS = {"id": "ID", "ood": "OOD", "test": "overall", "mixed": "mixed"}
#: The scores that are means over subjects, so that two parts' scores give that of both.
_MEANS = ("accuracy", "brier", "mae")


def task_of_fits(fits: pd.DataFrame) -> Task:
    """Return the kind of task of the first of some fits. It does not know the classes' names."""
    target = fits["target"].iloc[0]
    return Regression(target) if target else Classification()


def in_view(scores: pd.DataFrame, view: str) -> pd.DataFrame:
    """Keep the rows of ``Run.scores`` or ``Run.pooled`` that belong to one of ``VIEWS``."""
    checkpoints, part = VIEWS[view]
    return scores[scores["checkpoint"].isin(checkpoints) & (scores["part"] == part)]


def fit_scores(run: Run, view: str = "test") -> pd.DataFrame:
    """Return a row per fit: its row of ``fits.csv``, with ``n`` and each metric under a view.

    Under ``mixed``, only scores that are means over subjects can be put together from a fold's
    two test parts, so the others are missing.
    """
    metrics = [name for name in METRICS if name in run.scores]
    if view == "mixed":
        parts = pd.concat([in_view(run.scores, "id"), in_view(run.scores, "ood")])
        sizes = parts.groupby("fit_id")["n"].sum()
        sums = (
            parts.filter(_MEANS).mul(parts["n"], axis=0).groupby(parts["fit_id"]).sum(min_count=1)
        )
        scores = sums.div(sizes, axis=0).assign(n=sizes).reset_index()
    else:
        scores = in_view(run.scores, view)
    return run.fits.merge(scores.reindex(columns=["fit_id", "n", *metrics]), on="fit_id")


def reads_scans(fits: pd.DataFrame) -> pd.Series:
    """Mark the fits that read connectivity, which ``confounds`` and ``mean`` do not."""
    return fits["connectivity"] != "none"


def has_option(fits: pd.DataFrame, option: str) -> pd.Series:
    """Mark the fits that were given an option, written as ``name=value``."""
    return ("," + fits["options"] + ",").str.contains(f",{option},", regex=False)


def is_shuffled(fits: pd.DataFrame) -> pd.Series:
    """Mark the fits that were trained on shuffled labels."""
    return has_option(fits, "shuffle_labels=true")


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
    return fits.filter(_MEANS).isna().all(axis=1)


def pooled_metrics(fits: pd.DataFrame) -> list[str]:
    """Name the metrics that one configuration's folds are given together, not as a mean.

    A fold's r and R² are measured against its own few subjects' spread, so their means are biased.
    """
    if is_pooled(fits):
        return list(METRICS)
    return ["r", "r2"] if fits["fold"].nunique() > 1 else []


def pooled_scores(run: Run, view: str) -> pd.DataFrame:
    """Return the scores of each seed's folds together, under a view."""
    return without_idle_r(in_view(run.pooled, view), run.fits)


def distinct(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep a model that reads no scans once, where the atlases share their splits."""
    fits = fits.copy()
    for _, rows in fits[~reads_scans(fits)].groupby(["dataset", "model", "options", "protocol"]):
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
    if fit["connectivity"] == "none" and fit["covariates"]:
        # The brackets already say which covariates were chosen.
        if fit["options"].startswith("covariates=") and "," not in fit["options"]:
            options = ""
        return f"{fit['model']} ({fit['covariates'].replace('+', ', ')}){options}"
    reference = (Regression if fit["target"] else Classification).reference
    if (fit["model"], fit["connectivity"]) == (reference, REFERENCE_CONNECTIVITY):
        prefix = "" if "connectivity" in shown else f"{REFERENCE_CONNECTIVITY} "
        return f"{prefix}{reference}{options}"
    return fit["model"]


def named(fits: pd.DataFrame, ignore: Sequence[str] = ()) -> pd.DataFrame:
    """Add ``name``: the model, and those of the varying settings that are not to be ignored."""
    shown = [name for name in varying(fits) if name not in ignore]
    usual = ("", "none", "given", "erm", "standard")

    def name(fit: Any) -> str:
        words = {key: str(fit[key]) for key in shown if key != "model"}
        if words.get("recipe") in ("own", "unified"):
            words["recipe"] += " recipe"
        kept = [word for key, word in words.items() if word not in usual or key == "dataset"]
        return ", ".join([model_name(fit, shown), *kept])

    # A fold may lack a covariate that the others have, so each configuration is named once.
    firsts = fits.drop_duplicates(list(CONFIGURATION))
    names = firsts[list(CONFIGURATION)].assign(name=list(map(name, firsts.to_dict("records"))))
    return fits.drop(columns="name", errors="ignore").merge(names, on=list(CONFIGURATION))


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
    view : str
        Whose scores decide: ``ood``, the unseen sites, under ``site-holdout``, and else ``test``.
    fits : DataFrame
        The rows of ``fit_scores`` under that view, with each configuration's ``name``.
    pooled : DataFrame
        The run's pooled scores under that view.
    """

    dataset: str
    protocol: str
    view: str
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
        return " on the unseen sites (OOD)" if self.view == "ood" else ""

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
    scores = {view: fit_scores(run, view) for view in ("test", "ood")}
    for (dataset, protocol), fits in run.fits.groupby(["dataset", "protocol"], sort=False):
        view = "ood" if fits["fit_id"].isin(scores["ood"]["fit_id"]).any() else "test"
        rows = scores[view][scores[view]["fit_id"].isin(fits["fit_id"])]
        names = named(distinct(rows))[["fit_id", "name"]]
        yield Study(
            str(dataset),
            str(protocol),
            view,
            rows.merge(names, on="fit_id"),
            pooled_scores(run, view),
        )
