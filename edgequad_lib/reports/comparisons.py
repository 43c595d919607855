"""Comparisons between a run's configurations: over the splits, and over the subjects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.statistics import (
    ALPHA,
    Estimate,
    average_ranks,
    complete_block,
    corrected_t,
    holm,
    variation_shares,
    verdict,
)
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import aggregate
from edgequad_lib.reports.configurations import (
    UNDER_TEST,
    Study,
    atlas_names,
    fit_scores,
    named,
    studies,
    task_of_fits,
    without_small_sites,
)
from edgequad_lib.reports.formats import METRICS, listed
from edgequad_lib.reports.resamples import difference

#: With more configurations than this on one atlas, they are not all compared with each other.
MOST_RIVALS = 40
#: With fewer splits than this, the test over splits has an interval too wide to mean anything.
FEWEST_SPLITS = 3
COLUMNS = (
    *("dataset", "protocol", "family", "within", "subjects", "metric", "first", "second"),
    *("difference", "low", "high", "p", "p_holm", "units", "unit", "verdict"),
    *("resampled_difference", "resampled_low", "resampled_high"),
    *("resampled_p", "resampled_p_holm", "resampled_verdict", "first_fit"),
)
_COMPARED = ("auc", "accuracy", "mae", "r")
_PLACE = ["dataset", "protocol", "atlas", "parcels"]
_METHOD = ["connectivity", "model", "objective", "recipe", "options"]
_NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan, np.nan, 0)
#: A configuration's fits by seed, fold and split. A grid has many pairs, which pandas is slow for.
_BySplit = dict[tuple[Any, ...], dict[Any, Any]]


@dataclass(frozen=True)
class _Rival:
    """One side of a comparison: a configuration's name, its fits, and its rows of resamples."""

    name: str
    fits: _BySplit
    resampled: dict[str, Any]

    @property
    def first_fit(self) -> dict[Any, Any]:
        return next(iter(self.fits.values()))

    @property
    def has_folds(self) -> bool:
        return len({fold for _, fold, _ in self.fits}) > 1


@dataclass(frozen=True)
class Finding:
    """A row of :func:`compare` as a report gives it.

    Attributes
    ----------
    over_subjects, over_splits : Estimate
        The difference under each test, with its adjusted p-value.
    by_subjects : bool
        Whether the test over subjects decides.
    """

    over_subjects: Estimate
    over_splits: Estimate
    by_subjects: bool

    @classmethod
    def of(cls, comparison: Any) -> Self:
        """Read a row of :func:`compare`."""
        metric, units = METRICS[comparison["metric"]], comparison["units"]
        columns = ("difference", "low", "high", "p_holm")
        subjects, splits = (
            Estimate._make([*(comparison[prefix + column] for column in columns), units])
            for prefix in ("resampled_", "")
        )
        if units < FEWEST_SPLITS:
            splits = splits._replace(low=np.nan, high=np.nan)
        n_sites = units if comparison["unit"] == "site" else 0
        return cls(
            metric.clipped(subjects, difference=True),
            metric.clipped(splits, difference=True),
            subjects_decide(subjects, n_sites),
        )

    @property
    def estimate(self) -> Estimate:
        """The difference under the test that decides."""
        return self.over_subjects if self.by_subjects else self.over_splits


def subjects_decide(over_subjects: Estimate, n_held_out_sites: int) -> bool:
    """Tell whether the test over subjects gives the finding, and not the test over splits.

    It has more power, but only the test over held-out sites speaks of sites other than these.
    """
    return not np.isnan(over_subjects.p) and n_held_out_sites < FEWEST_SPLITS


def units_of(fits: pd.DataFrame) -> pd.Series:
    """Name what each fit is a repeat of: its held-out site, or else its split."""
    return fits["held_out"].where(fits["held_out"] != "", fits["split"])


