import subprocess
import sys
from pathlib import Path

import pandas as pd
import papermill

from edgequad_lib.experiments.settings import SETTINGS

NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "train.ipynb"


def run(folder, *arguments):
    command = [sys.executable, "-m", "papermill", NOTEBOOK, *arguments]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def test_every_setting_is_a_parameter():
    assert list(papermill.inspect_notebook(NOTEBOOK)) == list(SETTINGS)


def test_the_job_runs_with_its_output_redirected(tmp_path):
    small = "{atlas: ward10, epochs: 2, out: mine, data_options: {n_subjects: 30, n_classes: 3}}"
    before = NOTEBOOK.read_bytes()
    done = run(tmp_path, "-y", small, "-p", "seeds", "7,8")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('"image/png"') == 4
    scores = pd.read_csv(tmp_path / "mine" / "scores.csv")
    assert (set(scores["seed"]), set(scores["atlas"])) == ({7, 8}, {"ward10"})
    assert NOTEBOOK.read_bytes() == before


def test_a_misspelt_parameter_stops_the_job(tmp_path):
    done = run(tmp_path, "copy.ipynb", "-p", "atlsa", "ward100")
    assert done.returncode == 1
    assert "Did you mean 'atlas'" in done.stderr
