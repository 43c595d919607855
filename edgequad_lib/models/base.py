"""What every network takes, returns and declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

InputMixup = Literal["soft", "hard", "none"]
Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """A mini-batch: the inputs of several subjects.

    Attributes
    ----------
    matrices : Tensor of shape (n_subjects, n_regions, n_regions)
    labels : Tensor of shape (n_subjects,), optional
        Class numbers, or the targets of a regression. Present in training only.
    derived : mapping of Tensor
        What ``Network.derive`` returned, each with subjects along its first axis.
    epoch : int
        The training epoch, counted from 0, for losses that follow a schedule.
    """

    matrices: Tensor
    labels: Tensor | None = None
    derived: Mapping[str, Tensor] = field(default_factory=dict)
    epoch: int = 0

    def __len__(self) -> int:
        return len(self.matrices)

    def take(self, rows: Tensor | slice, device: torch.device | str | None = None) -> "Batch":
        """Return some of the subjects, moved to ``device`` if one is given."""
        return replace(
            self,
            matrices=self.matrices[rows].to(device),
            labels=None if self.labels is None else self.labels[rows].to(device),
            derived={name: values[rows].to(device) for name, values in self.derived.items()},
        )


class Output(NamedTuple):
    """A network's logits (n_subjects, n_classes), its embedding, and its auxiliary losses."""

    logits: Tensor
    embedding: Tensor
    losses: Losses


@dataclass(frozen=True)
class Recipe:
    """How a network is optimised. The defaults are the ``unified`` recipe, EdgeQuad's Table 7.

    Attributes
    ----------
    schedule
        ``cosine`` decays to ``lr_floor`` step by step, after ``warmup`` linear epochs. ``step``
        multiplies the rate by ``decay`` every ``decay_every`` epochs. ``plateau`` does so after
        that many epochs without a better validation loss, and ends training below ``lr_floor``.
    patience
        Epochs without a better checkpoint before training stops; 0 never stops early.
    learned_below
        A share of the loss of a constant. Until an epoch's training loss has fallen below it,
        training does not stop early, and the epochs so far are kept only if it never does.
    summed
        Whether the loss is summed over the batch, not averaged. Under Adam this only sets the
        relative strength of weight decay.
    clip
        The largest gradient norm; 0 for no limit.
    first_checkpoint
        Epochs before this one are not selected, unless training is no longer than that.
    lr_factors
        Pairs of a submodule's name and a multiple of ``lr`` for its weights.
    """

    optimizer: Literal["adam", "adamw"] = "adam"
    lr: float = 1e-4
    weight_decay: float = 1e-4
    batch_size: int = 16
    epochs: int = 200
    patience: int = 20
    schedule: Literal["cosine", "constant", "step", "plateau"] = "cosine"
    lr_floor: float = 1e-5
    warmup: int = 0
    decay: float = 0.1
    decay_every: int = 150
    summed: bool = True
    clip: float = 0.0
    first_checkpoint: int = 0
    lr_factors: tuple[tuple[str, float], ...] = ()
    learned_below: float | None = None


class Network(nn.Module):
    """A neural network that predicts from connectivity matrices.

    A subclass takes ``(n_regions, n_classes, *, ...)``. Its keyword arguments are its ``options``,
    which are checked against their annotations. It defines ``encode``, which turns each subject
    into a vector (the embedding), and ``head``, which turns that vector into logits.

    Attributes
    ----------
    head : Module
        Maps the embedding to logits.
    recipe : Recipe
        The published optimiser, batch, schedule and epochs: the ``own`` recipe.
    standard_options : mapping
        Options that the ``standard`` recipe sets, where the published default does not learn.
    input_mixup : {"soft", "hard", "none"}
        Whether training blends pairs of subjects, unless the option of that name says otherwise.
        ``soft`` blends their labels too; ``hard`` keeps the label of the larger share.
    needs_series : bool
        Whether ``derive`` needs the time series as well as the matrices.
    needs_classes : bool
        Whether its auxiliary losses or buffers need class labels, which rules out regression. Any
        other network predicts a number when it is built with ``n_classes=1``.
    revision : int
        Raised whenever a change to the model can change a score, so that stored fits are redone.
    predicts_since : int or None
        The oldest revision whose stored fits still predict as they did, where later revisions
        changed only the training. None stands for ``revision``.

    Examples
    --------
    A network that reads each region's strength, the mean of its row:

    >>> import torch
    >>> class Strengths(Network):
    ...     def __init__(self, n_regions, n_classes, *, width: int = 8):
    ...         super().__init__()
    ...         self.hidden = torch.nn.Linear(n_regions, width)
    ...         self.head = torch.nn.Linear(width, n_classes)
    ...
    ...     def encode(self, batch):
    ...         strengths = batch.matrices.mean(dim=2)
    ...         return self.hidden(strengths).relu(), {}  # no auxiliary losses
    >>> output = Strengths(n_regions=10, n_classes=2)(torch.rand(5, 10, 10))
    >>> output.logits.shape, output.embedding.shape
    (torch.Size([5, 2]), torch.Size([5, 8]))

    ``train(cohort, model=Strengths, options="width=16")`` would fit it like any other model.
    """

    head: nn.Module
    recipe: ClassVar[Recipe] = Recipe(patience=0)
    standard_options: ClassVar[Mapping[str, Any]] = {}
    input_mixup: ClassVar[InputMixup] = "none"
    needs_series: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False
    revision: ClassVar[int] = 1
    predicts_since: ClassVar[int | None] = None

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        """Return the (n_subjects, width) embedding and, in training, any auxiliary losses.

        The losses are added to the objective as they are, so each includes its own weight.
        """
        raise NotImplementedError

    def forward(self, batch: Batch | Tensor) -> Output:
        """Apply the network to a batch, or to a bare (n_subjects, n_regions, n_regions) tensor."""
        embedding, losses = self.encode(Batch(batch) if isinstance(batch, Tensor) else batch)
        return Output(self.head(embedding), embedding, losses)

    def derive(self, matrices: Tensor, series: Sequence[np.ndarray] | None) -> dict[str, Tensor]:
        """Compute further inputs once, on the CPU: each from one subject, without its label."""
        return {}

    def prepare(self, training: Batch) -> None:
        """Fill buffers from the whole training part, before the first step."""

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Load stored weights, first giving the buffers that ``prepare`` fills their shape."""
        for name, buffer in self.named_buffers():
            if name in state and state[name].shape != buffer.shape:
                buffer.resize_(state[name].shape)
        self.load_state_dict(state)
