"""Writing files whole and never over a user's own, and the folders that are used by default."""

import os
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from edgequad_lib.errors import InputError, some

#: In each folder of results, this file lists the names that EdgeQuad has written there.
WRITTEN = ".edgequad"

Recognise = Callable[[Path], bool]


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


def write_files(
    folder: Path, files: Mapping[str, bytes | str | None], recognise: Recognise | None = None
) -> None:
    """Write files into a folder, in order, and remove those whose content is None.

    If one of the names belongs to a user's own file, nothing is written: see ``check_ours``.
    """
    check_ours(folder, files, recognise)
    listed = written_in(folder) | {name for name, content in files.items() if content is not None}
    _list_written(folder, listed)
    for name, content in files.items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
            listed.discard(name)
        else:
            write_atomically(folder / name, content)
    _list_written(folder, listed)


def check_ours(folder: Path, names: Iterable[str], recognise: Recognise | None = None) -> None:
    """Raise an ``InputError`` if writing these names in ``folder`` would destroy a user's file.

    A file may be replaced if it is empty, if ``write_files`` wrote it, or if ``recognise`` knows
    it as EdgeQuad's, which serves where the folder has no list of the files that were written.
    """
    written = written_in(folder)
    foreign = [
        name for name in names if name not in written and not _replaceable(folder / name, recognise)
    ]
    if foreign:
        which = "it" if len(foreign) == 1 else "them"
        raise InputError(
            f"{folder} already holds {some(foreign)}, which EdgeQuad did not write and will not "
            f"replace. Choose another place for the results, or move {which} away."
        )


def header_of(path: Path) -> str:
    """Return a file's first line, by which a table of EdgeQuad's can be recognised."""
    with path.open("rb") as file:
        return file.readline(100_000).decode(errors="replace").rstrip("\r\n")


def _replaceable(path: Path, recognise: Recognise | None) -> bool:
    if not path.is_file():
        return not os.path.lexists(path)
    return path.stat().st_size == 0 or (recognise is not None and recognise(path))


def written_in(folder: Path) -> set[str]:
    """Return the names that ``write_files`` has written in a folder."""
    path = folder / WRITTEN
    return set(path.read_text("utf-8", "replace").splitlines()) if path.is_file() else set()


def _list_written(folder: Path, names: set[str]) -> None:
    if names != written_in(folder):
        write_atomically(folder / WRITTEN, "".join(f"{name}\n" for name in sorted(names)))


def cache_folder() -> Path:
    """Return where parsed data is kept: ``$EDGEQUAD_CACHE``, else ``~/.cache/edgequad``."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgequad"
    return Path(os.environ.get("EDGEQUAD_CACHE") or default)


def private_cache(name: str) -> Path:
    """Return a folder of the cache that only its owner can enter, for copies of subjects' data.

    An ``OSError`` is raised if the folder cannot be made, or belongs to somebody else.
    """
    folder = cache_folder() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:  # mkdir leaves an existing folder as it is
        folder.chmod(0o700)
    return folder


def runs_folder() -> Path:
    """Return where results go when ``out`` is not given: ``$EDGEQUAD_RUNS``, else ``runs``."""
    return Path(os.environ.get("EDGEQUAD_RUNS") or "runs")


def search_current_folder() -> None:
    """Let imports find modules here, as ``python -m`` does, but after everything installed."""
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def shown(path: Path) -> str:
    """Write a path for a notebook that may be shared: under ``$EDGEQUAD_RUNS``, by that name."""
    root = os.environ.get("EDGEQUAD_RUNS")
    if root and path.is_relative_to(root):
        return f"$EDGEQUAD_RUNS/{path.relative_to(root).as_posix()}"
    return str(path)
