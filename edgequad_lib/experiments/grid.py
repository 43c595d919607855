"""Running a grid: do the missing fits, store each as it ends, and show the progress."""

from __future__ import annotations

import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import torch

from edgequad_lib.cohorts.audit import audit
from edgequad_lib.errors import FitError, InputError, some
from edgequad_lib.experiments.default_out import default_out
from edgequad_lib.experiments.fitting import Outcome, Outcomes, run_job
from edgequad_lib.experiments.jobs import CONFIGURATION, IDENTITY, Job
from edgequad_lib.experiments.other_cohorts import check_external, score_on_others
from edgequad_lib.experiments.planning import Plan, make_plan
from edgequad_lib.experiments.progress import Progress
from edgequad_lib.experiments.runs import Run
from edgequad_lib.experiments.settings import (
    EXTERNAL,
    RUNNING,
    External,
    Location,
    Running,
    Verbosity,
    as_typed,
    check_names,
    chosen,
)
from edgequad_lib.experiments.store import Store
from edgequad_lib.experiments.tables import score_table, write_tables
from edgequad_lib.experiments.workers import run_on_workers
from edgequad_lib.memory import memory_limit, out_of_memory, require_memory
from edgequad_lib.training.hardware import check_device, find_device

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
    check_names(config)
    settings = Running(**chosen(config, RUNNING))
    others = External(**chosen(config, EXTERNAL))
    check_external(others)
    check_device(settings.device)
    if settings.scheduler is None:
        find_device(settings.device)
    logged = set() if skip is None else _logged_ids(Path(as_typed(skip)).expanduser())
    try:
        plan = make_plan(config)
    except MemoryError as error:
        raise out_of_memory(error) from error
    store = Store(Path(settings.out or default_out(plan)).expanduser())
    store.check_ours()
    absent = {fit_id for fit_id in plan.jobs if not store.has(fit_id)}
    missing = [job for job in _unfinished(plan, logged) if job.fit_id in absent]
    elsewhere = absent - {job.fit_id for job in missing}
    shown = Progress(missing, plan.cohorts, bool(progress))
    audits = {digest: audit(cohort) for digest, cohort in plan.cohorts.items()}
    if progress != "fits":
        for one in audits.values():
            shown.say(f"{one}\n")
    for note in plan.notes:
        warnings.warn(note, stacklevel=3)
    damaged = sum(store.folder(job.fit_id).exists() for job in missing)
    shown.say(
        f"{len(plan.jobs)} fits: {len(plan.jobs) - len(missing)} done, {len(missing)} to do"
        + (f", of which {damaged} were stored but are damaged." if damaged else ".")
    )
    if dry_run:
        return _status_table(plan, missing, store.out)

    outcomes = _start(missing, plan, store, shown, settings)
    try:
        if outdated := store.list_jobs(plan.jobs.values(), audits, elsewhere):
            warnings.warn(
                f"Earlier fits of {some(outdated)} leave the tables of {store.out}, because their "
                "data, splits or code have changed. They stay on disk.",
                stacklevel=3,
            )
        with _sigterm_as_interrupt(), shown.running():
            failures = _store_outcomes(outcomes, store, shown)
    except OSError as error:
        raise InputError(
            f"{store.out} cannot be written: {error.strerror or error}. Finished fits are kept. "
            "Make room, or choose another out, and run again."
        ) from error
    asked = [job for job in plan.jobs.values() if not (job.baseline or job.refit)]
    scores = score_table(filter(None, (store.record(job.fit_id) for job in asked)))
    scores.attrs["out"] = str(store.out)
    if failures:
        raise FitError(
            f"{len(failures)} of {len(plan.jobs)} fits failed; the others are stored. The first: "
            f"{failures[0]}\nAll causes are in {store.out / 'failures.csv'}. "
            "A rerun tries only these again.",
            scores,
        )
    if others.external:
        for text in score_on_others(
            store.out, [job for job in asked if store.has(job.fit_id)], others
        ):
            shown.say(text)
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
    lacking = {name for job, name in names.items() if not job.refit and job.fit_id not in logged}
    return [job for job, name in names.items() if name in lacking]


def _start(
    jobs: Sequence[Job], plan: Plan, store: Store, progress: Progress, settings: Running
) -> Outcomes:
    """Return the jobs' outcomes as they come: from a scheduler, local workers or this process."""
    device, scheduler = settings.device, settings.scheduler
    if jobs and scheduler is not None:
        if not find_spec("distributed"):
            raise InputError('scheduler needs Dask. Install it with: pip install ".[dask]"')
        from edgequad_lib.experiments.cluster import run_on_scheduler

        return run_on_scheduler(jobs, plan.cohorts, device, progress, scheduler, settings.wait)
    if jobs and (count := _count_workers(settings.workers, plan, jobs, device)) > 1:
        return run_on_workers(jobs, plan.cohorts, device, progress, count)
    return _run_here(jobs, plan, store, device, progress)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM, which Slurm and ``kill`` send, like Ctrl-C, unless the caller handles it."""
    unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if not unhandled or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _store_outcomes(outcomes: Outcomes, store: Store, progress: Progress) -> list[str]:
    """Store each fit as it ends, keep the tables up to date, and return what failed."""
    failures, due = [], 0.0
    try:
        with closing(outcomes):
            for job, outcome in outcomes:
                if outcome.cause:
                    failures.append(f"{job}: {outcome.cause}")
                    store.note_failure(job.fit_id, outcome.cause, outcome.traceback)
                else:
                    store.put(job.fit_id, outcome.record, outcome.files)
                progress.finished(job, outcome)
                if (now := time.monotonic()) > due:
                    write_tables(store)
                    due = now + (time.monotonic() - now) / _TABLE_SHARE
        write_tables(store)
    except (KeyboardInterrupt, InputError):
        with suppress(OSError):
            write_tables(store)
        raise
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
            require_memory(each, f"Running {count} workers", "Lower workers.", count)
        return count
    efforts = [job.effort(plan.cohorts[job.data]) for job in jobs]
    if sum(efforts) - max(efforts) < _WORTH_WORKERS:
        return 1
    could_use_gpu = any(job.configuration.model.traits.has_epochs for job in jobs)
    if find_device(device).type == "cuda" and could_use_gpu:
        return min(torch.cuda.device_count(), len(jobs)) if ":" not in device else 1
    cores = joblib.cpu_count() // max(job.configuration.threads for job in jobs)
    return max(1, min(cores, len(jobs), int(min(0.8 * memory_limit() / each - 1, cores))))


def _status_table(plan: Plan, missing: Sequence[Job], out: Path) -> pd.DataFrame:
    to_do = {job.fit_id for job in missing}
    rows = [
        {"fit_id": fit_id, **job.labels, "baseline": job.baseline, "done": fit_id not in to_do}
        for fit_id, job in plan.jobs.items()
    ]
    table = pd.DataFrame(rows, columns=["fit_id", *IDENTITY, "baseline", "done"])
    table.attrs["out"] = str(out)
    return table
