"""From settings to the list of fits. Everything is checked here, before the first one starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.columns import find_column
from edgequad_lib.cohorts.loading import find, load_cohort, renamed
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.evaluation.given_splits import read_splits
from edgequad_lib.evaluation.splits import PROTOCOLS, Split, Splitter, make_splits
from edgequad_lib.evaluation.task import REFERENCE_CONNECTIVITY, task_of
from edgequad_lib.experiments.jobs import Job, Permutations, Subsample
from edgequad_lib.experiments.permutations import shuffles_of
from edgequad_lib.experiments.settings import DATA, Axes, Grid, combinations, grids_of, is_unset
from edgequad_lib.memory import require_memory
from edgequad_lib.options import format_options, parse_options
from edgequad_lib.training import covariates
from edgequad_lib.training.building import checked_learners, examined
from edgequad_lib.training.configuration import Configuration, check_option_names, option_names
from edgequad_lib.training.costs import Cost
from edgequad_lib.training.factories import Factory, find_factory
from edgequad_lib.training.pipelines import (
    Search,
    check_not_set,
    option_axes,
    searched,
    with_searched_atlases,
)
from edgequad_lib.training.revisions import REVISIONS, revisions_of
from edgequad_lib.training.search import SearchCost

#: Settings of the data that no column of the results shows.
_UNSHOWN = [name for name in DATA if name not in ("dataset", "name", "atlas", "parcels")]
_SMALLEST_TRAIN_SIZE = 6
#: What Python, torch and the other libraries occupy in each process.
_PROCESS_BYTES = 0.45e9


@dataclass
class Plan:
    """The cohorts of a run, by digest; its jobs, by id; and what the user should be told."""

    cohorts: dict[str, Cohort] = field(default_factory=dict)
    jobs: dict[str, Job] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fit_memory: float = 0.0

    def add(self, jobs: Sequence[Job]) -> None:
        """Add jobs. One that was asked for takes the place of the same one as a baseline."""
        for job in jobs:
            known = self.jobs.get(job.fit_id)
            if known is None or (known.baseline and not job.baseline):
                self.jobs[job.fit_id] = job
        refits: dict[Cost, int] = {}
        for job in jobs:
            if isinstance(job.refit, Permutations):
                refits[job.cost] = max(refits.get(job.cost, 0), len(job.refit.numbers))
        for cost, digest in {job.cost: job.data for job in jobs}.items():
            cohort = self.cohorts[digest]
            needed = cost.memory(cohort) + cost.refit_memory(cohort, refits.get(cost, 0))
            self.fit_memory = max(self.fit_memory, needed)

    def peak_memory(self) -> float:
        """Estimate the bytes of a process that holds every cohort and runs the largest fit."""
        views = [view for cohort in self.cohorts.values() for view in cohort.views]
        data = sum(array.nbytes for view in views for array in view.arrays)
        return _PROCESS_BYTES + data + self.fit_memory


def make_plan(config: Mapping[str, Any]) -> Plan:
    """Load the data, draw the splits, and check every fit that the settings ask for."""
    grids = [_with_factories(one) for grid in grids_of(config) for one in _by_search(grid)]
    for grid in grids:
        _check_without_data(grid)
    plan, loaded = Plan(), {}
    for grid in grids:
        for given in combinations(grid.data):
            data = with_searched_atlases(given, grid.method["tune"][0])
            label = _dataset_label(data, grid)
            key = repr((data, id(data.get("dataset")), label))
            if key not in loaded:
                loaded[key] = _load(data, label)
            _add_fits(plan, grid, loaded[key])
    _check_distinct(plan)
    if is_unset(config.get("scheduler")):
        remedy = "Use fewer subjects or regions, or a smaller batch_size."
        require_memory(plan.fit_memory, "The largest fit", remedy)
    return plan


def _add_fits(plan: Plan, grid: Grid, cohort: Cohort) -> None:
    """Add what one grid asks for on one cohort: fits, baselines, and then the slower refits."""
    digest = cohort.digest()
    try:
        splits = list(_splits(grid, cohort))
    except InputError as error:
        if not (cohort.kept_ties and "group" in str(error)):
            raise
        raise InputError(
            f"{error} Rows of {cohort.name} form groups because of "
            f"{' and '.join(tie.cause for tie in cohort.kept_ties)}; edgequad inspect lists them. "
            "To split them all the same, set group_column=none."
        ) from error
    plan.cohorts[digest] = cohort
    task, n_regions = task_of(cohort), cohort.views[0].n_regions
    factories = [examined(factory, task, n_regions) for factory in grid.method["model"]]
    configurations = _configurations(grid.method | {"model": factories})
    fits = [job for one in configurations for job in _jobs(one, cohort, digest, splits)]
    studied = [job for job in fits if not job.configuration.shuffle_labels]
    permuted = _permutation_jobs(plan, studied, cohort, splits, grid.checks.permutations)
    first: list[Job] = []
    for job in fits:
        if job in permuted and job.cost.refits_at_once(cohort):
            first += [replace(job, shares_inputs=True), *permuted.pop(job)]
        else:
            first.append(job)
    plan.add(first)
    if grid.checks.baselines:
        plan.add(_baseline_jobs(grid, cohort, digest, splits))
    plan.add(_curve_jobs(studied, grid.checks.train_sizes))
    plan.add([job for jobs in permuted.values() for job in jobs])


def _by_search(grid: Grid) -> Iterator[Grid]:
    """Give each search of pipelines a grid of its own, which lists what that search tries."""
    if not any(map(searched, grid.method["tune"])):
        yield grid
        return
    for tune in grid.method["tune"]:
        axes = {name: values for name, values in searched(tune).items() if name != "atlas"}
        for name, values in axes.items():
            check_not_set(name, grid.method[name], values)
        yield replace(grid, method=grid.method | axes | {"tune": [tune]})


def _with_factories(grid: Grid) -> Grid:
    factories = []
    for model in grid.method["model"]:
        named = model if isinstance(model, Mapping) else {None: model}
        factories += [find_factory(target, name) for name, target in named.items()]
    return replace(grid, method=grid.method | {"model": factories})


def _check_without_data(grid: Grid) -> None:
    """Check all that needs no data, so that a misspelling costs no loading time."""
    for splitting in grid.splittings:
        if not isinstance(splitting.protocol, Splitter):
            choose("protocol", splitting.protocol, PROTOCOLS)
    for one in combinations({"connectivity": grid.method["connectivity"]}):
        Representation(one.get("connectivity", "pearson"))
    factories: list[Factory] = grid.method["model"]
    for one in combinations({name: grid.method[name] for name in ("options", "tune")}):
        check_option_names(factories, one.get("options"), one.get("tune"))
    _configurations(grid.method | {"model": [one for one in factories if one.is_registered]})


def _dataset_label(data: Mapping[str, Any], grid: Grid) -> str:
    """Return what tells a dataset from the others that the grid makes of the same files."""
    varied = [name for name in _UNSHOWN if len(grid.data[name]) > 1]
    values = [data[name] for name in varied if name in data]
    return "; ".join(format_options(v) if isinstance(v, Mapping) else str(v) for v in values)


def _load(data: Mapping[str, Any], label: str) -> Cohort:
    cohort = data.get("dataset")
    if not isinstance(cohort, Cohort):
        cohort = load_cohort(**data)
    elif settled := [name for name in data if name not in ("dataset", "name")]:
        raise InputError(
            f"dataset is a loaded cohort. Pass {some(settled)} to load_cohort instead."
        )
    elif not (cohort.classes or cohort.target_column):
        raise InputError(f"{cohort.name} was loaded without labels, so it cannot train a model.")
    else:
        cohort = renamed(cohort, data.get("name"))
    return replace(cohort, name=f"{cohort.name} [{label}]") if label else cohort


def _splits(grid: Grid, cohort: Cohort) -> Iterator[Split]:
    strata = task_of(cohort).strata(cohort)
    for splitting in grid.splittings:
        seeds = list(splitting.seeds) or None
        if not splitting.splits:
            yield from make_splits(
                cohort.subjects,
                splitting.protocol,
                seeds,
                folds=splitting.folds,
                groups=cohort.groups,
                targets=strata,
            )
        elif splitting.protocol == "random":
            yield from read_splits(find(splitting.splits, "splits file"), cohort, seeds)
        else:
            raise InputError(
                f"splits takes the place of protocol={splitting.protocol}. Set only one of them."
            )


def _configurations(method: Axes) -> list[Configuration]:
    """Return every combination. Each model takes those options and objectives that apply to it."""
    any_takes_objectives = any(factory.traits.has_epochs for factory in method["model"])
    only_erm = all(objective == "erm" or is_unset(objective) for objective in method["objective"])
    axes = searched(method.get("tune", [None])[0])
    rivals: dict[tuple[int, ...], list[dict[str, Any]]] = {}  # those that differ only on the axes
    for settings in combinations(method):
        factory: Factory = settings["model"]
        key = tuple(id(settings.get(name)) for name in method if name not in axes)
        if any_takes_objectives and not factory.traits.has_epochs:
            settings.pop("objective", None)
        sets_objective = "penalty" in set(option_names(factory)) - set(factory.option_types)
        if only_erm and sets_objective and "penalty" in settings.get("options", ()):
            raise InputError("penalty sets an objective's strength, and erm has none. Drop it.")
        rivals.setdefault(key, []).append(settings)
    configurations = []
    budgets: dict[str, dict[str, int]] = {}
    for each in rivals.values():
        configuration = _search(each, axes) if axes else Configuration.of(**each[0])
        configurations.append(configuration)
        budget = budgets.setdefault(repr(each[0].get("tune")), {})
        budget[configuration.labels["model"]] = len(configuration.candidates)
    for budget in budgets.values():
        if len(set(budget.values())) > 1:
            counts = some(f"{model} {count}" for model, count in budget.items())
            raise InputError(
                f"tune gives the models different numbers of candidates ({counts}), which is not "
                "a fair comparison. Give each as many, or use tune=paper."
            )
    return configurations


def _search(each: Sequence[dict[str, Any]], axes: Axes) -> Search:
    """Join the settings of the pipelines that one search chooses among."""
    options_only: dict[str, Any] = {"tune": option_axes(each[0]["tune"])}
    members = [Configuration.of(**one | options_only) for one in each]
    return Search.among(members, axes, parse_options(each[0].get("options")).get("select"))


class _Checked(NamedTuple):
    """A configuration that can be fitted on a cohort, with what its jobs need to know."""

    configuration: Configuration
    revisions: dict[str, int | str]
    cost: Cost


def _checked(configuration: Configuration, cohort: Cohort) -> _Checked:
    spelled = {  # as the subjects' table has them
        name: tuple(find_column(cohort.subjects, column, name) for column in columns)
        for name in ("covariates", "deconfound")
        if (columns := getattr(configuration, name))
    }
    configuration = configuration.model_copy(update=spelled)
    learners = checked_learners(configuration, cohort)
    revisions = revisions_of(configuration, cohort, learners[-1])
    cost = Cost(configuration, max(learner.n_weights for learner in learners))
    return _Checked(configuration, revisions, cost)


def _checked_search(search: Search, cohort: Cohort) -> _Checked:
    pipelines, costs = [], []
    revisions: dict[str, int | str] = {"tune": REVISIONS["tune"]}
    for number, pipeline in enumerate(search.pipelines):
        configuration, own, cost = _checked(pipeline.configuration, cohort)
        pipelines.append(pipeline._replace(configuration=configuration))
        costs.append(cost)
        revisions |= {f"{part} of pipeline {number}": value for part, value in own.items()}
    search = search.on(cohort).model_copy(update={"pipelines": tuple(pipelines)})
    n_weights = max(cost.n_weights for cost in costs)
    return _Checked(search, revisions, SearchCost(search, n_weights, tuple(costs)))


def _jobs(asked: Configuration, cohort: Cohort, digest: str, splits: list[Split]) -> Iterator[Job]:
    checked = (
        _checked_search(asked, cohort) if isinstance(asked, Search) else _checked(asked, cohort)
    )
    configuration, revisions, cost = checked
    data = {"dataset": cohort.name, "atlas": cohort.atlas, "parcels": cohort.parcels}
    for split in splits:
        where = {"protocol": split.protocol, "seed": split.seed, "fold": split.fold}
        labels = {**data, **configuration.labels, **where}
        yield Job(labels, digest, configuration, split, revisions, cost)


def _baseline_jobs(grid: Grid, cohort: Cohort, digest: str, splits: list[Split]) -> list[Job]:
    """Return the task's baselines. Of the grid's options, they take ``covariates`` alone."""
    has_covariates = bool(covariates.available(cohort.subjects_without_outcome))
    options = [
        {"covariates": one["covariates"]} if one and "covariates" in one else None
        for one in grid.method["options"]
    ]
    method: Axes = {
        "covariates": grid.method["covariates"],
        "options": options if any(options) else [None],  # one set of baselines is enough
        "objective": ["erm"],
        "connectivity": [REFERENCE_CONNECTIVITY],
        "model": [find_factory(name) for name in task_of(cohort).baselines],
    }
    jobs: list[Job] = []
    for one in _configurations(method):
        if one.covariates or has_covariates or not one.reads_covariates:
            jobs += _jobs(one, cohort, digest, splits)
    return [replace(job, baseline=True) for job in jobs]


def _permutation_jobs(
    plan: Plan, fits: Sequence[Job], cohort: Cohort, splits: Sequence[Split], count: int
) -> dict[Job, list[Job]]:
    """Return the jobs that refit each fit on its true targets, and on ``count`` shuffles."""
    if not count:
        return {}
    shuffles = shuffles_of(cohort, splits)
    movable = np.mean([one.movable(cohort) for one in set(shuffles.values())])
    advice = "Use fewer folds, or merge small sites."
    if not movable:
        raise InputError(
            f"permutations cannot shuffle {cohort.name}: the subjects who share a site and a test "
            f"fold all have the same {task_of(cohort).column}. {advice}"
        )
    if movable < 0.5:
        plan.notes.append(
            f"The permutation test will be weak: only {movable:.0%} of the subjects share a site "
            f"and a test fold with somebody of another {task_of(cohort).column}. {advice}"
        )
    numbers, jobs = range(1 + count), {}
    for fit in fits:
        size = fit.cost.refits_per_job(cohort, len(numbers))
        parts = [numbers[start : start + size] for start in numbers[::size]]
        refits = [Permutations(fit.fit_id, shuffles[fit.split], part) for part in parts]
        jobs[fit] = [replace(fit, refit=refit) for refit in refits]
    return jobs


def _curve_jobs(fits: Sequence[Job], train_sizes: Sequence[float]) -> list[Job]:
    """Return the refits of the learning curve. Its last point is the fits themselves."""
    if not (fits and train_sizes):
        return []
    fewest = min(len(fit.training_ids) for fit in fits)
    sizes = sorted({round(size * fewest if size < 1 else size) for size in train_sizes})
    if sizes[0] < _SMALLEST_TRAIN_SIZE or sizes[-1] >= fewest:
        raise InputError(
            f"train_sizes must lie between {_SMALLEST_TRAIN_SIZE} and {fewest - 1} subjects, "
            f"because the smallest training part has {fewest}; got {some(sizes)}. "
            "The whole training part is always the curve's last point."
        )
    return [replace(fit, refit=Subsample(fit.fit_id, size)) for fit in fits for size in sizes]


def _check_distinct(plan: Plan) -> None:
    """Refuse two different fits that the results could not tell apart."""
    seen = set()
    for job in (job for job in plan.jobs.values() if not job.refit):
        identity = tuple(job.labels.values())
        if identity in seen:
            raise InputError(
                f"Two different fits would both be called '{job}'. Give each dataset its own name "
                "(under grids), and each of your own models too, as in model={'mine': ...}. "
                "Two values of folds or splits need an out each."
            )
        seen.add(identity)
