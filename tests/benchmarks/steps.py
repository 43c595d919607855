"""Each network's training step beside that of its transcription in standard layers, in turns."""

import statistics
import time
from importlib import import_module

import pandas as pd
import torch

from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.models.registry import NETWORKS, network_class
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.hardware import keep_freed_memory, repeatable
from edgequad_lib.training.profiling import training_batch, training_step


def plain_step(name, network, batch):
    module = network_class(name).__module__.rpartition(".")[2]
    transcription = import_module(f"tests.models.plain.{module}").plain(network).train()
    adam = torch.optim.Adam(transcription.parameters(), lr=1e-4, weight_decay=1e-4)

    def step():
        logits, losses = transcription(batch)
        adam.zero_grad()
        (torch.nn.functional.cross_entropy(logits, batch.labels) + sum(losses.values())).backward()
        adam.step()

    return step


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def median_ms(steps, rounds, budget):
    """Warm up, then time the steps in turns: ``rounds`` times, and until ``budget`` is spent."""
    for step in steps:
        step()
    times = []
    while len(times) < rounds or sum(map(sum, times)) < budget:
        times.append([seconds(step) for step in steps])
    return [1e3 * statistics.median(column) for column in zip(*times, strict=True)]


def measure(names=NETWORKS, rounds=3, budget=3):
    """Median CPU time at batch 16 and 116 regions, on one thread and simulated subjects.

    After a warm-up, a model gets ``rounds``, and more until ``budget`` seconds are spent.
    """
    keep_freed_memory()
    cohort, rows = Simulation(16).cohort("aal116"), []
    for name in names:
        with repeatable(0):
            factory = find_factory(name)
            network = factory.build(116, 2, {"module_steps": 2})
            batch = training_batch(network, cohort)
            steps = (
                plain_step(name, network, batch),
                training_step(Configuration.of(factory), network, batch),
            )
            plain, tuned = median_ms(steps, rounds, budget)
        rows.append({"model": name, "plain_ms": plain, "tuned_ms": tuned, "ratio": plain / tuned})
    return pd.DataFrame(rows).round(2)
