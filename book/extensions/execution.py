"""Execute the book's notebooks side by side, one on each core.

myst-nb would execute each as Sphinx comes to it, one after another. Here all are started before
Sphinx reads the first page, and it is handed each one with its outputs. Nothing is cached, since a
cache would pass with the library broken.
"""

import os
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import nbclient
import nbformat
from jupyter_client.manager import KernelManager
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from sphinx.util import logging

from book.extensions import real_data

#: A kernel can take 2 GB of memory.
MOST_KERNELS = 4
CELL_SECONDS = 900
#: The chapters' tensors are small: on a busy machine, more threads are many times slower.
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}

logger = logging.getLogger(__name__)


def execute(path: Path, with_real_data: bool) -> tuple[NotebookNode, float]:
    """Return a notebook with its outputs, and the seconds that it took."""
    started, notebook = time.monotonic(), nbformat.read(path, as_version=4)
    stored = real_data.STORED / path.stem if real_data.tagged_cells(notebook) else None
    if stored and not with_real_data:
        real_data.restore(notebook, stored)
    with tempfile.TemporaryDirectory(prefix="edgequad-book-") as runs:  # so no fit is reused
        client = nbclient.NotebookClient(notebook, timeout=CELL_SECONDS, record_timing=False)
        client.execute(cwd=path.parent, env=os.environ | ONE_THREAD | {"EDGEQUAD_RUNS": runs})
    if stored and with_real_data and os.environ.get("EDGEQUAD_STORE_OUTPUT"):
        real_data.store(notebook, stored)
    return notebook, time.monotonic() - started


class Kernels:
    """The notebooks of one build, from their start until Sphinx has read them."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(min(joblib.cpu_count(), MOST_KERNELS))
        self.running: dict[str, Future[tuple[NotebookNode, float]]] = {}

    def start(self, app: Any, env: Any, docnames: list[str]) -> None:
        with_real_data = real_data.data_is_at_hand()
        for docname in docnames:
            if (path := Path(env.doc2path(docname))).suffix == ".ipynb":
                self.running[docname] = self.pool.submit(execute, path, with_real_data)

    def hand_over(self, app: Any, docname: str, source: list[str]) -> None:
        if docname not in self.running:
            return
        try:
            notebook, seconds = self.running.pop(docname).result()
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            # The page is read without outputs, so that one build shows the faults of all pages.
            logger.warning(f"The notebook failed.\n{error}", location=docname)
            app.statuscode = 1
            return
        logger.info(f"{docname} ran for {seconds:.0f} s")
        source[0] = nbformat.writes(notebook)

    def stop(self, app: Any, error: Exception | None) -> None:
        self.pool.shutdown(cancel_futures=True)


def setup(app: Any) -> dict[str, bool]:
    # Without encrypted sockets, recent kernels print a warning as they start.
    if encryption := KernelManager.class_traits().get("transport_encryption"):
        encryption.default_value = "auto"
    kernels = Kernels()
    app.connect("env-before-read-docs", kernels.start)
    app.connect("source-read", kernels.hand_over, priority=100)  # before those that edit the source
    app.connect("build-finished", kernels.stop, priority=100)
    return {"parallel_read_safe": False}
