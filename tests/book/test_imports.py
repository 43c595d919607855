"""A chapter runs after ``pip install ".[notebooks]"``, which installs less than the tests have."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SCRIPTS = sorted([*ROOT.glob("notebooks/*.py"), *ROOT.glob("book/edgequad_book/**/*.py")])


@pytest.fixture(scope="module")
def importable():
    """Return the modules of Python, of this package, and of what it and the extra ask for."""
    asked = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["notebooks"]
    names = {canonicalize_name(Requirement(line).name) for line in asked}
    names.add("ipython")  # ipykernel is built on it
    modules = {
        module
        for module, distributions in metadata.packages_distributions().items()
        if names & set(map(canonicalize_name, distributions))
    }
    return modules | sys.stdlib_module_names | {"edgequad_lib", "edgequad_book"}


def imports_of(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_chapters_import_only_what_the_extra_installs(importable):
    outside = {str(path): set(imports_of(path.read_text())) - importable for path in SCRIPTS}
    assert {name: modules for name, modules in outside.items() if modules} == {}


def test_a_package_of_another_extra_is_noticed(importable):
    source = "import numpy, hypothesis.strategies\nfrom tests.models import plain"
    assert set(imports_of(source)) - importable == {"hypothesis", "tests"}
