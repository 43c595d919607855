"""The configuration, the models' traits, and what a fit's record says of both."""

import pickle
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.evaluation.task import Select, task_of
from edgequad_lib.models import registry
from edgequad_lib.models.base import InputMixup
from edgequad_lib.options import option_defaults
from edgequad_lib.training.building import examined
from edgequad_lib.training.configuration import OPTIONS, Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.loop import Precision
from edgequad_lib.training.objectives import OBJECTIVES
from edgequad_lib.training.predictor import Predictor
from tests.small import planted_cohort

COHORT = planted_cohort(24, 6)
GCN = find_factory("gcn")


def record(model, cohort=COHORT, name=None, **settings):
    factory = examined(find_factory(model, name), task_of(cohort), 6)
    return Predictor(Configuration.of(factory, **settings)).fit(cohort, cohort).record()


def test_it_is_typed_frozen_and_can_be_sent_to_a_worker():
    one = Configuration.of(GCN, epochs="5", options="lr=1e-3,depth=2,standardize=no")
    assert (one.epochs, one.lr, one.standardize, one.options) == (5, 0.001, False, {"depth": 2})
    with pytest.raises(ValidationError, match="frozen"):
        one.epochs = 6
    assert pickle.loads(pickle.dumps(one)).labels == one.labels


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "epochs": st.integers(1, 10**6) | st.none(),
            "lr": st.floats(1e-9, 10),
            "depth": st.integers(1, 9),
            "standardize": st.booleans(),
            "input_mixup": st.sampled_from(get_args(InputMixup)),
            "deconfound": st.sampled_from([("age",), ("age", "no", "8")]),
        },
    )
)
def test_its_label_reads_back_as_the_same_configuration(options):
    one = Configuration.of(GCN, options=options)
    again = Configuration.of(GCN, options=one.labels["options"])
    assert set(one.all_options) == set(options) and again.all_options == one.all_options


def test_no_field_can_miss_a_fits_id():
    """A new field has to be marked as an option, or it would not be in the labels."""
    in_the_labels = {*Configuration.of(GCN).labels, "tune", "tunes_as_paper", "typed_columns"}
    assert set(Configuration.model_fields) == in_the_labels | set(OPTIONS)


def test_it_agrees_with_the_modules_that_it_cannot_import():
    def words(name):
        kind = Configuration.model_fields[name].annotation
        return {word for part in get_args(kind) for word in get_args(part) or [part]} - {type(None)}

    assert words("objective") == set(OBJECTIVES)
    for name, kind in {"select": Select, "input_mixup": InputMixup, "precision": Precision}.items():
        assert words(name) == set(get_args(kind))
    usual, defaults = Configuration.of(GCN), option_defaults(Representation)
    assert {name: getattr(usual, name) for name in defaults} == defaults | {"deconfound": ()}


@pytest.mark.parametrize("name", registry.LINEAR)
def test_a_linear_model_can_do_what_it_declares(name):
    model = registry.factory(name)()
    solvers = {"classification": model.solve, "regression": model.regress}
    assert set(model.traits.tasks) == {task for task, solver in solvers.items() if solver}
    assert model.traits.refits_at_once == (model.predict_many is not None)
    assert bool(model.traits.calibration) == (model.tuned_solve is not None)


@pytest.mark.parametrize(
    ("model", "description", "options", "search"),
    [
        (SVC(C=10), "scikit-learn's SVC", {"C": 10}, ""),
        (
            GridSearchCV(SVC(), {"C": [1, 2]}),
            "scikit-learn's GridSearchCV",
            {"estimator": "SVC()", "param_grid": "{'C': [1, 2]}"},
            "GridSearchCV",
        ),
        (
            make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=2)),
            "scikit-learn's Pipeline",
            None,
            "LogisticRegressionCV",
        ),
        ("ridge", "ridge regression", {"alpha": None, "class_weight": "none"}, "leave-one-out"),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_record_describes_the_model_whatever_it_is_called(model, description, options, search):
    described = record(model, name="svm")["model"]
    assert (described["name"], described["description"]) == ("svm", description)
    assert options is None or described["options"] == options
    assert search in described["tunes_itself"] and bool(search) == bool(described["tunes_itself"])


def test_the_record_says_how_ridge_chose_its_penalty():
    families = replace(
        COHORT, subjects=COHORT.subjects.assign(kin=np.arange(24) // 2), group_column="kin"
    )
    assert "one group" in record("ridge", families)["model"]["tunes_itself"]
    assert "inner folds" in record("ridge", harmonize="combat")["model"]["tunes_itself"]
    tuned = record("ridge", tune="alpha=1+2")
    assert tuned["model"]["tunes_itself"] == "" and "alpha" not in tuned["model"]["options"]
    assert tuned["configuration"]["search"] == {"alpha": (1.0, 2.0)}


def test_the_record_has_the_values_that_were_in_force():
    found = record("bqn", objective="vrex", epochs=2, options="select=average", tune="lr=0.1+0.01")
    expected = {"epochs": 2, "patience": 0, "batch_size": 16, "lr": None, "penalty": 1.0}
    expected |= {"input_mixup": "none", "precision": "float32", "recipe": "standard"}
    assert found["configuration"].items() >= expected.items()
    assert found["model"]["changed"] == ["pass_through"]
    assert "temperature" in found["model"]["calibration"]
    usual = record("edgequad", planted_cohort(24, 6, n_classes=3), epochs=1)["configuration"]
    assert (usual["select"], usual["input_mixup"], usual["penalty"]) == ("auc", "hard", None)


def test_the_record_leaves_out_what_did_not_apply():
    given = {"connectivity": "partial", "epochs": 3, "options": "standardize=true"}
    linear = record("svm", **given)["configuration"]
    assert [linear[name] for name in ("shrinkage", "epochs", "select", "precision")] == [None] * 4
    matrices = replace(COHORT.scans, series=None, matrices=COHORT.matrices())
    shrunk = record("svm", replace(COHORT, views=(matrices,)), **given)["configuration"]
    assert shrunk["shrinkage"] == 0.1
    blind = record("confounds", **given)["configuration"]
    assert (blind["standardize"], blind["covariates"]) == (False, ["age", "site"])
