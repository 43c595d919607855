"""The learners of feature vectors: the linear models, and a user's scikit-learn estimator."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.errors import InputError
from edgequad_lib.models.linear import LinearModel
from edgequad_lib.training import covariates
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import Report


class _FeatureLearner(Learner):
    """A learner of feature vectors: each matrix's upper triangle, then any covariates."""

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        name, objective = self.setup.factory.name, self.setup.objective
        if objective != "erm":
            raise InputError(f"{objective} trains networks, and {name} is none. Use erm.")
        if self.setup.reads_covariates:
            covariates.check(subjects, covariates.named(self.setup.fit_options.covariates), name)

    def fit(
        self, training: Inputs, validation: Mapping[str, Inputs], report: Report | None = None
    ) -> dict[str, Self]:
        self._learn_encoding(training)
        self._fit(self._features(training), training.targets)
        self.mark_if_one_class(*validation.values(), training)
        return {name: self.holding(self.arrays, self.details) for name in validation or ["best"]}

    def predict(self, inputs: Inputs) -> np.ndarray:
        with repeatable(0, self.setup.fit_options.threads):
            return self._predict(self._features(inputs))

    @abstractmethod
    def _fit(self, features: np.ndarray, targets: np.ndarray) -> None: ...

    @abstractmethod
    def _predict(self, features: np.ndarray) -> np.ndarray: ...

    def _learn_encoding(self, training: Inputs) -> None:
        if self.setup.reads_covariates:
            columns = covariates.named(self.setup.fit_options.covariates)
            self.details["covariates"] = covariates.learn(training.subjects, columns)
        if self.setup.reads_covariates and self.setup.reads_scans:
            # A covariate gets the variance of all edges together. Otherwise the heavy penalty that
            # thousands of edges need would also shrink its weight to nothing.
            total_variance = _edges(training).var(axis=0, dtype=np.float64).sum()
            self.details["covariate_scale"] = float(np.sqrt(total_variance)) or 1.0

    def _features(self, inputs: Inputs) -> np.ndarray:
        if "covariates" not in self.details:
            return _edges(inputs)
        encoded = covariates.encode(inputs.subjects, self.details["covariates"])
        return np.hstack([_edges(inputs), self.details.get("covariate_scale", 1.0) * encoded])


class LinearLearner(_FeatureLearner):
    """A ``LinearModel``, whose raw outputs are ``features @ weights.T + intercept``."""

    model: LinearModel

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        super().check(subjects, has_series)
        name = self.setup.factory.name
        if self.task.classes and self.model.solve is None:
            raise InputError(
                f"{name} predicts a number, not a class. Set target_column, or use logistic."
            )
        if not self.task.classes and self.model.regress is None:
            raise InputError(
                f"{name} predicts a class, and {self.task.column} is a number. Use ridge or cpm."
            )
        if self.setup.fit_options.with_covariates and self.setup.factory.address == "cpm":
            raise InputError("cpm adds up edges, and cannot take with_covariates. Use ridge.")

    def predict_many(
        self, training: Inputs, targets: np.ndarray, test: Inputs
    ) -> np.ndarray | None:
        if self.model.predict_many is None or self.task.n_outputs > 2:
            return None
        self._learn_encoding(training)
        coded = 2.0 * targets - 1 if self.task.classes else targets
        scores = self.model.predict_many(self._features(training), coded, self._features(test))
        signs = [-1, 1] if self.task.classes else [1]
        return self.task.link(scores.T[:, :, None] * signs)

    def _fit(self, features: np.ndarray, targets: np.ndarray) -> None:
        solve = self.model.solve if self.task.classes else self.model.regress
        assert solve is not None, "check refuses such a model"
        weights, intercept = solve(features, targets)
        self.arrays = {"weights": weights, "intercept": intercept}

    def _predict(self, features: np.ndarray) -> np.ndarray:
        return self.task.link(features @ self.arrays["weights"].T + self.arrays["intercept"])


class EstimatorLearner(_FeatureLearner):
    """A user's scikit-learn estimator. It could be stored only as a pickle, so it is not."""

    storable = False

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        super().check(subjects, has_series)
        name, model = self.setup.factory.name, self.model
        if not self.task.classes:
            if not is_regressor(model):
                raise InputError(f"{name} must be a regressor, as {self.task.column} is a number.")
        elif not is_classifier(model) or not (
            hasattr(model, "predict_proba") or hasattr(model, "decision_function")
        ):
            raise InputError(
                f"{name} must be a classifier with predict_proba or decision_function."
            )

    def _fit(self, features: np.ndarray, targets: np.ndarray) -> None:
        unseeded = [
            name
            for name, value in self.model.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        self.model.set_params(**dict.fromkeys(unseeded, self.seed))
        self.model.fit(features, targets)

    def _predict(self, features: np.ndarray) -> np.ndarray:
        if not self.task.classes:
            return np.asarray(self.model.predict(features), dtype=float).reshape(-1, 1)
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(features), dtype=float)
        margins = np.asarray(self.model.decision_function(features), dtype=float)
        return self.task.link(np.outer(margins, [0, 1]) if margins.ndim == 1 else margins)


def _edges(inputs: Inputs) -> np.ndarray:
    return upper_triangle(inputs.matrices) if inputs.matrices.ndim == 3 else inputs.matrices
