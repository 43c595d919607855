"""From a configuration to its learner, and the checks that it can be fitted."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.evaluation.task import Task, task_of
from edgequad_lib.options import options_for
from edgequad_lib.training import covariates
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import Factory
from edgequad_lib.training.feature_learners import EstimatorLearner, LinearLearner
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import OnEpoch
from edgequad_lib.training.network_learner import NetworkLearner

_LEARNERS: dict[str, type[Learner]] = {
    "linear": LinearLearner,
    "network": NetworkLearner,
    "estimator": EstimatorLearner,
}


def new_representation(configuration: Configuration) -> Representation:
    """Return a configuration's representation, unfitted."""
    options = options_for(Representation, configuration.shared_options)
    return Representation(configuration.connectivity, **options)


def new_learner(
    configuration: Configuration, task: Task, n_regions: int, seed: int = 0, device: str = "cpu"
) -> Learner:
    """Build the model, to look at or to restore. Torch's random state is left alone."""
    with repeatable(seed):
        return _built(configuration, task, n_regions, seed, device)


def fit_learner(
    configuration: Configuration,
    task: Task,
    n_regions: int,
    training: Inputs,
    validation: Mapping[str, Inputs],
    seed: int = 0,
    device: str = "cpu",
    on_epoch: OnEpoch | None = None,
) -> dict[str, Learner]:
    """Build the model and fit it, in one random stream. Return its checkpoints."""
    with repeatable(seed, configuration.threads):
        learner = _built(configuration, task, n_regions, seed, device)
        return learner.fit(training, validation, on_epoch)


def examined(factory: Factory, task: Task, n_regions: int) -> Factory:
    """Return the factory with the traits of what it builds, which a user's has to show."""
    if factory.is_registered:
        return factory
    return replace(factory, traits=new_learner(Configuration.of(factory), task, n_regions).traits)


def checked_learners(configuration: Configuration, cohort: Cohort) -> list[Learner]:
    """Refuse a configuration that cannot be fitted on the cohort. Return each atlas's learner."""
    task, subjects = task_of(cohort), cohort.subjects_without_outcome
    columns = [*configuration.covariates, *configuration.deconfound]
    if configuration.reads_covariates and not configuration.covariates:
        columns += covariates.available(subjects)
    cohort.settle(columns, as_covariates=True)
    learners = []
    for scans in cohort.views:
        if configuration.reads_scans:
            new_representation(configuration).check(scans, subjects)
        has_series = scans.series is not None
        learners.append(checked_learner(configuration, task, scans.n_regions, subjects, has_series))
    return learners


def checked_learner(
    configuration: Configuration,
    task: Task,
    n_regions: int,
    subjects: pd.DataFrame,
    has_series: bool,
) -> Learner:
    """Check every candidate on one atlas, and return the last one's learner."""
    for candidate in configuration.candidates:
        learner = new_learner(configuration.variant(candidate), task, n_regions)
        learner.check(subjects, has_series)
    return learner


def _built(
    configuration: Configuration, task: Task, n_regions: int, seed: int, device: str
) -> Learner:
    factory = configuration.model
    model = factory.build(n_regions, task.n_outputs, configuration.model_options)
    traits = factory.traits_of(model)
    return _LEARNERS[traits.kind](model, traits, configuration, task, n_regions, seed, device)
