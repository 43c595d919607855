"""Which code a fit depends on. A stored fit is reused only while these revisions stand."""

from edgequad_lib.cohorts.cohort import COVARIATES, Cohort
from edgequad_lib.options import format_options
from edgequad_lib.training.building import new_representation
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import code_hash, imported
from edgequad_lib.training.learners import Learner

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
    "standard recipe": 1,
    "objectives": 1,
    "gaps": 1,
    "holdout": 1,
    "stacking": 1,
    "standardize": 1,
    "tune": 1,
}
#: Stored ids do not list these parts, so each joins a fit's id only once its revision is raised.
_UNLISTED_AT_FIRST = ("standardize", "tune")


def revisions_of(
    configuration: Configuration, cohort: Cohort, learner: Learner
) -> dict[str, int | str]:
    """Return the revisions of the code that a fit runs, and hashes of a user's code and columns."""
    representation, reads_scans = new_representation(configuration), configuration.reads_scans
    used = {
        "metrics": True,
        "estimators": True,
        "tangent": configuration.connectivity == "tangent",
        "clustering": cohort.parcels == "group",
        "ensemble": len(cohort.views) > 1,
        "loop": learner.traits.has_epochs,
        "standard recipe": learner.traits.has_epochs and configuration.recipe == "standard",
        "objectives": configuration.objective != "erm",
        "gaps": reads_scans and any(map(representation.adjusts_around_gaps, cohort.views)),
        "holdout": learner.holds_out and (cohort.has_relatives or bool(representation.adjustments)),
        "stacking": reads_scans and configuration.reads_covariates,
        "standardize": reads_scans and configuration.standardize,
        "tune": bool(configuration.tune),
    }
    revisions: dict[str, int | str] = {
        part: revision
        for part, revision in REVISIONS.items()
        if used[part] and not (part in _UNLISTED_AT_FIRST and revision == 1)
    }
    revisions["model"] = configuration.model.revision
    if implied := configuration.implied_options:
        revisions["implied options"] = format_options(implied)
    measure = configuration.connectivity
    if callable(measure) or ":" in measure:
        revisions["connectivity"] = code_hash(measure if callable(measure) else imported(measure))
    usual_columns = {*COVARIATES, "site"}  # which the cohort's digest covers already
    if further := {*configuration.covariates, *configuration.deconfound} - usual_columns:
        revisions["columns"] = cohort.digest(further)[:16]
    # A covariate that repeats the outcome is not read. Stored fits that did read it are redone.
    if configuration.reads_covariates and usual_columns & set(cohort.outcome_copies):
        revisions["covariates"] = 2
    return revisions
