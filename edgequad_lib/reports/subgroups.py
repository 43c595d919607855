"""For whom a model works: its scores by class, by sex, age and motion, and by held-out cohort.

These describe small sets of subjects, so they need the run's own folder, and are never published.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.statistics import Estimate
from edgequad_lib.evaluation.task import Task
from edgequad_lib.experiments.results import rows_by_subjects
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import held_out_predictions
from edgequad_lib.reports.configurations import Study, is_pooled
from edgequad_lib.reports.formats import BLANK, METRICS, Metric, Table, interval, number
from edgequad_lib.reports.resamples import Resamples, weighted_scores, weighted_within_site

#: Age and motion are cut into thirds from this many subjects on, and below it into halves.
FEWEST_FOR_THIRDS = 90
_UNITS = {"age": "years", "motion": "mm"}
_SHARE = Metric("share")


def training_targets(run: Run, fit: pd.Series) -> np.ndarray:
    """Return the targets of the subjects that a row of ``Run.fits`` was trained on."""
    task, split = run.task(fit["fit_id"]), run.split(fit["fit_id"])
    parts = ["train"] if fit["n_validation"] else ["train", "validation"]
    subjects = run.subjects(fit["fit_id"]).loc[split.loc[split["part"].isin(parts), "subject_id"]]
    return task.from_table(subjects.assign(**dict.fromkeys(task.output_columns, 0.0)))[0]


def _guess(run: Run, fit: pd.Series) -> np.ndarray:
    """Return what a fit would give a subject of whom it knew nothing: its class shares, or mean."""
    task, record = run.task(fit["fit_id"]), run.record(fit["fit_id"])
    options = record.get("model", {}).get("options", {}) | record["details"].get("candidate", {})
    if task.classes and (record["options"] | options).get("class_weight") == "balanced":
        return np.full(task.n_outputs, 1 / task.n_outputs)
    return task.chance(training_targets(run, fit), 1)[0]


@dataclass(frozen=True, eq=False)
class Predictions:
    """One configuration's test predictions. Each array has a row for each prediction.

    Attributes
    ----------
    guesses : ndarray of shape (n_predictions, n_outputs)
        The class shares, or the mean target, in the training part of the fit that predicted.
    subjects : DataFrame
        The subject's row of ``Run.subjects``, the ``fit_id``, and what that fit ``held_out``.
    strata : ndarray
        AUC and r compare only the predictions that share a value.
    """

    task: Task
    targets: np.ndarray
    outputs: np.ndarray
    guesses: np.ndarray
    subjects: pd.DataFrame
    strata: np.ndarray
    resamples: Resamples

    @classmethod
    @lru_cache(maxsize=8)
    def of(cls, run: Run, study: Study, name: str) -> Self:
        """Read those of a study's configuration, on the subjects whose scores decide."""
        fits = study.fits[study.fits["name"] == name].set_index("fit_id", drop=False)
        task, cohort = run.task(fits.index[0]), run.subjects(fits.index[0])
        table = held_out_predictions(run, fits.index)
        table = table[rows_by_subjects(table)[study.subjects]]
        own_fit = fits.loc[table["fit_id"]]
        of_fit = {column: own_fit[column].to_numpy() for column in ("fit_id", "held_out")}
        guesses = {fit_id: _guess(run, fit) for fit_id, fit in fits.iterrows()}
        # A subgroup has few pairs within a fold, so a seed's folds are pooled, unless each is a
        # site: those fits were trained on too different subjects for their outputs to be compared.
        by_site = (fits["held_out"] != "").all() and not is_pooled(fits)
        return cls(
            task,
            *task.from_table(table),
            np.array([guesses[fit_id] for fit_id in table["fit_id"]]),
            cohort.loc[table["subject_id"]].assign(**of_fit),
            own_fit["fit_id" if by_site else "seed"].to_numpy(),
            Resamples(cohort),
        )

    @property
    def called(self) -> np.ndarray:
        """The class whose probability most exceeds its share of the training part, as a ratio.

        Of two classes, that is the positive one if its probability is above its share. For
        calibrated probabilities, that threshold maximises sensitivity plus specificity.
        """
        return (self.outputs / self.guesses.clip(1e-12)).argmax(axis=1)

    def score(self, metric: str, rows: np.ndarray) -> Estimate:
        """Estimate the AUC, r or MAE of the marked predictions."""
        positions = self._positions(rows)
        scored = self.targets[rows], self.outputs[rows], self.resamples.counts[positions]
        if metric == self.task.monitored:
            scores = weighted_within_site(*scored, self.strata[rows])
        else:
            scores = weighted_scores(*scored)[metric]
        return METRICS[metric].within_limits(self.resamples.estimate(positions, scores))

    def recall(self, class_number: int, rows: np.ndarray) -> Estimate:
        """Estimate the share of one class, among the marked predictions, that is ``called`` so."""
        rows = rows & (self.targets == class_number)
        if not rows.any():
            return Estimate(np.nan, np.nan, np.nan, np.nan, 0)
        positions = self._positions(rows)
        counts, right = self.resamples.counts[positions], self.called[rows] == class_number
        with np.errstate(invalid="ignore"):
            shares = right @ counts / counts.sum(axis=0)
        return _SHARE.within_limits(self.resamples.estimate(positions, shares))

    @property
    def everyone(self) -> np.ndarray:
        """The mark of all the predictions."""
        return np.ones(len(self.targets), bool)

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        return self.resamples.ids.get_indexer(self.subjects.index[rows])