def paired(
    first: pd.DataFrame, second: pd.DataFrame, metric: str = "auc", alpha: float = ALPHA
) -> Estimate:
    """Estimate the first configuration's score minus the second's, on the splits they share.

    Parameters
    ----------
    first, second : DataFrame
        Each one configuration's rows of :func:`~.configurations.fit_scores`.
    """
    return _over_splits(_by_split(first), _by_split(second), metric, alpha)


def _by_split(fits: pd.DataFrame) -> _BySplit:
    by_split = {(fit["seed"], fit["fold"], fit["split"]): fit for fit in fits.to_dict("records")}
    if len(by_split) < len(fits):
        raise ValueError("Two fits share a split. Pass the fits of one configuration.")
    return by_split


def _over_splits(first: _BySplit, second: _BySplit, metric: str, alpha: float = ALPHA) -> Estimate:
    """Test the mean difference, after averaging the repeats of each split or held-out site.

    Several seeds on one held-out site test the same subjects again. They make that site's
    difference less noisy, and add no degree of freedom.
    """
    gaps: dict[str, list[float]] = {}
    n_test = n_train = 0
    for key, fit in first.items():
        if key in second and np.isfinite(gap := fit[metric] - second[key][metric]):
            gaps.setdefault(fit["held_out"] or fit["split"], []).append(gap)
            n_test += fit["n"]
            n_train += min(fit["n_train"], second[key]["n_train"])
    means = [sum(repeats) / len(repeats) for repeats in gaps.values()]
    return corrected_t(means, n_test / max(n_train, 1), alpha)


