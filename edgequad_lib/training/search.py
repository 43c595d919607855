"""Choosing a pipeline within one split, without its test subjects: nested cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.scans import Layout
from edgequad_lib.evaluation.task import task_of
from edgequad_lib.training.costs import Cost
from edgequad_lib.training.learners import Inputs
from edgequad_lib.training.loop import Diverged, OnEpoch
from edgequad_lib.training.pipelines import Search
from edgequad_lib.training.predictor import Predictor, inner_cohorts, tagged

#: Without a validation part, each candidate is fitted on this many inner folds.
_INNER_FOLDS = 5
_ALL_DIVERGED = "Every candidate of the search diverged. Try a lower lr."


class Searcher:
    """Finds the best of a ``Search``'s candidates on one split.

    Candidates are compared by the task's headline score, on the last validation part or else
    averaged over inner folds of the training part. Unlike the loss, that score does not favour
    the models that calibrate themselves. Of equal candidates, the first wins.

    Attributes
    ----------
    scores : ndarray of shape (n_candidates,)
        After ``fit``, each candidate's headline score; missing if it is undefined or diverged.
    """

    def __init__(
        self,
        search: Search,
        train: Cohort,
        validation: Mapping[str, Cohort],
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.search, self.train, self.validation = search, train, validation
        self.seed, self.device, self.task = seed, device, task_of(train)
        self.numbers = range(len(search.candidates))
        self.scores, self.winner = np.full(len(self.numbers), np.nan), 0

    def fit(self, on_epoch: OnEpoch | None = None) -> Predictor:
        """Return the best candidate, fitted on the whole training part."""
        errors: list[list[np.ndarray]] = [[] for _ in self.numbers]
        scores: list[list[float]] = [[] for _ in self.numbers]
        best = None
        for number, predictor, held_out in self._trials():
            truth = held_out[0].targets[None]
            try:
                outputs = predictor.learn(tagged(on_epoch, candidate=number)).predict(held_out)
            except Diverged:
                errors[number].append(np.array([np.inf]))
                continue
            errors[number].append(self._errors(truth, outputs[None]))
            scores[number].append(self.task.headline_of_many(truth, outputs[None])[0])
            if self.validation and _winners(errors[: number + 1])[0] == number:
                best = predictor
        if not np.isfinite(errors).all(axis=(1, 2)).any():
            raise Diverged(_ALL_DIVERGED)
        self.winner, self.scores = int(_winners(errors)[0]), pd.DataFrame(scores).mean(axis=1)
        if best is None:
            ((_, best),) = self._prepared([self.winner], self.train, {})
            best.learn()
        best.first_layout = Layout.of(self.train.views[0])
        return best

    def record(self, winner: Predictor) -> dict[str, Any]:
        """After ``fit``, return the winner's record, with what it was chosen among."""
        record, search = winner.record(), self.search
        model = record["model"]
        model["options"] = {n: v for n, v in model["options"].items() if n not in search.tune}
        model["changed"] = [name for name in model["changed"] if name in model["options"]]
        record["configuration"] |= dict.fromkeys(set(search.tune) & set(record["configuration"]))
        record["configuration"] |= {"search": dict(search.tune)}
        record["details"]["candidate"] = search.candidates[self.winner]
        for kept in record["kept"]:
            kept["candidate"] = self.winner
        record["candidates"] = [
            {"choice": choice, "score": None if np.isnan(score) else float(score)}
            for choice, score in zip(search.candidates, self.scores, strict=True)
        ]
        return record

    def refit_many(self, test: Cohort, targets: pd.DataFrame) -> np.ndarray:
        """Choose and fit again for each column of ``targets``; see ``Predictor.refit_many``."""
        errors: list[list[np.ndarray]] = [[] for _ in self.numbers]
        for number, predictor, held_out in self._trials():
            truth = targets.loc[held_out[0].subjects.index].to_numpy().T
            found = np.full(len(truth), np.inf)
            with suppress(Diverged):
                found = self._errors(truth, predictor.refit_many(held_out, targets))
            errors[number].append(found)
        winners = _winners(errors)
        outputs = np.empty((len(winners), len(test), self.task.n_outputs))
        for number, predictor in self._prepared(np.unique(winners), self.train, self.validation):
            columns = winners == number
            outputs[columns] = predictor.refit_many(test, targets.loc[:, columns])
        return outputs

    def _trials(self) -> Iterator[tuple[int, Predictor, list[Inputs]]]:
        """Yield each candidate, ready to learn, and the inputs that judge it; once in each fold."""
        if self.validation:
            folds: Any = [(self.train, self.validation)]
        else:
            folds = ((a, {"best": b}) for a, b in inner_cohorts(self.train, self.seed))
        for training, held_out in folds:
            for number, predictor in self._prepared(self.numbers, training, held_out):
                yield number, predictor, predictor.validation_inputs()

    def _prepared(
        self, numbers: Sequence[int] | np.ndarray, train: Cohort, validation: Mapping[str, Cohort]
    ) -> Iterator[tuple[int, Predictor]]:
        """Yield some candidates. Those of one atlas and connectivity share their matrices."""
        pipelines, candidates = self.search.pipelines, self.search.candidates

        def input_of(number: int) -> tuple[Any, ...]:
            one = pipelines[number % len(pipelines)].configuration
            return candidates[number].get("atlas"), one.connectivity, one.harmonize, one.deconfound

        for (atlas, *_), alike in groupby(numbers, input_of):
            shared = None
            for number in alike:
                configuration = pipelines[number % len(pipelines)].configuration
                if shared is None:
                    parts = {name: _on(part, atlas) for name, part in validation.items()}
                    shared = Predictor(configuration, self.seed, self.device)
                    shared.prepare(_on(train, atlas), parts)
                yield int(number), shared.with_configuration(configuration)

    def _errors(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return what the choice minimises, for each row of targets and its outputs.

        Where the headline score is undefined, as at a site of controls alone, that is the loss.
        """
        task, select = self.task, self.search.select
        errors = np.full(len(targets), np.nan)
        if select in (None, task.headline, "last", "average"):
            errors = task.headline_of_many(targets, outputs) * (-1 if task.higher_is_better else 1)
        elif select != "loss":
            pairs = zip(targets, outputs, strict=True)
            errors = np.array([task.selection_key(*pair, select)[0] for pair in pairs])
        for row in np.flatnonzero(np.isnan(errors)):
            errors[row] = task.loss(targets[row], outputs[row])
        return np.where(np.isfinite(outputs).all(axis=(1, 2)), errors, np.inf)


def _winners(errors: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Turn errors of shape (n_candidates, n_folds, n_columns) into each column's best candidate."""
    return np.mean(errors, axis=1).round(12).argmin(axis=0)


def _on(cohort: Cohort, atlas: str | None) -> Cohort:
    """Keep one of a cohort's atlases; all of them if none is named."""
    views = tuple(view for view in cohort.views if atlas in (None, view.atlas))
    return replace(cohort, views=views)


@dataclass(frozen=True, eq=False)
class SearchCost(Cost):
    """The cost of a search, from those of its pipelines, each on all of the cohort's atlases."""

    each: tuple[Cost, ...]

    def seconds(self, cohort: Cohort) -> float:
        return self._n_folds * sum(cost.seconds(cohort) for cost in self.each)

    def refit_seconds(self, cohort: Cohort, n_refits: int) -> float:
        return self._n_folds * sum(cost.refit_seconds(cohort, n_refits) for cost in self.each)

    def refits_at_once(self, cohort: Cohort) -> bool:
        return False  # the fit keeps the winner's matrices alone, so there is little to share

    def refits_per_job(self, cohort: Cohort, n_refits: int) -> int:
        return min(cost.refits_per_job(cohort, n_refits) for cost in self.each)

    def memory(self, cohort: Cohort) -> float:
        return 2 * max(cost.memory(cohort) for cost in self.each)  # the best so far, and the next

    def refit_memory(self, cohort: Cohort, n_refits: int) -> float:
        return max(cost.refit_memory(cohort, n_refits) for cost in self.each)

    @property
    def _n_folds(self) -> int:
        return 1 if self.configuration.model.traits.has_epochs else _INNER_FOLDS
