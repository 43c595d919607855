"""One model against all the others that were fitted on its splits: ``report --reference``."""

from edgequad_lib.errors import InputError, some, unknown
from edgequad_lib.experiments.runs import COHORT, Run, among
from edgequad_lib.reports.configurations import UNDER_TEST, named

_PLACE = [*COHORT, "protocol"]


def around(run: Run, reference: str) -> Run:
    """Return the part of a run that shares a model's dataset, atlas and protocol.

    Its ``results`` mark that model's fits in the column ``UNDER_TEST``. The model is named as in
    the column ``model``, or as one configuration is in the report's tables.
    """
    fits = named(run.results[run.results["subjects"] == "test"])
    fits = fits[~fits["shuffled"]]
    own = fits[fits["model"] == reference]
    if own.empty and (own := fits[fits["name"] == reference]).empty:
        raise unknown(f"model in {run.out}", reference, fits["model"].unique())
    if not own["baseline"].all():
        own = own[~own["baseline"]]
    others = fits[~fits["fit_id"].isin(own["fit_id"])]
    paired = among(others, own, [*_PLACE, "seed", "fold", "split"])
    if not paired.any():
        places = some(own[[*COHORT[:2], "protocol"]].agg(", ".join, axis=1).unique(), 3)
        raise InputError(
            f"No other model in {run.out} was fitted on the splits of {reference} ({places}), so "
            "there is nothing to compare it with. Fit it with the name, atlas, group_column and "
            "splits of the other models. To compare it with a published folder, publish into a "
            "copy of that, and report on the copy."
        )
    asked = others[among(others, own, _PLACE) & ~others["baseline"]]
    part = run.beside([*own["fit_id"], *asked["fit_id"]])
    part.results[UNDER_TEST] = part.results["fit_id"].isin(own["fit_id"])
    return part
