"""The setting ``external``: applying a run's fits to other cohorts, and keeping their scores."""

import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.loading import BUILT_IN, Location, find, pooled_places
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.external_scores import keep_external_scores
from edgequad_lib.experiments.jobs import CONFIGURATION, Job
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.settings import PREDICTING, External, parse_external_settings
from edgequad_lib.experiments.stored_model import StoredModel, load_model
from edgequad_lib.options import convert


class ExternalTest(NamedTuple):
    """Another cohort's predictions, its scores if it has labels, and both in words."""

    predictions: pd.DataFrame
    scores: pd.DataFrame | None
    text: str


def check_external(settings: External) -> None:
    """Stop before the first fit at a cohort that is not there."""
    if settings.external_settings and not settings.external:
        raise InputError("external_settings says how to read external. Set that too, or neither.")
    for dataset in settings.external:
        if isinstance(dataset, str) and dataset not in BUILT_IN and not pooled_places(dataset):
            find(dataset, "external cohort")


def score_external(
    model: StoredModel, out: Location, dataset: Location | Cohort, settings: object = None
) -> ExternalTest:
    """Apply a model of the run ``out`` to another cohort, and keep the scores for its report.

    ``settings`` are the ``external_settings``.
    """
    loading = parse_external_settings(settings)
    asked = {name: convert(name, loading.pop(name), bool) for name in PREDICTING if name in loading}
    if isinstance(dataset, Cohort) and loading:
        raise InputError("external is a loaded cohort, so external_settings cannot load it.")
    cohort = dataset if isinstance(dataset, Cohort) else model.load(dataset, **loading)
    predictions = model.predict(cohort, **asked)
    name = f"{cohort.name} [{cohort.include}]" if cohort.include else cohort.name
    if "in_training" not in predictions:
        return ExternalTest(predictions, None, f"{name}, which has no outcome to score against.")
    scores = model.score(predictions)
    facts = {
        "external": name,
        "centred": asked.get("centre_scores", False),
        "simulated": cohort.simulated,
        "n_in_training": int(predictions["in_training"].sum()),
    }
    keep_external_scores(Run(out), model.predictors, scores, {**model.configuration, **facts})
    text = model.score_text(predictions, scores, match_ids=asked.get("match_ids", True))
    return ExternalTest(predictions, scores, f"{name}. {text}")


def score_on_others(out: Location, jobs: Iterable[Job], settings: External) -> Iterator[str]:
    """Test each finished job's configuration on each external cohort, and say how it went."""
    for job in {tuple(job.labels[n] for n in CONFIGURATION): job for job in jobs}.values():
        which = {name: job.labels[name] for name in CONFIGURATION}
        if not Run(out).files(job.fit_id, "predictor.json"):
            warnings.warn(
                f"{which['model']} is a scikit-learn estimator, which is not stored, so it has no "
                "external score.",
                stacklevel=4,
            )
            continue
        shown = [which[name] for name in ("model", "atlas", "connectivity", "options", "protocol")]
        factory, measure = job.configuration.model, job.configuration.connectivity
        if factory.address is None:  # it cannot be imported again
            which["model"] = {which["model"]: factory.target}
        if callable(measure):
            which["connectivity"] = measure
        model = load_model(out, **which)
        for dataset in settings.external:
            tested = score_external(model, out, dataset, settings.external_settings)
            yield f"\nApplied {', '.join(filter(None, shown))} to {tested.text}"
