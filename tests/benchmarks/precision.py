"""Each network's training step in float32 and in bfloat16, in turns."""

import pandas as pd

from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.models.registry import NETWORKS
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.hardware import keep_freed_memory, repeatable
from edgequad_lib.training.profiling import training_batch, training_step
from tests.benchmarks.steps import median_ms


def step_in(precision, name, cohort):
    configuration = Configuration.of(
        find_factory(name), options={"precision": precision, "module_steps": 2}
    )
    network = configuration.model.build(116, 2, configuration.model_options)
    return training_step(configuration, network, training_batch(network, cohort))


def measure(names=NETWORKS, rounds=5, budget=1):
    """Median CPU time at batch 16 and 116 regions, on one thread and simulated subjects."""
    keep_freed_memory()
    cohort, rows = Simulation(16).cohort("aal116"), []
    for name in names:
        with repeatable(0):
            steps = [step_in(precision, name, cohort) for precision in ("float32", "bfloat16")]
            full, half = median_ms(steps, rounds, budget)
        rows.append({"model": name, "float32_ms": full, "bfloat16_ms": half, "ratio": full / half})
    return pd.DataFrame(rows).round(2)
