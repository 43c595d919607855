"""The learners of feature vectors: the linear models, and a user's scikit-learn estimator."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.errors import InputError
from edgequad_lib.models.holdout import Fold, Holdout, class_logits, stratified_rows
from edgequad_lib.models.linear import LinearModel
from edgequad_lib.options import is_plain, option_parameters
from edgequad_lib.training import covariates
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import OnEpoch
from edgequad_lib.training.patterns import raw_of
from edgequad_lib.training.stacking import Stack, fit_stack, telling_columns


class _FeatureLearner(Learner):
    """A learner of feature vectors: each matrix's upper triangle, or else the covariates."""

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        super().check(subjects, has_series)
        if self._is_balanced() and not self.task.classes:
            raise InputError(f"class_weight needs classes, and {self.task.column} is a number.")
        if self.configuration.reads_covariates:
            covariates.check(subjects, self.configuration.covariates, self.configuration.model.name)

    def fit(
        self, training: Inputs, validation: Mapping[str, Inputs], on_epoch: OnEpoch | None = None
    ) -> dict[str, Self]:
        if self.configuration.reads_covariates:
            columns = self.configuration.covariates
            self.details["covariates"] = covariates.learn(training.subjects, columns)
        features = _edges(training) if self.configuration.reads_scans else self._features(training)
        held_out = self._fit(features, training)
        if self.configuration.reads_scans and self.configuration.reads_covariates:
            self._add_covariates(self._stack(features, training, held_out))
        self.mark_if_constant(*validation.values(), training)
        return {name: self.holding(self.arrays, self.details) for name in validation or ["best"]}

    def predict(self, inputs: Inputs) -> np.ndarray:
        with repeatable(0, self.configuration.threads):
            return self._predict(self._features(inputs))

    @abstractmethod
    def _fit(self, features: np.ndarray, training: Inputs) -> np.ndarray | None:
        """Fit, and return the subjects' held-out raw outputs if those came with the fit."""

    @abstractmethod
    def _refit(self, fold: Fold, targets: np.ndarray) -> np.ndarray:
        """Return the raw outputs for a fold's held-out subjects. The learner stays as it is."""

    @abstractmethod
    def _add_covariates(self, stack: Stack) -> None:
        """Make the fitted model of the edges one of the edges and the covariates."""

    @abstractmethod
    def _predict(self, features: np.ndarray) -> np.ndarray: ...

    def _stack(self, edges: np.ndarray, training: Inputs, held_out: np.ndarray | None) -> Stack:
        """Weigh the scans' held-out score against those covariates that go with the outcome."""
        task, targets, encoding = self.task, training.targets, self.details["covariates"]
        blocks = covariates.blocks(training.subjects, encoding)
        used = np.r_[False, telling_columns(task, blocks, targets, training.groups)]
        weights = np.zeros((task.n_outputs, len(used)))
        if not used.any():
            return Stack(1.0, weights, np.zeros(task.n_outputs))
        if held_out is None:
            held_out = raw_of(task.chance(targets, len(targets)))
            for fold in self._folds(edges, training):
                if not task.classes or len(set(targets[fold.train])) == task.n_outputs:
                    held_out[fold.held_out] = self._refit(fold, targets[fold.train])
        encoded = covariates.encode(training.subjects, encoding)[:, used]
        slope, weights[:, used], intercept = fit_stack(task, held_out, encoded, targets)
        if task.classes and self._is_balanced():  # the stack has learned the classes' shares again
            intercept = intercept - class_logits(targets)
        return Stack(slope, weights, intercept)

    @abstractmethod
    def _is_balanced(self) -> bool:
        """Say whether the model weighs its classes alike."""

    def _folds(self, edges: np.ndarray, training: Inputs) -> Iterator[Fold]:
        if training.readjusted:
            yield from training.readjusted()
            return
        strata = training.targets if self.task.classes else np.zeros(len(edges), dtype=int)
        for train, held_out in stratified_rows(strata, training.groups):
            yield Fold(train, held_out, edges[train], edges[held_out])

    def _features(self, inputs: Inputs) -> np.ndarray:
        if "covariates" not in self.details:
            return _edges(inputs)
        encoded = covariates.encode(inputs.subjects, self.details["covariates"])
        return np.hstack([_edges(inputs), encoded])


