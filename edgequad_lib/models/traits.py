"""What a model declares of itself, so that no other code has to know it by name."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

TaskKind = Literal["classification", "regression"]


class Axis(NamedTuple):
    """An option to search, on a logarithmic scale between two limits."""

    option: str
    low: float
    high: float


LEARNING_RATE = Axis("lr", 1e-5, 1e-2)
INVERSE_PENALTY = Axis("C", 1e-4, 1e2)


@dataclass(frozen=True)
class Traits:
    """A model's traits. A linear model states them; those of any other follow from its class.

    Attributes
    ----------
    description : str
        What a methods section calls it, as in "We fitted a linear support vector machine".
    kind : {"linear", "network", "estimator"}
        An estimator is a user's, from scikit-learn.
    reads : {"edges", "covariates", "nothing"}
        The connectivity matrices, columns of the subjects' table, or neither.
    tasks : tuple of {"classification", "regression"}
    search_axis : Axis
        What ``tune=paper`` searches in place of the paper's axes that the model lacks.
    tunes : str
        What it chooses by itself on held-out training subjects, such as "its penalty".
    calibration : str
        How its margins become probabilities, if it has none of its own.
    stacks : bool
        Whether it can be stacked with covariates.
    refits_at_once : bool
        Whether its fits to any number of targets share one factorisation.
    gram : {"none", "subjects", "smaller"}
        Whether it holds the products of all pairs of subjects, or of subjects or edges, whichever
        are fewer.
    """

    description: str
    kind: Literal["linear", "network", "estimator"] = "linear"
    reads: Literal["edges", "covariates", "nothing"] = "edges"
    tasks: tuple[TaskKind, ...] = ("classification", "regression")
    search_axis: Axis = INVERSE_PENALTY
    tunes: str = ""
    calibration: str = ""
    stacks: bool = True
    refits_at_once: bool = False
    gram: Literal["none", "subjects", "smaller"] = "none"

    @property
    def has_epochs(self) -> bool:
        """Whether the loop trains it: by a recipe, with a validation part, perhaps on a GPU."""
        return self.kind == "network"
