"""Contrasformer (Xu et al., 2024)."""

from dataclasses import replace
from types import MappingProxyType

import torch
from torch import Tensor, nn

from edgequad_lib.layers.common import (
    Activation,
    Dropout,
    class_moments,
    in_float32,
    make_activation,
    perceptron,
    root,
    row_entropy,
    spread,
    unit_rows,
)
from edgequad_lib.layers.contrast import Attention, ClassStacks, xavier
from edgequad_lib.models.base import Batch, Losses, Network
from edgequad_lib.models.contrastpool import ContrastPool
from edgequad_lib.options import Count, Positive, Rate, Weight, Whole


class ContrastEncoder(nn.Module):
    """Attend across regions and across subjects in parallel, and compare the classes."""

    def __init__(self, n_regions: int) -> None:
        super().__init__()
        self.regions, self.subjects = Attention(n_regions), Attention(n_regions)
        # A stack is the same in training and evaluation, so its own statistics serve in both.
        # The norms have no bias, which would cancel between the classes.
        self.gains = nn.Parameter(torch.ones(2, n_regions))

    def forward(self, stacks: list[Tensor]) -> Tensor:
        """Map one (n, n_regions, n_regions) stack per class to a matrix with unit rows."""
        means = []
        for stack in stacks:
            across_subjects = self.subjects(stack.transpose(0, 1).contiguous()).transpose(0, 1)
            branches = torch.cat([stack + self.regions(stack), stack + across_subjects], 1)
            normed = nn.functional.batch_norm(
                branches, None, None, self.gains.flatten(), None, True
            )
            means.append(normed.mean(0).unflatten(0, (2, -1)).sum(0))
        return unit_rows(spread(torch.stack(means)))


class Layer(nn.Module):
    """Add each region's identity, attend to the contrast graph, and feed forward."""

    def __init__(self, n_regions: int, dropout: float, activation: Activation) -> None:
        super().__init__()
        self.identity = nn.Parameter(nn.init.kaiming_normal_(torch.empty(n_regions, n_regions)))
        self.identify = nn.Linear(n_regions, n_regions)
        self.contrast = ContrastEncoder(n_regions)
        self.attention = Attention(n_regions)
        self.feed = nn.Sequential(
            nn.Linear(n_regions, n_regions),
            make_activation(activation),
            Dropout(dropout),
            nn.Linear(n_regions, n_regions),
        )
        self.attention_norm, self.feed_norm = nn.LayerNorm(n_regions), nn.LayerNorm(n_regions)
        self.dropout = Dropout(dropout)

    def forward(self, nodes: Tensor, stacks: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the new (n_subjects, n_regions, n_regions) nodes, and the contrast graph."""
        nodes = self.dropout(nodes + self.identify(nodes + self.identity))
        graph = self.contrast(stacks)
        nodes = self.attention_norm(nodes + self.dropout(self.attention.attend_to(nodes, graph)))
        return self.feed_norm(nodes + self.dropout(self.feed(nodes))), graph


class Contrasformer(Network):
    """A transformer whose keys and values say how the training classes differ.

    Its width is the number of regions.

    Parameters
    ----------
    groups
        Group means that stand for each training class; 0 keeps every subject, as published.
        See ``ClassStacks``.
    entropy_weight, cluster_weight, contrastive_weight
        The weights of the three auxiliary losses; the release's defaults.
    temperature
        Of the contrastive loss.

    Notes
    -----
    The cluster and contrastive losses are differentiated. In the release they give no gradient,
    which ``cluster_weight=0,contrastive_weight=0`` reproduces. The contrast is across all classes,
    where the release compares the first with the last. It has no dropout: that noise averages
    out over hundreds of subjects, but not over a few group means. The last two hidden layers keep
    at least 16 and 8 units, which matters below 32 regions.

    References
    ----------
    Xu, He, Lan, Bian, Li, Li, Ke and Qiao (2024). Contrasformer: A Brain Network Contrastive
    Transformer for Neurodegenerative Condition Identification. CIKM.
    """

    recipe = replace(ContrastPool.recipe, lr=1e-4, lr_floor=1e-5)
    standard_options = MappingProxyType({"dropout": 0.1})
    needs_classes = True

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        *,
        depth: Count = 2,
        dropout: Rate = 0.5,
        activation: Activation = "relu",
        groups: Whole = 8,
        entropy_weight: Weight = 1e-4,
        cluster_weight: Weight = 0.1,
        contrastive_weight: Weight = 0.01,
        temperature: Positive = 0.02,
    ) -> None:
        super().__init__()
        self.n_classes, self.temperature = n_classes, temperature
        self.entropy_weight, self.cluster_weight = entropy_weight, cluster_weight
        self.contrastive_weight = contrastive_weight
        self.stacks = ClassStacks(n_regions, n_classes, groups)
        self.embed = nn.Linear(n_regions, n_regions)
        self.layers = nn.ModuleList(Layer(n_regions, dropout, activation) for _ in range(depth))
        widths = n_regions, max(n_regions // 2, 16), max(n_regions // 4, 8)
        self.head = nn.Sequential(
            *perceptron(*widths, activation=activation), nn.Linear(widths[-1], n_classes)
        )
        xavier(self)

    def prepare(self, training: Batch) -> None:
        self.stacks.fill(training.matrices, training.labels)

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        nodes, entropies, contrasts = self.embed(batch.matrices), [], []
        for layer in self.layers:
            nodes, graph = layer(nodes, self.stacks())
            if self.training:
                entropies.append(row_entropy(graph))
                contrasts.append(contrastive_loss(nodes, self.temperature))
        embedding, losses = nodes.mean(1), {}
        if self.training:
            losses["entropy"] = self.entropy_weight * torch.stack(entropies).sum()
            losses["contrastive"] = self.contrastive_weight * torch.stack(contrasts).mean()
            if batch.labels is not None:
                clustering = cluster_loss(embedding, batch.labels, self.n_classes)
                losses["cluster"] = self.cluster_weight * clustering
        return embedding, losses


@in_float32
def cluster_loss(embedding: Tensor, labels: Tensor, n_classes: int) -> Tensor:
    """Return the mean standard deviation within classes, less the mean gap between their means.

    A class needs two subjects in the batch to have a deviation, and one to have a mean.
    """
    counts, means, squares = class_moments(embedding, labels, n_classes)
    within = root(squares / (counts - 1).clamp_min(1)).mean(1).sum()
    seen = counts.clamp_max(1)
    gaps = ((means[:, None] - means).abs().mean(2) * seen * seen.T).sum()
    n_pairs = seen.sum() * (seen.sum() - 1)
    return within / (counts > 1).sum().clamp_min(1) - gaps / n_pairs.clamp_min(1)


@in_float32
def contrastive_loss(nodes: Tensor, temperature: float) -> Tensor:
    """Reward a region for resembling itself in other subjects more than it does other regions.

    ``nodes`` has shape (n_subjects, n_regions, width). A mean of cosines over pairs of subjects is
    a product of mean unit vectors, so no matrix of all pairs of nodes is formed.
    """
    centres = unit_rows(nodes).mean(0)
    positive = centres.square().sum(1)
    negative = (centres @ centres.sum(0) - positive) / len(centres)
    return (negative / temperature).logsumexp(0) - (positive / temperature).logsumexp(0)
