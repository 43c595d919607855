"""The methods section of a paper: the facts of a run, for the template ``methods.jinja``."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from edgequad_lib.analysis.explain import are_within_sites
from edgequad_lib.connectomes.extraction import PREPROCESSING
from edgequad_lib.errors import some
from edgequad_lib.evaluation.splits import SMALLEST_SITE
from edgequad_lib.evaluation.statistics import ALPHA
from edgequad_lib.experiments.choices import choices_of, searched_in
from edgequad_lib.experiments.fitted import Fitted, fitted_configurations
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import COHORT, Run
from edgequad_lib.reports.aggregates import aggregate, count_sites, sizes_by, study_counts
from edgequad_lib.reports.configurations import (
    UNDER_TEST,
    Study,
    atlas_names,
    is_pooled,
    studies,
    task_of_fits,
    without_small_sites,
)
from edgequad_lib.reports.external import external_methods
from edgequad_lib.reports.findings import count_rivals, leading
from edgequad_lib.reports.formats import METRICS, counted, listed, span
from edgequad_lib.reports.rendering import render_prose
from edgequad_lib.reports.subjects import exclusions
from edgequad_lib.reports.summary import choice_sentences

_MOST_VALUES, _MOST_NAMES = 6, 2


def methods_paragraph(run: Run, compared: bool = True, explained: bool = False) -> str:
    """Describe a run's subjects, connectivity, models, evaluation, statistics and software.

    The text is plain, with an empty line between those topics. With ``compared=False`` it says
    nothing of comparisons between models. With ``explained=True`` it says how the connections
    that go with a model's predictions were found.
    """
    fits, results, curve = run.fits, run.results, run.learning_curve
    configurations = sorted(fitted_configurations(run), key=lambda one: one.baseline)
    of_scans = [one for one in configurations if one.reads_scans]
    resamples = aggregate(run, "resamples")["resampled"]
    return render_prose(
        "methods.jinja",
        _FILTERS,
        datasets=[_dataset(run, rows, of_scans) for _, rows in fits.groupby("dataset", sort=False)],
        configurations=configurations,
        of_scans=of_scans,
        blind=[one for one in configurations if not one.reads_scans],
        trained=[one for one in configurations if one.has_epochs],
        tuned=[one for one in configurations if one.n_candidates > 1 and not one.chooses_pipeline],
        searches=_searches(fits),
        complete=all(one.description for one in configurations),
        studies=[_study(run, study) for study in studies(run)],
        n_remaining=len(run.remaining),
        n_failed=len(run.failures),
        n_not_learned=(fits["not_learned"] != "").sum(),
        has_pooled=len(run.pooled) > 0,
        has_within_site=len(aggregate(run, "within_site")) > 0,
        n_resamples=len(resamples.iloc[0].split()) if len(resamples) else 0,
        compared=compared,
        alpha=ALPHA,
        small_sites=sorted(set(fits["held_out"]) - set(without_small_sites(fits)["held_out"])),
        smallest_site=SMALLEST_SITE,
        permutations=list(run.permutations["permutations"]),
        train_sizes=sorted(curve.loc[~curve["fit_id"].isin(fits["fit_id"]), "train_size"]),
        explained=explained,
        external=external_methods(run),
        explained_within_sites=explained and are_within_sites(run, list(fits["fit_id"])),
        has_predictions=run.has_fits,
        under_test=list(results["model"][results[UNDER_TEST]]) if UNDER_TEST in results else [],
        releases=fits["version"],
        versions=configurations[-1].versions,
    )


def _dataset(run: Run, fits: pd.DataFrame, of_scans: Sequence[Fitted]) -> dict[str, Any]:
    """Describe the largest cohort of one dataset's fits."""
    largest = fits.iloc[fits["n_subjects"].argmax()]
    cohort = run.cohorts.get(tuple(largest[list(COHORT)]))
    notes = cohort["notes"] if cohort else []
    classes = sizes_by(study_counts(run, fits), "label")
    return {
        "name": largest["dataset"],
        "n_subjects": span(fits["n_subjects"]),
        "simulated": largest["simulated"],
        "classes": [f"{n} {label}" for label, n in classes.items()],
        "n_sites": count_sites(run, fits),
        "target": largest["target"],
        "cohort": cohort,
        "exclusions": cohort and exclusions(cohort),
        "preprocessing": [
            note.removeprefix(PREPROCESSING) for note in notes if note.startswith(PREPROCESSING)
        ],
        "atlases": _atlases(fits),
        "of_scans": [one for one in of_scans if one.dataset == largest["dataset"]],
    }


