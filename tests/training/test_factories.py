import sys

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from edgequad_lib import FitError, InputError, Network, load_model, train
from edgequad_lib.training.factories import find_factory
from tests.small import planted_cohort

COHORT = planted_cohort()


class Flat(nn.Module):
    def __init__(self, n, c, dropout: float = 0.0):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(dropout), nn.Linear(n * n, c))

    def forward(self, matrices):
        return self.layers(matrices)


class Strength(Network):
    def __init__(self, n_regions, n_classes):
        super().__init__()
        self.head = nn.Linear(n_regions, n_classes)

    def encode(self, batch):
        return batch.matrices.sum(dim=2), {}


class Half(Flat):
    def __init__(self, n, c):
        super().__init__(n, c)
        self.register_buffer("gain", torch.tensor(1.5, dtype=torch.bfloat16))

    def forward(self, matrices):
        return self.gain * super().forward(matrices)


class Quitting(Flat):
    def forward(self, matrices):
        return sys.exit(4) if self.training else super().forward(matrices)


def fit(model, out, **settings):
    scores = train(
        COHORT, model=model, seeds=1, baselines=False, out=out, progress=False, **settings
    )
    return scores.query("part == 'test'")


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Flat, {"options": "lr=0.01,dropout=0.1", "objective": "vrex"}),
        (f"{__name__}:Flat", {"options": "lr=0.01"}),
        (Flat(12, 2), {"options": "lr=0.01"}),
        (Flat(12, 2).double(), {"options": "lr=0.01"}),
        (Half, {"options": "lr=0.01"}),
        (lambda select=2, covariates=3: RidgeClassifier(select), {"options": "select=5"}),
        (Strength, {"options": "lr=0.01", "objective": "coral"}),
        (RandomForestClassifier(), {"options": "n_estimators=10"}),
        (make_pipeline(StandardScaler(), RidgeClassifier()), {}),
        ("sklearn.linear_model:LogisticRegression", {"tune": "C=0.1+1"}),
        (lambda n_regions: RidgeClassifier(alpha=n_regions), {}),
    ],
)
def test_a_users_model_learns_the_effect(model, settings, tmp_path):
    assert fit(model, tmp_path, epochs=15, workers=1, **settings)["auc"].item() > 0.9


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (Flat, {"objective": "coral"}, "needs an embedding"),
        (Flat(5, 2), {}, r"must map matrices of shape \(3, 12, 12\)"),
        (Flat(12, 3), {}, r"returned \(3, 3\)"),
        (Ridge(), {}, "predicts a number"),
        (StandardScaler(), {}, "must be a classifier"),
        (RidgeClassifier(), {"objective": "irm"}, "trains networks"),
        ("no_such_module:make", {}, "cannot be imported"),
        (lambda: 3, {}, "must give a torch module"),
        (lambda: {}["width"], {}, r"could not be built: KeyError: 'width' .*test_factories.py"),
        (lambda: sys.exit(0), {}, r"could not be built: it called exit\(0\)"),
        (object(), {}, "model must be a name"),
        ([RidgeClassifier(1), RidgeClassifier(2)], {}, "would both be called"),
    ],
)
def test_an_unusable_model_is_refused_before_any_fit(model, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fit(model, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_module_that_exits_when_imported_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a_script.py").write_text("raise SystemExit(0)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(
        InputError, match=r"cannot be imported: it called exit.*a_script.py, line 1"
    ):
        find_factory("a_script:make")


def test_a_model_that_exits_while_training_fails_only_its_own_fit(tmp_path):
    with pytest.raises(FitError, match="SystemExit") as raised:
        fit([Quitting, "logistic"], tmp_path, epochs=1, workers=1)
    assert set(raised.value.scores["model"]) == {"logistic"}


def test_a_module_is_loaded_again_and_an_estimator_is_not(tmp_path):
    own = Flat(12, 2)
    fit([Flat, {"own": own, "ridge": RidgeClassifier()}], tmp_path, epochs=1)
    assert np.isfinite(load_model(tmp_path, "Flat").predict_proba(COHORT)).all()
    assert np.isfinite(load_model(tmp_path, {"own": own}).predict_proba(COHORT)).all()
    with pytest.raises(InputError, match="Pass the same object"):
        load_model(tmp_path, "own")
    with pytest.raises(InputError, match="scores and predictions alone"):
        load_model(tmp_path, "ridge")


def test_a_models_revision_follows_its_code_and_settings():
    def defined(body, width=4):
        scope = {"__name__": "__main__", "nn": nn, "WIDTH": width}
        exec(f"class Net(nn.Module):\n def forward(self, x):\n  super()\n  return {body}", scope)
        return find_factory(scope["Net"]).revision

    assert defined("x * WIDTH") == defined("x * WIDTH")
    assert len({defined("x * WIDTH"), defined("x + WIDTH"), defined("x * WIDTH", 5)}) == 3
    first, again, other = (find_factory(RidgeClassifier(alpha)).revision for alpha in (1, 1, 2))
    assert first == again != other
    assert find_factory(Flat(3, 2)).revision != find_factory(Flat(3, 2)).revision  # other weights
