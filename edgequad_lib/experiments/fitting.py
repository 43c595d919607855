"""One fit, from a job and its cohort to the files that record it."""

import json
import platform
import time
import traceback
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

import edgequad_lib
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation.sampling import sampling_table, stratified_sample, with_every_class
from edgequad_lib.evaluation.task import Task, task_of
from edgequad_lib.experiments.jobs import Job, Permutations, Subsample
from edgequad_lib.experiments.new_columns import rarest_levels
from edgequad_lib.experiments.results import MIXED, score_rows
from edgequad_lib.spreadsheets import to_csv
from edgequad_lib.training.hardware import repeatable
from edgequad_lib.training.learners import Inputs
from edgequad_lib.training.loop import Diverged, OnEpoch
from edgequad_lib.training.patterns import pattern_files
from edgequad_lib.training.pipelines import Search
from edgequad_lib.training.predictor import Predictor
from edgequad_lib.training.search import Searcher

_PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "nilearn", "torch", "torch-geometric")
#: The predictor and test inputs of the last fit, by its id, if its permutations are to follow.
_SHARED: dict[str, tuple[Predictor, list[Inputs]]] = {}


@dataclass(frozen=True)
class Outcome:
    """A finished fit's record and files, or the cause and traceback of a failed one."""

    record: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    cause: str = ""
    traceback: str = ""


Outcomes = Generator[tuple[Job, Outcome], None, None]


def run_job(job: Job, cohort: Cohort, device: str, on_epoch: OnEpoch | None = None) -> Outcome:
    """Fit, and score each part once. A failure is returned, so that the other fits go on."""
    try:
        with repeatable(job.split.seed, job.configuration.threads):
            if isinstance(job.refit, Permutations):
                return _permute(job, job.refit, cohort, device)
            return _fit(job, cohort, device, on_epoch)
    except (Exception, SystemExit) as error:  # a user's model may call exit
        return Outcome(cause=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())


def _fit(job: Job, cohort: Cohort, device: str, on_epoch: OnEpoch | None) -> Outcome:
    split, started, cpu_started = job.split, time.perf_counter(), time.process_time()
    log: list[dict[str, float]] = []
    _SHARED.clear()

    def record_epoch(row: dict[str, float]) -> None:
        log.append(row)
        if on_epoch:
            on_epoch(row)

    task, (train, validation) = task_of(cohort), training_parts(job, cohort)
    if isinstance(job.configuration, Search):
        searcher = Searcher(job.configuration, train, validation, split.seed, device)
        predictor = searcher.fit(record_epoch)
        described = searcher.record(predictor)
        if not predictor.configuration.model.traits.has_epochs:
            log.clear()  # of the networks that lost
    else:
        predictor = Predictor(job.configuration, split.seed, device)
        described = predictor.fit(train, validation, record_epoch).record()
    tests = {name: cohort.select(split.parts[name]) for name in split.tests}
    inputs = {name: predictor.inputs(part) for name, part in tests.items()}
    if job.shares_inputs and "test" in inputs:
        _SHARED[job.fit_id] = predictor, inputs["test"]

    each_part = []
    for checkpoint in split.checkpoints:
        scored = {n: (part, predictor.predict(inputs[n], checkpoint)) for n, part in tests.items()}
        if validation:
            selecting = validation[checkpoint], predictor.validation_outputs[checkpoint]
            scored = {"validation": selecting, **scored}
        for name, (part, outputs) in scored.items():
            if not np.isfinite(outputs).all():
                raise Diverged(f"The predictions on the {name} part are not finite.")
            each_part.append(_prediction_table(task, part, outputs, checkpoint, name))
    predictions = pd.concat(each_part)
    scores = [row for place, row in score_rows(task, predictions).items() if place != MIXED]

    record = {
        **job.entry,
        "split": split.digest,
        "held_out": split.held_out,
        "n_subjects": len(cohort),
        "n_train": len(train),
        "n_validation": len(list(validation.values())[-1]) if validation else 0,
        "n_test": sum(len(split.parts[name]) for name in split.tests),
        "simulated": cohort.simulated,
        "options": job.configuration.all_options,
        "n_candidates": len(job.configuration.candidates),
        **described,
        "rarest_levels": rarest_levels(
            train.subjects_without_outcome, train.groups, predictor.levels()
        ),
        "epochs": len(log),
        "revisions": job.revisions,
        "versions": _versions(),
        "seconds": round(time.perf_counter() - started, 2),
        "cpu_seconds": round(time.process_time() - cpu_started, 2),
        # NaN is not JSON.
        "scores": [{k: None if v != v else v for k, v in row.items()} for row in scores],
    }
    record = json.loads(json.dumps(record, default=repr))
    if job.refit:
        return Outcome(record)
    tables = {"split.csv": split.table(), "predictions.csv": predictions}
    if log:
        tables["epochs.csv"] = pd.DataFrame(log)
    files = {name: to_csv(table).encode() for name, table in tables.items()}
    return Outcome(record, files | predictor.save() | pattern_files(predictor.patterns))


