"""One fit that is to be done, and what it will cost."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation.splits import Split
from edgequad_lib.training.method import Method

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
#: What Python, torch and the other libraries occupy in each process.
PROCESS_BYTES = 0.7e9


@dataclass(frozen=True, eq=False)
class Job:
    """A method on one split of a cohort. It names the cohort by digest, and so travels light.

    Attributes
    ----------
    labels : mapping
        The fit's value for each of ``IDENTITY``.
    data : str
        The cohort's digest.
    baseline : bool
        Whether it was added for comparison, not asked for.
    """

    labels: Mapping[str, Any]
    data: str
    method: Method
    split: Split
    revisions: Mapping[str, int | str]
    n_weights: int = 0
    baseline: bool = False

    @cached_property
    def fit_id(self) -> str:
        """A hash of all that can change the score: settings, data, split and code revisions."""
        key = [self.labels, self.data, self.split.digest, self.revisions, self.method.candidates]
        text = json.dumps(key, sort_keys=True, default=repr)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def __str__(self) -> str:
        labels = self.labels
        usual = ("given", "pearson", "erm", "unified", "none", "")
        names = ("dataset", "atlas", "parcels", "connectivity", "model", "objective", "options")
        words = [labels[name] for name in names if labels[name] not in usual]
        where = f" fold {labels['fold']}" if self.split.held_out or labels["fold"] else ""
        return f"{' '.join(words)}, seed {labels['seed']}{where}"

    def effort(self, cohort: Cohort) -> float:
        """Guess the seconds on one core. Only good for weighing fits against each other."""
        entries = len(cohort) * sum(view.n_regions**2 for view in cohort.views)
        epochs = min(self.method.options.get("epochs") or 30, 30) if self.n_weights else 0.3
        tangent = self.method.connectivity == "tangent"
        return entries * (3e-7 * epochs * len(self.method.candidates) + 4e-7 * tangent)

    def memory(self, cohort: Cohort) -> float:
        """Estimate the bytes that the fit needs, beyond its cohort and its process."""
        entries = max(view.n_regions**2 for view in cohort.views)
        matrices = 4.0 * len(cohort) * entries
        if not self.n_weights:
            return 3 * matrices
        batch = self.method.options.get("batch_size") or (64 if self.method.recipe == "own" else 16)
        # Weights come with gradients, two moments and checkpoints; activations with 300 images.
        return 2 * matrices + 32.0 * self.n_weights + 1200.0 * min(batch, len(cohort)) * entries


def cohort_bytes(cohort: Cohort) -> int:
    """Return the size of a cohort's scans."""
    return sum(array.nbytes for view in cohort.views for array in view.arrays)
