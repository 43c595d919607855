"""What must not be in a student's copy, whether ``make lab`` or a download button made it."""

import re
from pathlib import Path

import nbformat

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
LABS = sorted(path.name for path in NOTEBOOKS.glob("lab_*.ipynb"))


def solutions_in(copy, name):
    """Return the dropdowns in a copy, and the lines that only the original's solutions have."""
    solutions, others = set(), set()
    for cell in nbformat.read(NOTEBOOKS / name, as_version=4).cells:
        lines = {line.strip() for line in cell.source.splitlines()}
        (solutions if "solution" in cell.metadata.get("tags", []) else others).update(lines)
        for answer in re.findall(r"\{dropdown\}.*\n((?s:.*?))```", cell.source):
            solutions.add(answer.strip()[:40])
    text = "\n".join(cell.source for cell in nbformat.read(copy, as_version=4).cells)
    # A short line, such as `break`, can be a part of any sentence.
    telling = [line for line in solutions - others if len(line) > 25]
    return [line for line in [*telling, "{dropdown}"] if line in text]


def markup_in(notebook):
    """Return the roles, directives and labels that plain Jupyter would show as they are typed."""
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    markup = r"\{[a-z:]+\}`|(?:```|:::)\{[a-z:-]+\}|^ *:[a-z]+: |^\([\w-]+\)="
    return re.findall(markup, text, re.MULTILINE)
