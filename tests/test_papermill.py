import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import papermill
import pytest

from edgequad_lib import notebook as helpers
from edgequad_lib.experiments.settings import RUNNING, SETTINGS

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def run(notebook, folder, *arguments):
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / f"{notebook}.ipynb", *arguments]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("notebook", "names"),
    [
        ("train", SETTINGS),
        ("study", [*SETTINGS, "export"]),
        ("benchmark", ["config", *RUNNING]),
    ],
)
def test_every_setting_is_a_parameter(notebook, names):
    assert set(papermill.inspect_notebook(NOTEBOOKS / f"{notebook}.ipynb")) == set(names)


def public_names():
    """Return the dotted names that the reference lists."""
    text = (NOTEBOOKS.parent / "book/reference/api.md").read_text()
    names = set()
    for name, members in re.findall(r"^\.\. \w+:: ([\w.]+).*\n((?: +\S.*\n)*)", text, re.MULTILINE):
        names |= {name, *(f"{name}.{member}" for member in re.findall(r"\w+", members))}
    return names


def names_used(source):
    """Return the library's names that some code imports, or reads from a module of it."""
    nodes, modules, used = list(ast.walk(ast.parse(source))), {}, set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            modules |= {one.asname or one.name: prefix + one.name for one in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            used.add(f"{modules[node.value.id]}.{node.attr}")
    return {name for name in used | set(modules.values()) if name.startswith("edgequad_lib.")}


@pytest.mark.parametrize("job", ["train", "study", "benchmark"])
def test_a_job_uses_public_names_only(job):
    used = names_used((NOTEBOOKS / f"{job}.py").read_text())
    assert "edgequad_lib.benchmark" in used
    assert used - public_names() == set()


def test_the_reference_lists_the_jobs_helpers_and_no_private_name():
    assert {f"edgequad_lib.notebook.{name}" for name in helpers.__all__} <= public_names()
    private = "from edgequad_lib import notebook, files\nnotebook.DATA"
    assert len(names_used(private) - public_names()) == 2


def test_the_job_runs_with_its_output_redirected(tmp_path):
    small = "{atlas: ward10, epochs: 2, out: mine, data_options: {n_subjects: 30, n_classes: 3}}"
    before = (NOTEBOOKS / "train.ipynb").read_bytes()
    done = run("train", tmp_path, "-y", small, "-p", "seeds", "7,8")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('"image/png"') == 4
    scores = pd.read_csv(tmp_path / "mine" / "scores.csv")
    assert (set(scores["seed"]), set(scores["atlas"])) == ({7, 8}, {"ward10"})
    assert (NOTEBOOKS / "train.ipynb").read_bytes() == before


def test_a_study_of_a_number_goes_from_the_cohort_to_another_cohort(tmp_path):
    """The book runs the study with its defaults, which classify."""
    simulation = "n_subjects=60,n_sites=2,n_volumes=40,age_effect=3"
    parameters = {"atlas": "custom8", "data_options": simulation, "folds": 3, "out": "mine"}
    parameters |= {"target_column": "age", "include": "age>=22", "harmonize": "combat"}
    done = run("study", tmp_path, "copy.ipynb", "-y", json.dumps(parameters))
    assert done.returncode == 0, done.stderr
    out = tmp_path / "mine"
    assert pd.read_csv(out / "permutations.csv")["permutations"].tolist() == [1000]
    assert pd.read_csv(out / "learning_curve.csv")["train_size"].nunique() == 3
    assert pd.read_csv(out / "external/scores.csv")["metric"].tolist() == ["mae", "r", "r2"]
    page = (out / "report/report.html").read_text("utf-8")
    assert all(fact in page for fact in ("ComBat", "scans and the covariates together"))


def test_a_misspelt_parameter_stops_the_job(tmp_path):
    done = run("train", tmp_path, "copy.ipynb", "-p", "atlsa", "ward100")
    assert done.returncode == 1
    assert "Did you mean 'atlas'" in done.stderr
