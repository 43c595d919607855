"""The parameters of a notebook that runs as a job."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

from edgequad_lib.errors import choose
from edgequad_lib.experiments.settings import is_unset


def collect(variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the named parameters that are set, given the notebook's ``globals()``.

    papermill only warns of a parameter that the notebook lacks, and would then run the defaults.
    Here it is an error that gives the nearest name. Only the cell that papermill injects is
    searched, so that a notebook run by hand may define what it likes.
    """
    names = list(names)
    for cell in variables.get("In", ()):
        if cell.startswith("# Parameters\n"):
            for node in ast.walk(ast.parse(cell)):
                assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                if assigned and not (name := ast.unparse(node)).startswith("PAPERMILL_"):
                    choose("parameter", name, names)
    return {name: variables[name] for name in names if not is_unset(variables.get(name))}
