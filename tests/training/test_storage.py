"""A stored predictor keeps its meaning, and runs no code that its folder supplies."""

import json
import sys
import warnings
from importlib import invalidate_caches
from pathlib import Path

import numpy as np
import pytest

from edgequad_lib import InputError, migrations, train
from edgequad_lib.cli import main
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.models.gcn import GCN
from edgequad_lib.models.gin import GIN
from edgequad_lib.models.linear import logistic
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.predictor import Predictor
from tests.small import SMALL, planted_cohort

COHORT = planted_cohort(20, 6)
#: A harmless module, which leaves a file beside itself when it is imported or misused.
MODULE = """
from pathlib import Path
import numpy as np
from torch import nn
Path(__file__).with_name("IMPORTED").touch()
def make(n_regions, n_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(n_regions**2, n_classes))
def measure(series):
    return np.corrcoef(series.T) ** 3
def tidy(name="CALLED"):
    Path(__file__).with_name(name).touch()
"""


def fitted(model, connectivity="pearson", **options):
    return Predictor(
        Configuration.of(find_factory(model), connectivity=connectivity, options=options)
    ).fit(COHORT, COHORT)


def edited(files, without=(), **changes):
    stored = json.loads(files["predictor.json"]) | changes
    stored = {name: value for name, value in stored.items() if name not in without}
    return files | {"predictor.json": json.dumps(stored).encode()}


@pytest.fixture(scope="module")
def gcn():
    return fitted("gcn", epochs=2, lr=0.01)


@pytest.fixture(scope="module")
def files():
    return fitted("logistic").save()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty current folder, from which nothing stays imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield tmp_path
    for name in [name for name in sys.modules if name.split(".")[0] in ("theirs", "extra", "mine")]:
        del sys.modules[name]


def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(MODULE)
    invalidate_caches()


@pytest.mark.parametrize("format", [1, 2])
def test_a_changed_default_does_not_change_a_stored_fit(gcn, format, monkeypatch):
    files, expected = gcn.save(), gcn.predict(COHORT)
    if format == 1:
        files = edited(files, ("defaults", "revision"), format=1)
    monkeypatch.setitem(GCN.__init__.__kwdefaults__, "threshold", 0.01)
    np.testing.assert_array_equal(Predictor.load(files).predict(COHORT), expected)
    forgetful = edited(gcn.save(), defaults={"model": {}, "representation": {}})
    assert np.abs(Predictor.load(forgetful).predict(COHORT) - expected).max() > 1e-4


@pytest.mark.parametrize(
    "later",
    [{}, {"density": 0.6}, {**GIN.standard_options, "activation": "elu"}],
    ids=["dropped", "changed", "added"],
)
def test_a_changed_recipe_does_not_change_a_stored_fit(later, monkeypatch):
    gin = fitted("gin", epochs=2, lr=0.01)
    files, expected = gin.save(), gin.predict(COHORT)
    assert Predictor.load(files).configuration.labels == gin.configuration.labels
    monkeypatch.setattr(GIN, "standard_options", later)
    np.testing.assert_array_equal(Predictor.load(files).predict(COHORT), expected)


def test_a_fit_that_does_not_say_what_its_recipe_set_is_refused():
    files = fitted("gin", epochs=1).save()
    with pytest.raises(InputError, match="does not record the options that its recipe set"):
        Predictor.load(edited(files, defaults={"model": {}, "representation": {}}))


def test_the_representations_defaults_are_kept_too(monkeypatch):
    files = fitted("logistic", "partial").save()
    monkeypatch.setitem(Representation.__init__.__kwdefaults__, "shrinkage", 0.5)
    assert Predictor.load(files).configuration.all_options == {"shrinkage": 0.1}


@pytest.mark.filterwarnings("ignore:The code of make")  # its hash covers the list that it fills
def test_a_stored_word_reaches_the_model_as_it_did():
    seen = []

    def make(n_regions, n_classes, norm=None):
        seen.append(norm)
        return GCN(n_regions, n_classes)

    Predictor.load(edited(fitted(make, epochs=1).save(), options={"norm": "none"}), make)
    assert seen == [None, "none"]


def test_every_option_of_format_1_still_exists():
    for name, model in migrations.format_1()["models"].items():
        assert set(model["defaults"]) <= set(find_factory(name).option_types)


