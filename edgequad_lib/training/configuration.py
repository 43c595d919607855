"""The configuration: all that is chosen for a fit but its data, its split and its seed.

The command's ``--help`` reads this module, so it imports neither torch nor pandas.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from edgequad_lib.errors import InputError, choose, some, unknown
from edgequad_lib.options import (
    Checked,
    Count,
    Fraction,
    Positive,
    Weight,
    Whole,
    convert,
    format_options,
    parse_options,
)

if TYPE_CHECKING:
    from edgequad_lib.training.factories import Factory
else:
    Factory = Any

DEFAULT_MODEL = "edgequad"
#: EdgeQuad's Table 7, which ``tune=paper`` searches.
PAPER_GRID: dict[str, list[Any]] = {
    "activation": ["gelu", "leaky_relu", "elu"],
    "depth": [1, 2, 3, 4, 5],
    "dropout": [0.0, 0.1, 0.2, 0.3],
}
PAPER_BUDGET = 60
#: The settings that ``tune`` may search besides options; see ``training/pipelines.py``.
PIPELINE_AXES = ("atlas", "connectivity", "model")

#: Marks a field that is an option of every model. It shapes a fit's input, its resources or the
#: search itself, so all the candidates of a search share it.
OF_ALL = "an option of every model"
#: Marks a field that is an option of every network, and that ``tune`` may search.
OF_NETWORKS = "an option of every network"
#: Marks an option that gives way to a user's model, if that has one of the same name.
YIELDS = "gives way to a model's own option"


def _columns(value: object) -> tuple[str, ...]:
    """Read ``"age+sex"``, ``"age,sex"`` or a sequence of names."""
    if not isinstance(value, str | list | tuple | None):
        raise ValueError("names of columns, as in age+sex")
    text = "+".join(map(str, value)) if isinstance(value, list | tuple) else value or ""
    names = dict.fromkeys(name.strip() for name in re.split("[+,]", text))
    return tuple(name for name in names if name.lower() not in ("", "none"))


Columns = Annotated[tuple[str, ...], BeforeValidator(_columns)]
#: Here "none" switches blending off, where elsewhere it stands for None.
Blending = Annotated[Literal["soft", "hard", "none"] | None, BeforeValidator(lambda v: v or "none")]


class Configuration(Checked):
    """A model with its input, its training and its search: typed, checked and frozen.

    ``Configuration.of`` makes one from what a user typed. A field with a description is a setting:
    a keyword of ``train``, a flag and a key of a YAML file. A field that is marked as an option
    may be written under ``options``, and once it is set, it is in the fit's label and so in its id.
    None leaves a network's option to the recipe, the model or the objective.

    Attributes
    ----------
    options : mapping
        The model's own options, without the shared ones.
    tune : mapping
        The values to try for each option that is searched.
    shuffle_labels : bool
        The negative control: labels are shuffled within the training and validation parts.
    threads : int
        CPU threads of one fit. Sums are rounded differently with more, so this is part of a fit's
        identity; several fits run side by side through ``workers``.
    select : str, optional
        How a network's epoch, and the candidate of a search, are chosen. By default by the
        validation loss or, with more than two classes, by the macro AUC.
    with_covariates : bool
        Whether the model is stacked with those of the ``covariates`` that go with the outcome.
    tunes_as_paper, typed_columns
        What the label needs of the user's own wording.

    Examples
    --------
    >>> from edgequad_lib.training.factories import find_factory
    >>> one = Configuration.of(find_factory("svm"), options="C=1e1,lr=0.1", deconfound="age,sex")
    >>> one.options, one.deconfound, one.lr
    ({'C': 10.0}, ('age', 'sex'), None)
    >>> one.labels["options"]
    'C=10.0,deconfound=age+sex'
    """

    connectivity: str | Callable[..., Any] = Field(
        default="pearson",
        description="pearson (the default), ledoit-wolf, fisher-z, partial, tangent, "
        "whitened-root, or package.module:function",
    )
    shrinkage: Annotated[Fraction, OF_ALL] = 0.1
    harmonize: Annotated[Literal["none", "combat"], OF_ALL, YIELDS] = Field(
        default="none",
        description="none (the default), or combat, which removes the differences between sites",
    )
    deconfound: Annotated[Columns, OF_ALL, YIELDS] = Field(
        default=(), description="columns to regress out of the edges: age+sex+motion"
    )
    standardize: Annotated[bool, OF_ALL] = False
    covariates: Annotated[Columns, OF_ALL, YIELDS] = Field(
        default=(),
        description="the columns that the confounds baseline reads (age+sex+motion+site)",
    )
    with_covariates: Annotated[bool, OF_ALL, YIELDS] = False
    shuffle_labels: Annotated[bool, OF_ALL] = False
    threads: Annotated[Count, OF_ALL] = 1
    select: Annotated[
        Literal["loss", "auc", "accuracy", "last", "average"] | None, OF_ALL, YIELDS
    ] = None

    model: Factory = Field(
        description="edgequad (the default), another registered name, or package.module:factory"
    )
    objective: Literal["erm", "coral", "irm", "groupdro", "vrex", "mixup"] = Field(
        default="erm", description="erm (the default), coral, irm, groupdro, vrex or mixup"
    )
    recipe: Literal["standard", "unified", "own"] = Field(
        default="standard",
        description="the optimiser, batch size and schedule: standard (the default), or the "
        "papers' unified or own",
    )
    epochs: Annotated[Count | None, OF_NETWORKS] = Field(
        default=None, description="the most epochs (standard: 200)"
    )
    patience: Annotated[Whole | None, OF_NETWORKS] = Field(
        default=None,
        description="epochs without progress before stopping (standard: 10); 0 never stops early",
    )
    lr: Annotated[Positive | None, OF_NETWORKS] = None
    weight_decay: Annotated[Weight | None, OF_NETWORKS] = None
    batch_size: Annotated[Count | None, OF_NETWORKS] = None
    input_mixup: Annotated[Blending, OF_NETWORKS] = None
    penalty: Annotated[Weight | None, OF_NETWORKS] = None
    precision: Annotated[Literal["auto", "float32", "bfloat16"], OF_NETWORKS, YIELDS] = "auto"

    options: Mapping[str, Any] = Field(
        default={}, description="other hyperparameters: rank=8,dropout=0.1"
    )
    tune: Mapping[str, tuple[Any, ...]] = Field(
        default={},
        description="paper, or a grid such as rank=2+4+8, which is searched within each split; "
        "it may also name atlas, connectivity and model",
    )
    tunes_as_paper: bool = False
    typed_columns: Mapping[str, str] = {}

    @classmethod
    def of(
        cls, model: Factory, *, options: object = None, tune: object = None, **settings: Any
    ) -> Self:
        """Check what a user typed, and keep what applies to the model.

        A grid gives its options to every model, so one that this model lacks is no error here;
        see ``check_option_names``. An option that is also given as a setting takes that value.
        """
        shared = shared_options(model)
        given = parse_options(options) | {n: v for n, v in settings.items() if n in OPTIONS}
        own_only = (set(OPTIONS) & set(model.option_types)) - set(shared)
        fields = {name: value for name, value in settings.items() if name not in own_only}
        fields |= {name: value for name, value in given.items() if name in shared}
        own = {n: model.convert(n, v) for n, v in given.items() if n in model.option_types}
        axes = _axes(tune, model)
        if fixed := sorted(set(axes) & set(given)):
            raise InputError(f"tune searches {some(fixed)}, which options also set. Drop one.")
        fields["tunes_as_paper"] = tune == "paper"
        fields["typed_columns"] = _typed_columns(parse_options(options), settings)
        whole = cls(model=model, options=own, tune=axes, **fields)
        kept = whole.model_fields_set - whole._idle()
        return cls.model_construct(**{name: getattr(whole, name) for name in kept})

    def variant(self, candidate: Mapping[str, Any]) -> Self:
        """Return the configuration with one candidate's options set, and nothing left to search."""
        shared = {n: v for n, v in candidate.items() if n in shared_options(self.model)}
        own = {n: v for n, v in candidate.items() if n in self.model.option_types}
        search = {"tune": {}, "tunes_as_paper": False}
        return self.model_copy(update={**shared, "options": {**self.options, **own}, **search})

    @property
    def candidates(self) -> tuple[dict[str, Any], ...]:
        """The options to try in turn, of which each validation part keeps the best."""
        return tuple(dict(zip(self.tune, one, strict=True)) for one in product(*self.tune.values()))

    @property
    def shared_options(self) -> dict[str, Any]:
        """The shared options that were set, with columns written as in ``age+sex``."""
        given = {name: getattr(self, name) for name in OPTIONS if name in self.model_fields_set}
        return {n: "+".join(v) if isinstance(v, tuple) else v for n, v in given.items()}

    @property
    def all_options(self) -> dict[str, Any]:
        """The model's own options and the shared ones, as far as they were set."""
        return {**self.options, **self.shared_options}

    @property
    def implied_options(self) -> dict[str, Any]:
        """The model's own options that the recipe sets, where the user has not."""
        standard = self.model.standard_options if self.recipe == "standard" else {}
        return {name: value for name, value in standard.items() if name not in self.options}

    @property
    def model_options(self) -> dict[str, Any]:
        """The model's own options, as far as the recipe or the user set them."""
        return {**self.implied_options, **self.options}

    @property
    def training_precision(self) -> Literal["float32", "bfloat16"]:
        """The type that a network's training steps compute in.

        ``auto`` is float32 for any network whose whole fits have not been shown to lose nothing in
        bfloat16. So far that is all of them.
        """
        return "bfloat16" if self.precision == "bfloat16" else "float32"

    @property
    def reads_scans(self) -> bool:
        """Whether the model reads connectivity at all. ``confounds`` and ``mean`` do not."""
        return self.model.traits.reads == "edges"

    @property
    def reads_covariates(self) -> bool:
        """Whether the model reads columns of the subjects' table."""
        return self.model.traits.reads == "covariates" or self.with_covariates

    @property
    def labels(self) -> dict[str, str]:
        """What results call the configuration. A fit's id is made from this text, so it stays."""
        measure = self.connectivity
        if callable(measure):
            measure = getattr(measure, "__name__", type(measure).__name__)
        options = {n: self.typed_columns.get(n, value) for n, value in self.all_options.items()}
        search = [f"tune.{name}={'+'.join(map(str, values))}" for name, values in self.tune.items()]
        if self.tunes_as_paper:
            search = ["tune=paper"]
        return {
            "connectivity": measure if self.reads_scans else "none",
            "model": self.model.name,
            "objective": self.objective,
            "recipe": self.recipe if self.model.traits.has_epochs else "none",
            "options": ",".join(filter(None, [format_options(options), *search])),
        }

    def _idle(self) -> set[str]:
        """Name the fields that cannot change this model's fits.

        With these kept, ``select=last`` would make a second, identical fit of a linear model in a
        grid, and ``harmonize=combat`` one of ``confounds``.
        """
        idle = set(OPTIONS) - set(shared_options(self.model))
        if not self.reads_scans:
            idle |= {"connectivity", "harmonize", "deconfound", "with_covariates"}
        if not self.reads_covariates:
            idle.add("covariates")
        if not self.model.traits.has_epochs and len(self.candidates) == 1:
            idle.add("select")
        if self.objective == "erm" and "penalty" not in self.options:
            idle.add("penalty")
        if self.training_precision == "float32":
            idle.add("precision")
        switches = ("harmonize", "deconfound", "covariates", "with_covariates", "select")
        off = ("none", (), False, None)
        return idle | {name for name in switches if getattr(self, name) in off}


