"""A fitted pipeline from scans to predictions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.connectomes.scans import Layout, Scans
from edgequad_lib.errors import InputError
from edgequad_lib.evaluation.splits import inner_folds
from edgequad_lib.evaluation.task import Classification, Task, task_from, task_of
from edgequad_lib.models.base import Network
from edgequad_lib.models.holdout import Fold, stratified_rows
from edgequad_lib.training import covariates, storage
from edgequad_lib.training.building import fit_learner, new_learner, new_representation
from edgequad_lib.training.configuration import OPTIONS, Configuration
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import Diverged, OnEpoch
from edgequad_lib.training.patterns import edge_pattern

#: One validation part, several by the names of their checkpoints, or none.
Validation = Cohort | Mapping[str, Cohort] | None


class Predictor:
    """A representation and a learner, fitted on each of a cohort's atlases.

    Over several atlases, their log-probabilities or predicted values are averaged. Each list below
    has an entry for each atlas, at the position that the argument ``view`` gives.

    Attributes
    ----------
    task : Task
    layouts : list of Layout
        The regions that new scans must have.
    first_layout : Layout
        That of the training cohort's first atlas, on which a run keeps its subjects' fingerprints.
        It is the first of ``layouts``, unless a search chose another atlas.
    representations : list of Representation
    checkpoints : list of dict of Learner
        The fitted learner that each validation part kept, by name.
    validation_outputs : dict of ndarray
        After ``fit``, each checkpoint's outputs on the validation part that chose it.
    patterns : list of ndarray
        After ``fit``, the ``edge_pattern`` in the training part.
    """

    def __init__(self, configuration: Configuration, seed: int = 0, device: str = "cpu") -> None:
        self.configuration, self.seed, self.device = configuration, seed, device
        self.task: Task = Classification()
        self.layouts: list[Layout] = []
        self.first_layout: Layout
        self.representations: list[Representation] = []
        self.checkpoints: list[dict[str, Learner]] = []
        self.validation_outputs: dict[str, np.ndarray] = {}
        self.patterns: list[np.ndarray] = []
        self._train: Cohort | None = None
        self._seen: list[tuple[Inputs, dict[str, Inputs]]] = []  # for refit_many, on each atlas

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names; empty in a regression."""
        return self.task.classes

    def fit(
        self, train: Cohort, validation: Validation = None, on_epoch: OnEpoch | None = None
    ) -> Self:
        """Learn from ``train``, and keep a checkpoint for each part of ``validation``.

        A network needs a validation part. Without one, any other model chooses among its
        candidates by cross-validation within ``train``, and is then fitted on all of it.
        """
        return self.prepare(train, validation).learn(on_epoch)

    def prepare(self, train: Cohort, validation: Validation = None) -> Self:
        """Do the first half of ``fit``: learn the representation, which sees no target."""
        self.task, self._train = task_of(train), train
        self.layouts = [Layout.of(scans) for scans in train.views]
        self.first_layout, self.representations, self._seen = self.layouts[0], [], []
        for view in range(len(train.views)):
            representation, training, held_out = self._represent(view, train, _named(validation))
            self.representations.append(representation)
            self._seen.append((training, held_out))
        return self

    def with_configuration(self, configuration: Configuration) -> Self:
        """After ``prepare``, return a predictor of another model, which shares the matrices."""
        other = copy(self)
        other.configuration = configuration
        return other

    def validation_inputs(self) -> list[Inputs]:
        """After ``prepare``, return the ``inputs`` of the last validation part."""
        return [list(held_out.values())[-1] for _, held_out in self._seen]

    def learn(self, on_epoch: OnEpoch | None = None) -> Self:
        """Do the second half of ``fit``: fit the model to the matrices."""
        assert self._train is not None, "prepare comes first"
        self.checkpoints, self.patterns = [], []
        outputs: dict[str, list[np.ndarray]] = {name: [] for name in self._seen[0][1]}
        for view, (training, held_out) in enumerate(self._seen):
            layout = self.layouts[view]
            log = tagged(on_epoch, atlas=layout.atlas) if len(self.layouts) > 1 else on_epoch
            folds = self._inner_folds(view, self._train)
            checkpoints = self._search(layout.n_regions, training, held_out, folds, log)
            self.checkpoints.append(checkpoints)
            fitted = self.checkpoint(view=view).predict(training)
            self.patterns.append(edge_pattern(training.matrices, fitted, training.subjects["site"]))
            for name, inputs in held_out.items():
                outputs[name].append(checkpoints[name].predict(inputs))
        self.validation_outputs = {name: self._combined(each) for name, each in outputs.items()}
        return self

    def predict(self, cohort: Cohort | list[Inputs], checkpoint: str | None = None) -> np.ndarray:
        """Return (n_subjects, n_outputs) probabilities or values; see ``checkpoint``.

        To apply several checkpoints to the same subjects, pass their ``inputs``.
        """
        inputs = self.inputs(cohort) if isinstance(cohort, Cohort) else cohort
        return self._combined(
            [self.checkpoint(checkpoint, view).predict(one) for view, one in enumerate(inputs)]
        )

    def predict_proba(self, cohort: Cohort, checkpoint: str | None = None) -> np.ndarray:
        """Return (n_subjects, n_classes) probabilities; by default from the last checkpoint."""
        if not self.classes:
            raise InputError(f"The model predicts {self.task.column}, not classes. Use predict.")
        return self.predict(cohort, checkpoint)

    def refit_many(self, test: Cohort | list[Inputs], targets: pd.DataFrame) -> np.ndarray:
        """After ``prepare``, fit for each column of ``targets``, and predict ``test`` each time.

        This serves permutation tests, and leaves the predictor as it is. The representation never
        saw a target, so it is not fitted again, and ``ridge`` shares one factorisation among all
        the fits. Its probabilities are then not calibrated, so make the true targets one of the
        columns, and compare with that. Of several checkpoints, the last predicts.

        Parameters
        ----------
        test : Cohort, or its ``inputs``
        targets : DataFrame
            Indexed by subject id, with a row for every training and validation subject. Each
            column holds targets as ``Task.targets`` gives them.

        Returns
        -------
        ndarray of shape (n_columns, n_test_subjects, n_outputs)
        """
        inputs = self.inputs(test) if isinstance(test, Cohort) else test
        with repeatable(self.seed, self.configuration.threads):
            outputs = [self._refit_view(view, one, targets) for view, one in enumerate(inputs)]
        return self._combined(outputs)

    def inputs(self, cohort: Cohort) -> list[Inputs]:
        """Return what each atlas's learner sees of a cohort, with the regions as in training."""
        by_atlas = {scans.atlas: scans for scans in cohort.views}
        has_all = all(layout.atlas in by_atlas for layout in self.layouts)
        if len(cohort.views) != len(self.layouts) and not has_all:
            atlas = "+".join(layout.atlas for layout in self.layouts)
            raise InputError(f"The model was fitted on {atlas}, not {cohort.atlas}. Load {atlas}.")
        inputs = []
        for view, layout in enumerate(self.layouts):
            scans = by_atlas.get(layout.atlas, cohort.views[view])
            aligned = layout.align(scans, self.configuration.labels["connectivity"])
            inputs.append(self._inputs(self.representations[view], aligned, cohort))
        return inputs

    def levels(self) -> dict[str, list[str]]:
        """Return the columns of the subjects' table that are read, each with its training levels.

        A quantity has none.
        """
        representation = self.representations[0]
        found = covariates.levels(self.checkpoint().details.get("covariates", {}))
        for step in representation.adjustments:
            for name, levels in step.levels(representation.learned).items():
                found[name] = sorted({*found.get(name, ()), *levels})
        return found

    def checkpoint(self, name: str | None = None, view: int = 0) -> Learner:
        """Return one atlas's checkpoint; by default its last, ``best`` or ``ood``."""
        checkpoints = self.checkpoints[view]
        if name is not None and name not in checkpoints:
            raise InputError(f"There is no checkpoint {name!r}. Choose {' or '.join(checkpoints)}.")
        return checkpoints[name or list(checkpoints)[-1]]

    def network(self, checkpoint: str | None = None, view: int = 0) -> Network:
        """Return a copy of one atlas's network, on the CPU and in evaluation mode."""
        return self.checkpoint(checkpoint, view).network()

    def record(self) -> dict[str, Any]:
        """After ``fit``, return what a fit's record says of the predictor.

        ``model`` describes the model, and ``configuration`` has the shared settings as they were
        in force. An option that was searched is under ``search`` alone.

        ``details`` are those of the first atlas's last checkpoint; an ensemble has ``not_learned``
        only if it learned on no atlas. ``kept`` has, for each atlas and checkpoint, the
        ``epoch`` and the number of the ``candidate`` in the epoch log.
        """
        last = [self.checkpoint(view=view) for view in range(len(self.layouts))]
        details = dict(last[0].details)
        if not all("not_learned" in one.details for one in last):
            details.pop("not_learned", None)
        kept = [
            {
                "atlas": layout.atlas,
                "checkpoint": name,
                "epoch": one.details.get("epoch", 0),
                "candidate": one.details.get("candidate_number", 0),
            }
            for layout, checkpoints in zip(self.layouts, self.checkpoints, strict=True)
            for name, one in checkpoints.items()
        ]
        layouts = [vars(layout) for layout in self.layouts]
        found = {"details": details, "kept": kept, "layouts": layouts}
        found |= {"model": self._model_record(), "configuration": self._configuration_record()}
        return self.task.describe() | last[0].how_trained() | found

    def save(self) -> dict[str, bytes]:
        """Return the content of each file of the stored form; none for a user's estimator."""
        if not self.checkpoint().storable:
            return {}
        arrays, atlases = {}, []
        for view, checkpoints in enumerate(self.checkpoints):
            arrays[view, "representation"] = self.representations[view].learned
            arrays |= {(view, name): one.arrays for name, one in checkpoints.items()}
            details = {name: one.details for name, one in checkpoints.items()}
            atlases.append({"layout": vars(self.layouts[view]), "checkpoints": details})
        description = {"seed": self.seed, **self.task.describe(), "members": atlases}
        if self.first_layout.atlas != self.layouts[0].atlas:
            description["first_layout"] = vars(self.first_layout)
        return storage.to_files(self.configuration, description, arrays)

    @classmethod
    def load(
        cls,
        files: Mapping[str, bytes],
        model: object = None,
        device: str = "cpu",
        folder: Path | None = None,
        connectivity: object = None,
    ) -> Self:
        """Undo ``save``.

        ``model`` and ``connectivity`` are the user's own objects, to use in place of what the files
        name. ``folder`` is the run's folder, from which no code is imported.
        """
        configuration, stored, arrays = storage.from_files(files, folder, model, connectivity)
        predictor = cls(configuration, stored["seed"], device)
        predictor.task = task_from(stored)
        for view, atlas in enumerate(stored["members"]):
            layout, checkpoints = Layout(**atlas["layout"]), {}
            for name, details in atlas["checkpoints"].items():
                chosen = configuration.variant(details.get("candidate", {}))
                learner = predictor._new_learner(chosen, layout.n_regions)
                checkpoints[name] = learner.holding(arrays[view, name], details)
            learned = arrays.get((view, "representation"), {})
            predictor.layouts.append(layout)
            predictor.representations.append(new_representation(configuration).restore(learned))
            predictor.checkpoints.append(checkpoints)
        predictor.first_layout = Layout(**stored.get("first_layout", vars(predictor.layouts[0])))
        return predictor

    def _model_record(self) -> dict[str, Any]:
        training, _ = self._seen[0]
        model, searched = self.checkpoint().describe(training), self.configuration.tune
        options = {name: value for name, value in model["options"].items() if name not in searched}
        changed = [name for name in model["changed"] if name in options]
        return model | {"options": options, "changed": changed}

    def _configuration_record(self) -> dict[str, Any]:
        """Return each shared option's value; None if it did not apply, or was searched."""
        configuration, task = self.configuration, self.task
        values = {name: getattr(configuration, name) for name in OPTIONS}
        values |= self.checkpoint().in_force()
        values["standardize"] = configuration.standardize and configuration.reads_scans
        shrinks = self.representations[0].measure.shrinks_matrices
        if not shrinks or all(layout.has_series for layout in self.layouts):
            values["shrinkage"] = None
        chooses = self.checkpoint().traits.has_epochs or len(configuration.candidates) > 1
        if chooses and configuration.select is None:
            values["select"] = task.headline if len(task.classes) > 2 else "loss"
        values |= dict.fromkeys(set(configuration.tune) & set(values))
        labels = {n: configuration.labels[n] for n in ("connectivity", "objective", "recipe")}
        return labels | values | {"search": dict(configuration.tune)}

    def _represent(
        self, view: int, train: Cohort, others: Mapping[str, Cohort]
    ) -> tuple[Representation, Inputs, dict[str, Inputs]]:
        """Fit one atlas's representation on ``train``, and apply it to that and to the others."""
        representation = new_representation(self.configuration)
        training = self._inputs(representation, train.views[view], train, fitting=True)
        rest = {n: self._inputs(representation, one.views[view], one) for n, one in others.items()}
        return representation, training, rest

    def _inputs(
        self, representation: Representation, scans: Scans, cohort: Cohort, fitting: bool = False
    ) -> Inputs:
        targets, subjects = self.task.targets(cohort), cohort.subjects_without_outcome
        if not self.configuration.reads_scans:
            return Inputs(np.empty((len(cohort), 0, 0)), targets, subjects)
        transform = representation.fit_transform if fitting else representation.transform
        matrices = transform(scans, subjects)
        inputs = Inputs(matrices, targets, subjects, representation.series(scans))
        if not fitting:
            return inputs
        groups = cohort.groups if cohort.has_relatives else None
        if not representation.adjustments:
            return replace(inputs, groups=groups)
        strata = targets if self.task.classes else np.zeros(len(targets), dtype=int)
        rows = stratified_rows(strata, groups)
        readjusted = cache(partial(_readjusted, representation, scans, subjects, rows))
        return replace(inputs, groups=groups, readjusted=readjusted)

    def _inner_folds(self, view: int, train: Cohort) -> Iterator[tuple[Inputs, Inputs]]:
        """Yield the two parts of each fold of ``train``, each with a representation of its own."""
        for part, held_out in inner_cohorts(train, self.seed):
            _, training, inputs = self._represent(view, part, {"held out": held_out})
            yield training, inputs["held out"]

    def _search(
        self,
        n_regions: int,
        training: Inputs,
        validation: Mapping[str, Inputs],
        folds: Iterable[tuple[Inputs, Inputs]],
        on_epoch: OnEpoch | None = None,
    ) -> dict[str, Learner]:
        """Return, for each validation part, the checkpoint of the candidate that does best on it.

        Without a validation part, the ``folds`` choose. A candidate that diverges drops out.
        """
        candidates = dict(enumerate(self.configuration.candidates))
        if not self.configuration.tune:
            return self._fit_one({}, n_regions, training, validation, on_epoch)
        if not validation and len(candidates) > 1:
            number = self._cross_validate(n_regions, folds)
            candidates = {number: candidates[number]}
        best: dict[str, Learner] = {}
        keys: dict[str, tuple[float, float]] = {}
        for number, candidate in candidates.items():
            log = tagged(on_epoch, candidate=number)
            with suppress(Diverged):
                fitted = self._fit_one(candidate, n_regions, training, validation, log)
                for name, learner in fitted.items():
                    learner.details |= {"candidate": dict(candidate), "candidate_number": number}
                    part = validation.get(name)
                    key = (0.0, 0.0) if part is None else self._key(part, learner.predict(part))
                    if name not in best or key < keys[name]:
                        best[name], keys[name] = learner, key
        if not best:
            raise Diverged("Every candidate of the search diverged. Try a lower lr.")
        return best

    def _cross_validate(self, n_regions: int, folds: Iterable[tuple[Inputs, Inputs]]) -> int:
        """Return the number of the candidate whose out-of-fold outputs, pooled, are best."""
        targets = []
        outputs: list[list[np.ndarray]] = [[] for _ in self.configuration.candidates]
        for training, held_out in folds:
            targets.append(held_out.targets)
            for own, candidate in zip(outputs, self.configuration.candidates, strict=True):
                learner = self._fit_one(candidate, n_regions, training, {})["best"]
                own.append(learner.predict(held_out))
        truth, select = np.concatenate(targets), self.configuration.select
        keys = [self.task.selection_key(truth, np.concatenate(own), select) for own in outputs]
        return keys.index(min(keys))

    def _refit_view(self, view: int, tested: Inputs, targets: pd.DataFrame) -> np.ndarray:
        assert self._train is not None, "only a predictor that was fitted here can be refitted"
        n_regions, searches = self.layouts[view].n_regions, bool(self.configuration.tune)
        training, validation = self._seen[view]
        if not searches:
            columns = targets.loc[training.subjects.index].to_numpy()
            learner = self._new_learner(self.configuration, n_regions)
            if (at_once := learner.predict_many(training, columns, tested)) is not None:
                return at_once
        folds = list(self._inner_folds(view, self._train)) if searches and not validation else []
        outputs = []
        for _, column in targets.items():
            checkpoints = self._search(
                n_regions,
                _retargeted(training, column),
                {name: _retargeted(part, column) for name, part in validation.items()},
                [(_retargeted(one, column), _retargeted(other, column)) for one, other in folds],
            )
            outputs.append(list(checkpoints.values())[-1].predict(tested))
        return np.array(outputs)

    def _fit_one(
        self,
        candidate: Mapping[str, Any],
        n_regions: int,
        training: Inputs,
        validation: Mapping[str, Inputs],
        on_epoch: OnEpoch | None = None,
    ) -> dict[str, Learner]:
        configuration = self.configuration.variant(candidate)
        return fit_learner(
            configuration,
            self.task,
            n_regions,
            training,
            validation,
            self.seed,
            self.device,
            on_epoch,
        )

    def _new_learner(self, configuration: Configuration, n_regions: int) -> Learner:
        return new_learner(configuration, self.task, n_regions, self.seed, self.device)

    def _key(self, part: Inputs, outputs: np.ndarray) -> tuple[float, float]:
        return self.task.selection_key(part.targets, outputs, self.configuration.select)

    def _combined(self, by_atlas: list[np.ndarray]) -> np.ndarray:
        return by_atlas[0] if len(by_atlas) == 1 else self.task.combine(by_atlas)