class LinearLearner(_FeatureLearner):
    """A ``LinearModel``, whose raw outputs are ``features @ weights.T + intercept``."""

    model: LinearModel

    @property
    def holds_out(self) -> bool:
        return bool(self.traits.tunes or (self.task.classes and self.traits.calibration))

    def describe(self, training: Inputs) -> dict[str, Any]:
        if not self.traits.tunes:
            return super().describe(training)
        how = "leave-one-out on the training subjects"
        if training.readjusted:
            how = "inner folds of the training subjects, each adjusted anew"
        elif training.groups is not None:
            how = "leaving out one group of training subjects at a time"
        return super().describe(training) | {"tunes_itself": f"{self.traits.tunes}, by {how}"}

    def predict_many(
        self, training: Inputs, targets: np.ndarray, test: Inputs
    ) -> np.ndarray | None:
        if (
            self.model.predict_many is None
            or self.task.n_outputs > 2
            or self.configuration.reads_covariates
        ):
            return None
        coded = 2.0 * targets - 1 if self.task.classes else targets
        scores = self.model.predict_many(_edges(training), coded, _edges(test), _holdout(training))
        signs = [-1, 1] if self.task.classes else [1]
        return self.task.link(scores.T[:, :, None] * signs)

    def _fit(self, features: np.ndarray, training: Inputs) -> np.ndarray | None:
        held_out = None
        tuned = self.model.tuned_solve if self.task.classes else self.model.tuned_regress
        if tuned and self.holds_out:
            weights, intercept, held_out = tuned(features, training.targets, _holdout(training))
        else:
            weights, intercept = self._solve(features, training.targets)
        self.arrays = {"weights": weights, "intercept": intercept}
        return held_out

    def _refit(self, fold: Fold, targets: np.ndarray) -> np.ndarray:
        weights, intercept = self._solve(fold.train_features, targets)
        return fold.held_out_features @ weights.T + intercept

    def _is_balanced(self) -> bool:
        return self.model.balanced

    def _solve(self, features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solve = self.model.solve if self.task.classes else self.model.regress
        assert solve is not None, "check refuses such a model"
        return solve(features, targets)

    def _add_covariates(self, stack: Stack) -> None:
        self.arrays = {
            "weights": np.hstack([stack.slope * self.arrays["weights"], stack.weights]),
            "intercept": stack.slope * self.arrays["intercept"] + stack.intercept,
        }

    def _predict(self, features: np.ndarray) -> np.ndarray:
        return self.task.link(features @ self.arrays["weights"].T + self.arrays["intercept"])


class EstimatorLearner(_FeatureLearner):
    """A user's scikit-learn estimator. It could be stored only as a pickle, so it is not."""

    storable = False
    stack: Stack | None = None

    def describe(self, training: Inputs) -> dict[str, Any]:
        """Its options are the parameters that differ from the defaults of its class."""
        return super().describe(training) | {"options": self.changed, "changed": list(self.changed)}

    def _fit(self, features: np.ndarray, training: Inputs) -> None:
        self.changed = _changed_parameters(self.model)
        unseeded = [
            name
            for name, value in self.model.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        self.model.set_params(**dict.fromkeys(unseeded, self.seed))
        self.model.fit(features, training.targets)

    def _refit(self, fold: Fold, targets: np.ndarray) -> np.ndarray:
        other = copy(self)
        other.model = clone(self.model).fit(fold.train_features, targets)
        return raw_of(other._outputs(fold.held_out_features))

    def _add_covariates(self, stack: Stack) -> None:
        self.stack = stack

    def _predict(self, features: np.ndarray) -> np.ndarray:
        if self.stack is None:
            return self._outputs(features)
        slope, weights, intercept = self.stack
        edges, encoded = np.hsplit(features, [-weights.shape[1]])
        return self.task.link(
            slope * raw_of(self._outputs(edges)) + encoded @ weights.T + intercept
        )

    def _is_balanced(self) -> bool:
        return self.model.get_params().get("class_weight") == "balanced"

    def _outputs(self, features: np.ndarray) -> np.ndarray:
        if not self.task.classes:
            return np.asarray(self.model.predict(features), dtype=float).reshape(-1, 1)
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(features), dtype=float)
        margins = np.asarray(self.model.decision_function(features), dtype=float)
        return self.task.link(np.outer(margins, [0, 1]) if margins.ndim == 1 else margins)


def _changed_parameters(estimator: Any) -> dict[str, Any]:
    defaults = {name: repr(p.default) for name, p in option_parameters(type(estimator)).items()}
    return {
        name: value if is_plain(value) else " ".join(repr(value).split())
        for name, value in estimator.get_params(deep=False).items()
        if repr(value) != defaults.get(name)
    }


def _holdout(training: Inputs) -> Holdout:
    return Holdout(training.groups, training.readjusted() if training.readjusted else ())


def _edges(inputs: Inputs) -> np.ndarray:
    return upper_triangle(inputs.matrices) if inputs.matrices.ndim == 3 else inputs.matrices
