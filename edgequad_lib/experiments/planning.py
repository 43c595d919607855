"""From settings to the list of fits. Everything is checked here, before the first one starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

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
from edgequad_lib.experiments.settings import (
    CHECKS,
    DATA,
    METHOD,
    SHORTHANDS,
    Grid,
    Settings,
    combinations,
    grids_of,
    is_unset,
    parse_seeds,
    parse_train_sizes,
    values_of,
)
from edgequad_lib.memory import require_memory
from edgequad_lib.options import Range, convert, convert_options, format_options, parse_options
from edgequad_lib.training import covariates
from edgequad_lib.training.factories import Factory, find_factory
from edgequad_lib.training.needs import accepted, check_setup, effective_options, possible_options
from edgequad_lib.training.objectives import OBJECTIVES
from edgequad_lib.training.setups import RECIPES, SHARED_OPTIONS, Setup, candidates_of, tuned_axes

#: Settings of the data that no column of the results shows.
_UNSHOWN = [name for name in DATA if name not in ("dataset", "name", "atlas", "parcels")]
_MOST_PERMUTATIONS = 100_000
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
        for job in {job.setup: job for job in jobs}.values():
            self.fit_memory = max(self.fit_memory, job.needs.cost.memory(self.cohorts[job.data]))

    def peak_memory(self) -> float:
        """Estimate the bytes of a process that holds every cohort and runs the largest fit."""
        views = [view for cohort in self.cohorts.values() for view in cohort.views]
        data = sum(array.nbytes for view in views for array in view.arrays)
        return _PROCESS_BYTES + data + self.fit_memory


def make_plan(config: Mapping[str, Any]) -> Plan:
    """Load the data, draw the splits, and check every fit that the settings ask for."""
    grids = [_checked(grid) for grid in grids_of(config)]
    plan, loaded = Plan(), {}
    for grid in grids:
        for data in combinations(grid, DATA):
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
    fits = list(_jobs(grid, cohort, digest, splits))
    studied = [job for job in fits if not job.setup.fit_options.shuffle_labels]
    permuted = _permutation_jobs(plan, studied, cohort, splits, grid["permutations"])
    first: list[Job] = []
    for job in fits:
        if job in permuted and job.needs.cost.refits_at_once(cohort):
            first += [replace(job, shares_inputs=True), *permuted.pop(job)]
        else:
            first.append(job)
    plan.add(first)
    if grid["baselines"]:
        plan.add(_baseline_jobs(grid, cohort, digest, splits))
    plan.add(_curve_jobs(studied, grid["train_sizes"]))
    plan.add([job for jobs in permuted.values() for job in jobs])


def _checked(grid: Grid) -> Grid:
    """Check all that needs no data, so that a misspelling costs no loading time."""
    for one in combinations(grid, ("protocol", "objective", "recipe", "connectivity")):
        settings = Settings(**one)
        if not isinstance(settings.protocol, Splitter):
            choose("protocol", settings.protocol, PROTOCOLS)
        choose("objective", settings.objective, OBJECTIVES)
        choose("recipe", settings.recipe, RECIPES)
        Representation(settings.connectivity)
    protocols = values_of("protocol", grid.get("protocol"))
    if not is_unset(grid.get("folds")) and "kfold" not in protocols:
        raise InputError("folds applies to protocol=kfold. Set that too, or leave folds out.")

    factories: list[Factory] = []
    for one in combinations(grid, ("model",)):
        model = Settings(**one).model
        named = model if isinstance(model, Mapping) else {None: model}
        factories += [find_factory(target, name) for name, target in named.items()]
    known = {name: kind for one in factories for name, kind in possible_options(one).items()}
    for one in combinations(grid, ("options", "tune", *SHORTHANDS)):
        settings = Settings(**one)
        axes = {} if settings.tune in (None, "paper", "none") else tuned_axes(settings.tune)
        for name in [*parse_options(settings.options), *axes]:
            choose(f"option of {some(factory.name for factory in factories)}", name, known)
        shorthands = {name: one[name] for name in SHORTHANDS if name in one}
        convert_options(shorthands, SHARED_OPTIONS | known)

    checks = Settings(**{name: grid[name] for name in CHECKS if not is_unset(grid.get(name))})
    how_many = Annotated[int, Range(0, _MOST_PERMUTATIONS)]
    return grid | {
        "model": factories,
        "seeds": parse_seeds(grid.get("seeds")),
        "baselines": convert("baselines", checks.baselines, bool),
        "permutations": convert("permutations", checks.permutations, how_many),
        "train_sizes": parse_train_sizes(checks.train_sizes),
    }


def _dataset_label(data: Grid, grid: Grid) -> str:
    """Return what tells a dataset from the others that the grid makes of the same files."""
    varied = [name for name in _UNSHOWN if len(values_of(name, grid.get(name))) > 1]
    values = [data[name] for name in varied if name in data]
    return "; ".join(format_options(v) if isinstance(v, Mapping) else str(v) for v in values)


def _load(data: Grid, label: str) -> Cohort:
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
    for one in combinations(grid, ("protocol", "splits", "folds")):
        settings = Settings(**one)
        if settings.splits is None:
            yield from make_splits(
                cohort.subjects,
                settings.protocol,
                grid["seeds"],
                folds=settings.folds,
                groups=cohort.groups,
                targets=strata,
            )
        elif settings.protocol == "random":
            yield from read_splits(find(settings.splits, "splits file"), cohort, grid["seeds"])
        else:
            raise InputError(
                f"splits takes the place of protocol={settings.protocol}. Set only one of them."
            )


def _setups(grid: Grid, cohort: Cohort) -> Iterator[tuple[Setup, str]]:
    """Yield each setup and its label in the ``options`` column.

    In a grid, a model takes those options and objectives that apply to it.
    """
    takes = {factory: accepted(factory, cohort) for factory in grid["model"]}
    objectives = {objective for one in takes.values() for objective in one.objectives}
    only_erm = set(values_of("objective", grid.get("objective"))) <= {None, "erm"}
    budgets: dict[str, dict[str, int]] = {}
    for one in combinations(grid, METHOD):
        settings = Settings(**one)
        factory, objective = settings.model, settings.objective
        types = takes[factory].options
        given = _given_options(settings, cohort)
        options = convert_options({n: v for n, v in given.items() if n in types}, types)
        if objective not in takes[factory].objectives and objective in objectives:
            objective = "erm"
        if objective == "erm" and "penalty" in options and "penalty" not in factory.option_types:
            if only_erm:
                raise InputError("penalty sets an objective's strength, and erm has none. Drop it.")
            del options["penalty"]
        candidates, search = candidates_of(settings.tune, factory.name, types)
        if fixed := sorted(set(candidates[0]) & set(options)):
            raise InputError(f"tune searches {some(fixed)}, which options also set. Drop one.")
        budgets.setdefault(repr(settings.tune), {})[factory.name] = len(candidates)
        setup = Setup(
            factory,
            settings.connectivity if factory.reads == "edges" else "pearson",
            objective,
            settings.recipe if takes[factory].recipes else "none",
            options,
            candidates,
        )
        setup = replace(setup, options=effective_options(setup))
        yield setup, ",".join(filter(None, (format_options(setup.options), search)))
    for budget in budgets.values():
        if len(set(budget.values())) > 1:
            counts = some(f"{model} {count}" for model, count in budget.items())
            raise InputError(
                f"tune gives the models different numbers of candidates ({counts}), which is not "
                "a fair comparison. Give each as many, or use tune=paper."
            )


def _given_options(settings: Settings, cohort: Cohort) -> dict[str, Any]:
    """Return ``options``, with the settings that stand for one. Columns may be in any case."""
    options = parse_options(settings.options)
    for name in SHORTHANDS:
        value = getattr(settings, name)
        if value is not None and name in ("covariates", "deconfound"):
            columns = covariates.named(value)
            value = "+".join(find_column(cohort.subjects, column, name) for column in columns)
        if value is not None:
            options[name] = value
    return options


def _jobs(grid: Grid, cohort: Cohort, digest: str, splits: list[Split]) -> Iterator[Job]:
    for setup, options in _setups(grid, cohort):
        needs = check_setup(setup, cohort)
        labels = {
            "dataset": cohort.name,
            "atlas": cohort.atlas,
            "parcels": cohort.parcels,
            "connectivity": setup.connectivity_name,
            "model": setup.factory.name,
            "objective": setup.objective,
            "recipe": setup.recipe,
            "options": options,
        }
        for split in splits:
            where = {"protocol": split.protocol, "seed": split.seed, "fold": split.fold}
            yield Job(labels | where, digest, setup, split, needs)


def _baseline_jobs(grid: Grid, cohort: Cohort, digest: str, splits: list[Split]) -> list[Job]:
    """Return the task's baselines. Of the grid's options, they take ``covariates`` alone."""
    given = combinations(grid, ("options", "covariates"))
    chosen = [_given_options(Settings(**one), cohort).get("covariates") or "" for one in given]
    jobs: list[Job] = []
    for columns in dict.fromkeys(map(str, chosen)):
        factories = [find_factory(name) for name in task_of(cohort).baselines]
        if not (covariates.named(columns) or covariates.available(cohort.subjects_without_outcome)):
            factories = [factory for factory in factories if factory.reads != "covariates"]
        baselines = {
            "model": factories,
            "connectivity": REFERENCE_CONNECTIVITY,
            "options": {"covariates": columns},
        }
        jobs += _jobs(baselines, cohort, digest, splits)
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
        size = fit.needs.cost.refits_per_job(cohort, len(numbers))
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
