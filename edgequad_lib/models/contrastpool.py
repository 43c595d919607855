"""ContrastPool (Xu et al., 2024)."""

from types import MappingProxyType
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgequad_lib.layers.common import (
    Activation,
    Dropout,
    make_activation,
    row_entropy,
    spread,
    unit_rows,
)
from edgequad_lib.layers.contrast import Attention, ClassStacks, xavier
from edgequad_lib.models.base import Batch, Losses, Network, Recipe
from edgequad_lib.options import Count, Rate, Weight, Whole


class DualAttention(nn.Module):
    """Attend across regions, then across subjects, and measure how the classes then differ."""

    def __init__(self, n_regions: int) -> None:
        super().__init__()
        self.regions, self.subjects = Attention(n_regions), Attention(n_regions)
        self.region_norm = nn.LayerNorm(n_regions)
        self.subject_norm = nn.LayerNorm(n_regions, bias=False)  # a bias would cancel in the spread

    def forward(self, stacks: list[Tensor]) -> Tensor:
        """Map one (n, n_regions, n_regions) stack per class to an (n_regions, n_regions) matrix."""
        together = torch.cat(stacks)
        together = self.region_norm(together + self.regions(together))
        means = []
        for stack in together.split([len(stack) for stack in stacks]):
            stack = stack.transpose(0, 1).contiguous()
            means.append(self.subject_norm(stack + self.subjects(stack)).mean(1))
        return spread(torch.stack(means))


class CompleteSAGE(nn.Module):
    """GraphSAGE with max pooling. On a complete graph all nodes of a subject get one message."""

    def __init__(self, width: int, activation: nn.Module) -> None:
        super().__init__()
        self.message, self.update = nn.Linear(width, width), nn.Linear(2 * width, width)
        self.activation = activation
        self.norm = nn.BatchNorm1d(width)

    def forward(self, nodes: Tensor) -> Tensor:
        """Map (n_subjects, n_regions, width) to the same shape."""
        own, others = self.update.weight.chunk(2, 1)
        pooled = self.activation(self.message(nodes)).max(1, keepdim=True).values
        updated = F.linear(nodes, own) + F.linear(pooled, others, self.update.bias)
        return self.norm(self.activation(unit_rows(updated)).flatten(0, 1)).view(nodes.shape)


class ContrastPool(Network):
    """Pool regions into clusters that are chosen by how the training classes differ.

    Parameters
    ----------
    depth
        Layers on the pooled graph. Three more precede the pooling.
    groups
        Group means that stand for each training class; 0 keeps every subject, as published.
        See ``ClassStacks``.
    contrast_weight, assignment_weight
        Weights of the row entropies of the contrast graph and of the assignment.
    readout
        Whether the embedding is the ``sum`` of the clusters, as published, or their ``mean``.
    zero_head
        Whether the head starts at zero, so that the untrained network gives everybody one answer.

    Notes
    -----
    As in the published command, messages pass over the complete graph. The edge weights, which
    enter the contrast graph and the pooled graph, are the connectivity; the released script writes
    ones. The release computes the assignment's entropy without adding it to the loss. Here it has
    the weight of the other entropy, and ``assignment_weight=0`` leaves it out.

    References
    ----------
    Xu, Bian, Li, Zhang, Ke, Qiao, Zhang, Sim and Gulyás (2024). Contrastive Graph Pooling for
    Explainable Classification of Brain Networks. IEEE Transactions on Medical Imaging.
    """

    recipe = Recipe(
        lr=1e-2,
        lr_floor=1e-6,
        weight_decay=0.0,
        batch_size=20,
        epochs=1000,
        patience=0,
        schedule="plateau",
        decay=0.5,
        decay_every=25,
        summed=False,
    )
    # Otherwise the logits start large and random, and a small rate never rids them of that noise.
    standard_options = MappingProxyType({"readout": "mean", "zero_head": True})
    needs_classes = True

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        *,
        width: Count = 86,
        depth: Count = 2,
        dropout: Rate = 0.0,
        activation: Activation = "relu",
        groups: Whole = 8,
        contrast_weight: Weight = 1e-3,
        assignment_weight: Weight = 1e-3,
        readout: Literal["sum", "mean"] = "sum",
        zero_head: bool = False,
    ) -> None:
        super().__init__()
        self.readout = readout
        self.contrast_weight, self.assignment_weight = contrast_weight, assignment_weight
        clusters = max(n_regions // 2, 2)
        self.activation, self.dropout = make_activation(activation), Dropout(dropout)
        self.stacks = ClassStacks(n_regions, n_classes, groups)
        self.edge_attention = DualAttention(n_regions)
        self.feature_attention = DualAttention(n_regions)
        self.assign = nn.Linear(n_regions, clusters)
        self.embed = nn.Linear(n_regions, width)
        self.before = nn.ModuleList(
            CompleteSAGE(width, f) for f in (self.activation, nn.Identity(), self.activation)
        )
        self.after = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.norms = nn.ModuleList(nn.BatchNorm1d(clusters, affine=False) for _ in range(depth))
        self.head = nn.Linear(width, n_classes)
        xavier(self.assign, self.embed, self.before, self.after, self.head)
        if zero_head:
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def prepare(self, training: Batch) -> None:
        self.stacks.fill(training.matrices, training.labels)

    def contrast(self) -> tuple[Tensor, Tensor]:
        """Return the contrast graph, and the (n_regions, clusters) logits of the assignment."""
        graph = self.edge_attention(self.stacks())
        return graph, self.assign(graph @ self.feature_attention(self.stacks()))

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        nodes = self.embed(batch.matrices)
        first, *others = self.before
        nodes = nodes + first(nodes)
        for layer in others:
            nodes = layer(self.dropout(nodes))
        graph, logits = self.contrast()
        pool = logits.softmax(1).T
        nodes = F.linear(nodes.mT, pool * len(pool) ** -0.5).mT.contiguous()
        adjacency = F.linear(F.linear(batch.matrices, pool).mT, pool).mT
        for layer, norm in zip(self.after, self.norms, strict=True):
            nodes = norm(nodes + self.activation(unit_rows(layer(adjacency @ self.dropout(nodes)))))
        losses = {}
        if self.training:
            losses["contrast entropy"] = self.contrast_weight * row_entropy(graph)
            losses["assignment entropy"] = self.assignment_weight * row_entropy(logits)
        return nodes.sum(1) if self.readout == "sum" else nodes.mean(1), losses
