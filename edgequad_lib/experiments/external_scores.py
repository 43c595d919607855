"""A run's scores on other cohorts, which it keeps in ``external.csv`` for its report."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from edgequad_lib.errors import InputError
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run, among
from edgequad_lib.files import written_in
from edgequad_lib.spreadsheets import read_csv, to_csv

_FILE = "external.csv"
#: A later test takes the place of an earlier one that agrees with it in these.
TEST = (*CONFIGURATION, "external", "centred")
_COLUMNS = (*TEST, "simulated", "n_in_training", "fits", "metric", "score", "low", "high", "n")


def external_scores(run: Run) -> pd.DataFrame:
    """Return the rows of ``external.csv``, but for those of fits that have since been replaced."""
    path = run.out / _FILE
    if not path.is_file() or _FILE not in written_in(run.out):
        return pd.DataFrame(columns=_COLUMNS)
    try:
        table = read_csv(path, (*CONFIGURATION, "external", "fits", "metric"))[list(_COLUMNS)]
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is damaged. Remove it, and repeat the run.") from error
    current = run.fits.groupby(list(CONFIGURATION))["fit_id"].agg(_digest)
    return table[table["fits"].isin(current)]


def keep_external_scores(
    run: Run, fit_ids: Iterable[str], scores: pd.DataFrame, facts: Mapping[str, Any]
) -> None:
    """Add the scores of one configuration's fits. ``facts`` has the table's other columns."""
    new = scores.assign(**facts, fits=_digest(fit_ids))[list(_COLUMNS)]
    with run.store.locked():
        earlier = external_scores(run)
        earlier = earlier[~among(earlier, new, TEST)]
        run.store.write({_FILE: to_csv(pd.concat([earlier, new]) if len(earlier) else new)})


def _digest(fit_ids: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(fit_ids)).encode()).hexdigest()[:16]
