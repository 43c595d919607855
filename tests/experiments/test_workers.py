"""Fits in other processes of this machine."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from sklearn.linear_model import LogisticRegression

from edgequad_lib import FitError, benchmark
from edgequad_lib.experiments import progress, workers
from tests.small import SMALL

#: A user's script without a ``__main__`` guard. Each fit names its process, and never ends.
SCRIPT = """
import os, pathlib, time
from sklearn.linear_model import LogisticRegression
import edgequad_lib as eq

class Waits(LogisticRegression):
    def fit(self, X, y):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)

try:
    eq.train(model=Waits(), atlas="custom8", seeds=[1, 2], workers=2, baselines=False, out="out")
except KeyboardInterrupt:
    pass
"""


class Crashes(LogisticRegression):
    """Takes its process down, as the system does when memory runs out; with a marker, only once."""

    def __init__(self, marker=None):
        super().__init__()
        self.marker = marker

    def fit(self, X, y):
        if self.marker and Path(self.marker).exists():
            return super().fit(X, y)
        if self.marker:
            Path(self.marker).touch()
        os._exit(1)


def worker_processes():
    return [one for one in psutil.Process().children() if "LokyProcess" in " ".join(one.cmdline())]


def test_losing_a_worker_changes_no_score(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    models = ["bqn", Crashes(str(tmp_path / "died"))]
    grids = [{"model": models, "epochs": 4}, {"model": "ridge", "permutations": 10}]
    settings = {**SMALL, "grids": grids, "seeds": [1, 2]}
    scores = benchmark(out=tmp_path / "two", **settings | {"workers": 2, "progress": "fits"})
    assert (tmp_path / "died").exists()
    assert "seed 2: epoch 4, loss" in capsys.readouterr().out
    assert worker_processes() == []
    serial = benchmark(out=tmp_path / "one", **settings)
    pd.testing.assert_frame_equal(scores, serial, check_exact=True)
    for name in ("predictions.csv", "permutations.csv"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


def test_the_other_fits_outlive_one_that_kills_its_worker_or_cannot_be_sent(tmp_path):
    locked = LogisticRegression()
    locked.lock = threading.Lock()
    models = {"crashes": Crashes(), "locked": locked, "svm": "svm"}
    with pytest.raises(FitError, match="2 of 3 fits failed") as caught:
        benchmark(out=tmp_path, **SMALL | {"model": models, "seeds": 1, "workers": 2})
    assert set(caught.value.scores["model"]) == {"svm"}
    causes = pd.read_csv(tmp_path / "failures.csv").set_index("model")["cause"]
    assert "stopped twice" in causes["crashes"] and "pickle" in causes["locked"]


@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C is sent to a process group")
@pytest.mark.parametrize("stop", ["Ctrl-C", "kill -9"])
def test_workers_open_no_port_and_end_with_their_parent(stop, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with (tmp_path / "errors").open("w") as errors:
        command = [sys.executable, "script.py"]
        parent = psutil.Popen(command, cwd=tmp_path, stderr=errors, start_new_session=True)
    try:
        while len(named := list(tmp_path.glob("*.pid"))) < 2:
            assert parent.poll() is None, (tmp_path / "errors").read_text()
            time.sleep(0.05)
        children = [psutil.Process(int(path.stem)) for path in named]
        assert [port for one in [parent, *children] for port in one.net_connections()] == []
        if stop == "Ctrl-C":
            os.killpg(parent.pid, signal.SIGINT)
            assert parent.wait(timeout=120) == 0
            assert (tmp_path / "errors").read_text() == ""
    finally:
        if parent.poll() is None:
            parent.kill()
    deadline = time.monotonic() + 120
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("visible", "device", "gpus"),
    [("", "auto", "012"), ("", "cuda:1", "1"), ("4,6,7", "cuda:2", "7"), ("", "cpu", "")],
)
def test_workers_keep_to_the_gpu_that_was_chosen(visible, device, gpus, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert workers.usable_gpus(device) == list(gpus)
