"""The sections of a report: their tables, figures and captions."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from edgequad_lib.analysis.explain import explanation_of
from edgequad_lib.analysis.style import Canvas
from edgequad_lib.errors import InputError
from edgequad_lib.evaluation.splits import SMALLEST_SITE
from edgequad_lib.evaluation.statistics import Estimate, holm, verdict
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports import figures
from edgequad_lib.reports.aggregates import aggregate, calibration_error, count_sites, study_counts
from edgequad_lib.reports.comparisons import (
    FEWEST_SPLITS,
    MOST_RIVALS,
    Finding,
    control_table,
    rank_table,
    share_table,
)
from edgequad_lib.reports.configurations import UNDER_TEST, Study, data_line, studies
from edgequad_lib.reports.external import external_caption, external_table
from edgequad_lib.reports.findings import (
    beats_chance,
    contenders,
    idle_covariates,
    leading,
    main_study,
    reference_name,
)
from edgequad_lib.reports.formats import (
    BLANK,
    METRICS,
    Metric,
    Table,
    counted,
    listed,
    number,
    p_value,
)
from edgequad_lib.reports.specification import specification_curve
from edgequad_lib.reports.subgroups import (
    Predictions,
    held_out_table,
    subgroup_table,
    threshold_table,
)
from edgequad_lib.reports.subjects import demographics, exclusions
from edgequad_lib.reports.summary import caption, summary_table

#: The most configurations in a chart of rows, and in a figure with a panel or a colour for each.
_MOST_ROWS, _MOST_PANELS = 24, 6
_SHOWN_EDGES = 10
#: A table of all pairs of models starts folded if it has more rows.
_MOST_PAIRS = 4
#: The sections that a page shows only when they are opened.
_FOLDED = (
    *("Scores by site", "Calibration", "Average ranks"),
    "Where the variation comes from",
)


@dataclass(frozen=True)
class Item:
    """A table, a figure or a paragraph, and the stem of the files that it is written to.

    ``data`` is what goes into a table's CSV file, if that is more than the cells that are shown.
    ``folded`` is for an item that repeats another: it stands in a page until the item is opened.
    """

    content: Table | Canvas | str
    name: str = ""
    data: pd.DataFrame | None = None
    folded: str = ""


@dataclass
class Section:
    """A heading, and its items under the name of each study or dataset."""

    title: str
    parts: dict[str, list[Item]] = field(default_factory=dict)

    @property
    def folded(self) -> bool:
        """Whether a page shows only the heading at first."""
        return self.title in _FOLDED

    @property
    def tables(self) -> dict[str, Table]:
        """The tables, by their name and, if the run has several studies, by theirs."""
        return {
            f"{item.name} {part}".strip(): item.content
            for part, items in self.parts.items()
            for item in items
            if isinstance(item.content, Table)
        }

    @property
    def figures(self) -> list[Canvas]:
        """The figures, in order."""
        contents = (item.content for items in self.parts.values() for item in items)
        return [content for content in contents if isinstance(content, Canvas)]


def headed_studies(run: Run) -> dict[str, Study]:
    """Return a run's studies by their headings; the heading of a single study is empty."""
    found = list(studies(run))
    return {f"{s.dataset}, {s.protocol}" if len(found) > 1 else "": s for s in found}


