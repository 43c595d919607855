"""The one loop that trains every network, with its optimiser and its average of weights."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from edgequad_lib.evaluation.task import Classification, Select, Task
from edgequad_lib.models.base import Batch, InputMixup, Network, Output, Recipe
from edgequad_lib.training.objectives import ERM

#: Is given each epoch's row of the log.
OnEpoch = Callable[[dict[str, float]], None]
Precision = Literal["auto", "float32", "bfloat16"]
_PREDICTION_BATCH = 32
#: Subjects stay on a GPU if they take no more than this share of its free memory.
_GPU_SHARE = 0.25


class Diverged(ArithmeticError):
    """The loss or the predictions stopped being finite."""


class Best(NamedTuple):
    """The weights that one validation part keeps, and their epoch, counted from 1."""

    key: tuple[float, ...]
    epoch: int
    state: dict[str, Tensor]


class Step(NamedTuple):
    """A training step's whole loss, and the raw outputs and the targets that went into it."""

    loss: Tensor
    raw: Tensor
    targets: Tensor


@torch.no_grad()
def raw_outputs(
    network: Network, subjects: Batch, device: torch.device | str = "cpu"
) -> np.ndarray:
    """Return the (n_subjects, n_outputs) logits, in evaluation mode and without the labels."""
    network.eval()
    subjects = replace(subjects, labels=None)
    logits = [
        network(subjects.take(slice(start, start + _PREDICTION_BATCH), device)).logits
        for start in range(0, len(subjects), _PREDICTION_BATCH)
    ]
    return torch.cat(logits).cpu().double().numpy()


