"""Let each chapter's download button give the student's copy, with the numbers of this build."""

from pathlib import Path
from typing import Any

import nbformat
from myst_nb.core.variables import format_plain_text
from myst_nb.ext.glue.crossref import read_glue_cache

from book.tools import lab


def replace_sources(app: Any, error: Exception | None) -> None:
    """Overwrite the originals that Sphinx has copied for download."""
    sources = sorted(Path(app.outdir).glob("_sources/notebooks/*.ipynb"))
    if error or app.statuscode or not sources:
        return
    book, notebooks, _ = lab.read_book(lab.ROOT)
    for source in sources:
        docname = f"notebooks/{source.stem}"
        if docname not in app.env.found_docs:  # left over from an earlier build
            source.unlink()
            continue
        outputs = read_glue_cache(app.env.mystnb_config.output_folder, docname)
        copy = lab.students_copy(notebooks[source.name], book, _numbers_of(outputs))
        nbformat.write(copy, source)


def _numbers_of(outputs: dict[str, Any]) -> lab.Numbers:
    return lambda name, style: format_plain_text(outputs[name]["data"]["text/plain"], style)


def setup(app: Any) -> dict[str, bool]:
    app.connect("build-finished", replace_sources)
    return {"parallel_read_safe": True}
