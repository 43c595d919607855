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
from edgequad_lib.models import registry
from edgequad_lib.models.base import Batch, InputMixup, Network
from edgequad_lib.training.factories import LogitsOnly, blaming
from edgequad_lib.training.hardware import find_device, ordered_sums, repeatable
from edgequad_lib.training.learners import Inputs, Learner
from edgequad_lib.training.loop import Report, Trainer, raw_outputs
from edgequad_lib.training.objectives import ERM, OBJECTIVES
from edgequad_lib.training.setups import RECIPES

#: A loss is at chance if it is above this share of the loss of a constant.
AT_CHANCE = 0.98
#: A fit that keeps one of this many first epochs, at chance, was stopped before it had learned.
FIRST_EPOCHS = 3
_NEVER_LEFT_CHANCE, _STOPPED_EARLY, *_ = NOT_LEARNED

#: Under the ``standard`` recipe, a default threshold that keeps less than this share of the
#: training subjects' pairs of regions gives way to a density.
LEAST_DENSITY, STANDARD_DENSITY = 0.01, 0.1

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
    objectives, recipes, needs_validation = tuple(OBJECTIVES), RECIPES, True

    def check(self, subjects: pd.DataFrame, has_series: bool) -> None:
        setup, network = self.setup, self.model
        name, objective = setup.factory.name, OBJECTIVES[setup.objective]
        if not self.task.classes and network.needs_classes:
            raise InputError(
                f"{name} compares classes within its layers or its loss, so it cannot predict "
                f"{self.task.column}. Choose another network, or ridge."
            )
        if not self.task.classes and setup.options.get("input_mixup") == "hard":
            raise InputError("input_mixup=hard needs classes. In a regression, use soft or none.")
        if setup.fit_options.with_covariates:
            raise InputError(
                f"{name} is a network, which reads matrices alone. Use with_covariates with a "
                "linear model or a scikit-learn estimator."
            )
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
                f"{setup.objective} compares sites, and this cohort has one. "
                "Say which site each subject is from, or use erm or mixup."
            )
        if isinstance(network, LogitsOnly):
            if objective.needs_embedding:
                raise InputError(
                    f"{setup.objective} needs an embedding, and {name} returns logits only. Use "
                    "erm, irm, groupdro or vrex, or subclass edgequad_lib.Network."
                )
            self._check_logits(network)

    def fit(
        self, training: Inputs, validation: Mapping[str, Inputs], report: Report | None = None
    ) -> dict[str, Self]:
        if not validation:
            raise InputError(f"{self.setup.factory.name} needs a validation part.")
        if self._threshold_leaves_no_graph(training.matrices):
            self._use_density(STANDARD_DENSITY)
        setup, network, device = self.setup, self.model, find_device(self.device)
        if scaling := self.task.standardisation(training.targets):
            self.details |= {"target_mean": scaling[0], "target_sd": scaling[1]}
        subjects = self._batch(training)
        parts = {name: self._batch(part) for name, part in validation.items()}
        sites = torch.from_numpy(pd.factorize(training.subjects["site"], sort=True)[0])
        network.prepare(subjects)
        trainer = Trainer(
            network.to(device),
            setup.recipe_of(network),
            self._objective(),
            self._input_mixup(),
            self.seed,
            device,
            self.task,
            setup.fit_options.select,
            setup.precision,
        )
        with ordered_sums(device), torch.enable_grad():
            kept = trainer.fit(subjects, sites, parts, report)

        self.details |= {"n_weights": count_weights(network), "input_mixup": trainer.input_mixup}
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
        with repeatable(0, self.setup.fit_options.threads):
            raw = self._raw_outputs(self._batch(inputs)) * self.details.get("slope", 1)
        unit, origin = self.details.get("target_sd", 1), self.details.get("target_mean", 0)
        return self.task.link(raw * unit + origin)

    def network(self) -> Network:
        setup = self.setup
        with repeatable(self.seed):
            network = setup.factory.build(self.n_regions, self.task.n_outputs, setup.model_options)
        self._restore(network)
        return network.eval()

    def how_trained(self) -> dict[str, Any]:
        recipe = self.setup.recipe_of(self.model)
        device = find_device(self.device).type
        return {"recipe": asdict(recipe), "device": device, "precision": self.setup.precision}

    def holding(self, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> Self:
        checkpoint = super().holding(arrays, details)
        if "density" in details:
            checkpoint._use_density(details["density"])
        return checkpoint

    def _threshold_leaves_no_graph(self, matrices: np.ndarray) -> bool:
        """Tell whether the input is on a smaller scale than correlations, as tangent input is."""
        setup, graph_options = self.setup, {"threshold", "density"}
        if setup.recipe != "standard" or setup.factory.address not in registry.NETWORKS:
            return False
        if graph_options - set(setup.factory.defaults) or graph_options & set(setup.options):
            return False
        kept = upper_triangle(matrices > setup.factory.defaults["threshold"])
        return bool(kept.mean() < LEAST_DENSITY)

    def _use_density(self, density: Any) -> None:
        self.setup = self.setup.variant({"density": density})
        self.model.density = self.details["density"] = density

    def _objective(self) -> ERM:
        kind, penalty = OBJECTIVES[self.setup.objective], self.setup.options.get("penalty")
        if penalty is None and self.setup.recipe == "standard":
            penalty = kind.standard
        return kind(penalty, self.seed, self.task)

    def _input_mixup(self) -> InputMixup:
        kind = self.setup.input_mixup_of(self.model)
        return "soft" if kind == "hard" and not self.task.classes else kind

    def _restore(self, network: Network) -> None:
        try:
            network.restore({name: torch.tensor(array) for name, array in self.arrays.items()})
        except RuntimeError as error:
            raise InputError(
                f"The stored weights do not fit {self.setup.factory.name} as it is now defined. "
                f"Use the code that it was trained with, or fit it again. {error}"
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
        factory = self.setup.factory
        own = sorted((n, v) for n, v in self.setup.options.items() if n in factory.option_types)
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
            self.mark_if_one_class(validation, training)

    def _check_logits(self, network: LogitsOnly) -> None:
        given, wanted = (3, self.n_regions, self.n_regions), (3, self.task.n_outputs)
        name = self.setup.factory.name
        rule = f"{name} must map matrices of shape {given} to logits of shape {wanted}"
        with blaming(f"{rule}, but it failed"), repeatable(0), torch.no_grad():
            logits = network.eval().module(torch.rand(given))
        if not torch.is_tensor(logits) or logits.shape != wanted:
            got = tuple(logits.shape) if torch.is_tensor(logits) else f"a {type(logits).__name__}"
            raise InputError(f"{rule}; it returned {got}.")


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