def _text(metric: Metric, estimate: Estimate) -> str:
    return interval(estimate, "", metric.scale, metric.digits_for(estimate.mean))


def _recalls(tested: Predictions, rows: np.ndarray) -> dict[str, str]:
    classes = tested.task.classes
    names = {number: f"recall, {name}" for number, name in enumerate(classes)}
    if len(classes) == 2:
        names = {1: "sensitivity", 0: "specificity"}
    return {name: _text(_SHARE, tested.recall(number, rows)) for number, name in names.items()}


def _scores(tested: Predictions, rows: np.ndarray) -> dict[str, str]:
    metrics = dict.fromkeys([tested.task.headline, tested.task.monitored])
    cells = {"n": f"{tested.subjects.index[rows].nunique():,}"}
    cells |= {METRICS[one].name: _text(METRICS[one], tested.score(one, rows)) for one in metrics}
    return cells | _recalls(tested, rows)


def threshold_table(run: Run, study: Study, names: list[str]) -> Table:
    """Tabulate some classifiers' sensitivity and specificity at the threshold from training."""
    rows, classes = [], run.task(study.fits["fit_id"].iloc[0]).classes
    for name in names:
        tested = Predictions.of(run, study, name)
        recalls = [tested.recall(one, tested.everyone).mean for one in range(len(classes))]
        row = {"model": name}
        if len(classes) == 2:
            row["threshold"] = number(tested.guesses[:, 1].mean(), 1, 2)
        row |= _recalls(tested, tested.everyone)
        rows.append(row | {"balanced accuracy": number(float(np.mean(recalls)))})
    rule = "A subject is given the class whose probability is highest relative to its share of"
    if len(classes) == 2:
        rule = f"A subject is called {classes[1]} if that probability is above the class's share of"
    text = (
        f"{study.basis} {rule} the fit's training subjects, so no test subject has a say in the "
        "threshold. With class_weight=balanced, the shares count as equal. Scores are in percent, "
        f"over all test predictions{study.whose}, with 95% intervals."
    )
    return Table(pd.DataFrame(rows), text)


def _subgroups(subjects: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each subgroup by sex, age and motion, and mark its rows."""
    people = subjects[~subjects.index.duplicated()]
    for column in ("sex", *_UNITS):
        if column not in people or people[column].nunique() < 2:
            continue
        values = subjects[column]
        if column in _UNITS:
            n_parts = 3 if people[column].count() >= FEWEST_FOR_THIRDS else 2
            cuts = people[column].quantile(np.arange(1, n_parts) / n_parts).to_numpy()
            parts = pd.Series(np.searchsorted(cuts, values), values.index).where(values.notna())
            for part in sorted(parts.dropna().unique()):
                own = values[parts == part]
                limits = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (own.min(), own.max())))
                yield f"{column}: {limits} {_UNITS[column]}", (parts == part).to_numpy()
        else:
            for level in sorted(values.dropna().unique()):
                yield f"{column}: {level}", (values == level).to_numpy()
        if values.isna().any():
            yield f"{column}: not known", values.isna().to_numpy()


def subgroup_table(run: Run, study: Study, name: str) -> Table | None:
    """Tabulate a configuration's scores by sex, age and motion; None if none of them varies."""
    tested = Predictions.of(run, study, name)
    if not (groups := list(_subgroups(tested.subjects))):
        return None
    rows = [
        {"subjects": label} | _scores(tested, marked)
        for label, marked in [("all", tested.everyone), *groups]
    ]
    text = (
        f"{study.basis} Test scores of {name}{study.whose} within each subgroup, with 95% "
        "intervals, which are not adjusted for the number of rows. Predictions are pooled, so the "
        f"first row can differ from the mean over fits. {BLANK}: undefined."
    )
    if tested.task.classes:
        text += " Scores are in percent, and classes are called at the threshold from training."
    return Table(pd.DataFrame(rows), text)


def held_out_table(run: Run, study: Study, names: list[str]) -> Table:
    """Tabulate some configurations' scores in each cohort that was held out."""
    rows = []
    for name in names:
        tested = Predictions.of(run, study, name)
        for cohort in sorted(set(tested.subjects["held_out"])):
            marked = (tested.subjects["held_out"] == cohort).to_numpy()
            rows.append({"model": name, "held out": cohort} | _scores(tested, marked))
    text = f"{study.basis} Each cohort's scores after training on the others, with 95% intervals."
    if study.fits["n_classes"].iloc[0]:
        text += " Scores are in percent, and classes are called at the threshold from training."
    return Table(pd.DataFrame(rows), text)
