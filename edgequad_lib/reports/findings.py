"""The opening of a report: what was predicted, in whom, which model did best, and how surely."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.statistics import ALPHA, NO_DIFFERENCE, Estimate
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import count_sites, sizes_by, study_counts
from edgequad_lib.reports.comparisons import Finding
from edgequad_lib.reports.configurations import (
    UNDER_TEST,
    Study,
    is_pooled,
    is_withheld,
    without_small_sites,
)
from edgequad_lib.reports.formats import METRICS, Metric, counted, listed, span
from edgequad_lib.reports.subgroups import Predictions
from edgequad_lib.reports.summary import choice_sentences, own_scores, within_site_scores

#: If the site alone scores this much, the findings begin with the score within sites.
_SITE_PREDICTS = {"auc": 0.55, "r": 0.2}


def _candidates(study: Study) -> pd.DataFrame:
    """Return the fits that read scans and were trained on the true targets.

    Those that read the covariates too answer another question, and count only if there is no other.
    """
    fits = study.fits[study.fits["reads_scans"] & ~study.fits["shuffled"]]
    if UNDER_TEST in fits:
        fits = fits[fits[UNDER_TEST]]
    scans_alone = ~fits["with_covariates"]
    return fits[scans_alone] if scans_alone.any() else fits


def contenders(study: Study) -> list[str]:
    """Name the configurations that read scans and learned in most of their fits, the best first."""
    fits = _candidates(study)
    learned = (fits["not_learned"] == "").groupby(fits["name"]).mean() > 0.5
    return [name for name in study.ranking.index if learned.get(name, False)]


def leading(study: Study) -> str | None:
    """Name the best contender that was asked for, or else the reference; None if none learned."""
    names, baselines = contenders(study), set(study.fits.loc[study.fits["baseline"], "name"])
    return min(names, key=lambda name: name in baselines, default=None)


def reference_name(study: Study) -> str:
    """Name the reference model in full."""
    return f"tangent {study.task.reference} regression"


def findings(run: Run, study: Study, comparisons: pd.DataFrame) -> list[str]:
    """Return a study's findings, as a few short paragraphs."""
    if (name := leading(study)) is None:
        none = "No model that reads connectivity learned in most of its fits, so none is ranked."
        return [_question(run, study), none]
    compared = comparisons[
        (comparisons["metric"] == study.task.headline) & (comparisons["subjects"] == study.subjects)
    ].merge(study.fits[["fit_id", "name"]], left_on="first_fit", right_on="fit_id")
    # If the reference beat what was asked for, both are put to the test.
    tested = dict.fromkeys([contenders(study)[0], name])
    comparisons_made = [
        *(sentence for one in tested for sentence in _against(study, compared, one)),
        *_added_to_covariates(study, compared, name),
        *_against_each(study, compared, name),
    ]
    paragraphs = [
        _question(run, study),
        " ".join(
            [*_best(run, study, name), *choice_sentences(study.fits[study.fits["name"] == name])]
        ),
        " ".join(dict.fromkeys(comparisons_made)),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def main_study(study: Study, others: Iterable[Study]) -> Study:
    """Return the study whose findings cover this one: itself, unless it holds out cohorts.

    Held-out cohorts then follow the headline of the same model under another protocol.
    """
    if not study.holds_out_cohorts:
        return study
    alike = (one for one in others if one.dataset == study.dataset and not one.holds_out_cohorts)
    return next((one for one in alike if leading(one) in study.ranking.index), study)


def held_out_cohorts(run: Run, study: Study, name: str) -> str:
    """Give a configuration's score in each cohort that was held out."""
    tested, metric = Predictions.of(run, study, name), study.metric
    cohorts, scores = tested.subjects["held_out"], []
    for cohort in sorted(set(cohorts)):
        score = tested.score(study.task.headline, (cohorts == cohort).to_numpy())
        scores.append(f"{_with_interval(metric, *score[:3])} in {cohort}")
    return (
        f"With each cohort held out of training in turn, the {metric.name} of {_spoken(name)} was "
        f"{listed(scores)}."
    )


def _spoken(name: str) -> str:
    """Write ``ridge, alpha=1`` as ``ridge (alpha=1)``, which a sentence can hold."""
    model, _, settings = name.partition(", ")
    return f"{model} ({settings})" if settings and "(" not in model else name


def _question(run: Run, study: Study) -> str:
    first, counts = study.fits.iloc[0], study_counts(run, study.fits)
    classes = sorted(set(counts["label"]) - {""}, key=lambda name: name != first["positive"])
    if first["target"]:
        task = f"predict {first['target']}"
    elif len(classes) == 2:
        task = f"tell {classes[0]} from {classes[1]}"
    else:
        task = f"tell apart {listed(classes) if classes else 'the classes'}"
    kind = "simulated subjects" if first["simulated"] else "subjects"
    n_sites = count_sites(run, study.fits)
    sites = f" from {n_sites} sites" if n_sites > 1 else ""
    each = study.fits.groupby("name")
    folds, n_seeds = each["fold"].nunique().max(), each["seed"].nunique().max()
    repeated = f", repeated with {n_seeds} seeds" if n_seeds > 1 else ""
    how = {
        "random": f"on {counted(each.size().max(), 'random split')}",
        "given": f"on {counted(each.size().max(), 'split')} read from a file",
        "kfold": f"by {folds}-fold cross-validation{repeated}",
        "leave-site-out": f"on each site in turn, after training on the others{repeated}",
        "leave-cohort-out": f"on each cohort in turn, after training on the others{repeated}",
        "site-holdout": f"on {counted(folds, 'site')} that training never saw{repeated}",
    }.get(study.protocol, f"on the {counted(folds, 'fold')} of {study.protocol}{repeated}")
    return (
        f"The task was to {task} in {span(study.fits['n_subjects'])} {kind}{sites}. "
        f"Models were tested {how}."
    )


def count_rivals(study: Study, name: str) -> int:
    """Count the configurations among which a leading one was picked by its test score.

    What was asked for is reported however the reference does, so the reference is not its rival.
    """
    names, baselines = contenders(study), set(study.fits.loc[study.fits["baseline"], "name"])
    return len(names) if name in baselines else len(set(names) - baselines)


def _own_score(run: Run, study: Study, name: str) -> Estimate:
    """Return a configuration's score, with an interval that allows for its being picked."""
    own = study.with_names(own_scores(run, ALPHA / count_rivals(study, name)))
    wanted = {"name": name, "metric": study.task.headline, "subjects": study.subjects}
    own = own[(own[list(wanted)] == pd.Series(wanted)).all(axis=1)]
    if own.empty:
        return Estimate(study.ranking[name], np.nan, np.nan, np.nan, 0)
    return Estimate._make([*own.iloc[0][["score", "low", "high"]], np.nan, 0])


def _within_site(run: Run, study: Study, name: str) -> dict[Any, Any] | None:
    """Return a configuration's row of ``within_site_scores``, if it has one."""
    rows = study.with_names(within_site_scores(run, ALPHA / count_rivals(study, name)))
    return next(iter(rows[rows["name"] == name].to_dict("records")), None)


def _site_predicts(study: Study, within: dict[Any, Any] | None) -> bool:
    """Whether a model could earn its score by recognising sites, which it cannot of unseen ones."""
    if within is None or (study.fits["held_out"] != "").all():
        return False
    return bool(within["site_alone"] >= _SITE_PREDICTS[within["metric"]])


def _with_interval(metric: Metric, score: float, low: float, high: float) -> str:
    limits = "" if np.isnan(low) else f" (95% interval {metric.limits(low, high)})"
    return f"{metric.with_unit(score)}{limits}"


def _result(run: Run, study: Study, name: str) -> str:
    """Describe the score by which a configuration is to be judged."""
    within = _within_site(run, study, name)
    if within and _site_predicts(study, within):
        if np.isnan(within["within"]):
            return "a score that cannot be told from recognising the site"
        metric = METRICS[within["metric"]]
        score = _with_interval(metric, within["within"], within["low"], within["high"])
        return f"a within-site {metric.name} of {score}"
    return _overall(run, study, name)


def _overall(run: Run, study: Study, name: str) -> str:
    kind = "pooled" if is_pooled(study.fits) or is_withheld(study.fits).all() else "mean"
    score = _with_interval(study.metric, *_own_score(run, study, name)[:3])
    return f"a {kind} {study.metric.name} of {score}"


def _against_chance(metric: Metric, low: float, high: float) -> str:
    chance = f"{100 * (metric.chance or 0):g}{'%' if metric.scale == 100 else ''}"
    if high < (metric.chance or 0):
        return f"That interval is below chance, which is {chance}."
    if low <= (metric.chance or 0):
        return f"That interval includes chance, which is {chance}."
    return f"Chance is {chance}."


def _best(run: Run, study: Study, name: str) -> Iterator[str]:
    names, metric = contenders(study), study.metric
    if np.isnan(study.ranking[name]):
        why = "was not published for" if is_withheld(study.fits).all() else "is undefined on"
        yield f"{metric.name} {why} these test parts, so no model is ranked by it."
        return
    result, within = _result(run, study, name), _within_site(run, study, name)
    opening = f"Of {len(names)} models that read connectivity, the best was"
    if name != names[0]:
        yield f"{opening} the reference, {_spoken(names[0])}, with {_result(run, study, names[0])}."
        other = "Apart from the reference, the best" if len(names) > 2 else "The other"
        yield f"{other} was {_spoken(name)}, with {result}."
    elif len(names) > 1:
        yield f"{opening} {_spoken(name)}, with {result}."
    elif _candidates(study)["name"].nunique() > 1:
        yield f"Only {_spoken(name)} learned in most of its fits. It had {result}."
    else:
        yield f"The model, {_spoken(name)}, had {result}."
    if within and _site_predicts(study, within):
        yield from _beside_the_site(run, study, name, within)
    elif metric.chance is not None:
        yield _against_chance(metric, *_own_score(run, study, name)[1:3])
    yield from _against_a_guess(run, study, name)
    yield from _permutation_test(run, study, name)
    if failed := (study.fits.loc[study.fits["name"] == name, "not_learned"] != "").sum():
        yield f"The mean of {_spoken(name)} includes {counted(failed, 'fit')} that did not learn."
    if (n_rivals := count_rivals(study, name)) > 1:
        yield (
            f"The best of {n_rivals} is chosen on the test subjects, so its score is optimistic; "
            "any interval or p-value here allows for that choice, by Bonferroni's method. For a "
            "score without that bias, let tune make the choice within each split."
        )
    if within and not _site_predicts(study, within) and not np.isnan(within["within"]):
        metric = METRICS[within["metric"]]
        yield (
            f"Over all the test predictions of {_spoken(name)} together, {metric.name} is "
            f"{metric.with_unit(within['across'])}; between subjects of the same site it is "
            f"{_with_interval(metric, within['within'], within['low'], within['high'])}."
        )


def _against_a_guess(run: Run, study: Study, name: str) -> Iterator[str]:
    """Give the error of predicting the mean, or say that a classifier is less often right."""
    fits = study.fits[study.fits["name"] == name]
    if not fits["target"].iloc[0]:
        sizes = sizes_by(study_counts(run, fits), "label")
        metric, accuracy = METRICS["accuracy"], fits["accuracy"].mean()
        if len(sizes) and round(accuracy, 3) < round(largest := sizes.max() / sizes.sum(), 3):
            yield (
                f"Its accuracy, {metric.with_unit(accuracy)}, is below the "
                f"{metric.with_unit(largest)} of always naming the cohort's largest class."
            )
        return
    blind = study.fits[~study.fits["reads_scans"]]
    means = blind.loc[(blind["covariates"] == "").groupby(blind["name"]).transform("all"), "name"]
    error = study.ranking[means.iloc[0]] if len(means) else np.nan
    if np.isnan(error) and run.has_fits:
        tested = Predictions.of(run, study, name)
        errors = pd.Series(np.abs(tested.targets - tested.guesses[:, 0]))
        by_fit = errors.groupby(tested.subjects["fit_id"].to_numpy()).mean()
        error = by_fit[without_small_sites(fits)["fit_id"]].mean()
    if not np.isnan(error):
        yield f"Always predicting the training mean gives {study.metric.text(error)}."


def _beside_the_site(run: Run, study: Study, name: str, within: dict[Any, Any]) -> Iterator[str]:
    """Judge a within-site score, and say why it comes before the score across sites."""
    metric = METRICS[within["metric"]]
    if not np.isnan(within["within"]):
        yield _against_chance(metric, within["low"], within["high"])
    yield (
        f"The sites differ in the outcome: the site alone gives an {metric.name} of "
        f"{metric.with_unit(within['site_alone'])}. Models are ranked across sites, where "
        f"recognising the site counts too; there {_spoken(name)} had {_overall(run, study, name)}."
    )


def _permutation_test(run: Run, study: Study, name: str) -> Iterator[str]:
    tests, n_rivals = study.with_names(run.permutations), count_rivals(study, name)
    if len(tests) and (best := contenders(study)[0]) not in set(tests["name"]):
        yield f"No permutation test was run for {_spoken(best)}."
    for test in tests[tests["name"] == name].tail(1).to_dict("records"):
        whose = " on seen and unseen sites together" if study.subjects == "ood" else ""
        within = " within site" if count_sites(run, study.fits) > 1 else ""
        yield (
            f"A permutation test of {_spoken(name)}{whose}, with "
            f"{counted(test['permutations'], 'shuffle')}{within}, gives "
            f"p = {min(test['p'] * n_rivals, 1):.2g}."
        )
        if test["p"] * n_rivals <= ALPHA and beats_chance(run, study, name) is False:
            yield (
                "That test says that these scans hold some signal; the interval, which errs on the "
                "wide side, says that too few subjects were tested to tell how much."
            )
        if (needed := round(n_rivals / ALPHA) - 1) > test["permutations"]:
            yield f"It takes at least {needed} shuffles to reach p ≤ {ALPHA}."


def beats_chance(run: Run, study: Study, name: str) -> bool | None:
    """Say whether the findings put a configuration above chance; None if they cannot tell."""
    within = _within_site(run, study, name)
    if within and _site_predicts(study, within):
        low, metric = within["low"], within["metric"]
    else:
        own = study.with_names(own_scores(run, ALPHA / count_rivals(study, name)))
        metric = study.task.monitored
        own = own[(own["name"] == name) & (own["subjects"] == study.subjects)]
        low = own.loc[own["metric"] == metric, "low"].max()
    return None if pd.isna(low) else bool(low > (METRICS[metric].chance or 0))


def _difference(study: Study, comparison: Any) -> str:
    """Describe a row of ``compare``, as in ``+4.2 (+1.5 to +6.9) points: it is better``."""
    gap = Finding.of(comparison).estimate
    if gap.p <= ALPHA:
        finding = f"it is {'better' if (gap.mean > 0) == study.task.higher_is_better else 'worse'}"
    elif np.isnan(gap.p):
        finding = "there are too few splits to tell"
    elif gap.low > 0 or gap.high < 0:
        finding = f"{NO_DIFFERENCE} remains after adjusting for the number of comparisons"
    else:
        finding = "the comparison is inconclusive"
    return f"{study.metric.gap(gap)}{' points' if study.metric.scale == 100 else ''}: {finding}"


def _against(study: Study, compared: pd.DataFrame, name: str) -> Iterator[str]:
    """Set a configuration against the reference, and against the covariates alone."""
    for row in compared[compared["name"] == name].to_dict("records"):
        rivals = {"baseline": reference_name(study), "covariates": _covariates_alone(row)}
        if row["family"] == "covariates" and (sentence := idle_covariates(study)):
            yield sentence
        elif rival := rivals.get(row["family"]):
            yield (
                f"Against {rival}, the {study.metric.name} of {_spoken(name)} differs by "
                f"{_difference(study, row)}."
            )


def idle_covariates(study: Study) -> str:
    """Say that the covariates alone scored below chance; empty if they did not."""
    fits, metric = study.fits, study.metric
    names = fits.loc[~fits["reads_scans"] & (fits["covariates"] != ""), "name"].unique()
    if metric.chance is None or not (score := study.ranking[names].max()) < metric.chance:
        return ""
    return (
        f"The covariates alone had an {metric.name} of {metric.with_unit(score)}, which is below "
        "chance, so a lead over them overstates what the scans add."
    )


def _added_to_covariates(study: Study, compared: pd.DataFrame, name: str) -> Iterator[str]:
    """Set the best model of scans and covariates together against the covariates alone."""
    together = study.fits.loc[study.fits["with_covariates"], "name"]
    rows = compared[(compared["family"] == "covariates") & compared["name"].isin(together)]
    if len(rows) and name not in set(together) and not idle_covariates(study):
        row = rows.loc[rows["name"].map(study.ranking.index.get_loc).idxmin()]
        yield (
            f"A model of the scans and the covariates together differs from the covariates alone "
            f"by {_difference(study, row)}."
        )


def _against_each(study: Study, compared: pd.DataFrame, name: str) -> Iterator[str]:
    """Sum up the comparisons of the model of ``report --reference``."""
    family = compared[compared["family"] == "reference"]
    if (rows := family[family["name"] == name]).empty:
        return
    rivals: dict[str, list[str]] = {"better": [], "worse": []}
    for row in rows.to_dict("records"):
        if (gap := Finding.of(row).estimate).p <= ALPHA:
            is_better = (gap.mean > 0) == study.task.higher_is_better
            rivals["better" if is_better else "worse"].append(_spoken(row["second"]))
    yield (
        f"It was compared with {counted(len(rows), 'other model')} on the same splits, with "
        f"p-values adjusted for {counted(len(family), 'comparison')}."
    )
    for finding, names in rivals.items():
        if names:
            yield f"It is {finding} than {listed(names)}."
    if n_open := len(rows) - sum(map(len, rivals.values())):
        yield f"Against {counted(n_open, 'model')}, the comparison is inconclusive."


def _covariates_alone(comparison: Any) -> str:
    """Turn the name ``confounds (age, sex)`` into ``the covariates alone (age, sex)``."""
    _, bracket, rest = comparison["second"].partition(" (")
    return f"the covariates alone{bracket}{rest}"
