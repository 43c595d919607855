"""Fits on a Dask scheduler of the user's. Each here is started by its test, on loopback."""

import os
import socket

import pandas as pd
import pytest
from dask_jobqueue import SLURMCluster
from distributed import Client, LocalCluster, Security, WorkerPlugin

from edgequad_lib import InputError, benchmark
from edgequad_lib.experiments import cluster, grid
from tests.small import SMALL

GRID = {**SMALL, "model": ["bqn", "logistic"], "epochs": 4, "seeds": [1, 2, 3]}
LOOPBACK = {
    **{"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    **{"worker_dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}},
}


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return benchmark(out=tmp_path_factory.mktemp("serial"), **GRID)


class DiesOnce(WorkerPlugin):
    """Ends the first worker that starts a second fit."""

    def __init__(self, marker):
        self.marker, self.n_started = marker, 0

    def transition(self, key, start, finish, **details):
        self.n_started += finish == "executing"
        if self.n_started == 2 and not self.marker.exists():
            self.marker.touch()
            os._exit(1)


def test_losing_a_worker_changes_no_score(serial, tmp_path):
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as dask,
        Client(dask, set_as_default=False) as client,
    ):
        client.register_plugin(DiesOnce(tmp_path / "died"))
        scores = benchmark(out=tmp_path / "out", scheduler=dask.scheduler_address, **GRID)
        held = client.run(lambda dask_worker: [n for n in dask_worker.plugins if "edgequad" in n])
    assert (tmp_path / "died").exists()
    assert list(held.values()) == [[]]
    pd.testing.assert_frame_equal(scores, serial, check_exact=True)


def test_a_cluster_or_a_client_brings_its_tls_keys(serial, tmp_path):
    threads = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "protocol": "tls://"}
    with LocalCluster(security=Security.temporary(), **threads, **LOOPBACK) as dask:
        assert dask.scheduler_address.startswith("tls://127.0.0.1:")
        with Client(dask, set_as_default=False) as client:
            for name, scheduler in {"cluster": dask, "client": client}.items():
                scores = benchmark(out=tmp_path / name, scheduler=scheduler, **GRID)
                pd.testing.assert_frame_equal(scores, serial, check_exact=True)
            assert (
                client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] == 12
            )
        with pytest.raises(InputError, match="is closed"):
            benchmark(out=tmp_path / "closed", scheduler=client, **GRID)
        with pytest.raises(InputError, match="TLS needs its keys"):
            benchmark(out=tmp_path / "address", scheduler=dask.scheduler_address, **GRID)


def test_without_dask_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*\[dask\]"):
        benchmark(out=tmp_path, scheduler=object(), **GRID)


@pytest.mark.skipif(os.name == "nt", reason="the mock commands are shell scripts")
def test_a_slurm_job_that_dies_before_connecting_ends_the_wait(tmp_path, monkeypatch):
    for name in ("sbatch", "scancel"):
        (tmp_path / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/{name}.ran\necho job 7\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    with SLURMCluster(cores=1, memory="1GB", n_workers=1, scheduler_options=loopback) as slurm:
        with pytest.raises(InputError, match=r"no worker for 0\.02 min.*raise wait"):
            benchmark(out=tmp_path / "out", scheduler=slurm, wait=0.02, **GRID)
        assert (tmp_path / "sbatch.ran").exists()


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at '{address}'"):
            benchmark(out=tmp_path, scheduler=address, **GRID)
