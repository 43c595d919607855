import numpy as np
import pytest
from nilearn.connectome import ConnectivityMeasure
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from edgequad_lib import ConnectomeClassifier, InputError
from tests.small import planted_cohort

COHORT = planted_cohort(48, 8)
SERIES, Y = list(COHORT.series), COHORT.subjects["label"].to_numpy()


def measured(kind="correlation", **form):
    return ConnectivityMeasure(kind=kind, **form).fit_transform(SERIES)


def test_it_works_in_a_pipeline_under_cross_validation():
    classifier = ConnectomeClassifier(epochs=15, options="lr=0.003")
    pipeline = make_pipeline(ConnectivityMeasure(kind="correlation"), clone(classifier))
    assert cross_val_score(pipeline, SERIES, Y, cv=2, scoring="roc_auc").mean() > 0.9


def test_it_works_in_a_grid_search():
    search = GridSearchCV(ConnectomeClassifier("svm"), {"options": ["C=0.1", "C=1"]}, cv=2)
    assert set(search.fit(measured(), Y).predict(measured())) == {"control", "patient"}


def test_logistic_on_vectors_is_scikit_learns():
    vectors = measured("tangent", vectorize=True)
    ours = ConnectomeClassifier("logistic").fit(vectors, Y).predict_proba(vectors)
    theirs = LogisticRegression(tol=1e-8).fit(vectors, Y).predict_proba(vectors)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "discard", "told"),
    [("correlation", False, None), ("tangent", False, False), ("correlation", True, True)],
)
def test_a_network_folds_vectors_back_into_their_matrices(kind, discard, told):
    matrices = measured(kind) * (1 - discard * np.eye(8))
    vectors = measured(kind, vectorize=True, discard_diagonal=discard)
    classifier = ConnectomeClassifier("readout", epochs=2, discard_diagonal=told)
    expected = clone(classifier).fit(matrices, Y).predict_proba(matrices)
    np.testing.assert_allclose(
        classifier.fit(vectors, Y).predict_proba(vectors), expected, atol=1e-5
    )


def test_what_it_cannot_know_it_asks_for():
    with pytest.raises(InputError, match="Set discard_diagonal"):
        ConnectomeClassifier().fit(measured("tangent", vectorize=True), Y)
    with pytest.raises(InputError, match="compares sites"):
        ConnectomeClassifier(objective="vrex").fit(measured(), Y)
    with pytest.raises(NotFittedError):
        ConnectomeClassifier().predict(measured())
    fitted = ConnectomeClassifier(objective="vrex", epochs=1).fit(
        measured(), Y, COHORT.subjects["site"]
    )
    with pytest.raises(InputError, match="had shape"):
        fitted.predict(measured()[:, :5, :5])
