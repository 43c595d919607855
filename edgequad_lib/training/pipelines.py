"""What ``tune`` means when it names the atlas, the connectivity or the model.

A *pipeline* is one connectivity and one model with its options. A ``Search`` is the configuration
that holds several, and ``training/search.py`` chooses among them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.atlases import atlas_size, canonical
from edgequad_lib.errors import InputError, some
from edgequad_lib.options import convert
from edgequad_lib.training.configuration import (
    DEFAULT_MODEL,
    PIPELINE_AXES,
    Configuration,
    shared_options,
    typed_axes,
)

#: The notebooks always pass these, so they do not count as asked for.
_DEFAULTS = {
    "model": DEFAULT_MODEL,
    "connectivity": Configuration.model_fields["connectivity"].default,
}


class Pipeline(NamedTuple):
    """A configuration with nothing left to search, and its value on each axis but the atlas."""

    choice: Mapping[str, Any]
    configuration: Configuration


class Search(Configuration):
    """Several pipelines, of which each fit chooses one, perhaps with one of the cohort's atlases.

    Its other fields are those of its first network, if it has one, since all the candidates then
    need a validation part. Its ``select`` is how the candidates are compared.
    """

    pipelines: tuple[Any, ...] = ()  # of Pipeline

    @classmethod
    def among(
        cls, members: Sequence[Configuration], axes: Mapping[str, Sequence[Any]], select: object
    ) -> Self:
        """Join the configurations that differ only on the searched ``axes``."""
        if blind := [one.model.name for one in members if not one.reads_scans]:
            raise InputError(
                f"tune chooses among models of the scans, and {blind[0]} reads none. Leave it "
                "out; the baselines are fitted beside the search."
            )
        lead = max(members, key=lambda one: one.model.traits.has_epochs)
        rule: dict[str, Any] = {}
        if select is not None and "select" in shared_options(lead.model):
            rule["select"] = convert("select", select, Configuration.kinds()["select"])
        named = [name for name in ("connectivity", "model") if name in axes]
        pipelines = [
            Pipeline(
                {name: one.labels[name] for name in named} | candidate,
                one.variant(candidate).model_copy(update=rule),
            )
            for one in members
            for candidate in one.candidates
        ]
        choices = [repr(pipeline.choice) for pipeline in pipelines]
        if repeated := [one for one in pipelines if choices.count(repr(one.choice)) > 1]:
            raise InputError(
                f"tune lists {some(map(str, repeated[0].choice.values()))} twice. Drop one, or "
                "give your own models different names, as in {'mine': ...}."
            )
        tune = {"atlas": tuple(map(str, axes["atlas"]))} if "atlas" in axes else {}
        tune |= {name: tuple(dict.fromkeys(one.labels[name] for one in members)) for name in named}
        tune |= dict(sorted(axis for one in members for axis in one.tune.items()))
        fields = {name: getattr(lead, name) for name in lead.model_fields_set}
        fields |= rule | {"tune": tune, "pipelines": tuple(pipelines)}
        return cls.model_construct(**fields)

    def on(self, cohort: Cohort) -> Self:
        """Name the searched atlases as the cohort does, so that no label holds a file's path."""
        if "atlas" not in self.tune:
            return self
        names = tuple(view.atlas for view in cohort.views)
        return self.model_copy(update={"tune": {**self.tune, "atlas": names}})

    @property
    def candidates(self) -> tuple[dict[str, Any], ...]:
        """Each pipeline's choices on the first atlas, then on the second, and so on."""
        atlases = [{"atlas": name} for name in self.tune.get("atlas", ())] or [{}]
        return tuple({**atlas, **one.choice} for atlas in atlases for one in self.pipelines)

    @property
    def all_options(self) -> dict[str, Any]:
        """The options that were set for any of the models, and are not searched."""
        each = [pipeline.configuration.all_options for pipeline in self.pipelines]
        return {name: one[name] for one in each for name in one if name not in self.tune}

    @property
    def labels(self) -> dict[str, str]:
        """As for any configuration, with the searched connectivities and models joined by +."""
        named = [name for name in ("connectivity", "model") if name in self.tune]
        return super().labels | {name: "+".join(self.tune[name]) for name in named}


def searched(tune: object) -> dict[str, list[Any]]:
    """Return the values that ``tune`` gives to ``atlas``, ``connectivity`` and ``model``.

    Examples
    --------
    >>> searched("atlas=aal116+harvard48,C=1+10")
    {'atlas': ['aal116', 'harvard48']}
    """
    axes = {} if tune in (None, "", "none", "paper") else typed_axes(tune)
    return {
        name: [one.strip() if isinstance(one, str) else one for one in axes[name]]
        for name in PIPELINE_AXES
        if name in axes
    }


def option_axes(tune: object) -> dict[str, list[Any]]:
    """Return the other axes of a grid, which are options of the models."""
    return {name: values for name, values in typed_axes(tune).items() if name not in PIPELINE_AXES}


def check_not_set(name: str, given: Sequence[Any], values: Sequence[Any]) -> None:
    """Refuse a setting that the search of its ``values`` would silently take the place of."""
    if others := [one for one in given if one not in (None, "", _DEFAULTS.get(name), *values)]:
        raise InputError(
            f"tune searches {name}, which is also set to {others[0]}. Drop that setting, or add "
            "it to the search."
        )


def with_searched_atlases(data: Mapping[str, Any], tune: object) -> dict[str, Any]:
    """Return the settings of ``load_cohort`` that load every atlas which ``tune`` searches."""
    atlases = [str(one) for one in searched(tune).get("atlas", ())]
    if not atlases:
        return dict(data)
    if isinstance(cohort := data.get("dataset"), Cohort):
        _check_loaded(cohort, atlases)
        return dict(data)
    if joined := [one for one in atlases if "+" in one]:
        raise InputError(f"tune chooses one atlas, and {joined[0]} is several. List each alone.")
    check_not_set("atlas", str(data.get("atlas", "")).split("+"), atlases)
    return {**data, "atlas": "+".join(atlases)}


def _check_loaded(cohort: Cohort, atlases: Sequence[str]) -> None:
    """Refuse a cohort that is not on just these atlases. Label images can only be counted."""
    named = {canonical(one) for one in atlases if atlas_size(one)}
    if len(atlases) != len(cohort.views) or not named <= {view.atlas for view in cohort.views}:
        raise InputError(
            f"tune searches the atlases {some(atlases)}, but {cohort.name} was loaded on "
            f"{cohort.atlas}. Pass atlas={'+'.join(atlases)!r} to load_cohort."
        )
