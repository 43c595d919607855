"""What ``model`` may be: a registered name, ``package.module:factory``, or an object."""

import hashlib
import inspect
import pkgutil
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

import joblib
import torch
from sklearn.base import clone, is_classifier, is_regressor
from torch import Tensor, nn

from edgequad_lib.errors import InputError
from edgequad_lib.files import search_current_folder
from edgequad_lib.models import registry
from edgequad_lib.models.base import Batch, Losses, Network
from edgequad_lib.models.linear import LinearModel
from edgequad_lib.models.traits import INVERSE_PENALTY, LEARNING_RATE, TaskKind, Traits
from edgequad_lib.options import convert, option_defaults, option_parameters

_SIZES = ("n_regions", "n_classes")
_UNEXAMINED = Traits("a model", "network", search_axis=LEARNING_RATE)


@dataclass(frozen=True, eq=False)
class Factory:
    """What builds a fresh model, and what identifies and describes that model.

    Attributes
    ----------
    name : str
        What results call it.
    target
        A class or function to call, or a torch module or scikit-learn estimator to copy.
    address : str or None
        The text that finds ``target`` again in another process, if any does.
    revision : str
        Changes whenever the model's behaviour may have.
    traits : Traits
        A user's model is taken for a network, which has the most options, until ``examined`` in
        ``building.py`` has built it.
    """

    name: str
    target: Any
    address: str | None
    revision: str
    traits: Traits = _UNEXAMINED

    @property
    def is_registered(self) -> bool:
        """Whether it is one of this package's models, whatever results call it."""
        return self.address in registry.MODELS

    @cached_property
    def option_types(self) -> dict[str, Any]:
        """The annotation of each option that the model takes; ``Any`` if none can be checked."""
        if isinstance(self.target, nn.Module):
            return {}
        if _is_estimator(self.target):
            return dict.fromkeys(self.target.get_params(), Any)
        return {
            name: parameter.annotation if _is_checkable(parameter.annotation) else Any
            for name, parameter in option_parameters(self.target).items()
            if name not in _SIZES
        }

    @property
    def standard_options(self) -> Mapping[str, Any]:
        """The options that the ``standard`` recipe sets. A subclass may no longer take them."""
        options = getattr(self.target, "standard_options", {})
        return {name: value for name, value in options.items() if name in self.option_types}

    @property
    def defaults(self) -> dict[str, Any]:
        """The default of each option, where it is a plain value that JSON can hold."""
        if isinstance(self.target, nn.Module) or _is_estimator(self.target):
            return {}
        return {
            name: default
            for name, default in option_defaults(self.target).items()
            if name not in _SIZES
        }

    def convert(self, name: str, value: object) -> Any:
        """Check one of the model's own options.

        ``none`` is None, as scikit-learn means it. For any other unannotated option whose default
        is a word, as in ``norm="batch"``, it is one more word.
        """
        kind = self.option_types[name]
        if kind is Any and isinstance(value, str) and value.lower() == "none":
            takes_words = isinstance(self.defaults.get(name), str)
            return value if takes_words and not hasattr(self.target, "get_params") else None
        return convert(name, value, kind)

    def traits_of(self, built: Any) -> Traits:
        """Return the traits of a model that this factory has built."""
        if isinstance(built, LinearModel):
            return built.traits
        if not isinstance(built, Network):
            return _estimator_traits(built, self.option_types)
        if self.is_registered:
            return self.traits
        name = getattr(self.target, "__name__", type(self.target).__name__)
        return _network_traits(built, f"the PyTorch module {self.name if '<' in name else name}")

    def build(self, n_regions: int, n_classes: int, options: Mapping[str, Any]) -> Any:
        """Return a fresh ``Network``, ``LinearModel`` or scikit-learn estimator."""
        own = {name: value for name, value in options.items() if name in self.option_types}
        if isinstance(self.target, nn.Module):
            built = deepcopy(self.target)
        elif _is_estimator(self.target):
            built = clone(self.target).set_params(**own)
        else:
            sizes = dict(zip(_SIZES, (n_regions, n_classes), strict=True))
            with blaming(f"The model {self.name} could not be built"):
                built = _call(self.target, sizes, own)
        if isinstance(built, nn.Module):
            if any(weight.dtype == torch.float64 for weight in built.parameters()):
                built.float()  # as the matrices are
            return built if isinstance(built, Network) else LogitsOnly(built)
        if isinstance(built, LinearModel) or _is_estimator(built):
            return built
        raise InputError(
            f"The model {self.name} gave a {type(built).__name__}. "
            "It must give a torch module or a scikit-learn estimator."
        )


