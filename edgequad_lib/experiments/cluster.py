"""Running fits on the workers of a Dask scheduler that the user has started.

Each worker is sent each cohort once, and a job only names it. Results come back to the caller,
who alone writes them, so the workers need no shared disk.
"""

import queue
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from distributed import Client, Future, Worker, WorkerPlugin, get_worker

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.fitting import Outcome, Outcomes, run_job
from edgequad_lib.experiments.jobs import Job
from edgequad_lib.experiments.progress import Progress
from edgequad_lib.training.hardware import keep_freed_memory

_CONNECT_SECONDS = 20
_REMINDER_SECONDS = 120


def run_on_scheduler(
    jobs: Sequence[Job],
    cohorts: Mapping[str, Cohort],
    device: str,
    progress: Progress,
    scheduler: Any,
    wait_minutes: float,
) -> Outcomes:
    """Yield each job with its outcome, as they finish on a Dask address, cluster or client."""
    with _connect(scheduler) as client:
        deadline = _WorkerDeadline(client, wait_minutes, progress)
        yield from _run(client, jobs, cohorts, device, progress, deadline.check)


def _connect(scheduler: Any) -> AbstractContextManager[Client]:
    if isinstance(scheduler, Client):
        if scheduler.status != "running":
            raise InputError("The Dask client given as scheduler is closed. Give an open one.")
        return nullcontext(scheduler)  # it is the user's, and stays open
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r}. Check that it runs, and that the address "
            "is written like tcp://host:8786. One that uses TLS needs its keys: give the cluster "
            "or a client in place of the address. Or leave scheduler out to use local workers."
        ) from error


class _WorkerDeadline:
    """Ends the wait for workers. Dask never learns of a job that dies before it connects."""

    def __init__(self, client: Client, minutes: float, progress: Progress) -> None:
        self.client, self.minutes, self.progress = client, minutes, progress
        self.last_worker = self.next_reminder = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if self.client.nthreads():
            self.last_worker = now
        elif now - self.last_worker > 60 * self.minutes:
            raise InputError(
                f"The scheduler has had no worker for {self.minutes:g} min. If the jobs have left "
                "the queue, their logs say why: usually a wrong environment or network interface. "
                "If they are still queued, raise wait. Finished fits are stored."
            )
        elif now >= self.next_reminder:
            self.next_reminder = now + _REMINDER_SECONDS
            left = self.minutes - (now - self.last_worker) / 60
            self.progress.say(
                f"The scheduler has no workers. Waiting up to {left:.0f} min for one; "
                "check that its jobs are still queued."
            )


class HeldCohort(WorkerPlugin):
    """Keeps a cohort on every worker, also those that join later or replace a lost one."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort


def run_on_worker(job: Job, device: str, run: str, *earlier: Outcome) -> Outcome:
    """Run a job on the cohort that this worker holds, and publish each epoch's log.

    Passing an ``earlier`` job's outcome makes Dask run this one next, on the same worker.
    """
    keep_freed_memory()
    worker: Worker = get_worker()
    held: Any = worker.plugins[f"{run}-{job.data}"]
    return run_job(job, held.cohort, device, lambda row: worker.log_event(run, [job.fit_id, row]))


def _run(
    client: Client,
    jobs: Sequence[Job],
    cohorts: Mapping[str, Cohort],
    device: str,
    progress: Progress,
    watch: Callable[[], None],
) -> Outcomes:
    run, by_id = f"edgequad-{uuid.uuid4().hex}", {job.fit_id: job for job in jobs}
    held = {f"{run}-{job.data}": cohorts[job.data] for job in jobs}
    news: queue.SimpleQueue[Any] = queue.SimpleQueue()  # finished futures, and epochs' logs
    try:
        for name, cohort in held.items():
            client.register_plugin(HeldCohort(cohort), name=name)
        client.subscribe_topic(run, lambda event: news.put(event[1]))
        pending: dict[str, tuple[Job, Future]] = {}
        for rank, job in enumerate(jobs):
            key = f"{run}-{job.fit_id}"
            follows = rank > 0 and jobs[rank - 1].shares_inputs
            earlier = (
                [pending[f"{run}-{jobs[rank - 1].fit_id}"][1]] if follows and job.refit else []
            )
            arguments = job, device, run, *earlier
            future = client.submit(run_on_worker, *arguments, key=key, priority=-rank)
            future.add_done_callback(news.put)
            pending[key] = job, future
        while pending:
            watch()
            try:
                item = news.get(timeout=1)
            except queue.Empty:
                continue
            if not isinstance(item, Future):
                progress.epoch(by_id[item[0]], item[1])
                continue
            job, future = pending.pop(str(item.key))
            yield job, _outcome(future, watch)
    finally:
        for name in held:
            with suppress(Exception):  # the scheduler may be gone
                client.unregister_worker_plugin(name)


def _outcome(future: Future, watch: Callable[[], None]) -> Outcome:
    """Fetch a result. If its worker has just died, Dask computes it again meanwhile."""
    while True:
        watch()
        try:
            outcome = future.result(timeout=5)
        except TimeoutError:
            continue
        except Exception as error:
            outcome = Outcome(cause=f"{type(error).__name__}: {error}")
        future.release()
        return outcome
