from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from edgequad_lib import InputError, connectivity
from edgequad_lib.analysis.edge_scores import checkpoint_maps, edge_scores, pooled
from edgequad_lib.analysis.region_maps import subjects_of
from tests.analysis.interpreted import PLANTED, fit, planted_cohort

COHORT = planted_cohort()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    options = "width=8,draws=1,lr=0.01,density=0.2"
    settings = {"protocol": "site-holdout", "options": options, "epochs": 4}
    return fit(COHORT, tmp_path_factory.mktemp("run"), model="brainood", **settings)


def test_scores_are_the_networks_and_presence_is_the_thresholded_graph(fitted):
    found, matrices = edge_scores(fitted[2], COHORT), connectivity(COHORT)
    each = fitted[2].network().edge_scores(torch.tensor(matrices)).numpy()
    assert_allclose(found.scores, each.mean(axis=0), atol=1e-6)
    sixth = np.sort(matrices[:, *np.triu_indices(8, 1)])[:, -6, None, None]
    kept = (matrices >= sixth) & ~np.eye(8, dtype=bool)
    assert_allclose(found.presence, kept.mean(axis=0))
    expected = each[kept[:, 1, 6], 1, 6].mean()
    assert found.where_present.loc[PLANTED] == pytest.approx(expected, abs=1e-6)
    assert np.isnan(np.diag(found.where_present)).all()


def test_each_checkpoint_scores_each_test_part(fitted):
    run, differs = fitted[0], False
    for fit_id in run.fits["fit_id"]:
        maps, predictor = checkpoint_maps(run, fit_id, COHORT), run.predictor(fit_id)
        assert set(maps) == {(c, p) for c in ("id", "ood") for p in ("test-id", "test-ood")}
        unseen = torch.tensor(connectivity(subjects_of(run, fit_id, COHORT, "test-ood")))
        for checkpoint in ("id", "ood"):
            expected = predictor.network(checkpoint).edge_scores(unseen).mean(dim=0)
            assert_allclose(maps[checkpoint, "test-ood"].scores, expected, atol=1e-6)
        differs |= not maps["id", "test-ood"].scores.equals(maps["ood", "test-ood"].scores)
    assert differs
    together = checkpoint_maps(run, run.fits["fit_id"], COHORT)
    assert together["ood", "test-ood"].n_subjects == 18 * len(run.fits)


def test_pooling_weighs_subjects_equally(fitted):
    ids = COHORT.subjects.index
    parts = [edge_scores(fitted[2], COHORT.select(some)) for some in (ids[:5], ids[5:])]
    assert_allclose(pooled(parts).scores, edge_scores(fitted[2], COHORT).scores, atol=1e-6)
    with pytest.raises(InputError, match="different regions"):
        pooled([parts[0], replace(parts[1], scores=parts[1].scores.iloc[::-1])])


def test_other_models_and_empty_requests_are_refused(fitted, tmp_path):
    with pytest.raises(InputError, match="model=brainood"):
        edge_scores(fit(COHORT, tmp_path, model="gin", epochs=1)[2], COHORT)
    with pytest.raises(InputError, match="no subjects"):
        edge_scores(fitted[2], COHORT.select([]))
    with pytest.raises(InputError, match="No fit"):
        checkpoint_maps(fitted[0], [], COHORT)
