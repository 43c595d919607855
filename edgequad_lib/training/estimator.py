"""Every model as a scikit-learn classifier or regressor."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from edgequad_lib.cohorts.cohort import ONE_SITE
from edgequad_lib.errors import InputError, choose
from edgequad_lib.evaluation.splits import training_and_validation
from edgequad_lib.evaluation.task import Classification, Regression, Task
from edgequad_lib.options import parse_options
from edgequad_lib.training.building import checked_learner, examined, fit_learner
from edgequad_lib.training.configuration import UNSEARCHABLE, Configuration, option_names
from edgequad_lib.training.factories import Factory, find_factory
from edgequad_lib.training.learners import Inputs

#: In a Pipeline, these shared options are the business of other steps.
_NOT_OURS = set(UNSEARCHABLE) - {"threads", "select"}


class _ConnectomeEstimator(BaseEstimator):
    """What the classifier and the regressor share: all but the task."""

    def __init__(
        self,
        model: Any = "edgequad",
        *,
        objective: str = "erm",
        recipe: str = "standard",
        epochs: int | None = None,
        patience: int | None = None,
        options: str | Mapping[str, Any] | None = None,
        discard_diagonal: bool | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 42,
    ) -> None:
        self.model = model
        self.objective = objective
        self.recipe = recipe
        self.epochs = epochs
        self.patience = patience
        self.options = options
        self.discard_diagonal = discard_diagonal
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _fit(self, task: Task, X: np.ndarray, targets: np.ndarray, sites: Any) -> Self:
        check_consistent_length(X, sites)
        self.shape_ = X.shape[1:]
        size = X.shape[1] if X.ndim == 3 else _side(X.shape[1])
        factory = examined(find_factory(self.model), task, size)
        is_network = factory.traits.has_epochs
        self.has_diagonal_ = X.ndim == 2 and is_network and self._has_diagonal(X)
        configuration, matrices = self._configuration(factory), self._matrices(X, factory)
        size = matrices.shape[1] if matrices.ndim == 3 else size
        site = ONE_SITE if sites is None else np.asarray(sites).astype(str)
        subjects = pd.DataFrame({"site": site}, index=range(len(X)))
        checked_learner(configuration, task, size, subjects, has_series=False)

        def part(rows: Any) -> Inputs:
            return Inputs(matrices[rows], targets[rows], subjects.iloc[rows])

        training: Any = slice(None)
        seed, validation = self._seed(), {}
        if is_network:
            rng, strata = np.random.default_rng(seed), None if task.classes else targets
            table = subjects.assign(label=targets)
            training, held_out = training_and_validation(table, rng, targets=strata)
            validation = {"best": part(held_out)}
        fitted = fit_learner(
            configuration, task, size, part(training), validation, seed, self.device
        )
        self.learner_ = fitted["best"]
        return self

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        array = check_array(X, dtype=np.float32, allow_nd=True)
        if array.shape[1:] != self.shape_:
            raise InputError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.shape_[0]} features as input. Each subject had shape {self.shape_} in fit, "
                f"and now has {array.shape[1:]}."
            )
        validate_data(self, X, reset=False, skip_check_array=True)  # a table's column names
        matrices = self._matrices(array, self.learner_.configuration.model)
        subjects = pd.DataFrame({"site": [ONE_SITE] * len(array)})
        return self.learner_.predict(Inputs(matrices, np.full(len(array), -1), subjects))

    def _configuration(self, factory: Factory) -> Configuration:
        options, not_ours = parse_options(self.options), _NOT_OURS - set(factory.option_types)
        for name in options:
            choose("option", name, [one for one in option_names(factory) if one not in not_ours])
        settings: dict[str, Any] = {"objective": self.objective, "recipe": self.recipe}
        if factory.traits.has_epochs:
            lengths = {"epochs": self.epochs, "patience": self.patience}
            settings |= {name: value for name, value in lengths.items() if value is not None}
        return Configuration.of(factory, options=options, **settings)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _has_diagonal(self, vectors: np.ndarray) -> bool:
        if not _is_triangle(vectors.shape[1]):
            raise InputError(
                f"{vectors.shape[1]} values are not the triangle of a matrix. A network needs the "
                "output of ConnectivityMeasure, with no feature selection between."
            )
        if self.discard_diagonal is not None:
            return not self.discard_diagonal
        rows, columns = np.tril_indices(_side(vectors.shape[1]))
        if np.ptp(vectors[:, rows == columns]) > 1e-6:
            raise InputError(
                "These vectors do not show whether they include the diagonal. Set discard_diagonal "
                "as in ConnectivityMeasure, or pass matrices (vectorize=False)."
            )
        return True

    def _matrices(self, X: np.ndarray, factory: Factory) -> np.ndarray:
        """Fold vectors back into matrices. Those that are no triangle stay as ready features."""
        if factory.traits.reads != "edges":
            return np.empty((len(X), 0, 0))
        if X.ndim == 3 and X.shape[1] == X.shape[2]:
            return np.array(X, order="C")
        if X.ndim != 2:
            raise InputError(f"X must be square matrices or their vectors; its shape is {X.shape}.")
        if not _is_triangle(X.shape[1]):
            return X
        size = _side(X.shape[1]) if self.has_diagonal_ else _side(X.shape[1]) + 1
        rows, columns = np.tril_indices(size, 0 if self.has_diagonal_ else -1)
        matrices = np.zeros((len(X), size, size), dtype=np.float32)
        # nilearn divides the diagonal by the square root of 2.
        values = X * np.where(rows == columns, math.sqrt(2), 1)
        matrices[:, rows, columns] = matrices[:, columns, rows] = values
        return matrices


class ConnectomeClassifier(ClassifierMixin, _ConnectomeEstimator):
    """Classify the output of nilearn's ``ConnectivityMeasure`` with any model of this package.

    A network sets aside a stratified eighth of the subjects given to ``fit``, to choose its
    checkpoint. Other models use all of them, and also take features that form no matrix.

    Parameters
    ----------
    model, objective, recipe, epochs, patience, options, device
        As in :func:`edgequad_lib.train`. ``confounds`` and ``biobgt`` need more than matrices.
    discard_diagonal : bool, optional
        How vectors were made, as in ``ConnectivityMeasure``. A network has to fold them back into
        matrices, and can tell by itself only when they include a constant diagonal.
    random_state : int, RandomState or None
        Draws the validation part and a network's weights. With None, every fit draws others.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> import edgequad_lib as eq
    >>> cohort = eq.load_cohort(atlas="custom12", data_options="n_subjects=40")  # simulated
    >>> matrices = eq.connectivity(cohort, "pearson")
    >>> classifier = eq.ConnectomeClassifier("logistic").fit(matrices[:30], cohort.labels[:30])
    >>> classifier.predict_proba(matrices[30:]).shape
    (10, 2)
    """

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Fit to (n_subjects, N, N) matrices or their vectors. Site objectives need ``sites``."""
        X, y = validate_data(self, X, y, dtype=np.float32, allow_nd=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has one class only, and a classifier needs two.")
        return self._fit(Classification(tuple(map(str, self.classes_))), X, labels, sites)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (n_subjects, n_classes) probabilities, in the order of ``classes_``."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each subject's most probable class."""
        most_probable = self._outputs(X).argmax(axis=1)
        return self.classes_[most_probable]


class ConnectomeRegressor(RegressorMixin, _ConnectomeEstimator):
    """Predict a number from the output of nilearn's ``ConnectivityMeasure``.

    The parameters are those of :class:`ConnectomeClassifier`. The model may be ``ridge``, ``cpm``,
    a scikit-learn regressor, or any network that does not compare classes. A network learns the
    target standardised on its training part, and predicts in the target's own unit.

    Examples
    --------
    >>> import edgequad_lib as eq
    >>> cohort = eq.load_cohort(atlas="custom12", data_options="n_subjects=40")  # simulated
    >>> matrices, ages = eq.connectivity(cohort, "pearson"), cohort.subjects["age"].to_numpy()
    >>> regressor = ConnectomeRegressor("ridge").fit(matrices[:30], ages[:30])
    >>> regressor.predict(matrices[30:]).shape
    (10,)
    """

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Fit to (n_subjects, N, N) matrices or their vectors. Site objectives need ``sites``."""
        X, y = validate_data(
            self, X, y, dtype=np.float32, allow_nd=True, y_numeric=True, ensure_min_samples=2
        )
        return self._fit(Regression("y"), X, y.astype(float), sites)

    def predict(self, X: Any) -> np.ndarray:
        """Return each subject's predicted value."""
        return self._outputs(X)[:, 0]


def _side(n_values: int) -> int:
    """Return the largest N for which a triangle with its diagonal has at most that many values."""
    return (math.isqrt(8 * n_values + 1) - 1) // 2


def _is_triangle(n_values: int) -> bool:
    return _side(n_values) * (_side(n_values) + 1) // 2 == n_values
