"""Give each build its own empty folder of runs, so that no notebook reuses a stored fit."""

import atexit
import os
import shutil
import tempfile
from typing import Any


def setup(app: Any) -> dict[str, bool]:
    """Point ``$EDGEQUAD_RUNS``, which the notebooks' kernels inherit, at a temporary folder."""
    folder = tempfile.mkdtemp(prefix="edgequad-book-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["EDGEQUAD_RUNS"] = folder
    return {"parallel_read_safe": True}