def compare(run: Run) -> pd.DataFrame:
    """Compare configurations in pairs: by AUC and accuracy as fractions, or by MAE and r.

    There are four kinds of family, and no pair is in two. On one atlas, each configuration is set
    against the ``baseline``, which is the task's reference model; against the ``covariates`` alone;
    and against the other ``models`` that read scans. For one method, its ``atlases`` are set
    against each other. A run from ``reference.around`` has only the family ``reference``: its model
    against each other configuration on the same atlas.

    Returns
    -------
    DataFrame
        ``difference`` to ``verdict`` are the test over splits. The columns that begin with
        ``resampled`` are the test over subjects, and are empty unless both configurations have the
        same test parts. The limits are for 95%, and are not adjusted. ``p_holm`` and ``verdict``
        are adjusted within a family, for one metric and one kind of test subject. ``first_fit`` is
        the id of a fit of the first configuration.
    """
    rows, resamples = [], aggregate(run, "resamples")
    for subjects in ("test", "ood"):
        fits = without_small_sites(fit_scores(run, subjects))
        if (fits := fits[~fits["shuffled"]]).empty:
            continue
        fits = named(fits, ignore=_PLACE)
        resampled = _by_configuration(resamples[resamples["subjects"] == subjects])
        for (dataset, protocol), of_study in fits.groupby(_PLACE[:2], sort=False):
            metrics = [name for name in task_of_fits(of_study).metrics if name in _COMPARED]
            for family, within, pairs in _families(of_study, resampled):
                for metric in metrics:
                    where = dataset, protocol, family, within, subjects, metric
                    rows += [(*where, *row) for row in _tested(pairs, metric)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _by_configuration(resamples: pd.DataFrame) -> dict[tuple[str, ...], dict[str, Any]]:
    found: dict[tuple[str, ...], dict[str, Any]] = {}
    for row in resamples.to_dict("records"):
        found.setdefault(tuple(row[name] for name in CONFIGURATION), {})[row["metric"]] = row
    return found


def _families(
    fits: pd.DataFrame, resampled: dict[tuple[str, ...], dict[str, Any]]
) -> Iterator[tuple[str, str, list[tuple[_Rival, _Rival]]]]:
    """Yield each family of one dataset and protocol, what it holds fixed, and its pairs."""
    fits = fits.assign(place=atlas_names, is_reference=fits["usual_baseline"] & fits["reads_scans"])
    by_atlas: dict[str, list[_Rival]] = {}
    by_method: dict[tuple[str, ...], list[_Rival]] = {}
    for key, rows in fits.groupby(list(CONFIGURATION), sort=False):
        rival = _Rival(rows["name"].iloc[0], _by_split(rows), resampled.get(key, {}))
        by_atlas.setdefault(rival.first_fit["place"], []).append(rival)
        if rival.first_fit["reads_scans"]:
            by_method.setdefault(tuple(rival.first_fit[n] for n in _METHOD), []).append(rival)
    if UNDER_TEST in fits:
        yield "reference", listed(by_atlas), _against_each(list(by_atlas.values()))
        return
    for atlas, rivals in by_atlas.items():
        references = [one for one in rivals if one.first_fit["is_reference"]]
        others = [one for one in rivals if not one.first_fit["is_reference"]]
        blind = [one for one in rivals if not one.first_fit["reads_scans"]]
        of_scans = [one for one in others if one.first_fit["reads_scans"]]
        constant = [one for one in blind if not one.first_fit["covariates"]]
        yield "baseline", atlas, [(a, b) for a in [*of_scans, *constant] for b in references]
        yield "covariates", atlas, [(a, b) for a in rivals for b in blind if _adds_scans(a, b)]
        if len(of_scans) <= MOST_RIVALS:
            yield "models", atlas, list(combinations(of_scans, 2))
    for rivals in by_method.values():
        atlases = [_Rival(one.first_fit["place"], one.fits, one.resampled) for one in rivals]
        yield "atlases", rivals[0].name, list(combinations(atlases, 2))


def _against_each(by_atlas: list[list[_Rival]]) -> list[tuple[_Rival, _Rival]]:
    """Pair the model under test with each other configuration on its atlas."""
    pairs = []
    for rivals in by_atlas:
        where = f", {rivals[0].first_fit['place']}" if len(by_atlas) > 1 else ""
        own = [replace(one, name=one.name + where) for one in rivals if one.first_fit[UNDER_TEST]]
        pairs += [(a, b) for a in own for b in rivals if not b.first_fit[UNDER_TEST]]

    def pairing(one: _Rival) -> set[str]:
        return {row["pairing"] for row in one.resampled.values()}

    # One adjustment must cover the whole table, so every row gets the same test.
    if all(pairing(a) & pairing(b) for a, b in pairs):
        return pairs
    return [(replace(a, resampled={}), b) for a, b in pairs]


def _adds_scans(first: _Rival, second: _Rival) -> bool:
    """Whether the first reads scans, either in place of the second's covariates or beside them."""
    ours, theirs = first.first_fit, second.first_fit
    same_columns = set(ours["covariates"].split("+")) == set(theirs["covariates"].split("+"))
    comparable = same_columns or not ours["with_covariates"]
    return bool(ours["reads_scans"] and theirs["covariates"] and comparable)


def _tested(pairs: list[tuple[_Rival, _Rival]], metric: str) -> Iterator[tuple[Any, ...]]:
    """Yield the columns from ``first`` onwards, for the pairs that can be compared."""
    found = []
    for a, b in pairs:
        over_splits, over_subjects = _over_splits(a.fits, b.fits, metric), _NO_ESTIMATE
        # The r of a few subjects says nothing of that of all, unless they make up a site.
        if metric == "r" and a.has_folds and not a.first_fit["held_out"]:
            over_splits = _NO_ESTIMATE
        if metric in a.resampled and metric in b.resampled:
            over_subjects = difference(a.resampled[metric], b.resampled[metric])
        if over_splits.units or over_subjects.units:
            found.append((a, b, over_splits, over_subjects))
    adjusted = holm([row[2].p for row in found]), holm([row[3].p for row in found])
    for (a, b, splits, subjects), p_splits, p_subjects in zip(found, *adjusted, strict=True):
        unit = "site" if a.first_fit["held_out"] else "split"
        finding = "" if np.isnan(p_subjects) else verdict(subjects.mean, p_subjects)
        yield (
            *(a.name, b.name, *splits[:4], p_splits, splits.units, unit),
            *(verdict(splits.mean, p_splits), *subjects[:4], p_subjects, finding),
            a.first_fit["fit_id"],
        )


def rank_table(run: Run) -> pd.DataFrame:
    """Return each method's mean score and average rank over the atlases, as in EdgeQuad's Table 3.

    The score is the task's headline metric, under ``site-holdout`` on the unseen sites. Only
    methods, atlases and splits that form a complete block take part, and a fit that did not learn
    counts as missing.
    """
    tables = []
    for study in studies(run):
        metric, fits = study.task.headline, _levels(study)
        block = complete_block(
            fits[fits["not_learned"] == ""], ["method", "atlas", "split"], metric
        )
        if len(block) and len(means := block.pivot_table(metric, "method", "atlas")) > 1:
            ranks = average_ranks(means if study.task.higher_is_better else -means)
            table = pd.DataFrame({metric: means.mean(axis=1), "rank": ranks}).sort_values("rank")
            where = {"dataset": study.dataset, "protocol": study.protocol}
            sizes = {"atlases": means.shape[1], "splits": block["split"].nunique()}
            tables.append(pd.DataFrame({**where, **table.reset_index(), **sizes}))
    empty = pd.DataFrame(columns=["dataset", "protocol", "method", "rank", "atlases", "splits"])
    return pd.concat(tables) if tables else empty


def share_table(run: Run) -> pd.DataFrame:
    """Return the share of the variation in the headline score that each factor accounts for."""
    rows, factors = [], ["atlas", "estimator", "model", "split"]
    for study in studies(run):
        metric, fits = study.task.headline, _levels(study)
        block = complete_block(fits[~fits["baseline"] & ~fits["with_covariates"]], factors, metric)
        if len(varied := [factor for factor in factors if block[factor].nunique() > 1]) > 1:
            for factor, share in variation_shares(block, varied, metric).items():
                levels = block[factor].nunique() if factor in block else np.nan
                rows.append((study.dataset, study.protocol, factor, levels, share))
    return pd.DataFrame(rows, columns=["dataset", "protocol", "factor", "levels", "share"])


def _levels(study: Study) -> pd.DataFrame:
    """Return the fits that read scans, with their levels of the factors of ranks and shares."""
    fits = named(without_small_sites(study.fits), ignore=_PLACE)
    # Atlases may lack different subjects, so a split is known by its site, or its seed and fold.
    numbered = fits["seed"].astype(str) + "/" + fits["fold"].astype(str)
    levels = fits.assign(
        method=fits["name"],
        atlas=atlas_names,
        estimator=fits["connectivity"],
        model=fits["model"].str.cat(fits[_METHOD[2:]], sep=" "),
        split=fits["held_out"].where(fits["held_out"] != "", numbered),
    )
    return levels[fits["reads_scans"] & ~fits["shuffled"]]


def control_table(run: Run) -> pd.DataFrame:
    """Return the test AUC, or r, of each configuration that was trained on shuffled labels.

    Its interval should cover chance. If it lies above, something other than training has told the
    model about the test labels.
    """
    rows = []
    for study in studies(run):
        name, fits = study.task.monitored, without_small_sites(study.fits)
        chance = METRICS[name].chance or 0
        for label, shuffled in fits[fits["shuffled"]].groupby("name", sort=False):
            gap = paired(shuffled, shuffled.assign(**{name: chance}), name)
            scores = dict(zip((name, "low", "high"), chance + np.array(gap[:3]), strict=True))
            finding = {"p": gap.p, "units": gap.units, "against chance": verdict(gap.mean, gap.p)}
            where = {"dataset": study.dataset, "protocol": study.protocol, "name": label}
            rows.append(where | scores | finding)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["dataset", "protocol", "name"])
