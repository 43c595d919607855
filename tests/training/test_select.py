"""The option ``select``, and the mark on a fit that did not learn."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import logit
from sklearn.dummy import DummyClassifier
from torch import nn

from edgequad_lib.evaluation.task import task_of
from edgequad_lib.models.base import Recipe
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import LogitsOnly, find_factory
from edgequad_lib.training.loop import Trainer, raw_outputs
from edgequad_lib.training.predictor import Predictor
from tests.small import planted_cohort
from tests.training.test_loop import SITES, network, noise

TRAIN, VALIDATION = planted_cohort(48, 8), planted_cohort(24, 8, seed=1)
TASK = task_of(TRAIN)
OPPOSITE = TASK.with_targets(VALIDATION, 1 - VALIDATION.labels)


def flat(n_regions, n_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(n_regions**2, n_classes))


def fitted(model=flat, validation=VALIDATION, train=TRAIN, report=None, **options):
    configuration = Configuration.of(
        find_factory(model), options={"epochs": 6, "lr": 0.02, **options}
    )
    return Predictor(configuration).fit(train, validation, report)


def states_of_each_epoch(model, select, epochs=12, patience=0):
    states = []

    def report(row):
        states.append({name: tensor.clone() for name, tensor in model.state_dict().items()})

    trainer = Trainer(model, Recipe(lr=0.02, epochs=epochs, patience=patience), select=select)
    return trainer.fit(noise(0), SITES, {"best": noise(3)}, report)["best"], states


def test_each_rule_keeps_its_own_epoch():
    kept, labels = {}, noise(3).labels.numpy()
    for rule in ("loss", "auc", "accuracy", "last"):
        model = network()
        best, states = states_of_each_epoch(model, rule)
        values = []
        for epoch, state in enumerate(states):
            model.load_state_dict(state)
            outputs = TASK.link(raw_outputs(model, noise(3)))
            scores = {"loss": -TASK.loss(labels, outputs), "last": epoch}
            values.append((scores | TASK.score(labels, outputs))[rule])
        assert values[best.epoch - 1] == max(values)
        torch.testing.assert_close(best.state, states[best.epoch - 1], atol=0, rtol=0)
        kept[rule] = best.epoch
    assert len(set(kept.values())) >= 3


def test_average_is_the_mean_of_the_second_half_with_batch_norm_measured_again():
    model = LogitsOnly(
        nn.Sequential(nn.Flatten(), nn.Linear(36, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))
    )
    states = []
    trainer = Trainer(model, Recipe(lr=0.05, epochs=8, batch_size=20, patience=1), select="average")

    def report(row):
        states.append(model.module[1].weight.detach().clone())

    best = trainer.fit(noise(0), SITES, {"best": noise(3)}, report)["best"]
    assert len(states) == best.epoch == 8
    torch.testing.assert_close(best.state["module.1.weight"], torch.stack(states[4:]).mean(dim=0))
    features = model.module[:2](noise(0).matrices).detach()
    torch.testing.assert_close(best.state["module.2.running_mean"], features.mean(dim=0))
    assert model.module[2].momentum == 0.1


def test_calibration_scales_the_logits_and_cannot_reverse_them():
    right, wrong = (fitted(validation=part, select="average") for part in (VALIDATION, OPPOSITE))
    slopes = [one.checkpoint().details["slope"] for one in (right, wrong)]
    assert slopes[0] > 0.5 and 0 < slopes[1] < 0.02
    first, second = (logit(one.predict(VALIDATION)[:, 1]) for one in (right, wrong))
    np.testing.assert_allclose(first / slopes[0], second / slopes[1], rtol=1e-6)
    assert right.record()["recipe"]["patience"] == 0


@pytest.mark.parametrize("model", ["edgequad", "gin", "brainood", "dir", "gmt", "contrastpool"])
def test_an_averaged_network_learns_and_is_stored_like_any_other(model):
    predictor = fitted(model, select="average", lr=0.003, epochs=8)
    outputs = predictor.predict(VALIDATION)
    assert TASK.score(VALIDATION.labels, outputs)["auc"] > 0.9
    np.testing.assert_array_equal(Predictor.load(predictor.save()).predict(VALIDATION), outputs)
    np.testing.assert_array_equal(predictor.validation_outputs["best"], outputs)


def test_select_decides_among_the_candidates():
    """A strong penalty keeps the ranking right, and a weak one gives the lowest loss."""
    train, validation = (planted_cohort(40, 8, strength=0.17, seed=seed) for seed in (0, 1))
    tune = {"C": [0.001, 0.1, 1.0, 10.0, 1000.0]}
    each = [
        Predictor(Configuration.of(find_factory("logistic"), options={"C": C})) for C in tune["C"]
    ]
    outputs = [one.fit(train).predict(validation) for one in each]
    chosen = set()
    for rule in ("loss", "auc", "accuracy"):
        configuration = Configuration.of(
            find_factory("logistic"), options={"select": rule}, tune=tune
        )
        number = Predictor(configuration).fit(train, validation).record()["kept"][0]["candidate"]
        values = [
            ({"loss": -TASK.loss(validation.labels, p)} | TASK.score(validation.labels, p))[rule]
            for p in outputs
        ]
        assert values[number] == max(values)
        chosen.add(number)
    assert len(chosen) > 1


def reason(predictor):
    mark = predictor.record()["details"].get("not_learned")
    return mark and mark["reason"]


def test_a_fit_that_learned_is_not_marked():
    assert reason(fitted()) is reason(fitted(select="average")) is reason(fitted("svm")) is None
    assert reason(fitted("mean")) is None  # which is meant to predict one class


@pytest.mark.parametrize("input_mixup", ["none", "soft"])
def test_a_loss_that_stays_at_chance_is_marked(input_mixup):
    assert "never left chance" in reason(fitted(lr=1e-7, input_mixup=input_mixup))


def test_a_first_epoch_at_chance_is_marked_and_the_advice_helps():
    stopped = fitted(validation=OPPOSITE)
    assert "first epochs" in reason(stopped)
    assert "select=average" in stopped.record()["details"]["not_learned"]["advice"]
    assert reason(fitted(validation=OPPOSITE, select="average")) is None


def test_one_class_for_everybody_is_marked_but_not_for_a_validation_part_of_one_class():
    assert "one class" in reason(fitted(DummyClassifier()))
    controls = VALIDATION.select(VALIDATION.subjects.index[::2])
    assert reason(fitted("logistic", controls)) is None


def test_an_ensemble_is_marked_only_if_no_member_learned():
    blank = replace(TRAIN.scans, atlas="blank", series=(TRAIN.series[0],) * len(TRAIN))
    assert reason(fitted("logistic", None, replace(TRAIN, views=(blank,))))
    assert not reason(fitted("logistic", None, replace(TRAIN, views=(blank, TRAIN.scans))))