class LogitsOnly(Network):
    """A user's module that maps (n_subjects, N, N) matrices to logits, and has no embedding."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.head = module, nn.Identity()

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        return self.module(batch.matrices), {}


def find_factory(model: object, name: str | None = None) -> Factory:
    """Work out what ``model`` means. ``name`` replaces its own."""
    if isinstance(model, Factory):
        return model
    if isinstance(model, str) and ":" not in model:
        target = registry.factory(model)
        if model in registry.LINEAR:
            return Factory(name or model, target, model, str(target().revision), target().traits)
        network = registry.network_class(model)
        traits = _network_traits(network, f"the neural network {model}")
        return Factory(name or model, target, model, str(network.revision), traits)
    target = imported(model) if isinstance(model, str) else cast(Any, model)
    if not (callable(target) or _is_estimator(target)):
        raise InputError(
            "model must be a name, package.module:factory, a torch module or its class, "
            f"or a scikit-learn estimator; got a {type(target).__name__}."
        )
    address = model if isinstance(model, str) else address_of(target)
    own_name = model if isinstance(model, str) else getattr(target, "__name__", None)
    return Factory(name or own_name or type(target).__name__, target, address, code_hash(target))


def _network_traits(network: Network | type[Network], description: str) -> Traits:
    tasks: tuple[TaskKind, ...] = ("classification", "regression")
    if network.needs_classes:
        tasks = ("classification",)
    return Traits(description, "network", tasks=tasks, search_axis=LEARNING_RATE, stacks=False)


def _estimator_traits(estimator: Any, options: Mapping[str, Any]) -> Traits:
    name, has_probabilities = type(estimator).__name__, hasattr(estimator, "predict_proba")
    tasks: tuple[TaskKind, ...] = ("regression",) if is_regressor(estimator) else ()
    if is_classifier(estimator) and (has_probabilities or hasattr(estimator, "decision_function")):
        tasks = ("classification",)
    # scikit-learn ends in CV the name of whatever cross-validates within its own fit.
    parts = [type(one).__name__ for one in (estimator, *estimator.get_params().values())]
    searches = [one for one in parts if one.endswith("CV") and one != "CalibratedClassifierCV"]
    calibration = "" if has_probabilities else "the softmax of its decision function, uncalibrated"
    if "CalibratedClassifierCV" in parts:
        calibration = "CalibratedClassifierCV"
    from_sklearn = type(estimator).__module__.startswith("sklearn.")
    return Traits(
        f"scikit-learn's {name}" if from_sklearn else f"the estimator {name}",
        "estimator",
        tasks=tasks,
        search_axis=LEARNING_RATE if LEARNING_RATE.option in options else INVERSE_PENALTY,
        tunes=f"its hyperparameters, by {searches[0]} on the training subjects" if searches else "",
        calibration=calibration,
    )


def _is_checkable(kind: Any) -> bool:
    """Tell whether an annotation is of numbers and words. Users' other ones are often loose."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return all(map(_is_checkable, parts))
    if origin is Annotated:
        return _is_checkable(parts[0])
    return origin is Literal or kind in (bool, int, float, str, NoneType)


