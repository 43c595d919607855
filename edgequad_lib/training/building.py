"""From a setup to its learner. This is the only module that tells the kinds of learner apart."""

from collections.abc import Mapping

from edgequad_lib.evaluation.task import Task
from edgequad_lib.models import registry
from edgequad_lib.models.base import Network
from edgequad_lib.models.linear import LinearModel
from edgequad_lib.training.factories import Factory
from edgequad_lib.training.feature_learners import EstimatorLearner, LinearLearner
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import Report
from edgequad_lib.training.network_learner import NetworkLearner
from edgequad_lib.training.setups import Setup


def new_learner(
    setup: Setup, task: Task, n_regions: int, seed: int = 0, device: str = "cpu"
) -> Learner:
    """Build a setup's model, to look at or to restore. Torch's random state is left alone."""
    with repeatable(seed):
        return _built(setup, task, n_regions, seed, device)


def fit_learner(
    setup: Setup,
    task: Task,
    n_regions: int,
    training: Inputs,
    validation: Mapping[str, Inputs],
    seed: int = 0,
    device: str = "cpu",
    report: Report | None = None,
) -> dict[str, Learner]:
    """Build a setup's model and fit it, in one random stream. Return its checkpoints."""
    with repeatable(seed, setup.fit_options.threads):
        return _built(setup, task, n_regions, seed, device).fit(training, validation, report)


def learner_type(factory: Factory, task: Task, n_regions: int) -> type[Learner]:
    """Return the kind of learner that a model needs. Only a user's model is built to find out."""
    if factory.address in registry.MODELS:
        return NetworkLearner if factory.address in registry.NETWORKS else LinearLearner
    return type(new_learner(Setup(factory), task, n_regions))


def _built(setup: Setup, task: Task, n_regions: int, seed: int, device: str) -> Learner:
    model = setup.factory.build(n_regions, task.n_outputs, setup.model_options)
    kind: type[Learner] = EstimatorLearner
    if isinstance(model, Network):
        kind = NetworkLearner
    elif isinstance(model, LinearModel):
        kind = LinearLearner
    return kind(model, setup, task, n_regions, seed, device)
