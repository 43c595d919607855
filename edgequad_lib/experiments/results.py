"""The one long table of a run's results, and the rule for which subjects each score covers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.metrics import MEANS_OVER_SUBJECTS
from edgequad_lib.evaluation.task import REFERENCE_CONNECTIVITY, Classification, Regression, Task
from edgequad_lib.experiments.jobs import CONFIGURATION

#: A checkpoint and a part, under which the tables file a prediction or a score.
Place = tuple[str, str]

#: What results call the subjects of each score. ``id`` is seen sites, and ``ood`` unseen ones.
#: The other places, such as unseen sites under the checkpoint of the seen ones, are only stored.
SUBJECTS: dict[Place, str] = {
    ("best", "validation"): "validation",
    ("ood", "validation"): "validation",
    ("best", "test"): "test",
    ("ood", "test"): "test",
    ("id", "test-id"): "id",
    ("ood", "test-ood"): "ood",
    ("mixed", "test"): "mixed",
}
#: BrainOOD's overall score, in which seen and unseen sites each have their own checkpoint.
MIXED = ("mixed", "test")
#: The scores that join the predictions of two places.
_JOINED: dict[Place, list[Place]] = {
    ("ood", "test"): [("ood", "test-id"), ("ood", "test-ood")],
    MIXED: [("id", "test-id"), ("ood", "test-ood")],
}


def rows_by_place(predictions: pd.DataFrame) -> dict[Place, np.ndarray]:
    """Mark, in a table of predictions, the rows of each score that can be computed from it."""
    checkpoints, parts = predictions["checkpoint"].to_numpy(), predictions["part"].to_numpy()
    places = dict.fromkeys(zip(checkpoints, parts, strict=True))
    masks = {place: (checkpoints == place[0]) & (parts == place[1]) for place in places}
    for place, (first, second) in _JOINED.items():
        if first in masks and second in masks:
            masks[place] = masks[first] | masks[second]
    return masks


def rows_by_subjects(predictions: pd.DataFrame) -> dict[str, np.ndarray]:
    """Mark, in one configuration's predictions, the rows of each kind of ``SUBJECTS``."""
    by_place = rows_by_place(predictions)
    masks: dict[str, np.ndarray] = {}
    for place, subjects in SUBJECTS.items():
        if place in by_place:
            masks[subjects] = masks.get(subjects, False) | by_place[place]
    return masks


def score_rows(task: Task, predictions: pd.DataFrame) -> dict[Place, dict[str, Any]]:
    """Score some predictions. Each row has ``checkpoint``, ``part``, ``n`` and the metrics."""
    targets, outputs = task.from_table(predictions)
    return {
        (checkpoint, part): {"checkpoint": checkpoint, "part": part, "n": int(rows.sum())}
        | task.score(targets[rows], outputs[rows])
        for (checkpoint, part), rows in rows_by_place(predictions).items()
    }


def with_subjects(scores: pd.DataFrame) -> pd.DataFrame:
    """Replace ``checkpoint`` and ``part`` by ``subjects``, and drop the rows that have none."""
    names = pd.DataFrame(list(SUBJECTS), columns=["checkpoint", "part"])
    named = scores.merge(names.assign(subjects=list(SUBJECTS.values())))
    return named.drop(columns=["checkpoint", "part"])


def long_table(fits: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the table that ``Run.results`` describes."""
    scores = scores[["fit_id", *(name for name in scores if name not in fits)]]
    if len(mixed := _mixed_scores(scores)):
        scores = pd.concat([scores, mixed])
    return with_roles(fits).merge(with_subjects(scores), on="fit_id")


def _mixed_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Join each fit's scores on seen and unseen sites, where they are means over subjects."""
    parts = scores.merge(pd.DataFrame(_JOINED[MIXED], columns=["checkpoint", "part"]))
    sizes = parts.groupby("fit_id")["n"].sum()
    totals = parts.filter(MEANS_OVER_SUBJECTS).mul(parts["n"], axis=0)
    means = totals.groupby(parts["fit_id"]).sum(min_count=1).div(sizes, axis=0)
    return means.assign(n=sizes, checkpoint=MIXED[0], part=MIXED[1]).reset_index()


def with_roles(fits: pd.DataFrame) -> pd.DataFrame:
    """Add the columns of ``Run.results`` that say what part each fit plays in a comparison."""
    classifies, reads_scans = fits["target"] == "", fits["connectivity"] != "none"
    # One fold may lack the covariates that the others have.
    reads_covariates = (fits["covariates"] != "").groupby([fits[n] for n in CONFIGURATION])
    reference = np.where(classifies, Classification.reference, Regression.reference)
    usual = Classification().is_baseline(fits).where(classifies, Regression().is_baseline(fits))
    return fits.assign(
        reads_scans=reads_scans,
        with_covariates=reads_scans & reads_covariates.transform("any"),
        shuffled=has_option(fits, "shuffle_labels=true"),
        like_reference=(fits["model"] == reference)
        & (fits["connectivity"] == REFERENCE_CONNECTIVITY),
        usual_baseline=usual,
    )


def has_option(fits: pd.DataFrame, option: str) -> pd.Series:
    """Mark the fits that were given an option, written as ``name=value``."""
    return ("," + fits["options"] + ",").str.contains(f",{option},", regex=False)


def task_of_fit(fit: Mapping[Any, Any] | pd.Series) -> Task:
    """Return the kind of task of a row of results. It does not know the classes' names."""
    return Regression(fit["target"]) if fit["target"] else Classification()
