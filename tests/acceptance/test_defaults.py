"""With no option set, ties, gaps and idle covariates leave a result right. All data are simulated.

``pytest -m acceptance -s tests/acceptance/test_defaults.py`` prints the rates.
"""

from collections import Counter

import numpy as np
import pytest

from edgequad_lib import InputError
from edgequad_lib.experiments.runs import Run
from tests.people import People, cohort_of, fit
from tests.training.test_holdout import with_signal

pytestmark = pytest.mark.acceptance
FAULTS = ("families", "some relatives", "visits", "unnamed visits", "copies", "gaps")


def usual_columns(rng, n):
    return {
        "age": rng.integers(18, 60, n),
        "sex": rng.choice(["F", "M"], n),
        "iq": rng.normal(100, 15, n).round(),
        "day": [f"2020-03-{day:02}" for day in rng.integers(1, 29, n)],
    }


def spoilt(fault, seed):
    """Return a cohort whose labels were drawn at random, once for each person or family."""
    people = People(seed)
    rng, ids = people.rng, None
    sizes = {"families": rng.integers(1, 4, 40), "some relatives": [2] * 12 + [1] * 50}.get(fault)
    if sizes is None:
        sizes = [2] * 40 if "visits" in fault else [1] * 60
    scans, unit = people.families(sizes, 0 if "visits" in fault else rng.uniform(0.05, 0.35))
    labels = people.labels(len(sizes))[unit]
    if fault == "copies":
        again = rng.choice(60, rng.integers(5, 40), replace=False)
        scans += [scans[row][rng.integers(0, 10) :] for row in again]
        labels = np.r_[labels, labels[again]]
    if fault == "gaps":
        share, regions = rng.uniform(0.1, 0.8), rng.choice(24, 3, replace=False)
        for row in np.flatnonzero(rng.random(60) < np.where(labels, share, 0.05)):
            scans[row][:, regions] = 0
    columns = usual_columns(rng, len(scans))
    if fault in ("families", "some relatives"):
        columns["v12"] = rng.permutation(len(sizes))[unit] + 0.5
    if fault == "visits":
        ids = [f"P{person:02}{'ab'[row % 2]}" for row, person in enumerate(unit)]
    return cohort_of(scans, labels, ids, columns)


def test_random_labels_are_seldom_significant(tmp_path):
    ran, significant = Counter(), Counter()
    for seed in range(300):
        fault, out = FAULTS[seed % len(FAULTS)], tmp_path / str(seed)
        try:
            fit(spoilt(fault, seed), out, permutations=99)
        except InputError:
            continue
        ran[fault] += 1
        significant[fault] += Run(out).permutations["p"].item() <= 0.05
    print("\np <= 0.05:", {fault: f"{significant[fault]} of {ran[fault]}" for fault in ran})
    assert ran.total() >= 200 and significant.total() <= 0.08 * ran.total()


def test_clean_cohorts_are_left_as_they_are():
    changed = Counter()
    for seed in range(200):
        people = People(1000 + seed, n_regions=(12, 24, 48)[seed % 3])
        rng, n = people.rng, int(people.rng.integers(30, 150))
        labels, site = people.labels(n), rng.integers(0, rng.integers(1, 6), n)
        scanners = [people.person(apart=0.15) for _ in range(5)]
        scans = [
            people.scan(people.person(scanners[one]), seed % 2 * 0.3 * ill)
            for one, ill in zip(site, labels, strict=True)
        ]
        for row in np.flatnonzero(rng.random(n) < 0.15):  # gaps that go with nothing
            scans[row][:, rng.integers(3)] = 0
        try:
            cohort = cohort_of(scans, labels, columns=usual_columns(rng, n) | {"site": site})
            cohort.settle(["age", "sex", "site"], as_covariates=True)
        except InputError:
            changed["refused"] += 1
            continue
        changed["grouped"] += cohort.groups is not None
        changed["regions left out"] += bool(cohort.scans.left_out)
    print("\nOf 200 clean cohorts:", dict(changed))
    assert changed.total() <= 10


@pytest.mark.parametrize("model", ["ridge", "logistic"])
@pytest.mark.parametrize(("age_effect", "least_gain"), [(0, -2), (1.5, 3)])
def test_covariates_in_cohorts_of_forty(model, age_effect, least_gain, tmp_path):
    gains = []
    for seed in range(40):
        options = [None, "with_covariates=true"]
        cohort = with_signal(seed, 40, age_effect)
        scores = fit(cohort, tmp_path / str(seed), model=model, options=options)
        alone, stacked = scores.groupby("options")["auc"].mean()
        gains.append(100 * (stacked - alone))
    print(f"\n{model}, age effect {age_effect}: {np.mean(gains):+.1f} AUC points")
    assert np.mean(gains) >= least_gain
