"""BrainGNN (Li et al., 2021)."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import torch
from torch import Tensor, nn

from edgequad_lib.layers.common import (
    Activation,
    Dropout,
    class_moments,
    in_float32,
    make_activation,
)
from edgequad_lib.layers.subgraphs import Density, strongest_edges
from edgequad_lib.models.base import Batch, Losses, Network, Recipe
from edgequad_lib.options import Count, Range, Rate, Weight

#: The weight of the identity in the matrix that is inverted for partial correlations.
SHRINKAGE = 0.1


class Stage(nn.Module):
    """A convolution in which each region has its own weights, and a score for each node.

    A region's weight matrix mixes ``communities`` shared matrices, in proportions that it learns.
    """

    def __init__(self, n_regions: int, n_in: int, width: int, communities: int) -> None:
        super().__init__()
        self.membership = nn.Linear(n_regions, communities, bias=False)
        self.bases = nn.Linear(communities, n_in * width)
        self.bias = nn.Parameter(torch.empty(width).uniform_(-(n_in**-0.5), n_in**-0.5))
        self.direction = nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, nodes: Tensor, regions: Tensor, adjacency: Tensor) -> tuple[Tensor, Tensor]:
        """Return the nodes' new features, and the logits of their scores.

        Parameters
        ----------
        nodes : Tensor of shape (n_subjects, n_nodes, n_in)
        regions : Tensor of shape (n_subjects, n_nodes)
            Which region each node is. If all regions remain, they must be in order.
        adjacency : Tensor of shape (n_subjects, n_nodes, n_nodes)
            Edge weights with a unit diagonal; 0 is no edge.
        """
        n_subjects, n_nodes, n_in = nodes.shape
        weights = self.bases(self.membership.weight.T.relu()).unflatten(1, (n_in, -1))
        if n_nodes < len(weights):  # placing nodes by region is cheaper than gathering weights
            slots = nodes.new_zeros(n_subjects, len(weights), n_in)
            nodes = slots.scatter(1, regions[..., None].expand_as(nodes), nodes)
        messages = (nodes.transpose(0, 1) @ weights).transpose(0, 1)
        if n_nodes < len(weights):
            messages = _rows(messages, regions)
        nodes = adjacency.masked_fill(adjacency == 0, -math.inf).softmax(2) @ messages + self.bias
        # Unlike a matrix product, this sum rounds every row alike, so equal nodes tie exactly.
        return nodes, (nodes * (self.direction / self.direction.norm())).sum(2)


class BrainGNN(Network):
    """Region-aware convolutions, each followed by pooling to the regions that score highest.

    Parameters
    ----------
    communities
        Shared matrices from which each region's weights are mixed.
    kept_share
        The fraction of nodes, rounded up, that each stage keeps.
    graph
        Edges are the strongest positive ``partial`` correlations, or entries of the ``given``
        matrix. Choose the latter when the connectivity is not a correlation matrix.
    density
        The fraction of pairs that are joined. The release joins all; the paper keeps a tenth.
    topk_weight, consistency_weight
        Weights of the losses that push scores towards 0 and 1, and towards their class's mean.

    Notes
    -----
    Node features are the rows of the connectivity that every model is given; with
    ``connectivity=fisher-z`` they are the published ones. Partial correlations are computed from
    that matrix too, so that no time series are needed (see ``partial_correlation``).

    Both auxiliary losses see the scores of all nodes, in region order, after one sigmoid.
    The release passes them only the kept nodes' scores, in order of rank, after further sigmoids.

    References
    ----------
    Li, Zhou, Dvornek, Zhang, Gao, Zhuang, Scheinost, Staib, Ventola and Duncan (2021). BrainGNN:
    Interpretable Brain Graph Neural Network for fMRI Analysis. Medical Image Analysis 74, 102233.
    """

    recipe = Recipe(
        lr=1e-2,
        weight_decay=5e-3,
        batch_size=100,
        epochs=100,
        patience=0,
        schedule="step",
        decay=0.5,
        decay_every=20,
        summed=False,
        first_checkpoint=6,
    )
    needs_classes = True

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        *,
        width: Count = 32,
        depth: Count = 2,
        dropout: Rate = 0.5,
        activation: Activation = "relu",
        communities: Count = 8,
        kept_share: Annotated[float, Range(0.01, 1)] = 0.5,
        graph: Literal["partial", "given"] = "partial",
        density: Density = 0.1,
        topk_weight: Weight = 0.1,
        consistency_weight: Weight = 0.1,
    ) -> None:
        super().__init__()
        self.n_classes, self.kept_share = n_classes, kept_share
        self.graph, self.density = graph, density
        self.topk_weight, self.consistency_weight = topk_weight, consistency_weight
        sizes = [n_regions] + [width] * (depth - 1)
        self.stages = nn.ModuleList(Stage(n_regions, size, width, communities) for size in sizes)
        self.perceptron = nn.Sequential()
        for n_in, n_out in (2 * depth * width, width), (width, 512):
            layers = nn.Linear(n_in, n_out), make_activation(activation), _SubjectNorm(n_out)
            self.perceptron.extend(nn.Sequential(*layers, Dropout(dropout)))
        self.head = nn.Linear(512, n_classes)

    def derive(self, matrices: Tensor, series: Sequence[np.ndarray] | None) -> dict[str, Tensor]:
        return {"adjacency": torch.cat([self._adjacency(some) for some in matrices.split(64)])}

    def _adjacency(self, matrices: Tensor) -> Tensor:
        weights = (matrices + matrices.mT).detach() / 2
        if self.graph == "partial":
            weights = partial_correlation(weights).atanh()
        edges = strongest_edges(weights, self.density)
        return edges.matrix(edges.present) * weights.relu()

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        nodes = batch.matrices
        derived = batch.derived if batch.derived else self.derive(nodes, None)
        adjacency = derived["adjacency"].to(nodes.dtype)
        regions = torch.arange(nodes.shape[1], device=nodes.device).expand(len(nodes), -1)
        adjacency, summaries, scores = _unit_diagonal(adjacency), [], []
        for stage in self.stages:
            nodes, logits = stage(nodes, regions, adjacency)
            n_kept = math.ceil(round(self.kept_share * nodes.shape[1], 9))
            ranked, order = logits.sort(dim=1, descending=True, stable=True)
            scores.append((logits, ranked, n_kept))
            kept = order[:, :n_kept].sort().values
            nodes = _rows(nodes * logits.sigmoid()[..., None], kept)  # top-k pooling
            regions = regions.gather(1, kept)
            summaries += [nodes.amax(1), nodes.mean(1)]
            adjacency = _rows(_rows(adjacency, kept).mT, kept)
            adjacency = _unit_diagonal(adjacency @ adjacency)  # join nodes two steps apart
        losses = {}
        if self.training:
            terms = [topk_loss(ranked, n_kept) for _, ranked, n_kept in scores]
            losses["topk"] = self.topk_weight * torch.stack(terms).sum()
            if batch.labels is not None:
                first_logits = scores[0][0]
                spread = consistency_loss(first_logits.sigmoid(), batch.labels, self.n_classes)
                losses["consistency"] = self.consistency_weight * spread
        return self.perceptron(torch.cat(summaries, 1)), losses


def partial_correlation(matrices: Tensor) -> Tensor:
    """Return partial correlations, with a zero diagonal, from (n_subjects, N, N) correlations.

    The diagonal is set to 1, negative eigenvalues to 0, and the result is shrunk towards the
    identity by ``SHRINKAGE``. So there is an inverse even for short scans and flat regions.
    """
    values, vectors = torch.linalg.eigh(_unit_diagonal(matrices))
    values = (1 - SHRINKAGE) * values.relu() + SHRINKAGE
    precision = (vectors / values[:, None]) @ vectors.mT
    scale = precision.diagonal(dim1=1, dim2=2).rsqrt()
    partial = -(precision + precision.mT) / 2 * (scale[:, None] * scale[..., None])
    partial.diagonal(dim1=1, dim2=2).zero_()
    return partial.clamp(-0.999, 0.999).masked_fill(partial.abs() < 1e-5, 0)  # rounding is no edge


@in_float32
def topk_loss(ranked: Tensor, n_kept: int) -> Tensor:
    """Return ``-mean log s`` over kept nodes plus ``-mean log(1 - s)`` over the others.

    ``ranked``, of shape (n_subjects, n_nodes), holds the logits of ``s`` in descending order.
    """
    parts = -ranked[:, :n_kept], ranked[:, n_kept:]
    return torch.stack([nn.functional.softplus(p).mean() for p in parts if p.numel()]).sum()


@in_float32
def consistency_loss(scores: Tensor, labels: Tensor, n_classes: int) -> Tensor:
    """Return the variance of ``scores`` within a class, summed over regions and classes.

    This is the paper's sum of ``tr(S^T L S) / n^2``, with ``L`` the complete graph's Laplacian.
    """
    counts, _, squares = class_moments(scores, labels, n_classes)
    return (squares / counts.clamp_min(1)).sum()


class _SubjectNorm(nn.BatchNorm1d):
    """A batch norm that uses its running statistics for a batch of one."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) > 1:
            return super().forward(input)
        statistics = self.running_mean, self.running_var
        return nn.functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


def _rows(values: Tensor, rows: Tensor) -> Tensor:
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[2]))


def _unit_diagonal(matrices: Tensor) -> Tensor:
    matrices = matrices.clone()
    matrices.diagonal(dim1=1, dim2=2).fill_(1)
    return matrices
