"""The figures of a run: its cohort, how its fits trained, and how they did on their test parts.

A function that takes ``fit_ids`` draws each of their configurations apart, and needs the run's own
folder. The charts need only its tables.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import ConfusionMatrixDisplay, roc_curve

from edgequad_lib.analysis.style import DIVERGING, Canvas, panels, wrapped
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.measures import pearson
from edgequad_lib.errors import InputError, some
from edgequad_lib.evaluation.metrics import class_aucs
from edgequad_lib.evaluation.statistics import Estimate
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.results import rows_by_subjects
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import held_out_predictions
from edgequad_lib.reports.configurations import data_line, distinct, fit_scores, named, task_of_fits
from edgequad_lib.reports.formats import METRICS, Metric, span
from edgequad_lib.reports.subgroups import Predictions

_PARTS = {
    "train": ("training", "C0"),
    "validation": ("validation", "C1"),
    "validation_id": ("validation, seen sites", "C1"),
    "validation_ood": ("validation, unseen site", "C2"),
}
#: What the epoch log calls the part that chooses each checkpoint.
_VALIDATION = {"best": "validation", "id": "validation_id", "ood": "validation_ood"}
#: How a figure words the options that a paper's reader would not know.
_IN_WORDS = {
    "with_covariates=true": "with covariates",
    "shuffle_labels=true": "shuffled labels",
    "harmonize=combat": "ComBat",
    "class_weight=balanced": "balanced classes",
    "deconfound=": "adjusted for ",
}
_RATES = np.linspace(0, 1, 201)
_MOST_COLUMNS = 1000
_GUIDE: dict[str, Any] = {"color": "grey", "linestyle": ":"}


def cohort_figure(cohort: Cohort) -> Canvas:
    """Draw the subjects by site, their motion if it is known, and the first subject's matrix.

    Classes have colours. In a regression, the first panel shows the target at each site.
    """
    subjects, scans = cohort.subjects.sort_values("site"), cohort.views[0]
    kind = "Simulated" if cohort.simulated else "Real"
    title = f"{kind} data, n = {len(cohort)}: {cohort.name} on {cohort.atlas}"
    height = max(2.3, 0.9 + 0.16 * subjects["site"].nunique())
    by_class = {"hue": "label", "hue_order": cohort.classes} if cohort.classes else {}
    with panels(3, title, height=height) as (figure, (sites, motion, matrix)):
        if cohort.target_column:
            dots = {"size": 2.5, "alpha": 0.5, "jitter": False}
            sns.stripplot(subjects, x=cohort.target_column, y="site", ax=sites, **dots)
        else:
            sns.histplot(subjects, y="site", multiple="stack", shrink=0.8, ax=sites, **by_class)
            sites.set_xlabel("Subjects")
        sites.set_ylabel("Site")
        if by_class:
            sns.move_legend(sites, "lower center", bbox_to_anchor=(0.5, 1), ncols=2, title=None)

        if "motion" in subjects and subjects["motion"].notna().any():
            sns.ecdfplot(subjects, x="motion", legend=False, ax=motion, **by_class)
            motion.set(xlabel="Mean displacement (mm)", ylabel="Cumulative share")
        else:
            motion.text(0.5, 0.5, "Motion is not known", ha="center", transform=motion.transAxes)
            motion.set_axis_off()

        first = scans.arrays[0]
        if scans.series is not None:
            first = pearson(first[:, :: math.ceil(first.shape[1] / _MOST_COLUMNS)])
        unit = "Unit, before clustering" if scans.clustering else "Region"
        image = matrix.imshow(first, cmap=DIVERGING, vmin=-1, vmax=1)
        matrix.set(xlabel=unit, ylabel=unit, title="One subject")
        figure.colorbar(image, label="Correlation", shrink=0.6)
    return figure


def learning_curves(run: Run, fit_ids: Iterable[str]) -> Canvas | None:
    """Draw each fit's loss and validation AUC, or r, by epoch; None if no fit has epochs.

    A dot marks each checkpoint that was kept. A tuned fit shows the candidate that its last
    checkpoint comes from, and a fit on several atlases has a line for each.
    """
    fits = _chosen(run, fit_ids)
    fits = fits[fits["epochs"] > 0]
    if fits.empty:
        return None
    groups = list(fits.groupby("name", sort=False))
    title = f"{data_line(fits)}. A line for each fit; dots mark the checkpoints kept."
    with panels(2 * len(groups), title, columns=2, height=2.6) as (figure, axes):
        for (name, rows), losses, scores in zip(groups, axes[::2], axes[1::2], strict=True):
            monitored = task_of_fits(rows).monitored
            for fit_id in rows["fit_id"]:
                for log, kept in _kept_logs(run, fit_id):
                    _draw_log(losses, log, "loss", kept)
                    _draw_log(scores, log, monitored, kept)
            scores.axhline(METRICS[monitored].chance or 0, label="chance", **_GUIDE)
            for axis, label in ((losses, "Loss"), (scores, METRICS[monitored].name)):
                axis.set(xlabel="Epoch", ylabel=label, title=_label(str(name), 45))
                axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
                _legend(axis, frameon=True, edgecolor="none")
    return figure


def roc_curves(run: Run, fit_ids: Iterable[str], subjects: str = "test") -> Canvas:
    """Draw the ROC curves on the test parts: each seed's thin, and their mean bold.

    A seed's folds are pooled, since a held-out site may have one class. Of more than two classes,
    each is drawn against the rest. ``subjects="ood"`` keeps the subjects of unseen sites.
    """
    fits = _chosen(run, fit_ids, classified=True)
    groups = list(fits.groupby("name", sort=False))
    pooled = ", with the folds pooled" if fits["fold"].nunique() > 1 else ""
    thin = " Thin: each seed; bold: their mean." if fits["seed"].nunique() > 1 else ""
    title = f"{data_line(fits)}. {_whose(subjects)}{pooled}.{thin}"
    with panels(len(groups), title, height=3.3) as (figure, axes):
        for (name, rows), axis in zip(groups, axes, strict=True):
            classes = run.task(rows["fit_id"].iloc[0]).classes
            seeds = [_outputs(run, of_seed, subjects) for _, of_seed in rows.groupby("seed")]
            for colour, number in enumerate([1] if len(classes) == 2 else range(len(classes))):
                _draw_roc(axis, seeds, number, classes[number], f"C{colour}")
            axis.plot([0, 1], [0, 1], label="chance", **_GUIDE)
            axis.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
            axis.set_title(_label(_with_input(str(name), rows), 26), fontsize="medium")
            _legend(axis, loc="upper center", bbox_to_anchor=(0.5, -0.28))
    return figure


def predicted_against_observed(run: Run, fit_ids: Iterable[str], subjects: str = "test") -> Canvas:
    """Draw a regression's test predictions against the truth, with a dot for each prediction."""
    fits = _chosen(run, fit_ids, classified=False)
    groups = list(fits.groupby("name", sort=False))
    title = f"{data_line(fits)}. {_whose(subjects)} of all fits; dotted: a perfect prediction."
    with panels(len(groups), title, height=2.9, sharex=True, sharey=True) as (figure, axes):
        for (name, rows), axis in zip(groups, axes, strict=True):
            targets, outputs = _outputs(run, rows, subjects)
            opacity = np.clip(150 / len(targets), 0.15, 0.8)
            axis.plot(targets, outputs[:, 0], "o", markersize=3, markeredgewidth=0, alpha=opacity)
            axis.plot(*[[targets.min(), targets.max()]] * 2, **_GUIDE)
            axis.set(xlabel=f"Observed {rows['target'].iloc[0]}", aspect="equal")
            axis.set_title(_label(_with_input(str(name), rows), 26), fontsize="medium")
        axes[0].set_ylabel(f"Predicted {fits['target'].iloc[0]}")
    return figure


