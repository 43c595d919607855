"""A gap is no signal."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression

from edgequad_lib import InputError, load_model
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.connectomes.scans import Scans, numbered
from tests.people import People, cohort_of, fit


def with_gaps(scans, who, regions):
    kept = ~np.isin(np.arange(scans[0].shape[1]), regions)
    return [scan * kept if lacks else scan for scan, lacks in zip(scans, who, strict=True)]


@pytest.mark.parametrize("as_matrices", [False, True])
def test_regions_that_patients_lack_are_left_out_for_everybody(as_matrices, tmp_path):
    people = People()
    whole, labels = people.strangers(80), people.labels(80)
    scans = with_gaps(whole, labels & (people.rng.random(80) < 0.7), [3, 22, 23])
    if as_matrices:
        whole, scans = (list(cohort_of(one, labelled=False).matrices()) for one in (whole, scans))
    cohort = cohort_of(scans, labels)
    assert (
        cohort.scans.left_out == (3, 22, 23)
        and "goes with the class: 4, 23, 24" in cohort.notes[-1]
    )
    assert fit(cohort, tmp_path, connectivity="tangent")["auc"].mean() < 0.65
    # New subjects are treated alike, whether they have those regions or not.
    model = load_model(tmp_path)
    new = [model.predict(cohort_of(one, labels, labelled=False)) for one in (whole, scans)]
    np.testing.assert_allclose(new[0]["p_patient"], new[1]["p_patient"], atol=1e-6)
    assert new[0]["in_training"].all()


def test_gaps_that_go_with_a_target_are_left_out_and_others_stay():
    people = People()
    age = people.rng.uniform(20, 60, 80)
    scans = with_gaps(people.strangers(80), age > 45, [5])
    scans = with_gaps(scans, age.argsort().argsort() % 4 == 1, [9])
    assert cohort_of(scans, columns={"age": age}, target_column="age").scans.left_out == (5,)
    assert cohort_of(scans, people.labels(80)).scans.left_out == ()


@pytest.mark.parametrize("reach", [10, 24])
def test_each_patient_may_lack_another_region(reach):
    people = People()
    scans, labels = people.strangers(80), people.labels(80)
    for number, row in enumerate(np.flatnonzero(labels)):
        scans[row][:, number % reach] = 0
    if reach == 24:
        with pytest.raises(InputError, match=r"too many to leave out.*max_flat=0"):
            cohort_of(scans, labels)
    else:
        assert cohort_of(scans, labels).scans.left_out == tuple(range(10))


@pytest.mark.parametrize("setting", [{"deconfound": "age"}, {"harmonize": "combat"}])
def test_adjusting_gives_a_forest_nothing_to_find(setting, tmp_path):
    people, site = People(1, n_regions=12), np.arange(160) % 4
    labels = people.rng.random(160) < np.where(site % 2, 0.9, 0.1)
    scans = with_gaps(people.strangers(160), np.arange(160) // 4 % 4 > 0, [9, 10, 11])
    columns = {"site": site, "age": people.rng.normal(20 + 10 * labels, 3)}
    forest = RandomForestClassifier(15)
    scores = fit(cohort_of(scans, labels, columns=columns), tmp_path, model=forest, **setting)
    assert scores["auc"].mean() < 0.62


@pytest.mark.parametrize("setting", [{"deconfound": "age"}, {"harmonize": "combat"}])
@pytest.mark.parametrize("kind", ["flat region", "thresholded"])
def test_a_missing_edge_stays_zero_and_takes_no_part_in_the_fit(setting, kind):
    rng = np.random.default_rng(0)
    subjects = pd.DataFrame({"site": ["a", "b"] * 100, "age": rng.uniform(10, 60, 200)})
    shift = 0.005 * subjects["age"] + 0.2 * (subjects["site"] == "a")
    edges = rng.normal(0, 0.03, (200, 8, 8)) + shift.to_numpy()[:, None, None]
    present = np.ones((200, 8, 8), dtype=bool)
    if kind == "flat region":
        present[::3, 0] = False
    else:
        present[::3, 0, 1:5] = False
    matrices = (edges + edges.mT) / 2 * (present & present.mT) * (1 - np.eye(8)) + np.eye(8)
    scans = Scans("custom", numbered(8), matrices=matrices.astype(np.float32))
    adjusted = Representation("pearson", **setting).fit_transform(scans, subjects)[:, 0, 1]
    assert not adjusted[::3].any()
    has = present[:, 0, 1]
    removed = subjects[["age"]] if "deconfound" in setting else subjects[["site"]] == "a"
    assert (
        LinearRegression().fit(removed[has], adjusted[has]).score(removed[has], adjusted[has])
        < 0.01
    )
