"""How much the pipeline matters: the specification curve."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from edgequad_lib.analysis.style import Canvas, panels, wrapped
from edgequad_lib.experiments.choices import CHOSEN_SETTINGS, as_written, choices_of, searched_in
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.configurations import Study
from edgequad_lib.reports.formats import Metric

#: Fewer pipelines make no curve.
_FEWEST = 3
#: A setting with more values than this is not drawn beneath the curve.
_MOST_VALUES = 20


def specification_curve(run: Run, study: Study) -> tuple[Canvas, str] | None:
    """Draw every pipeline's score in rising order, above its choices. Return a caption too.

    The pipelines are a grid's configurations, with their test scores. If there are too few of
    those, they are the candidates of a search, with the scores that it chose by. Without either,
    there is no figure.
    """
    fits, metric = study.fits, study.metric
    fits = fits[fits["reads_scans"] & ~fits["baseline"] & ~fits["shuffled"]]
    is_search = fits["options"].map(searched_in).astype(bool)
    legend = "Each column is a pipeline, and the marks beneath it are its choices."
    plain = fits[~is_search].drop_duplicates("name").set_index("name")
    scores = study.ranking[plain.index].dropna()
    nested = study.ranking[study.ranking.index.isin(fits.loc[is_search, "name"])].dropna()
    if len(scores) >= _FEWEST:
        choices = pd.DataFrame(map(choices_of, plain.loc[scores.index].to_dict("records")))
        label = f"Test {metric.label}"
        caption = f"{legend} The best score is optimistic, since the test subjects pick it."
    elif len(nested) and run.has_fits:
        own = fits[fits["name"] == nested.index[0]]
        each = [run.record(fit_id)["candidates"] for fit_id in own["fit_id"]]
        scores = pd.DataFrame([[one["score"] for one in fit] for fit in each], dtype=float).mean()
        if len(scores := scores.dropna()) < 2:
            return None
        choices = pd.DataFrame([as_written(each[0][number]["choice"]) for number in scores.index])
        where = "Validation" if own["n_validation"].any() else "Inner-fold"
        label = f"{where} {metric.label}"
        caption = f"{legend} Scores are means over fits, each without its own test subjects."
    else:
        return None
    lines = {} if metric.chance is None else {"chance": (metric.chance, ":")}
    if len(nested):
        lines["test score of the search"] = nested.iloc[0], "--"
    order = np.argsort(
        scores.to_numpy() * (1 if study.task.higher_is_better else -1), kind="stable"
    )
    figure = _draw(scores.to_numpy()[order], choices.iloc[order], metric, label, lines)
    return figure, f"{study.basis} {caption}"


def _draw(
    scores: np.ndarray,
    choices: pd.DataFrame,
    metric: Metric,
    label: str,
    lines: Mapping[str, tuple[float, str]],
) -> Canvas:
    """Draw the scores, and a row of marks for each value of each setting that varies."""
    counts = choices.nunique(dropna=False)
    settings = [name for name in choices if 1 < counts[name] <= _MOST_VALUES]
    settings.sort(key=lambda name: name not in CHOSEN_SETTINGS)
    values = {name: choices[name].sort_index().dropna().unique() for name in settings}
    columns = np.arange(1, len(scores) + 1)
    height = 0.3 + 0.19 * sum(len(one) + 0.5 for one in values.values())
    size = min(6.0, max(1.5, 250 / len(scores)))
    with panels(
        2, "", columns=1, height=(2.2 + height) / 2, sharex=True, height_ratios=[2, height]
    ) as (
        figure,
        (curve, marks),
    ):
        curve.plot(columns, metric.scale * scores, "ok", markersize=size)
        for name, (level, style) in lines.items():
            curve.axhline(metric.scale * level, color="grey", linestyle=style, label=name)
        if lines:
            curve.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        curve.set(ylabel=wrapped(label, 24))
        row, rows = 0.0, {}
        for colour, name in enumerate(settings):
            for value in values[name]:
                used = columns[(choices[name] == value).to_numpy()]
                marks.axhline(row, color="0.92", zorder=0)
                marks.plot(used, np.full(len(used), row), "s", color=f"C{colour}", markersize=size)
                rows[row] = f"{name}: {value}"
                row += 1
            row += 0.5
        marks.set_yticks(list(rows), list(rows.values()))
        marks.set(xticks=[], xlabel=f"{len(scores)} pipelines, the best last", ylim=(row - 0.5, -1))
        curve.tick_params(bottom=False)
    return figure
