"""Which edges a stored BrainOOD fit keeps: the paper's Figures 3 and 4."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from edgequad_lib.analysis.region_maps import open_fit, subjects_of
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.runs import Run
from edgequad_lib.models.brainood import BrainOOD
from edgequad_lib.training.predictor import Predictor

_BATCH = 64


@dataclass(frozen=True, eq=False)
class EdgeScores:
    """Mean edge scores over some subjects, as (n_regions, n_regions) tables.

    Attributes
    ----------
    scores : DataFrame
        The probability of sampling an edge, taken as 0 in a subject whose graph lacks it.
    presence : DataFrame
        The share of subjects whose graph has the edge. No training goes into it.
    n_subjects : int
    """

    scores: pd.DataFrame
    presence: pd.DataFrame
    n_subjects: int

    @property
    def where_present(self) -> pd.DataFrame:
        """The mean score among the subjects who have the edge; missing if none has."""
        return self.scores / self.presence.where(self.presence > 0)


def edge_scores(
    predictor: Predictor, cohort: Cohort, *, checkpoint: str | None = None, view: int = 0
) -> EdgeScores:
    """Average a fit's edge scores over a cohort.

    ``checkpoint`` is by default the last, and ``view`` numbers the atlases of an ensemble.
    """
    network, matrices, names = open_fit(predictor, cohort, BrainOOD, checkpoint, view)
    sums = torch.zeros(2, len(names), len(names), dtype=torch.float64)
    for some in matrices.split(_BATCH):
        edges = network.edges(some)
        sums += torch.stack([network.edge_scores(some), edges.matrix(edges.present)]).sum(dim=1)
    scores, presence = (pd.DataFrame(mean, names, names) for mean in sums.numpy() / len(cohort))
    return EdgeScores(scores, presence, len(cohort))


def checkpoint_maps(
    run: Run, fit_ids: str | Sequence[str], cohort: Cohort, *, view: int = 0
) -> dict[tuple[str, str], EdgeScores]:
    """Return the scores of each checkpoint on each test part, keyed by both (Figure 3).

    Under ``site-holdout`` those are ``id`` and ``ood`` on ``test-id`` and ``test-ood``. Several
    fits, such as the folds of a run, are pooled: each scores its own test subjects.
    """
    maps: dict[tuple[str, str], list[EdgeScores]] = {}
    for fit_id in [fit_ids] if isinstance(fit_ids, str) else fit_ids:
        predictor = run.predictor(fit_id)
        parts = [part for part in run.split(fit_id)["part"].unique() if part.startswith("test")]
        for checkpoint in predictor.checkpoints[0]:
            for part in parts:
                subjects = subjects_of(run, fit_id, cohort, part)
                found = edge_scores(predictor, subjects, checkpoint=checkpoint, view=view)
                maps.setdefault((checkpoint, part), []).append(found)
    if not maps:
        raise InputError(f"No fit was named. Take fit ids from {run.out / 'fits.csv'}.")
    return {key: pooled(each) for key, each in maps.items()}


def pooled(maps: Sequence[EdgeScores]) -> EdgeScores:
    """Average maps of the same regions, with equal weight for each subject."""
    names, sizes = maps[0].scores.index, [one.n_subjects for one in maps]
    if not all(one.scores.index.equals(names) for one in maps):
        raise InputError("These maps have different regions. Pool the fits of one atlas.")
    means = np.average([(one.scores, one.presence) for one in maps], axis=0, weights=sizes)
    scores, presence = (pd.DataFrame(mean, names, names) for mean in means)
    return EdgeScores(scores, presence, sum(sizes))
