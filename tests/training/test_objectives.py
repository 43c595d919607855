import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

from edgequad_lib import train
from edgequad_lib.models.base import Output
from edgequad_lib.training.objectives import OBJECTIVES
from tests.small import SMALL

RNG = np.random.default_rng(0)
EMBEDDING, HEAD = RNG.normal(size=(8, 3)), RNG.normal(size=(3, 2))
LABELS, SITES = np.array([0, 1, 1, 0, 1, 0, 0, 1]), np.array([7, 0, 7, 0, 0, 7, 7, 3])


def ours(objective, rows=slice(None)):
    embedding = torch.tensor(EMBEDDING[rows])

    def head(values):
        return values @ torch.tensor(HEAD)

    output = Output(head(embedding), embedding, {})
    return objective(output, torch.tensor(LABELS[rows]), torch.tensor(SITES[rows]), head).item()


def losses(embedding=EMBEDDING, labels=LABELS):
    return -log_softmax(embedding @ HEAD, axis=1)[np.arange(8), labels]


def risks(scale=1.0):
    return np.array([losses(scale * EMBEDDING)[site == SITES].mean() for site in (0, 3, 7)])


def test_erm_and_vrex():
    assert ours(OBJECTIVES["erm"]()) == pytest.approx(losses().mean())
    assert ours(OBJECTIVES["vrex"]()) == pytest.approx(losses().mean() + 100 * risks().var(ddof=1))


def test_coral_compares_the_sites_that_have_a_covariance():
    gap = np.cov(EMBEDDING[SITES == 0].T) - np.cov(EMBEDDING[SITES == 7].T)
    assert ours(OBJECTIVES["coral"](2)) == pytest.approx(losses().mean() + 2 * (gap**2).mean() / 4)


def test_irm_penalises_the_slope_that_finite_differences_give():
    slopes = (risks(1 + 1e-6) - risks(1 - 1e-6)) / 2e-6
    assert ours(OBJECTIVES["irm"](3)) == pytest.approx(losses().mean() + 3 * (slopes**2).mean())


def test_groupdro_moves_its_weight_to_the_worst_site():
    objective = OBJECTIVES["groupdro"](0.5)
    for step in (1, 2, 3):
        assert ours(objective) == pytest.approx(softmax(0.5 * step * risks()) @ risks())


def test_mixup_blends_embeddings_and_losses():
    objective, twin = OBJECTIVES["mixup"](2, seed=3), OBJECTIVES["mixup"](2, seed=3)
    share, partners = twin.rng.beta(2, 2), twin.rng.permutation(8)
    blend = share * EMBEDDING + (1 - share) * EMBEDDING[partners]
    expected = share * losses(blend).mean() + (1 - share) * losses(blend, LABELS[partners]).mean()
    assert ours(objective) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["coral", "groupdro", "vrex", "mixup"])
def test_a_batch_of_one_has_nothing_to_compare(name):
    assert ours(OBJECTIVES[name](), slice(1)) == pytest.approx(losses()[0])


def test_each_objective_changes_the_fit_of_any_network(tmp_path):
    settings = {"model": ["edgequad", "gin"], "objective": list(OBJECTIVES), "epochs": 2}
    options = "penalty=0.5,input_mixup=none"
    scores = train(seeds=1, options=options, out=tmp_path, **settings, **SMALL)
    assert scores.query("part == 'test'")["brier"].nunique() == 12
