"""The settings of a run, as they arrive from papermill, the command line, YAML or Python."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.options import Whole, convert, parse_options

#: Each setting and its meaning. The groups say which part of a run they decide.
DATA = {
    "dataset": "simulated (the default), abide, or a path",
    "name": "what results call the dataset",
    "participants": "the table of subjects, if it is not beside the data",
    "id_column": "its column of subject ids",
    "label_column": "its column of labels",
    "site_column": "its column of sites",
    "classes": "names and merges labels, as in control=0,adhd=1+2+3",
    "positive": "the class that sensitivity refers to",
    "data_options": "settings of the simulator or reader, as in effect=0",
    "atlas": "aal116 (the default), schaefer100, harvard48, ward100, kmeans100, cc200, ho111, "
    "another size, a label image, or several joined by +",
    "parcels": "fit Ward and k-means on the training group (the default) or per subject",
}
METHOD = {
    "connectivity": "pearson (the default), ledoit-wolf, fisher-z, partial or tangent",
    "model": "edgequad (the default), another registered name, or package.module:factory",
    "objective": "erm (the default), coral, irm, groupdro, vrex or mixup",
    "recipe": "unified (the default), or the model's own",
    "epochs": "the most epochs (unified: 200)",
    "patience": "epochs without progress before stopping (unified: 20); 0 never stops early",
    "options": "other hyperparameters, as in rank=8,dropout=0.1",
    "tune": "paper, or a grid such as rank=2+4+8, searched on each validation part",
}
SPLITTING = {
    "protocol": "random (the default), site-holdout or leave-site-out",
    "splits": "a CSV of seed,subject_id,part to use instead",
    "seeds": "as in 42,1042; by default five, and one for the site protocols",
}
RUNNING = {
    "baselines": "whether confounds and tangent logistic are fitted too (true)",
    "device": "auto (the default), cpu or cuda",
    "workers": "local processes; by default as many as cores and memory allow",
    "scheduler": "the address of a Dask scheduler to use instead",
    "out": "where results go; by default under runs/",
}
SETTINGS = DATA | METHOD | SPLITTING | RUNNING
_PATHS = ("dataset", "participants", "atlas", "splits")
_TEXT = ("name", "id_column", "label_column", "site_column", "positive")

Settings = dict[str, Any]


def check_names(names: Any) -> None:
    """Refuse an unknown setting, and name the nearest one."""
    for name in names:
        choose("setting", name, [*SETTINGS, "grids"])


def is_unset(value: object) -> bool:
    """Whether a value asks for the default."""
    return value is None or (isinstance(value, str) and not value.strip())


def parse_seeds(value: Any) -> list[int] | None:
    """Read ``42``, ``"42,1042"``, ``"[42, 1042]"`` or a list."""
    if is_unset(value):
        return None
    if isinstance(value, str):
        value = re.split(r"[,\s]+", value.strip("[](), "))
    seeds = [convert("seeds", s, Whole) for s in (value if hasattr(value, "__iter__") else [value])]
    if not seeds or len(set(seeds)) < len(seeds) or max(seeds) >= 2**32:
        raise InputError(f"seeds must be different numbers below 2**32; got {some(seeds)}.")
    return seeds


def grids_of(config: Mapping[str, Any]) -> list[Settings]:
    """Return each entry of ``grids`` with the top-level settings as its defaults."""
    check_names(config)
    shared = {name: value for name, value in config.items() if name != "grids"}
    entries = config.get("grids") or [{}]
    if not isinstance(entries, list) or not all(isinstance(e, Mapping) for e in entries):
        raise InputError("grids must be a list of groups of settings, each starting with a dash.")
    for entry in entries:
        for name in entry:
            choose("setting within grids", name, [*DATA, *METHOD, *SPLITTING, "baselines"])
    return [shared | dict(entry) for entry in entries]


def combinations(grid: Mapping[str, Any], names: Any) -> Iterator[Settings]:
    """Yield every combination of the named settings' values, leaving out those that are unset."""
    axes = {name: values_of(name, grid.get(name)) for name in names}
    for values in product(*axes.values()):
        pairs = zip(axes, values, strict=True)
        yield {n: str(v) if n in _TEXT else v for n, v in pairs if not is_unset(v)}


def values_of(name: str, value: Any) -> list[Any]:
    """Return the values that a setting takes in a grid."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not values:
        raise InputError(f"{name} is an empty list. Give it a value, or leave it out.")
    if name not in ("options", "data_options"):
        return values
    expanded = []
    for options in (parse_options(one, name) for one in values):
        axes = [values_of(key + " in " + name, item) for key, item in options.items()]
        expanded += [dict(zip(options, chosen, strict=True)) or None for chosen in product(*axes)]
    return expanded


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and leaves ``yes``, ``010`` and ``1:30`` as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} sets {key.value!r} again")
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def read_config(path: Path) -> Settings:
    """Read a YAML file of settings. A relative path in it may start from the file's folder."""
    try:
        config = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its path.") from error
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "in").split())
        raise InputError(f"{path} is not valid YAML: {cause}. Correct it there.") from error
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold settings, one to a line, as in `model: logistic`.")
    try:
        grids_of(config)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for grid in [config, *(config.get("grids") or [])]:
        for name in set(_PATHS) & set(grid):
            grid[name] = [_beside(path, value) for value in values_of(name, grid[name])]
    return config


def _beside(config: Path, value: Any) -> Any:
    if not isinstance(value, str) or value in ("simulated", "abide") or Path(value).exists():
        return value
    candidate = config.parent / value
    return str(candidate) if value and candidate.exists() else value
