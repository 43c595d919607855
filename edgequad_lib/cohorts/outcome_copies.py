"""Finding the columns that repeat the label or the target, so that no model reads them.

A copy may be rounded, rescaled, binned or renamed. A site or a sex that merely goes with the
outcome is no copy but a confound, and the ``confounds`` baseline must see it.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import gammaln
from scipy.stats import kendalltau
from scipy.stats.contingency import crosstab

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.cohort import COVARIATES, Cohort
from edgequad_lib.cohorts.columns import value_key

#: A copy agrees with the outcome at least this well, which leaves room for a slip or a birthday.
_AGREEMENT = 0.98
#: It must also be this unlikely to do so by chance.
_CHANCE = 1e-4
_AGE_GROUP = re.compile(r"(?i)(?<![a-z])(age|young|old|child|kid|adolescent|adult|elderly)")


def with_outcome_copies(cohort: Cohort, written: pd.Series, label_column: str | None) -> Cohort:
    """Record the copies. ``written`` has the labels as they were before classes renamed them."""
    outcome = cohort.subjects[cohort.target_column or "label"].dropna()
    table = cohort.subjects.loc[outcome.index].drop(columns=["label", outcome.name])
    if cohort.target_column:
        others = table.drop(columns=["site", "sex"], errors="ignore")
        copies = [name for name, values in others.items() if _repeats_target(values, outcome)]
        copies += [name for name in table if name not in others and _same(table[name], outcome)]
    else:
        labels = written[outcome.index]
        of_age = any(map(_AGE_GROUP.match, cohort.classes))
        is_diagnosis = names_controls([*labels.unique(), *cohort.classes]) or not (
            label_column or of_age
        )
        confounds = table.filter(["site", *COVARIATES] if is_diagnosis else ["site"])
        copies = [
            name
            for name, values in table.items()
            if _same(values, labels)
            or (_repeats_label(values, outcome) and not _is_confound(values, confounds, outcome))
        ]
    notes = [
        f"{name} repeats what is predicted, so it is not used as a covariate."
        for name in copies
        if name in ("site", *COVARIATES)
    ]
    return replace(cohort, outcome_copies=tuple(copies), notes=(*cohort.notes, *notes))


def _is_confound(values: pd.Series, confounds: pd.DataFrame, labels: pd.Series) -> bool:
    """Say whether a column is one of the confounds, or the age or motion in another form."""
    if values.name in confounds:
        return True
    quantities = (column.dropna() for _, column in confounds.select_dtypes("number").items())
    finer = values.nunique() > labels.nunique()
    return finer and any(_repeats_target(values[one.index], one) for one in quantities)


def _same(values: pd.Series, outcome: pd.Series) -> bool:
    return values.nunique() == outcome.nunique() and values.map(value_key).equals(
        outcome.map(value_key)
    )


def _repeats_target(values: pd.Series, targets: pd.Series) -> bool:
    """Say whether a column orders the subjects as the target does, ties apart."""
    known = values.notna()
    if known.sum() < max(3, len(values) / 2):
        return False
    values, targets = values[known], targets[known]
    if values.nunique() < 2 or targets.nunique() < 2:
        return False
    if pd.api.types.is_numeric_dtype(values):
        linear = abs(np.corrcoef(values, targets)[0, 1])
        return linear > (_AGREEMENT if len(values) >= 10 else 0.9999) or _in_order(values, targets)
    # Words have no order of their own, so they get the one that suits the target best.
    return _in_order(targets.groupby(values).transform("mean"), targets, any_order=True)


def _repeats_label(values: pd.Series, labels: pd.Series) -> bool:
    """Say whether the column gives the label, or the label gives the column."""
    codes = pd.Series(pd.factorize(values, use_na_sentinel=False)[0], values.index)
    labels = pd.Series(pd.factorize(labels)[0], labels.index)
    if codes.max() == labels.max() and (codes == labels).all():  # both count from the first row
        return True
    known = values.notna()
    if any(_determines(one, labels) or _determines(labels, one) for one in (codes, known)):
        return True
    if not pd.api.types.is_numeric_dtype(values) or known.sum() < len(values) / 2:
        return False
    return _in_order(values[known].groupby(labels).transform("mean"), values[known], any_order=True)


def _determines(first: pd.Series, second: pd.Series) -> bool:
    """Say whether the first column removes nearly all the errors of guessing the second."""
    if not 2 <= first.nunique() <= len(first) / 5 or second.nunique() > len(first) / 5:
        return False
    counts = crosstab(pd.factorize(first)[0], pd.factorize(second)[0]).count
    without, knowing = len(first) - counts.sum(axis=0).max(), len(first) - counts.max(axis=1).sum()
    return bool(without >= 5 and knowing <= 2 * (1 - _AGREEMENT) * without)


def _in_order(first: pd.Series, second: pd.Series, any_order: bool = False) -> bool:
    """Say whether nearly all the pairs that differ in both columns differ in the same direction.

    That is Goodman and Kruskal's gamma. With ``any_order``, the first column's order was chosen.
    """
    sizes = [column.value_counts().to_numpy() for column in (first, second)]
    log_orders = min(gammaln(len(first) + 1) - gammaln(one + 1).sum() for one in sizes)
    log_tries = gammaln(len(sizes[0]) + 1) if any_order else np.log(2)
    if log_tries - log_orders > np.log(_CHANCE) or (any_order and len(sizes[0]) > len(first) / 3):
        return False
    both = pd.Series(list(zip(first, second, strict=True))).value_counts().to_numpy()
    n_pairs = len(first) * (len(first) - 1) / 2
    tied_first, tied_second, tied_both = ((one * (one - 1) / 2).sum() for one in (*sizes, both))
    surplus = kendalltau(first, second)[0] * np.sqrt(
        (n_pairs - tied_first) * (n_pairs - tied_second)
    )
    return bool(abs(surplus) > _AGREEMENT * (n_pairs - tied_first - tied_second + tied_both))
