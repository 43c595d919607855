"""Counts, sums and scores over subjects, which can be published where the predictions cannot."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from edgequad_lib import migrations
from edgequad_lib.evaluation.task import Task
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.results import rows_by_subjects
from edgequad_lib.experiments.runs import COHORT, Run
from edgequad_lib.experiments.tables import PREDICTION_TEXT, without_idle_r
from edgequad_lib.reports.configurations import is_pooled, pooled_metrics, without_small_sites
from edgequad_lib.reports.resamples import Resamples
from edgequad_lib.spreadsheets import read_csv

N_BINS = 10
#: The first columns of each table. ``sites`` goes on with the task's metrics.
COLUMNS = {
    "cohorts": (*COHORT, "site", "label", "n"),
    "splits": ("split", "part", "subject_ids"),
    "calibration": (*CONFIGURATION, "fits", "bin", "n", "predicted", "observed"),
    "sites": (*CONFIGURATION, "fits", "site", "n"),
    "within_site": (
        *CONFIGURATION,
        "fits",
        "metric",
        "across",
        "within",
        "error",
        "units",
        "site_alone",
    ),
    "resamples": (
        *(*CONFIGURATION, "subjects", "metric", "pairing", "fits", "units", "share"),
        *("score", "by_fit", "resampled"),
    ),
}
FROM_PREDICTIONS = ("calibration", "sites", "within_site", "resamples")
_TEXT = (
    *(*CONFIGURATION, "site", "label", "split", "part", "subject_ids"),
    *("subjects", "metric", "pairing", "by_fit", "resampled"),
)


@lru_cache(maxsize=24)
def aggregate(run: Run, name: str) -> pd.DataFrame:
    """Return a table of ``COLUMNS``: computed from a run's fits, or read from a published folder.

    ``cohorts`` counts the subjects by site and label. A regression has no label, and a published
    folder may instead have rows without a label, and rows without a site. ``splits`` has each
    part's ids, percent-encoded and joined by spaces.

    ``calibration`` has reliability bins, and ``sites`` the scores at each site; both pool the test
    predictions of a configuration's fits. ``within_site`` has AUC, or r, between subjects of any
    sites and of the same site, the latter's standard ``error``, and the score of the
    ``site_alone``. ``resamples`` has the scores on the cohort's bootstrap resamples.
    """
    if not run.has_fits:
        return _published(run, name)
    if name == "cohorts":
        return _cohort_counts(run)
    if name == "splits":
        return _splits(run)
    return _prediction_tables(run)[name]


def _published(run: Run, name: str) -> pd.DataFrame:
    path = run.out / f"{name}.csv"
    table = migrations.table(name, read_csv(path, _TEXT)) if path.is_file() else pd.DataFrame()
    return table if len(table) else pd.DataFrame(columns=COLUMNS[name])


def _splits(run: Run) -> pd.DataFrame:
    rows = [
        (fit["split"], part, " ".join(quote(subject, safe="") for subject in ids))
        for _, fit in run.fits.drop_duplicates("split").iterrows()
        for part, ids in run.split(fit["fit_id"]).groupby("part", sort=False)["subject_id"]
    ]
    return pd.DataFrame(rows, columns=COLUMNS["splits"])


def _cohort_counts(run: Run) -> pd.DataFrame:
    tables = []
    for _, fit in run.fits.drop_duplicates(list(COHORT)).iterrows():
        subjects = run.subjects(fit["fit_id"])
        if not fit["n_classes"]:
            subjects = subjects.assign(label="")
        counts = subjects.groupby(["site", "label"]).size().reset_index(name="n")
        tables.append(counts.assign(**fit[list(COHORT)]))
    return pd.concat(tables, ignore_index=True)[list(COLUMNS["cohorts"])]


def study_counts(run: Run, fits: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the table ``cohorts`` for the largest cohort of some fits."""
    return fits.loc[[fits["n_subjects"].idxmax()], list(COHORT)].merge(aggregate(run, "cohorts"))


def sizes_by(counts: pd.DataFrame, column: str) -> pd.Series:
    """Sum some rows of the table ``cohorts`` by ``site``, or by ``label``."""
    return counts[counts[column] != ""].groupby(column)["n"].sum()


def count_sites(run: Run, fits: pd.DataFrame) -> int:
    """Count the sites in the largest cohort of some fits."""
    return len(sizes_by(study_counts(run, fits), "site"))


def held_out_predictions(run: Run, fit_ids: Iterable[str]) -> pd.DataFrame:
    """Return the predictions on the test parts of some fits, under every checkpoint."""
    tables = {
        fit_id: read_csv(run.files(fit_id, "predictions.csv")["predictions.csv"], PREDICTION_TEXT)
        for fit_id in fit_ids
    }
    table = pd.concat(tables, names=["fit_id"]).reset_index("fit_id")
    return table[table["part"].str.startswith("test")].reset_index(drop=True)


