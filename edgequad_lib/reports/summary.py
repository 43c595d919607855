"""A run's test scores as one short table, for a notebook, a terminal or a spreadsheet."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.statistics import ALPHA, Estimate, t_estimate
from edgequad_lib.evaluation.task import NOT_LEARNED
from edgequad_lib.experiments.choices import choice_counts
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.results import with_roles
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import aggregate, sizes_by, study_counts
from edgequad_lib.reports.configurations import (
    Study,
    asked_for,
    data_line,
    distinct,
    fit_scores,
    is_pooled,
    is_withheld,
    model_name,
    named,
    pooled_metrics,
    pooled_scores,
    split_line,
    task_of_fits,
    varying,
    without_small_sites,
)
from edgequad_lib.reports.formats import BLANK, METRICS, counted, listed
from edgequad_lib.reports.resamples import own_score

_SHOWN = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "mae", "r", "r2")
#: The scores that have a further column, by its prefix. With folds, r is pooled in its own column.
_FURTHER = {"pooled": ("auc", "accuracy", "mae"), "within-site": ("auc", "r")}
#: The kinds of test subject in the order of the table, and what it calls them.
_SUBJECTS = {"id": "ID", "ood": "OOD", "test": "overall", "mixed": "mixed"}
_KEY = list(CONFIGURATION)


def own_scores(run: Run, alpha: float = ALPHA) -> pd.DataFrame:
    """Return each configuration's mean test scores with their 95% intervals, from ``resamples``.

    The columns are the settings, then ``subjects, metric, score, low, high``.
    """
    table = aggregate(run, "resamples")
    estimates = [own_score(row, alpha) for row in table.to_dict("records")]
    limits = pd.DataFrame(estimates, table.index, Estimate._fields)[["low", "high"]]
    return table[[*_KEY, "subjects", "metric", "score"]].join(limits)


def within_site_scores(run: Run, alpha: float = ALPHA) -> pd.DataFrame:
    """Return the table ``within_site``, with the limits ``low`` and ``high`` of ``within``."""
    table = aggregate(run, "within_site")
    estimates = [
        METRICS[row["metric"]].within_limits(
            t_estimate(row["within"], row["error"], row["units"], alpha)
        )
        for row in table.to_dict("records")
    ]
    return table.join(pd.DataFrame(estimates, table.index, Estimate._fields)[["low", "high"]])


def summary_numbers(run: Run) -> pd.DataFrame:
    """Return a row of numbers for each configuration and kind of test subject; scores as fractions.

    After the settings come ``subjects`` (as in the results), ``fits`` and ``not_learned``, which
    count fits. Each metric has its mean over fits and ``<metric>_sd``; those of ``pooled_metrics``
    are over seeds instead. Where they exist, there are also ``pooled_<metric>`` for a seed's folds
    taken together, ``within_site_<metric>``, the 95% limits ``_low`` and ``_high`` of that and of
    the metric itself, and ``permutation_p``.
    """
    own, tables = own_scores(run), []
    for subjects in _SUBJECTS:
        if (fits := fit_scores(run, subjects)).empty:
            continue
        metrics = [name for name in METRICS if name in fits]
        table = fits.groupby(_KEY, sort=False).agg(
            baseline=("baseline", "all"),
            fits=("fit_id", "size"),
            not_learned=("not_learned", lambda reasons: (reasons != "").sum()),
        )
        table.insert(0, "subjects", subjects)
        pooled = pooled_scores(run, subjects)
        parts = [_main_scores(fits, pooled, metrics)]
        for name, rows in own[own["subjects"] == subjects].groupby("metric"):
            parts.append(rows.set_index(_KEY)[["low", "high"]].add_prefix(f"{name}_"))
        if len(pooled):
            parts.append(_mean_and_sd(pooled, metrics).add_prefix("pooled_"))
        if subjects == "test":
            for name, rows in within_site_scores(run).groupby("metric"):
                columns = rows.set_index(_KEY)[["within", "low", "high"]]
                names = [f"within_site_{name}{ending}" for ending in ("", "_low", "_high")]
                parts.append(columns.set_axis(names, axis=1))
            tests = run.permutations.drop_duplicates(_KEY, keep="last")
            parts.append(tests.set_index(_KEY)["p"].to_frame("permutation_p"))
        tables.append(pd.concat([table, *(p.reindex(table.index) for p in parts)], axis=1))
    return pd.concat(tables).dropna(axis=1, how="all").reset_index()


def _main_scores(fits: pd.DataFrame, pooled: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Return the means over fits, with pooled scores in the place of those that would mislead."""
    table = _mean_and_sd(fits, metrics)
    together = _mean_and_sd(pooled.reindex(columns=[*_KEY, *metrics]), metrics).reindex(table.index)
    names = [pooled_metrics(rows) for _, rows in fits.groupby(_KEY, sort=False)]
    replaced = [[column.removesuffix("_sd") in one for column in table] for one in names]
    return table.mask(np.array(replaced), together.astype(float))


