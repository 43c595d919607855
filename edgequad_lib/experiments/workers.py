"""Running fits in other processes of this machine.

They are started by loky, which opens no port and does not import the user's script again. This
module imports little, so that a new worker is ready for Ctrl-C at once, and all start side by side.
"""

from __future__ import annotations

import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

import psutil
from joblib.externals import loky

if TYPE_CHECKING:
    from edgequad_lib.cohorts.cohort import Cohort
    from edgequad_lib.experiments.fitting import Outcome, Outcomes
    from edgequad_lib.experiments.jobs import Job
    from edgequad_lib.experiments.progress import Progress

#: In a worker: the ``cohorts`` by their digests, and the pipe for the logs of the ``epochs``.
_HELD: dict[str, Any] = {}


def run_on_workers(
    jobs: Sequence[Job], cohorts: Mapping[str, Cohort], device: str, progress: Progress, count: int
) -> Outcomes:
    """Yield each job with its outcome, as they finish on ``count`` processes."""
    packed = pickle.dumps({job.data: cohorts[job.data] for job in jobs})
    waiting, gpus = _batches(jobs), usable_gpus(device)
    with ExitStack() as stack:
        busy = []
        for number in range(min(count, len(waiting))):
            gpu = gpus[number % len(gpus)] if gpus else None
            busy.append(stack.enter_context(closing(_Worker(packed, device, gpu, waiting))))
        while busy:
            wait([worker.future for worker in busy], timeout=0.2, return_when=FIRST_COMPLETED)
            for worker in list(busy):
                job, ended = worker.job, worker.future.done()
                while worker.epochs.poll():
                    progress.epoch(job, worker.epochs.recv())
                if ended and (outcome := worker.outcome()):
                    if not worker.take_next():  # before the outcome is stored, so that none idles
                        busy.remove(worker)
                    yield job, outcome


def usable_gpus(device: str) -> list[str]:
    """Return the GPUs that local workers take in turn, as ``CUDA_VISIBLE_DEVICES`` names them."""
    import torch

    count = 0 if device == "cpu" else torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))
    gpus, chosen = visible.split(",")[:count], device.partition(":")[2]
    return [gpus[int(chosen)]] if chosen else gpus


def _batches(jobs: Sequence[Job]) -> deque[list[Job]]:
    """Keep a fit's permutations behind it, for the worker that still has its matrices."""
    batches: deque[list[Job]] = deque()
    for job in jobs:
        if batches and batches[-1][-1].shares_inputs and job.refit:
            batches[-1].append(job)
        else:
            batches.append([job])
    return batches


class _Worker:
    """One process, which takes batches of jobs from ``waiting``, and is replaced if it dies.

    Each has a pool of its own, because a pool that loses one process fails the jobs of all.
    """

    job: Job
    future: Future[Outcome]

    def __init__(
        self, cohorts: bytes, device: str, gpu: str | None, waiting: deque[list[Job]]
    ) -> None:
        self.cohorts, self.waiting = cohorts, waiting
        self.device = device.partition(":")[0]  # it sees one GPU only
        self.env = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
        if gpu is not None:
            self.env["CUDA_VISIBLE_DEVICES"] = gpu
        self.epochs, self.sender = loky.backend.get_context().Pipe(duplex=False)
        self.batch: list[Job] = []
        self.pool = self._new_pool()
        self.take_next()

    def take_next(self) -> bool:
        """Start the next job, and tell whether there was one."""
        if not self.batch and self.waiting:
            self.batch = self.waiting.popleft()
        if not self.batch:
            return False
        self.job, self.retried = self.batch.pop(0), False
        self._submit()
        return True

    def outcome(self) -> Outcome | None:
        """Return how the job ended; None if it lost its process, and is being tried once more."""
        from edgequad_lib.experiments.fitting import Outcome

        try:
            return self.future.result()
        except loky.BrokenProcessPool as error:
            if not self.retried:
                self.retried = True
                self._submit()
                return None
            cause = (
                "Its worker stopped twice, as one does when memory runs out. "
                "Run again with workers=1 to see the cause."
            )
            return Outcome(cause=cause, traceback=f"{error}\n{error.__cause__ or ''}")
        except Exception as error:  # such as a model that cannot be sent to another process
            return Outcome(cause=f"{type(error).__name__}: {error}", traceback=str(error.__cause__))

    def close(self) -> None:
        """Stop the process, also in the middle of a fit."""
        self.pool.shutdown(kill_workers=True)
        self.epochs.close()
        self.sender.close()

    def _submit(self) -> None:
        try:
            self.future = self.pool.submit(_run, self.job, self.device)
        except loky.BrokenProcessPool:
            self.pool.shutdown()
            self.pool = self._new_pool()
            self._submit()

    def _new_pool(self) -> loky.ProcessPoolExecutor:
        arguments = [self.cohorts], self.sender, os.getpid()
        return loky.ProcessPoolExecutor(1, initializer=_set_up, initargs=arguments, env=self.env)


def _set_up(packed: list[bytes], epochs: Any, parent_id: int) -> None:
    """Prepare a new worker. The cohorts' bytes come in a list, so that they can be freed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_after, args=[parent_id], daemon=True).start()
    _HELD.update(cohorts=pickle.loads(packed.pop()), epochs=epochs)


def _run(job: Job, device: str) -> Outcome:
    from edgequad_lib.experiments.fitting import run_job
    from edgequad_lib.training.hardware import keep_freed_memory

    keep_freed_memory()
    return run_job(job, _HELD["cohorts"][job.data], device, _HELD["epochs"].send)


def _exit_after(parent_id: int) -> None:
    """End this worker once its parent is gone. loky leaves the workers of one that was killed."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(0)