def reliability(labels: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Compare predicted with observed rates, in ten bins of equal width.

    Of two classes, the rate is that of the positive one. Of more, it is that of being right.

    Returns
    -------
    DataFrame
        ``bin, n, predicted, observed``, for each bin that holds a prediction.
    """
    if probabilities.shape[1] == 2:
        predicted, observed = probabilities[:, 1], labels == 1
    else:
        predicted, observed = probabilities.max(axis=1), labels == probabilities.argmax(axis=1)
    bin_of = np.minimum(predicted * N_BINS, N_BINS - 1).astype(int)
    bins, sizes = np.unique(bin_of, return_counts=True)
    means = {
        "predicted": np.bincount(bin_of, predicted)[bins] / sizes,
        "observed": np.bincount(bin_of, observed)[bins] / sizes,
    }
    return pd.DataFrame({"bin": bins, "n": sizes, **means})


def calibration_error(bins: pd.DataFrame) -> float:
    """Return the mean gap between predicted and observed rates, weighted by the bins' sizes."""
    return float(np.average((bins["predicted"] - bins["observed"]).abs(), weights=bins["n"]))


@lru_cache(maxsize=4)
def _prediction_tables(run: Run) -> dict[str, pd.DataFrame]:
    """Make the tables ``FROM_PREDICTIONS``, reading each fit's predictions once."""
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in FROM_PREDICTIONS}
    for _, of_cohort in run.fits.sort_values(["seed", "fold"]).groupby(list(COHORT)):
        first = of_cohort["fit_id"].iloc[0]
        task, subjects = run.task(first), run.subjects(first)
        resamples, site_alone = Resamples(subjects), _site_alone(task, subjects)
        for key, fits in of_cohort.groupby(list(CONFIGURATION)):
            settings = dict(zip(CONFIGURATION, key, strict=True), fits=len(fits))
            predictions = held_out_predictions(run, fits["fit_id"])
            predictions["site"] = subjects["site"].loc[predictions["subject_id"]].to_numpy()
            tested = predictions[rows_by_subjects(predictions)["test"]]
            for name, row in _pooled_rows(task, tested):
                rows[name].append(settings | row)
            if tested["site"].nunique() > 1:
                row = _within_site_row(task, tested, fits, resamples)
                rows["within_site"].append(settings | row | {"site_alone": site_alone})
            for row in _resampled_rows(task, predictions, fits, resamples):
                rows["resamples"].append(settings | row)
    tables = {}
    for name, found in rows.items():
        table = pd.DataFrame(found)
        tables[name] = table.reindex(columns=list(dict.fromkeys([*COLUMNS[name], *table])))
    tables["sites"] = without_idle_r(tables["sites"], run.fits)
    for name, column in [("within_site", "across"), ("resamples", "score")]:
        table = tables[name]
        idle = without_idle_r(table, run.fits, column)[column].isna()
        tables[name] = table[~(idle & (table["metric"] == "r"))]
    return tables


def _site_alone(task: Task, subjects: pd.DataFrame) -> float:
    """Return the AUC, or r, of giving every subject their site's class rates, or its mean."""
    blank = dict.fromkeys(task.output_columns, 0.0)
    targets, outputs = task.from_table(subjects.assign(**blank))
    outputs = outputs.copy()
    for here in subjects.groupby("site").indices.values():
        outputs[here] = task.chance(targets[here], len(here))
    return task.score(targets, outputs)[task.monitored]


def _pooled_rows(task: Task, predictions: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of a table and a row of it."""
    targets, outputs = task.from_table(predictions)
    if task.classes:
        for row in reliability(targets, outputs).to_dict("records"):
            yield "calibration", row
    ids, sites = predictions["subject_id"].to_numpy(), predictions.groupby("site").indices
    for site, here in sites.items():
        scores = task.score(targets[here], outputs[here])
        yield "sites", {"site": site, "n": len(set(ids[here])), **scores}


def _within_site_row(
    task: Task, predictions: pd.DataFrame, fits: pd.DataFrame, resamples: Resamples
) -> dict[str, Any]:
    targets, outputs = task.from_table(predictions)
    # Two fits' outputs need not share a scale, so a pair must share its fit as well as its site.
    unit_of = _unit_of(predictions, fits, "seed" if is_pooled(fits) else "fit_id")
    strata = predictions.groupby([unit_of, "site"]).ngroup().to_numpy()
    positions = resamples.ids.get_indexer(predictions["subject_id"])
    return {
        "metric": task.monitored,
        "across": task.score(targets, outputs)[task.monitored],
        "within": task.within_site(targets, outputs, strata),
        **resamples.within_site(positions, targets, outputs, strata),
    }


def _unit_of(predictions: pd.DataFrame, fits: pd.DataFrame, column: str) -> np.ndarray:
    """Return each prediction's value in a column of its fit."""
    return predictions["fit_id"].map(fits[column].set_axis(fits["fit_id"])).to_numpy()


def _resampled_rows(
    task: Task, predictions: pd.DataFrame, fits: pd.DataFrame, resamples: Resamples
) -> Iterator[dict[str, Any]]:
    targets, outputs = task.from_table(predictions)
    positions = resamples.ids.get_indexer(predictions["subject_id"])
    pooled = set(task.metrics) & set(pooled_metrics(fits))
    # No site weighs more than its subjects in a pooled score, so small sites stay in it.
    ways = [
        (without_small_sites(fits), "fit_id", set(task.metrics) - pooled),
        (fits, "seed", pooled),
    ]
    for subjects, covered in rows_by_subjects(predictions).items():
        for scored, unit, metrics in (way for way in ways if way[2]):
            unit_of = _unit_of(predictions, scored, unit)
            parts = [covered & (unit_of == one) for one in scored[unit].unique()]
            rows = resamples.rows((positions[p], targets[p], outputs[p]) for p in parts)
            yield from ({"subjects": subjects} | row for row in rows if row["metric"] in metrics)
