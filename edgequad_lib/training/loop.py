"""The one loop that trains every network."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgequad_lib.evaluation.metrics import log_loss, score, selection_key
from edgequad_lib.models.base import Batch, InputMixup, Network, Recipe
from edgequad_lib.training.objectives import ERM
from edgequad_lib.training.optimisation import Optimiser

Report = Callable[[dict[str, float]], None]
_PREDICTION_BATCH = 32


class Diverged(ArithmeticError):
    """The loss or the predictions stopped being finite."""


class Best(NamedTuple):
    """The best epoch so far on one validation part, counted from 1, and its weights."""

    key: tuple[float, float]
    epoch: int
    state: dict[str, Tensor]


@torch.no_grad()
def predict(network: Network, subjects: Batch, device: torch.device | str = "cpu") -> np.ndarray:
    """Return (n_subjects, n_classes) probabilities, in evaluation mode and without the labels."""
    network.eval()
    subjects = replace(subjects, labels=None)
    logits = [
        network(subjects.take(slice(start, start + _PREDICTION_BATCH), device)).logits.cpu()
        for start in range(0, len(subjects), _PREDICTION_BATCH)
    ]
    return torch.cat(logits).double().softmax(dim=1).numpy()


@dataclass
class Trainer:
    """Trains a network that is already on ``device``. The subjects stay on the CPU until needed.

    The order of batches depends on ``seed`` alone, so every network sees the same ones. The last,
    partial batch of an epoch is left out; a training part smaller than a batch is one batch.
    """

    network: Network
    recipe: Recipe
    objective: ERM = field(default_factory=ERM)
    input_mixup: InputMixup = "none"
    seed: int = 0
    device: torch.device | str = "cpu"

    def __post_init__(self) -> None:
        self.order_rng, self.mixup_rng = np.random.default_rng(self.seed).spawn(2)

    def fit(
        self,
        training: Batch,
        sites: Tensor,
        validation: Mapping[str, Batch],
        report: Report | None = None,
    ) -> dict[str, Best]:
        """Return the best checkpoint on each validation part. ``report`` gets each epoch's log."""
        recipe, size = self.recipe, min(self.recipe.batch_size, len(training))
        optimiser = Optimiser(self.network, recipe, len(training) // size)
        first = recipe.first_checkpoint if recipe.epochs > recipe.first_checkpoint else 0
        best: dict[str, Best] = {}
        for epoch in range(recipe.epochs):
            started, row = time.perf_counter(), {"epoch": epoch + 1, "lr": optimiser.rate}
            order = torch.from_numpy(self.order_rng.permutation(len(training)))
            row["train_loss"] = self._epoch(optimiser, replace(training, epoch=epoch), sites, order)
            for name, part in validation.items():
                probabilities = predict(self.network, replace(part, epoch=epoch), self.device)
                if not (math.isfinite(row["train_loss"]) and np.isfinite(probabilities).all()):
                    raise Diverged(f"Training diverged in epoch {epoch + 1}. Try a lower lr.")
                assert part.labels is not None
                labels = part.labels.numpy()
                prefix = "validation" if len(validation) == 1 else f"validation_{name}"
                row[f"{prefix}_loss"] = loss = log_loss(labels, probabilities)
                row[f"{prefix}_auc"] = score(labels, probabilities)["auc"]
                key = selection_key(labels, probabilities)
                if epoch >= first and (name not in best or key < best[name].key):
                    best[name] = Best(key, epoch + 1, self._weights())
            optimiser.end_epoch(loss)
            if report:
                report({**row, "seconds": time.perf_counter() - started})
            if best:
                stalled = epoch + 1 - max(checkpoint.epoch for checkpoint in best.values())
                if optimiser.exhausted or 0 < recipe.patience <= stalled:
                    break
        return best

    def step(self, optimiser: Optimiser, batch: Batch, sites: Tensor) -> Tensor:
        """Take one training step, and return the batch's loss."""
        assert batch.labels is not None
        labels, share = batch.labels, 1.0
        if self.input_mixup != "none":
            share = self.mixup_rng.random()
            partners = torch.from_numpy(self.mixup_rng.permutation(len(batch)))
            blend = torch.lerp(batch.matrices[partners], batch.matrices, share)
            others = labels[partners]
            batch = replace(batch, matrices=blend, labels=labels if share >= 0.5 else others)
        output = self.network(batch)
        targets = batch.labels
        if self.input_mixup == "soft":
            own, other = (F.one_hot(y, output.logits.shape[1]) for y in (labels, others))
            targets = (share * own + (1 - share) * other).to(output.logits.dtype)
        assert targets is not None
        loss = self.objective(output, targets, sites, self.network.head)
        loss = loss + sum(output.losses.values())
        optimiser.step(loss, len(batch))
        return loss.detach()

    def _epoch(self, optimiser: Optimiser, training: Batch, sites: Tensor, order: Tensor) -> float:
        self.network.train()
        batches = order.split(min(self.recipe.batch_size, len(order)))[: optimiser.steps_per_epoch]
        losses = [
            self.step(optimiser, training.take(rows, self.device), sites[rows]) for rows in batches
        ]
        return float(torch.stack(losses).mean())

    def _weights(self) -> dict[str, Tensor]:
        return {name: t.to("cpu", copy=True) for name, t in self.network.state_dict().items()}