def sections(run: Run, comparisons: pd.DataFrame) -> list[Section]:
    """Return the parts of a report that this run has something to show for."""
    by_heading = headed_studies(run)
    found: dict[str, Section] = {}

    # A published folder has no subject's data, no predictions and no patterns.
    is_own_folder = run.has_fits

    def add(title: str, heading: str, items: Iterable[Item]) -> None:
        section = found.setdefault(title, Section(title))
        if made := list(items):
            section.parts[heading] = made

    everyone = by_heading.values()
    ranks, shares, controls = rank_table(run), share_table(run), control_table(run)
    # Held-out cohorts come last, since they mostly stand under another study's heading.
    for heading, study in sorted(by_heading.items(), key=lambda one: one[1].holds_out_cohorts):
        if is_own_folder and main_study(study, everyone) is not study:
            add("Permutation test", heading, _permutations(run, study))
            continue
        compared = partial(_compared, study, comparisons)
        for title, items in {
            "Against each other model": compared("reference"),
            "Test scores": _scores(run, study),
            "Each cohort held out": _held_out(run, study, everyone) if is_own_folder else (),
            "External cohorts": (),
            "Permutation test": _permutations(run, study),
            f"Against {reference_name(study)}": compared("baseline"),
            "Against the covariates alone": compared("covariates"),
            "Model against model": compared("models"),
            "Atlas against atlas": compared("atlases"),
            "Predictions": _predictions(run, study) if is_own_folder else (),
            "For whom does it work?": _subgroups(run, study) if is_own_folder else (),
            "Which connections": _connections(run, study) if is_own_folder else (),
            "Would more subjects help?": _learning_curve(run, study),
            "Shuffled-label control": _control(study, study.own_rows(controls)),
            "Subjects": (),
            "Scores by site": _sites(run, study),
            "Calibration": _calibration(run, study),
            "Average ranks": _ranks(study, study.own_rows(ranks)),
            "Where the variation comes from": _shares(study, study.own_rows(shares)),
        }.items():
            add(title, heading, items)
    if len(external := external_table(run)):
        add("External cohorts", "", [Item(Table(external, external_caption(run)), "external")])
    datasets = run.fits.groupby("dataset", sort=False)
    for dataset, fits in datasets:
        who = _subjects(run, fits) if is_own_folder else _subjects_by_site(run, fits)
        add("Subjects", str(dataset) if len(datasets) > 1 else "", who)
    add("Failed fits", "", _failures(run))
    return [section for section in found.values() if section.parts]


def _subjects_by_site(run: Run, fits: pd.DataFrame) -> Iterator[Item]:
    if len(counts := study_counts(run, fits)):
        counts = counts.replace({"label": {"": "subjects"}, "site": {"": "all sites"}})
        absent = BLANK if (counts["site"] == "all sites").any() else "0"
        cells = counts.pivot_table("n", "site", "label", "sum")
        cells = cells.map(lambda n: absent if pd.isna(n) else f"{n:.0f}")
        cells = cells.rename_axis(columns=None).reset_index(allow_duplicates=True)
        yield Item(Table(cells, f"{data_line(fits)}. Subjects by site."), "subjects")


def _subjects(run: Run, fits: pd.DataFrame) -> Iterator[Item]:
    """Describe the largest cohort of a dataset: who was left out, and who is in."""
    data, largest = data_line(fits), fits.loc[fits["n_subjects"].idxmax()]
    cohort, subjects = run.cohort(largest["fit_id"]), run.subjects(largest["fit_id"])
    which = f" on {largest['atlas']}" if fits["n_subjects"].nunique() > 1 else ""
    if reasons := exclusions(cohort):
        flow = [("Found", len(subjects) + reasons.total())]
        flow += [(f"Excluded: {reason}", n) for reason, n in reasons.items()]
        cells = pd.DataFrame([*flow, ("Analysed", len(subjects))], columns=["step", "subjects"])
        text = f"{data}. Exclusions{which}, each under the first reason that applied."
        yield Item(Table(cells, text), "exclusions")
    else:
        yield Item(f"No subject was excluded{which}.")
    cells = demographics(subjects, cohort["classes"], largest["target"])
    text = f"{data}. Subjects{which}: mean ± standard deviation, or counts, of those with a value."
    if cells.columns[-1] == "p":
        text += " p compares the classes: Kruskal-Wallis for numbers, chi-squared for counts."
    yield Item(Table(cells, text), "subjects")
    if cohort["notes"]:
        yield Item(" ".join(cohort["notes"]), folded="Notes from reading the data")
    # What one atlas leaves unused may be another's files.
    on_each = [one["unused"] for key, one in run.cohorts.items() if key[0] == largest["dataset"]]
    if unused := [text for text in cohort["unused"] if all(text in one for one in on_each)]:
        yield Item("; ".join(unused), folded="Not used")


