"""How much memory there is, and the refusal of a job that needs more."""

from contextlib import suppress
from pathlib import Path

import psutil

from edgequad_lib.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """Return the bytes of memory that this machine, or the container on it, has."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Raise an ``InputError`` with the estimate if ``needed`` bytes cannot fit."""
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )
