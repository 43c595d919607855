"""Running fits on Dask: on local workers, or through a scheduler that the user has started.

Each worker is sent each cohort once, and a job only names it. Results come back to the caller,
who alone writes them, so the workers need no shared disk.
"""

import logging
import os
import queue
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import torch
from distributed import Client, Future, LocalCluster, Worker, WorkerPlugin, get_worker

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.fitting import Outcome, Outcomes, run_job
from edgequad_lib.experiments.jobs import Job
from edgequad_lib.experiments.progress import Progress
from edgequad_lib.experiments.worker import LOOPBACK

_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.worker-saturation": 1.0,
}
_CONNECT_SECONDS = 20


class HeldCohort(WorkerPlugin):
    """Keeps a cohort on every worker, also those that join later or replace a lost one."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort


def run_on_worker(job: Job, device: str, run: str) -> Outcome:
    """Run a job on the cohort that this worker holds, and publish each epoch's log."""
    worker: Worker = get_worker()
    held: Any = worker.plugins[f"{run}-{job.data}"]
    return run_job(job, held.cohort, device, lambda row: worker.log_event(run, [job.fit_id, row]))


class LocalWorkers:
    """Worker processes with one thread each, and one GPU each where there are GPUs."""

    def __init__(self, address: str, count: int) -> None:
        self.address, self.restarts = address, 0
        self.processes = [self._start(number) for number in range(count)]

    def revive(self, most: int) -> None:
        """Replace workers that have died, as one does when memory runs out."""
        for number, process in enumerate(self.processes):
            if process.poll() is not None:
                if (restarts := self.restarts + 1) > most:
                    raise InputError(
                        f"The workers keep stopping (exit status {process.returncode}). Finished "
                        "fits are stored. Run again with workers=1 to see the cause."
                    )
                process.communicate()
                self.restarts, self.processes[number] = restarts, self._start(number)

    def close(self) -> None:
        """Stop all workers."""
        for process in self.processes:
            process.kill()
            process.communicate()

    def _start(self, number: int) -> subprocess.Popen[bytes]:
        env = os.environ | {f"{lib}_NUM_THREADS": "1" for lib in ("OMP", "MKL", "OPENBLAS")}
        env["PYTHONPATH"] = os.pathsep.join(path or "." for path in sys.path)
        env["DASK_LOGGING__DISTRIBUTED"] = "critical"
        env["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "false"
        if n_gpus := torch.cuda.device_count():
            visible = env.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(n_gpus)))
            env["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number % n_gpus]
        command = [sys.executable, "-P", "-m", "edgequad_lib.experiments.worker", self.address]
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=env)


@contextmanager
def local_cluster(n_workers: int) -> Iterator[tuple[Client, LocalWorkers]]:
    """Start a scheduler and workers that listen on loopback only."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        cluster = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        workers = LocalWorkers(cluster.scheduler_address, n_workers)
        stack.callback(workers.close)
        yield stack.enter_context(Client(cluster, set_as_default=False)), workers


def run_on_cluster(
    jobs: Sequence[Job],
    cohorts: Mapping[str, Cohort],
    device: str,
    progress: Progress,
    n_workers: int,
    scheduler: str | None,
) -> Outcomes:
    """Yield each job with its outcome, as they finish."""
    if scheduler is None:
        with local_cluster(n_workers) as (client, workers):
            most = 2 * len(jobs) + n_workers
            yield from _run(client, jobs, cohorts, device, progress, lambda: workers.revive(most))
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r}. Check that it runs, and that the address "
            "is written like tcp://host:8786; or leave scheduler out to use local workers."
        ) from error
    with client:
        if not client.nthreads():
            progress.say("The scheduler has no workers yet. Waiting for one.")
        yield from _run(client, jobs, cohorts, device, progress, lambda: None)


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
        pending = {}
        for rank, job in enumerate(jobs):
            key = f"{run}-{job.fit_id}"
            future = client.submit(run_on_worker, job, device, run, key=key, priority=-rank)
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
