"""The setup of a fit: which model, on which input, with which options and candidates."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.errors import InputError, unknown
from edgequad_lib.evaluation.task import Select
from edgequad_lib.models.base import InputMixup, Network, Recipe
from edgequad_lib.options import (
    Count,
    Positive,
    Weight,
    Whole,
    convert,
    option_parameters,
    options_for,
    parse_options,
)
from edgequad_lib.training import covariates
from edgequad_lib.training.factories import Factory
from edgequad_lib.training.loop import Precision

#: ``unified`` and ``own`` are the papers' settings. ``standard`` is ``unified``, changed where a
#: network or an objective would not learn.
RECIPES = ("standard", "unified", "own")
_SHARED_RECIPES = {"standard": Recipe(learned_below=0.9), "unified": Recipe()}
#: A user's model may have an option of one of these names, which is then its own and not ours.
_YIELDING = ("select", "covariates", "with_covariates", "harmonize", "deconfound", "precision")
#: EdgeQuad's Table 7, which ``tune=paper`` searches.
PAPER_GRID: dict[str, list[Any]] = {
    "activation": ["gelu", "leaky_relu", "elu"],
    "depth": [1, 2, 3, 4, 5],
    "dropout": [0.0, 0.1, 0.2, 0.3],
}
PAPER_BUDGET = 60
#: What ``tune=paper`` searches instead of ``lr`` or ``C``, and between which limits.
_OWN_AXES = {"ridge": ("alpha", 1e-2, 1e4), "cpm": ("threshold", 1e-4, 0.2)}


@dataclass(frozen=True)
class NetworkOptions:
    """The options of every network. None leaves the choice to the recipe, model or objective."""

    epochs: Count | None = None
    patience: Whole | None = None
    lr: Positive | None = None
    weight_decay: Weight | None = None
    batch_size: Count | None = None
    input_mixup: InputMixup | None = None
    penalty: Weight | None = None
    precision: Precision = "auto"


@dataclass(frozen=True)
class FitOptions:
    """The options of every model.

    Attributes
    ----------
    shuffle_labels : bool
        The negative control: labels are shuffled within the training and validation parts.
    threads : int
        CPU threads of one fit. Sums are rounded differently with more, so this is part of a fit's
        identity; several fits run side by side through ``workers``.
    select : {"loss", "auc", "accuracy", "last", "average"}, optional
        How a network's epoch, and the candidate of a search, are chosen. By default by the
        validation loss or, with more than two classes, by the macro AUC.
    covariates : str
        The columns that ``confounds`` reads, as in ``"age+iq"``. By default, those of age, sex,
        motion and site that exist.
    with_covariates : bool
        Whether a linear model or a scikit-learn estimator is stacked with those of these columns
        that go with the outcome.
    """

    shuffle_labels: bool = False
    threads: Count = 1
    select: Select | None = None
    covariates: str = ""
    with_covariates: bool = False


#: These shape a fit's input, its resources or the search itself, so all candidates share them.
UNSEARCHABLE = (*option_parameters(Representation), *option_parameters(FitOptions))
#: The annotation of each option that belongs to no one model.
SHARED_OPTIONS = {
    name: parameter.annotation
    for target in (Representation, FitOptions, NetworkOptions)
    for name, parameter in option_parameters(target).items()
} | {"input_mixup": InputMixup}  # whose "none" is a value, not the lack of one


def option_types(factory: Factory, is_network: bool) -> dict[str, Any]:
    """Return the annotation of every option that applies to a model."""
    for_networks = option_parameters(NetworkOptions)
    types = {n: kind for n, kind in SHARED_OPTIONS.items() if is_network or n not in for_networks}
    own = factory.option_types
    return own | {n: kind for n, kind in types.items() if not (n in own and n in _YIELDING)}


@dataclass(frozen=True, eq=False)
class Setup:
    """All that is chosen for a fit but its data, its split and its seed. It learns nothing.

    Attributes
    ----------
    options : mapping
        Checked options of the model, the representation, the training and the fit.
    candidates : tuple of mapping
        Further options to try in turn; each validation part keeps the best.
    """

    factory: Factory
    connectivity: str | Callable[..., Any] = "pearson"
    objective: str = "erm"
    recipe: str = "standard"
    options: Mapping[str, Any] = field(default_factory=dict)
    candidates: tuple[Mapping[str, Any], ...] = ({},)

    @property
    def fit_options(self) -> FitOptions:
        """The options that every model has."""
        return FitOptions(**options_for(FitOptions, self.shared_options))

    @property
    def shared_options(self) -> dict[str, Any]:
        """The options, without those of a user's model that only share a name with one of ours."""
        own = set(_YIELDING) & set(self.factory.option_types)
        return {name: value for name, value in self.options.items() if name not in own}

    @property
    def model_options(self) -> dict[str, Any]:
        """The options, with those that the recipe sets where the user has not."""
        implied = getattr(self.factory.target, "standard_options", {})
        return {**implied, **self.options} if self.recipe == "standard" else dict(self.options)

    @property
    def precision(self) -> Precision:
        """The type that a network's training steps compute in.

        ``auto`` is float32 for any network whose whole fits have not been shown to lose nothing in
        bfloat16. So far that is all of them.
        """
        return "bfloat16" if self.shared_options.get("precision") == "bfloat16" else "float32"

    @property
    def reads_scans(self) -> bool:
        """Whether the model reads connectivity at all. ``confounds`` and ``mean`` do not."""
        return self.factory.reads == "edges"

    @property
    def reads_covariates(self) -> bool:
        """Whether the model reads columns of the subjects' table."""
        return self.factory.reads == "covariates" or self.fit_options.with_covariates

    @property
    def connectivity_name(self) -> str:
        """What results call the model's input."""
        if not self.reads_scans:
            return "none"
        if isinstance(self.connectivity, str):
            return self.connectivity
        return getattr(self.connectivity, "__name__", type(self.connectivity).__name__)

    @property
    def columns(self) -> list[str]:
        """The columns of the subjects' table that the options name."""
        named = (self.shared_options.get(name, "") for name in ("covariates", "deconfound"))
        return [column for text in named for column in covariates.named(text)]

    def variant(self, candidate: Mapping[str, Any]) -> "Setup":
        """Return the setup with one candidate's options set, and nothing left to search."""
        return replace(self, options={**self.options, **candidate}, candidates=({},))

    def representation(self) -> Representation:
        """Return an unfitted representation."""
        options = options_for(Representation, self.shared_options)
        return Representation(self.connectivity, **options)

    def recipe_of(self, network: Network) -> Recipe:
        """Return the named recipe with the options applied. A new ``lr`` scales its floor too."""
        recipe = network.recipe if self.recipe == "own" else _SHARED_RECIPES[self.recipe]
        names = ("epochs", "patience", "lr", "weight_decay", "batch_size")
        changes = {n: self.options[n] for n in names if self.options.get(n) is not None}
        if self.fit_options.select in ("last", "average"):  # these never stop early
            changes["patience"] = 0
        floor = recipe.lr_floor * (changes.get("lr", recipe.lr) / recipe.lr)
        return replace(recipe, lr_floor=floor, **changes)

    def input_mixup_of(self, network: Network) -> InputMixup:
        """Return how input matrices are blended: never, under any objective but ``erm``."""
        if self.objective != "erm":
            return "none"
        return self.options.get("input_mixup") or network.input_mixup