@dataclass
class Trainer:
    """Trains a network that is already on ``device``.

    The order of batches depends on ``seed`` alone, so every network sees the same ones. The last,
    partial batch of an epoch is left out; a training part smaller than a batch is one batch.

    Attributes
    ----------
    select
        Which weights are kept: those of the epoch that does best on a validation part, those of
        the ``last`` epoch, or the ``average`` of those that end each epoch of the second half.
    precision
        With ``bfloat16``, a training step's layers compute in that type. The weights, the losses
        and all predictions stay in float32.
    losses_over_chance : list of float
        Each epoch's training loss, without penalties, divided by that of the best constant.
    """

    network: Network
    recipe: Recipe
    objective: ERM = field(default_factory=ERM)
    input_mixup: InputMixup = "none"
    seed: int = 0
    device: torch.device | str = "cpu"
    task: Task = field(default_factory=lambda: Classification(("control", "patient")))
    select: Select | None = None
    precision: Precision = "float32"

    def __post_init__(self) -> None:
        self.order_rng, self.mixup_rng = np.random.default_rng(self.seed).spawn(2)
        self.losses_over_chance: list[float] = []

    def fit(
        self,
        training: Batch,
        sites: Tensor,
        validation: Mapping[str, Batch],
        report: OnEpoch | None = None,
    ) -> dict[str, Best]:
        """Return the weights that each validation part keeps. ``report`` gets each epoch's log."""
        recipe, task = self.recipe, self.task
        truths = {name: np.asarray(part.labels) for name, part in validation.items()}
        training = self._on_device(training)
        validation = {name: self._on_device(part) for name, part in validation.items()}
        optimiser = Optimiser(self.network, recipe, max(1, len(training) // recipe.batch_size))
        first = recipe.first_checkpoint if recipe.epochs > recipe.first_checkpoint else 0
        selects_epoch = self.select not in ("last", "average")
        best: dict[str, Best] = {}
        average = WeightAverage(self.network)

        for epoch in range(recipe.epochs):
            started, row = time.perf_counter(), {"epoch": epoch + 1, "lr": optimiser.rate}
            row["train_loss"] = self._epoch(optimiser, replace(training, epoch=epoch), sites)
            waiting = self._has_yet_to_learn()
            for name, part in validation.items():
                raw = raw_outputs(self.network, replace(part, epoch=epoch), self.device)
                if not (math.isfinite(row["train_loss"]) and np.isfinite(raw).all()):
                    raise Diverged(f"Training diverged in epoch {epoch + 1}. Try a lower lr.")
                truth, outputs = truths[name], task.link(raw)
                prefix = "validation" if len(validation) == 1 else f"validation_{name}"
                row[f"{prefix}_loss"] = loss = task.loss(truth, outputs)
                row[f"{prefix}_{task.monitored}"] = task.score(truth, outputs)[task.monitored]
                if selects_epoch and epoch >= first:
                    key = waiting, *task.selection_key(truth, outputs, self.select)
                    if name not in best or key < best[name].key:
                        best[name] = Best(key, epoch + 1, self._weights())
            if self.select == "average" and epoch >= max(first, recipe.epochs // 2):
                average.add()
            optimiser.end_epoch(loss)
            if report:
                report({**row, "seconds": time.perf_counter() - started})
            if best and not waiting:
                stalled = epoch + 1 - max(kept.epoch for kept in best.values())
                if optimiser.exhausted or 0 < recipe.patience <= stalled:
                    break

        if self.select == "average":
            average.apply()
            self._refresh_batch_norms(replace(training, epoch=recipe.epochs - 1))
        return best or dict.fromkeys(validation, Best((0, 0), recipe.epochs, self._weights()))

    def step(self, optimiser: Optimiser, batch: Batch, sites: Tensor) -> Step:
        """Take one training step."""
        batch, targets = self._mixed(batch)
        loss, raw = self.loss(batch, targets, sites)
        optimiser.step(loss, len(batch))
        return Step(loss.detach(), raw.detach(), targets)

    def loss(self, batch: Batch, targets: Tensor, sites: Tensor) -> tuple[Tensor, Tensor]:
        """Return a batch's whole loss, and its raw outputs.

        Whatever input mixup draws on the host is already in the batch and the targets. So under
        ``erm``, each call runs the same operations on the same shapes, as a CUDA graph requires.
        """
        if self.precision == "bfloat16":
            with torch.autocast(batch.matrices.device.type, torch.bfloat16):
                logits, embedding, losses = self.network(batch)
            output = Output(logits.float(), embedding.float(), losses)
        else:
            output = self.network(batch)
        loss = self.objective(output, targets, sites, self.network.head)
        return loss + sum(output.losses.values()) if output.losses else loss, output.logits

    def _mixed(self, batch: Batch) -> tuple[Batch, Tensor]:
        """Apply input mixup, if it is on. Return the batch and its targets."""
        labels = batch.labels
        assert labels is not None
        if self.input_mixup == "none":
            return batch, labels
        share = self.mixup_rng.random()
        partners = torch.from_numpy(self.mixup_rng.permutation(len(batch)))
        partners = partners.to(labels.device, non_blocking=True)
        blend = torch.lerp(batch.matrices[partners], batch.matrices, share)
        others = labels[partners]
        targets = larger = labels if share >= 0.5 else others
        if self.input_mixup == "soft":
            like_raw = blend.new_empty(0, self.task.n_outputs)
            targets = self.task.blend(labels, others, share, like_raw)
        return replace(batch, matrices=blend, labels=larger), targets

    def _epoch(self, optimiser: Optimiser, training: Batch, sites: Tensor) -> float:
        """Train for one epoch, and return its mean loss. Only then does the CPU wait for a GPU."""
        self.network.train()
        order = torch.from_numpy(self.order_rng.permutation(len(training)))
        batches = self._batches(order.to(training.matrices.device)), self._batches(sites[order])
        steps = [
            self.step(optimiser, training.take(rows, self.device), their_sites)
            for rows, their_sites in zip(*batches, strict=True)
        ]
        raw = torch.cat([step.raw for step in steps]).cpu()
        targets = torch.cat([step.targets for step in steps]).cpu()
        if (chance := self.task.constant_loss(targets.numpy())) > 0:
            self.losses_over_chance.append(float(self.task.training_loss(raw, targets)) / chance)
        return float(torch.stack([step.loss for step in steps]).mean())

    def _has_yet_to_learn(self) -> bool:
        """Tell whether no epoch's training loss has been as low as the recipe asks."""
        limit = self.recipe.learned_below
        return limit is not None and min(self.losses_over_chance, default=0) >= limit

    def _batches(self, values: Tensor) -> Sequence[Tensor]:
        size = min(self.recipe.batch_size, len(values))
        return values.split(size)[: len(values) // size]

    @torch.no_grad()
    def _refresh_batch_norms(self, training: Batch) -> None:
        """Measure BatchNorm's statistics again, since no epoch had the averaged weights.

        The pass is in training mode, so a network that samples subgraphs samples them here too.
        """
        norms = {m: m.momentum for m in self.network.modules() if isinstance(m, _BatchNorm)}
        if not norms:
            return
        self.network.train()
        order = torch.from_numpy(self.order_rng.permutation(len(training)))
        for seen, rows in enumerate(self._batches(order)):
            for norm in norms:
                norm.momentum = 1 / (seen + 1)  # which makes the running mean a plain mean
            self.network(training.take(rows, self.device))
        for norm, momentum in norms.items():
            norm.momentum = momentum

    def _on_device(self, subjects: Batch) -> Batch:
        """Move all the subjects to a GPU that has room. Otherwise each batch moves in its turn."""
        device = torch.device(self.device)
        if device.type != "cuda":
            return subjects
        size = sum(tensor.nbytes for tensor in (subjects.matrices, *subjects.derived.values()))
        free, _ = torch.cuda.mem_get_info(device.index)
        return subjects.take(slice(None), device) if size <= _GPU_SHARE * free else subjects

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.network.state_dict().items()}


class Optimiser:
    """Adam or AdamW on a network's weights, at the rate that the recipe's schedule gives."""

    def __init__(self, network: nn.Module, recipe: Recipe, steps_per_epoch: int) -> None:
        self.recipe, self.steps_per_epoch = recipe, steps_per_epoch
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        factors = {
            id(weight): factor
            for name, factor in recipe.lr_factors
            for weight in network.get_submodule(name).parameters()
        }
        groups: dict[float, list[nn.Parameter]] = {}
        for weight in self.weights:
            groups.setdefault(factors.get(id(weight), 1.0), []).append(weight)
        self.adam = (torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam)(
            [{"params": weights, "factor": factor} for factor, weights in groups.items()],
            lr=recipe.lr,
            weight_decay=recipe.weight_decay,
            fused=True,
        )
        self.n_steps = self.n_plateaus = self.stalled = 0
        self.lowest_loss = math.inf

    @property
    def rate(self) -> float:
        """The learning rate of the next step."""
        recipe, epochs = self.recipe, self.n_steps / self.steps_per_epoch
        if epochs < recipe.warmup:
            return recipe.lr * (self.n_steps + 1) / (recipe.warmup * self.steps_per_epoch)
        if recipe.schedule == "cosine":
            done = (epochs - recipe.warmup) / max(recipe.epochs - recipe.warmup, 1)
            remaining = (1 + math.cos(math.pi * done)) / 2
            return recipe.lr_floor + (recipe.lr - recipe.lr_floor) * remaining
        decays = epochs // recipe.decay_every if recipe.schedule == "step" else self.n_plateaus
        return recipe.lr * recipe.decay**decays

    @property
    def exhausted(self) -> bool:
        """Whether a ``plateau`` schedule has fallen below its floor."""
        return self.n_plateaus > 0 and self.rate < self.recipe.lr_floor

    def step(self, mean_loss: Tensor, n_subjects: int) -> None:
        """Take one gradient step on a batch's mean loss."""
        self.adam.zero_grad()
        (mean_loss * n_subjects if self.recipe.summed else mean_loss).backward()
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.weights, self.recipe.clip, foreach=True)
        for group in self.adam.param_groups:
            group["lr"] = group["factor"] * self.rate
        self.adam.step()
        self.n_steps += 1

    def end_epoch(self, validation_loss: float) -> None:
        """Tell a ``plateau`` schedule how the epoch went."""
        self.stalled = 0 if validation_loss < self.lowest_loss else self.stalled + 1
        self.lowest_loss = min(self.lowest_loss, validation_loss)
        if self.recipe.schedule == "plateau" and self.stalled >= self.recipe.decay_every:
            self.n_plateaus, self.stalled = self.n_plateaus + 1, 0


class WeightAverage:
    """The running mean of a network's weights (stochastic weight averaging).

    Buffers, such as fixed cluster centres and the classes' templates, are left as they are.

    References
    ----------
    Izmailov et al. (2018), Averaging weights leads to wider optima and better generalization, UAI.
    """

    def __init__(self, network: Network) -> None:
        self.weights = list(network.parameters())
        self.means: list[Tensor] = []
        self.count = 0

    @torch.no_grad()
    def add(self) -> None:
        """Take the network's present weights into the mean."""
        self.count += 1
        self.means = self.means or [weight.clone() for weight in self.weights]
        for mean, weight in zip(self.means, self.weights, strict=True):
            if weight.requires_grad:
                mean.lerp_(weight, 1 / self.count)

    @torch.no_grad()
    def apply(self) -> None:
        """Give the network the mean."""
        for mean, weight in zip(self.means, self.weights, strict=True):
            weight.copy_(mean)
