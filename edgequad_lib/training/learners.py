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
from edgequad_lib.models.linear import Fold
from edgequad_lib.training.loop import Report
from edgequad_lib.training.setups import Setup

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
    objectives, recipes : tuple of str
        Those that this kind of model takes.
    needs_validation : bool
        Whether it cannot be fitted without a validation part.
    storable : bool
        Whether ``arrays`` and ``details`` are all that there is to it.
    """

    objectives: ClassVar[tuple[str, ...]] = ("erm",)
    recipes: ClassVar[tuple[str, ...]] = ()
    needs_validation: ClassVar[bool] = False
    storable: ClassVar[bool] = True

    def __init__(
        self, model: Any, setup: Setup, task: Task, n_regions: int, seed: int, device: str
    ) -> None:
        self.model, self.setup, self.task = model, setup, task
        self.n_regions, self.seed, self.device = n_regions, seed, device
        self.arrays: dict[str, np.ndarray] = {}
        self.details: dict[str, Any] = {}

    @abstractmethod
    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        """Refuse, before any training, a task or subjects that the model cannot work on."""

    @abstractmethod
    def fit(
        self, training: Inputs, validation: Mapping[str, Inputs], report: Report | None = None
    ) -> dict[str, Self]:
        """Return a checkpoint for each validation part; without any, one called ``best``."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> np.ndarray:
        """Return the task's outputs, of shape (n_subjects, n_outputs)."""

    @property
    def holds_out(self) -> bool:
        """Whether the fit leaves out some of its training subjects, to tune or calibrate itself."""
        return False

    def predict_many(
        self, training: Inputs, targets: np.ndarray, test: Inputs
    ) -> np.ndarray | None:
        """Return the test outputs for each column of ``targets``, if there is a shortcut."""
        return None

    def network(self) -> Network:
        """Return a copy of the fitted network, on the CPU and in evaluation mode."""
        raise InputError(f"{self.setup.factory.name} is not a neural network.")

    def how_trained(self) -> dict[str, Any]:
        """Return the ``recipe`` and the ``device``, for a fit's record."""
        return {"recipe": None, "device": "cpu"}

    def holding(self, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> Self:
        """Return a checkpoint: this learner with the given weights. The model is shared."""
        checkpoint = copy(self)
        checkpoint.arrays, checkpoint.details = dict(arrays), dict(details)
        return checkpoint

    def mark(self, reason: str) -> None:
        """Note that the fit did not learn, unless an earlier reason has been noted."""
        self.details.setdefault("not_learned", {"reason": reason, "advice": NOT_LEARNED[reason]})

    def mark_if_one_class(self, *parts: Inputs) -> None:
        """Mark a model of scans that gives all the subjects of these parts one class, or value."""
        if not self.setup.reads_scans:
            return
        predicted: set[float] = set()
        for part in parts:
            predicted.update(self.task.decide(self.predict(part)))
            if len(predicted) > 1:
                return
        self.mark(_ONE_CLASS if self.task.classes else _ONE_VALUE)
