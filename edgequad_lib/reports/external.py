"""What a report says of a run's scores on other cohorts."""

from collections.abc import Iterator

import pandas as pd

from edgequad_lib.evaluation.centring import assumption
from edgequad_lib.evaluation.task import Classification, Regression
from edgequad_lib.experiments.external_scores import TEST, external_scores
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.configurations import Study
from edgequad_lib.reports.formats import BLANK, METRICS, counted, listed

_SHOWN = ("auc", "balanced_accuracy", "sensitivity", "specificity", "mae", "r", "r2")
_HEADLINES = (Classification.headline, Regression.headline)


def external_table(run: Run) -> pd.DataFrame:
    """Return a row of text for each model and external cohort; no row if there is none."""
    rows = []
    for model, cohort, scores in _tests(run):
        cells = {"cohort": cohort, "model": model, "n": str(scores["n"].iloc[0])}
        for name in (name for name in _SHOWN if name in scores.index):
            cells[METRICS[name].name] = _with_limits(name, scores.loc[name])
        rows.append(cells)
    return pd.DataFrame(rows).fillna(BLANK)


def external_caption(run: Run) -> str:
    """Say what ``external_table`` shows."""
    if (scores := external_scores(run)).empty:
        return ""
    kinds = listed("simulated" if one else "real" for one in scores["simulated"]).capitalize()
    percent = " Scores are in percent." if Classification.headline in set(scores["metric"]) else ""
    return (
        f"{kinds} data. The mean prediction of the stored fits, on the n subjects of another "
        f"cohort who were not found in training.{percent} The 95% intervals come from resampling "
        f"those subjects, and take the model as given. {_centring(scores)}"
    ).strip()


def external_findings(run: Run, study: Study) -> list[str]:
    """Return a sentence or two for each external test of a study's fits."""
    sentences = []
    for model, cohort, scores in _tests(run):
        if study.own_rows(scores).empty:
            continue
        name = next(name for name in _HEADLINES if name in scores.index)
        metric, row = METRICS[name], scores.loc[name]
        where = f"In the external cohort {cohort}, of {counted(row['n'], 'subject')}"
        if pd.isna(row["score"]):
            sentences.append(f"{where}, {model} has no {metric.name}, because a class is absent.")
            continue
        limits = metric.limits(row["low"], row["high"])
        sentences.append(
            f"{where}, {model} had an {metric.name} of {metric.with_unit(row['score'])}"
            + ("." if limits == BLANK else f" (95% interval {limits}).")
        )
        if set(scores["score"].filter(["sensitivity", "specificity"])) == {0, 1}:
            sentences.append("Its threshold did not carry over: it gave everybody one class.")
    return sentences


def external_methods(run: Run) -> str:
    """Return the sentences of a methods section on the external tests; empty without any."""
    if (scores := external_scores(run)).empty:
        return ""
    cohorts = (
        f"{row['external']} ({counted(row['n'], _kind(row))}"
        + (f", without {row['n_in_training']} found in training)" if row["n_in_training"] else ")")
        for _, row in scores.iterrows()
    )
    return (
        f"For external validation, the stored fits were applied unchanged to {listed(cohorts)}, "
        "and their predictions were averaged. The 95% intervals of those scores came from "
        f"bootstrap resamples of the external subjects. {_centring(scores)}"
    ).strip()


def _tests(run: Run) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield the name of the model, that of the cohort, and the scores by metric."""
    scores, asked = external_scores(run), run.fits[~run.fits["baseline"]]
    varying = [name for name in CONFIGURATION if name != "model" and scores[name].nunique() > 1]
    for _, rows in scores.groupby(list(TEST), sort=False):
        first = rows.iloc[0]
        rivals = asked[(asked["model"] == first["model"]) & (asked["options"] == first["options"])]
        telling = [n for n in ("atlas", "connectivity") if rivals[n].nunique() > 1]
        settings = ", ".join(filter(None, first[list(dict.fromkeys([*varying, *telling]))]))
        remarks = ["scores centred"] * bool(first["centred"])
        remarks += ["simulated"] * bool(first["simulated"] and "simulated" not in first["external"])
        cohort = first["external"] + (f" ({', '.join(remarks)})" if remarks else "")
        model = first["model"] + (f" ({settings})" if settings else "")
        yield model, cohort, rows.set_index("metric")


def _with_limits(name: str, row: pd.Series | pd.DataFrame) -> str:
    score, low, high = (float(row[column]) for column in ("score", "low", "high"))
    limits = METRICS[name].limits(low, high)
    return METRICS[name].text(score) + ("" if limits == BLANK else f" ({limits})")


def _kind(row: pd.Series) -> str:
    return "simulated subject" if row["simulated"] else "subject"


def _centring(scores: pd.DataFrame) -> str:
    centred = scores[scores["centred"]]
    if centred.empty:
        return ""
    text = assumption(Classification.headline in set(centred["metric"]))
    return text if len(centred) == len(scores) else f"Where so marked, e{text[1:]}"
