"""Scores over the subjects of all folds together, as BrainOOD's Table 3 needs them."""

from pathlib import Path

import pandas as pd

from edgequad_book.logs import METRICS, grids_folder
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.configurations import in_view


def pooled_mixed(rows: pd.DataFrame, folder: str | Path | None = None) -> pd.DataFrame:
    """Return the ``mixed`` scores of each method in some rows, over the subjects of all its folds.

    A single fold's ``mixed`` score is logged for the accuracy alone. ``folder`` is the one that the
    rows were read from.
    """
    keys, found = [*CONFIGURATION, "seed"], []
    for grid, fits in rows.groupby("grid"):
        pooled = in_view(Run(grids_folder(folder) / str(grid)).pooled, "mixed")
        found.append(fits[[*keys, "method"]].drop_duplicates().merge(pooled, on=keys))
    table = pd.concat(found) if found else pd.DataFrame(columns=["method", *METRICS])
    return 100 * table[METRICS].astype(float).groupby(table["method"]).mean()


def over_both_classes(scores: pd.DataFrame) -> pd.DataFrame:
    """Turn one class's precision, sensitivity and F1 into their means over both classes.

    The accuracy is a mean of the sensitivity and the specificity, weighted by the classes' shares.
    That gives the shares, and with them the whole confusion matrix, unless the two are equal.
    """
    sensitivity, specificity = scores["sensitivity"], scores["specificity"]
    patients = (scores["accuracy"] - specificity) / (sensitivity - specificity)
    true_negatives, false_negatives = (1 - patients) * specificity, patients * (100 - sensitivity)
    precision = 100 * true_negatives / (true_negatives + false_negatives)
    f1 = 2 * precision * specificity / (precision + specificity)
    of_controls = pd.DataFrame({"precision": precision, "sensitivity": specificity, "f1": f1})
    return (scores[of_controls.columns] + of_controls) / 2