def confusion(run: Run, fit_ids: Iterable[str]) -> Canvas:
    """Draw the counts of true against predicted class, summed over the fits' test parts."""
    fits = _chosen(run, fit_ids, classified=True)
    groups = list(fits.groupby("name", sort=False))
    title = f"{data_line(fits)}. Test predictions, summed over fits."
    columns = 3 if fits["n_classes"].max() == 2 else 2
    with panels(len(groups), title, columns=columns, height=3) as (figure, axes):
        for (name, rows), axis in zip(groups, axes, strict=True):
            classes = run.task(rows["fit_id"].iloc[0]).classes
            labels, probabilities = _outputs(run, rows)
            _draw_confusion(axis, labels, probabilities.argmax(axis=1), classes, _label(str(name)))
    return figure


def confusion_by_rule(tested: Predictions, title: str) -> Canvas:
    """Draw one classifier's confusion matrix under each of the two rules for calling a class."""
    rules = {"Threshold from training": tested.called}
    rules["Most probable class"] = tested.task.decide(tested.outputs)
    with panels(2, title, height=2.2 + 0.2 * len(tested.task.classes)) as (figure, axes):
        for (rule, called), axis in zip(rules.items(), axes, strict=True):
            _draw_confusion(axis, tested.targets, called, tested.task.classes, rule)
    return figure