def _featured(study: Study, count: int) -> list[str]:
    """Name the best configurations and the baselines, ``count`` in all, the best first."""
    baselines = set(study.fits.loc[study.fits["baseline"], "name"])
    first = [leading(study), *(name for name in study.ranking.index if name in baselines)]
    chosen = list(dict.fromkeys([*first, *study.ranking.index]))[:count]
    return [name for name in study.ranking.index if name in chosen]


def _only(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Keep the rows of some names, in the order of the names."""
    return pd.DataFrame({"name": names}).merge(rows)


def _scores(run: Run, study: Study) -> Iterator[Item]:
    best = next(iter(contenders(study)), None) if len(study.ranking) > 1 else None
    cells, text = summary_table(run, study).reset_index(), caption(run, study)
    yield Item(Table(cells, f"{text} The best score is first.", best), "summary")
    if study.fits[study.task.headline].notna().any():
        drawn = _only(study.fits, _featured(study, _MOST_ROWS))
        figure = figures.score_chart(drawn, subjects=study.subjects)
        yield Item(figure, "scores", folded="Each fit's score, as a figure")
    if UNDER_TEST not in study.fits and (found := specification_curve(run, study)):
        figure, text = found
        figure.set_caption(text)
        yield Item(figure, "specification")


def _held_out(run: Run, main: Study, everyone: Collection[Study]) -> Iterator[Item]:
    for study in everyone:
        if study.holds_out_cohorts and main_study(study, everyone) is main:
            yield Item(held_out_table(run, study, _featured(study, _MOST_PANELS)), "held_out")


def _predictions(run: Run, study: Study) -> Iterator[Item]:
    names = _featured(study, _MOST_PANELS)
    fit_ids = _only(study.fits, names)["fit_id"]
    if len(study.ranking) > _MOST_PANELS:
        yield Item("Here and below, only the best configurations and the baselines are shown.")
    if study.fits["target"].iloc[0]:
        yield Item(figures.predicted_against_observed(run, fit_ids, study.subjects), "predicted")
        return
    yield Item(threshold_table(run, study, names), "threshold")
    best = leading(study) or names[0]
    title = f"{data_line(study.fits)}. Test predictions of {best}{study.whose}, summed over fits."
    yield Item(figures.confusion_by_rule(Predictions.of(run, study, best), title), "confusion")
    yield Item(figures.roc_curves(run, fit_ids, study.subjects), "roc", folded="ROC curves")


def _subgroups(run: Run, study: Study) -> Iterator[Item]:
    if (best := leading(study)) and (table := subgroup_table(run, study, best)):
        yield Item(table, "subgroups")


def _in_order(study: Study, rows: pd.DataFrame, family: str) -> pd.DataFrame:
    """Sort comparisons so that the best model comes first, against its best rival."""
    sign = 1 if study.task.higher_is_better else -1
    rows = rows.assign(lead=sign * rows["difference"].fillna(rows["resampled_difference"]))
    if family in ("models", "atlases"):
        turned = rows.assign(first=rows["second"], second=rows["first"], lead=-rows["lead"])
        for prefix in ("", "resampled_"):
            for column, opposite in {
                "difference": "difference",
                "low": "high",
                "high": "low",
            }.items():
                turned[prefix + column] = -rows[prefix + opposite]
        rows = pd.concat([rows[~(rows["lead"] < 0)], turned[rows["lead"] < 0]])
        return rows.sort_values("lead", ascending=False, kind="stable")
    places = study.fits["name"].map(study.ranking.index.get_loc).set_axis(study.fits["fit_id"])
    return rows.assign(place=rows["first_fit"].map(places)).sort_values(["place", "lead"])


def _compared(study: Study, comparisons: pd.DataFrame, family: str) -> Iterator[Item]:
    rows, metric = study.own_rows(comparisons), study.metric
    wanted = {"family": family, "metric": study.task.headline, "subjects": study.subjects}
    rows = rows[(rows[list(wanted)] == pd.Series(wanted)).all(axis=1)]
    n_rivals = study.fits.groupby("atlas")["name"].nunique().max()
    if (
        family == "models"
        and rows.empty
        and n_rivals > MOST_RIVALS
        and UNDER_TEST not in study.fits
    ):
        yield Item(
            f"More than {MOST_RIVALS} configurations on one atlas are not compared in pairs."
        )
    if rows.empty:
        return
    rows = _in_order(study, rows, family)
    within, unit = "method" if family == "atlases" else "atlas", rows["unit"].iloc[0]
    unit = "cohort" if study.holds_out_cohorts else unit
    found = [Finding.of(row) for row in rows.to_dict("records")]
    names = ["first", "second", "within"] if rows["within"].nunique() > 1 else ["first", "second"]
    cells = rows[names].rename(columns={"within": within})
    points = ", in points" if metric.scale == 100 else ", where lower is better"
    what = "First minus second"
    if family == "reference" and rows["first"].nunique() == 1:
        what = f"The model {rows['first'].iloc[0]} minus each other one"
        cells = cells.drop(columns="first").rename(columns={"second": "against"})
    text = f"{study.basis} {what} in test {metric.name}{study.whose}{points}, with 95% intervals."
    if family == "atlases" and "method" not in cells:
        text += f" The method is {rows['within'].iloc[0]}."
    # A row shows the test that gives its finding. comparisons.csv has both.
    if any(one.by_subjects for one in found):
        gaps = [metric.gap(one.estimate) if one.by_subjects else BLANK for one in found]
        cells["over subjects"] = gaps
        text += " The interval over subjects is for other subjects from the same sites."
    if not all(one.by_subjects for one in found):
        gaps = [BLANK if one.by_subjects else metric.gap(one.estimate) for one in found]
        cells[f"over {unit}s"], cells[f"{unit}s"] = gaps, rows["units"].to_numpy()
        if unit != "split":
            text += (
                f" That over {unit}s is for others like them, of {SMALLEST_SITE} subjects or more."
            )
    cells["Holm p"] = [p_value(one.estimate.p) for one in found]
    cells["finding"] = [verdict(one.estimate.mean, one.estimate.p) for one in found]
    scope = "in this table" if within not in cells else f"within one {within}"
    text += (
        f" The p-values are adjusted for the comparisons {scope}; the intervals are not. No "
        "detectable difference is inconclusive: the interval says what remains possible."
    )
    if family == "covariates":
        if study.fits["with_covariates"].any():
            text += " A row with with_covariates=true shows what the scans add to the covariates."
        text += f" {idle_covariates(study)}".rstrip()
    is_long = family in ("models", "atlases") and len(cells) > _MOST_PAIRS
    folded = f"All {len(cells)} pairs" if is_long else ""
    yield Item(Table(cells, text), f"compared_{family}", folded=folded)
    if family in ("baseline", "reference") and len(rows) <= _MOST_ROWS:
        figure = _differences(study, rows, [one.estimate for one in found])
        yield Item(figure, "differences", folded="The same as a figure")


def _differences(study: Study, rows: pd.DataFrame, estimates: list[Estimate]) -> Canvas:
    """Draw a family of comparisons, and label each by what differs between them."""
    metric, first = study.metric, rows["first"].iloc[0]
    labels, what = rows["first"], f"minus that of tangent {study.task.reference}"
    if rows["within"].nunique() > 1:
        labels = labels + ", " + rows["within"]
    if rows["family"].iloc[0] == "reference":
        labels, what = rows["second"], f"of {first} minus that of each model"
        if rows["first"].nunique() > 1:
            labels, what = rows["first"] + " against " + rows["second"], "difference"
    label = f"Test {metric.name} {what}{', in points' if metric.scale == 100 else ''}"
    title = f"{data_line(study.fits)}. Paired differences{study.whose} with 95% intervals."
    return figures.interval_chart(dict(zip(labels, estimates, strict=True)), metric, label, title)


def _permutations(run: Run, study: Study) -> Iterator[Item]:
    if len(tests := study.with_names(run.permutations)):
        rows = [
            {
                "model": test["name"],
                "score": (metric := METRICS[test["metric"]]).name,
                "observed": metric.text(test["observed"]),
                "shuffled, mean": metric.text(test["null_mean"]),
                "shuffled, middle 95%": metric.limits(test["null_low"], test["null_high"]),
                "permutations": test["permutations"],
                "p": f"{test['p']:.2g}",
            }
            for test in tests.to_dict("records")
        ]
        within = (
            "site and test fold. Such a model can still learn how the sites differ, so its score "
            "may be better than a guess"
            if count_sites(run, study.fits) > 1
            else "each test fold"
        )
        text = (
            f"{study.basis} The model was refitted on targets shuffled within {within}. "
            "p is the share of refits that did as well as the true targets."
        )
        cells = pd.DataFrame(rows)
        if len(cells) > 1:
            cells["Holm p"] = [f"{p:.2g}" for p in holm(tests["p"])]
            text += " Holm p allows for the number of rows; quote it if you pick among them."
        yield Item(Table(cells, text), "permutations")


def _learning_curve(run: Run, study: Study) -> Iterator[Item]:
    if (curve := study.with_names(run.learning_curve)).empty:
        return
    drawn = _only(curve, [n for n in study.ranking.index if n in set(curve["name"])][:_MOST_PANELS])
    if (figure := figures.learning_curve_chart(run, drawn.drop(columns="name"))) is not None:
        yield Item(figure, "learning_curve")
        groups = curve.groupby(["name", "train_size"], sort=False)
        scores = groups[study.task.headline].agg(["mean", "std"])
        cells = pd.DataFrame({
            "model": scores.index.get_level_values("name"),
            "training subjects": groups["n_train"].mean().round().astype(int).to_numpy(),
            study.metric.name: [study.metric.mean_sd(*row) for row in scores.to_numpy()],
        })  # fmt: skip
        text = (
            f"{study.basis} Test scores after training on part of the training subjects: mean ± "
            "standard deviation over splits. A curve that still rises says that more would help."
        )
        yield Item(Table(cells, text), "learning_curve", folded="The same as a table")


def _connections(run: Run, study: Study) -> Iterator[Item]:
    if (best := leading(study)) is None:
        return
    try:
        explanation = explanation_of(run, _only(study.fits, [best]), fetch=False)
    except InputError as error:
        yield Item(f"The connections of {best} are not shown. {error}")
        return
    edges = explanation.edges
    edges = edges.loc[edges["weight"].abs().nlargest(_SHOWN_EDGES).index]
    weight = Metric("weight", scale=1, digits=None)
    cells = pd.DataFrame({
        "region": edges["region_a"],
        "other region": edges["region_b"],
        "weight": [weight.mean_sd(*row) for row in edges[["weight", "sd"]].to_numpy()],
        "same sign": edges["same_sign"].map("{:.0%}".format),
        "in the top 1%": edges["in_top"].map("{:.0%}".format),
    })  # fmt: skip
    if "selected" in edges:
        cells["selected"] = edges["selected"].map("{:.0%}".format)
    if len(explanation.patterns) > 1:
        cells = cells.join(edges[["atlas", "towards"]])
    text = (
        f"The strongest edges of {best}; a positive one is stronger towards "
        f"{listed(edges['towards'], 'or')}. Weights are mean ± standard deviation over fits, and "
        f"the last columns count fits. {explanation.caption()}"
    )
    if beats_chance(run, study, best) is False:
        text = f"These are no findings, as {best} was not detectably better than chance. {text}"
    yield Item(Table(cells, text), "edges", explanation.edges.round(7))
    for name, figure in explanation.figures().items():
        if not name.startswith("edges"):  # the table says as much
            kind = name.split("-")[0]
            yield Item(figure, kind, folded="All edges, by network" if kind == "networks" else "")


def _sites(run: Run, study: Study) -> Iterator[Item]:
    sites, column = study.with_names(aggregate(run, "sites")), study.task.monitored
    if sites["site"].nunique() < 2:
        return
    drawn = _only(sites, _featured(study, _MOST_PANELS))
    if drawn[column].notna().any():
        yield Item(figures.site_chart(drawn, column, data_line(study.fits)), "sites")
    shown = [name for name in study.task.metrics if name in ("auc", "accuracy", "mae", "r")]
    scores = {METRICS[name].name: sites[name].map(METRICS[name].text) for name in shown}
    text = (
        f"{study.basis} All fits' test predictions at a site, pooled; n counts different subjects. "
        f"{BLANK}: undefined, as where a site's test subjects all have the same outcome."
    )
    yield Item(Table(sites[["name", "site", "n"]].assign(**scores), text), "sites")


def _calibration(run: Run, study: Study) -> Iterator[Item]:
    if (bins := study.with_names(aggregate(run, "calibration"))).empty:
        return
    brier = study.fits.groupby("name")["brier"].agg(["mean", "std"])
    rows = [
        (name, METRICS["brier"].mean_sd(*brier.loc[name]), number(calibration_error(of_name)))
        for name, of_name in bins.groupby("name", sort=False)
    ]
    text = (
        f"{study.basis} Lower is better. The Brier score is the squared error of the probabilities"
        f"{study.whose}, as mean ± standard deviation over "
        "fits. The calibration error is the mean gap, in points, between predicted and observed "
        "rates in ten bins of all test subjects: of the positive class, or of being right if there "
        "are more than two. Chance alone inflates it in small samples."
    )
    cells = pd.DataFrame(rows, columns=["name", "Brier score", "calibration error"])
    yield Item(Table(cells, text), "calibration")
    drawn = _only(bins, _featured(study, _MOST_PANELS))
    yield Item(figures.calibration_chart(drawn, data_line(study.fits)), "calibration")


def _ranks(study: Study, ranks: pd.DataFrame) -> Iterator[Item]:
    if ranks.empty or ranks["atlases"].iloc[0] == 1:  # on one atlas, the scores say it all
        return
    metric = study.metric
    cells = pd.DataFrame({
        "method": ranks["method"],
        f"mean {metric.name}": ranks[study.task.headline].map(metric.text),
        "average rank": ranks["rank"].map("{:.2f}".format),
        **ranks[["atlases", "splits"]],
    })  # fmt: skip
    text = (
        f"{study.basis} Rank 1 has the best mean test {metric.name}{study.whose} on an atlas. This "
        "is no test. Only methods, atlases and splits that were run in every combination take part."
    )
    if len(blind := study.fits[~study.fits["reads_scans"]]):
        text += f" Models that read no atlas are not ranked: {listed(blind['model'])}."
    if failed := (study.fits["not_learned"] != "").sum():
        text += f" The ranks treat {counted(failed, 'fit')} that did not learn as not run."
    yield Item(Table(cells, text), "ranks")


def _shares(study: Study, shares: pd.DataFrame) -> Iterator[Item]:
    if (~shares["factor"].isin(["split", "interactions"])).sum() > 1:  # settings were crossed
        levels = shares["levels"].map(lambda count: number(count, 1, 0))
        cells = shares[["factor"]].assign(
            levels=levels, **{"share (%)": shares["share"].map(number)}
        )
        text = (
            f"{study.basis} Percent of the sum of squares of test {study.metric.name}"
            f"{study.whose}, baselines aside. Interactions include the noise of training. Only "
            "levels that were run in every combination take part."
        )
        yield Item(Table(cells, text), "variation")


def _control(study: Study, controls: pd.DataFrame) -> Iterator[Item]:
    if controls.empty:
        return
    column = study.task.monitored
    metric, wide = METRICS[column], controls["units"] < FEWEST_SPLITS
    limits = controls[["low", "high"]].clip(metric.least, metric.greatest).mask(wide, axis=0)
    cells = pd.DataFrame({
        "name": controls["name"],
        metric.name: controls[column].map(metric.text),
        "95% interval": [metric.limits(*row) for row in limits.to_numpy()],
        "against chance": controls["against chance"],
    })  # fmt: skip
    text = (
        f"{study.basis} Test {metric.label} after training and selecting on shuffled targets. An "
        "interval above chance points to a leak."
    )
    yield Item(Table(cells, text), "shuffled")


def _failures(run: Run) -> Iterator[Item]:
    if len(run.failures):
        cells = run.failures[["dataset", "atlas", "model", "options", "seed", "fold", "cause"]]
        yield Item(Table(cells, "No score above counts these."), "failures")
