"""What the fits chose, where ``tune`` searched the atlas, the connectivity or the model."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.options import format_options, parse_options
from edgequad_lib.training.configuration import PIPELINE_AXES

CHOICE_COLUMNS = (*CONFIGURATION, "setting", "value", "times_chosen", "fits")
CHOSEN_SETTINGS = ("atlas", "parcels", "connectivity", "model", "objective", "recipe")


def searched_in(options: str) -> dict[str, list[str]]:
    """Return the searched atlases, connectivities and models, from a label's ``options``.

    Examples
    --------
    >>> searched_in("tune.model=ridge+svm,tune.C=1+10")
    {'model': ['ridge', 'svm']}
    """
    given = parse_options(options) if "tune." in options else {}
    return {n: given[f"tune.{n}"].split("+") for n in PIPELINE_AXES if f"tune.{n}" in given}


def choices_of(fit: Mapping[Any, Any]) -> dict[str, str]:
    """Return all that the user chose for a row of ``Run.fits``: its settings and its options."""
    settings = {name: fit[name] for name in CHOSEN_SETTINGS if fit[name] != "none"}
    return settings | parse_options(fit["options"])


def as_written(candidate: Mapping[str, Any]) -> dict[str, str]:
    """Return a candidate's values as a label writes them."""
    return parse_options(format_options(candidate))


def choice_counts(fits: pd.DataFrame) -> pd.DataFrame:
    """Count how often each configuration's fits chose each atlas, connectivity and model.

    ``fits`` has a row for each fit, as ``Run.fits`` does. A value that none chose is counted too.
    """
    rows = []
    for key, own in fits.groupby(list(CONFIGURATION), sort=False):
        for setting, values in searched_in(own["options"].iloc[0]).items():
            counts = Counter(parse_options(chosen)[setting] for chosen in own["chosen"])
            rows += [(*key, setting, value, counts[value], len(own)) for value in values]
    return pd.DataFrame(rows, columns=CHOICE_COLUMNS)


def as_chosen(fits: pd.DataFrame) -> pd.DataFrame:
    """Give each fit the ``atlas``, ``connectivity`` and ``model`` that it chose, if it did."""
    chosen = [
        {name: parse_options(one)[name] for name in searched_in(options)}
        for options, one in zip(fits["options"], fits["chosen"], strict=True)
    ]
    columns = {
        name: [choice.get(name, own) for choice, own in zip(chosen, fits[name], strict=True)]
        for name in PIPELINE_AXES
    }
    return fits.assign(**columns)


def with_commonest_input(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep those of one configuration's fits that chose its commonest atlas and connectivity.

    The edges of other atlases, or on other scales, cannot be averaged with theirs.
    """
    chosen = as_chosen(fits).assign(model=fits["model"])
    inputs = list(zip(chosen["atlas"], chosen["connectivity"], strict=True))
    ((commonest, _),) = Counter(inputs).most_common(1)
    return chosen[[one == commonest for one in inputs]]