def _atlases(fits: pd.DataFrame) -> list[str]:
    """Name the atlases. Those that a search chose among are named one by one."""
    searched = {
        "+".join(atlases): atlases
        for atlases in (searched_in(options).get("atlas", []) for options in fits["options"])
    }
    names = zip(fits["atlas"], atlas_names(fits), strict=True)
    return list(dict.fromkeys(one for atlas, name in names for one in searched.get(atlas, [name])))


def _searches(fits: pd.DataFrame) -> list[dict[str, Any]]:
    """Describe each search of pipelines: what it tried, by which score, and what it chose."""
    found = []
    for _, rows in fits.groupby(list(CONFIGURATION), sort=False):
        first = rows.iloc[0]
        if searched_in(first["options"]):
            given = choices_of(first)
            axes = {n.removeprefix("tune."): given[n] for n in given if n.startswith("tune.")}
            headline = METRICS[task_of_fits(rows).headline].name
            found.append(
                {
                    **first[["dataset", "model", "n_candidates"]],
                    "axes": {name: values.split("+") for name, values in axes.items()},
                    "score": given["select"]
                    if given.get("select") in ("loss", "accuracy")
                    else headline,
                    "validates": first["n_validation"] > 0,
                    "with_covariates": bool(given.get("with_covariates")),
                    "protocol": first["protocol"] if fits["protocol"].nunique() > 1 else "",
                    "choices": choice_sentences(rows),
                }
            )
    return found


def _study(run: Run, study: Study) -> dict[str, Any]:
    """Describe the splits of one dataset under one protocol."""
    fits, best = study.own_rows(run.fits), leading(study)
    validating = fits[fits["n_validation"] > 0]
    sized = validating if len(validating) else fits
    parts = {"n_train": "training", "n_validation": "validation", "n_test": "test"}
    return {
        "dataset": study.dataset,
        "protocol": study.protocol,
        "target": fits["target"].iloc[0],
        "n_sites": count_sites(run, fits),
        "n_folds": fits["fold"].nunique(),
        "n_splits": fits.groupby(["seed", "fold"]).ngroups,
        "seeds": sorted(set(fits["seed"])),
        "sizes": [f"{span(sized[n])} {part}" for n, part in parts.items() if sized[n].any()],
        "some_train_on_validation": 0 < len(validating) < len(fits),
        "is_pooled": is_pooled(fits),
        "n_rivals": count_rivals(study, best) if best else 0,
    }


def _alike(configurations: Iterable[Fitted], *facts: str) -> list[tuple[Fitted, list[Fitted]]]:
    """Group the configurations that agree in some facts. Each group comes after its first one."""
    groups: dict[str, list[Fitted]] = {}
    for one in configurations:
        groups.setdefault(repr([getattr(one, fact) for fact in facts]), []).append(one)
    return [(group[0], group) for group in groups.values()]


def _who(group: Sequence[Fitted], everyone: Sequence[Fitted], noun: str = "model") -> str:
    """Name some of ``everyone``, as in ``ridge, a variant of svm and the reference model``."""

    def name(one: Fitted) -> str:
        return "the reference model" if one.baseline and one.reads_scans else one.model

    left_out = {name(one) for one in everyone if one not in group}
    names = list(dict.fromkeys(map(name, group)))
    if len(names) > _MOST_NAMES and not left_out:
        return f"every {noun}"
    return listed(f"a variant of {one}" if one in left_out else one for one in names)


def _models(configurations: Sequence[Fitted]) -> str:
    """Describe each model with its options, as in ``logistic regression (C: 0.1 or 1)``."""
    phrases = []
    for first, group in _alike(configurations, "model", "description"):
        description = first.description or f"the model {first.model}"
        details = [] if first.model in description.split() else [first.model]
        for option in dict.fromkeys(option for one in group for option in one.options):
            values = [one.options.get(option, "default") for one in group]
            details.append(f"{option}: {_choices(values)}")
        phrases.append(f"{description} ({'; '.join(details)})" if details else description)
    return listed(phrases)


def _choices(values: Iterable[object]) -> str:
    """Write the values that an option took, as ``0.1 or 1``."""
    written = (f"{value:g}" if isinstance(value, float) else str(value) for value in values)
    different = list(dict.fromkeys(written))
    if len(different) > _MOST_VALUES:
        return f"{len(different)} values, from {different[0]} to {different[-1]}"
    return listed(different, "or")


_FILTERS: dict[str, Any] = {
    **{"listed": listed, "counted": counted, "some": some, "choices": _choices},
    **{"alike": _alike, "who": _who, "models": _models},
}
