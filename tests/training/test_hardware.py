import os
from unittest.mock import patch

import pytest
import torch

from edgequad_lib.training.hardware import keep_freed_memory, ordered_sums, repeatable

ANY_ORDER, WARN, STRICT = 0, 1, 2  # torch's debug modes


@pytest.mark.parametrize(
    ("device", "before", "within"),
    [("cpu", ANY_ORDER, ANY_ORDER), ("cuda", ANY_ORDER, WARN), ("cuda", STRICT, STRICT)],
)
def test_sums_are_ordered_on_a_gpu_only_and_the_callers_mode_survives(device, before, within):
    torch.set_deterministic_debug_mode(before)
    try:
        with patch.dict(os.environ), pytest.raises(KeyError), ordered_sums(torch.device(device)):
            assert torch.get_deterministic_debug_mode() == within
            assert torch.backends.cuda.mem_efficient_sdp_enabled() == (device == "cpu")
            assert torch.utils.deterministic.fill_uninitialized_memory == (within != WARN)
            raise KeyError
        assert torch.get_deterministic_debug_mode() == before
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
        assert torch.utils.deterministic.fill_uninitialized_memory
    finally:
        torch.set_deterministic_debug_mode(ANY_ORDER)


def test_the_allocator_is_tuned_only_on_request():
    with repeatable(0):  # which finds the thread pools, once
        pass
    with patch("ctypes.CDLL") as libc, patch("platform.libc_ver", return_value=("glibc", "2")):
        with repeatable(0):
            libc().mallopt.assert_not_called()
        keep_freed_memory()
        assert libc().mallopt.call_count == 2
