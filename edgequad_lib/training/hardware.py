"""The device, threads and random state under which a fit runs."""

import ctypes
import os
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch.nn.attention import SDPBackend, sdpa_kernel

from edgequad_lib.errors import InputError, unknown

# Seeds and thread counts belong to the process, so two fits in it must not overlap.
_ONE_FIT = threading.RLock()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def check_device(name: object) -> str:
    """Return the name if it is ``auto``, ``cpu``, ``cuda`` or ``cuda:<number>``."""
    if isinstance(name, torch.device):
        name = str(name)
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise unknown("device", name, ("auto", "cpu", "cuda", "cuda:0"))
    return name


def find_device(name: str | torch.device) -> torch.device:
    """Return the device that a name means on this machine."""
    if check_device(name) == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is {name}, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA devices. Use device=cpu, or install a CUDA build."
        )
    return device


@contextmanager
def repeatable(seed: int, threads: int = 1) -> Iterator[None]:
    """Seed torch, and fix its threads and its default type; afterwards put them all back.

    Denormal numbers, which decayed weights produce and CPUs are slow on, count as 0 meanwhile.
    """
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with _ONE_FIT, torch.random.fork_rng(devices=gpus):
        before = torch.get_num_threads(), torch.backends.cudnn.deterministic
        default_type = torch.get_default_dtype()
        with _thread_pools().limit(limits=threads):
            torch.set_default_dtype(torch.float32)
            torch.manual_seed(seed)
            torch.set_num_threads(threads)
            torch.backends.cudnn.deterministic = True
            torch.set_flush_denormal(True)
            try:
                yield
            finally:
                torch.set_flush_denormal(False)
                torch.set_default_dtype(default_type)
                torch.set_num_threads(before[0])
                torch.backends.cudnn.deterministic = before[1]


@contextmanager
def ordered_sums(device: torch.device) -> Iterator[None]:
    """On a GPU, use kernels that add in a fixed order, so that a fit repeats exactly.

    The usual ones for indexed sums and attention add in the order in which their threads finish.
    An operation that has no such kernel, in a user's network, still runs, with a warning.
    """
    if device.type != "cuda":
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # older torch warns without it
    enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    deterministic: Any = torch.utils.deterministic
    fills = deterministic.fill_uninitialized_memory
    torch.use_deterministic_algorithms(True, warn_only=warn_only or not enabled)
    # That mode would also launch a kernel to fill each new tensor, which is then overwritten.
    deterministic.fill_uninitialized_memory = fills and enabled
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)
        deterministic.fill_uninitialized_memory = fills


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def keep_freed_memory() -> None:
    """Make glibc keep the memory that a training step frees, which the next step needs again.

    This speeds up training, but lasts as long as the process. So only the ``edgequad`` command
    and the workers call it, and the library never does.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
