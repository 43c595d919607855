"""Simulated people, each with a connectome of their own that says nothing of any label."""

import numpy as np
import pandas as pd

from edgequad_lib import load_cohort, train


class People:
    def __init__(self, seed=0, n_regions=24):
        self.rng = np.random.default_rng(seed)
        self.common = 0.6 * np.random.default_rng(7).normal(size=(4, n_regions))

    def person(self, like=None, apart=0.25):
        """Return somebody's loadings: a stranger's or, given ``like``, a relative's."""
        origin = self.common if like is None else like
        return origin + apart * self.rng.normal(size=origin.shape)

    def scan(self, person=None, effect=0.0, n_volumes=120):
        person = self.person() if person is None else person
        series = self.rng.normal(size=(n_volumes, len(person))) @ person
        series += self.rng.normal(size=series.shape)
        series[:, 1:10:2] += effect * series[:, 0:10:2]
        return series.astype(np.float32)

    def strangers(self, n):
        return [self.scan() for _ in range(n)]

    def families(self, sizes, apart=0.1):
        """Return the scans, and the family of each."""
        founders = [self.person() for _ in sizes]
        family = np.repeat(np.arange(len(sizes)), sizes)
        return [self.scan(self.person(founders[one], apart)) for one in family], family

    def labels(self, n):
        return self.rng.permutation(n) % 2


def cohort_of(scans, labels=None, ids=None, columns=None, **settings):
    ids = [f"s{row:03}" for row in range(len(scans))] if ids is None else ids
    table = pd.DataFrame({"subject": ids, **(columns or {})})
    if "target_column" not in settings:
        labels = np.arange(len(scans)) % 2 if labels is None else labels
        table["diagnosis"] = np.array(["control", "patient"])[np.asarray(labels, int)]
    return load_cohort(dict(zip(ids, scans, strict=True)), participants=table, **settings)


def fit(cohort, out, **settings):
    """Return the test scores of ridge, or of another model, in five folds."""
    usual = {"model": "ridge", "protocol": "kfold", "folds": 5, "baselines": False}
    scores = train(cohort, out=out, workers=1, progress=False, **usual | settings)
    return scores[scores["part"] == "test"]


def partition(groups):
    """Number the groups in their order, so that two namings of them compare as equal."""
    return pd.factorize(np.asarray(groups))[0].tolist()
