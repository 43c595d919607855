"""One fit that is to be done, and the id under which it is stored.

A stored fit is reused only while its id stands. The id covers the settings, the data, the split and
the revision of each part of the code that can change a score; see ``training/revisions.py``.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation.splits import Split
from edgequad_lib.experiments.permutations import Shuffle
from edgequad_lib.training.configuration import Configuration

if TYPE_CHECKING:  # this imports torch, which reading a run does not need
    from edgequad_lib.training.costs import Cost

#: The columns that tell one configuration from another; with seed and fold, one fit from another.
CONFIGURATION = (
    "dataset",
    "atlas",
    "parcels",
    "connectivity",
    "model",
    "objective",
    "recipe",
    "options",
    "protocol",
)
IDENTITY = (*CONFIGURATION, "seed", "fold")


@dataclass(frozen=True, eq=False)
class Subsample:
    """A refit of the fit ``parent`` on ``train_size`` of its training subjects."""

    parent: str
    train_size: int

    def describe(self) -> dict[str, Any]:
        """Return what ``run.json`` and the refit's id hold of it."""
        return {"kind": "curve", "parent": self.parent, "train_size": self.train_size}


@dataclass(frozen=True, eq=False)
class Permutations:
    """Refits of the fit ``parent`` on the shuffled targets that have these ``numbers``."""

    parent: str
    shuffle: Shuffle
    numbers: range

    def describe(self) -> dict[str, Any]:
        """Return what ``run.json`` and the refits' id hold of them."""
        numbers = [self.numbers.start, self.numbers.stop]
        which = {"shuffle": self.shuffle.digest, "numbers": numbers}
        return {"kind": "permutations", "parent": self.parent, **which}


@dataclass(frozen=True, eq=False)
class Job:
    """A configuration on one split of a cohort. It holds the cohort's digest, not its data.

    Attributes
    ----------
    labels : mapping
        The fit's value for each of ``IDENTITY``.
    data : str
        The cohort's digest.
    revisions : mapping
        The revisions of the code that it runs, and hashes of the user's code and columns.
    baseline : bool
        Whether it was added for comparison, not asked for.
    refit : Subsample or Permutations, optional
        Makes this a job for the learning curve or the permutation test. Only its scores are kept.
    shares_inputs : bool
        Whether the next job permutes this fit's targets, and should reuse its matrices.
    """

    labels: Mapping[str, Any]
    data: str
    configuration: Configuration
    split: Split
    revisions: Mapping[str, int | str]
    cost: "Cost"
    baseline: bool = False
    refit: Subsample | Permutations | None = None
    shares_inputs: bool = False

    @cached_property
    def fit_id(self) -> str:
        """A hash of all that can change the score: settings, data, split and code revisions."""
        revisions, candidates = self.revisions, self.configuration.candidates
        key = [self.labels, self.data, self.split.digest, revisions, candidates]
        if self.refit:
            key.append(self.refit.describe())
        text = json.dumps(key, sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def entry(self) -> dict[str, Any]:
        """What ``run.json`` lists of the job."""
        entry = {"labels": self.labels, "data": self.data, "baseline": self.baseline}
        return entry | {"refit": self.refit.describe()} if self.refit else entry

    @property
    def trains_on_validation(self) -> bool:
        """Under cross-validation, a model that needs no validation part trains on that part too."""
        return self.split.cross_validated and not self.configuration.model.traits.has_epochs

    @property
    def training_ids(self) -> list[str]:
        """The subjects that the fit is trained on, before any ``Subsample`` is drawn."""
        parts = self.split.parts
        if self.trains_on_validation:
            return sorted([*parts["train"], *parts["validation"]])
        return list(parts["train"])

    def __str__(self) -> str:
        labels = self.labels
        usual = ("given", "pearson", "erm", "standard", "none", "")
        names = ("dataset", "atlas", "parcels", "connectivity", "model", "objective", "options")
        words = [labels[name] for name in names if labels[name] not in usual]
        text = f"{' '.join(words)}, seed {labels['seed']}"
        if self.split.held_out or self.split.cross_validated or labels["fold"]:
            text += f" fold {labels['fold']}"
        if isinstance(self.refit, Subsample):
            text += f", on {self.refit.train_size} subjects"
        elif self.refit:
            text += f", permutations up to {self.refit.numbers[-1]}"
        return text

    def effort(self, cohort: Cohort) -> float:
        """Guess the seconds on one core. Only good for weighing jobs against each other."""
        if isinstance(self.refit, Permutations):
            return self.cost.refit_seconds(cohort, len(self.refit.numbers))
        share = self.refit.train_size / len(self.training_ids) if self.refit else 1
        return share * self.cost.seconds(cohort)
