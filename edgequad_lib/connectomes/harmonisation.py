"""Two steps that remove unwanted variation from the edges: ComBat, and confound regression.

Both are fitted on the training subjects alone, and neither is shown the target. So they also remove
whatever part of a true effect goes with the site or the confound.

An edge that a subject lacks is NaN here. It takes no part in the fit, and stays NaN.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from edgequad_lib.encoding import check_columns, design, levels_of
from edgequad_lib.errors import InputError

#: What a representation's steps have learned. These arrays are all that is stored of it.
Learned = dict[str, np.ndarray]


class ComBat:
    """Remove each site's shift and scale from every edge, with empirical Bayes shrinkage.

    This is parametric ComBat without covariates, and on the training subjects it gives what the
    neuroCombat package does. A site that had fewer than two training subjects, or none, is left as
    it is: estimating its effect from the subjects being scored would make each one's prediction
    depend on the others.
    """

    learns = "The sites' effects"

    def check(self, subjects: pd.DataFrame) -> None:
        """Refuse subjects among whom there are no sites to compare."""
        if "site" not in subjects or (subjects["site"].value_counts() > 1).sum() < 2:
            raise InputError(
                "harmonize=combat needs at least two sites with two training subjects each, and "
                "cannot be used to predict the site. Name the site_column, or drop harmonize."
            )

    def fit(self, matrices: np.ndarray, subjects: pd.DataFrame) -> Learned:
        rows, columns = np.triu_indices(matrices.shape[1])
        by_site = {
            site: matrices[positions][:, rows, columns]
            for site, positions in subjects.groupby("site", observed=True).indices.items()
            if len(positions) > 1
        }
        if not by_site:
            return {}
        sizes, means, variances = map(np.array, zip(*map(_moments, by_site.values()), strict=True))
        sizes[sizes < 2] = 0
        weights = sizes / np.maximum(sizes.sum(axis=0), 1)
        grand_mean = (weights * means).sum(axis=0)
        pooled_sd = np.sqrt((weights * variances).sum(axis=0))
        learned = {}
        for site, size, mean, variance in zip(by_site, sizes, means, variances, strict=True):
            varies = (pooled_sd > 1e-6) & (size > 0)  # a correlation's diagonal does not
            shift, spread = _shrunk_site_effects(
                (mean - grand_mean)[varies] / pooled_sd[varies],
                variance[varies] / pooled_sd[varies] ** 2,
                size[varies],
            )
            # The adjustment is affine in each edge, so two arrays describe it.
            gain, offset = np.ones_like(mean), np.zeros_like(mean)
            gain[varies] = spread**-0.5
            site_mean = grand_mean[varies] + shift * pooled_sd[varies]
            offset[varies] = grand_mean[varies] - gain[varies] * site_mean
            learned[f"combat/{site}"] = np.array([gain, offset], dtype=np.float32)
        return learned

    def transform(
        self, matrices: np.ndarray, subjects: pd.DataFrame, learned: Learned
    ) -> np.ndarray:
        if "site" not in subjects:
            raise InputError(
                "harmonize=combat needs each subject's site. Pass the subjects' table."
            )
        for site, positions in subjects.groupby("site", observed=True).indices.items():
            if f"combat/{site}" in learned:
                gain, offset = (_symmetric(t, matrices.shape[1]) for t in learned[f"combat/{site}"])
                matrices[positions] = matrices[positions] * gain + offset
        return matrices

    def levels(self, learned: Learned) -> dict[str, list[str]]:
        """Return the sites whose effects were learned."""
        return {"site": _after("combat/", learned)}


def _moments(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return how many subjects have each edge, and its mean and variance among them."""
    counts = np.isfinite(edges).sum(axis=0)
    means = np.nansum(edges, axis=0, dtype=np.float64) / np.maximum(counts, 1)
    return counts, means, np.nansum((edges - means) ** 2, axis=0) / np.maximum(counts, 1)


