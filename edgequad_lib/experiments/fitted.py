"""How each of a run's configurations was fitted, as far as that is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from edgequad_lib.experiments.choices import as_chosen, searched_in
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from edgequad_lib.options import parse_options
from edgequad_lib.training.configuration import PIPELINE_AXES

#: What stands for the value of an option that a search chose anew in each fit.
TUNED = "tuned"
#: The options in a label that ``Fitted`` gives apart from the model's.
_APART = (
    *("harmonize", "deconfound", "standardize", "shuffle_labels"),
    *("covariates", "with_covariates", "select", "threads"),
)


@dataclass(frozen=True, eq=False)
class Fitted:
    """The facts of one configuration. One that is not known is None, or empty.

    Most have the name of a column of ``Run.results``, or of an option.

    Attributes
    ----------
    description, tunes_itself, calibration : str
        What the model says of itself.
    options : dict
        The model's options. Of a network's many, only those that are not at their defaults.
    search : dict of list
        The values that ``tune`` tried for each option.
    chooses_pipeline : bool
        Whether it searched the atlas, the connectivity or the model.
    validates : bool
        Whether a validation part chose among the candidates, and not inner folds.
    schedule : dict
        A network's ``Recipe``, as it was applied.
    """

    dataset: str
    parcels: str
    target: str
    n_classes: int
    baseline: bool
    versions: dict[str, str]

    reads_scans: bool
    has_series: bool | None
    is_ensemble: bool
    connectivity: str
    shrinkage: float | None
    harmonize: str
    deconfound: list[str]
    standardize: bool
    covariates: list[str]
    with_covariates: bool | None
    shuffled: bool

    model: str
    description: str
    options: dict[str, Any]
    tunes_itself: str
    calibration: str

    n_candidates: int
    search: dict[str, list[Any]]
    chooses_pipeline: bool
    validates: bool
    select: str | None

    has_epochs: bool
    recipe: str
    schedule: dict[str, Any]
    objective: str
    penalty: float | None
    input_mixup: str | None
    precision: str | None


def fitted_configurations(run: Run) -> list[Fitted]:
    """Describe each configuration from its first fit: its record, or else its row of results.

    A search is described once for each connectivity and model that its fits chose.
    """
    fits = as_chosen(run.results).assign(atlas=run.results["atlas"])
    firsts = fits.drop_duplicates(list(CONFIGURATION)).to_dict("records")
    return [_fitted(fit, run.record(fit["fit_id"]) if run.has_fits else {}) for fit in firsts]


def _fitted(fit: Mapping[Any, Any], record: Mapping[str, Any]) -> Fitted:
    model, settings = record.get("model"), record.get("configuration")
    if not (model and settings):
        model, settings = _from_label(fit, record)
    chosen = record["details"].get("candidate", {}) if record else parse_options(fit["chosen"])
    tuned = {name: TUNED for name in chosen if name not in PIPELINE_AXES}
    options = {n: value for n, value in model["options"].items() if value not in (None, "none")}
    if fit["epochs"]:
        options = {name: model["options"][name] for name in model["changed"]}
    recipe = record.get("recipe") or {}
    # The floor follows the learning rate, so it would differ between tuned fits.
    schedule = {name: tuned.get(name, recipe[name]) for name in recipe if name != "lr_floor"}
    if record.get("candidates"):  # the label has the recipe of the search's first network
        fit = {**fit, "recipe": settings["recipe"], "objective": settings["objective"]}
    sources = {layout["has_series"] for layout in record.get("layouts", ())}
    return Fitted(
        **{name: fit[name] for name in ("dataset", "parcels", "baseline", "reads_scans")},
        **{name: fit[name] for name in ("connectivity", "shuffled", "model", "n_candidates")},
        **{name: fit[name] for name in ("target", "n_classes", "recipe", "objective")},
        **{name: settings[name] for name in ("shrinkage", "harmonize", "deconfound", "search")},
        **{name: settings[name] for name in ("standardize", "with_covariates", "select")},
        **{name: settings[name] for name in ("penalty", "input_mixup", "precision")},
        **{name: model[name] for name in ("description", "tunes_itself", "calibration")},
        versions=record.get("versions", {}),
        has_series=sources.pop() if len(sources) == 1 else None,
        is_ensemble=len(record.get("layouts", ())) > 1,
        covariates=fit["covariates"].split("+") if fit["covariates"] else [],
        options=options | tuned,
        chooses_pipeline=bool(searched_in(fit["options"])),
        validates=fit["n_validation"] > 0,
        has_epochs=fit["epochs"] > 0,
        schedule=schedule,
    )


def _from_label(
    fit: Mapping[Any, Any], record: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what is known of a record's ``model`` and ``configuration``, where it has neither.

    The ``options`` column has only what the user set. A name says nothing of what a model is,
    since users choose their own.
    """
    given = parse_options(fit["options"])
    axes = {name: values for name, values in given.items() if name.startswith("tune")}
    options = {name: given[name] for name in given if name not in (*_APART, *axes)}
    model = {"options": options, "changed": list(options)}
    model |= dict.fromkeys(("description", "tunes_itself", "calibration"), "")
    settings = {
        **dict.fromkeys(("shrinkage", "with_covariates", "penalty", "precision")),
        "harmonize": given.get("harmonize", "none"),
        "deconfound": [name for name in given.get("deconfound", "").split("+") if name],
        "standardize": given.get("standardize") == "true",
        "select": given.get("select"),
        "input_mixup": record.get("details", {}).get("input_mixup"),
        "search": {name[len("tune.") :]: axes[name].split("+") for name in axes if name != "tune"},
    }
    return model, settings
