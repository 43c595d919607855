"""One fit, from a job and its cohort to the files that record it."""

import json
import platform
import time
import traceback
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

import edgequad_lib
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.evaluation.metrics import score
from edgequad_lib.experiments.jobs import Job
from edgequad_lib.spreadsheets import to_csv
from edgequad_lib.training.hardware import find_device, repeatable
from edgequad_lib.training.loop import Diverged, Report
from edgequad_lib.training.predictor import Predictor

_PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "nilearn", "torch", "torch-geometric")


@dataclass(frozen=True)
class Outcome:
    """A finished fit's record and files, or the cause and traceback of a failed one."""

    record: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    cause: str = ""
    traceback: str = ""


Outcomes = Generator[tuple[Job, Outcome], None, None]


def run_job(job: Job, cohort: Cohort, device: str, report: Report | None = None) -> Outcome:
    """Fit, and score each part once. A failure is returned, so that the other fits go on."""
    try:
        with repeatable(job.split.seed, job.method.fit_options.threads):
            return _fit(job, cohort, device, report)
    except Exception as error:
        return Outcome(cause=f"{type(error).__name__}: {error}", traceback=traceback.format_exc())


def _fit(job: Job, cohort: Cohort, device: str, report: Report | None) -> Outcome:
    split, started, cpu_started = job.split, time.perf_counter(), time.process_time()
    log: list[dict[str, float]] = []

    def record_epoch(row: dict[str, float]) -> None:
        log.append(row)
        if report:
            report(row)

    part = _part_loader(job, cohort)
    validation = {name: part(selecting) for name, selecting in split.checkpoints.items()}
    predictor = Predictor(job.method, split.seed, device).fit(
        part("train"), validation, record_epoch
    )

    scores, predictions = [], []
    for checkpoint, selecting in validation.items():
        scored = {"validation": selecting, **{name: part(name) for name in split.tests}}
        results: dict[str, tuple[np.ndarray, ...]] = {}
        for name, subjects in scored.items():
            probabilities = predictor.predict_proba(subjects, checkpoint)
            if not np.isfinite(probabilities).all():
                raise Diverged(f"The predictions on the {name} part are not finite.")
            results[name] = subjects.labels, probabilities
            predictions.append(_prediction_table(subjects, probabilities, checkpoint, name))
        if checkpoint == "ood":
            pair = zip(results["test-id"], results["test-ood"], strict=True)
            results["test"] = tuple(map(np.concatenate, pair))
        for name, (labels, probabilities) in results.items():
            where = {"checkpoint": checkpoint, "part": name, "n": len(labels)}
            scores.append(where | score(labels, probabilities))

    record = {
        "labels": job.labels,
        "data": job.data,
        "split": split.digest,
        "held_out": split.held_out,
        "n_subjects": len(cohort),
        "n_train": len(split.parts["train"]),
        "n_validation": len(list(validation.values())[-1]),
        "n_test": sum(len(split.parts[name]) for name in split.tests),
        "classes": cohort.classes,
        "simulated": cohort.simulated,
        "options": job.method.options,
        "n_candidates": len(job.method.candidates),
        "recipe": asdict(job.method.recipe_of(predictor.network())) if job.n_weights else None,
        "details": predictor.checkpoint().details,
        "epochs": len(log),
        "revisions": job.revisions,
        "device": find_device(device).type if job.n_weights else "cpu",
        "versions": _versions(),
        "seconds": round(time.perf_counter() - started, 2),
        "cpu_seconds": round(time.process_time() - cpu_started, 2),
        # NaN is not JSON.
        "scores": [{k: None if v != v else v for k, v in row.items()} for row in scores],
    }
    tables = {"split.csv": split.table(), "predictions.csv": pd.concat(predictions)}
    if log:
        tables["epochs.csv"] = pd.DataFrame(log)
    files = {name: to_csv(table).encode() for name, table in tables.items()}
    return Outcome(json.loads(json.dumps(record, default=repr)), files | predictor.save())


def _part_loader(job: Job, cohort: Cohort) -> Callable[[str], Cohort]:
    rng = np.random.default_rng([job.split.seed, job.split.fold, 2])

    def part(name: str) -> Cohort:
        subjects = cohort.select(job.split.parts[name])
        if name.startswith("test") or not job.method.fit_options.shuffle_labels:
            return subjects
        shuffled = rng.permutation(subjects.subjects["label"].to_numpy())
        return replace(subjects, subjects=subjects.subjects.assign(label=shuffled))

    return part


def _prediction_table(
    cohort: Cohort, probabilities: np.ndarray, checkpoint: str, part: str
) -> pd.DataFrame:
    columns = {
        "checkpoint": checkpoint,
        "subject_id": cohort.subjects.index,
        "part": part,
        "label": cohort.subjects["label"].to_numpy(),
        **{f"p_{name}": p for name, p in zip(cohort.classes, probabilities.T, strict=True)},
    }
    return pd.DataFrame(columns)


@cache
def _versions() -> dict[str, str]:
    ours = {"edgequad": edgequad_lib.__version__, "python": platform.python_version()}
    return ours | {package: version(package) for package in _PACKAGES}