def _marked(mark: str) -> list[str]:
    return [name for name, field in Configuration.model_fields.items() if mark in field.metadata]


UNSEARCHABLE = _marked(OF_ALL)
OPTIONS = UNSEARCHABLE + _marked(OF_NETWORKS)
_YIELDING = _marked(YIELDS)


def shared_options(model: Factory) -> list[str]:
    """Name the options of ``Configuration`` that apply to a model."""
    names = OPTIONS if model.traits.has_epochs else UNSEARCHABLE
    return [name for name in names if not (name in _YIELDING and name in model.option_types)]


def option_names(model: Factory) -> list[str]:
    """Name all the options that a model takes."""
    return list(dict.fromkeys([*model.option_types, *shared_options(model)]))


def check_option_names(models: Sequence[Factory], options: object, tune: object = None) -> None:
    """Refuse an option that none of the models takes, and name the nearest that one does."""
    known = dict.fromkeys(name for model in models for name in option_names(model))
    searched = {} if tune in (None, "none", "paper") else typed_axes(tune)
    what = f"option of {some(model.name for model in models)}"
    # A model that passed over it would be compared with others at another threshold.
    unweighted = [model.name for model in models if "class_weight" not in option_names(model)]
    weighting = parse_options(options).get("class_weight")
    if unweighted and (weighting == "balanced" or "class_weight" in searched):
        raise InputError(
            f"{some(unweighted)} cannot weight the classes. class_weight is for logistic, svm, "
            "ridge, confounds and scikit-learn estimators that have it; in a config, give those "
            "their own entry under grids. For any model, the report gives sensitivity and "
            "specificity at a threshold that allows for unequal classes."
        )
    for name in parse_options(options):
        choose(what, name, known)
    for name in searched:
        choose(what, name, [*known, *PIPELINE_AXES])


