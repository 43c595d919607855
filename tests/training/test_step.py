"""The training step: its precision, and what a CUDA graph would need of it."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from edgequad_lib import train
from edgequad_lib.experiments.runs import Run
from edgequad_lib.layers import fast
from edgequad_lib.models.base import Recipe
from edgequad_lib.models.edgequad import EdgeQuad
from edgequad_lib.models.registry import NETWORKS
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.loop import Trainer
from edgequad_lib.training.profiling import training_batch
from tests.benchmarks.operations import Trace
from tests.models.graph_cases import prepared
from tests.models.plain.compare import assert_same
from tests.models.plain.edgequad import plain
from tests.small import planted_cohort

COHORT = planted_cohort(16, 13)
SITES = torch.zeros(16, dtype=torch.long)


def built(name, **options):
    torch.manual_seed(0)
    network = find_factory(name).build(13, 2, {"module_steps": 2, **options})
    return network, training_batch(network, COHORT)


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in NETWORKS), ("brainnetcnn", {"activation": "gelu"})],
)
def test_a_step_in_bfloat16_is_near_the_one_in_float32(name, options):
    network, batch = built(name, **options)
    losses, gradients, auxiliary = [], [], []
    for precision in ("float32", "bfloat16"):
        model = deepcopy(network)
        model.register_forward_hook(lambda *call: auxiliary.extend(call[2].losses.values()))
        torch.manual_seed(1)
        loss, raw = Trainer(model, Recipe(), precision=precision).loss(batch, batch.labels, SITES)
        loss.backward()
        losses.append(loss.item())
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
        assert {one.dtype for one in (loss, raw, gradients[-1], *auxiliary)} == {torch.float32}
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
    assert not gradients[0].equal(gradients[1])
    assert nn.functional.cosine_similarity(*gradients, dim=0) > 0.8


def test_the_precision_is_recorded_and_only_bfloat16_is_another_fit(tmp_path):
    options = [None, *(f"precision={name}" for name in ("auto", "float32", "bfloat16"))]
    settings = {"seeds": 0, "baselines": False, "progress": False, "workers": 1, "epochs": 2}
    train(COHORT, model=["gin", "logistic"], options=options, out=tmp_path, **settings)
    run = Run(tmp_path)
    fits = run.fits.query("model == 'gin'").set_index("options")["fit_id"]
    assert len(run.fits) == 3
    assert {options: run.record(fit)["precision"] for options, fit in fits.items()} == {
        "epochs=2": "float32",
        "epochs=2,precision=bfloat16": "bfloat16",
    }
    first, second = (run.predictions(fit)["p_patient"] for fit in fits)
    assert 0 < (first - second).abs().max() < 0.05


@pytest.mark.parametrize("name", NETWORKS)
def test_off_the_cpu_each_step_is_the_same_list_of_operations_on_the_device(name):
    """The ``meta`` device has no values, so reading one, or a shape that needs one, fails."""
    network, subjects = built(name)
    trainer, traces = Trainer(network.to("meta"), Recipe(), input_mixup="hard"), []
    for rows in (slice(8), slice(8, 16)):
        batch, targets = trainer._mixed(subjects.take(rows, "meta"))
        network.zero_grad()
        with Trace() as trace:
            trainer.loss(batch, targets, SITES[rows])[0].backward()
        traces.append(trace.operations)
    assert traces[0] == traces[1]
    arguments = [one for _, described in traces[0] for one in described if isinstance(one, tuple)]
    assert {one[0] for one in arguments} == {"meta"}


@pytest.mark.parametrize("options", [{}, {"depth": 1}, {"affinity": "absolute", "depth": 4}])
def test_edgequad_with_its_refiners_side_by_side_is_the_same_network(options, monkeypatch):
    monkeypatch.setattr(fast, "saves_launches", lambda *_: True)
    network, batch = prepared(EdgeQuad, drop_path=0, alpha_start=1, **options)
    for weight in network.refiners.parameters():  # so that no two normalisations are alike
        weight.data += 0.3 * torch.randn_like(weight)
    network.refiners[0].register_forward_hook(lambda *_: pytest.fail("it ran alone"))
    assert_same(network, plain(network), batch)