def inner_cohorts(train: Cohort, seed: int) -> Iterator[tuple[Cohort, Cohort]]:
    """Yield the training and the held-out subjects of each inner fold. Groups stay whole."""
    strata = task_of(train).strata(train)
    for training, held_out in inner_folds(
        train.subjects, seed, groups=train.groups, targets=strata
    ):
        yield train.select(training), train.select(held_out)


def _readjusted(
    representation: Representation,
    scans: Scans,
    subjects: pd.DataFrame,
    rows: list[tuple[np.ndarray, np.ndarray]],
) -> list[Fold]:
    matrices = representation.readjusted(scans, subjects, rows)
    return [
        Fold(*fold, *map(upper_triangle, parts)) for fold, parts in zip(rows, matrices, strict=True)
    ]


def _named(validation: Validation) -> Mapping[str, Cohort]:
    return {"best": validation} if isinstance(validation, Cohort) else validation or {}


def _retargeted(inputs: Inputs, targets: pd.Series) -> Inputs:
    return replace(inputs, targets=targets.loc[inputs.subjects.index].to_numpy())


def tagged(on_epoch: OnEpoch | None, **tags: Any) -> OnEpoch | None:
    """Add columns to each row that ``on_epoch`` gets."""
    return None if on_epoch is None else lambda row: on_epoch({**tags, **row})
