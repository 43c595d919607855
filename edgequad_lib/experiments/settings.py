"""The settings of a run, as they arrive from papermill, the command line, YAML or Python.

``Settings`` is the one list of them. A field added there becomes a keyword of ``train``, a flag of
the command, a key of a YAML file and a parameter that the notebooks accept.
"""

# ruff: noqa: RUF009  (_setting returns a dataclass field)

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from itertools import product
from numbers import Number
from pathlib import Path
from typing import Any, Literal

import yaml

from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.options import Positive, Whole, convert, parse_options

Location = str | os.PathLike[str]
Options = str | Mapping[str, Any]
Numbers = float | str | Iterable[float]
Verbosity = bool | Literal["fits"]
#: Settings by name. Any that describes the fits may hold a list of values.
Grid = dict[str, Any]


def _setting(group: str, meaning: str, default: Any = None) -> Any:
    return field(default=default, metadata={"group": group, "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """One value for each setting. The shell gives numbers as text, so their users convert them."""

    dataset: Any = _setting("data", "simulated (the default), abide, or a path", "simulated")
    _: KW_ONLY
    name: str | None = _setting("data", "what results call the dataset")
    participants: Location | None = _setting(
        "data", "the table of subjects, if it is not beside the data"
    )
    id_column: str | None = _setting("data", "the table's column of subject ids")
    label_column: str | None = _setting("data", "the table's column of labels")
    site_column: str | None = _setting("data", "the table's column of sites; none ignores sites")
    group_column: str | None = _setting(
        "data",
        "the column of persons or families, who stay in one part, as those do that are found "
        "unasked; none switches that off",
    )
    target_column: str | None = _setting("data", "a column of numbers to predict instead of labels")
    column_types: Options | None = _setting(
        "data", "overrules how columns are read: scanner=category,score=number without 777+999"
    )
    include: str | None = _setting(
        "data", "keeps the subjects who meet all conditions: age>=6,age<=18,sex=male"
    )
    classes: Options | None = _setting("data", "names and merges labels: control=0,adhd=1+2+3")
    positive: str | None = _setting("data", "the class that sensitivity refers to")
    data_options: Options | None = _setting(
        "data", "settings of the simulator or the reader: effect=0"
    )
    atlas: Location | None = _setting(
        "data",
        "aal116 (the default), schaefer100, harvard48, ward100, kmeans100, cc200, ho111, "
        "another size, a label image, or several joined by +",
    )
    parcels: str | None = _setting(
        "data", "whether Ward and k-means are fitted on the group (the default) or per subject"
    )

    connectivity: Any = _setting(
        "method",
        "pearson (the default), ledoit-wolf, fisher-z, partial, tangent, whitened-root, "
        "or package.module:function",
        "pearson",
    )
    harmonize: str | None = _setting(
        "method", "none (the default), or combat, which removes the differences between sites"
    )
    deconfound: str | None = _setting(
        "method", "columns to regress out of the edges: age+sex+motion"
    )
    covariates: str | None = _setting(
        "method", "the columns that the confounds baseline reads (age+sex+motion+site)"
    )
    model: Any = _setting(
        "method",
        "edgequad (the default), another registered name, or package.module:factory",
        "edgequad",
    )
    objective: str = _setting(
        "method", "erm (the default), coral, irm, groupdro, vrex or mixup", "erm"
    )
    recipe: str = _setting(
        "method",
        "the optimiser, batch size and schedule: standard (the default), or the papers' unified "
        "or own",
        "standard",
    )
    epochs: int | None = _setting("method", "the most epochs (standard: 200)")
    patience: int | None = _setting(
        "method", "epochs without progress before stopping (standard: 20); 0 never stops early"
    )
    options: Options | None = _setting("method", "other hyperparameters: rank=8,dropout=0.1")
    tune: Options | None = _setting(
        "method", "paper, or a grid such as rank=2+4+8, which is searched within each split"
    )

    protocol: Any = _setting(
        "splitting", "random (the default), kfold, site-holdout or leave-site-out", "random"
    )
    folds: int = _setting("splitting", "the number of folds of kfold (10)", 10)
    splits: Location | None = _setting("splitting", "a CSV of seed,subject_id,part to use instead")
    seeds: Numbers | None = _setting(
        "splitting", "such as 42,1042; by default five for random, and one for other protocols"
    )

    baselines: bool = _setting(
        "checks", "whether the confounds and a tangent linear model are fitted too (true)", True
    )
    permutations: int = _setting(
        "checks", "refits on shuffled labels or targets, which give a p-value (0)", 0
    )
    train_sizes: Numbers | None = _setting(
        "checks", "numbers or shares of the training subjects for a learning curve: 100,200"
    )

    device: str = _setting("running", "auto (the default), cpu, cuda or cuda:N", "auto")
    workers: int | None = _setting(
        "running", "local processes; by default as many as cores and memory allow"
    )
    scheduler: str | None = _setting("running", "the address of a Dask scheduler to use instead")
    wait: float = _setting(
        "running", "minutes that the scheduler may be without workers before the run stops (60)", 60
    )
    out: Location | None = _setting("running", "where results go; by default under runs/")

    progress: Verbosity = True  # Python only


def _group(name: str) -> dict[str, str]:
    members = [one for one in fields(Settings) if one.metadata.get("group") == name]
    return {one.name: one.metadata["meaning"] for one in members}


#: The meaning of each setting, by the part of a run that it decides.
DATA = _group("data")
METHOD = _group("method")
SPLITTING = _group("splitting")
CHECKS = _group("checks")
RUNNING = _group("running")
SETTINGS = DATA | METHOD | SPLITTING | CHECKS | RUNNING
#: Settings that stand for the option of the same name, and are shown in the ``options`` column.
SHORTHANDS = ("epochs", "patience", "harmonize", "deconfound", "covariates")
_PATHS = ("dataset", "participants", "atlas", "splits")
#: For these a list is one value, joined by this sign, unless the list also holds None.
_JOINED = {"include": ",", "covariates": "+", "deconfound": "+"}
#: The deepest that a config goes: grids, a grid, its list of options, one set, an option's values.
_DEEPEST = 6


def collect(variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the named parameters of a notebook that are set, given its ``globals()``.

    papermill only warns of a parameter that the notebook lacks, and would then run the defaults.
    Here it is an error that gives the nearest name. Only the cell that papermill injects is
    searched, so that a notebook run by hand may define what it likes.
    """
    names = list(names)
    for cell in variables.get("In", ()):
        if cell.startswith("# Parameters\n"):
            used = [node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name)]
            for node in used:
                if isinstance(node.ctx, ast.Store) and not node.id.startswith("PAPERMILL_"):
                    choose("parameter", node.id, names)
    given = {name: variables[name] for name in names if not is_unset(variables.get(name))}
    return given | {name: as_typed(given[name]) for name in [*DATA, "config"] if name in given}


def as_typed(value: Any) -> Any:
    """Turn a number back into text, as the shell gives it. papermill reads ``2024`` as one."""
    return str(value) if isinstance(value, Number) else value


def check_names(names: Iterable[str]) -> None:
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
    seeds = [convert("seeds", seed, Whole) for seed in _listed(value)]
    if not seeds or len(set(seeds)) < len(seeds) or max(seeds) >= 2**32:
        raise InputError(f"seeds must be different numbers below 2**32; got {some(seeds)}.")
    return seeds


def parse_train_sizes(value: Any) -> list[float]:
    """Read numbers of subjects, or shares below 1, which are written as seeds are."""
    if is_unset(value) or str(value).lower() == "none":
        return []
    sizes = [convert("train_sizes", size, Positive) for size in _listed(value)]
    return [size for size in sizes if size != 1]  # the whole training part is always drawn


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return re.split(r"[,+\s]+", value.strip("[](),+ "))
    return list(value) if isinstance(value, Iterable) else [value]


def grids_of(config: Mapping[str, Any]) -> list[Grid]:
    """Return each entry of ``grids`` with the top-level settings as its defaults."""
    check_names(config)
    shared = {name: value for name, value in config.items() if name != "grids"}
    entries = config.get("grids") or [{}]
    if not isinstance(entries, list) or not all(isinstance(e, Mapping) for e in entries):
        raise InputError("grids must be a list of groups of settings, each starting with a dash.")
    for entry in entries:
        for name in entry:
            choose("setting within grids", name, [*DATA, *METHOD, *SPLITTING, *CHECKS])
    return [shared | dict(entry) for entry in entries]


def combinations(grid: Mapping[str, Any], names: Iterable[str]) -> Iterator[Grid]:
    """Yield every combination of the named settings' values, leaving out those that are unset."""
    axes = {name: values_of(name, grid.get(name)) for name in names}
    for values in product(*axes.values()):
        pairs = zip(axes, values, strict=True)
        yield {name: as_typed(value) for name, value in pairs if not is_unset(value)}


def values_of(name: str, value: Any) -> list[Any]:
    """Return the values that a setting takes in a grid."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if name in _JOINED and len(values) > 1 and not any(map(is_unset, values)):
        return [_JOINED[name].join(map(str, values))]
    if not values:
        raise InputError(f"{name} is an empty list. Give it a value, or leave it out.")
    if any(isinstance(one, list | set) for one in values) and name in SETTINGS:
        raise InputError(f"{name} holds a list within a list. Give one value, or one list.")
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


for _kind in ("bool", "int", "float", "timestamp", "binary"):
    _tag = f"tag:yaml.org,2002:{_kind}"
    _Loader.add_constructor(_tag, _Loader.construct_scalar)  # type: ignore[type-var]


def read_config(path: Path) -> Grid:
    """Read a YAML file of settings. A relative path in it may start from the file's folder."""
    try:
        config = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its path.") from error
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "in").split())
        raise InputError(f"{path} is not valid YAML: {cause}. Correct it there.") from error
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold settings, one to a line, as in `model: logistic`.")
    try:
        _check_depth(config)
        grids_of(config)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for grid in [config, *(config.get("grids") or [])]:
        for name in set(_PATHS) & set(grid):
            grid[name] = [_beside(path, value) for value in values_of(name, grid[name])]
    return config


def _check_depth(value: Any, depth: int = 0) -> None:
    """Refuse nesting that no setting has. YAML aliases could expand it to any size."""
    if depth > _DEEPEST:
        raise InputError("lists are nested more deeply than any setting takes. Flatten them.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)


def _beside(config: Path, value: Any) -> Any:
    if not isinstance(value, str) or value in ("simulated", "abide") or Path(value).exists():
        return value
    candidate = config.parent / value
    return str(candidate) if value and candidate.exists() else value
