"""What is predicted: a class or a number, and all that follows from the choice.

The rest of the package handles ``targets`` of shape (n_subjects,) and ``outputs`` of shape
(n_subjects, n_outputs), and leaves their meaning to the task. In a classification they are class
numbers and probabilities. In a regression they are the measured values and, in one column, the
predicted ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation import metrics

if TYPE_CHECKING:
    from torch import Tensor

#: The values of the option ``select``, which chooses among epochs and among candidates.
Select = Literal["loss", "auc", "accuracy", "last", "average"]
#: What the reference model of either task reads.
REFERENCE_CONNECTIVITY = "tangent"
#: Each reason to think that a fit did not learn, and what to try.
NOT_LEARNED = {
    "its training loss never left chance": (
        "Train for more epochs with patience=0, change lr, or try a shallower network."
    ),
    "it kept one of its first epochs, at chance": (
        "Try select=average, which does not stop at the lowest validation loss."
    ),
    "it predicts one class for everybody": (
        "Train for longer or regularise less. If one class is much the largest, go by the AUC."
    ),
    "it predicts one value for everybody": (
        "If it is cpm, no edge passed its threshold: raise that. Otherwise regularise less."
    ),
}
#: Calibration multiplies a model's raw outputs by a factor within these limits.
_LEAST_SLOPE, _GREATEST_SLOPE = 0.01, 100.0


class Task(ABC):
    """The outputs, loss, metrics and selection rule of a classification or a regression.

    Attributes
    ----------
    metrics : tuple of str
        The keys of ``score``, which are the columns of ``scores.csv``.
    headline : str
        The metric by which models are compared.
    higher_is_better : bool
        The headline's direction.
    monitored : str
        The metric that an epoch's log holds beside the loss. It has no unit, and higher is better.
    reference : str
        The model to beat, when it reads ``REFERENCE_CONNECTIVITY`` and has no options.
    baselines : tuple of str
        The models that every run is shown beside. The last is the reference.
    rules : tuple of str
        The values of ``select`` that apply.
    truth_column : str
        The column of a table of predictions that holds the truth.
    classes : tuple of str
        Empty in a regression.
    column : str
        The column of a cohort's subjects that is predicted.
    """

    metrics: ClassVar[tuple[str, ...]]
    headline: ClassVar[str]
    higher_is_better: ClassVar[bool]
    monitored: ClassVar[str]
    reference: ClassVar[str]
    baselines: ClassVar[tuple[str, ...]]
    rules: ClassVar[tuple[str, ...]]
    truth_column: ClassVar[str]
    classes: tuple[str, ...]
    column: str

    @property
    @abstractmethod
    def output_columns(self) -> list[str]:
        """The name of each column of the outputs."""

    @property
    def n_outputs(self) -> int:
        """The width of a model's last layer."""
        return len(self.output_columns)

    @abstractmethod
    def targets(self, cohort: Cohort) -> np.ndarray:
        """Return what is to be predicted for each subject; -1 or NaN where it is unknown."""

    @abstractmethod
    def strata(self, cohort: Cohort) -> np.ndarray | None:
        """Return the ``targets`` by which ``make_splits`` stratifies; None to use the labels."""

    @abstractmethod
    def score(self, targets: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        """Return each of ``metrics``. One that is undefined is NaN."""

    @abstractmethod
    def headline_of_many(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return the headline metric of many fits at once. Both arguments have a row per fit."""

    @abstractmethod
    def within_site(self, targets: np.ndarray, outputs: np.ndarray, sites: np.ndarray) -> float:
        """Return the ``monitored`` metric, comparing only subjects of the same site."""

    @abstractmethod
    def loss(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        """Return the mean loss of some outputs."""

    @abstractmethod
    def training_loss(self, raw: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        """Return the same loss of a network's raw outputs, in torch."""

    @abstractmethod
    def loss_gradient(self, raw: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the gradient of each subject's loss in its raw outputs."""

    @abstractmethod
    def blend(self, targets: "Tensor", others: "Tensor", share: float, raw: "Tensor") -> "Tensor":
        """Return the targets of mixup, in a form that ``training_loss`` takes with ``raw``."""

    @abstractmethod
    def link(self, raw: np.ndarray) -> np.ndarray:
        """Turn a model's raw outputs, such as logits, into outputs."""

    @abstractmethod
    def combine(self, members: Sequence[np.ndarray]) -> np.ndarray:
        """Return one set of outputs from those of an ensemble's members."""

    @abstractmethod
    def chance(self, training_targets: np.ndarray, n_subjects: int) -> np.ndarray:
        """Return the best outputs that ignore the subject: the class rates, or the mean."""

    @abstractmethod
    def constant_loss(self, targets: np.ndarray) -> float:
        """Return the lowest loss that a constant can have on some targets, blended or not."""

    @abstractmethod
    def standardisation(self, training_targets: np.ndarray) -> tuple[float, float] | None:
        """Return the mean and standard deviation by which a network's targets are scaled."""

    @abstractmethod
    def calibration_slope(self, targets: np.ndarray, raw: np.ndarray) -> float:
        """Return the positive factor on the raw outputs that gives the lowest loss."""

    @abstractmethod
    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted targets: the most probable classes, or the predicted values."""

    def selection_key(
        self, targets: np.ndarray, outputs: np.ndarray, select: Select | None = None
    ) -> tuple[float, float]:
        """Return what a choice among epochs or candidates minimises. The loss breaks ties.

        ``last`` and ``average`` choose no epoch. They compare candidates by the headline metric.
        """
        loss = self.loss(targets, outputs)
        if select in (None, "loss"):
            return 0.0, loss
        value = self.score(targets, outputs)[self.headline]
        return -value if self.higher_is_better else value, loss

    def with_targets(self, cohort: Cohort, targets: np.ndarray) -> Cohort:
        """Return the cohort with other targets, such as shuffled ones."""
        return replace(
            cohort, subjects=cohort.subjects.assign(**{self.column: self._shown(targets)})
        )

    def table(self, outputs: np.ndarray, targets: np.ndarray | None = None) -> pd.DataFrame:
        """Return the columns of ``predictions.csv``: the truth, if given, and the outputs."""
        table = pd.DataFrame(outputs, columns=self.output_columns)
        if targets is not None:
            table.insert(0, self.truth_column, self._shown(targets))
        return table

    def from_table(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets and the outputs in a table of predictions."""
        return self._read(table[self.truth_column]), table[self.output_columns].to_numpy(float)

    def is_reference(self, fits: pd.DataFrame) -> pd.Series:
        """Mark the rows of a table of fits or scores that belong to the reference model."""
        return (
            (fits["model"] == self.reference)
            & (fits["connectivity"] == REFERENCE_CONNECTIVITY)
            & (fits["options"].fillna("") == "")
        )

    def is_baseline(self, fits: pd.DataFrame) -> pd.Series:
        """Mark the rows of the reference model and of the baselines that read no scans."""
        usual_options = fits["options"].fillna("").str.fullmatch(r"(covariates=[^,]*)?")
        return self.is_reference(fits) | (fits["model"].isin(self.baselines[:-1]) & usual_options)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the JSON from which ``task_from`` makes the task again."""

    @abstractmethod
    def _shown(self, targets: np.ndarray) -> np.ndarray:
        """Return targets as tables hold them."""

    @abstractmethod
    def _read(self, column: pd.Series) -> np.ndarray:
        """Undo ``_shown``."""


@dataclass(frozen=True)
class Classification(Task):
    """Predicting one of some classes. Of two, the second is the positive one.

    Examples
    --------
    >>> task = Classification(("control", "patient"))
    >>> task.score(np.array([0, 1]), np.array([[0.8, 0.2], [0.4, 0.6]]))[task.headline]
    1.0
    """

    classes: tuple[str, ...] = ()

    metrics = metrics.METRICS
    headline, higher_is_better, monitored = "auc", True, "auc"
    reference, baselines = "logistic", ("confounds", "logistic")
    rules = ("loss", "auc", "accuracy", "last", "average")
    column = truth_column = "label"

    @property
    def output_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    def targets(self, cohort: Cohort) -> np.ndarray:
        return self._read(cohort.subjects["label"])

    def strata(self, cohort: Cohort) -> None:
        return None

    def score(self, targets: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        return metrics.score(targets, outputs)

    def headline_of_many(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        aucs = metrics.class_aucs(targets, outputs)
        return aucs[:, 1] if aucs.shape[1] == 2 else aucs.mean(axis=1)

    def within_site(self, targets: np.ndarray, outputs: np.ndarray, sites: np.ndarray) -> float:
        return metrics.within_site_auc(targets, outputs, sites)

    def loss(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        return metrics.log_loss(targets, outputs)

    def training_loss(self, raw: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(raw, targets, reduction=reduction)

    def loss_gradient(self, raw: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import one_hot

        return raw.softmax(dim=1) - one_hot(targets, raw.shape[1])

    def blend(self, targets: "Tensor", others: "Tensor", share: float, raw: "Tensor") -> "Tensor":
        from torch.nn.functional import one_hot

        own, other = one_hot(targets, raw.shape[1]), one_hot(others, raw.shape[1])
        return (share * own + (1 - share) * other).to(raw.dtype)

    def link(self, raw: np.ndarray) -> np.ndarray:
        return softmax(raw, axis=-1)

    def combine(self, members: Sequence[np.ndarray]) -> np.ndarray:
        """Average the log-probabilities."""
        return self.link(np.log(np.clip(members, 1e-12, 1)).mean(axis=0))

    def chance(self, training_targets: np.ndarray, n_subjects: int) -> np.ndarray:
        counts = np.bincount(training_targets, minlength=self.n_outputs)
        return np.tile(counts / counts.sum(), (n_subjects, 1))

    def constant_loss(self, targets: np.ndarray) -> float:
        return float(entropy(np.bincount(targets) if targets.ndim == 1 else targets.sum(axis=0)))

    def standardisation(self, training_targets: np.ndarray) -> None:
        return None

    def calibration_slope(self, targets: np.ndarray, raw: np.ndarray) -> float:
        """Scale the temperature. Labels are smoothed as by Platt, so that it stays finite."""
        n_subjects, n_classes = raw.shape
        smoothed = (n_subjects * np.eye(n_classes)[targets] + 1) / (n_subjects + n_classes)

        def loss(log_slope: float) -> float:
            return -(smoothed * log_softmax(np.exp(log_slope) * raw, axis=1)).sum()

        limits = np.log([_LEAST_SLOPE, _GREATEST_SLOPE])
        return float(np.exp(minimize_scalar(loss, bounds=limits, method="bounded").x))

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1)

    def selection_key(
        self, targets: np.ndarray, outputs: np.ndarray, select: Select | None = None
    ) -> tuple[float, float]:
        """By default, two classes select by the loss, and more by the macro AUC."""
        if select is None:
            return metrics.selection_key(targets, outputs)
        loss = self.loss(targets, outputs)
        if select == "loss":
            return 0.0, loss
        if select == "accuracy":
            return -float(np.mean(self.decide(outputs) == targets)), loss
        aucs = metrics.class_aucs(targets, outputs)  # undefined for a class that is absent
        return -round(float(np.nanmean(aucs)), 12) if np.isfinite(aucs).any() else 0.0, loss

    def describe(self) -> dict[str, Any]:
        return {"classes": list(self.classes)}

    def _shown(self, targets: np.ndarray) -> np.ndarray:
        return np.array([*self.classes, None], dtype=object)[targets]

    def _read(self, column: pd.Series) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(column).astype(np.int64)


@dataclass(frozen=True)
class Regression(Task):
    """Predicting a continuous column of the subjects' table, under the squared error.

    Examples
    --------
    >>> Regression("age").score(np.array([20.0, 30.0]), np.array([[22.0], [26.0]]))["mae"]
    3.0
    """

    column: str = "target"

    metrics = metrics.REGRESSION_METRICS
    headline, higher_is_better, monitored = "mae", False, "r"
    reference, baselines = "ridge", ("mean", "confounds", "ridge")
    rules = ("loss", "last", "average")
    truth_column, classes = "target", ()

    @property
    def output_columns(self) -> list[str]:
        return ["prediction"]

    def targets(self, cohort: Cohort) -> np.ndarray:
        if self.column not in cohort.subjects:
            return np.full(len(cohort), np.nan)
        return self._read(cohort.subjects[self.column])

    def strata(self, cohort: Cohort) -> np.ndarray:
        return self.targets(cohort)

    def score(self, targets: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        return metrics.regression_score(targets, outputs[:, 0])

    def headline_of_many(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.abs(outputs[:, :, 0] - targets).mean(axis=1)

    def within_site(self, targets: np.ndarray, outputs: np.ndarray, sites: np.ndarray) -> float:
        return metrics.within_site_r(targets, outputs[:, 0], sites)

    def loss(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        return float(np.square(outputs[:, 0] - targets).mean())

    def training_loss(self, raw: "Tensor", targets: "Tensor", reduction: str = "mean") -> "Tensor":
        from torch.nn.functional import mse_loss

        return mse_loss(raw[:, 0], targets, reduction=reduction)

    def loss_gradient(self, raw: "Tensor", targets: "Tensor") -> "Tensor":
        return 2 * (raw - targets[:, None])

    def blend(self, targets: "Tensor", others: "Tensor", share: float, raw: "Tensor") -> "Tensor":
        return share * targets + (1 - share) * others

    def link(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def combine(self, members: Sequence[np.ndarray]) -> np.ndarray:
        """Average the predictions."""
        return np.mean(members, axis=0)

    def chance(self, training_targets: np.ndarray, n_subjects: int) -> np.ndarray:
        return np.full((n_subjects, 1), training_targets.mean(dtype=float))

    def constant_loss(self, targets: np.ndarray) -> float:
        return float(targets.var())

    def standardisation(self, training_targets: np.ndarray) -> tuple[float, float]:
        return float(training_targets.mean()), float(training_targets.std()) or 1.0

    def calibration_slope(self, targets: np.ndarray, raw: np.ndarray) -> float:
        """Fit a line through the origin, which for standardised targets is the training mean."""
        slope = raw[:, 0] @ targets / max(raw[:, 0] @ raw[:, 0], 1e-12)
        return float(np.clip(slope, _LEAST_SLOPE, _GREATEST_SLOPE))

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0]

    def describe(self) -> dict[str, Any]:
        return {"classes": [], "target_column": self.column}

    def _shown(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def _read(self, column: pd.Series) -> np.ndarray:
        return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def task_of(cohort: Cohort) -> Task:
    """Return the task that a cohort was loaded for."""
    column = cohort.target_column
    return Regression(column) if column else Classification(cohort.classes)


def task_from(record: Mapping[str, Any]) -> Task:
    """Return the task of a fit's record or a stored predictor; see ``Task.describe``."""
    column = record.get("target_column")
    return Regression(column) if column else Classification(tuple(record["classes"]))
