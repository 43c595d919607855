"""What every registered model must do."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from edgequad_lib import train
from edgequad_lib.models.registry import MODELS, NETWORKS, network_class
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.predictor import Predictor
from edgequad_lib.training.profiling import training_batch, training_step
from tests.small import planted_cohort

#: A model takes those of these that it has.
QUICK = {"module_steps": 2, "dropout": 0.1}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def prepared(name, n_regions=13, n_classes=2, n_subjects=8):
    torch.manual_seed(0)
    network = find_factory(name).build(n_regions, n_classes, QUICK)
    return network, training_batch(network, planted_cohort(n_subjects, n_regions, n_classes))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("n_regions", "n_classes"), [(48, 4), (116, 2), (190, 2), (190, 4), (3, 2)]
)
def test_shapes_down_to_a_batch_of_one(name, n_regions, n_classes):
    network, batch = prepared(name, n_regions, n_classes, n_subjects=n_classes)
    for training in (True, False):
        for size in (1, 2):
            logits, embedding, losses = network.train(training)(batch.take(slice(size)))
            assert logits.shape == (size, n_classes)
            assert embedding.ndim == 2 and len(embedding) == size
            assert logits.isfinite().all()
            assert all(loss.isfinite() and loss.ndim == 0 for loss in losses.values())


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_reach_every_weight(name):
    network, batch = prepared(name)
    step = training_step(Configuration.of(find_factory(name)), network, batch)
    for _ in range(3):
        step()
    assert [n for n, weight in network.named_parameters() if weight.grad is None] == []
    # A bias that a normalisation cancels gets a gradient of rounding error, or of exactly 0.
    dead = [n for n, weight in network.named_parameters() if not weight.grad.any()]
    assert [n for n in dead if not n.endswith("bias")] == []


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_reads_the_labels_only_if_it_says_that_it_needs_classes(name):
    cohort, results = planted_cohort(8, 7), []
    for labels in (torch.arange(8) % 2, torch.arange(8) // 4):
        torch.manual_seed(0)
        network = find_factory(name).build(7, 2, QUICK)
        batch = replace(training_batch(network, cohort), labels=labels)
        network.prepare(batch)
        logits, _, losses = network(batch)
        results.append(logits + sum(losses.values()))
    assert results[0].equal(results[1]) != network.needs_classes


@pytest.mark.parametrize("name", [n for n in NETWORKS if not network_class(n).needs_classes])
def test_any_other_can_predict_a_number(name):
    network = find_factory(name).build(7, 1, QUICK)
    batch = replace(training_batch(network, planted_cohort(4, 7)), labels=torch.randn(4))
    output, _, losses = network(batch)
    assert output.shape == (4, 1)
    (torch.nn.functional.mse_loss(output[:, 0], batch.labels) + sum(losses.values())).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("name", [n for n in NETWORKS if n != "readout"])
@pytest.mark.parametrize(("activation", "kind"), [("gelu", torch.nn.GELU), ("elu", torch.nn.ELU)])
def test_the_activation_that_is_asked_for_is_built(name, activation, kind):
    network = find_factory(name).build(7, 2, {"activation": activation})
    built = {type(module) for module in network.modules()}
    assert kind in built and torch.nn.ReLU not in built


@pytest.mark.parametrize("name", MODELS)
def test_a_model_has_references(name):
    assert re.search(r"References\n +-+\n +\w", network_class(name).__doc__)


@pytest.mark.parametrize("name", NETWORKS)
def test_no_tensor_is_tied_to_the_cpu(name):
    network, batch = prepared(name)
    network.to("meta")
    for training in (False, True):
        logits, _, losses = network.train(training)(batch.take(slice(None), "meta"))
        assert logits.is_meta
    (logits.sum() + sum(losses.values())).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())


# cpm does not classify, and mean reads no input.
@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("cpm", "mean")])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_it_learns_and_then_predicts_alike_alone_and_after_loading(name, device):
    cohort = planted_cohort(72, share=1)  # in every region, whichever a model keeps
    ages = cohort.subjects["age"] + 30 * cohort.labels  # an effect that `confounds` can see
    cohort = replace(cohort, subjects=cohort.subjects.assign(age=ages))
    training, validation, test = map(cohort.select, np.split(cohort.subjects.index, [32, 48]))
    configuration = Configuration.of(
        find_factory(name), options={**QUICK, "epochs": 15, "lr": 2e-3, "batch_size": 8}
    )
    predictor = Predictor(configuration, device=device).fit(training, validation)

    probabilities = predictor.predict_proba(test)
    assert roc_auc_score(test.labels, probabilities[:, 1]) > 0.9
    some = test.select(test.subjects.index[[5, 2]])
    np.testing.assert_allclose(predictor.predict_proba(some), probabilities[[5, 2]], atol=1e-4)
    loaded = Predictor.load(predictor.save(), device=device)
    np.testing.assert_allclose(loaded.predict_proba(test), probabilities, atol=1e-12)


@needs_cuda
@pytest.mark.filterwarnings("error:.*deterministic")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_cuda_fit_repeats_exactly_and_predicts_alike_on_the_cpu(name):
    cohort = planted_cohort(72, 116)  # enough edges for a GPU's threads to race
    training, validation, test = map(cohort.select, np.split(cohort.subjects.index, [32, 48]))
    configuration = Configuration.of(find_factory(name), options={**QUICK, "epochs": 3, "lr": 2e-3})
    first, second = (
        Predictor(configuration, device="cuda").fit(training, validation) for _ in range(2)
    )
    probabilities = first.predict_proba(test)
    np.testing.assert_array_equal(second.predict_proba(test), probabilities)
    on_cpu = Predictor.load(first.save(), device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(test), probabilities, atol=1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_both_recipes_run_on_a_cohort_smaller_than_a_batch(name, tmp_path):
    options = {key: value for key, value in QUICK.items() if key in find_factory(name).option_types}
    settings = {"model": name, "recipe": ["unified", "own"], "epochs": 2, "options": options}
    cohort = planted_cohort(14, 7, n_classes=3)
    scores = train(cohort, seeds=1, baselines=False, out=tmp_path, progress=False, **settings)
    assert list(scores["recipe"].unique()) == ["unified", "own"]
    assert scores["auc"].notna().all()