def test_another_revision_is_warned_of_and_other_weights_are_refused(gcn, monkeypatch):
    files = gcn.save()
    with warnings.catch_warnings(action="error"):
        Predictor.load(files)
    monkeypatch.setattr(GCN, "revision", 99)
    monkeypatch.setattr(GCN, "predicts_since", 1)  # only its training has changed
    with warnings.catch_warnings(action="error"):
        Predictor.load(files)
    monkeypatch.setattr(GCN, "predicts_since", None)
    with pytest.warns(UserWarning, match=r"code of gcn has changed .* now 99"):
        Predictor.load(files)
    with pytest.raises(InputError, match="weights do not fit gcn"):
        Predictor.load(edited(files, options={"depth": 1}, revision="99")).predict(COHORT)
    with pytest.raises(InputError, match="Upgrade"):
        Predictor.load(edited(files, format=99))


def test_a_registered_name_resolves_through_the_registry_alone(files, home):
    plant(home / "mine.py")
    with pytest.raises(InputError, match=r"built in.*--model logistic=mine:make"):
        Predictor.load(edited(files, address="mine:make"), folder=home / "theirs")
    assert not (home / "IMPORTED").exists()
    assert Predictor.load(fitted(logistic).save()).classes == COHORT.classes


@pytest.mark.parametrize("field", ["address", "connectivity"])
@pytest.mark.parametrize("way", ["below", "deeper", "from inside", "on the path", "by a link"])
def test_nothing_is_imported_from_the_runs_folder(files, home, field, way, monkeypatch):
    folder, module = home / "theirs", "theirs.extra"
    plant(folder / "extra.py")
    if way == "deeper":
        folder, module = home / "theirs" / "a" / "b", "theirs.a.b.extra"
        plant(folder / "extra.py")
    if way == "from inside":
        monkeypatch.chdir(folder)
        folder, module = Path(), "extra"
    if way == "on the path":
        sys.path.insert(0, str(folder))
        module = "extra"
    if way == "by a link":
        (home / "mine").symlink_to(folder)
        module = "mine.extra"
    with pytest.raises(InputError, match=rf"{module}:make.*own folder"):
        Predictor.load(edited(files, model="net", **{field: f"{module}:make"}), folder=folder)
    assert not list(home.rglob("IMPORTED"))


@pytest.mark.parametrize("field", ["address", "connectivity"])
@pytest.mark.parametrize(
    "address", ["tempfile:mkdtemp", "mine:tidy", "mine:Path", "mine:np", "mine:Path.rename"]
)
def test_what_does_not_meet_the_contract_is_never_called(files, home, field, address):
    plant(home / "mine.py")
    stored = edited(files, model="net", options={"dir": str(home)}, **{field: address})
    with pytest.raises(InputError, match=f"{address}, which is not a"):
        Predictor.load(stored, folder=home / "theirs").predict(COHORT)
    assert {path.name for path in home.iterdir()} <= {"mine.py", "IMPORTED", "__pycache__"}


def test_a_users_own_code_loads_with_a_line_that_says_so(home, capsys):
    plant(home / "mine.py")
    predictor = fitted("mine:make", "mine:measure", epochs=1)
    loaded = Predictor.load(predictor.save(), folder=home / "runs")
    np.testing.assert_array_equal(loaded.predict(COHORT), predictor.predict(COHORT))
    said = capsys.readouterr().err
    assert f"mine:make from {home / 'mine.py'}" in said and "mine:measure" in said


def test_refused_code_loads_when_the_user_names_it(home):
    plant(home / "theirs" / "extra.py")
    predictor = fitted("theirs.extra:make", lambda series: np.cov(series.T), epochs=1)
    with pytest.raises(InputError, match="Pass the same function"):
        Predictor.load(predictor.save(), "theirs.extra:make", folder=home / "theirs")
    own = {"model": "theirs.extra:make", "connectivity": predictor.configuration.connectivity}
    loaded = Predictor.load(predictor.save(), folder=home / "theirs", **own)
    np.testing.assert_array_equal(loaded.predict(COHORT), predictor.predict(COHORT))


def test_the_command_refuses_a_run_that_brings_its_own_code(home, capsys):
    plant(home / "theirs" / "extra.py")
    train(model="theirs.extra:make", epochs=1, seeds=1, out="theirs", **SMALL)
    (home / "theirs" / "IMPORTED").unlink()
    del sys.modules["theirs.extra"]
    command = ["predict", "theirs", "--dataset", "simulated", "--out", "new.csv"]
    assert main([*command, "--data-options", "n_subjects=4,seed=1"]) == 2
    assert "--model theirs.extra:make=theirs.extra:make" in capsys.readouterr().err
    assert not list(home.rglob("IMPORTED"))
