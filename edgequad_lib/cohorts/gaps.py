"""Leaving out, for everybody, the regions whose absence would give the outcome away."""

from dataclasses import replace

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.confounding import associations
from edgequad_lib.connectomes.scans import Scans
from edgequad_lib.errors import InputError, some

#: Gaps go with the outcome below this p-value, which allows for the number of regions.
_FIRST_ALARM = 0.025
#: After that, regions are left out until the remaining gaps reach this one.
_ALL_CLEAR = 0.25


def without_telling_gaps(cohort: Cohort) -> Cohort:
    """Make a region flat in every scan, if its being flat in some goes with the outcome."""
    name = cohort.target_column or "label"
    views, notes = [], []
    for scans in cohort.views:
        regions = _telling_regions(scans.flat(), cohort.subjects[name])
        what = cohort.target_column or "the class"
        if len(regions) > len(scans.regions) / 2:
            raise InputError(
                f"In {cohort.name}, the gaps in {scans.atlas} go with {what}, so a model could "
                f"score by them alone. That concerns {len(regions)} of its {len(scans.regions)} "
                "regions, too many to leave out. Leave out the subjects with gaps instead, with "
                "the data option max_flat=0, or use an atlas that all the scans cover."
            )
        if regions:
            names = some((scans.regions[region] for region in regions), 10)
            notes.append(
                f"These regions of {scans.atlas} are left out for everybody, because their having "
                f"no signal in some subjects goes with {what}: {names}."
            )
        views.append(scans.leaving_out(regions))
    return replace(cohort, views=tuple(views), notes=(*cohort.notes, *notes))


def gaps_of(scans: Scans) -> np.ndarray:
    """Mark each subject's flat regions, apart from those that are left out for everybody."""
    flat = scans.flat()
    flat[:, list(scans.left_out)] = False
    return flat


def _telling_regions(flat: np.ndarray, outcome: pd.Series) -> list[int]:
    """Return the columns of ``flat`` to leave out, so that the rest say nothing of the outcome."""
    kept = np.asarray(flat.any(axis=0) & ~flat.all(axis=0))
    had_gaps, alarm = kept.copy(), _FIRST_ALARM
    while kept.any() and outcome.nunique() > 1:
        gaps = flat[:, kept]
        # Each patient may lack other regions. Only whether and how many they lack then tells.
        marks = np.column_stack([gaps, gaps.any(axis=1), gaps.sum(axis=1)])
        shares, p = associations(marks.astype(float), outcome)
        of_regions = shares[:-2]
        if of_regions.max() > shares.max() / 2 and p < alarm:
            kept[np.flatnonzero(kept)[of_regions > of_regions.max() / 2]] = False
        elif p < _FIRST_ALARM:
            kept[:] = False
        else:
            break
        alarm = _ALL_CLEAR
    return np.flatnonzero(had_gaps & ~kept).tolist()
