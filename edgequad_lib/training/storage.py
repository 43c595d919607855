"""A predictor's two files, and the rules under which the code that they name is imported.

``predictor.json`` holds the settings and ``predictor.safetensors`` the arrays. Nothing is pickled.
It stores every option that shapes a prediction, defaults included, and the model's revision.
"""

import inspect
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from torch import nn

from edgequad_lib import migrations
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.errors import InputError
from edgequad_lib.files import search_current_folder
from edgequad_lib.migrations import Arrays
from edgequad_lib.models import registry
from edgequad_lib.options import option_defaults
from edgequad_lib.training import factories
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import Factory, find_factory

FORMAT = 3


def to_files(
    configuration: Configuration, description: Mapping[str, Any], arrays: Arrays
) -> dict[str, bytes]:
    """Return the content of the two files."""
    factory, measure = configuration.model, configuration.connectivity
    stored = {
        "format": FORMAT,
        "model": factory.name,
        "address": factory.address,
        "revision": factory.revision,
        "connectivity": measure if isinstance(measure, str) else factories.address_of(measure),
        "objective": configuration.objective,
        "recipe": configuration.labels["recipe"],
        "options": configuration.all_options,
        "defaults": {
            "model": factory.defaults,
            "recipe": configuration.implied_options,
            "representation": option_defaults(Representation),
        },
        **description,
    }
    flat = {
        f"{view}/{group}/{name}": np.asarray(array, order="C")
        for (view, group), named in arrays.items()
        for name, array in named.items()
    }
    return {
        "predictor.json": json.dumps(stored, indent=1, default=repr).encode(),
        "predictor.safetensors": safetensors.numpy.save(flat),
    }


def from_files(
    files: Mapping[str, bytes], folder: Path | None, model: object, connectivity: Any
) -> tuple[Configuration, dict[str, Any], Arrays]:
    """Return the configuration, the whole description and the arrays; see ``Predictor.load``."""
    stored = json.loads(files["predictor.json"])
    if stored["format"] > FORMAT:
        raise InputError(f"The predictor has format {stored['format']}. Upgrade edgequad.")
    arrays: Arrays = {}
    for key, array in safetensors.numpy.load(files["predictor.safetensors"]).items():
        view, group, name = key.split("/", 2)
        arrays.setdefault((int(view), group), {})[name] = array
    stored, arrays = migrations.predictor(stored, arrays, _registered_name(stored["address"]))
    factory = (
        _stored_factory(stored, folder) if model is None else find_factory(model, stored["model"])
    )
    if _may_predict_otherwise(factory, stored["revision"]):
        warnings.warn(
            f"The code of {factory.name} has changed since it was fitted (revision "
            f"{stored['revision']}, now {factory.revision}). Its weights and options are as "
            "stored. To see whether it predicts as it did, compare some subjects with "
            "predictions.csv.",
            stacklevel=2,
        )
    measure = connectivity or _stored_connectivity(stored["connectivity"], folder)
    options = _changed_defaults(stored, factory) | stored["options"]
    settings = {"connectivity": measure, "objective": stored["objective"]}
    if stored["recipe"] != "none":
        settings["recipe"] = stored["recipe"]
    configuration = Configuration.of(factory, options=options, **settings)
    # What was stored as text reached the model as text, even if it spells none.
    own = {
        n: options[n] if isinstance(options[n], str) else v
        for n, v in configuration.options.items()
    }
    return configuration.model_copy(update={"options": own}), stored, arrays


def _changed_defaults(stored: Mapping[str, Any], factory: Factory) -> dict[str, Any]:
    """Return the defaults that the fit had, where today's model or recipe would give others."""
    defaults = stored["defaults"]
    standard = dict(factory.standard_options) if stored["recipe"] == "standard" else {}
    if standard and "recipe" not in defaults:
        raise InputError(
            f"The predictor.json of {factory.name} does not record the options that its recipe "
            "set, so the network cannot be rebuilt. Fit it again, with a new folder as out."
        )
    then = factory.defaults | defaults["representation"] | defaults["model"]
    then |= defaults.get("recipe", {})
    now = option_defaults(Representation) | factory.defaults | standard
    return {name: value for name, value in then.items() if name not in now or now[name] != value}


def _may_predict_otherwise(factory: Factory, revision: str | None) -> bool:
    """Tell whether the code that applies the stored weights has changed since that revision."""
    if revision in (None, factory.revision) or factory.address in registry.LINEAR:
        return False
    if factory.address in registry.NETWORKS and str(revision).isdigit():
        since = registry.network_class(factory.address).predicts_since or int(factory.revision)
        return not since <= int(str(revision)) <= int(factory.revision)
    # A module that is already built has its weights in its revision, and those are now replaced.
    return not isinstance(factory.target, nn.Module)