def _permute(job: Job, refit: Permutations, cohort: Cohort, device: str) -> Outcome:
    """Refit on each shuffle of the targets, and score the test part against that same shuffle."""
    task, split, started = task_of(cohort), job.split, time.perf_counter()
    tested = [subject for part in split.tests for subject in split.parts[part]]
    targets = refit.shuffle.targets(cohort, refit.numbers)
    if refit.parent in _SHARED:
        predictor, inputs = _SHARED.pop(refit.parent)
        outputs = predictor.refit_many(inputs, targets)
    elif isinstance(job.configuration, Search):
        searcher = Searcher(job.configuration, *training_parts(job, cohort), split.seed, device)
        outputs = searcher.refit_many(cohort.select(tested), targets)
    else:
        predictor = Predictor(job.configuration, split.seed, device)
        predictor.prepare(*training_parts(job, cohort))
        outputs = predictor.refit_many(cohort.select(tested), targets)
    scores = task.headline_of_many(targets.loc[tested].to_numpy().T, outputs)
    record = {
        **job.entry,
        **task.describe(),
        "permuted_scores": [None if np.isnan(score) else float(score) for score in scores],
        "seconds": round(time.perf_counter() - started, 2),
    }
    return Outcome(record)


def training_parts(job: Job, cohort: Cohort) -> tuple[Cohort, dict[str, Cohort]]:
    """Return the training part, and the validation part of each checkpoint."""
    split, task = job.split, task_of(cohort)
    rng = np.random.default_rng([split.seed, split.fold, 2])

    def part(ids: Sequence[str]) -> Cohort:
        subjects = cohort.select(ids)
        if not job.configuration.shuffle_labels:
            return subjects
        return task.with_targets(subjects, rng.permutation(task.targets(subjects)))

    selecting = {} if job.trains_on_validation else split.checkpoints
    validation = {name: part(split.parts[one]) for name, one in selecting.items()}
    train = part(job.training_ids)
    if isinstance(job.refit, Subsample):
        train = _subsample(train, job.refit.train_size, rng)
    return train, validation


def _subsample(train: Cohort, size: int, rng: np.random.Generator) -> Cohort:
    """Draw a stratified sample of whole groups. With groups, ``size`` is met only on average."""
    table = sampling_table(train.subjects, train.groups, task_of(train).strata(train))
    n_groups = table["group"].nunique()
    n_kept = round(n_groups * size / len(train))
    parts = stratified_sample(table, [n_kept, n_groups - n_kept], rng)
    return train.select(with_every_class(table, parts, rng)[0])


def _prediction_table(
    task: Task, cohort: Cohort, outputs: np.ndarray, checkpoint: str, part: str
) -> pd.DataFrame:
    where = {"checkpoint": checkpoint, "subject_id": cohort.subjects.index, "part": part}
    return pd.DataFrame(where).join(task.table(outputs, task.targets(cohort)))


@cache
def _versions() -> dict[str, str]:
    ours = {"edgequad": edgequad_lib.__version__, "python": platform.python_version()}
    return ours | {package: version(package) for package in _PACKAGES}
