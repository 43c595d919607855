"""Scores over the subjects of all folds together, as BrainOOD's Table 3 needs them.

They are worked out from each fold's logged scores, so the folds may come from several runs.
"""

import numpy as np
import pandas as pd


def confusion_counts(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each method's ``tp``, ``fn``, ``tn`` and ``fp`` under the ``mixed`` score.

    ``rows`` are rows of the logs for one cohort of two classes. The counts are sums over the folds.
    """
    rows = rows[rows["subjects"].isin(["id", "ood"])]
    patients = _count_patients(rows)
    controls = rows["n"] - patients
    tp = patients * rows["sensitivity"].fillna(0) / 100
    tn = controls * rows["specificity"].fillna(0) / 100
    counts = pd.DataFrame({"tp": tp, "fn": patients - tp, "tn": tn, "fp": controls - tn})
    by_method = counts.astype(float).round().groupby(rows["method"])
    return by_method.agg(lambda folds: folds.sum(skipna=False))


def _count_patients(rows: pd.DataFrame) -> pd.Series:
    """Recover the number of patients that each row was scored on.

    The accuracy is a mean of the sensitivity and the specificity, weighted by the classes' shares.
    That gives the shares unless the two are equal, so all methods on the same subjects are asked.
    """
    sensitivity, specificity = rows["sensitivity"], rows["specificity"]
    share = (rows["accuracy"] - specificity) / (sensitivity - specificity).replace(0, np.nan)
    share = share.mask(sensitivity.isna(), 0).mask(specificity.isna(), 1)  # a site of one class
    return rows["n"] * share.groupby([rows["split"], rows["subjects"]]).transform("median")


def of_patients(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the precision, sensitivity and F1 of the positive class, in percent."""
    tp, fn, fp = counts["tp"], counts["fn"], counts["fp"]
    scores = {
        "precision": tp / (tp + fp),
        "sensitivity": tp / (tp + fn),
        "f1": 2 * tp / (2 * tp + fp + fn),
    }
    return 100 * pd.DataFrame(scores)


def over_both_classes(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the means over both classes of the precision, the sensitivity and F1, in percent."""
    swapped = counts.rename(columns={"tp": "tn", "tn": "tp", "fp": "fn", "fn": "fp"})
    return (of_patients(counts) + of_patients(swapped)) / 2
