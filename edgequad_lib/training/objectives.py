"""What training minimises: the mean loss, or a loss that asks sites to agree."""

from itertools import combinations
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from edgequad_lib.evaluation.task import Classification, Task
from edgequad_lib.models.base import Output


class ERM:
    """Empirical risk minimisation: the mean loss, R. Other objectives change it in one way.

    Parameters
    ----------
    penalty : float, optional
        The objective's one setting. The defaults are those of BrainOOD's experiments.
    seed : int
    task : Task, optional
        Gives each subject's loss: by default the cross-entropy, in a regression the squared error.
    """

    default: ClassVar[float] = 0.0
    #: The penalty of the ``standard`` recipe, where the default does not learn.
    standard: ClassVar[float | None] = None
    needs_sites: ClassVar[bool] = False
    needs_embedding: ClassVar[bool] = False

    def __init__(
        self, penalty: float | None = None, seed: int = 0, task: Task | None = None
    ) -> None:
        self.task = task or Classification()
        self.loss = self.task.training_loss
        self.penalty = self.default if penalty is None else penalty
        self.rng = np.random.default_rng([seed, 1])
        self.log_weights: dict[int, float] = {}

    def __call__(self, output: Output, targets: Tensor, sites: Tensor, head: nn.Module) -> Tensor:
        """Return a batch's loss, given each subject's site number and the network's head."""
        return self.loss(output.logits, targets)


def site_means(values: Tensor, sites: Tensor) -> Tensor:
    """Average a value per subject within each site of the batch, in the order of their numbers."""
    members = (sites.unique()[:, None] == sites).to(values, non_blocking=True)
    return members @ values / members.sum(dim=1)


class CORAL(ERM):
    """R, plus the gap between the covariances of each two sites' embeddings (Deep CORAL)."""

    default, needs_sites, needs_embedding = 1.0, True, True

    def __call__(self, output: Output, targets: Tensor, sites: Tensor, head: nn.Module) -> Tensor:
        groups = [output.embedding[sites == site] for site in sites.unique()]
        covariances = [group.T.cov() for group in groups if len(group) > 1]
        gaps = [(a - b).square().mean() / 4 for a, b in combinations(covariances, 2)]
        risk = self.loss(output.logits, targets)
        return risk + self.penalty * torch.stack(gaps).mean() if gaps else risk


class IRM(ERM):
    """R, plus the squared slope of each site's risk in a factor that scales the logits."""

    default, needs_sites = 0.01, True

    def __call__(self, output: Output, targets: Tensor, sites: Tensor, head: nn.Module) -> Tensor:
        logits = output.logits
        # The slope of loss(w·z) at w = 1 is <gradient, z>. For the cross-entropy, the gradient is
        # softmax(z) - onehot(y).
        errors = self.task.loss_gradient(logits, targets)
        slopes = site_means((errors * logits).sum(dim=1), sites)
        return self.loss(logits, targets) + self.penalty * slopes.square().mean()


class GroupDRO(ERM):
    """A mean of the sites' risks, in which a site's weight grows by exp(penalty × risk) each step.

    The weights last through training, as in the method's paper. BrainOOD's release starts them
    afresh in each batch.
    """

    default, needs_sites = 0.001, True

    def __call__(self, output: Output, targets: Tensor, sites: Tensor, head: nn.Module) -> Tensor:
        risks = site_means(self.loss(output.logits, targets, reduction="none"), sites)
        present = sites.unique().tolist()
        for site, risk in zip(present, risks.tolist(), strict=True):
            self.log_weights[site] = self.log_weights.get(site, 0.0) + self.penalty * risk
        return risks.new_tensor([self.log_weights[site] for site in present]).softmax(0) @ risks


class VREx(ERM):
    """R, plus the variance of the sites' risks.

    A batch has few subjects of each site, so much of that variance is sampling noise. At the
    published penalty, the cheapest way to remove it is to give everybody the same answer.
    """

    default, standard, needs_sites = 100.0, 1.0, True

    def __call__(self, output: Output, targets: Tensor, sites: Tensor, head: nn.Module) -> Tensor:
        losses = self.loss(output.logits, targets, reduction="none")
        risks = site_means(losses, sites)
        return losses.mean() + self.penalty * risks.var() if len(risks) > 1 else losses.mean()


class Mixup(ERM):
    """The loss on blends of two subjects' embeddings, mixed by a Beta(penalty, penalty) share."""

    default, needs_embedding = 0.4, True

    def __call__(self, output: Output, targets: Tensor, sites: Tensor, head: nn.Module) -> Tensor:
        share = self.rng.beta(self.penalty, self.penalty) if self.penalty else 1.0
        partners = torch.from_numpy(self.rng.permutation(len(targets)))
        partners = partners.to(targets.device, non_blocking=True)
        logits = head(share * output.embedding + (1 - share) * output.embedding[partners])
        own, other = self.loss(logits, targets), self.loss(logits, targets[partners])
        return share * own + (1 - share) * other


OBJECTIVES: dict[str, type[ERM]] = {
    "erm": ERM,
    "coral": CORAL,
    "irm": IRM,
    "groupdro": GroupDRO,
    "vrex": VREx,
    "mixup": Mixup,
}
