"""The learner that trains a network, and keeps its checkpoints."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.errors import InputError
from edgequad_lib.evaluation.task import NOT_LEARNED
from edgequad_lib.layers.common import count_weights
from edgequad_lib.models.base import Batch, InputMixup, Network, Recipe
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import LogitsOnly, blaming
from edgequad_lib.training.hardware import find_device, ordered_sums, repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import OnEpoch, Trainer, raw_outputs
from edgequad_lib.training.objectives import ERM, OBJECTIVES

#: A loss is at chance if it is above this share of the loss of a constant.
AT_CHANCE = 0.98
#: A fit that keeps one of this many first epochs, at chance, was stopped before it had learned.
FIRST_EPOCHS = 3
_NEVER_LEFT_CHANCE, _STOPPED_EARLY, *_ = NOT_LEARNED

#: Under the ``standard`` recipe, a default threshold that keeps less than this share of the
#: training subjects' pairs of regions gives way to a density.
LEAST_DENSITY, STANDARD_DENSITY = 0.01, 0.1

#: ``unified`` and ``own`` are the papers' settings. ``standard`` is ``unified``, changed where a
#: network or an objective would not learn, and it stops sooner.
_SHARED_RECIPES = {"standard": Recipe(learned_below=0.9, patience=10), "unified": Recipe()}
_RECIPE_OPTIONS = ("epochs", "patience", "lr", "weight_decay", "batch_size")

#: What ``Network.derive`` gave for recent subjects, who come back in every split.
_DERIVED: dict[bytes, dict[str, torch.Tensor]] = {}
_MOST_DERIVED = 2000


class NetworkLearner(Learner):
    """A ``Network``, trained by the loop.

    Its logits are multiplied by ``details["slope"]``, if it was calibrated. In a regression it
    learns the standardised target, and ``target_mean`` and ``target_sd`` bring back the unit.
    ``details["density"]`` is there if the input was too weak for a graph model's threshold.
    """

    model: Network

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        super().check(subjects, has_series)
        configuration, network = self.configuration, self.model
        name, objective = configuration.model.name, OBJECTIVES[configuration.objective]
        if not self.task.classes and configuration.input_mixup == "hard":
            raise InputError("input_mixup=hard needs classes. In a regression, use soft or none.")
        if network.needs_series and not has_series:
            raise InputError(
                f"{name} needs each region's time series, and this cohort has matrices only. "
                "Load the time series, or choose another model."
            )
        if network.needs_series and self._input_mixup() != "none":
            raise InputError(
                f"{name} reads time series, which cannot be blended. Drop input_mixup."
            )
        if objective.needs_sites and subjects["site"].nunique() < 2:
            raise InputError(
                f"{configuration.objective} compares sites, and this cohort has one. "
                "Say which site each subject is from, or use erm or mixup."
            )
        if isinstance(network, LogitsOnly):
            if objective.needs_embedding:
                raise InputError(
                    f"{configuration.objective} needs an embedding, and {name} returns logits "
                    "only. Use erm, irm, groupdro or vrex, or subclass edgequad_lib.Network."
                )
            self._check_logits(network)

    def fit(
        self, training: Inputs, validation: Mapping[str, Inputs], on_epoch: OnEpoch | None = None
    ) -> dict[str, Self]:
        if not validation:
            raise InputError(f"{self.configuration.model.name} needs a validation part.")
        if self._threshold_leaves_no_graph(training.matrices):
            self._use_density(STANDARD_DENSITY)
        configuration, network, device = self.configuration, self.model, find_device(self.device)
        if scaling := self.task.standardisation(training.targets):
            self.details |= {"target_mean": scaling[0], "target_sd": scaling[1]}
        subjects = self._batch(training)
        parts = {name: self._batch(part) for name, part in validation.items()}
        sites = torch.from_numpy(pd.factorize(training.subjects["site"], sort=True)[0])
        network.prepare(subjects)
        trainer = Trainer(
            network.to(device),
            recipe_of(configuration, network),
            self._objective(),
            self._input_mixup(),
            self.seed,
            device,
            self.task,
            configuration.select,
            configuration.training_precision,
        )
        with ordered_sums(device), torch.enable_grad():
            kept = trainer.fit(subjects, sites, parts, on_epoch)

        self.details |= {"n_weights": self.n_weights, "input_mixup": trainer.input_mixup}
        checkpoints = {}
        for name, best in kept.items():
            arrays = {key: _as_array(tensor) for key, tensor in best.state.items()}
            checkpoints[name] = one = self.holding(arrays, self.details | {"epoch": best.epoch})
            if trainer.select == "average":
                truth, raw = np.asarray(parts[name].labels), one._raw_outputs(parts[name])
                one.details["slope"] = self.task.calibration_slope(truth, raw)
            one._mark_if_not_learned(trainer, training, validation[name])
        return checkpoints

    def predict(self, inputs: Inputs) -> np.ndarray:
        with repeatable(0, self.configuration.threads):
            raw = self._raw_outputs(self._batch(inputs)) * self.details.get("slope", 1)
        unit, origin = self.details.get("target_sd", 1), self.details.get("target_mean", 0)
        return self.task.link(raw * unit + origin)

    @property
    def n_weights(self) -> int:
        return count_weights(self.model)

    def network(self) -> Network:
        configuration = self.configuration
        with repeatable(self.seed):
            network = configuration.model.build(
                self.n_regions, self.task.n_outputs, configuration.model_options
            )
        self._restore(network)
        return network.eval()

    def how_trained(self) -> dict[str, Any]:
        recipe = recipe_of(self.configuration, self.model)
        device = find_device(self.device).type
        return {
            "recipe": asdict(recipe),
            "device": device,
            "precision": self.configuration.training_precision,
        }

    def describe(self, training: Inputs) -> dict[str, Any]:
        scaled = {"calibration": "temperature scaling on the validation part"}
        return super().describe(training) | (
            scaled if self.task.classes and "slope" in self.details else {}
        )

    def in_force(self) -> dict[str, Any]:
        configuration, recipe = self.configuration, recipe_of(self.configuration, self.model)
        return {
            **super().in_force(),
            **{name: getattr(recipe, name) for name in _RECIPE_OPTIONS},
            "input_mixup": self._input_mixup(),
            "penalty": None if configuration.objective == "erm" else self._objective().penalty,
            "precision": configuration.training_precision,
        }

    def holding(self, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> Self:
        checkpoint = super().holding(arrays, details)
        if "density" in details:
            checkpoint._use_density(details["density"])
        return checkpoint

    def _threshold_leaves_no_graph(self, matrices: np.ndarray) -> bool:
        """Tell whether the input is on a smaller scale than correlations, as tangent input is."""
        configuration, graph_options = self.configuration, {"threshold", "density"}
        if configuration.recipe != "standard" or not configuration.model.is_registered:
            return False
        if graph_options - set(configuration.model.defaults) or graph_options & set(
            configuration.options
        ):
            return False
        kept = upper_triangle(matrices > configuration.model.defaults["threshold"])
        return bool(kept.mean() < LEAST_DENSITY)

    def _use_density(self, density: Any) -> None:
        self.configuration = self.configuration.variant({"density": density})
        self.model.density = self.details["density"] = density

    def _objective(self) -> ERM:
        kind, penalty = OBJECTIVES[self.configuration.objective], self.configuration.penalty
        if penalty is None and self.configuration.recipe == "standard":
            penalty = kind.standard
        return kind(penalty, self.seed, self.task)

    def _input_mixup(self) -> InputMixup:
        kind = input_mixup_of(self.configuration, self.model)
        return "soft" if kind == "hard" and not self.task.classes else kind

    def _restore(self, network: Network) -> None:
        try:
            network.restore({name: torch.tensor(array) for name, array in self.arrays.items()})
        except RuntimeError as error:
            raise InputError(
                f"The stored weights do not fit {self.configuration.model.name} as it is now "
                f"defined. Use the code that it was trained with, or fit it again. {error}"
            ) from error

    def _raw_outputs(self, subjects: Batch) -> np.ndarray:
        device = find_device(self.device)
        self._restore(self.model)  # the checkpoints of a fit share one network
        try:
            with ordered_sums(device):
                subjects = replace(subjects, epoch=self.details["epoch"] - 1)
                return raw_outputs(self.model.to(device), subjects, device)
        finally:
            self.model.cpu()

    def _batch(self, inputs: Inputs) -> Batch:
        """Return the inputs as the network takes them."""
        targets = inputs.targets
        if "target_mean" in self.details:
            standardised = (targets - self.details["target_mean"]) / self.details["target_sd"]
            targets = standardised.astype(np.float32)
        batch = Batch(torch.from_numpy(inputs.matrices), torch.tensor(targets))
        if type(self.model).derive is Network.derive:
            return batch
        series = [None] * len(batch) if inputs.series is None else list(inputs.series)
        factory = self.configuration.model
        own = sorted(self.configuration.options.items())
        model_key = repr((factory.name, factory.revision, own)).encode()
        rows = [
            _derived(self.model, model_key, matrix, one)
            for matrix, one in zip(batch.matrices, series, strict=True)
        ]
        derived = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
        return replace(batch, derived=derived)

    def _mark_if_not_learned(self, trainer: Trainer, training: Inputs, validation: Inputs) -> None:
        task, epoch, losses = self.task, self.details["epoch"], trainer.losses_over_chance
        if losses and min(losses) > AT_CHANCE:
            self.mark(_NEVER_LEFT_CHANCE)
        elif epoch <= FIRST_EPOCHS and epoch < len(losses):
            truth = validation.targets
            chance = task.loss(truth, task.chance(training.targets, len(truth)))
            if task.loss(truth, self.predict(validation)) > AT_CHANCE * chance:
                self.mark(_STOPPED_EARLY)
        if "not_learned" not in self.details:
            self.mark_if_constant(validation, training)

    def _check_logits(self, network: LogitsOnly) -> None:
        given, wanted = (3, self.n_regions, self.n_regions), (3, self.task.n_outputs)
        name = self.configuration.model.name
        rule = f"{name} must map matrices of shape {given} to logits of shape {wanted}"
        with blaming(f"{rule}, but it failed"), repeatable(0), torch.no_grad():
            logits = network.eval().module(torch.rand(given))
        if not torch.is_tensor(logits) or logits.shape != wanted:
            got = tuple(logits.shape) if torch.is_tensor(logits) else f"a {type(logits).__name__}"
            raise InputError(f"{rule}; it returned {got}.")


def recipe_of(configuration: Configuration, network: Network) -> Recipe:
    """Return the named recipe with the options applied. A new ``lr`` scales its floor too."""
    name, given = configuration.recipe, configuration.shared_options
    recipe = network.recipe if name == "own" else _SHARED_RECIPES[name]
    changes = {option: given[option] for option in _RECIPE_OPTIONS if given.get(option) is not None}
    if configuration.select in ("last", "average"):  # these never stop early
        changes["patience"] = 0
    floor = recipe.lr_floor * (changes.get("lr", recipe.lr) / recipe.lr)
    return replace(recipe, lr_floor=floor, **changes)


def input_mixup_of(configuration: Configuration, network: Network) -> InputMixup:
    """Return how input matrices are blended: never, under any objective but ``erm``."""
    if configuration.objective != "erm":
        return "none"
    return configuration.input_mixup or network.input_mixup


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    """NumPy has no bfloat16. As float32 it loses nothing, and ``restore`` casts it back."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().contiguous().numpy()


def _derived(
    network: Network, model_key: bytes, matrix: torch.Tensor, series: np.ndarray | None
) -> dict[str, torch.Tensor]:
    content = model_key + matrix.numpy().tobytes() + (b"" if series is None else series.tobytes())
    key = hashlib.sha256(content).digest()
    if key not in _DERIVED:
        if len(_DERIVED) >= _MOST_DERIVED:
            del _DERIVED[next(iter(_DERIVED))]
        with torch.random.fork_rng(devices=[]):  # a fit must not depend on what was cached
            _DERIVED[key] = network.derive(matrix[None], None if series is None else [series])
    return _DERIVED[key]
