"""What a plan needs to know of a model, so that it never has to ask which kind of model it is.

That is which settings the model takes, whether it can be fitted, and what its fit depends on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from edgequad_lib.cohorts.cohort import COVARIATES, Cohort
from edgequad_lib.errors import InputError
from edgequad_lib.evaluation.task import Task, task_of
from edgequad_lib.layers.common import count_weights
from edgequad_lib.models import registry
from edgequad_lib.training import covariates
from edgequad_lib.training.building import learner_type, new_learner
from edgequad_lib.training.costs import Cost
from edgequad_lib.training.factories import Factory, fingerprint, imported
from edgequad_lib.training.learners import Learner
from edgequad_lib.training.network_learner import NetworkLearner
from edgequad_lib.training.setups import Setup, option_types

#: The revision of each part of the code that can change a score, and so is part of a fit's id.
#: Tests pin each part's output. When a pin fails because the change was meant, raise the revision
#: here and renew the pin. Models keep their own ``revision``. Readers and splits need none, because
#: the id covers the data and the split themselves.
REVISIONS = {
    "metrics": 1,
    "estimators": 1,
    "tangent": 1,
    "clustering": 1,
    "ensemble": 1,
    "loop": 1,
    "objectives": 1,
    "gaps": 1,
    "holdout": 1,
    "stacking": 1,
}
_OFF = ("none", "false", "")


@dataclass(frozen=True)
class Accepted:
    """The options (with their annotations), objectives and recipes that a model takes."""

    options: Mapping[str, Any]
    objectives: tuple[str, ...]
    recipes: tuple[str, ...]


@dataclass(frozen=True)
class Needs:
    """What fitting a setup on a cohort takes.

    Attributes
    ----------
    validation : bool
        Whether it needs a validation part. If not, cross-validation trains it on that part too.
    uses_gpu : bool
        Whether it runs on a GPU, if it is given one.
    revisions : mapping
        The revisions of the code that it runs, and hashes of the user's code and columns.
    cost : Cost
    """

    validation: bool
    uses_gpu: bool
    revisions: Mapping[str, int | str]
    cost: Cost


def possible_options(factory: Factory) -> dict[str, Any]:
    """Return every option that a model might take, without data and without building it."""
    return option_types(factory, is_network=factory.address not in registry.LINEAR)


def accepted(factory: Factory, cohort: Cohort) -> Accepted:
    """Return the settings that a model takes."""
    kind = learner_type(factory, task_of(cohort), cohort.views[0].n_regions)
    return Accepted(option_types(factory, kind is NetworkLearner), kind.objectives, kind.recipes)


def effective_options(setup: Setup) -> dict[str, Any]:
    """Drop the shared options that cannot change this setup's fits.

    A grid gives its options to every model. Without this, ``select=last`` would make a second,
    identical fit of a linear model, and ``harmonize=combat`` one of ``confounds``.
    """
    given, idle = setup.shared_options, set()
    if not setup.reads_scans:
        idle |= {"harmonize", "deconfound", "with_covariates"}
    if not setup.reads_covariates:
        idle.add("covariates")
    if setup.recipe == "none" and len(setup.candidates) == 1:
        idle.add("select")
    if setup.precision == "float32":
        idle.add("precision")
    switched_off = ("harmonize", "deconfound", "covariates", "with_covariates", "select")
    idle |= {name for name in switched_off if str(given.get(name)).lower() in _OFF}
    return {n: value for n, value in setup.options.items() if n not in idle or n not in given}


def check_setup(setup: Setup, cohort: Cohort) -> Needs:
    """Raise an ``InputError`` if the setup cannot be fitted on the cohort."""
    task, subjects = task_of(cohort), cohort.subjects_without_outcome
    cohort.settle(_columns_read(setup, subjects), as_covariates=True)
    n_weights = 0
    for scans in cohort.views:
        if setup.reads_scans:
            setup.representation().check(scans, subjects)
        learner = check_model(setup, task, scans.n_regions, subjects, scans.series is not None)
        if isinstance(learner, NetworkLearner):
            n_weights = max(n_weights, count_weights(learner.model))
    is_network = isinstance(learner, NetworkLearner)
    revisions = _revisions(setup, cohort, learner)
    return Needs(learner.needs_validation, is_network, revisions, Cost(setup, n_weights))


def check_model(
    setup: Setup, task: Task, n_regions: int, subjects: pd.DataFrame, has_series: bool
) -> Learner:
    """Check every candidate of a setup on one atlas, and return the last one's learner."""
    select = setup.fit_options.select
    if select is not None and select not in task.rules:
        raise InputError(f"select={select} needs classes. Choose from: {', '.join(task.rules)}.")
    for candidate in setup.candidates:
        learner = new_learner(setup.variant(candidate), task, n_regions)
        learner.check(subjects, has_series)
    return learner


def _columns_read(setup: Setup, subjects: pd.DataFrame) -> list[str]:
    by_default = setup.reads_covariates and not covariates.named(setup.fit_options.covariates)
    return [*setup.columns, *(covariates.available(subjects) if by_default else ())]


def _revisions(setup: Setup, cohort: Cohort, learner: Learner) -> dict[str, int | str]:
    representation = setup.representation()
    used = {
        "metrics": True,
        "estimators": True,
        "tangent": setup.connectivity == "tangent",
        "clustering": cohort.parcels == "group",
        "ensemble": len(cohort.views) > 1,
        "loop": isinstance(learner, NetworkLearner),
        "objectives": setup.objective != "erm",
        "gaps": setup.reads_scans and any(map(representation.adjusts_around_gaps, cohort.views)),
        "holdout": learner.holds_out and (cohort.has_relatives or bool(representation.adjustments)),
        "stacking": setup.reads_scans and setup.reads_covariates,
    }
    revisions: dict[str, int | str] = {part: REVISIONS[part] for part in REVISIONS if used[part]}
    revisions["model"] = setup.factory.revision
    measure = setup.connectivity
    if setup.reads_scans and (callable(measure) or ":" in measure):
        revisions["connectivity"] = fingerprint(measure if callable(measure) else imported(measure))
    if further := set(setup.columns) - {*COVARIATES, "site"}:  # which the usual digest leaves out
        revisions["columns"] = cohort.digest(further)[:16]
    # Release 0.1.0 let confounds read a covariate that was also the label. Those fits are redone.
    if setup.reads_covariates and {*COVARIATES, "site"} & set(cohort.outcome_copies):
        revisions["covariates"] = 2
    return revisions
