"""Grids on simulated cohorts that reach each part of a fit's id."""

from dataclasses import replace

import pandas as pd

from edgequad_lib import benchmark
from tests.small import planted_cohort

CLASSES = planted_cohort(60, 8)
NUMBERS = replace(
    CLASSES,
    subjects=CLASSES.subjects.assign(label=None, score=CLASSES.labels + CLASSES.subjects["age"]),
    classes=(),
    target_column="score",
)
GRIDS = {
    "linear": {"model": ["logistic", "svm", "ridge", "confounds"]},
    "connectivity": {"model": "logistic", "connectivity": ["partial", "tangent", "whitened-root"]},
    "adjusted": {"model": "logistic", "harmonize": "combat", "deconfound": "age"},
    "networks": {"model": ["edgequad", "bqn", "bnt", "gcn", "brainood"], "recipe": "unified"},
    "own recipe": {"model": "braingnn", "recipe": "own"},
    "options": {"options": {"rank": [0, 2], "lr": 0.001}, "epochs": 5, "recipe": "unified"},
    "objectives": {"model": "gin", "objective": ["irm", "vrex"], "recipe": "unified"},
    "search": {"model": "logistic", "tune": "paper"},
    "own search": {"model": "gcn", "tune": {"depth": [1, 2]}, "recipe": "unified"},
    "folds": {"model": "logistic", "protocol": "kfold", "folds": 2},
    "sites": {"model": "logistic", "protocol": "leave-site-out"},
    "refits": {"model": "ridge", "permutations": 10, "train_sizes": [0.5]},
    "regression": {"dataset": NUMBERS, "model": ["ridge", "cpm", "mean"]},
}


def planned(grid):
    """Return the ids of one grid's fits, beside their labels."""
    settings = {"dataset": CLASSES, "seeds": [1], "baselines": False, **GRIDS[grid]}
    table = benchmark(settings, dry_run=True, progress=False)
    return table[["fit_id", "model", "connectivity", "objective", "options"]].assign(grid=grid)


if __name__ == "__main__":
    print(pd.concat(map(planned, GRIDS)).to_csv(index=False), end="")