def _mean_and_sd(scores: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    groups = scores.groupby(_KEY, sort=False)[metrics]
    table = groups.mean().join(groups.std().add_suffix("_sd"))
    return table[[column for name in metrics for column in (name, f"{name}_sd")]]


def summary_table(run: Run, study: Study | None = None) -> pd.DataFrame:
    """Return each configuration's test scores as text, with the baselines and chance.

    The index holds the settings that vary. Where there are folds, scores are given over folds and
    pooled; under ``site-holdout`` a configuration has a row for each kind of test subject. With
    ``study``, only its fits are shown, under their names and the best first.
    """
    fits = fit_scores(run) if study is None else study.own_rows(fit_scores(run))
    numbers = summary_numbers(run).merge(fits[_KEY].drop_duplicates())
    by_key = {(*(r[n] for n in _KEY), r["subjects"]): r for r in numbers.to_dict("records")}
    by_site = bool((numbers["subjects"] == "ood").any())
    # A model that reads no scans is shown once, without an atlas.
    originals = fits.set_index("fit_id")[_KEY]
    fits = distinct(fits)
    shown, rows = varying(fits) if study is None else ["model"], []
    for dataset, of_dataset in fits.groupby("dataset", sort=False):
        firsts = of_dataset.sort_values("baseline", kind="stable").drop_duplicates(_KEY)
        if study is not None:
            ranked = named(of_dataset).drop_duplicates(_KEY)
            firsts = pd.DataFrame({"name": study.ranking.index}).merge(ranked)
        for fit in firsts.to_dict("records"):
            settings = {name: fit[name] for name in shown}
            settings["model"] = model_name(fit, shown) if study is None else fit["name"]
            key = tuple(originals.loc[fit["fit_id"]])
            for subjects, label in _SUBJECTS.items():
                if (*key, subjects) in by_key:
                    rows.append(settings | {"subjects": label} | _cells(by_key[*key, subjects]))
        if task_of_fits(of_dataset).headline == "auc":
            rows.append({"dataset": dataset, "model": "chance"} | _chance(run, dataset))
    index = [*shown, "subjects"] if by_site else shown
    table = pd.DataFrame(rows).reindex(columns=[*index, *_columns(fits, numbers)]).fillna(BLANK)
    optional = [name for name in shown if name not in ("dataset", "model")]
    table[optional] = table[optional].replace(["", "none"], BLANK)
    return table.set_index(index)


def _columns(fits: pd.DataFrame, numbers: pd.DataFrame) -> list[str]:
    """Name the columns that some configuration has a number for, and always the main scores."""
    tasks = {task_of_fits(rows) for _, rows in fits.groupby("dataset")}
    columns = ["fits", "did not learn"] if numbers["not_learned"].any() else ["fits"]
    for name in (name for name in _SHOWN if any(name in task.metrics for task in tasks)):
        columns.append(METRICS[name].name)
        if any(name == task.headline for task in tasks) and _any(numbers, f"{name}_low"):
            columns.append(f"{METRICS[name].name} interval")
    for prefix, names in _FURTHER.items():
        for name in names:
            column, heading = f"{prefix}_{name}".replace("-", "_"), f"{prefix} {METRICS[name].name}"
            columns += [heading] if _any(numbers, column) else []
            columns += [f"{prefix} interval"] if _any(numbers, f"{column}_low") else []
    columns = list(dict.fromkeys(columns))
    return [*columns, "permutation p"] if _any(numbers, "permutation_p") else columns


def _any(numbers: pd.DataFrame, column: str) -> bool:
    return column in numbers and bool(numbers[column].notna().any())


def _cells(row: dict[Any, Any]) -> dict[str, str]:
    def value(column: str) -> float:
        return row.get(column, np.nan)

    p = value("permutation_p")
    cells = {
        "fits": str(row["fits"]),
        "did not learn": str(row["not_learned"] or BLANK),
        "permutation p": BLANK if np.isnan(p) else f"{p:.2g}",
    }
    for name in _SHOWN:
        metric, pooled = METRICS[name], f"pooled_{name}"
        cells |= {
            metric.name: metric.mean_sd(value(name), value(f"{name}_sd")),
            f"{metric.name} interval": metric.limits(value(f"{name}_low"), value(f"{name}_high")),
            f"pooled {metric.name}": metric.mean_sd(value(pooled), value(f"{pooled}_sd")),
            f"within-site {metric.name}": metric.text(value(f"within_site_{name}")),
        }
        if not np.isnan(low := value(f"within_site_{name}_low")):
            cells["within-site interval"] = metric.limits(low, value(f"within_site_{name}_high"))
    return cells


def _chance(run: Run, dataset: object) -> dict[str, str]:
    """Score a rule that reads nothing: it always names the largest class."""
    fits = run.fits[run.fits["dataset"] == dataset]
    chance = {"AUC": "50.0", "balanced accuracy": f"{100 / fits['n_classes'].iloc[0]:.1f}"}
    if len(sizes := sizes_by(study_counts(run, fits), "label")):
        chance["accuracy"] = f"{100 * sizes.max() / sizes.sum():.1f}"
    pooled = {f"pooled {name}": value for name, value in chance.items()}
    return chance | pooled | {"within-site AUC": chance["AUC"]}


def caption(run: Run, study: Study | None = None) -> str:
    """Say what :func:`summary_table` rests on: the data, the splits, and what each column means.

    Without ``study``, it also gives the whole run's :func:`cautions`.
    """
    fits = fit_scores(run) if study is None else study.own_rows(fit_scores(run))
    asked, classified = asked_for(fits), fits[fits["target"] == ""]
    sentences = [f"{data_line(fits)}; {split_line(asked)}."]
    if len(run.remaining):
        sentences.insert(0, partial_notice(run))
    fixed = [name for name in CONFIGURATION[1:-1] if name not in varying(fits)]
    values = {name: min(set(asked[name]) - {"none"}, default="") for name in fixed}
    if same := [f"{n} {v}" for n, v in values.items() if v not in ("", "given", "erm")]:
        sentences.append(f"Settings: {'; '.join(same)}.")
    sentences.append(
        f"Test scores{' in percent' if len(classified) else ''}: mean ± standard deviation over "
        "fits, which share subjects, so ± is a spread and no confidence interval."
    )
    if targets := sorted(set(fits["target"]) - {""}):
        sentences.append(
            f"MAE is the mean absolute error in the unit of {listed(targets, 'or')}; lower is "
            "better. r and R² are not in percent."
        )
    sentences += _column_notes(run, fits)
    if positive := sorted(set(fits["positive"]) - {""}):
        sentences.append(
            f"Sensitivity refers to {listed(positive, 'or')}, at a threshold of 0.5; the report of "
            "a run's own folder also has it at a threshold from training."
        )
    if (fits["n_classes"] > 2).any():
        sentences.append("With more than two classes, scores are means over classes.")
    if is_withheld(fits).any():
        sentences.append("Scores of single folds were not published, as they could reveal labels.")
    elif len(classified) and not is_pooled(fits) and (undefined := classified["auc"].isna().sum()):
        sentences.append(
            f"AUC is undefined in {undefined} of {len(classified)} fits, whose test part lacks a "
            "class; means leave those out."
        )
    if len(classified):
        sentences.append("Chance always names the largest class.")
    return " ".join(sentences if study else [*sentences, *choice_sentences(fits), *cautions(run)])


def choice_sentences(fits: pd.DataFrame) -> list[str]:
    """Say how often each search among some fits chose each atlas, connectivity and model."""
    counts, sentences = choice_counts(fits), []
    if counts.empty:
        return []
    names = named(with_roles(fits).merge(counts[list(CONFIGURATION)].drop_duplicates()))
    counts = counts.merge(names[[*CONFIGURATION, "name"]].drop_duplicates())
    for name, rows in counts.groupby("name", sort=False):
        phrases = []
        for setting, own in rows.groupby("setting", sort=False):
            own = own.sort_values("times_chosen", ascending=False, kind="stable")
            times = own["value"] + " in " + own["times_chosen"].astype(str).replace("0", "none")
            phrases.append(f"the {setting} {listed(times)}")
        whose = f" of {name}" if counts["name"].nunique() > 1 else ""
        n_fits = counted(rows["fits"].iloc[0], "fit")
        sentences.append(f"Of {n_fits}{whose}, the search chose {'; '.join(phrases)}.")
    return sentences


def _column_notes(run: Run, fits: pd.DataFrame) -> list[str]:
    settings, notes = fits[_KEY].drop_duplicates(), []
    if len(settings.merge(aggregate(run, "resamples"))):
        notes.append("The interval is for 95%, and for other subjects from the same sites.")
        if small := set(fits["held_out"]) - set(without_small_sites(fits)["held_out"]):
            notes.append(f"It leaves out {counted(len(small), 'site')} too small to score.")
    if fits["fit_id"].isin(fit_scores(run, "ood")["fit_id"]).any():
        notes.append(
            "ID is seen sites under the checkpoint chosen on seen sites. OOD is the unseen site, "
            "and overall both, under the checkpoint chosen on another unseen site. Mixed joins "
            "the ID and OOD predictions."
        )
    if len(settings.merge(run.pooled)):
        notes.append("Pooled scores take all of a seed's folds together; their ± is over seeds.")
        if is_pooled(fits):
            notes.append("The folds are too small to score, so every column is pooled.")
        elif (fits["target"] != "").any():
            notes.append("With folds, r and R² are always pooled.")
    if len(settings.merge(aggregate(run, "within_site"))):
        notes.append(
            "A within-site score compares only subjects of the same site, so knowing the site "
            "cannot raise it."
        )
    return notes


def partial_notice(run: Run) -> str:
    """Say that a run is unfinished; empty if it is not."""
    if not (remaining := len(run.remaining)):
        return ""
    total = len(run.fits) + len(run.failures) + remaining
    return (
        f"This run is partial: {remaining} of its {total} fits "
        f"{'remains' if remaining == 1 else 'remain'}. Repeat its command to finish it."
    )


def cautions(run: Run) -> list[str]:
    """Say which of a run's fits failed, did not learn, or gave every test subject one class."""
    fits, sentences = named(distinct(fit_scores(run))), [run.outdated] if run.outdated else []
    if len(run.failures):
        sentences.append(f"Failed fits, which are not counted: {len(run.failures)} (failures.csv).")
    for reason, rows in fits[fits["not_learned"] != ""].groupby("not_learned"):
        names = list(rows["name"].unique())
        which = "; ".join(names) if len(names) <= 4 else counted(len(names), "configuration")
        advice = NOT_LEARNED.get(str(reason), "")
        sentences.append(
            f"{counted(len(rows), 'fit')} did not learn ({which}). Such a fit is marked because "
            f"{reason}. {advice}".rstrip()
        )
    if names := _one_class_on_test(run):
        sentences.append(
            f"Every test subject was given the same class by {'; '.join(names)}. The AUC still "
            "says how well they were ranked, but accuracy, sensitivity and specificity say nothing."
        )
    return sentences


def _one_class_on_test(run: Run) -> list[str]:
    """Name the classifiers that told training subjects apart, but no two test subjects."""
    fits = named(distinct(fit_scores(run)))
    fits = fits[fits["reads_scans"] & (fits["n_classes"] == 2) & (fits["not_learned"] == "")]
    if fits.empty:
        return []
    means = fits.groupby("name", sort=False)[["sensitivity", "specificity"]].mean()
    return list(means.index[(means["sensitivity"] - means["specificity"]).abs() == 1])


def summary_text(run: Run) -> str:
    """Return :func:`summary_table`, its caption and any cautions as plain text."""
    table = summary_table(run).to_string(sparsify=False, line_width=130)
    warned = cautions(run)
    described = caption(run).removesuffix(" ".join(warned))
    paragraphs = [textwrap.fill(text, 100, break_on_hyphens=False) for text in [described, *warned]]
    return "\n\n".join([table, *paragraphs])