def _shrunk_site_effects(
    means: np.ndarray, variances: np.ndarray, n_subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink one site's standardised mean and variance of each edge towards those of all edges.

    The means have a normal prior and the variances an inverse gamma one, both matched to the
    moments over the edges. Each posterior mean depends on the other, so the two are iterated.
    """
    squares = n_subjects * variances
    spread = squares / (n_subjects - 1)
    if len(means) < 2 or np.ptp(spread) == 0:  # nothing to learn a prior from
        return means, np.where(spread > 0, spread, 1)
    prior_mean, prior_variance = means.mean(), means.var(ddof=1)
    shape = 2 + spread.mean() ** 2 / spread.var(ddof=1)
    rate = spread.mean() * (shape - 1)
    for _ in range(100):
        trust = n_subjects * prior_variance / (n_subjects * prior_variance + spread)
        shift = trust * means + (1 - trust) * prior_mean
        residual = squares + n_subjects * (means - shift) ** 2
        previous, spread = spread, (residual / 2 + rate) / (n_subjects / 2 + shape - 1)
        if np.allclose(spread, previous, rtol=1e-6):
            break
    return shift, spread


@dataclass(frozen=True)
class Deconfound:
    """Subtract from every edge its least-squares fit on some columns of the subjects' table.

    A column of text counts as one indicator for each of its values. A missing value, or one that
    training never saw, counts as the training average. The mean connectome stays in the matrices.
    """

    columns: tuple[str, ...]
    learns = "The confounds' effects"

    @classmethod
    def of(cls, text: str) -> Self:
        """Read ``"age+sex+motion"``."""
        return cls(tuple(dict.fromkeys(name.strip() for name in text.split("+") if name.strip())))

    def check(self, subjects: pd.DataFrame) -> None:
        """Refuse a column that is absent, empty, or as good as an id."""
        check_columns(subjects, self.columns, "deconfound")

    def fit(self, matrices: np.ndarray, subjects: pd.DataFrame) -> Learned:
        confounds = design(subjects, levels_of(subjects, self.columns))
        means = confounds.mean().fillna(0)
        centred = (confounds - means).fillna(0).to_numpy()
        entries = matrices.reshape(len(matrices), -1)
        slopes = _slopes(centred, entries)
        # Edges that the same subjects lack share a fit on the other subjects.
        with_gaps = np.flatnonzero(np.isnan(slopes[0]))
        patterns, pattern_of = np.unique(
            np.isfinite(entries[:, with_gaps]), axis=1, return_inverse=True
        )
        for number, present in enumerate(patterns.T):
            edges = with_gaps[pattern_of.ravel() == number]
            slopes[:, edges] = 0
            if present.sum() > len(means) + 1:
                own = centred[present] - centred[present].mean(axis=0)
                slopes[:, edges] = _slopes(own, entries[np.ix_(present, edges)])
        learned = {}
        for (name, level), mean, slope in zip(confounds, means, slopes, strict=True):
            learned[f"deconfound/{name}/slope/{level}"] = slope.reshape(matrices.shape[1:])
            learned[f"deconfound/{name}/mean/{level}"] = np.array([mean])
        return learned

    def transform(
        self, matrices: np.ndarray, subjects: pd.DataFrame, learned: Learned
    ) -> np.ndarray:
        for (name, level), values in design(subjects, self.levels(learned)).items():
            departure = (values - learned[f"deconfound/{name}/mean/{level}"][0]).fillna(0)
            slope = learned[f"deconfound/{name}/slope/{level}"]
            matrices -= departure.to_numpy(np.float32)[:, None, None] * slope
        return matrices

    def levels(self, learned: Learned) -> dict[str, list[str]]:
        """Return the levels that each column had in training."""
        return {name: _after(f"deconfound/{name}/slope/", learned) for name in self.columns}


def _slopes(centred: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the (n_confounds, n_edges) least-squares slopes on centred confounds."""
    spread = centred.std(axis=0)
    scale = np.where(spread > 1e-12, spread, 1)
    solver = np.linalg.pinv(centred * (spread > 1e-12) / scale, rcond=1e-8) / scale[:, None]
    # The mean is taken off first, because float32 would let it leak into the slopes.
    return solver.astype(np.float32) @ (edges - edges.mean(axis=0))


def _after(prefix: str, learned: Learned) -> list[str]:
    """Return what follows the prefix in the names of the learned arrays, where anything does."""
    return sorted(
        filter(None, (key.removeprefix(prefix) for key in learned if key.startswith(prefix)))
    )


def _symmetric(triangle: np.ndarray, n_regions: int) -> np.ndarray:
    """Return the matrix whose upper triangle, with the diagonal, is given."""
    rows, columns = np.triu_indices(n_regions)
    matrix = np.empty((n_regions, n_regions), dtype=triangle.dtype)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix
