"""The one interface behind which linear models, scikit-learn's and networks are fitted.

A learner fits one model to one atlas's inputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from edgequad_lib.errors import InputError
from edgequad_lib.evaluation.task import NOT_LEARNED, Task
from edgequad_lib.models.base import Network
from edgequad_lib.models.holdout import Fold
from edgequad_lib.models.traits import Traits
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.loop import OnEpoch

*_, _ONE_CLASS, _ONE_VALUE = NOT_LEARNED


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a learner sees of some subjects.

    Attributes
    ----------
    matrices : ndarray of shape (n_subjects, n_regions, n_regions)
        Of size 0 for a model that reads no scans. Models other than networks also take ready
        features here, of shape (n_subjects, n_features).
    targets : ndarray of shape (n_subjects,)
    subjects : DataFrame
        The subjects' table, without the label or the target.
    series : sequence of ndarray, optional
    groups : ndarray of shape (n_subjects,), optional
        Each subject's person or family, if any two share one.
    readjusted : callable, optional
        For a training part whose matrices were adjusted across subjects: returns inner folds in
        which that was done again, without the held-out subjects.
    """

    matrices: np.ndarray
    targets: np.ndarray
    subjects: pd.DataFrame
    series: Sequence[np.ndarray] | None = None
    groups: np.ndarray | None = None
    readjusted: Callable[[], list[Fold]] | None = None


class Learner(ABC):
    """A model with all that it needs to be fitted; afterwards, a checkpoint of that fit.

    Attributes
    ----------
    arrays : dict of ndarray
        The fitted weights.
    details : dict
        What else was found, as JSON: the ``epoch``, the chosen ``candidate``, the encoding of the
        ``covariates``, and why the fit has ``not_learned``.
    traits : Traits
        Those of the model as it was built.
    storable : bool
        Whether ``arrays`` and ``details`` are all that there is to it.
    """

    storable: ClassVar[bool] = True

    def __init__(
        self,
        model: Any,
        traits: Traits,
        configuration: Configuration,
        task: Task,
        n_regions: int,
        seed: int,
        device: str,
    ) -> None:
        self.model, self.traits, self.configuration, self.task = model, traits, configuration, task
        self.n_regions, self.seed, self.device = n_regions, seed, device
        self.arrays: dict[str, np.ndarray] = {}
        self.details: dict[str, Any] = {}

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        """Refuse, before any training, a task or subjects that the model cannot work on."""
        configuration, traits, task = self.configuration, self.traits, self.task
        name, select = configuration.model.name, configuration.select
        if not traits.tasks:
            raise InputError(
                f"{name} must be a classifier with predict_proba or decision_function, "
                "or a regressor."
            )
        if task.classes and "classification" not in traits.tasks:
            raise InputError(
                f"{name} predicts a number, not a class. Set target_column, or use logistic."
            )
        if not task.classes and "regression" not in traits.tasks:
            raise InputError(
                f"{name} predicts a class, and {task.column} is a number. "
                "Choose a model that predicts numbers, such as ridge."
            )
        if select is not None and select not in task.rules:
            raise InputError(
                f"select={select} needs classes. Choose from: {', '.join(task.rules)}."
            )
        if configuration.objective != "erm" and not traits.has_epochs:
            raise InputError(
                f"{configuration.objective} trains networks, and {name} is none. Use erm."
            )
        if configuration.with_covariates and not traits.stacks:
            raise InputError(
                f"{name} reads connectivity alone. Use with_covariates with logistic, svm, ridge "
                "or a scikit-learn estimator."
            )

    @abstractmethod
    def fit(
        self, training: Inputs, validation: Mapping[str, Inputs], on_epoch: OnEpoch | None = None
    ) -> dict[str, Self]:
        """Return a checkpoint for each validation part; without any, one called ``best``."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> np.ndarray:
        """Return the task's outputs, of shape (n_subjects, n_outputs)."""

    @property
    def holds_out(self) -> bool:
        """Whether the fit leaves out some of its training subjects, to tune or calibrate itself."""
        return False

    @property
    def n_weights(self) -> int:
        """The number of weights that the loop trains."""
        return 0

    def predict_many(
        self, training: Inputs, targets: np.ndarray, test: Inputs
    ) -> np.ndarray | None:
        """Return the test outputs for each column of ``targets``, if there is a shortcut."""
        return None

    def network(self) -> Network:
        """Return a copy of the fitted network, on the CPU and in evaluation mode."""
        raise InputError(f"{self.configuration.model.name} is not a neural network.")

    def how_trained(self) -> dict[str, Any]:
        """Return the ``recipe`` and the ``device``, for a fit's record."""
        return {"recipe": None, "device": "cpu"}

    def describe(self, training: Inputs) -> dict[str, Any]:
        """Return what a fit's record says of the model that was fitted to ``training``."""
        factory, traits = self.configuration.model, self.traits
        options = factory.defaults | self.configuration.model_options
        return {
            "name": factory.name,
            "kind": traits.kind,
            "reads": traits.reads,
            "description": traits.description,
            "options": options,
            "changed": [n for n, v in options.items() if repr(v) != repr(factory.defaults.get(n))],
            "tunes_itself": traits.tunes,
            "calibration": traits.calibration if self.task.classes else "",
        }

    def in_force(self) -> dict[str, Any]:
        """Return the values that the fit gave those shared options that may be left open."""
        return {"covariates": list(self.details.get("covariates", ())), "precision": None}

    def holding(self, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> Self:
        """Return a checkpoint: this learner with the given weights. The model is shared."""
        checkpoint = copy(self)
        checkpoint.arrays, checkpoint.details = dict(arrays), dict(details)
        return checkpoint

    def mark(self, reason: str) -> None:
        """Note that the fit did not learn, unless an earlier reason has been noted."""
        self.details.setdefault("not_learned", {"reason": reason, "advice": NOT_LEARNED[reason]})

    def mark_if_constant(self, *parts: Inputs) -> None:
        """Mark a model of scans that gives all the subjects of these parts one class, or value."""
        if not self.configuration.reads_scans:
            return
        predicted: set[float] = set()
        for part in parts:
            predicted.update(self.task.decide(self.predict(part)))
            if len(predicted) > 1:
                return
        self.mark(_ONE_CLASS if self.task.classes else _ONE_VALUE)
