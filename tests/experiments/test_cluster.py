import os
import socket

import pandas as pd
import psutil
import pytest
from sklearn.linear_model import LogisticRegression

from edgequad_lib import FitError, InputError, benchmark
from edgequad_lib.experiments import cluster
from edgequad_lib.experiments.progress import Progress
from tests.small import SMALL

GRID = {**SMALL, "model": ["bqn", "logistic"], "epochs": 10, "seeds": [1, 2, 3, 4]}


def test_losing_a_worker_changes_no_score(tmp_path, monkeypatch):
    serial = benchmark(out=tmp_path / "serial", **GRID)
    with cluster.local_cluster(2) as (client, workers):
        client.wait_for_workers(2, timeout=300)
        processes = [psutil.Process(), *(psutil.Process(one.pid) for one in workers.processes)]
        ports = [
            c for process in processes for c in process.net_connections() if c.status == "LISTEN"
        ]
        assert {port.laddr.ip for port in ports} == {"127.0.0.1"}

        finished = Progress.finished

        def kill_after_the_first_fit(progress, job, outcome):
            workers.processes[0].kill()
            finished(progress, job, outcome)

        monkeypatch.setattr(Progress, "finished", kill_after_the_first_fit)
        scores = benchmark(out=tmp_path / "dask", scheduler=client.scheduler.address, **GRID)
        assert len(client.nthreads()) == 1
        held = client.run(lambda dask_worker: [n for n in dask_worker.plugins if "edgequad" in n])
        assert list(held.values()) == [[]]
    pd.testing.assert_frame_equal(scores, serial, check_exact=True)


class Crashes(LogisticRegression):
    """Takes its process down, as the system does when memory runs out."""

    def fit(self, X, y):
        os._exit(1)


def test_local_workers_outlive_a_fit_that_kills_them(tmp_path):
    settings = {**SMALL, "model": [Crashes(), "svm"], "seeds": 1, "workers": 2}
    before = psutil.Process().children()
    with pytest.raises(FitError, match=r"1 of 2 fits failed.*KilledWorker") as caught:
        benchmark(out=tmp_path, **settings)
    assert set(caught.value.scores["model"]) == {"svm"}
    assert set(psutil.Process().children()) <= set(before)


def test_a_worker_leaves_when_its_parent_is_gone():
    with cluster.local_cluster(1) as (_, workers):
        workers.processes[0].stdin.close()  # as the system does for a killed parent
        assert workers.processes[0].wait(timeout=300) == 0


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at '{address}'"):
            benchmark(out=tmp_path, scheduler=address, **GRID)