def _registered_name(address: str | None) -> str | None:
    """Return the name of a registered model, also when its class or factory was given."""
    by_address = {f"edgequad_lib.models.{place}": name for name, place in registry.MODELS.items()}
    return address if address in registry.MODELS else by_address.get(str(address))


def _stored_factory(stored: Mapping[str, Any], folder: Path | None) -> Factory:
    name, address = stored["model"], stored["address"]
    if address is None:
        raise InputError(
            f"{name} was given as an object that cannot be imported. "
            "Pass the same object to load_model as model."
        )
    if ":" not in address or _registered_name(address):
        return find_factory(address, name)
    remedy = (
        f"If you have read that code and trust it, name it yourself: --model {name}={address}, or "
        f"load_model(out, {{{name!r}: {address!r}}})."
    )
    if name in registry.MODELS and not migrations.name_was_free(stored):
        raise InputError(
            f"The run calls its model {name}, which is built in, but asks for {address} to be "
            f"imported in its place. Nothing was imported. {remedy}"
        )
    contract = "a torch module, its class, or a function of (n_regions, n_classes)"
    target = _import_stored(address, folder, _is_factory, contract, remedy)
    return Factory(name, target, address, factories.code_hash(target))


def _stored_connectivity(address: str | None, folder: Path | None) -> Any:
    if address is None:
        raise InputError(
            "The connectivity was given as a function that cannot be imported. "
            "Pass the same function to load_model as connectivity."
        )
    if ":" not in address:
        return address
    remedy = "If you trust that code, import it, and pass it to load_model as connectivity."
    return _import_stored(address, folder, _is_measure, "a function of one time series", remedy)


def _import_stored(
    address: str,
    folder: Path | None,
    meets_contract: Callable[[Any], bool],
    contract: str,
    remedy: str,
) -> Any:
    """Import a user's code that a run names, unless the run itself could have supplied it."""
    parts = address.partition(":")[0].split(".")

    def refusal(cause: str) -> InputError:
        return InputError(f"The run asks for {address}, which {cause}. It was not run. {remedy}")

    if parts[0] in sys.stdlib_module_names or "__main__" in parts:
        raise refusal(f"is not {contract}")
    if not all(part.isidentifier() for part in parts):
        raise refusal("names no module")
    from_here = not _is_inside(Path.cwd(), folder)
    if not from_here and PathFinder.find_spec(parts[0], [str(Path.cwd())]):
        raise refusal(f"lies inside the run's own folder, {folder}")
    if from_here:
        search_current_folder()
    places = list(_places(parts))
    if any(_is_inside(place, folder) for place in places):
        raise refusal(f"lies inside the run's own folder, {folder}")
    if places:
        _announce(address, places[-1], folder)
    target = factories.imported(address, from_here)
    # A module's attributes include what it has imported, so look at where a function comes from.
    home = str(getattr(target, "__module__", "builtins")) if inspect.isroutine(target) else ""
    with suppress(TypeError, ValueError):  # it has no signature
        if home.split(".")[0] not in sys.stdlib_module_names and meets_contract(target):
            return target
    raise refusal(f"is not {contract}")


def _places(parts: list[str]) -> Iterator[Path]:
    """Yield the files and folders that importing a dotted name would read, without running any."""
    spec = find_spec(parts[0])
    for part in [*parts[1:], None]:
        if spec is None:
            return
        folders = list(spec.submodule_search_locations or ())
        yield from map(Path, folders)
        if spec.has_location:
            yield Path(str(spec.origin))
        # The bare name is asked for, because the full one needs its parent to have been imported.
        spec = PathFinder.find_spec(part, folders) if part else None
        if spec is not None and not spec.has_location:  # a folder without an __init__.py
            spec.submodule_search_locations = [str(Path(one, str(part))) for one in folders]


def _is_inside(path: Path, folder: Path | None) -> bool:
    """Tell whether a path passes through the folder, whichever links lead into it or out of it."""
    if folder is None:
        return False
    steps = (path.absolute(), *path.absolute().parents)
    return any(step.resolve().is_relative_to(Path(folder).resolve()) for step in steps)


@cache
def _announce(address: str, file: Path, folder: Path | None) -> None:
    """Say what is imported, once for all the fits of a run."""
    print(f"Importing {address} from {file}, as the stored model asks.", file=sys.stderr)


def _is_factory(target: Any) -> bool:
    if inspect.isclass(target):
        return issubclass(target, nn.Module)
    return isinstance(target, nn.Module) or factories.takes_sizes(target)


def _is_measure(target: Any) -> bool:
    return not inspect.isclass(target) and len(factories.required_arguments(target)) == 1
