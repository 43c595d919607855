"""What a student's copy of a chapter needs in its kernel. Its first cell calls ``start``."""

import ast
from typing import Any

import myst_nb
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import HTML

NO_DATA = """\
The real data is not on this computer, and could not be downloaded ({cause}).
The cells that start with %%real_data are skipped, and all others run. The book's page shows
what the skipped cells give. To run them, go online or set NILEARN_DATA to a folder that holds
the data, and run the chapter again from the top."""

_glued: dict[str, Any] = {}


def start() -> None:
    """Keep the numbers that the chapter glues, and define ``%%real_data``."""
    myst_nb.glue = _glue  # before the chapter, or a module that glues for it, imports it
    InteractiveShell.instance().register_magics(RealData)


def _glue(name: str, variable: Any, display: bool = False) -> None:
    _glued[name] = variable


def glued(name: str, style: str = "") -> HTML:
    """Return a number for the text, which JupyterLab asks for when a text cell is run."""
    return HTML(format(_glued[name], style) if name in _glued else "[not computed yet]")


@magics_class
class RealData(Magics):
    """Once a download has failed, say so, and skip the remaining cells that need real data."""

    missing = False

    @cell_magic
    def real_data(self, line: str, cell: str) -> Any:
        if self.missing:
            return None
        try:
            return _run(cell)
        except Exception as error:
            cause = error if isinstance(error, OSError) else error.__cause__
            if not isinstance(cause, OSError):
                raise
            self.missing = True
            print(NO_DATA.format(cause=type(cause).__name__))
            return None


def _run(cell: str) -> Any:
    """Run code as a cell, and return its last value. ``run_cell`` would print each error itself."""
    shell = InteractiveShell.instance()
    name, code = shell.compile.cache(cell), ast.parse(cell)
    last = code.body.pop() if code.body and isinstance(code.body[-1], ast.Expr) else None
    exec(compile(code, name, "exec"), shell.user_ns)
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), name, "eval"), shell.user_ns)
    return None