def tuned_axes(tune: object) -> dict[str, list[Any]]:
    """Read ``"rank=2+4,dropout=0+0.1"``, or a mapping of lists."""
    if isinstance(tune, str) and "=" not in tune:
        raise InputError(f"{unknown('tune', tune, ['paper'])} Or write a grid, as in rank=2+4+8.")
    axes = {}
    for name, values in parse_options(tune, "tune").items():
        listed = isinstance(values, list | tuple)
        axes[name] = list(values) if listed else re.split(r"(?<!\d[eE])\+", str(values))
        if name in UNSEARCHABLE or not axes[name]:
            raise InputError(f"tune cannot search {name}={values}. Compare values as options.")
    return axes


def _paper_axes(model: str, types: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the paper's grid. A model that lacks an axis spends that share on ``lr``, or ``C``."""
    axes = {name: values for name, values in PAPER_GRID.items() if name in types}
    spare = PAPER_BUDGET // int(np.prod([len(values) for values in axes.values()]))
    if spare > 1:
        usual = ("lr", 1e-5, 1e-2) if "lr" in types else ("C", 1e-4, 1e2)
        name, low, high = _OWN_AXES.get(model, usual)
        if name not in types:
            raise InputError(f"tune=paper has no grid for {model}. Write one, as in alpha=0.1+1.")
        axes[name] = [float(f"{value:.3g}") for value in np.geomspace(low, high, spare)]
    return axes


def candidates_of(
    tune: object, model: str, types: Mapping[str, Any]
) -> tuple[tuple[dict[str, Any], ...], str]:
    """Return a model's candidates, from the axes that it takes, and how results label them."""
    if tune is None or tune == "none":
        return ({},), ""
    given = _paper_axes(model, types) if tune == "paper" else tuned_axes(tune)
    axes = {n: [convert(n, v, types[n]) for v in given[n]] for n in sorted(given) if n in types}
    label = ",".join(f"tune.{name}={'+'.join(map(str, values))}" for name, values in axes.items())
    grid = tuple(dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return grid, "tune=paper" if tune == "paper" else label
