"""The speed, size and memory use of each network on this machine (EdgeQuad's Table 12)."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.errors import InputError
from edgequad_lib.layers.common import count_weights
from edgequad_lib.models.base import Batch, Network, Recipe
from edgequad_lib.models.registry import NETWORKS
from edgequad_lib.options import Count, convert
from edgequad_lib.training.configuration import Configuration, check_option_names
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.hardware import find_device, ordered_sums, repeatable
from edgequad_lib.training.loop import Optimiser, Trainer
from edgequad_lib.training.network_learner import input_mixup_of, recipe_of

#: An epoch is reckoned on as many subjects as train in a split of ABIDE.
EPOCH_SUBJECTS = 609
_SECONDS_PER_MODEL = 1.5


def profile(
    model: str | None = None, regions: Any = 116, options: Any = None, device: str = "auto"
) -> pd.DataFrame:
    """Time the training step of some networks, on one batch of simulated subjects.

    ``step_ms`` is the median of at least seven steps, on one thread unless ``threads`` is among
    the options. On one thread it is CPU time, to which other programs add little.
    ``peak_memory_gb`` counts tensors: weights, optimiser state and activations.
    ``gflops_per_graph`` counts the products and convolutions of a forward pass, in the plain form.
    ``matmul_gflops`` is the rate of ``torch.mm`` on float32 matrices of side 1024.
    """
    factories = [find_factory(name.strip()) for name in (model.split(",") if model else NETWORKS)]
    check_option_names(factories, options)
    configurations = [Configuration.of(factory, options=options) for factory in factories]
    where = find_device(device)
    size = configurations[0].batch_size or Recipe().batch_size
    cohort = Simulation(max(size, 2)).cohort(f"custom{convert('regions', regions, Count)}")
    with repeatable(0, configurations[0].threads), ordered_sums(where):
        square = torch.rand(1024, 1024, device=where)
        rate = 2 * 1024**3 / median_seconds(lambda: square @ square, where, 0.5) / 1e9
        rows = [_measure(configuration, cohort, where) for configuration in configurations]
    return pd.DataFrame(rows).assign(matmul_gflops=round(rate, 1))


def median_seconds(work: Callable[[], object], device: torch.device, budget: float) -> float:
    """Repeat some work, twice to warm up and then at least seven times."""
    on_one_core = device.type == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if on_one_core else time.perf_counter
    times: list[float] = []
    while len(times) < 9 or sum(times) < budget:
        started = clock()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(clock() - started)
    return statistics.median(times[2:])


def training_batch(network: Network, cohort: Cohort) -> Batch:
    """Return a whole cohort as one batch, for which the network has been prepared."""
    matrices = torch.from_numpy(cohort.matrices())
    batch = Batch(
        matrices, torch.from_numpy(cohort.labels), network.derive(matrices, cohort.series)
    )
    network.prepare(batch)
    return batch


def training_step(
    configuration: Configuration, network: Network, batch: Batch
) -> Callable[[], object]:
    """Return the loop's own step, on a fixed batch."""
    recipe, sites = recipe_of(configuration, network), torch.zeros(len(batch), dtype=torch.long)
    mixup = input_mixup_of(configuration, network)
    trainer = Trainer(
        network.train(), recipe, input_mixup=mixup, precision=configuration.training_precision
    )
    optimiser = Optimiser(network, recipe, max(1, EPOCH_SUBJECTS // len(batch)))
    return lambda: trainer.step(optimiser, batch, sites)


def _measure(configuration: Configuration, cohort: Cohort, device: torch.device) -> dict[str, Any]:
    network = configuration.model.build(cohort.scans.n_regions, 2, configuration.model_options)
    if not isinstance(network, Network):
        raise InputError(f"{configuration.model.name} has no training step. Profile a network.")
    batch = training_batch(network, cohort).take(slice(None), device)
    step = training_step(configuration, network.to(device), batch)
    with _PeakMemory() as memory:
        for _ in range(2):  # the first step creates the optimiser's state
            step()
    seconds = median_seconds(step, device, _SECONDS_PER_MODEL)
    # In evaluation mode a network runs its plain form, whose products the counter can see.
    plain_attention = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with plain_attention, FlopCounterMode(display=False) as counter:
        network.eval()(batch)
    return {
        "model": configuration.model.name,
        "regions": cohort.scans.n_regions,
        "device": device.type,
        "graphs_per_second": round(len(batch) / seconds, 1),
        "step_ms": round(1e3 * seconds, 2),
        "epoch_s": round(seconds * max(1, EPOCH_SUBJECTS // len(batch)), 2),
        "peak_memory_gb": float(f"{memory.peak / 1e9:.3g}"),
        "weights": count_weights(network),
        "gflops_per_graph": float(f"{counter.get_total_flops() / len(batch) / 1e9:.3g}"),
    }


class _PeakMemory(TorchDispatchMode):
    """Follows the bytes of every live tensor that an operation has touched."""

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[StorageWeakRef, int] = {}
        self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.live = {ref: size for ref, size in self.live.items() if not ref.expired()}
        for tensor in filter(torch.is_tensor, tree_leaves((args, result))):
            self.live[StorageWeakRef(tensor.untyped_storage())] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.live.values()))
        return result
