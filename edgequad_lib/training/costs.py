"""Estimates of the time and the memory that a fit takes."""

from dataclasses import dataclass

import numpy as np
import torch

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation.task import task_of
from edgequad_lib.models.base import Batch, Network
from edgequad_lib.training.building import new_learner, new_representation
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.network_learner import recipe_of

#: A network in training keeps about this many arrays of a matrix's size for each subject. That
#: varies thirtyfold between networks, so where the guess exceeds ``_WORTH_MEASURING`` bytes, a
#: forward pass measures it.
_TYPICAL_ACTIVATIONS = 100
_WORTH_MEASURING = 1e8
#: A job of refits is stored when it ends, so it holds only as many as are soon redone.
_REFITS_PER_JOB = 100
_NETWORK_REFITS_PER_JOB = 10


@dataclass(frozen=True, eq=False)
class Cost:
    """The cost of one fit of a configuration. ``n_weights`` is 0 for a model that is no network."""

    configuration: Configuration
    n_weights: int

    def seconds(self, cohort: Cohort) -> float:
        """Guess the seconds on one core. Only good for weighing fits against each other."""
        tangent = self.configuration.reads_scans and self.configuration.connectivity == "tangent"
        return self._learning_seconds(cohort) + 4e-7 * _entries(cohort) * tangent

    def refit_seconds(self, cohort: Cohort, n_refits: int) -> float:
        """Guess the seconds of some refits on other targets, which share one representation."""
        if self.refits_at_once(cohort):
            return self._learning_seconds(cohort)
        return self.seconds(cohort) + n_refits * self._learning_seconds(cohort)

    def refits_at_once(self, cohort: Cohort) -> bool:
        """Whether any number of refits on other targets share one factorisation."""
        simple = not self.configuration.tune and task_of(cohort).n_outputs <= 2
        simple = simple and not self.configuration.reads_covariates
        return simple and self.configuration.model.traits.refits_at_once

    def refits_per_job(self, cohort: Cohort, n_refits: int) -> int:
        """Return how many of some refits on other targets go into one job."""
        if self.refits_at_once(cohort):
            return n_refits
        return _NETWORK_REFITS_PER_JOB if self.n_weights else _REFITS_PER_JOB

    def memory(self, cohort: Cohort) -> float:
        """Estimate the bytes that the fit needs, beyond its cohort and its process."""
        if not self.configuration.reads_scans:
            return 0.0
        matrices = 4.0 * _entries(cohort)
        if not self.n_weights:  # the edges are also copied, twice in double precision
            # Adjusted matrices are made again, for five inner folds whose edges are kept.
            copies = 9.0 if new_representation(self.configuration).adjustments else 5.5
            return copies * matrices + self._gram_bytes(cohort)
        # Each weight comes with its gradient, Adam's two moments and checkpoints.
        return 1.2 * matrices + 20.0 * self.n_weights + self._activation_bytes(cohort)

    def refit_memory(self, cohort: Cohort, n_refits: int) -> float:
        """Estimate the further bytes of one job's refits: their shuffles, errors and outputs."""
        return 80.0 * len(cohort) * n_refits

    def _gram_bytes(self, cohort: Cohort) -> float:
        """Count the matrix of products, with its copies or its eigenvectors and their workspace."""
        gram, n_subjects = self.configuration.model.traits.gram, len(cohort)
        n_edges = max(view.n_regions * (view.n_regions - 1) // 2 for view in cohort.views)
        side = {"none": 0, "subjects": n_subjects, "smaller": min(n_subjects, n_edges)}[gram]
        return 8.0 * side * (2.5 * n_subjects + 2.5 * side * (gram == "smaller"))

    def _learning_seconds(self, cohort: Cohort) -> float:
        entries = _entries(cohort) if self.configuration.reads_scans else 100 * len(cohort)
        epochs = min(self.configuration.epochs or 30, 30) if self.n_weights else 0.3
        return 3e-7 * entries * epochs * len(self.configuration.candidates)

    def _activation_bytes(self, cohort: Cohort) -> float:
        configuration = self.configuration.variant(self.configuration.candidates[-1])
        n_regions, task = max(view.n_regions for view in cohort.views), task_of(cohort)
        batch_size: float = configuration.batch_size or (
            64 if configuration.recipe == "own" else 16
        )
        guess = 4.0 * _TYPICAL_ACTIVATIONS * min(batch_size, len(cohort)) * n_regions**2
        if guess < _WORTH_MEASURING:
            return guess
        network = new_learner(configuration, task, n_regions).model
        batch_size = min(recipe_of(configuration, network).batch_size, 0.7 * len(cohort))
        # The backward pass adds the gradients of the largest activations.
        return 1.25 * batch_size * _saved_bytes(network, n_regions, max(2, task.n_outputs))


def _entries(cohort: Cohort) -> int:
    return len(cohort) * sum(view.n_regions**2 for view in cohort.views)


def _saved_bytes(network: Network, n_regions: int, n_subjects: int) -> float:
    """Measure what a forward pass on random data keeps for the backward pass, for each subject."""
    series = list(np.random.default_rng(0).normal(size=(n_subjects, 50, n_regions)).astype("f4"))
    matrices = torch.tensor(np.array([np.corrcoef(one.T) for one in series]), dtype=torch.float32)
    sizes: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_sparse:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with repeatable(0):
        batch = Batch(matrices, torch.arange(n_subjects), network.derive(matrices, series))
        network.prepare(batch)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            network.train()(batch)
    weights = {weight.untyped_storage().data_ptr() for weight in network.parameters()}
    return sum(size for place, size in sizes.items() if place not in weights) / n_subjects
