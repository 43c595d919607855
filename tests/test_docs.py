"""The code blocks of the README and the guide run as written, on small simulated data.

Each page starts in a new folder, and runs from top to bottom in this process.
"""

import re
import shlex
import subprocess
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

from edgequad_lib import InputError, cli
from edgequad_lib.analysis.style import Canvas
from edgequad_lib.cohorts import loading
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.evaluation import splits
from edgequad_lib.training import loop, profiling
from tests import documented

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.stem: path.read_text("utf-8")
    for path in [ROOT / "README.md", ROOT / "book/quickstart.md", *ROOT.glob("book/guide/*.md")]
}
PAGES["grids"] += PAGES.pop("statistics")  # which goes on with that page's run
#: The blocks that are not run, by words of theirs. They need a cluster: see test_cluster.py.
SKIPPED = ("dask scheduler --host", "with LocalCluster(", "with SLURMCluster(")
#: The simulated cohort's size and atlases here. With 83 subjects, no resamples would be published.
N_SIMULATED = 90
ATLASES = {"aal116": "custom12", "harvard48": "custom10", "schaefer100": "custom14"}
#: The only words that are changed: to spare a download, and to match the smaller cohort.
CHANGED = {
    "fmriprep --atlas schaefer100": "fmriprep --atlas my-atlas.nii.gz",
    '["control", "patient"] * 100': f'["control", "patient"] * {N_SIMULATED // 2}',
    "runs/abide-aal116": "runs/abide-custom12",
    "--regions 116": "--regions 16",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    documented.write_all(folder := tmp_path_factory.mktemp("documented"))
    return folder


@pytest.fixture
def reader(data, tmp_path, monkeypatch):
    """Go into a folder with the data, and shrink the defaults: the cohort, splits and epochs."""
    for path in data.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EDGEQUAD_RUNS")
    monkeypatch.delenv("EDGEQUAD_DATA", raising=False)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # so that no run starts workers

    def small_cohort(simulation, atlas="aal116", parcels=None):
        if simulation.n_subjects == Simulation.n_subjects:
            simulation = replace(simulation, n_subjects=N_SIMULATED, n_sites=3)
        return cohort(replace(simulation, n_volumes=30), ATLASES.get(atlas, atlas), parcels)

    def short_training(trainer, *arguments, **keywords):
        trainer.recipe = replace(trainer.recipe, epochs=2)
        return fit(trainer, *arguments, **keywords)

    cohort, fit, kfold, file = Simulation.cohort, loop.Trainer.fit, splits._kfold, Canvas.file
    monkeypatch.setattr(Simulation, "cohort", small_cohort)
    monkeypatch.setattr(loop.Trainer, "fit", short_training)
    monkeypatch.setattr(loading, "load_abide", documented.abide)
    monkeypatch.setattr(splits, "SEEDS", splits.SEEDS[:2])
    monkeypatch.setattr(splits, "_kfold", lambda table, seed, folds: kfold(table, seed, 3))
    # Rendering the reports' figures would be half of the time. tests/reports does that.
    monkeypatch.setattr(Canvas, "file", lambda figure, kind: file(Canvas(), kind))
    monkeypatch.setattr(profiling, "_SECONDS_PER_MODEL", 0)
    yield
    plt.close("all")


def run_page(text, capsys):
    """Run each block. A ``text`` block that starts with "Error:" is what the one before prints."""
    for old, new in CHANGED.items():
        text = text.replace(old, new)
    blocks, variables = list(BLOCK.finditer(text)), {}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        _, language, code = block.groups()
        error = following[3] if following and following[3].startswith("Error:") else None
        if language == "text" or any(words in code for words in SKIPPED):
            continue
        if language == "python":
            exec(code, variables)
        elif language == "yaml":
            Path(re.findall(r"`([\w-]+\.yml)`", text[: block.start()])[-1]).write_text(code)
        else:
            assert language == "bash"
            for line in code.replace("\\\n", " ").splitlines():
                run_command(shlex.split(line, comments=True), error, capsys)


def run_command(words, error, capsys):
    match words:
        case ["edgequad", *arguments]:
            capsys.readouterr()
            status, said = cli.main(arguments), capsys.readouterr().err
            assert (status, said) == (2, error) if error else status == 0, f"{words}\n{said}"
        case ["papermill", notebook, _, *parameters]:
            run_notebook(ROOT / notebook, parameters)
        case ["make", target]:  # it installs; the book runs what `make train` does
            subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)
        case ["python", "-m", module, *_] if module.startswith("tests."):  # it measures for minutes
            assert find_spec(module)
        case _:
            pytest.fail(f"This test cannot run {words}.")


def run_notebook(path, parameters):
    """Do what papermill does with ``-p name value``, without the seconds that a kernel takes."""
    assert set(parameters[::3]) <= {"-p"}
    pairs = zip(parameters[1::3], parameters[2::3], strict=True)
    injected = "# Parameters\n" + "".join(f"{name} = {value!r}\n" for name, value in pairs)
    variables = {"In": [injected]}
    for cell in jupytext.read(path).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
        if "parameters" in cell.metadata.get("tags", []):
            exec(injected, variables)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", sorted(name for name in PAGES if BLOCK.search(PAGES[name])))
def test_a_pages_code_runs(page, reader, capsys):
    run_page(PAGES[page], capsys)


@pytest.mark.parametrize(
    ("block", "failure"),
    [
        ("```bash\nedgequad train \\\n --modle svm\n```", AssertionError),
        (
            "```bash\nedgequad inspect --dataset damaged\n```\n```text\nError: No.\n```",
            AssertionError,
        ),
        ("```bash\npapermill notebooks/train.ipynb - -p atlsa x\n```", InputError),
        ("```bash\nmake nothing\n```", subprocess.CalledProcessError),
        ("```python\nfrom edgequad_lib import gone\n```", ImportError),
    ],
)
def test_a_wrong_block_is_noticed(block, failure, reader, capsys):
    with pytest.raises(failure):
        run_page(block, capsys)


def test_each_exception_is_needed_and_skips_one_block_only():
    text = "".join(PAGES.values())
    assert [text.count(words) for words in SKIPPED] == [1] * len(SKIPPED)
    assert [words for words in CHANGED if words not in text] == []
