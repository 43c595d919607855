"""The operations of each network's forward and backward pass, off the CPU, in two versions.

A GPU spends a step on launching them. They are counted on torch's ``meta`` device, which takes a
GPU's path through the code and computes nothing, so no GPU is needed. Views are not counted.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

BEFORE = "5b18359"
ROOT = Path(__file__).parents[2]
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view")


class Trace(TorchDispatchMode):
    """Lists each operation that would launch a kernel, with its arguments' shapes and values."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or func.__name__.startswith(_NO_KERNEL)):
            leaves = tree_leaves((args, kwargs, result))
            described = [(a.device.type, *a.shape) if torch.is_tensor(a) else a for a in leaves]
            self.operations.append((func.__name__, described))
        return result


def counts():
    from edgequad_lib.cohorts.simulator import Simulation
    from edgequad_lib.models.registry import NETWORKS
    from edgequad_lib.training.factories import find_factory
    from edgequad_lib.training.profiling import training_batch

    cohort, found = Simulation(16).cohort("custom116"), {}
    for name in NETWORKS:
        network = find_factory(name).build(116, 2, {"module_steps": 1})
        batch = training_batch(network, cohort).take(slice(None), "meta")
        network.to("meta")
        for _ in range(2):  # the first step may build constants
            network.zero_grad()
            with Trace() as trace:
                logits, _, losses = network(batch)
                sum(
                    losses.values(), torch.nn.functional.cross_entropy(logits, batch.labels)
                ).backward()
        found[name] = len(trace.operations)
    return found


def counted_in(checkout):
    environment = {**os.environ, "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": "1"}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment))


def measure(before=BEFORE):
    """Count them for a batch of 16 subjects with 116 regions, at a git revision and now."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.check_output(["git", "archive", before, "edgequad_lib"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        table = pd.DataFrame({"before": counted_in(checkout), "now": counted_in(ROOT)})
    return table.astype("Int64").rename_axis("model").reset_index()


if __name__ == "__main__":
    print(json.dumps(counts()))
