"""A local Dask worker that lives as long as the process that started it.

Run as ``python -m edgequad_lib.experiments.worker ADDRESS``. Unlike a worker made by
``multiprocessing``, it does not import the user's script again, which needs no ``__main__`` guard.
"""

import asyncio
import logging
import os
import signal
import sys
import threading

from distributed import Worker

LOOPBACK = "127.0.0.1"


async def serve(address: str) -> None:
    """Run one fit at a time for the scheduler at ``address``."""
    listening = {"host": LOOPBACK, "dashboard_address": f"{LOOPBACK}:0", "dashboard": False}
    quiet = {"silence_logs": logging.CRITICAL, "memory_limit": 0}
    async with Worker(address, nthreads=1, **listening, **quiet) as worker:  # type: ignore[arg-type]
        await worker.finished()


def leave_with_parent() -> None:
    """Exit when standard input closes, which it does however the parent ends."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()
    asyncio.run(serve(sys.argv[1]))
