"""Writing files whole or not at all, and the folders that the library uses by default."""

import os
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace ``path`` in one step, so that a crash or a full disk leaves the old file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Return where parsed data is kept: ``$EDGEQUAD_CACHE``, else ``~/.cache/edgequad``."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgequad"
    return Path(os.environ.get("EDGEQUAD_CACHE") or default)


def runs_folder() -> Path:
    """Return where results go when ``out`` is not given: ``$EDGEQUAD_RUNS``, else ``runs``."""
    return Path(os.environ.get("EDGEQUAD_RUNS") or "runs")


def shown(path: Path) -> str:
    """Write a path for a notebook that may be shared: under ``$EDGEQUAD_RUNS``, by that name."""
    root = os.environ.get("EDGEQUAD_RUNS")
    if root and path.is_relative_to(root):
        return f"$EDGEQUAD_RUNS/{path.relative_to(root).as_posix()}"
    return str(path)
