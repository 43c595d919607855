"""What is kept out of a published folder, so that no subject's label follows from it.

The reader is taken to know the subjects' ids and sites, the seeds and this code, but not the scans.
Every rule reads only the tables, so it also applies to what an earlier version published.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import gammaln

from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import COHORT, among
from edgequad_lib.reports.aggregates import COLUMNS
from edgequad_lib.reports.formats import METRICS

Tables = dict[str, pd.DataFrame]
#: A known set of subjects is described only if it is this large, and has more than one outcome.
FEWEST_DESCRIBED = 5
#: With fewer than 2 to this power ways to deal out the labels, all of them could be tried.
SEARCHABLE_BITS = 80
#: Under these protocols, who is in a test part cannot be worked out without the labels.
_STRATIFIED = ("random", "kfold")
_STUDY = ["dataset", "protocol"]
#: What training made of a fit's subjects, which can hint at the ones that were left out.
_OF_TRAINING = [
    *("not_learned", "chosen", "n_train", "n_validation", "n_weights", "epochs", "best_epoch"),
    *("seconds", "cpu_seconds"),
]


def without_splits(tables: Tables) -> Tables:
    """Drop the splits, and name each by its place in the protocol instead of by its hash.

    Splits are stratified by label with a published seed, so they determine the labels, and their
    hashes would confirm a guess. The names still tell which fits can be compared in pairs.
    """
    fits = tables["fits"].sort_values(["seed", "fold", "atlas"], kind="stable")
    hashed = fits[fits["split"].str.fullmatch("[0-9a-f]{16}")].drop_duplicates(["dataset", "split"])
    names: dict[tuple[str, str], str] = {}
    taken: set[tuple[str, str]] = set()
    for fit in hashed.to_dict("records"):
        name = "{protocol}/{seed}/{fold}/{n_test}of{n_subjects}".format_map(fit)
        while (fit["dataset"], name) in taken:  # two atlases lack different subjects
            name += "+"
        taken.add((fit["dataset"], name))
        names[fit["dataset"], fit["split"]] = name
    keys = tables["fits"][["dataset", "split"]].itertuples(index=False, name=None)
    renamed = tables["fits"].assign(split=[names.get(key, key[1]) for key in keys])
    return tables | {"fits": renamed, "splits": tables["splits"].iloc[:0]}


def concealed(tables: Tables) -> tuple[Tables, list[str]]:
    """Return the tables without what tells of single subjects, and a sentence for each omission."""
    tables, fits = dict(tables), tables["fits"]
    small, telling = (_cohorts(tables["cohorts"], test) for test in (_is_small, _has_telling_site))
    exposed = _exposed_studies(fits, tables["scores"], telling)

    def drop(name: str, others: pd.DataFrame) -> None:
        tables[name] = tables[name][~among(tables[name], others, list(others))]

    drop("resamples", small)
    tables["cohorts"] = _margins_only(tables["cohorts"], telling)
    drop("sites", telling)
    # The bins of a model of the covariates are sites, or sexes.
    drop("calibration", pd.DataFrame({"connectivity": ["none"]}))
    for name in ("resamples", "learning_curve"):
        drop(name, exposed)
    tables["scores"] = _blanked(tables["scores"], among(tables["scores"], exposed, _STUDY))
    # The held-out sites' classes together would give away those of the other sites.
    by_site = among(tables["pooled"], exposed, _STUDY) & (tables["pooled"]["part"] != "test")
    tables["pooled"] = _blanked(tables["pooled"], by_site)
    tables["fits"] = _mixed_up(fits, among(fits, exposed, _STUDY))

    reasons = {
        "the resamples, and so the intervals, since its labels could be found by trial": small,
        "the classes and scores by site, since a site is tiny or has nearly one class": telling,
        "the scores of each fold, and the intervals, since they tell of single subjects": exposed,
    }
    return tables, [
        f"Left out for {dataset}: {reason}."
        for reason, cohorts in reasons.items()
        for dataset in cohorts["dataset"].unique()
    ]


def _cohorts(counts: pd.DataFrame, test: Callable[[pd.DataFrame], bool]) -> pd.DataFrame:
    """Return the cohorts whose counts by site and class meet a test."""
    found = [key for key, rows in counts.groupby(list(COHORT)) if test(rows)]
    return pd.DataFrame(found, columns=list(COHORT))


def _is_small(counts: pd.DataFrame) -> bool:
    """Whether the ways to deal out each site's labels are few. A target counts as one bit."""
    if (labelled := counts[counts["label"] != ""]).empty:
        return bool(counts["n"].sum() < SEARCHABLE_BITS)
    sizes = labelled["n"].astype(int)
    ways = gammaln(sizes.groupby(labelled["site"]).sum() + 1).sum() - gammaln(sizes + 1).sum()
    return bool(ways / np.log(2) < SEARCHABLE_BITS)