@contextmanager
def blaming(failure: str) -> Iterator[None]:
    """Turn an exception or an exit in a user's code into an error that says where it arose."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SystemExit):
            cause = f"it called exit({error.code!r})"
        raise InputError(f"{failure}: {cause} ({where.filename}, line {where.lineno}).") from error


def takes_sizes(factory: Callable[..., Any]) -> bool:
    """Tell whether a factory has the documented form, which takes (n_regions, n_classes)."""
    required = required_arguments(factory)
    if set(required) <= set(_SIZES):
        return bool(set(_SIZES) & set(inspect.signature(factory).parameters))
    return len(required) == len(_SIZES)


def required_arguments(function: Callable[..., Any]) -> list[str]:
    """Name the arguments that have no default."""
    return [
        name
        for name, p in inspect.signature(function).parameters.items()
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def _is_estimator(target: object) -> bool:
    return not isinstance(target, type) and hasattr(target, "fit") and hasattr(target, "get_params")


def _call(factory: Callable[..., Any], sizes: dict[str, int], options: dict[str, Any]) -> Any:
    """Pass the sizes by name, or else as the two required arguments, or else not at all."""
    parameters, required = inspect.signature(factory).parameters, required_arguments(factory)
    if set(required) <= set(sizes):
        return factory(**{name: n for name, n in sizes.items() if name in parameters}, **options)
    if len(required) != len(sizes):
        raise InputError(
            f"{getattr(factory, '__name__', 'The factory')} requires {', '.join(required)}. "
            "It may require only (n_regions, n_classes); give its other arguments defaults."
        )
    return factory(*sizes.values(), **options)


def imported(address: str, from_here: bool = True) -> Any:
    """Return what ``package.module:name`` names. ``from_here`` searches the current folder too."""
    if from_here:
        search_current_folder()
    with blaming(f"{address!r} cannot be imported"):
        try:
            return pkgutil.resolve_name(address)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"{address!r} cannot be imported: {error}. Write package.module:name, "
                "with the module installed or in the current folder."
            ) from error


def address_of(target: object) -> str | None:
    """Return the ``package.module:name`` of a class or function, if another process can find it."""
    module, name = getattr(target, "__module__", "__main__"), getattr(target, "__qualname__", "<")
    return None if module == "__main__" or "<" in name else f"{module}:{name}"


def code_hash(target: Any) -> str:
    """Hash a user's model: its settings and weights, its code, and the module that defines it."""
    content = hashlib.sha256()
    seen: set[int] = set()

    def add(item: Any) -> None:
        if id(item) in seen and callable(item):
            return
        seen.add(id(item))
        children: list[Any] = []
        if isinstance(item, partial):
            children = [item.func, item.args, item.keywords]
        elif isinstance(item, nn.Module):
            plain = {name: v for name, v in vars(item).items() if not name.startswith("_")}
            children = [type(item), plain, dict(item.state_dict()), *item.children()]
        elif _is_estimator(item):
            children = [type(item), item.get_params(deep=False)]
        elif isinstance(item, dict | list | tuple):
            children = list(item.items() if isinstance(item, dict) else item)
        elif inspect.isclass(item) or inspect.isfunction(item):
            content.update(_definition(item))
            children = _interactive_parts(item)
        elif inspect.iscode(item):
            children = [item.co_code, item.co_consts, item.co_names]
        else:
            value = item.numpy(force=True) if torch.is_tensor(item) else item
            with suppress(Exception):  # what cannot be pickled, such as a module, adds nothing
                content.update(str(joblib.hash(value)).encode())
        for child in children:
            add(child)

    add(target)
    return content.hexdigest()[:16]


def _definition(item: Any) -> bytes:
    """Return the name of a class or function, and the file of its module if it was imported."""
    name = f"{item.__module__}:{item.__qualname__}".encode()
    with suppress(OSError, TypeError):
        if address_of(item):
            return name + Path(inspect.getfile(item)).read_bytes()
    return name


def _interactive_parts(item: Any) -> list[Any]:
    """Return what a class or function made in a script, a notebook or a function consists of."""
    if address_of(item):
        return []
    if inspect.isclass(item):
        members = {n: v for n, v in vars(item).items() if callable(v) or not n.startswith("_")}
        return [members, item.__bases__]
    used = inspect.getclosurevars(item)
    return [item.__code__, item.__defaults__, item.__kwdefaults__, used.nonlocals, used.globals]
