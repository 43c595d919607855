"""Set up the kernels that execute the book's notebooks."""

import atexit
import os
import shutil
import tempfile
from typing import Any

from jupyter_client.manager import KernelManager


def setup(app: Any) -> dict[str, bool]:
    """Give the kernels an empty folder of runs, one thread each, and encrypted sockets."""
    # No notebook may reuse a stored fit.
    folder = tempfile.mkdtemp(prefix="edgequad-book-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["EDGEQUAD_RUNS"] = folder
    # The chapters' tensors are small: on a busy machine, more threads are many times slower.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # Without it, recent kernels print a warning as they start.
    if encryption := KernelManager.class_traits().get("transport_encryption"):
        encryption.default_value = "auto"
    return {"parallel_read_safe": True}
