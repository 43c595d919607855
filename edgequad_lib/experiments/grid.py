"""Running a grid: do the fits that are missing, and store each as it ends."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import joblib
import pandas as pd
import torch

from edgequad_lib.cohorts.audit import audit
from edgequad_lib.cohorts.loading import Location
from edgequad_lib.errors import FitError, InputError
from edgequad_lib.experiments.fitting import Outcome, Outcomes, run_job
from edgequad_lib.experiments.jobs import CONFIGURATION, IDENTITY, Job
from edgequad_lib.experiments.planning import Plan, make_plan
from edgequad_lib.experiments.progress import Progress
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.settings import RUNNING, is_unset
from edgequad_lib.experiments.store import Store
from edgequad_lib.experiments.tables import score_table, write_tables
from edgequad_lib.files import runs_folder
from edgequad_lib.memory import memory_limit, require_memory
from edgequad_lib.options import Count, convert
from edgequad_lib.training.hardware import check_device, find_device

Verbosity = bool | Literal["fits"]
#: Less work than this, in seconds, is done before workers would have started.
_WORTH_WORKERS = 20
#: The tables are rewritten during a run, but take no more than this share of its time.
_TABLE_SHARE = 0.01


def run_grid(
    config: Mapping[str, Any],
    *,
    dry_run: bool = False,
    skip: Location | None = None,
    progress: Verbosity = True,
) -> pd.DataFrame:
    """Run what the settings ask for; see :func:`edgequad_lib.benchmark`."""
    running = {name: config[name] for name in RUNNING if not is_unset(config.get(name))}
    device, scheduler = check_device(running.get("device", "auto")), running.get("scheduler")
    workers = running.get("workers", "auto")
    workers = None if workers == "auto" else convert("workers", workers, Count)
    if scheduler is None:
        find_device(device)
    if not isinstance(running.get("out", ""), str | Path | int):
        raise InputError(f"out must be one folder; got {running['out']!r}.")
    logged = set() if skip is None else _logged_ids(Path(skip).expanduser())

    plan = make_plan(config)
    store = Store(Path(str(running.get("out") or _default_out(plan))).expanduser())
    missing = [job for job in _unfinished(plan, logged) if not store.has(job.fit_id)]
    shown = Progress(missing, plan.cohorts, bool(progress))
    if progress and progress != "fits":
        for cohort in plan.cohorts.values():
            shown.say(f"{audit(cohort)}\n")
    damaged = sum(store.folder(job.fit_id).exists() for job in missing)
    shown.say(
        f"{len(plan.jobs)} fits: {len(plan.jobs) - len(missing)} done, {len(missing)} to do"
        + (f", of which {damaged} were stored but are damaged." if damaged else ".")
    )
    if dry_run:
        return _status_table(plan, missing, store.out)

    if scheduler is None and missing:
        workers = _count_workers(workers, plan, missing, device)
    failures = _do(missing, plan, store, shown, device, workers or 1, scheduler)
    asked = (store.record(job.fit_id) for job in plan.jobs.values() if not job.baseline)
    scores = score_table(filter(None, asked))
    scores.attrs["out"] = str(store.out)
    if failures:
        raise FitError(
            f"{len(failures)} of {len(plan.jobs)} fits failed; the others are stored. The first: "
            f"{failures[0]}\nAll causes are in {store.out / 'failures.csv'}. "
            "A rerun tries only these again.",
            scores,
        )
    return scores


def _logged_ids(folder: Path) -> set[str]:
    if not folder.is_dir():
        raise InputError(f"skip={folder} is no folder. Give a run's out, or its published copy.")
    return set(Run(folder).fits["fit_id"]) if (folder / "fits.csv").is_file() else set()


def _unfinished(plan: Plan, logged: set[str]) -> list[Job]:
    """Return all the jobs of each configuration that lacks a logged fit.

    Pooled scores and calibration need all of a configuration's predictions in one ``out``.
    """
    names = {job: tuple(job.labels[name] for name in CONFIGURATION) for job in plan.jobs.values()}
    lacking = {name for job, name in names.items() if job.fit_id not in logged}
    return [job for job, name in names.items() if name in lacking]


def _do(
    jobs: Sequence[Job],
    plan: Plan,
    store: Store,
    progress: Progress,
    device: str,
    workers: int,
    scheduler: str | None,
) -> list[str]:
    """Run and store the jobs, and return what failed."""
    if jobs and (scheduler or workers > 1):
        from edgequad_lib.experiments.cluster import run_on_cluster

        outcomes = run_on_cluster(jobs, plan.cohorts, device, progress, workers, scheduler)
    else:
        outcomes = _run_here(jobs, plan, store, device, progress)
    failures, due = [], 0.0
    try:
        store.enlist(plan.jobs.values(), plan.cohorts)
        with closing(outcomes):
            for job, outcome in outcomes:
                if outcome.cause:
                    failures.append(f"{job}: {outcome.cause}")
                    store.note_failure(job.fit_id, outcome.cause, outcome.traceback)
                else:
                    store.put(
                        job.fit_id, outcome.record | {"baseline": job.baseline}, outcome.files
                    )
                progress.finished(job, outcome)
                if (now := time.monotonic()) > due:
                    write_tables(store)
                    due = now + (time.monotonic() - now) / _TABLE_SHARE
        write_tables(store)
    except KeyboardInterrupt:
        with suppress(OSError):
            write_tables(store)
        raise
    except OSError as error:
        raise InputError(
            f"{store.out} cannot be written: {error.strerror or error}. Finished fits are kept. "
            "Make room, or choose another out, and run again."
        ) from error
    return failures


def _run_here(
    jobs: Sequence[Job], plan: Plan, store: Store, device: str, progress: Progress
) -> Outcomes:
    for job in jobs:
        if store.has(job.fit_id):  # another process has done it meanwhile
            progress.finished(job, Outcome(store.record(job.fit_id) or {}))
        else:
            yield job, run_job(job, plan.cohorts[job.data], device, partial(progress.epoch, job))


def _count_workers(asked: int | None, plan: Plan, jobs: Sequence[Job], device: str) -> int:
    each = plan.peak_memory()
    if asked is not None:
        if (count := min(asked, len(jobs))) > 1:
            require_memory(count * each, f"Running {count} workers", "Lower workers.")
        return count
    efforts = [job.effort(plan.cohorts[job.data]) for job in jobs]
    if sum(efforts) - max(efforts) < _WORTH_WORKERS:
        return 1
    if find_device(device).type == "cuda" and any(job.n_weights for job in jobs):
        return min(torch.cuda.device_count(), len(jobs)) if ":" not in device else 1
    cores = joblib.cpu_count() // max(job.method.fit_options.threads for job in jobs)
    return max(1, min(cores, len(jobs), int(0.8 * memory_limit() / each) - 1))


def _default_out(plan: Plan) -> Path:
    asked = [job.labels for job in plan.jobs.values() if not job.baseline]
    values = ({labels[name] for labels in asked} for name in ("dataset", "atlas", "model"))
    name = "-".join(min(one) if len(one) == 1 else "several" for one in values)
    return runs_folder() / re.sub(r"[^\w+-]+", "_", name).strip("_")


def _status_table(plan: Plan, missing: Sequence[Job], out: Path) -> pd.DataFrame:
    to_do = {job.fit_id for job in missing}
    rows = [
        {"fit_id": fit_id, **job.labels, "baseline": job.baseline, "done": fit_id not in to_do}
        for fit_id, job in plan.jobs.items()
    ]
    table = pd.DataFrame(rows, columns=["fit_id", *IDENTITY, "baseline", "done"])
    table.attrs["out"] = str(out)
    return table
