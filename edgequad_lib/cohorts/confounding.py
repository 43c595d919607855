"""The audit's tests of what else goes with the outcome: site, motion, and missing data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.stats import kruskal, permutation_test, random_table, spearmanr

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.errors import some

ALPHA = 0.05
_SMALLEST_SITE = 5
_SCANNER = (
    "A model can score by recognising the scanner; compare with confounds, or hold out sites."
)
_MOVEMENT = (
    "and motion changes connectivity. Compare with confounds, the model that sees no brain data."
)


class Finding(NamedTuple):
    """One line of the audit, and the warnings that go with it."""

    fact: str
    warnings: list[str]


def check_sites(cohort: Cohort, counts: pd.DataFrame) -> Finding:
    """Test whether the site predicts the outcome. ``counts`` has subjects by site and class."""
    if len(counts) == 1:
        return Finding(f"one ({counts.index[0]})", [])
    sizes = counts.sum(axis=1)
    fact = f"{len(counts)}, with {sizes.min()} to {sizes.max()} subjects each"
    warnings = []
    if cohort.targets is not None and np.isfinite(cohort.targets).all():
        outcome = cohort.target_column
        (share,), p = associations(cohort.targets[:, None], cohort.subjects["site"])
        how = f"the sites' means explain {share:.0%} of its variance"
    elif counts.shape[1] > 1:
        outcome, table = "the label", counts.to_numpy()
        p = _independence(table)
        with_site = table.max(axis=1).sum() / table.sum()
        without_site = table.sum(axis=0).max() / table.sum()
        how = (
            f"guessing each site's commonest class is right for {with_site:.0%} of subjects, "
            f"against {without_site:.0%} without the site"
        )
        if with_site - without_site < 0.05:  # one class is the commonest nearly everywhere
            shares = counts.div(counts.sum(axis=1), axis=0)
            name = (shares.max() - shares.min()).idxmax()
            how = (
                f"the share of {name} ranges from {shares[name].min():.0%} to "
                f"{shares[name].max():.0%} over the sites"
            )
        if single := list(counts.index[(table > 0).sum(axis=1) == 1]):
            warnings.append(f"Sites with one class only, where AUC is undefined: {some(single)}.")
    else:
        return Finding(fact, [])
    if p < ALPHA:
        warnings.insert(0, f"Site predicts {outcome} ({_p(p)}): {how}. {_SCANNER}")
    verdict = "predicts" if p < ALPHA else "is not shown to predict"
    return Finding(f"{fact}; site {verdict} {outcome} ({_p(p)})", warnings)


def check_motion(cohort: Cohort) -> Finding:
    """Test whether motion, or the lack of a value for it, goes with the outcome."""
    motion = cohort.subjects["motion"]
    known = motion.notna().to_numpy()
    warnings = []
    if cohort.classes:
        labels = cohort.subjects["label"]
        by_class = {name: motion[known & (labels == name)] for name in cohort.classes}
        by_class = {name: values for name, values in by_class.items() if len(values)}
        means = ", ".join(f"{name} {values.mean():.3f}" for name, values in by_class.items())
        if len(by_class) > 1 and motion.nunique() > 1:
            p = kruskal(*by_class.values()).pvalue
            if p < ALPHA:
                warnings.append(f"Motion differs by class ({_p(p)}), {_MOVEMENT}")
    else:
        means = f"{motion.mean():.3f}"
        target = cohort.target_column
        if target and motion.nunique() > 2 and "motion" in cohort.subjects_without_outcome:
            rho, p = spearmanr(motion, cohort.targets, nan_policy="omit")
            if p < ALPHA:
                warnings.append(f"Motion goes with {target} (ρ = {rho:.2f}, {_p(p)}), {_MOVEMENT}")
    fact = f"mean framewise displacement in mm: {means}"
    if not known.all():
        fact += f"; unknown for {np.sum(~known)}"
    for what, _, evidence in _uneven_marks(
        ~known[:, None], cohort, [cohort.target_column or "label", "site"]
    ):
        warnings.append(
            f"Missing motion goes with {what}: it is unknown {evidence}. Motion cannot be "
            "controlled evenly, and max_motion would leave out some subjects more than others."
        )
    return Finding(fact, warnings)


def check_flat_regions(cohort: Cohort, flat: np.ndarray, regions: tuple[str, ...]) -> list[str]:
    """Warn if regions without signal, marked in ``flat``, go with the site.

    Those that go with the outcome were left out for everybody when the cohort was loaded.
    """
    marks = np.column_stack([flat, flat.any(axis=1)])
    subjects = [*(f"region {name} is" for name in regions), "some region is"]
    return [
        f"Flat (missing) regions go with {what}: {subjects[column]} flat {evidence}. Their edges "
        "are 0, which is one more way to recognise that site. To leave those subjects out, use "
        "the data option max_flat."
        for what, column, evidence in _uneven_marks(marks, cohort, ["site"])
    ]


def _uneven_marks(
    marks: np.ndarray, cohort: Cohort, names: list[str]
) -> Iterator[tuple[str, int, str]]:
    """Test (n_subjects, n_columns) yes-or-no marks against the named outcome or site.

    For each that they go with, yield its name, the column that does so most, and the evidence.
    """
    for name in names:
        values = cohort.subjects[name]
        tested = values.notna()
        if name == "site":  # one gap at a site of one subject is no pattern
            tested &= values.map(values.value_counts()) >= _SMALLEST_SITE
        values, rows = values[tested], marks[tested.to_numpy()]
        columns = np.flatnonzero(rows.any(axis=0) & ~rows.all(axis=0))
        if not len(columns) or values.nunique() < 2:
            continue
        shares, p = associations(rows[:, columns].astype(float), values)
        strongest = shares.argmax()
        if p >= ALPHA:
            continue
        marked = pd.Series(rows[:, columns[strongest]], values.index)
        if name == cohort.target_column:
            means = values[marked].mean(), values[~marked].mean()
            evidence = (
                f"in {marked.sum()} subjects, whose mean is {means[0]:.3g} against {means[1]:.3g}"
            )
        else:
            most = marked.groupby(values).mean().idxmax()
            there, elsewhere = marked[values == most], marked[values != most]
            evidence = (
                f"in {there.sum()} of {len(there)} ({most}) against "
                f"{elsewhere.sum()} of {len(elsewhere)} others"
            )
        title = {"label": "the class", "site": "the site"}.get(name, name)
        yield f"{title} ({_p(p)})", int(columns[strongest]), evidence


def associations(values: np.ndarray, predictor: pd.Series) -> tuple[np.ndarray, float]:
    """Test whether a category, or a number, explains any column of ``values``.

    Returns
    -------
    shares : ndarray of shape (n_columns,)
        The share of each column's variance that is explained (R²).
    p : float
        From a permutation test of the largest R², which allows for the number of columns.
    """
    design = predictor.to_frame() if predictor.dtype.kind == "f" else pd.get_dummies(predictor)
    basis = orth(design.to_numpy(float) - design.to_numpy(float).mean(axis=0))
    centred = values - values.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-12)

    def explained(rows: np.ndarray) -> np.ndarray:
        return np.square(basis[rows].T @ centred).sum(axis=0)

    rows = np.arange(len(values))
    test = permutation_test(
        (rows,),
        lambda order: explained(order).max().round(9),  # rounded, so that ties are ties
        permutation_type="pairings",
        alternative="greater",
        n_resamples=1999,
        random_state=0,
    )
    return explained(rows).round(9), float(test.pvalue)


def _independence(table: np.ndarray) -> float:
    """Return the p-value of a chi-squared test, by Monte Carlo because sites can be small."""
    null = random_table(table.sum(axis=1), table.sum(axis=0), seed=0)
    tables = np.concatenate([table[None], null.rvs(1999)])
    statistics = (np.square(tables - null.mean()) / null.mean()).sum(axis=(1, 2))
    return float(np.mean(statistics >= statistics[0] - 1e-9))


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
