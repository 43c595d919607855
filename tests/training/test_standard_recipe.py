"""What the default recipe changes, and that the papers' recipes do not."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from edgequad_lib import ConnectomeClassifier, connectivity
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.models.base import Batch, Recipe
from edgequad_lib.models.gin import GIN
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import LogitsOnly, find_factory
from edgequad_lib.training.loop import Trainer
from edgequad_lib.training.predictor import Predictor
from tests.models.graph_cases import correlations
from tests.small import planted_cohort

COHORT = planted_cohort(72, 12)
TRAINING, VALIDATION, TEST = map(COHORT.select, np.split(COHORT.subjects.index, [40, 56]))
ON_GIN = ["gin", "dir", "gsat", "gmt", "brainood"]
PUBLISHED_GIN = {"density": 0.2, "self_weight": 0, "one_hot": 0}
STANDARD_GIN = {"density": 0.05, "self_weight": 0.1, "one_hot": 5}


def fitted(model, recipe="standard", measure="pearson", objective="erm", **options):
    configuration = Configuration.of(
        find_factory(model),
        connectivity=measure,
        objective=objective,
        recipe=recipe,
        options={"epochs": 2, **options},
    )
    return Predictor(configuration, device="cpu").fit(TRAINING, VALIDATION)


def against_its_validation_part(**recipe):
    """Train where every step makes the validation loss worse. Return the kept epoch and losses."""
    labels = torch.arange(32) % 2
    matrices = (2.0 * labels - 1).view(-1, 1, 1)
    layer = nn.Linear(1, 2, bias=False)
    nn.init.zeros_(layer.weight)
    recipe = Recipe(**{"lr": 4e-3, "schedule": "constant", "patience": 3, "epochs": 40} | recipe)
    trainer = Trainer(LogitsOnly(nn.Sequential(nn.Flatten(), layer)), recipe)
    validation = {"best": Batch(matrices, 1 - labels)}
    kept = trainer.fit(Batch(matrices, labels), 0 * labels, validation)
    return kept["best"].epoch, trainer.losses_over_chance


def test_no_epoch_is_kept_and_no_stop_made_before_the_training_loss_has_fallen():
    epoch, losses = against_its_validation_part()
    assert (epoch, len(losses)) == (1, 4)
    epoch, losses = against_its_validation_part(learned_below=0.9)
    assert epoch > 4 and len(losses) == epoch + 3
    assert losses[epoch - 1] < 0.9 <= losses[epoch - 2]


def test_a_fit_that_never_learns_runs_to_the_end_and_keeps_its_best_epoch():
    epoch, losses = against_its_validation_part(learned_below=0.9, lr=1e-5)
    assert (epoch, len(losses)) == (1, 40)


@pytest.mark.parametrize(
    ("recipe", "share", "patience"),
    [("standard", 0.9, 10), ("unified", None, 20), ("own", None, 0)],
)
def test_each_recipe_has_its_own_rule_for_stopping(recipe, share, patience):
    applied = fitted("readout", recipe).checkpoint().how_trained()["recipe"]
    assert (applied["learned_below"], applied["patience"]) == (share, patience)


@pytest.mark.parametrize(
    ("model", "objective", "published", "standard"),
    [
        ("bqn", "erm", {"pass_through": False}, {"pass_through": True}),
        ("contrasformer", "erm", {"dropout": 0.5}, {"dropout": 0.1}),
        ("readout", "vrex", {"penalty": 100}, {"penalty": 1}),
        *[(model, "erm", PUBLISHED_GIN, STANDARD_GIN) for model in ON_GIN],
        ("brainood-released", "erm", {"density": 0.2}, {"density": 0.05}),
    ],
)
def test_a_recipe_sets_an_option_unless_the_user_does(model, objective, published, standard):
    def outputs(recipe, **options):  # of one epoch, so that there is no checkpoint to choose
        predictor = fitted(model, recipe, objective=objective, epochs=1, **options)
        return predictor.predict_proba(TEST).tolist()

    assert outputs("standard") == outputs("unified", **standard)
    assert outputs("unified") == outputs("standard", **published)
    for option, value in published.items():
        assert outputs("standard", **{option: value}) != outputs("standard")


def test_gin_finds_planted_edges_better_than_with_the_published_encoder():
    cohort = Simulation(n_subjects=400, effect=10, seed=1).cohort("custom28")
    matrices, labels, is_test = connectivity(cohort), cohort.labels, np.arange(400) % 3 == 0

    def auc(**options):
        options |= {"lr": 2e-3, "width": 32}
        classifier = ConnectomeClassifier("gin", recipe="standard", epochs=15, options=options)
        classifier.fit(matrices[~is_test], labels[~is_test])
        return roc_auc_score(labels[is_test], classifier.predict_proba(matrices[is_test])[:, 1])

    assert auc() > auc(self_weight=0, one_hot=0) + 0.05


def test_a_subclass_is_not_said_to_have_an_option_that_it_does_not_take():
    class Dense(GIN):
        def __init__(self, n_regions, n_classes):
            super().__init__(n_regions, n_classes, density=0.5)

    assert Configuration.of(find_factory(Dense)).model_options == {}


def test_new_bqn_layers_hand_weak_correlations_on():
    torch.manual_seed(0)
    matrices, shares = 0.1 * torch.randn(4, 30, 30), []
    for pass_through in (False, True):
        network = find_factory("bqn").build(30, 2, {"pass_through": pass_through}).eval()
        network.readout = nn.Identity()
        shares.append(network.encode(Batch(matrices))[0].std(dim=0).mean() / matrices.std())
    assert shares[1] > max(0.3, 10 * shares[0])


def test_contrastpool_starts_at_chance_and_not_sure_of_a_guess():
    torch.manual_seed(0)
    batch, losses = Batch(correlations(16, 100), torch.arange(16) % 2), {}
    for recipe in ("unified", "standard"):
        configuration = Configuration.of(find_factory("contrastpool"), recipe=recipe)
        network = configuration.model.build(100, 2, configuration.model_options)
        network.prepare(batch)
        losses[recipe] = nn.functional.cross_entropy(network(batch).logits, batch.labels).item()
    assert losses["standard"] == pytest.approx(np.log(2)) and losses["unified"] > 5


def weak(series):
    return 0.1 * np.corrcoef(series.T)


@pytest.mark.parametrize("model", ["gcn", "gat", "gps", "biobgt"])
def test_a_threshold_that_leaves_no_graph_gives_way_to_a_density(model):
    quick = {"module_steps": 1} if model == "biobgt" else {}
    predictor = fitted(model, measure=weak, **quick)
    expected = fitted(model, measure=weak, density=0.1, **quick).predict_proba(TEST)
    np.testing.assert_array_equal(predictor.predict_proba(TEST), expected)
    loaded = Predictor.load(predictor.save(), connectivity=weak)
    np.testing.assert_array_equal(loaded.predict_proba(TEST), expected)
    assert loaded.network().density == 0.1


@pytest.mark.parametrize(
    "settings", [{}, {"measure": weak, "threshold": 0.3}, {"measure": weak, "recipe": "unified"}]
)
def test_a_threshold_stays_if_it_suits_or_was_asked_for(settings):
    assert fitted("gcn", **settings).network().density is None


def test_the_estimator_tells_weak_input_by_its_values():
    classifier = ConnectomeClassifier("gcn", recipe="standard", epochs=1)
    classifier.fit(0.1 * connectivity(COHORT), COHORT.labels)
    assert classifier.learner_.network().density == 0.1