def _draw_confusion(
    axis: Axes, labels: np.ndarray, called: np.ndarray, classes: Sequence[str], title: str
) -> None:
    ConfusionMatrixDisplay.from_predictions(
        labels,
        called,
        labels=range(len(classes)),
        display_labels=classes,
        xticks_rotation=30 if len("".join(classes)) > 20 else 0,
        values_format="d",
        cmap="Blues",
        colorbar=False,
        im_kw={"vmin": 0},
        ax=axis,
    )
    axis.set(xlabel="Predicted class", ylabel="True class", title=title)


def score_chart(fits: pd.DataFrame, metric: str | None = None, subjects: str = "test") -> Canvas:
    """Draw a dot for each of some named fits and a bar for each name's mean, the best on top."""
    task = task_of_fits(fits)
    column = metric or task.headline
    shown, lower_is_better = METRICS[column], column in ("mae", "brier")
    means = fits.groupby("name")[column].mean().sort_values(ascending=lower_is_better)
    rows, learned = means.index.get_indexer(fits["name"]), (fits["not_learned"] == "").to_numpy()
    scores = shown.scale * fits[column].to_numpy()
    title = f"{data_line(fits)}. {_whose(subjects)}. Dots: fits; bars: means"
    title += "" if learned.all() else "; crosses: fits that did not learn"
    title += "." if shown.chance is None else "; dotted: chance."
    with panels(1, title, height=_rows_height(means.index)) as (figure, [axis]):
        axis.plot(scores[learned], rows[learned], "o", alpha=0.45, markeredgewidth=0)
        axis.plot(scores[~learned], rows[~learned], "x", color="C3", markeredgewidth=1)
        axis.plot(shown.scale * means.to_numpy(), range(len(means)), "|k", ms=12, mew=2)
        if shown.chance is not None:
            axis.axvline(shown.scale * shown.chance, **_GUIDE)
        _label_rows(axis, means.index, f"Test {shown.label}")
    return figure


def interval_chart(
    estimates: Mapping[str, Estimate], metric: Metric, label: str, title: str
) -> Canvas:
    """Draw paired differences with their intervals. One without an interval is hollow."""
    with panels(1, title, height=_rows_height(estimates)) as (figure, [axis]):
        for row, estimate in enumerate(estimates.values()):
            mean, low, high = metric.scale * np.array(estimate[:3])
            axis.plot([low, high], [row, row], color="C0")
            axis.plot(mean, row, "o", color="C0", mfc="white" if np.isnan(low) else "C0", mew=1)
        axis.axvline(0, **_GUIDE)
        _label_rows(axis, estimates, label)
    return figure