def _typed_columns(options: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the columns as typed under ``options``, where stored fits may be labelled so."""
    names = [name for name in ("covariates", "deconfound") if name not in settings]
    typed = {name: options[name] for name in names if isinstance(options.get(name), str)}
    return {name: text for name, text in typed.items() if name == "covariates" or "," not in text}


def _axes(tune: object, model: Factory) -> dict[str, tuple[Any, ...]]:
    """Return the checked values of those axes of a search that the model takes."""
    if tune in (None, "none"):
        return {}
    axes = _paper_axes(model) if tune == "paper" else typed_axes(tune)
    taken = sorted(set(axes) & set(option_names(model)))
    return {name: tuple(_converted(model, name, axes[name])) for name in taken}


def _converted(model: Factory, name: str, values: Iterable[object]) -> Iterable[Any]:
    if name in shared_options(model):
        return (convert(name, value, Configuration.kinds()[name]) for value in values)
    return (model.convert(name, value) for value in values)


def typed_axes(tune: object) -> dict[str, list[Any]]:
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


def _paper_axes(model: Factory) -> dict[str, list[Any]]:
    """Return the paper's grid. A model that lacks an axis spends that share on its own axis."""
    takes = option_names(model)
    axes = {name: values for name, values in PAPER_GRID.items() if name in takes}
    spare = PAPER_BUDGET // math.prod(map(len, axes.values()))
    if spare > 1:
        name, low, high = model.traits.search_axis
        if name not in takes:
            raise InputError(
                f"tune=paper has no grid for {model.name}. Write one, as in alpha=0.1+1."
            )
        axes[name] = [float(f"{value:.3g}") for value in np.geomspace(low, high, spare)]
    return axes