def _has_telling_site(counts: pd.DataFrame) -> bool:
    """Whether a site is tiny, or has at most one subject outside its largest class."""
    if (counts["site"] == "").any():  # it was found to have one before
        return True
    sizes, largest = counts.groupby("site")["n"].sum(), counts.groupby("site")["n"].max()
    lopsided = (sizes - largest <= 1) & (counts["label"] != "").any()
    return len(sizes) > 1 and bool(((sizes < FEWEST_DESCRIBED) | lopsided).any())


def _margins_only(counts: pd.DataFrame, cohorts: pd.DataFrame) -> pd.DataFrame:
    """Give some cohorts' subjects by site and by class, but not by both.

    Hiding one site would not do, since the others' counts and the totals give it back.
    """
    chosen = among(counts, cohorts, COHORT)
    margins = [
        counts[chosen & (counts[kept] != "")]
        .groupby([*COHORT, kept], as_index=False)["n"]
        .sum()
        .assign(**{other: ""})
        for kept, other in [("site", "label"), ("label", "site")]
    ]
    return pd.concat([counts[~chosen], *margins], ignore_index=True)[list(COLUMNS["cohorts"])]


def _exposed_studies(
    fits: pd.DataFrame, scores: pd.DataFrame, telling: pd.DataFrame
) -> pd.DataFrame:
    """Return each dataset and protocol under which a fit's scores tell of single subjects.

    Scores give the number of each class in a test part. That is harmless, unless the part is one
    or two subjects, or its members are known and are few or all alike, or there are so many known
    parts that their counts could be solved for the labels.
    """
    tests = scores[scores["part"].isin(["test", "test-ood"])].drop(columns="split", errors="ignore")
    tests = tests.merge(fits[["fit_id", "split", "held_out", "n_classes", "n_subjects"]])
    missing = tests.reindex(columns=["sensitivity", "specificity", "r2"]).isna()
    alike = missing["r2"].where(
        tests["n_classes"] == 0,
        missing["specificity"] | (missing["sensitivity"] & (tests["n_classes"] == 2)),
    )
    is_site = tests["held_out"] != ""
    n_parts = tests.groupby(_STUDY)["split"].transform("nunique")
    solvable = ~is_site & (n_parts > np.maximum(10, tests["n_subjects"] / 10))
    tells = alike | solvable | (tests["n"] < FEWEST_DESCRIBED)
    tells |= is_site & among(tests, telling, COHORT)
    known = ~tests["protocol"].isin(_STRATIFIED)
    return tests.loc[(tests["n"] <= 2) | (known & tells), _STUDY].drop_duplicates()


def _blanked(table: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    return table.assign(**{name: table[name].mask(rows) for name in METRICS if name in table})


def _mixed_up(fits: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    """Sort what training made of each configuration's fits, so that it belongs to no fold."""
    fits = fits.reset_index(drop=True)
    rows = fits[chosen.to_numpy()]
    places = rows.sort_values([*CONFIGURATION, "seed", "fold"]).index
    values = rows.sort_values([*CONFIGURATION, *_OF_TRAINING])
    for column in _OF_TRAINING:
        fits.loc[places, column] = values[column].to_numpy()
    return fits