def learning_curve_chart(run: Run, curve: pd.DataFrame | None = None) -> Canvas | None:
    """Draw the test score against the number of training subjects; None if that was not run.

    ``curve`` holds some rows of ``run.learning_curve``, by default all.
    """
    curve = run.learning_curve if curve is None else curve
    if curve.empty:
        return None
    fits = fit_scores(run).merge(curve[list(CONFIGURATION)].drop_duplicates())
    names = fits.merge(named(distinct(fits))[["fit_id", "name"]])[[*CONFIGURATION, "name"]]
    column, title = task_of_fits(fits).headline, f"{data_line(fits)}. Means over splits."
    with panels(1, f"{title} Bands: one standard deviation.", height=3) as (figure, [axis]):
        for name, rows in names.drop_duplicates().merge(curve).groupby("name", sort=False):
            sizes = rows.groupby("train_size")["n_train"].mean().sort_values()
            scores = METRICS[column].scale * rows.groupby("train_size")[column].agg(["mean", "std"])
            mean, sd = scores.loc[sizes.index].to_numpy().T
            axis.plot(sizes.to_numpy(), mean, "o-", label=_label(str(name), 30))
            limits = METRICS[column].scale * np.array([0, METRICS[column].greatest])
            band = np.clip([mean - sd, mean + sd], *limits)
            axis.fill_between(sizes.to_numpy(), *band, alpha=0.15, linewidth=0)
        axis.set(xlabel="Training subjects", ylabel=f"Test {METRICS[column].label}")
        _legend(axis, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def calibration_chart(bins: pd.DataFrame, data: str) -> Canvas:
    """Draw each ``name``'s reliability bins; ``data`` says what they were measured on."""
    title = f"{data}. Test predictions in ten bins; a dot's area is its bin's share."
    with panels(1, title, height=3.2) as (figure, [axis]):
        for name, rows in bins.groupby("name", sort=False):
            axis.plot(rows["predicted"], rows["observed"], lw=0.8, label=_label(str(name), 40))
            sizes = 200 * rows["n"].to_numpy(float) / rows["n"].sum()
            axis.scatter(rows["predicted"], rows["observed"], s=sizes, clip_on=False)
        axis.plot([0, 1], [0, 1], label="perfectly calibrated", **_GUIDE)
        axis.set(xlabel="Predicted probability", ylabel="Observed rate", aspect="equal")
        _legend(axis, loc="center left", bbox_to_anchor=(1.05, 0.5))
    return figure


def site_chart(sites: pd.DataFrame, column: str, data: str) -> Canvas:
    """Draw each ``name``'s AUC, or r, at each site of one cohort."""
    metric, chance = METRICS[column], METRICS[column].chance or 0
    table = sites.pivot_table(column, "site", "name", sort=False, dropna=False).astype(float)
    sizes = sites.groupby("site")["n"].agg(span)
    title = f"{data}. Test {metric.name} by site, with the subjects tested there; blank: undefined."
    with panels(1, title, height=max(1.9, 1.1 + 0.2 * len(table))) as (figure, [axis]):
        sns.heatmap(
            metric.scale * table,
            ax=axis,
            cmap=DIVERGING,
            vmin=metric.scale * (2 * chance - 1),
            vmax=metric.scale,
            annot=True,
            fmt=".0f" if metric.scale == 100 else ".2f",
            xticklabels=[_label(name, 60 // table.shape[1]) for name in table.columns],
            yticklabels=[f"{site} ({sizes[site]})" for site in table.index],
            cbar_kws={"label": metric.label},
        )
        axis.tick_params(labelrotation=0, labelsize="small")
        axis.set(xlabel="", ylabel="Site")
    return figure


def _chosen(run: Run, fit_ids: Iterable[str], classified: bool | None = None) -> pd.DataFrame:
    """Return the named rows of some fits, which must be of a certain task if one is given."""
    wanted = {fit_ids} if isinstance(fit_ids, str) else set(fit_ids)
    if not wanted or (absent := wanted - set(run.fits["fit_id"])):
        cause = f"{run.out} lists no fit {some(sorted(absent))}" if wanted else "No fit was named"
        raise InputError(f"{cause}. Take the ids from the fit_id column of scores.csv.")
    fits = fit_scores(run)
    fits = named(fits[fits["fit_id"].isin(wanted)])
    if classified is not None and ((fits["target"] == "") != classified).any():
        kind, other = (
            ("classes", "predicted_against_observed") if classified else ("a number", "roc_curves")
        )
        raise InputError(f"This figure is for fits that predict {kind}. Use {other}.")
    return fits


def _outputs(run: Run, fits: pd.DataFrame, subjects: str = "test") -> tuple[np.ndarray, np.ndarray]:
    table = held_out_predictions(run, fits["fit_id"])
    return run.task(fits["fit_id"].iloc[0]).from_table(table[rows_by_subjects(table)[subjects]])


def _label(name: str, width: int = 32) -> str:
    for option, words in _IN_WORDS.items():
        name = name.replace(option, words)
    return wrapped(name, width)


def _with_input(name: str, fits: pd.DataFrame) -> str:
    """Add the connectivity to a name that lacks it."""
    measure = fits["connectivity"].iloc[0]
    return name if measure == "none" or measure in name else f"{name}, {measure}"


def _whose(subjects: str) -> str:
    return "Unseen sites (OOD)" if subjects == "ood" else "Test subjects"


def _kept_logs(run: Run, fit_id: str) -> list[tuple[pd.DataFrame, dict[str, int]]]:
    """Return, for each atlas, the chosen candidate's log and each validation part's kept epoch."""
    record, log, found = run.record(fit_id), run.epochs(fit_id), []
    log = log.assign(atlas=log.get("atlas", ""), candidate=log.get("candidate", 0))
    for atlas, rows in log.groupby("atlas", sort=False):
        kept = {
            _VALIDATION[one["checkpoint"]]: one
            for one in record["kept"]
            if atlas in ("", one["atlas"])
        }
        chosen = list(kept.values())[-1]["candidate"]
        epochs = {part: one["epoch"] for part, one in kept.items() if one["candidate"] == chosen}
        found.append((rows[rows["candidate"] == chosen], epochs))
    return found


def _draw_log(axis: Axes, log: pd.DataFrame, measure: str, kept: dict[str, int]) -> None:
    for part, (label, colour) in _PARTS.items():
        if (column := f"{part}_{measure}") in log:
            style = "--" if part == "train" else "-"
            axis.plot(log["epoch"], log[column], style, color=colour, alpha=0.7, label=label)
            dot = log[log["epoch"] == kept.get(part)]
            axis.scatter(dot["epoch"], dot[column], color=colour, edgecolor="black", s=18, zorder=3)


def _draw_roc(
    axis: Axes, seeds: list[tuple[np.ndarray, np.ndarray]], number: int, name: str, colour: str
) -> None:
    curves, aucs = [], []
    for labels, probabilities in seeds:
        if np.isfinite(auc := class_aucs(labels, probabilities)[number]):
            false, true, _ = roc_curve(labels == number, probabilities[:, number])
            axis.plot(false, true, color=colour, alpha=0.3, linewidth=0.8)
            curves.append(np.interp(_RATES, false, true))
            aucs.append(auc)
    if not curves:
        axis.plot([], [], " ", label=f"{name}: AUC undefined")
        return
    label = f"{name}: AUC {100 * np.mean(aucs):.1f}"
    axis.plot([0, *_RATES], [0, *np.mean(curves, axis=0)], color=colour, linewidth=2, label=label)


def _rows_height(labels: Iterable[str]) -> float:
    """Return the inches that a panel needs for a row per label."""
    lines = [_label(label, 45).count("\n") for label in labels]
    return 0.8 + len(lines) * (0.24 + 0.12 * max(lines, default=0))


def _label_rows(axis: Axes, names: Iterable[str], x_label: str) -> None:
    labels = [_label(name, 45) for name in names]
    axis.set_yticks(range(len(labels)), labels)
    axis.set(xlabel=x_label, ylim=(len(labels) - 0.5, -0.5))


def _legend(axis: Axes, **place: Any) -> None:
    """List each label once."""
    lines = {str(line.get_label()): line for line in axis.lines}
    lines = {label: line for label, line in lines.items() if not label.startswith("_child")}
    axis.legend(lines.values(), lines, fontsize="small", **place)
